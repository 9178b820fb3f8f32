"""Compares a run's results with the plain run's."""

import math

RELATIVE_TOLERANCE = 1e-8


def compute_relative_error(values: list[float], expected_values: list[float]) -> float:
    """Returns the maximum over the values, or infinity if one is missing or NaN."""
    if len(values) != len(expected_values):
        return math.inf
    errors = [
        abs(value - expected) / max(abs(expected), math.ulp(0))
        for value, expected in zip(values, expected_values, strict=True)
    ]
    return math.inf if any(map(math.isnan, errors)) else max(errors)

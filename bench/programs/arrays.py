"""`arrays.py DEVICE N...` times the Python module's operations on float64 matrices, and numpy's."""

import sys
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
import offramp

OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "np.array(a)": lambda a, _: np.array(a),
    "repr(a)": lambda a, _: repr(a),
    "a @ a": lambda a, _: a @ a,
    "a @ v": lambda a, v: a @ v,
    "solve": np.linalg.solve,
    "cholesky": lambda a, _: np.linalg.cholesky(a),
    "eigh": lambda a, _: np.linalg.eigh(a),
    "svd": lambda a, _: np.linalg.svd(a),
}


def measure_microseconds(operation: Callable[[Any, Any], Any], a: Any, v: Any) -> float:
    """Returns the minimum time, including the wait for the result."""

    def run_to_completion() -> None:
        if isinstance(result := operation(a, v), offramp.Array):
            result.event.wait()

    return 1e6 * min(timeit.repeat(run_to_completion, number=1, repeat=300 if len(a) < 200 else 5))


def print_times(device: str, n: int) -> None:
    root = np.random.default_rng(0).standard_normal((n, n))
    a, v = root @ root.T + n * np.eye(n), root[0]
    vector = offramp.asarray(v, device=device)
    c_order, f_order = offramp.asarray(a, device=device), offramp.asarray(a.T, device=device)
    print(f"{f'n={n}, in µs':16}{'numpy':>12}{'C order':>12}{'F order':>12}")
    for name, operation in OPERATIONS.items():
        operands: list[tuple[Any, Any]] = [(a, v), (c_order, vector), (f_order, vector)]
        times = (measure_microseconds(operation, *pair) for pair in operands)
        print(f"{name:16}" + "".join(f"{time:12.1f}" for time in times))


if __name__ == "__main__":
    for size in sys.argv[2:]:
        print_times(sys.argv[1], int(size))

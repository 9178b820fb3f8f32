"""An ordinary numpy program: a few large matrix products."""

import numpy as np


def compute_fourth_moment_trace(size: int) -> float:
    samples = np.random.default_rng(0).standard_normal((size, size)) / np.sqrt(size)
    covariance = samples.T @ samples
    square = covariance @ covariance
    return float(np.trace(square @ square)) / size


if __name__ == "__main__":
    print(f"result {compute_fourth_moment_trace(2000):.10f}")

"""lapacke_calls.py LIBRARY: LAPACKE calls in both layouts, with scalars passed by value."""

import ctypes
import sys
from ctypes import byref, c_char, c_double, c_int

import numpy as np

ROW_MAJOR, COLUMN_MAJOR = 101, 102
library = ctypes.CDLL(sys.argv[1])
n = 40
factor = np.tril(np.random.default_rng(0).normal(size=(n, n)), -1) / n + np.eye(n)
matrix = np.einsum("ik,jk", factor, factor)

for layout, order in [(COLUMN_MAJOR, "F"), (ROW_MAJOR, "C")]:
    a = matrix.copy(order)
    assert library.LAPACKE_dpotrf_work(layout, c_char(b"L"), n, a.ctypes, n) == 0
    assert np.allclose(np.tril(a), factor)
a = matrix.copy()
a[6, 6] = -1
assert library.LAPACKE_dpotrf_work(COLUMN_MAJOR, c_char(b"L"), n, a.ctypes, n) == 7

a, values, vectors = matrix.copy(), np.zeros(n), np.zeros((n, n), order="F")
found_count, failed_indices = c_int(), np.zeros(n, "i4")
options = map(c_char, [b"V", b"V", b"U"])
selection = c_double(0.9), c_double(1.1), 0, 0, c_double(0)
outputs = byref(found_count), values.ctypes, vectors.ctypes, n, failed_indices.ctypes
assert library.LAPACKE_dsyevx(COLUMN_MAJOR, *options, n, a.ctypes, n, *selection, *outputs) == 0
expected = [value for value in np.linalg.eigvalsh(matrix) if 0.9 < value <= 1.1]
assert 0 < found_count.value == len(expected) < n
assert np.allclose(values[: len(expected)], expected)
assert np.allclose(np.einsum("ij,jk", matrix, vectors), vectors * values)

"""Prints the seconds for one call of the preloaded dgemm_. Usage: time_dgemm.py N."""

import sys
import time
from array import array
from ctypes import CDLL, byref, c_double, c_int

n = int(sys.argv[1])
a, b, c = ((c_double * (n * n)).from_buffer(array("d", [1]) * (n * n)) for _ in range(3))
size, alpha, beta = byref(c_int(n)), byref(c_double(1)), byref(c_double(0))
durations = []
for _ in range(4):
    start = time.perf_counter()
    CDLL(None).dgemm_(b"N", b"N", size, size, size, alpha, a, size, b, size, beta, c, size)
    durations.append(time.perf_counter() - start)
if c[0] != n or c[-1] != n:
    sys.exit(f"dgemm_ computed {c[0]} and {c[-1]}, expected {n}")
print("result seconds", min(durations))

"""Makes one call for each input line, "CASE SIZE SEED", and prints a hash of its results."""

import hashlib
import sys

import numpy as np
from scipy import linalg


def make_hermitian(a):
    return a + a.conj().T


def make_positive_definite(a):
    return make_hermitian(a) + 4 * len(a) * np.eye(len(a), dtype=a.dtype)


def make_complex(a):
    return a + 1j * a[::-1]


CASES = {
    "dgemm": lambda a: [linalg.blas.dgemm(1, a, a)],
    "dsyev": lambda a: linalg.eigh(make_hermitian(a), driver="ev"),
    "dsyevd": lambda a: linalg.eigh(make_hermitian(a), driver="evd"),
    "ssyevr": lambda a: linalg.eigh(make_hermitian(a).astype("f"), subset_by_value=(0, 9)),
    "zhegvx": lambda a: linalg.eigh(
        make_hermitian(make_complex(a)),
        make_positive_definite(make_complex(a.T)),
        subset_by_index=(0, 9),
        lower=False,
    ),
    "dgesdd": lambda a: linalg.svd(a[:, :-7], full_matrices=False),
    "cgesvd": lambda a: linalg.svd(make_complex(a[7:]).astype("F"), lapack_driver="gesvd"),
    "dgeev": lambda a: linalg.eig(a, left=True),
}

for line in sys.stdin:
    case, size, seed = line.split()
    matrix = np.random.default_rng(int(seed)).normal(size=(int(size), int(size)))
    contents = b"".join(array.tobytes() for array in CASES[case](matrix))
    print(hashlib.sha1(contents).hexdigest(), flush=True)

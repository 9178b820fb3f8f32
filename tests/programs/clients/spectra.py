"""spectra.py structured|ordinary SEED OUTPUT: eigenproblems and SVDs of seeded matrix families."""

import sys

import numpy as np
from scipy import linalg

kind, seed, output_path = sys.argv[1:]
random = np.random.default_rng(int(seed))


def draw_dense(n, dtype):
    real, imaginary = random.normal(size=(2, n, n))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def symmetrize(a):
    return (a + a.conj().T) / 2


def draw_structured(n, dtype):
    """Families whose tiny values or vector components only the named algorithm resolves."""
    index = np.arange(n)
    offset = index[:, None] - index
    dense = draw_dense(n, dtype)
    jacobi = np.diag(np.sqrt(index[1:] / 2), 1) * random.uniform(0.5, 2)
    is_same_block = (index[:, None] < (split := random.integers(2, n - 2))) == (index < split)
    scale = np.geomspace(1, np.finfo(dtype).eps, n)
    ramp = np.diag(index + 1.0)
    return {
        "jacobi": jacobi + jacobi.T,
        "jacobi with noise": jacobi + jacobi.T + dense * np.finfo(dtype).eps ** 2,
        "bidiagonal": dense * np.isin(offset, [0, -1]),
        "triangular": np.triu(dense) + np.tril(dense, -1) * np.finfo(dtype).eps,
        "banded": dense * (abs(offset) <= random.integers(2, 5)) + ramp,
        "periodic": dense * np.isin(offset % n, [0, 1, n - 1]) + ramp,
        "arrow": dense * ((offset == 0) | (np.maximum.outer(index, index) == n - 1)) + ramp,
        "decaying": dense * np.exp(-2.0 * abs(offset)) + ramp,
        "graded": dense * np.outer(scale, scale) ** 0.5,
        "graded in random order": dense * np.outer(*[random.permutation(scale)] * 2) ** 0.5,
        "nearly decoupled": dense * np.where(is_same_block, 1, 1e-9),
        "rank-deficient band": dense * (abs(offset) <= 1) * np.outer(*[index % 7 != 0] * 2),
    }


def draw_ordinary(n, dtype):
    """Dense families with tiny or zero values, which are rounding noise in every algorithm."""
    dense = draw_dense(n, dtype)
    centered = dense - dense.mean(axis=0)
    points = random.normal(size=(n, 3))
    kernel = np.exp(-((points[:, None] - points) ** 2).sum(axis=2) / 8)
    edges = np.triu(random.random((n, n)) < 0.3, 1)
    return {
        "random": dense,
        "centered": centered,
        "covariance": np.einsum("ki,kj", centered.conj(), centered),
        "kernel": kernel,
        "laplacian": np.diag((edges | edges.T).sum(axis=0)) - (edges | edges.T),
        "rank-deficient": np.einsum("ik,jk", dense[:, : n // 4], dense[:, : n // 4].conj()),
    }


results = {}
for dtype in ("f4", "f8", "c8", "c16"):
    n = random.integers(48, 80)
    for family, matrix in (draw_ordinary, draw_structured)[kind == "structured"](n, dtype).items():
        a = matrix.astype(dtype)
        name = f"{family} {dtype}"
        if family != "triangular":  # its Hermitian part is dense
            hermitian = symmetrize(a)
            values, vectors = linalg.eigh(hermitian, driver="ev", lower=random.random() < 0.5)
            results |= {f"{name} eigenvalues": values, f"{name} eigenvectors": abs(vectors)}
            assert abs(vectors * values @ vectors.conj().T - hermitian).max() < (
                30 * n * np.finfo(dtype).eps * abs(values).max()
            ), name
        left, values, right = linalg.svd(a, lapack_driver="gesvd")
        results |= {f"{name} singular values": values, f"{name} singular vectors": abs(right)}
        assert abs(left * values @ right - a).max() < 30 * n * np.finfo(dtype).eps * values[0], name
np.savez(output_path, **results)

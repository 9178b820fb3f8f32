"""numpy, scipy and scikit-learn programs. Usage: scientific_python.py NAME SCALE.

Each imports only what it uses, because imports are part of its wall time.
"""

import sys
import warnings

import numpy as np

generator = np.random.default_rng(7)


def get_size(full_size: int) -> int:
    return max(8, int(full_size * float(sys.argv[2])))


def run_gaussian_process() -> float:
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    x = generator.uniform(-3, 3, (get_size(8000), 6))
    y = np.sin(x).sum(1) + 0.1 * generator.standard_normal(len(x))
    model = GaussianProcessRegressor(kernels.RBF(2.0), alpha=0.01, optimizer=None).fit(x, y)
    return float(model.predict(x[::2] + 0.05, return_std=True)[1].mean())


def run_pca() -> float:
    from sklearn.decomposition import PCA

    column_count = get_size(3000)
    x = generator.standard_normal((get_size(12000), column_count)) * np.linspace(1, 5, column_count)
    return float(PCA(svd_solver="full").fit(x).explained_variance_[:50].sum())


def run_scf() -> float:
    """Self-consistent tight binding with an overlap matrix."""
    from scipy.linalg import eigh

    n = get_size(3000)
    hopping = np.diag(-np.ones(n - 1), 1) + np.diag(-0.3 * np.ones(n - 55), 55)
    core = hopping + hopping.T + np.diag(generator.uniform(-1, 1, n))
    overlap = np.eye(n) - 0.1 * (hopping + hopping.T)
    charge = np.full(n, 0.5)
    for _ in range(5):
        energies, orbitals = eigh(core + np.diag(charge - 0.5), overlap)
        occupied = orbitals[:, : n // 2]
        charge = 0.6 * charge + 0.4 * ((occupied @ occupied.T) * overlap).sum(1)
    return float(energies[: n // 2].sum())


def run_stability() -> float:
    """Spectrum and modes of a nonsymmetric operator."""
    n = get_size(2500)
    operator = generator.standard_normal((n, n)) / n**0.5 - np.diag(np.linspace(0, 2, n))
    return float(np.linalg.eig(operator)[0].real.max())


def run_lanczos() -> float:
    """ARPACK on a dense covariance matrix: hundreds of products with one unchanged matrix."""
    from scipy.sparse.linalg import eigsh

    x = generator.standard_normal((get_size(14000), 1500))
    return float(eigsh(x @ x.T, k=10, v0=np.ones(len(x)))[0].sum())


def run_nmf() -> float:
    from sklearn.decomposition import NMF

    warnings.simplefilter("ignore")
    x = generator.random((get_size(16000), get_size(8000)))
    model = NMF(48, init="random", solver="mu", max_iter=50, tol=0, random_state=0)
    return float(model.fit(x).reconstruction_err_)


def run_split_step() -> float:
    """Split-step Fourier propagation with numpy's own FFT."""
    n = get_size(192)
    k = np.fft.fftfreq(n) ** 2
    kinetic = np.exp(-1j * (k[:, None, None] + k[:, None] + k))
    potential = np.exp(-0.1j * generator.random((n, n, n)))
    field = generator.random((n, n, n)).astype(complex)
    for _ in range(10):
        field = np.fft.ifftn(np.fft.fftn(field) * kinetic) * potential
    return float(abs(field[1, 2, 3]))


def run_rbf() -> float:
    """Scattered-data interpolation: one large indefinite solve."""
    from scipy.interpolate import RBFInterpolator

    x = generator.random((get_size(11000), 3))
    interpolator = RBFInterpolator(x, np.sin(4 * x).prod(1), kernel="cubic", smoothing=1e-3)
    return float(interpolator(x[:500] + 0.01).sum())


print("result", sys.argv[1], globals()[f"run_{sys.argv[1]}"]())

"""An offloaded call preserves the accuracy of the routine that the program called."""

import json
import sys

import numpy as np
import pytest
from harness import CLIENTS, DEBIAN_PYTHON, REFERENCE_LIBRARIES, run_command, run_job

DRIVERS = ["ssyev", "dsyev", "cheev", "zheev", "sgesvd", "dgesvd", "cgesvd", "zgesvd"]


def compute_spectra(kind, seed, device):
    """Debian's scipy uses the worker's LAPACK, so the same algorithm gives identical results."""
    program = [DEBIAN_PYTHON, CLIENTS / "spectra.py", kind, str(seed)]
    single_thread_env = {"OPENBLAS_NUM_THREADS": "1"}
    baseline = run_command([*program, "baseline.npz"], single_thread_env)
    assert baseline.returncode == 0, baseline.stderr
    job = run_job(
        [*program, "offloaded.npz"], "--no-fallback", device=device, env=single_thread_env
    )
    return np.load("baseline.npz"), np.load("offloaded.npz"), job


@pytest.mark.parametrize("seed", range(2))
def test_structured_matrices_match_the_named_routine_componentwise(seed, device):
    expected, actual, job = compute_spectra("structured", seed, device)
    # A GPU forms Q in another order, so noise differs. It must resolve as much as another library.
    command = [DEBIAN_PYTHON, CLIENTS / "spectra.py", "structured", str(seed), "reference.npz"]
    assert run_command(command, REFERENCE_LIBRARIES).returncode == 0
    reference = np.load("reference.npz")
    for name in expected.files:
        values, epsilon = expected[name], np.finfo(expected[name].dtype).eps
        if device == "cpu" or "singular" in name or "values" in name:
            np.testing.assert_allclose(actual[name], values, 100 * epsilon, atol=0, err_msg=name)
        else:
            actual_count, reference_count = (
                np.isclose(other[name], values, epsilon**0.5, atol=0).sum()
                for other in (actual, reference)
            )
            assert actual_count > 0.95 * reference_count, name
    for name in DRIVERS:
        assert job.get_routine(name)["offloaded"] >= 11, job.get_routine(name)


@pytest.mark.parametrize("seed", range(2))
def test_dense_matrices_use_substitute_algorithm_without_recomputation(seed, device):
    expected, actual, job = compute_spectra("ordinary", seed, device)
    for name in [name for name in expected.files if name.endswith("values")]:
        values = expected[name]
        tolerance = len(values) * np.finfo(values.dtype).eps * abs(values).max()
        np.testing.assert_allclose(actual[name], values, rtol=0, atol=tolerance, err_msg=name)
    for name in [name for name in expected.files if name.endswith("vectors")]:
        assert not np.array_equal(actual[name], expected[name]), name
    for row in map(job.get_routine, DRIVERS):
        assert (row["offloaded"], set(row["stayed"]) - {"workspace_query"}) == (6, set()), row


def test_gauss_hermite_quadrature_preserves_tiny_weights(device):
    script = """
import numpy as np, scipy.linalg
nodes, vectors = scipy.linalg.eigh(np.diag(np.sqrt(np.arange(1, 200) / 2), -1), driver="ev")
print((vectors[0] ** 2 * np.exp(4 * nodes)).sum())
"""
    job = run_job([sys.executable, "-c", script], device=device)
    assert float(job.stdout) == pytest.approx(np.exp(4), rel=1e-10)
    assert job.get_routine("dsyev")["offloaded"] == 1


def test_svd_vectors_are_reproducible_within_process():
    script = """
import numpy as np, scipy.linalg
for n, call_count in [(100, 150), (300, 4)]:
    a = np.random.default_rng(n).normal(size=(n, n))
    first, *others = (scipy.linalg.svd(a, lapack_driver="gesvd")[0] for _ in range(call_count))
    assert all(abs(other - first).max() < 1e-9 for other in others)
"""
    assert (
        run_job([sys.executable, "-c", script], offload="auto").get_routine("dgesvd")["offloaded"]
        == 154
    )


def test_calls_nested_in_host_call_run_on_host(device):
    script = """
import numpy as np
from scipy.linalg import blas, lapack
a = np.random.default_rng(1).random((200, 200))
a[150] = a[5]
lu, _, _, info = lapack.dgesv(a, a[0])
print(info, lu.tobytes().hex())
blas.dgemm(1, a, a)
"""
    program = [DEBIAN_PYTHON, "-c", script]
    job = run_job(program, device=device, env=REFERENCE_LIBRARIES)
    assert job.stdout == run_command(program, REFERENCE_LIBRARIES).stdout
    assert job.stdout.startswith("200 ")
    assert job.get_routine("dgemm")["offloaded"] == 1
    assert job.get_routine("dgemm")["stayed"].keys() == {"inside_host_call"}


def test_alpha_overflow_and_underflow_match_host(device):
    script = """
import json, numpy as np
from scipy.linalg import blas
results = []
for letter, dtype, large, small in [("s", "f4", 1e19, 1e-24), ("z", "c16", 1e154, 1e-170)]:
    for element in (1, large, small):
        a = np.full((40, 40), element, dtype)
        for name, operands in [("gemm", 2), ("symm", 2), ("trmm", 2), ("syr2k", 2), ("syrk", 1)]:
            product = getattr(blas, letter + name)(1 / element, *[a] * operands)
            results.append(float(abs(product[0, -1])) / element)
print(json.dumps(results))
"""
    program = [DEBIAN_PYTHON, "-c", script]
    expected = json.loads(run_command(program, REFERENCE_LIBRARIES).stdout)
    job = run_job(program, device=device, env=REFERENCE_LIBRARIES)
    assert json.loads(job.stdout) == pytest.approx(expected, rel=1e-5)
    assert [expected[5], expected[10]] == pytest.approx([40, 40], rel=1e-5)
    assert all(row["offloaded"] >= 1 for row in job.report["routines"])

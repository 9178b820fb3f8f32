"""Unmodified scientific applications."""

import sys
from pathlib import Path

import pytest
from harness import (
    COARSE_SILICON,
    DEBIAN_PYTHON,
    ROOT,
    SKIP_LEVEL_2,
    parse_total_energy,
    run_command,
    run_job,
)

PYTHONS = pytest.mark.parametrize("python", [DEBIAN_PYTHON, sys.executable], ids=["debian", "pypi"])


SILICON = ROOT / "examples/qe/si8.in"


def test_quantum_espresso_energy_matches_reference():
    job = run_job(["pw.x", "-i", SILICON])
    assert parse_total_energy(job.stdout) == "-63.30858217"
    assert job.count_offloaded("zgemm") > 100
    assert job.get_routine("zhegvx")["offloaded"] > 0
    assert job.get_routine("fft")["offloaded"] > 1000
    (device_row,) = job.report["devices"]
    assert device_row["name"] == "cpu:0"
    assert min(device_row["bytes_to"], device_row["bytes_from"], device_row["peak_bytes"]) > 0


def test_coarse_quantum_espresso_energy_on_cuda_matches_host(mock_cuda):
    job = run_job(["pw.x"], SKIP_LEVEL_2, device="cuda", input=COARSE_SILICON)
    assert parse_total_energy(job.stdout) == parse_total_energy(
        run_command(["pw.x"], input=COARSE_SILICON).stdout
    )
    assert min(job.count_offloaded("zgemm"), job.count_offloaded("fft")) > 50


@PYTHONS
def test_numpy_and_scipy_blas_calls_are_offloaded(python, device):
    script = """
import numpy as np
from scipy.linalg import blas
a, b = np.random.rand(90, 70), np.random.rand(70, 80)
multiply = lambda x, y: np.einsum("il,lj->ij", x, y)
assert np.allclose(a @ b, multiply(a, b))
assert np.allclose(a.T @ a, multiply(a.T, a))
assert np.allclose(a.astype("F") @ b.astype("F"), multiply(a, b))
assert np.allclose(blas.ztrmm(1j, b[:, :70], b), 1j * multiply(np.triu(b[:, :70]), b))
"""
    job = run_job([python, "-c", script], "--tile", "32", device=device)
    assert [job.count_offloaded(name) for name in ("dgemm", "dsyrk", "cgemm", "ztrmm")] == [
        1,
        1,
        1,
        1,
    ]


@PYTHONS
def test_numpy_floating_point_errors_match_host(python, device):
    script = """
import numpy as np
def get_error(value, other):
    a, b = np.ones((40, 40)), np.ones((40, 40))
    a[30, 5], b[5, 20] = value, other
    try:
        with np.errstate(over="raise", invalid="raise"):
            a @ b
    except FloatingPointError as raised:
        return str(raised).split()[0]
print(get_error(1e200, 1e200), get_error(np.inf, 0), get_error(np.nan, 1), get_error(1e100, 1e100))
"""
    job = run_job([python, "-c", script], "--tile", "16", device=device)
    assert (
        job.stdout == run_command([python, "-c", script]).stdout == "overflow invalid None None\n"
    )
    assert job.count_offloaded("dgemm") == 4


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing_produces_one_report(method, device):
    Path("pool.py").write_text(f"""
import multiprocessing, numpy as np
def work(n):
    return (np.ones((n, n)) @ np.full((n, n), 2.0))[0, 0]
if __name__ == "__main__":
    assert work(10) == 20
    with multiprocessing.get_context("{method}").Pool(3) as pool:
        assert pool.map(work, range(10, 40)) == list(range(20, 80, 2))
""")
    assert run_job([DEBIAN_PYTHON, "pool.py"], device=device).count_offloaded("dgemm") == 31


def test_r_is_offloaded_and_reports_original_blas_path():
    script = """
a <- matrix(as.numeric(1:2500), 50)
stopifnot((a %*% a)[7, 9] == sum(a[7, ] * a[, 9]), crossprod(a)[3, 4] == sum(a[, 3] * a[, 4]))
cat(extSoftVersion()["BLAS"])
"""
    Path("script.R").write_text(script)
    job = run_job(["Rscript", "script.R"])
    assert job.stdout == run_command(["Rscript", "script.R"]).stdout
    assert "blas" in job.stdout
    assert job.count_offloaded("dgemm") == job.count_offloaded("dsyrk") == 1


def test_octave_gemm_is_offloaded():
    script = "a = magic(40); b = a * (a + 1); exit(b(3, 5) != sum(a(3, :)' .* (a(:, 5) + 1)))"
    assert run_job(["octave-cli", "--no-init-file", "--eval", script]).count_offloaded("dgemm") == 1


def test_shell_script_children_are_offloaded(build_client):
    program = build_client("linked.c", "-lblas")
    script = Path("job")
    script.write_text(f"{program} 20 2 && cd / && {program} | cat\n")  # with no #! line
    script.chmod(0o755)
    assert run_job(["./job"]).count_offloaded("dgemm") == 3

"""Operands that stay on a device between calls."""

import subprocess
import sys

import pytest
from harness import OFFRAMP, read_report, run_command, run_job

MIB = 1 << 20
PREAMBLE = """
import numpy as np, scipy.linalg as sl
random = np.random.default_rng(4)
def multiply(a, b):
    return np.einsum("ij,j...", a, b).T
"""


def run_script(script, *options, **settings):
    """Returns the Job, and its device's row of the report."""
    job = run_job([sys.executable, "-c", PREAMBLE + script], "--no-fallback", *options, **settings)
    return job, job.report["devices"][0]


@pytest.mark.parametrize("is_refused", [False, True], ids=["tracking", "refused"])
def test_every_change_of_memory_is_seen(is_refused, device, build_client):
    client = build_client("memory_changes.cpp", "-O2", "-lblas", "-pthread")
    seed = is_refused + 2 * (device == "cpu")
    job = run_job([client, seed, 1, *["refuse"] * is_refused], "--no-fallback", device=device)
    assert min(job.count_offloaded(name) for name in ("dgemv", "dgemm")) > 50
    reused = job.report["devices"][0]["bytes_reused"]
    assert reused["hash"] > 100 * MIB
    assert (reused["write_tracking"] > 100 * MIB) == (job.stdout == "can track\n")
    assert not is_refused or reused["write_tracking"] == 0


def test_mpi_receive_is_seen(build_client):
    client = build_client("memory_changes.cpp", "-O2", "-DWITH_MPI", "-lblas", compiler="mpicxx")
    launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-np", "2"]
    options = ["--device=cpu", "--offload=always", "--no-fallback", "--report=report.json"]
    subprocess.run([OFFRAMP, "run", *options, "--", *launcher, client, "1", "4"], check=True)
    reused = read_report()["devices"][0]["bytes_reused"]
    assert (reused["hash"] > 100 * MIB, reused["write_tracking"]) == (True, 0)


@pytest.mark.parametrize("columns", ["", ", 8"], ids=["gemv", "gemm"])
def test_unchanged_matrix_is_uploaded_at_most_three_times(columns, device):
    script = f"""
a = random.normal(size=(1200, 1200))
for view in [a, a.T, a[100:, :1100], a.reshape(600, 2400)] * 15:
    x = random.normal(size=(view.shape[1]{columns}))
    assert abs(view @ x - multiply(view, x)).max() < 1e-11
"""
    job, row = run_script(script, device=device)
    assert job.count_offloaded("dgemm" if columns else "dgemv") == 60
    assert row["bytes_to"] < 3 * 8 * 1200**2
    assert "reused there" in job.stderr


def test_results_are_resident(device):
    script = """
a = np.asfortranarray(random.normal(size=(1000, 1000)))
factors = sl.lu_factor(a)
for x in random.normal(size=(10, 1000)):
    assert abs(multiply(a, sl.lu_solve(factors, x)) - x).max() < 1e-9
"""
    job, row = run_script(script, device=device)
    assert job.count_offloaded("dgetrs") == 10
    assert row["bytes_to"] < 1.2 * 8e6

    script = """
a = expected = random.normal(size=(40000, 8))
for rotation in random.normal(size=(10, 8, 8)):
    a, expected = a @ rotation, np.einsum("ij,jk", expected, rotation)
np.testing.assert_allclose(a, expected, atol=1e-8)
"""
    job, row = run_script(script, device=device)
    assert job.count_offloaded("dgemm") == 10
    assert row["bytes_to"] < 1.4 * 64 * 40000


def test_results_have_the_same_bits_with_and_without_residency(device):
    script = """
a, b = random.normal(size=(701, 650)), random.normal(size=(650, 9))
assert len({(a @ b).tobytes() + (a @ b[:, 0]).tobytes() for _ in range(4)}) == 1
"""
    assert sum(run_script(script, device=device)[1]["bytes_reused"].values()) > 0


def test_no_residency_uploads_for_every_call(device):
    script = "a = random.normal(size=(600, 600))\nfor _ in range(5): a @ a[0], a @ a[:, :2].copy()"
    _, row = run_script(script, "--no-residency", device=device)
    assert row["bytes_to"] > 10 * 8 * 600**2


def test_rewritten_operands_are_not_cached(device):
    script = "for _ in range(12): random.normal(size=(600, 600)) @ random.normal(size=(600, 4))"
    _, row = run_script(script, device=device)
    assert row["bytes_reused"] == {"write_tracking": 0, "hash": 0}


def test_inaccessible_padding_is_not_read(device):
    script = """
import ctypes, mmap
padded = np.frombuffer(mmap.mmap(-1, 128 * 3 * 4096, mmap.MAP_PRIVATE), "f4").reshape(128, 3072)
a, x = padded[:, :2048], np.ones((2048, 2), "f4")
a[:] = 1
for row in padded:
    assert ctypes.CDLL(None).mprotect(row[2048:].ctypes, 4096, 0) == 0
for _ in range(4):
    assert (a @ x == 2048).all() and (a @ x[:, 0] == 2048).all()
"""
    job, _ = run_script(script, device=device)
    assert job.count_offloaded("sgemm") == job.count_offloaded("sgemv") == 4


def test_memory_limit_evicts_mirrors(device):
    script = """
matrices, x = random.normal(size=(5, 700, 700)), random.normal(size=(700, 2))
for a in np.repeat(np.arange(10) % 5, 4):
    assert abs(matrices[a] @ x - multiply(matrices[a], x)).max() < 1e-11
"""
    job, row = run_script(script, "--memory=14M", device=device)
    assert job.count_offloaded("dgemm") == 40
    assert row["peak_bytes"] <= 14 * MIB < sum(row["bytes_reused"].values())


def test_fft_reads_resident_input(device):
    script = """
import ctypes
fftw = ctypes.CDLL("libfftw3.so.3")
fftw.fftw_plan_dft_1d.restype = ctypes.c_void_p
x, y = random.normal(size=1 << 17).view(complex), np.zeros(1 << 16, complex)
plan = ctypes.c_void_p(fftw.fftw_plan_dft_1d(len(x), x.ctypes, y.ctypes, -1, 64))
for step in range(6):
    x[5000] = step
    fftw.fftw_execute(plan)
    np.testing.assert_allclose(y, np.fft.fft(x), atol=1e-9)
"""
    assert run_script(script, device=device)[1]["bytes_reused"]["hash"] > 3 * MIB


def test_prediction_offloads_products_only_with_an_unchanged_matrix():
    script = """
a, x = np.full((4000, 4000), 0.5), np.ones(4000)
for step in range(240):
    a[np.diag_indices(4000)] = step * {}
    a @ x
"""
    counts = [
        run_script(script.format(factor), offload="never")[0].report["potential"]["offloaded_calls"]
        for factor in (0, 1)
    ]
    assert counts[0] > 40
    assert counts[1] == 0


def test_skipped_routines_run_on_host():
    script = "a = np.eye(9); a @ a, a @ a[0], a.astype('f4') @ a.astype('f4'), sl.lu_factor(a)"
    job, _ = run_script(script, "--skip", " GEMV, sgemm")
    assert (
        job.get_routine("dgemv")["stayed"] == job.get_routine("sgemm")["stayed"] == {"skipped": 1}
    )
    assert job.count_offloaded("dgetrf") == 1
    completed = run_command([OFFRAMP, "run", "--skip=dgemx", "true"])
    assert (completed.returncode, "'dgemx'" in completed.stderr) == (2, True)

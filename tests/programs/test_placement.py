"""The default mode: which calls are offloaded, with the built-in model and after calibration."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from harness import (
    LIBRARIES,
    OFFRAMP,
    REFERENCE_BLAS,
    get_server_pids,
    make_fft_script,
    make_run_command,
    run_command,
    run_job,
    wait_until,
)

MPI_RANK_ENV = {"PMI_RANK": "0", "PMI_SIZE": "2"}
CALIBRATE = [OFFRAMP, "calibrate"]


@pytest.fixture
def reference_program(build_client):
    return build_client("linked.c", REFERENCE_BLAS, f"-Wl,-rpath,{LIBRARIES / 'blas'}")


@pytest.fixture
def openblas_program(build_client):
    return build_client("linked.c", "-lblas")


def run_dgemm(*program, **settings):
    return run_job(program, offload="auto", **settings).get_routine("dgemm")


def calibrate(*options, env=None):
    """Retries while the machine is busy."""

    def try_calibrate():
        completed = run_command([*CALIBRATE, *options], env)
        return "is busy" not in completed.stderr and completed

    return wait_until(try_calibrate)


def test_first_run_offloads_from_reference_blas_and_writes_no_cache(reference_program):
    job = run_job([reference_program, 600], "-q", offload="auto")
    assert job.count_offloaded("dgemm") == 1
    assert job.get_routine("dgemm")["estimated_saving_seconds"] is not None
    assert job.stderr == ""
    assert not Path("cache").exists()


def test_medium_calls_are_offloaded_once_startup_is_amortized(reference_program):
    assert run_dgemm(reference_program, 120, 3)["stayed"] == {"device_starting": 3}
    first, second = (run_dgemm(reference_program, 120, 200) for _ in range(2))
    assert first["offloaded"] > 150
    assert first["stayed"] == second["stayed"]


def test_worker_is_not_opened_for_calls_from_its_own_library(openblas_program):
    job = run_job([openblas_program, 1100], offload="auto")
    assert job.get_routine("dgemm")["stayed"] == {"host_is_faster": 1}
    assert [device for device in job.report["devices"] if device["kernels"]] == []
    assert run_dgemm(openblas_program, 120, 1000)["stayed"] == {"too_small": 1000}


def test_worker_with_reference_blas_gets_no_calls(reference_program):
    row = run_dgemm(reference_program, 400, env={"OFFRAMP_CPU_BLAS": REFERENCE_BLAS})
    assert row["stayed"] == {"host_is_faster": 1}


def test_model_uses_kernels_that_openblas_selected(openblas_program):
    old_kernels = "OPENBLAS_CORETYPE=Prescott"
    assert run_dgemm("env", old_kernels, openblas_program, 1500)["offloaded"] == 1
    on_both_sides = run_dgemm(openblas_program, 1500, prefix=["env", old_kernels])
    assert on_both_sides["stayed"] == {"host_is_faster": 1}


def test_model_uses_gpu_properties(mock_cuda, openblas_program):
    def run_on_gpu(env):
        return run_dgemm(openblas_program, 700, device="cuda", env=MPI_RANK_ENV | env)

    assert run_on_gpu({})["offloaded"] == 1
    small_gpu = {
        "CUDA_MOCK_CAPABILITY": "86",
        "CUDA_MOCK_MULTIPROCESSORS": "2",
        "CUDA_MOCK_FP64_RATIO": "64",
    }
    assert run_on_gpu(small_gpu)["stayed"] == {"host_is_faster": 1}


def test_gpu_starts_when_library_loads(mock_cuda):
    script = "import ctypes; print(flush=True); input(); ctypes.CDLL('libblas.so.3'); input()"
    command = make_run_command([sys.executable, "-c", script], device="cuda", offload="auto")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as job:
        job.stdout.readline()
        assert get_server_pids(job.pid) == []
        job.stdin.write(b"\n")
        (server,) = wait_until(lambda: get_server_pids(job.pid))
        wait_until(lambda: "libcublas" in Path(f"/proc/{server}/maps").read_text())
        job.stdin.write(b"\n")
    assert job.returncode == 0


def test_medium_eigensolves_and_ffts_are_considered_only_for_worker(device):
    script = """
import numpy as np, scipy.linalg
a = np.random.rand(110, 110)
scipy.linalg.lapack.dsyev(a + a.T, compute_v=0)
scipy.linalg.lapack.dgetrf(a)
"""
    script += make_fft_script(320, 1)
    job = run_job([sys.executable, "-c", script], device=device, offload="auto")
    considered = {
        row["name"]
        for row in job.report["routines"]
        if not {"too_small", "inside_host_call"} & set(row["stayed"])
    }
    assert considered == ({"dsyev", "fft"} if device == "cpu" else set())


def test_never_mode_only_counts_calls(reference_program):
    job = run_job([reference_program, 200, 3], offload="never")
    assert job.get_routine("dgemm")["stayed"] == {"offload_never": 3}


@pytest.mark.calibrated
def test_calibration_replaces_builtin_rates_except_under_mpi(build_client):
    # The padding makes the built-in model take the reference BLAS for an optimized one.
    library = str(Path("libblas.so.3").absolute())
    Path(library).write_bytes(Path(REFERENCE_BLAS).read_bytes() + bytes(2**21))
    program = [build_client("linked.c", library, f"-Wl,-rpath,{Path.cwd()}"), 400, 5]
    assert run_dgemm(*program)["stayed"] == {"host_is_faster": 5}

    completed = calibrate("--device=cpu", "--blas", library, "--seconds=0.003")
    assert completed.stdout.count("GFLOP/s") == 2, completed.stderr
    assert run_dgemm(*program)["offloaded"] > 0
    assert run_dgemm(*program, env=MPI_RANK_ENV)["stayed"] == {"host_is_faster": 5}

    (file,) = Path("cache/offramp").iterdir()
    file.write_bytes(file.read_bytes()[1:])
    job = run_job(program, offload="auto")
    assert "is corrupt" in job.stderr
    assert job.get_routine("dgemm")["stayed"] == {"host_is_faster": 5}


@pytest.mark.calibrated
def test_calibrate_prints_table_for_gpu_and_stores_nothing(mock_cuda):
    table = calibrate("--device=cuda", "--table", "--seconds=0").stdout.partition("// host")[0]
    assert table.startswith("// cuda:0: Mock")
    assert '{"syev+", {}, {}},' in table
    assert '{"syevd+", {}' not in table
    assert not Path("cache").exists()


@pytest.mark.calibrated
def test_calibrate_reports_unwritable_cache():
    Path("cache").write_text("a file, not a directory")
    completed = calibrate("--device=cpu", "--seconds=0")
    assert (completed.returncode, "XDG_CACHE_HOME" in completed.stderr) == (1, True)


def test_calibrate_refuses_busy_machine():
    one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    with subprocess.Popen([*one_core, "yes"], stdout=subprocess.DEVNULL) as load:
        completed = run_command([*one_core, *CALIBRATE, "--device=cpu"])
        load.kill()
    assert (completed.returncode, "is busy" in completed.stderr) == (1, True)
    assert not Path("cache").exists()

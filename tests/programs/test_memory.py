"""The dynamic memory budget, and the commands that display it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from harness import CLIENTS, OFFRAMP, make_run_command, run_command, run_job, wait_until

MIB = 1 << 20


@pytest.fixture
def limit_cgroup():
    """Yields a function: byte limit -> subprocess arguments that join a child memory cgroup."""
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    cgroup_paths = {controller: path[1:] for _, controller, path in lines}
    is_cgroup_v1 = "memory" in cgroup_paths
    parent = (
        Path("/sys/fs/cgroup/memory", cgroup_paths["memory"])
        if is_cgroup_v1
        else Path("/sys/fs/cgroup", cgroup_paths[""])
    )
    cgroup = parent / f"offramp-test-{os.getpid()}"

    def set_limit(limit):
        try:
            cgroup.mkdir(exist_ok=True)
            (cgroup / ("memory.limit_in_bytes" if is_cgroup_v1 else "memory.max")).write_text(
                str(limit)
            )
        except OSError:
            pytest.skip("a memory cgroup cannot be created here")
        return {"preexec_fn": lambda: (cgroup / "cgroup.procs").write_text("0")}

    yield set_limit
    if cgroup.exists():
        wait_until(lambda: (cgroup / "cgroup.procs").read_text() == "")
        cgroup.rmdir()


def query_devices(**settings):
    return json.loads(run_command([OFFRAMP, "devices", "--json"], **settings).stdout)


def test_offloading_does_not_exceed_cgroup_limit(limit_cgroup):
    # The product's pages are untouched when the call starts, and the program allocates more later.
    script = """
import numpy as np
a, b = np.ones((2800, 2800)), np.ones((2800, 2800))
assert (a @ b)[-1, -1] == 2800 and np.linalg.eigh(np.eye(900) + 1)[0][-1] > 900
assert np.ones(25_000_000).all()
"""
    program = [sys.executable, "-c", script]
    assert run_command(program, **limit_cgroup(420 * MIB)).returncode == 0
    job = run_job(program, **limit_cgroup(420 * MIB))
    assert job.count_offloaded("dgemm") == 1
    assert job.report["devices"][0]["peak_bytes"] < 3 * 8 * 2800**2


def test_blocked_solve_does_not_copy_matrix(build_client):
    program = [build_client("large_system.c", "-llapack", "-lm"), "2500"]
    job = run_job(program, "--memory=4M")
    assert job.count_offloaded("dgesv") == 1
    assert int(job.stdout) - int(run_command(program).stdout) < 8 * 2500**2 / 2


def test_call_without_free_memory_runs_on_host_and_reports_reason(limit_cgroup, build_client):
    job = run_job([build_client("linked.c", "-lblas"), 1200], **limit_cgroup(90 * MIB))
    assert job.get_routine("dgemm")["stayed"] == {"no_memory": 1}
    assert "is safely available in cgroup" in job.stderr


def test_devices_command_shows_cgroup_limit(limit_cgroup):
    (host, *_) = query_devices(**limit_cgroup(700 * MIB))["pools"]
    assert host["total_bytes"] == 700 * MIB
    assert 400 * MIB < host["safe_bytes"] < host["available_bytes"]
    assert "offramp-test" in host["cgroup"]


def test_integrated_gpu_uses_host_pool(mock_cuda):
    def get_devices_by_pool(**variables):
        return [pool["devices"] for pool in query_devices(env=variables)["pools"]]

    assert get_devices_by_pool() == [["cpu:0"], ["cuda:0"], ["cuda:1"]]
    assert get_devices_by_pool(CUDA_MOCK_INTEGRATED="1") == [["cpu:0", "cuda:0", "cuda:1"]]


def test_devices_command_lists_memory_usage_until_process_is_killed(scenario_program):
    def get_usage_by_pid():
        return {holder["pid"]: holder for holder in query_devices()["pools"][0]["holders"]}

    command = make_run_command(
        ["sh", "-c", f"echo $$; exec {scenario_program} multiply_per_input_line"]
    )
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        program = int(job.stdout.readline())
        job.stdout.readline()
        assert get_usage_by_pid()[program] == {
            "pid": program,
            "program": "scenarios",
            "bytes": 2 * MIB,
        }
        job.kill()
        wait_until(lambda: program not in get_usage_by_pid())


def test_idle_job_releases_gpu_memory_for_another_job(scenario_program, mock_cuda):
    command = make_run_command([scenario_program, "multiply_per_input_line"], device="cuda")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as idle_job:
        idle_job.stdout.readline()

        def get_gpu_clients():
            return {holder["program"] for holder in query_devices()["pools"][1]["holders"]}

        assert "scenarios" in get_gpu_clients()
        small_gpu_env = {"CUDA_MOCK_MEMORY": str(4 * MIB)}
        script = "import numpy as np; np.linalg.cholesky(np.eye(900))"
        assert (
            run_job(
                [sys.executable, "-c", script], device="cuda", env=small_gpu_env
            ).count_offloaded("dpotrf")
            == 1
        )
        assert "scenarios" not in get_gpu_clients()


def test_doctor_runs_dgemm_on_each_device(mock_cuda):
    completed = run_command([OFFRAMP, "doctor"])
    assert completed.returncode == 0, completed.stdout
    assert completed.stdout.count("a dgemm are correct") == 3
    broken = run_command(
        [OFFRAMP, "doctor"], {"CUDA_MOCK_FAULT_AT": "1", "OFFRAMP_CPU_BLAS": "none.so"}
    )
    failures = [line.split()[1] for line in broken.stdout.splitlines() if line.startswith("FAIL")]
    assert (broken.returncode, sorted(failures)) == (1, ["cpu:0", "cuda:0", "cuda:1"])


def test_doctor_inspects_program_without_running_it(build_client):
    def run_doctor(program):
        completed = run_command([OFFRAMP, "doctor", program])
        return completed.returncode, completed.stdout + completed.stderr

    status, text = run_doctor("pw.x")
    assert status == 0
    assert all(f"pass  {kind}" in text for kind in ("BLAS", "LAPACK", "FFTW"))
    assert "Program PWSCF" not in text
    static = run_doctor(build_client("linked.c", str(CLIENTS / "small_blas.c"), "-static"))
    assert (static[0], "statically linked" in static[1]) == (1, True)
    linked_in = run_doctor(
        build_client("linked.c", "/usr/lib/x86_64-linux-gnu/blas/libblas.a", "-lgfortran")
    )
    assert (linked_in[0], "statically linked" in linked_in[1]) == (1, True)
    assert "--offload never" in run_doctor("Rscript")[1]
    assert run_doctor("no-such-program")[0] == 2

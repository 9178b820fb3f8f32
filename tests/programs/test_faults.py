"""Seeded fault injection. OFFRAMP_TEST_FAULTS sets the fault count; a full run uses 1000."""

import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import (
    get_process_state,
    get_server_pids,
    make_run_command,
    read_report,
    run_job,
    wait_until,
)

FAULT_COUNT = int(os.environ.get("OFFRAMP_TEST_FAULTS", "48"))
SHORT_TIMEOUT_ENV = {"OFFRAMP_HANG_MILLISECONDS": "600"}
SMALL_TILE_OPTIONS = ("--tile=8", "--memory=128K")


@pytest.fixture
def program(build_client):
    return build_client("in_place_calls.c", "-llapack", "-lblas", "-lfftw3", "-lm")


def find_leaked_processes(marker):
    """Returns the PIDs of running processes whose environment contains `marker`."""
    pids = []
    for process_directory in Path("/proc").glob("[0-9]*"):
        try:
            if marker.encode() in (process_directory / "environ").read_bytes():
                pids.append(process_directory.name)
        except OSError:
            continue
    return pids


@pytest.mark.parametrize("seed", range(FAULT_COUNT * 2 // 3))
def test_job_recovers_from_gpu_fault_at_random_step(program, mock_cuda, seed, tmp_path):
    fault = ["die", "lose", "refuse", "stop", "die", "lose", "block", "spin"][seed % 8]
    # The program takes about 235 steps; the last 25 belong to LAPACK and the FFT.
    step = random.Random(seed).choice([*range(1, 210), *[*range(210, 235)] * 6])
    variables = {"CUDA_MOCK_FAULT": fault, "CUDA_MOCK_FAULT_STEP": str(step)}
    marker = {"CUDA_TEST_MARKER": f"{tmp_path}."}
    job = run_job(
        [program],
        "-q",
        *SMALL_TILE_OPTIONS,
        device="cuda",
        env=variables | marker | SHORT_TIMEOUT_ENV,
    )

    rows = job.report["routines"]
    if fault == "refuse" and job.stderr == "":  # a smaller allocation succeeded
        assert all(job.count_offloaded(row["name"]) == 1 for row in rows)
    else:
        # The fault recurs in each new server, and only the first and the last are printed.
        assert 1 <= job.stderr.count("failed on cuda:0") == len(job.stderr.splitlines()) <= 2
        assert sum(row["fallbacks"] + row["stayed"].get("no_memory", 0) for row in rows) >= 1
    assert find_leaked_processes(marker["CUDA_TEST_MARKER"]) == []


def run_with_server_fault(command, find_servers, seed, max_delay_seconds):
    """Kills or stops the server at a random time, up to `max_delay_seconds` after it starts."""
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, env=os.environ | SHORT_TIMEOUT_ENV) as job:
        (server,) = wait_until(lambda: find_servers(job.pid))
        time.sleep(random.Random(seed).uniform(0, max_delay_seconds))
        os.kill(server, signal.SIGSTOP if seed % 3 == 0 else signal.SIGKILL)
        errors = job.communicate(timeout=60)[1]
    assert job.returncode == 0, errors
    # A server that is lost during startup is replaced without a message.
    assert errors.count(b" failed on ") == len(errors.splitlines()) <= 2, errors
    offloaded_count = sum(row["offloaded"] for row in read_report()["routines"])
    assert errors or offloaded_count == sum(row["calls"] for row in read_report()["routines"])
    return server


@pytest.mark.parametrize("seed", range(FAULT_COUNT // 4))
def test_job_recovers_from_killed_or_stopped_worker(program, seed):
    command = make_run_command([program, 2, "wait"], "-q", *SMALL_TILE_OPTIONS)
    assert get_process_state(run_with_server_fault(command, get_server_pids, seed, 0.02)) == "Z"
    for row in read_report()["routines"]:
        assert row["offloaded"] + row["stayed"].get("inside_host_call", 0) >= row["calls"] - 1, row


@pytest.mark.xdist_group("opencl")
@pytest.mark.usefixtures("pocl")
@pytest.mark.parametrize("seed", range(FAULT_COUNT // 24))
def test_job_recovers_from_killed_or_stopped_opencl_server(program, seed):
    command = make_run_command([program, 2, "wait"], "-q", *SMALL_TILE_OPTIONS, device="opencl")
    assert get_process_state(run_with_server_fault(command, get_server_pids, seed, 1)) == "Z"


@pytest.mark.parametrize("seed", range(FAULT_COUNT // 24))
def test_job_recovers_from_killed_or_stopped_remote_server(program, cluster, seed):
    cluster.start_serve_job(1, env=SHORT_TIMEOUT_ENV, launch_options=["-x", *SHORT_TIMEOUT_ENV])
    command = cluster.make_login_command(
        *make_run_command([program, 2, "wait"], "-q", *SMALL_TILE_OPTIONS, device="remote")
    )
    server = run_with_server_fault(
        command, lambda _: cluster.find_processes("offramp-server"), seed, 0.3
    )
    wait_until(lambda: get_process_state(server) == "Z")
    next_job = run_job(
        [program], *SMALL_TILE_OPTIONS, device="remote", prefix=cluster.make_login_command()
    )
    assert next_job.count_offloaded("dgesv") == 1


@pytest.mark.parametrize(
    ("fault", "step"), [("refuse", 1), ("die", 30), ("lose", 120), ("die", 250), ("lose", 400)]
)
def test_fault_in_blocked_solve_falls_back_to_host(build_client, mock_cuda, fault, step):
    program = build_client("large_system.c", "-llapack", "-lm")
    variables = {"CUDA_MOCK_FAULT": fault, "CUDA_MOCK_FAULT_STEP": str(step)}
    job = run_job([program, 200], "-q", "--memory=128K", "--tile=32", device="cuda", env=variables)
    (row,) = job.report["routines"]
    assert "dgesv (m=200, n=200) failed on cuda:0" in job.stderr
    assert (row["calls"], row["offloaded"]) == (1, 0)
    if fault == "refuse":
        assert row["stayed"] == {"no_memory": 1}
    else:
        assert row["fallbacks"] == 1
        assert job.report["devices"][0]["kernels"] > 0


def test_long_call_does_not_trigger_hang_timeout(build_client):
    slow_worker = {"OFFRAMP_CPU_BLAS": "/usr/lib/x86_64-linux-gnu/blas/libblas.so.3"}
    variables = slow_worker | {"OFFRAMP_HANG_MILLISECONDS": "200"}
    assert (
        run_job([build_client("linked.c", "-lblas"), 1700], env=variables).count_offloaded("dgemm")
        == 1
    )


def test_suspended_job_resumes_without_hang_timeout(program):
    command = make_run_command([program, 300], *SMALL_TILE_OPTIONS)
    with subprocess.Popen(command, process_group=0, env=os.environ | SHORT_TIMEOUT_ENV) as job:
        (server,) = wait_until(lambda: get_server_pids(job.pid))
        for signal_number in (signal.SIGSTOP, signal.SIGCONT):
            os.killpg(job.pid, signal_number)
            os.kill(server, signal_number)
            time.sleep(1.5 if signal_number == signal.SIGSTOP else 0)
    assert job.returncode == 0
    assert all(row["offloaded"] == row["calls"] for row in read_report()["routines"])


def test_sigkill_leaks_no_socket_or_shared_memory(scenario_program, mock_cuda):
    """Runs in private namespaces, so that any leaked resource belongs to this job."""
    job = " ".join(
        make_run_command([scenario_program, "multiply_per_input_line"], device="cpu,cuda")
    )
    script = f"""
mkfifo in out; PMI_RANK=0 PMI_SIZE=2 MPI_LOCALNRANKS=1 {job} <in >out &
exec 3>in 4<out; read -r _ <&4
count() {{ echo $(grep -c @offramp /proc/net/unix) $(tail -n +2 /proc/sysvipc/shm | wc -l); }}
count; kill -9 -1; wait
for _ in $(seq 500); do [ "$(count)" = "0 0" ] && break; sleep 0.02; done; count; ls -A /dev/shm
"""
    unshare_prefix = ["unshare", "-rnipf", "--mount-proc", "sh", "-c"]
    completed = subprocess.run(
        [*unshare_prefix, f"mount -t tmpfs none /dev/shm\n{script}"],
        capture_output=True,
        text=True,
        check=False,
    )
    if "unshare" in completed.stderr:
        pytest.skip("namespaces are not allowed here")
    during, after = completed.stdout.splitlines()
    assert (during.split().count("0"), after) == (0, "0 0"), completed.stderr

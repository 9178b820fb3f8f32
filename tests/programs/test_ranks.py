"""Several ranks on one node."""

import json
import os
import signal
import socket
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from harness import (
    LIBRARIES,
    OFFRAMP,
    ROOT,
    get_children,
    get_process_state,
    get_server_pids,
    make_mpirun_command,
    parse_total_energy,
    read_report,
    run_command,
    run_in_network_namespace,
    run_job,
    wait_until,
)

FORCED_OFFLOAD_COMMAND = [OFFRAMP, "run", "--offload=always"]
PW_COMMAND = ["pw.x", "-i", ROOT / "examples/qe/si8.in"]


def read_reports(rank_count):
    return [json.loads(Path(f"r{rank}.json").read_text()) for rank in range(rank_count)]


def get_used_devices(report):
    return [device["name"] for device in report["devices"] if device["kernels"] > 0]


@pytest.fixture
def launch_rank(scenario_program, mock_cuda, tmp_path):
    """Starts a rank as a launcher would, under its own `offramp run`, up to its first call."""
    jobs = []

    def start_rank(rank, rank_count, *options, cores=None, prefix=(), **variables):
        rank_env = {"PMI_RANK": rank, "PMI_SIZE": rank_count, "PMIX_NAMESPACE": tmp_path}
        job = subprocess.Popen(
            [
                *prefix,
                *FORCED_OFFLOAD_COMMAND,
                "--report=r%r.json",
                *options,
                scenario_program,
                "multiply_per_input_line",
            ],
            env=os.environ | {name: str(value) for name, value in (rank_env | variables).items()},
            preexec_fn=cores and (lambda: os.sched_setaffinity(0, cores)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        jobs.append(job)
        assert job.stdout.readline() == "caught 0\n"
        return job

    yield start_rank
    for job in jobs:
        job.kill()
        job.wait()


def test_each_rank_writes_separate_report_without_rank_pattern(build_client):
    run_in_network_namespace(
        [
            *make_mpirun_command(3),
            *FORCED_OFFLOAD_COMMAND,
            "--report=r.json",
            build_client("linked.c", "-lblas"),
        ]
    )
    names = ["r.json", "r.1.json", "r.2.json"]
    assert [json.loads(Path(name).read_text())["rank"] for name in names] == [0, 1, 2]


def finish_jobs(jobs):
    for job in jobs:
        job.communicate("200\n")
        assert job.returncode == 0


def test_quantum_espresso_ranks_use_separate_devices():
    options = [*FORCED_OFFLOAD_COMMAND, "--device=cpu:0,cpu:1"]
    completed = run_in_network_namespace(
        [*make_mpirun_command(2), *options, "--report=r%r.json", *PW_COMMAND]
    )
    assert parse_total_energy(completed.stdout) == "-63.30858217"
    assert list(map(get_used_devices, read_reports(2))) == [["cpu:0"], ["cpu:1"]]

    completed = run_in_network_namespace(
        [*options, "--report=report.json", *make_mpirun_command(2), *PW_COMMAND]
    )
    assert parse_total_energy(completed.stdout) == "-63.30858217"
    assert get_used_devices(read_report()) == ["cpu:0", "cpu:1"]


def test_eight_ranks_finish_under_limit_smaller_than_operands(build_client, device):
    options = [*FORCED_OFFLOAD_COMMAND, f"--device={device}:0", "--memory=2M", "--report=r%r.json"]
    run_in_network_namespace(
        [*make_mpirun_command(8), *options, build_client("linked.c", "-lblas"), "500", "2"]
    )
    for report in read_reports(8):
        assert report["routines"][0]["offloaded"] == 2
        assert 0 < report["devices"][0]["peak_bytes"] <= 2 << 20  # total over all ranks


def test_ranks_get_bitwise_equal_results():
    script = """
import hashlib, os, numpy as np
a = np.random.default_rng(0).normal(size=(1100, 1100))
open("bits" + os.environ["PMIX_RANK"], "w").write(hashlib.sha1(a @ (a + 1)).hexdigest())
"""
    reference_blas_python = [
        "env",
        f"LD_LIBRARY_PATH={LIBRARIES / 'blas'}:{LIBRARIES / 'lapack'}",
        "/usr/bin/python3",
    ]
    options = [OFFRAMP, "run", "--device=cpu", "--report=r%r.json"]
    run_in_network_namespace(
        [*make_mpirun_command(3), *options, *reference_blas_python, "-c", script]
    )
    assert all(report["routines"][0]["offloaded"] == 1 for report in read_reports(3))
    assert len({Path(f"bits{rank}").read_text() for rank in range(3)}) == 1


def test_ranks_are_balanced_across_gpus_with_one_server_each(launch_rank):
    jobs = [
        launch_rank(rank, 7, "--device=cuda", CUDA_MOCK_GPUS=3) for rank in (6, 3, 0, 5, 2, 4, 1)
    ]
    assert sum(len(get_server_pids(job.pid)) for job in jobs) == 3
    finish_jobs(jobs)
    assert sorted(
        Counter(name for report in read_reports(7) for name in get_used_devices(report)).values()
    ) == [
        2,
        2,
        3,
    ]


def test_rank_is_assigned_gpu_local_to_its_cores(launch_rank):
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        pytest.skip("needs two cores")

    if run_command(["unshare", "-rm", "true"]).returncode != 0:
        pytest.skip("namespaces are not allowed here")

    # The first core is near the second GPU, and vice versa.
    for cpu_list, bus in [(f"{cores[0]},1000-1003", 2), (f"{cores[1]}-{cores[1]}", 1)]:
        Path(f"pci/0000:0{bus}:00.0").mkdir(parents=True)
        Path(f"pci/0000:0{bus}:00.0/local_cpulist").write_text(f"{cpu_list}\n")
    script = 'mount --bind pci /sys/bus/pci/devices && exec "$@"'
    prefix = ["unshare", "-rm", "sh", "-c", script, "sh"]
    finish_jobs(
        [
            launch_rank(rank, 2, "--device=cuda", cores={cores[rank]}, prefix=prefix)
            for rank in (0, 1)
        ]
    )
    assert list(map(get_used_devices, read_reports(2))) == [["cuda:1"], ["cuda:0"]]


def test_ranks_continue_after_server_owner_is_killed(launch_rank):
    first, second, third = (launch_rank(rank, 3, "--device=cuda:0") for rank in range(3))
    (server,) = get_server_pids(first.pid)
    first.send_signal(signal.SIGKILL)
    first.wait()
    finish_jobs([second, third])
    assert [
        json.loads(Path(f"r{r}.json").read_text())["routines"][0]["offloaded"] for r in (1, 2)
    ] == [2, 2]
    wait_until(lambda: get_process_state(server) == "Z")


def test_fully_subscribed_node_uses_one_thread_per_rank(launch_rank):
    job = launch_rank(0, len(os.sched_getaffinity(0)), "--device=cpu")
    (server,) = get_server_pids(job.pid)
    assert "OPENBLAS_NUM_THREADS=1" in Path(f"/proc/{server}/environ").read_text().split("\0")
    (program,) = (child for child, name in get_children(job.pid).items() if name == "scenarios")
    threads = [task.read_text() for task in Path(f"/proc/{program}/task").glob("*/comm")]
    assert "offramp-copy\n" not in threads


@pytest.mark.skipif(os.geteuid() != 0, reason="needs a second user")
def test_server_and_job_sockets_reject_other_users(launch_rank):
    job = launch_rank(0, 2, "--device=cuda:0")
    descriptor_targets = {
        os.readlink(fd)
        for p in (job.pid, *get_server_pids(job.pid))
        for fd in Path(f"/proc/{p}/fd").iterdir()
    }
    table = [line.split() for line in Path("/proc/net/unix").read_text().splitlines()]
    names = {
        row[-1][1:]
        for row in table
        if f"socket:[{row[6]}]" in descriptor_targets and row[-1][0] == "@"
        if int(row[4], 16) != socket.SOCK_DGRAM  # it marks the rank's presence, and is never read
    }
    assert len(names) == 2

    def is_served(name):
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
            client.settimeout(1)
            client.connect("\0" + name)
            try:
                return client.recv(1) != b""
            except TimeoutError:  # the job waits for its own user's request
                return True

    assert all(map(is_served, names))
    os.seteuid(65534)
    try:
        assert not any(map(is_served, names))
    finally:
        os.seteuid(0)
    finish_jobs([job])


def test_rank_placement_is_independent_of_call_history(build_client):
    program = build_client(
        "linked.c", str(LIBRARIES / "blas/libblas.so.3"), f"-Wl,-rpath,{LIBRARIES / 'blas'}"
    )
    for call_count in (1, 30):
        job = run_job(
            [program, 400, call_count], offload="auto", env={"PMI_RANK": "0", "PMI_SIZE": "2"}
        )
        assert job.count_offloaded("dgemm") == call_count


def test_cuda_visible_devices_set_inside_job_is_honored(build_client, mock_cuda):
    program = build_client("linked.c", "-lblas")
    job = run_job(["sh", "-c", f"{program}; CUDA_VISIBLE_DEVICES= {program} 20 2"], device="cuda")
    assert (job.get_routine("dgemm")["offloaded"], job.get_routine("dgemm")["stayed"]) == (
        1,
        {"no_device": 2},
    )

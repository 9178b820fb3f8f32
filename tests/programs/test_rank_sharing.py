"""Ranks that share a GPU's server, and their agreement on eigenvectors and singular vectors."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from harness import (
    CLIENTS,
    OFFRAMP,
    Job,
    get_process_state,
    get_server_pids,
    make_mpirun_command,
    make_run_command,
    run_in_network_namespace,
    wait_until,
)

CLIENT_COMMAND = [sys.executable, CLIENTS / "calls_by_line.py"]


class Rank:
    """Runs under its own `offramp run`, with the variables that MPICH's launcher sets."""

    def __init__(self, rank, rank_count, options, variables):
        self.report_file = Path(f"r{rank}.json")
        rank_variables = {
            "PMI_RANK": rank,
            "PMI_SIZE": rank_count,
            "MPI_LOCALNRANKS": rank_count,
            "PMIX_NAMESPACE": Path.cwd(),
            "OPENBLAS_NUM_THREADS": 1,
            "CUDA_MOCK_STALL_FILE": Path.cwd() / "stall",
        } | variables
        self.process = subprocess.Popen(
            make_run_command(CLIENT_COMMAND, "--report=r%r.json", *options, device="cuda:0"),
            env=os.environ | {name: str(value) for name, value in rank_variables.items()},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def start_call(self, line):
        print(line, file=self.process.stdin, flush=True)

    def read_hash(self):
        result_hash = self.process.stdout.readline().strip()
        assert result_hash, self.process.stderr.read()
        return result_hash

    def call(self, line):
        self.start_call(line)
        return self.read_hash()

    def start_stalled_call(self, line):
        """Returns when the call's first kernel blocks its stream."""
        Path("stall").touch()
        self.start_call(line)
        wait_until(lambda: not Path("stall").exists())

    def finish(self):
        stdout, stderr = self.process.communicate(timeout=60)
        report = json.loads(self.report_file.read_text())
        return Job(self.process.returncode, stdout, stderr, report)


def release_stalled_calls():
    Path("stall.end").touch()


@pytest.fixture
def start_ranks(mock_cuda):
    started_ranks = []

    def start(indices, *options, rank_count=4, **variables):
        ranks = [Rank(rank, rank_count, options, variables) for rank in indices]
        started_ranks.extend(ranks)
        return ranks

    yield start
    for rank in started_ranks:
        rank.process.kill()
        rank.process.wait()


def count_outcomes(job, name):
    row = job.get_routine(name)
    counts = {key: row[key] for key in ("offloaded", "shared", "fallbacks")} | row["stayed"]
    return {key: count for key, count in counts.items() if count and key != "workspace_query"}


def read_cpu_ticks(pid, thread_name):
    """Returns the CPU time of each thread of `pid` that is named `thread_name`."""
    statistics = [path.read_text().split() for path in Path(f"/proc/{pid}/task").glob("*/stat")]
    return [int(row[13]) + int(row[14]) for row in statistics if row[1] == f"({thread_name})"]


@pytest.mark.parametrize("has_one_launcher", [False, True])
def test_eigenvectors_are_offloaded_by_default_on_one_node(has_one_launcher):
    launcher = [OFFRAMP, "run", "--device=cpu", "--report=r%r.json"]
    mpirun = make_mpirun_command(2)
    completed = run_in_network_namespace(
        [
            *([*launcher, *mpirun] if has_one_launcher else [*mpirun, *launcher]),
            *["sh", "-c", 'echo dsyev 400 1 | "$@"', "sh", *CLIENT_COMMAND],
        ]
    )
    first_hash, second_hash = completed.stdout.split()
    assert first_hash == second_hash
    reports = [json.loads(path.read_text()) for path in Path().glob("r*.json")]
    rows = [row for report in reports for row in report["routines"] if row["name"] == "dsyev"]
    assert [sum(row[key] for row in rows) for key in ("offloaded", "shared")] == [2, 1]


def test_equal_input_is_computed_once_and_distinct_input_separately(start_ranks):
    first, second = start_ranks(range(2))
    names = ["dsyevd", "ssyevr", "zhegvx", "dgesdd", "cgesvd", "dgeev"]
    for name in names:
        assert first.call(f"{name} 60 1") == second.call(f"{name} 60 1")
        assert first.call(f"{name} 60 2") != second.call(f"{name} 60 3")
    first_job, second_job = first.finish(), second.finish()
    for name in names:
        assert count_outcomes(first_job, name) == {"offloaded": 2}
        assert count_outcomes(second_job, name) == {"offloaded": 2, "shared": 1}


def test_waiting_ranks_share_result_after_computing_rank_dies(start_ranks):
    first, *others = start_ranks(range(3))
    for seed, rank in enumerate(others):
        rank.call(f"dgemm 8 {seed}")
    first.start_stalled_call("dsyevd 60 1")
    for rank in others:
        rank.start_call("dsyevd 60 1")
    first.process.kill()
    assert len({rank.read_hash() for rank in others}) == 1
    outcomes = [count_outcomes(rank.finish(), "dsyevd") for rank in others]
    assert sorted(outcomes, key=len) == [{"offloaded": 1}, {"offloaded": 1, "shared": 1}]


def test_ranks_agree_after_server_is_killed_between_their_calls(start_ranks):
    first, second = start_ranks(range(2))
    expected_hash = first.call("dsyev 60 1")
    first.call("dsyev 60 2")  # replaces the stored result
    second.call("dgemm 8 1")
    (server,) = get_server_pids(first.process.pid)
    os.kill(server, signal.SIGKILL)
    assert second.call("dsyev 60 1") == expected_hash
    job = second.finish()
    assert count_outcomes(job, "dsyev") == {"offloaded": 1}
    assert "retrying" in job.stderr


def test_rank_stops_if_no_device_can_repeat_another_ranks_call(start_ranks):
    (first,) = start_ranks([0])
    (second,) = start_ranks([1], CUDA_VISIBLE_DEVICES="", OFFRAMP_HANG_MILLISECONDS=500)
    first.call("dsyev 60 1")
    assert first.call("dsyev 60 2") == second.call(
        "dsyev 60 2"
    )  # the stored result needs no device
    second.start_call("dsyev 60 1")
    job = second.finish()
    assert (job.status, job.stdout) == (69, "")
    assert "dsyev (m=60, n=60) ran on a device for an equal input" in job.stderr


def test_ranks_follow_rank_that_fell_back_to_host(start_ranks):
    first, second = start_ranks(range(2), CUDA_MOCK_FAULT_AT=3)
    first.call("dgemm 8 1")
    first.call("dgemm 8 1")
    assert first.call("dsyev 60 1") == second.call("dsyev 60 1")
    assert count_outcomes(first.finish(), "dsyev") == {"fallbacks": 1}
    assert count_outcomes(second.finish(), "dsyev") == {"ranks_must_agree": 1}


@pytest.mark.parametrize(
    ("options", "expected"),
    [([], {"ranks_must_agree": 1}), (["--ranks-may-differ"], {"offloaded": 1})],
)
def test_job_on_several_nodes_keeps_eigenvectors_on_host(start_ranks, options, expected):
    (rank,) = start_ranks([0], "--offload=auto", "--device=cpu", *options, MPI_LOCALNRANKS=2)
    rank.call("dsyev 400 1")
    assert count_outcomes(rank.finish(), "dsyev") == expected


def test_rank_waits_for_device_memory_that_another_rank_holds(start_ranks):
    first, second = start_ranks(range(2), CUDA_MOCK_MEMORY=18 << 20)  # a call needs 12 MiB
    second.call("dgemm 8 1")
    first.start_stalled_call("dsyevd 400 1")
    second.start_call("dsyevd 400 2")
    time.sleep(0.6)  # three times the wait for memory that another job holds
    release_stalled_calls()
    for rank in (first, second):
        assert count_outcomes(rank.finish(), "dsyevd") == {"offloaded": 1}


def test_stalled_ranks_neither_block_others_nor_poll_separately(start_ranks):
    *stalled_ranks, last = start_ranks(range(3))
    for rank in stalled_ranks:
        rank.start_stalled_call("dgemm 100 1")
    (server,) = get_server_pids(stalled_ranks[0].process.pid)
    assert "CUDA_DEVICE_MAX_CONNECTIONS=32" in Path(f"/proc/{server}/environ").read_text()
    expected_hash = last.call("dgemm 100 1")
    initial_ticks = sum(read_cpu_ticks(server, "offramp-queue"))
    time.sleep(0.5)
    assert sum(read_cpu_ticks(server, "offramp-queue")) == initial_ticks
    assert len(read_cpu_ticks(server, "offramp-poll")) == 1
    release_stalled_calls()
    assert [rank.read_hash() for rank in stalled_ranks] == [expected_hash] * 2


def test_timeout_of_one_rank_leaves_server_to_others(start_ranks):
    (first,) = start_ranks([0])
    (second,) = start_ranks([1], OFFRAMP_HANG_MILLISECONDS=500)
    first.call("dgemm 100 1")
    (server,) = get_server_pids(first.process.pid)
    second.start_stalled_call("dgemm 100 1")
    second.read_hash()
    first.call("dgemm 100 1")
    assert get_process_state(server) != "Z"
    assert count_outcomes(second.finish(), "dgemm") == {"fallbacks": 1}
    assert count_outcomes(first.finish(), "dgemm") == {"offloaded": 2}


@pytest.mark.parametrize(("rank_count", "outcome"), [(2, "offloaded"), (64, "host_is_faster")])
def test_placement_accounts_for_ranks_that_share_gpu(start_ranks, rank_count, outcome):
    (rank,) = start_ranks([0], "--offload=auto", rank_count=rank_count)
    rank.call("dgemm 300 1")
    assert count_outcomes(rank.finish(), "dgemm") == {outcome: 1}


def test_gpu_server_starts_before_first_call_of_rank(start_ranks):
    (rank,) = start_ranks([0], "--offload=auto")
    wait_until(lambda: get_server_pids(rank.process.pid))
    assert rank.finish().status == 0

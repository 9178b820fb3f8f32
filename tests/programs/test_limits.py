"""Resource and thread limits: a program that runs without Offramp also runs with it."""

import os
import resource
import sys
from pathlib import Path

import pytest
from harness import OFFRAMP, REFERENCE_LIBRARIES, make_run_command, run_command, run_job

MIB = 1 << 20


def make_rlimit_setter(name, value):
    return lambda: resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (value, value))


@pytest.mark.parametrize(
    "options", [[], ["--device=cpu", "--offload=always"]], ids=["default", "forced"]
)
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("AS", [24 * MIB, 60 * MIB, 150 * MIB, 350 * MIB, 700 * MIB, 1500 * MIB]),
        ("DATA", [12 * MIB, 100 * MIB, 400 * MIB]),
        ("NOFILE", [5, 8, 11, 14, 20, 40]),
        ("FSIZE", [0, 100_000, 4 * MIB]),
        ("MEMLOCK", [0]),
        ("STACK", [128 << 10]),
    ],
    ids=lambda parameter: parameter if isinstance(parameter, str) else "",
)
def test_program_runs_under_resource_limit(build_client, name, values, options):
    program = [build_client("linked.c", "-lblas"), "300", "2"]
    for value in values:
        settings = {"env": REFERENCE_LIBRARIES, "preexec_fn": make_rlimit_setter(name, value)}
        assert run_command(program, **settings).returncode == 0
        completed = run_command([OFFRAMP, "run", *options, "--", *program], **settings)
        assert completed.returncode == 0, (value, completed.stderr)


def test_default_run_reports_limit_that_disables_offloading():
    for name, value, option in [("AS", 300 * MIB, "-v"), ("NOFILE", 9, "-n"), ("FSIZE", 9, "-f")]:
        completed = run_command(
            [OFFRAMP, "run", "echo", "ran"], preexec_fn=make_rlimit_setter(name, value)
        )
        (line,) = completed.stderr.splitlines()
        assert (completed.stdout, f"ulimit {option}" in line) == ("ran\n", True)
        assert line.endswith("runs without Offramp")


def test_calls_are_offloaded_without_locked_memory(build_client, device):
    job = run_job(
        [build_client("linked.c", "-lblas"), 300],
        device=device,
        preexec_fn=make_rlimit_setter("MEMLOCK", 0),
    )
    assert job.count_offloaded("dgemm") == 1


def test_thread_with_16_kib_stack_offloads(scenario_program, device):
    job = run_job([scenario_program, "run_on_16_kib_stack"], device=device, env=REFERENCE_LIBRARIES)
    assert job.count_offloaded("dgemm") == 1


def test_device_is_reused_after_out_of_memory_error(scenario_program):
    row = run_job([scenario_program, "exhaust_memory_once"], env=REFERENCE_LIBRARIES).get_routine(
        "dgemm"
    )
    assert (row["calls"], row["offloaded"]) == (3, 2)


def test_thread_creation_failure_falls_back_unless_no_fallback(scenario_program):
    program = [scenario_program, "fail_thread_creation"]
    assert run_job(program, env=REFERENCE_LIBRARIES).get_routine("dgemm")["offloaded"] == 0
    completed = run_command(make_run_command(program, "--no-fallback"), REFERENCE_LIBRARIES)
    assert (completed.returncode, "thread" in completed.stderr) == (69, True)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_threadpool_limit_applies_to_worker():
    script = """
import os, pathlib, numpy as np, threadpoolctl
def count_busy_server_threads():
    tasks = pathlib.Path(f"/proc/{os.getppid()}/task/{os.getppid()}/children").read_text().split()
    files = [file for task in tasks if task != str(os.getpid())
             for file in pathlib.Path(f"/proc/{task}/task").glob("*/schedstat")]
    read_times = lambda: np.array([int(file.read_text().split()[0]) for file in files])
    before = read_times()
    np.dot(a, a + 1)
    elapsed = read_times() - before
    return (elapsed > elapsed.max() / 3).sum()
a = np.ones((1500, 1500))
for limit in (1, 2):
    with threadpoolctl.threadpool_limits(limit):
        np.dot(a, a + 1)
        print(count_busy_server_threads())
"""
    job = run_job([sys.executable, "-c", script])
    assert (job.stdout.split(), job.count_offloaded("dgemm")) == (["1", "2"], 4)


def test_full_disk_preserves_previous_report():
    script = f"""
mount -t tmpfs -o size=8k none disk && echo previous > disk/r.json || exit
{OFFRAMP} run --report disk/r.json -- sh -c 'cat /dev/zero > disk/filler; : {"x" * 5000}; true'
echo $?; cat disk/r.json; ls disk
"""
    Path("disk").mkdir()
    completed = run_command(["unshare", "-rm", "sh", "-c", script])
    if completed.stderr.startswith("unshare"):
        pytest.skip("namespaces are not allowed here")
    assert completed.stdout.split() == ["74", "previous", "filler", "r.json"]
    assert "cannot write the report 'disk/r.json': No space left" in completed.stderr

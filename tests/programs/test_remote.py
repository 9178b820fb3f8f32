"""Other nodes' devices, through `offramp serve`."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from harness import (
    BUILD,
    COARSE_SILICON,
    LIBRARIES,
    OFFRAMP,
    SKIP_LEVEL_2,
    make_run_command,
    parse_total_energy,
    read_report,
    run_command,
    run_job,
    wait_until,
)


def run_remote_job(cluster, program, *options, **settings):
    return run_job(
        program, *options, device="remote", prefix=cluster.make_login_command(), **settings
    )


@pytest.mark.parametrize(
    ("suite", "test_filter", "min_test_count"),
    [
        ("runtime", "On/*-*EveryRoutine*:*LargeCalls*:*TwoToThe31*", 29),
        ("api", "On/Math.*:On/Memory.*:On/HostCode.*", 16),
    ],
    ids=["runtime", "api"],
)
def test_gtest_suites_pass_on_remote_node(cluster, device, suite, test_filter, min_test_count):
    cluster.start_serve_job(2, "--device", device)
    command = [BUILD / f"lib/offramp/test-{suite}", f"--gtest_filter={test_filter}"]
    output = cluster.run_checked(*command, env={"OFFRAMP_TEST_DEVICES": "remote"})
    assert output.count("[       OK ]") >= min_test_count
    wait_until(
        lambda: "offramp-server" not in cluster.run_checked("sh", "-c", "cat /proc/*/comm; true")
    )


def test_numpy_gemm_uses_two_nodes_and_solve_uses_one(cluster):
    cluster.start_serve_job(2)
    listing = cluster.run_checked(OFFRAMP, "devices")
    assert "remote:0 cpu:0 of node2" in listing
    assert "remote:1 cpu:0 of node3" in listing
    script = """
import numpy as np
a, b = np.random.rand(2, 600, 600)
assert np.allclose(a @ b, np.einsum("il,lj->ij", a, b), rtol=1e-13)
assert np.allclose(np.einsum("ij,j", a, np.linalg.solve(a, b[0])), b[0])
values, vectors = np.linalg.eigh(a[:50, :50] + a[:50, :50].T)
assert np.isclose(values.sum(), 2 * a[:50, :50].trace())
"""
    job = run_remote_job(cluster, [sys.executable, "-c", script], "--tile=100")
    assert [
        job.count_offloaded("dgemm"),
        job.count_offloaded("dgesv"),
        job.get_routine("dsyevd")["offloaded"],
    ] == [1, 1, 1]
    assert [(row["name"], row["kernels"] > 0) for row in job.report["devices"]] == [
        ("remote:0", True),
        ("remote:1", True),
    ]


def test_quantum_espresso_energy_matches_host_with_single_node_server(cluster):
    launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-np", "2"]
    subprocess.Popen(
        cluster.make_login_command(*launcher, OFFRAMP, "serve"), stdin=subprocess.DEVNULL
    )
    wait_until(lambda: "remote:0 cpu:0" in cluster.run_checked(OFFRAMP, "devices"))
    job = run_remote_job(cluster, ["pw.x"], SKIP_LEVEL_2, input=COARSE_SILICON)
    assert parse_total_energy(job.stdout) == parse_total_energy(
        run_command(["pw.x"], input=COARSE_SILICON).stdout
    )
    assert min(job.count_offloaded("zgemm"), job.count_offloaded("fft")) > 50


@pytest.mark.parametrize("fault", ["remote rank", "local rank", "link"])
def test_rank_or_link_failure_falls_back_to_host(cluster, build_client, fault):
    program = build_client("large_system.c", "-llapack", "-lm")
    short_timeout_env = {"OFFRAMP_HANG_MILLISECONDS": "2000"}
    serve_job = cluster.start_serve_job(
        1, env=short_timeout_env, launch_options=["-x", *short_timeout_env]
    )
    # At this rate the call takes half a minute, so the fault occurs during it.
    cluster.run_checked(*"tc qdisc add dev to2 root tbf rate 8mbit burst 16k latency 1s".split())
    options = ["-q", "--memory=1M", "--tile=100"]
    command = cluster.make_login_command(
        *make_run_command([program, 1000], *options, device="remote")
    )
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, env=os.environ | short_timeout_env
    ) as job:
        link = ["ip", "-s", "-j", "link", "show", "to2"]
        wait_until(
            lambda: json.loads(cluster.run_checked(*link))[0]["stats64"]["rx"]["bytes"] > 600_000
        )
        if fault == "link":
            cluster.run_checked("ip", "link", "set", "to2", "down")
        else:
            ranks = {cluster.is_on_login(p): p for p in cluster.find_processes("offramp-serve")}
            os.kill(ranks[fault == "local rank"], signal.SIGKILL)
        errors = job.communicate(timeout=60)[1].decode()
    assert job.returncode == 0, errors
    assert "dgesv (m=1000, n=1000) failed on remote:0" in errors
    report = read_report()
    assert [(row["calls"], row["fallbacks"]) for row in report["routines"]] == [(1, 1)]
    assert report["devices"][0]["kernels"] > 0
    wait_until(
        lambda: (
            cluster.find_processes("offramp-serve")
            == []
            == cluster.find_processes("offramp-server")
        )
    )
    assert fault == "link" or serve_job.wait(timeout=30) != 0


def test_auto_mode_offloads_only_if_link_is_fast_enough(cluster, build_client):
    program = build_client("linked.c", "-lblas")
    slow_host = {"LD_LIBRARY_PATH": str(LIBRARIES / "blas"), "PMI_RANK": "0", "PMI_SIZE": "2"}
    cluster.start_serve_job(1)
    job = run_remote_job(cluster, [program, 500], offload="auto", env=slow_host)
    assert job.count_offloaded("dgemm") == 1
    del slow_host["LD_LIBRARY_PATH"]
    job = run_remote_job(cluster, [program, 500], offload="auto", env=slow_host)
    assert job.get_routine("dgemm")["stayed"] == {"host_is_faster": 1}


@pytest.mark.calibrated
def test_calibration_measures_slow_link(cluster, build_client):
    program = [build_client("linked.c", "-lblas"), 500, 25]
    slow_host = {"LD_LIBRARY_PATH": str(LIBRARIES / "blas")}
    cluster.start_serve_job(1)
    for name in ("to2", "hub"):
        cluster.run_checked(
            *f"tc qdisc add dev {name} root tbf rate 100mbit burst 64k latency 1s".split()
        )
    cluster.run_checked(OFFRAMP, "calibrate", "--device=remote", "--seconds=0", env=slow_host)
    job = run_remote_job(cluster, program, offload="auto", env=slow_host)
    assert job.get_routine("dgemm")["stayed"] == {"host_is_faster": 25}


def test_idle_serve_job_sleeps_and_does_not_time_out(cluster):
    serve_job = cluster.start_serve_job(1, env={"OFFRAMP_HANG_MILLISECONDS": "1000"})
    script = """
import offramp, sys
stream = offramp.device("remote").stream()
print(stream.upload([1.0]).shape, flush=True)
sys.stdin.read()
"""
    command = cluster.make_login_command(sys.executable, "-c", script)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
        assert client.stdout.readline() == b"(1,)\n"

        def get_cpu_seconds():
            files = [Path(f"/proc/{rank}/stat") for rank in cluster.find_processes("offramp-serve")]
            ticks = sum(int(n) for file in files for n in file.read_text().split()[13:15])
            return ticks / os.sysconf("SC_CLK_TCK")

        time.sleep(0.4)
        before = get_cpu_seconds()
        time.sleep(1)
        assert get_cpu_seconds() - before < 0.2  # two ranks that spin would use 2 seconds
        assert serve_job.poll() is None
        assert len(cluster.find_processes("offramp-serve")) == 2


def test_missing_serve_job_prints_launch_command(cluster, build_client):
    job = run_remote_job(cluster, [build_client("linked.c", "-lblas")], "-q")
    assert "mpirun -H this-node,gpu-node offramp serve" in job.stderr
    assert job.get_routine("dgemm")["stayed"] == {"no_device": 1}


def test_remote_benchmark_rows_run(cluster):
    output = cluster.run_checked(OFFRAMP, "bench", "--quick", "--json", "--only", "remote")
    measured = [row["peer"] for row in json.loads(output)["results"] if row.get("ratio", 0) > 0]
    assert {"MPI round trip", "MPI_Send"} <= set(measured)

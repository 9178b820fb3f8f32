"""multiprocessing and joblib under `offramp run`."""

import json
import os
import sys
from pathlib import Path

import pytest
from harness import CLIENTS, DEBIAN_PYTHON, REFERENCE_LIBRARIES, run_job

CORE_COUNT = len(os.sched_getaffinity(0))
METHODS = ["fork", "forkserver", "spawn", "loky", "joblib"]
requires_two_cores = pytest.mark.skipif(CORE_COUNT < 2, reason="needs two cores")


@pytest.fixture(autouse=True)
def _remove_thread_limits(monkeypatch):
    for library in ("OPENBLAS", "MKL", "OMP"):
        monkeypatch.delenv(f"{library}_NUM_THREADS", raising=False)


def run_pool(method, routine="dgemm", python=sys.executable, **settings):
    """Returns [device, thread count] for each server of a parent and three pool processes."""
    job = run_job([python, CLIENTS / "process_pool.py", method, routine], **settings)
    assert job.get_routine(routine)["offloaded"] == 4
    return json.loads(job.stdout)


@pytest.mark.parametrize("method", METHODS)
def test_pool_shares_one_gpu_server(method, mock_cuda):
    assert [device for device, _ in run_pool(method, device=mock_cuda)] == ["cuda:0"]


@requires_two_cores
@pytest.mark.parametrize("method", METHODS)
def test_pool_workers_do_not_oversubscribe_the_cores(method):
    thread_count = max(CORE_COUNT // 3, 1) if method == "joblib" else 1
    *pool_workers, parent_worker = run_pool(method)
    assert pool_workers == [["cpu:0", thread_count]] * 3
    assert parent_worker[1] > thread_count


@requires_two_cores
def test_pool_on_serial_blas_gets_single_threaded_workers():
    servers = run_pool("fork", python=DEBIAN_PYTHON, env=REFERENCE_LIBRARIES)
    assert servers == [["cpu:0", 1]] * 3 + [["cpu:0", CORE_COUNT]]


@requires_two_cores
def test_eigenvectors_in_pool_are_bitwise_equal_to_parent():
    assert len({thread_count for _, thread_count in run_pool("fork", "dsyevd")}) == 1


@requires_two_cores
def test_subprocess_outside_pool_keeps_all_threads():
    Path("child.py").write_text("""
import process_pool, sys
process_pool.compute("dgemm")
print(process_pool.list_servers(sys.argv[1])[0][1])
""")
    script = (
        "import os, subprocess as s, sys; s.run([sys.executable, 'child.py', str(os.getppid())])"
    )
    job = run_job([sys.executable, "-c", script], env={"PYTHONPATH": str(CLIENTS)})
    assert job.count_offloaded("dgemm") == 1
    assert int(job.stdout) > 1


def test_replaced_pool_processes_release_their_resources(device):
    script = """
import multiprocessing, numpy as np
def multiply(n):
    return (np.ones((n, n)) @ np.ones((n, n)))[0, 0]
with multiprocessing.get_context("fork").Pool(3, maxtasksperchild=1) as pool:
    assert pool.map(multiply, range(10, 50), chunksize=1) == list(range(10, 50))
"""
    job = run_job([sys.executable, "-c", script], "--memory=16M", device=device)
    assert job.count_offloaded("dgemm") == 40

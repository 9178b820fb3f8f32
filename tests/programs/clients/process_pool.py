"""process_pool.py METHOD ROUTINE makes one call here and in each process of a pool.

It prints the job's servers as JSON.
"""

import json
import multiprocessing
import os
import sys
import time
from pathlib import Path

import numpy as np

PROCESS_COUNT = 3


def compute(routine):
    if routine == "dgemm":
        return np.ones((64, 64)) @ np.full((64, 64), 2.0)
    matrix = np.random.default_rng(1).normal(size=(300, 300))
    return np.linalg.eigh(matrix + matrix.T)[1]


def run_task(routine):
    """Returns once all tasks have computed, so that each process runs exactly one."""
    result = compute(routine)
    Path(f"done.{os.getpid()}").touch()
    while len(list(Path().glob("done.*"))) < PROCESS_COUNT:
        time.sleep(0.005)
    return result


def list_servers(launcher):
    """Returns the device and the thread count of each server of the `offramp run` with that pid."""
    servers = []
    for pid in Path(f"/proc/{launcher}/task/{launcher}/children").read_text().split():
        executable, *arguments = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
        if executable.endswith("offramp-server"):
            entries = Path(f"/proc/{pid}/environ").read_text().split("\0")[:-1]
            variables = dict(entry.split("=", 1) for entry in entries)
            servers.append([arguments[0], int(variables["OPENBLAS_NUM_THREADS"])])
    return sorted(servers)


def run_pool(method, routine):
    routines = [routine] * PROCESS_COUNT
    if method == "joblib":
        import joblib

        tasks = map(joblib.delayed(run_task), routines)
        return joblib.Parallel(PROCESS_COUNT, batch_size=1)(tasks), list_servers(os.getppid())
    if method == "loky":  # without the thread limits that joblib sets
        from joblib.externals import loky

        executor = loky.get_reusable_executor(PROCESS_COUNT)
        return list(executor.map(run_task, routines)), list_servers(os.getppid())
    with multiprocessing.get_context(method).Pool(PROCESS_COUNT) as pool:
        return pool.map(run_task, routines, chunksize=1), list_servers(os.getppid())


if __name__ == "__main__":
    method, routine = sys.argv[1:]
    expected = compute(routine)
    results, servers = run_pool(method, routine)
    np.testing.assert_array_equal(results, [expected] * PROCESS_COUNT)
    print(json.dumps(servers))

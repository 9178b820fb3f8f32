"""Helpers that run `offramp` and parse its reports."""

import contextlib
import json
import os
import re
import subprocess
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
OFFRAMP = str(BUILD / "bin/offramp")
MOCK_CUDA = BUILD / "mock_cuda"
CLIENTS = Path(__file__).parent / "clients"
LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")
REFERENCE_BLAS = str(LIBRARIES / "blas/libblas.so.3")
REFERENCE_BLAS_64 = str(LIBRARIES / "blas64/libblas64.so.3")
OPENBLAS = str(LIBRARIES / "openblas-pthread/libopenblas.so.0")
OPENBLAS_64 = str(LIBRARIES / "openblas64-pthread/libopenblas64.so.0")
REFERENCE_LIBRARIES = {"LD_LIBRARY_PATH": f"{MOCK_CUDA}:{LIBRARIES}/blas:{LIBRARIES}/lapack"}
SKIP_LEVEL_2 = "--skip=gemv,symv,hemv,trmv,trsv"  # for programs that make many tiny calls
SKIP_LOCAL_BLAS = f"{SKIP_LEVEL_2},gemm,symm,hemm,syrk,herk,syr2k,her2k,trmm,trsm"
GFORTRAN_16 = str(BUILD / "gfortran16/bin/gfortran")
DEBIAN_PYTHON = "/usr/bin/python3"
# For pw.x on devices where each of its many tiny calls is slow.
COARSE_SILICON = """&control
 disk_io='none', pseudo_dir='/usr/share/espresso/pseudo'
/
&system
 ibrav=2, celldm(1)=10.26, nat=2, ntyp=1, ecutwfc=5
/
&electrons
 conv_thr=1d-10
/
ATOMIC_SPECIES
Si 28.086 Si.pz-vbc.UPF
ATOMIC_POSITIONS crystal
Si 0 0 0
Si 0.25 0.25 0.25
K_POINTS automatic
1 1 1 1 1 1
"""


@dataclass
class Job:
    status: int
    stdout: str
    stderr: str
    report: dict

    def get_routine(self, name):
        return next(row for row in self.report["routines"] if row["name"] == name)

    def count_offloaded(self, name):
        """Returns the call count of routine `name`, and asserts that every call was offloaded."""
        row = self.get_routine(name)
        assert row["offloaded"] == row["calls"] > 0, row
        assert sum(device["kernels"] for device in self.report["devices"]) >= row["calls"]
        return row["calls"]


def make_run_command(program, *options, device="cpu", offload="always"):
    default_options = ["--device", device, "--offload", offload, "--report", "report.json"]
    return [OFFRAMP, "run", *default_options, *options, "--", *map(str, program)]


def make_mpirun_command(rank_count):
    return [
        "mpirun",
        "--allow-run-as-root",
        "--oversubscribe",
        "--bind-to",
        "none",
        "-np",
        str(rank_count),
    ]


def run_command(command, env=None, **settings):
    return subprocess.run(
        command,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        errors="replace",
        timeout=200,
        check=False,
        **settings,
    )


def run_in_network_namespace(command, env=None, status=0):
    """Runs `command` with loopback only: for browsers, and mpirun, which binds every interface."""
    if run_command(["unshare", "-rn", "true"]).returncode != 0:
        pytest.skip("namespaces are not allowed here")
    completed = run_command(
        ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *command], env
    )
    assert completed.returncode == status, completed.stdout + completed.stderr
    return completed


def read_report():
    return json.loads(Path("report.json").read_text())


def sum_rank_reports():
    """Returns {ScaLAPACK routine: {"offloaded", "fallbacks" or a reason: calls}} of all ranks."""
    counts = defaultdict(Counter)
    for path in Path().glob("report*.json"):
        for row in json.loads(path.read_text())["routines"]:
            if row["name"].startswith("p"):
                outcomes = {key: row[key] for key in ("offloaded", "fallbacks")}
                counts[row["name"]].update(row["stayed"] | outcomes)
    return counts


def run_job(program, *options, device="cpu", offload="always", status=0, prefix=(), **settings):
    """Runs `program` under Offramp, by default with every call forced to the CPU worker."""
    command = make_run_command(program, *options, device=device, offload=offload)
    completed = run_command([*prefix, *command], **settings)
    assert completed.returncode == status, completed.stdout + completed.stderr
    return Job(completed.returncode, completed.stdout, completed.stderr, read_report())


def assert_same_arrays(expected_file, actual_file, max_epsilons):
    """Integers must be equal, and floats within a relative error of `max_epsilons` * eps."""
    expected_arrays, actual_arrays = np.load(expected_file), np.load(actual_file)
    assert expected_arrays.files == actual_arrays.files != []
    for name in expected_arrays.files:
        expected, actual = expected_arrays[name], actual_arrays[name]
        is_exact = expected.dtype.kind == "i"
        tolerance = 0 if is_exact else max_epsilons * np.finfo(expected.dtype).eps
        scale = 1 if expected.size < 1000 else abs(expected).max()  # an FFT's errors are normwise
        np.testing.assert_allclose(actual, expected, tolerance, tolerance * scale, err_msg=name)


def parse_total_energy(output):
    """Returns the total energy in Ry from pw.x's `output`, as a string."""
    return re.search(r"^! +total energy += +(\S+) Ry", output, re.MULTILINE)[1]


def make_fft_script(n, execution_count):
    """Returns Python source that executes one n by n FFTW plan `execution_count` times."""
    return f"""
import ctypes, numpy as np
fftw = ctypes.CDLL("libfftw3.so.3")
fftw.fftw_plan_dft_2d.restype = ctypes.c_void_p
grid = np.zeros(({n}, {n}), complex)
data = ctypes.c_void_p(grid.ctypes.data)
plan = ctypes.c_void_p(fftw.fftw_plan_dft_2d({n}, {n}, data, data, -1, 64))
for _ in range({execution_count}):
    fftw.fftw_execute(plan)
"""


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out after 30 s waiting for `condition`"
        time.sleep(0.005)
    return result


def get_children(pid):
    """Returns {pid: name} for the children of `pid`."""
    child_pids = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    names = {}
    for child_pid in child_pids:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # it has just exited
            names[int(child_pid)] = Path(f"/proc/{child_pid}/comm").read_text().strip()
    return names


def get_server_pids(pid):
    return [child_pid for child_pid, name in get_children(pid).items() if name == "offramp-server"]


def get_process_state(pid):
    """Returns the state code of `pid` as in ps, or Z if the process does not exist."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"

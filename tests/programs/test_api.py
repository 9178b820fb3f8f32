"""The installed API: its examples, its Fortran module, and the process lifecycle."""

import json
import os
import re
import shutil
import subprocess
import time
from itertools import pairwise
from pathlib import Path

import pytest
from harness import ROOT, get_process_state, read_report, run_command, run_job, wait_until

# One xdist group, so that the shared fixtures are built once.
pytestmark = pytest.mark.xdist_group("api")


def get_pkg_config_flags(prefix, name):
    command = ["pkg-config", "--cflags", "--libs", name]
    return run_command(command, {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}).stdout.split()


@pytest.fixture(scope="module")
def examples_directory(install_prefix, tmp_path_factory):
    """Built by nvcc if available, so that the kernels at least compile for a GPU."""
    build_directory = tmp_path_factory.mktemp("examples")
    nvcc = shutil.which("nvcc", path=f"{os.environ['PATH']}:/usr/local/cuda/bin")
    cuda = ["-DWITH_CUDA=ON", f"-DCMAKE_CUDA_COMPILER={nvcc}"] if nvcc else []
    source = install_prefix / "share/offramp/examples"
    configure = [
        "cmake",
        "-GNinja",
        "-S",
        source,
        "-B",
        build_directory,
        f"-DCMAKE_PREFIX_PATH={install_prefix}",
    ]
    subprocess.run([*configure, *cuda], env={"CUDAHOSTCXX": "g++-12"} | os.environ, check=True)
    subprocess.run(["cmake", "--build", build_directory], check=True)
    return build_directory


@pytest.fixture(scope="module")
def lifecycle_program(build_client, install_prefix):
    return build_client(
        "api_lifecycle.cpp",
        "-std=c++20",
        "-no-pie",
        *get_pkg_config_flags(install_prefix, "offramp"),
    )


def get_output_lines(completed):
    assert completed.returncode == 0, completed.stdout + completed.stderr
    return completed.stdout.splitlines()


@pytest.mark.parametrize(
    ("name", "output", "kernel_count"),
    [
        ("streaming", f"{2**23 - 1} squared is {(2**23 - 1) ** 2}", 16),
        ("stencil", "after 50 steps the center value is 0.012606", 50),  # (C(50, 25) / 2^50)^2
        ("peaks", "159 peaks; peaks.txt: Success", 2),
        ("outliers", "42 is an outlier", 1),
        ("residuals", "1 residual of 0.5 in column 9", 2),
    ],
)
def test_example_runs_on_device_and_writes_report(examples_directory, name, output, kernel_count):
    shutil.copy(examples_directory / "libkernels.so", ".")
    assert get_output_lines(
        run_command([examples_directory / name, " CPU"], {"OFFRAMP_REPORT": "report.json"})
    ) == [output]
    assert [(row["name"], row["kernels"]) for row in read_report()["devices"]] == [
        ("cpu:0", kernel_count)
    ]
    assert name != "peaks" or "1571 1.000000" in Path("peaks.txt").read_text().splitlines()


def test_offramp_run_applies_memory_limit_report_and_trace(examples_directory):
    job = run_job([examples_directory / "streaming"], "--memory", "10M", "--trace", "trace.json")
    device = job.report["devices"][0]
    assert device["bytes_to"] == device["bytes_from"] == 8 * 2**23
    assert 8 * 2**20 <= device["peak_bytes"] <= 10 * 2**20
    assert "16 kernels" in job.stderr
    spans = [e for e in json.loads(Path("trace.json").read_text())["traceEvents"] if e["ph"] == "X"]
    track_spans = [span for span in spans if span["tid"] == spans[0]["tid"]]
    assert [span["name"] for span in track_spans] == ["upload", "square", "download"] * 8
    assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-3 for a, b in pairwise(track_spans))
    assert (
        "limit of 6.0 MiB"
        in run_job([examples_directory / "streaming"], "--memory", "6M", status=1).stderr
    )


def test_standalone_program_writes_trace_and_rejects_invalid_path(examples_directory):
    get_output_lines(
        run_command([examples_directory / "stencil", "cpu"], {"OFFRAMP_TRACE": "t%r.json"})
    )
    assert (
        sum("lambda" in e["name"] for e in json.loads(Path("t0.json").read_text())["traceEvents"])
        == 50
    )
    assert (
        "cannot write the trace 'no/t'"
        in run_command([examples_directory / "stencil"], {"OFFRAMP_TRACE": "no/t"}).stderr
    )


def test_fortran_module_handles_sections_math_and_errors(build_client, install_prefix, device):
    program = build_client(
        "api_sections.f90", *get_pkg_config_flags(install_prefix, "offramp-fortran")
    )
    completed = run_command([program, device])
    assert completed.stdout == "1 array section has a negative stride\n"
    assert re.fullmatch(r"offramp: handle \S+ has been released.*\n", completed.stderr)
    assert completed.returncode == 1


def test_library_exports_only_versioned_api_and_needs_only_libc(install_prefix):
    library = install_prefix / "lib/libofframp.so.1"
    exported = re.findall(r" T (\S+)", run_command(["nm", "-D", library]).stdout)
    header = (ROOT / "include/offramp/offramp.h").read_text()
    declared = re.findall(r"^(?:offramp_status|const char\*) (\w+)\(", header, re.MULTILINE)
    assert sorted(exported) == sorted(f"{name}@@OFFRAMP_1" for name in declared)
    needed = re.findall(r"NEEDED +(\S+?)\.so", run_command(["objdump", "-p", library]).stdout)
    assert set(needed) <= {"libc", "libm", "ld-linux-x86-64"}


def test_worker_initializes_globals_without_repeating_side_effects(lifecycle_program):
    Path("settings").write_text("10")
    completed = run_command([lifecycle_program, "print"], {"SIDE_EFFECTS": "1"}, input="one\ntwo\n")
    assert sorted(get_output_lines(completed)) == ["files 4", "program starts", "stdio 17"]
    assert completed.stderr == "program warns\n"
    assert Path("program.log").read_text() == "read one\n"
    assert Path("shell.log").read_text() == "shell\n"


def test_static_constructor_failure_in_worker_is_reported(lifecycle_program):
    completed = run_command(
        [lifecycle_program, "print"], {"SIDE_EFFECTS": "1", "NEEDS_INPUT": "1"}, input="one\n"
    )
    assert "SIGABRT (Aborted) in the program's static constructors" in completed.stderr


def test_replaced_kernel_library_is_reloaded(lifecycle_program, build_client):
    for name, version in [("a", 1), ("b", 2), ("c", 1)]:
        flags = ["-std=c++20", "-shared", "-fPIC", f"-I{ROOT}/include", f"-DVERSION={version}"]
        shutil.copy(build_client("api_library.cpp", *flags), name)
    script = "first\na\n1\nunchanged\n2\nb\n3\nc\n4\n"  # each load reads a line
    output = get_output_lines(
        run_command([lifecycle_program, "reload"], {"SIDE_EFFECTS": "1"}, input=script)
    )
    assert [line for line in output if "version" in line] == [
        f"version {n} {n}" for n in (1, 1, 2, 1)
    ]
    assert output.count("library starts") == 4
    assert Path("library.log").read_text() == "read 4\n"
    assert Path("shell.log").read_text() == "shell\n" * 5


def test_forked_child_rejects_inherited_stream_and_opens_new_device(lifecycle_program):
    inherited, *remaining_lines = get_output_lines(run_command([lifecycle_program, "fork"]))
    assert inherited.startswith("9: this stream was created before a fork")
    assert remaining_lines == ["no error", "no error", "child 0"]


@pytest.mark.parametrize("exit_method", ["return", "exit"])
def test_exit_with_blocked_kernels_does_not_hang_or_crash(lifecycle_program, exit_method):
    completed = run_command(
        [lifecycle_program, "exit_while_busy", exit_method], {"OFFRAMP_HANG_MILLISECONDS": "3000"}
    )
    assert get_output_lines(completed) == []  # which also waits for the worker's stdout
    assert "exiting with unfinished work" in completed.stderr


def test_exit_waits_for_output_of_queued_kernels(lifecycle_program):
    assert get_output_lines(run_command([lifecycle_program, "write"])) == ["stdio"]
    assert Path("lines.txt").read_text().split() == [str(line) for line in range(200)]


def test_memory_limit_error_includes_sizes(lifecycle_program):
    output_lines = get_output_lines(
        run_command([lifecycle_program, "memory_limit"], {"OFFRAMP_MEMORY": "8 MiB"})
    )
    oversized_allocation, after_discarded_result, oversized_result, after_error = output_lines
    assert (
        oversized_allocation
        == "3: cpu:0: cannot allocate 9.0 MiB: 0 B of the memory limit of 8.0 MiB is in use"
    )
    assert re.match(
        r"3: kernel '.*lambda.*' failed: cannot allocate \S+ MiB: \S+ MiB of the memory limit",
        oversized_result,
    )
    assert after_discarded_result == after_error == "no error"


def count_context_switches(pid):
    statuses = "".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status"))
    return sum(map(int, re.findall(r"ctxt_switches:\s+(\d+)", statuses)))


def test_idle_worker_sleeps_and_exits_with_program(lifecycle_program):
    pipe = subprocess.PIPE
    with subprocess.Popen([lifecycle_program, "idle"], stdin=pipe, stdout=pipe) as program:
        worker_pid = int(program.stdout.readline())

        def are_both_idle():
            before = count_context_switches(worker_pid) + count_context_switches(program.pid)
            time.sleep(0.3)
            return (
                count_context_switches(worker_pid) + count_context_switches(program.pid) == before
            )

        wait_until(are_both_idle)
        program.kill()
        wait_until(lambda: get_process_state(worker_pid) == "Z")

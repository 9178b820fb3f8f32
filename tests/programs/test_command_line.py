"""Options, errors, reports and the installed tree."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BUILD, LIBRARIES, OFFRAMP, OPENBLAS, ROOT, read_report, run_command, run_job


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("run --frobnicate -- echo ran", 2, "--frobnicate"),
        ("run --device tpu -- echo ran", 2, "unknown device 'tpu'"),
        ("run --offload sometimes -- echo ran", 2, "'sometimes'"),
        ("run --memory lots -- echo ran", 2, "'lots'"),
        ("run --tile 0 -- echo ran", 2, "--tile"),
        ("run --report no/such/r.json -- echo ran", 2, "no/such/r.json"),
        ("run --trace t.html -- echo ran", 2, "traces are JSON"),
        ("run --report a.json --trace ./a.json -- echo ran", 2, "same file"),
        ("run --report . -- echo ran", 2, "Is a directory"),
        ("run --report r.json -- no-such-program", 127, "'no-such-program'"),
        ("run -- /etc/passwd", 126, "Permission denied"),
        ("run", 2, "program"),
        ("fly", 2, "fly"),
        ("", 2, "expected a command"),
        ("bench --only nothing", 2, "unknown benchmark 'nothing'"),
        ("calibrate --blas libm.so.6", 1, "not a BLAS"),
    ],
)
def test_invalid_arguments_print_one_line_and_run_nothing(arguments, status, cause):
    completed = run_command([OFFRAMP, *arguments.split()])
    (line,) = completed.stderr.splitlines()
    assert cause in line
    assert (completed.returncode, completed.stdout) == (status, "")
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("HANG_MILLISECONDS", value) for value in ["30s", "1e3", "0", "-5", "9" * 30]),
        ("TILE", "64k"),
        ("MEMORY", "4 gigs"),
        ("QUIET", "2 please"),
        ("NO_FALLBACK", "maybe"),
        ("DEVICE", "cpu:1x"),
    ],
)
def test_partially_valid_environment_variable_is_rejected(name, value):
    completed = run_command([OFFRAMP, "run", "echo", "ran"], {f"OFFRAMP_{name}": value})
    assert (completed.returncode, completed.stdout) == (2, "")
    assert value in completed.stderr


def test_existing_report_is_preserved_if_exec_fails():
    Path("report.json").write_text("old")
    Path("script").write_text("#!/no/such/interpreter\n")
    Path("script").chmod(0o755)
    assert run_command([OFFRAMP, "run", "--report", "report.json", "./script"]).returncode == 127
    assert Path("report.json").read_text() == "old"


def test_environment_sets_options_and_flags_override_it(build_client):
    variables = {
        "OFFRAMP_DEVICE": " CPU:3\r",
        "OFFRAMP_OFFLOAD": "Always ",
        "OFFRAMP_MEMORY": "0.5 mib",
        "OFFRAMP_TILE": " 10\r",
        "OFFRAMP_REPORT": "report.json",
        "OFFRAMP_QUIET": "Yes\r",
        "OFFRAMP_NO_FALLBACK": "1",
    }
    program = build_client("linked.c", "-lblas")
    assert run_command([OFFRAMP, "run", program], env=variables).stderr == ""
    (device_row,) = read_report()["devices"]
    assert (device_row["name"], device_row["kernels"], device_row["peak_bytes"]) == (
        "cpu:3",
        8,
        1 << 19,
    )
    run_command([OFFRAMP, "run", "--offload", "never", program], env=variables)
    assert read_report()["routines"][0]["offloaded"] == 0


def test_summary_lists_offloaded_calls_and_skip_reasons(build_client):
    program = build_client("linked.c", "-lblas")
    summary = run_job(
        ["sh", "-c", f"{program} 100 2; {build_client('custom_xerbla.f90', '-lblas')}"]
    ).stderr
    for expected_text in (
        "4 calls seen",
        "3 offloaded",
        "KiB sent",
        "1 ran on the host: invalid arguments",
    ):
        assert expected_text in summary


def test_report_escapes_command_and_expands_rank_pattern():
    special_arguments = ['"\\\n</x>', "\udcff"]
    command = [OFFRAMP, "run", "--report", "r%r.json", "--", "true", *special_arguments]
    assert run_command(command, env={"PMI_RANK": "12"}).returncode == 0
    report = json.loads(Path("r12.json").read_text())
    assert (report["schema"], report["rank"]) == (1, 12)
    assert report["command"] == ["true", special_arguments[0], "\ufffd"]


def test_report_write_failure_fails_job():
    completed = run_command([OFFRAMP, "run", "-q", "--report", "/dev/full", "true"])
    assert (completed.returncode, "No space left" in completed.stderr) == (74, True)


def test_installation_is_relocatable(build_client):
    subprocess.run(["cmake", "--install", BUILD, "--prefix", "first"], check=True)
    Path("first").rename("moved here")
    Path("offramp").symlink_to("moved here/bin/offramp")
    program = ["sh", "-c", f"{build_client('linked.c', '-lblas')}; echo $LD_AUDIT"]
    completed = run_command(["./offramp", "run", "--device=cpu", "--offload=always", *program])
    assert "1 offloaded" in completed.stderr
    assert "/moved here/" in completed.stdout
    assert not list(Path("moved here").rglob("libcu*"))


def test_debian_package_runs_job_and_contains_man_page(build_client):
    command = ["cpack", "-B", ".", "--config", BUILD / "CPackConfig.cmake"]
    completed = run_command([*command, "-D", "CPACK_DEBIAN_COMPRESSION_TYPE=none"])
    assert completed.returncode == 0, completed.stdout + completed.stderr
    (package,) = Path().glob("offramp_*.deb")
    assert "libc6" in run_command(["dpkg-deb", "--field", package, "Depends"]).stdout
    run_command(["dpkg-deb", "--extract", package, "root"])
    options = ["--device=cpu", "--offload=always", "--report=r.html"]
    completed = run_command(
        ["root/usr/bin/offramp", "run", *options, build_client("linked.c", "-lblas")]
    )
    assert (completed.returncode, "1 offloaded" in completed.stderr) == (0, True)
    for name in ("man/man1/offramp.1", "bash-completion/completions/offramp"):
        assert Path("root/usr/share", name).is_file()


def get_completions(line):
    script = """source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
_offramp "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}" """
    expected_text = [OFFRAMP, *line.split(" ")]
    return run_command(
        ["bash", "-c", script, ROOT / "share/completion.bash", *expected_text]
    ).stdout.split()


def test_bash_completes_commands_options_values_and_programs():
    assert get_completions("d") == ["devices", "doctor"]
    assert get_completions("run --r") == ["--ranks-may-differ", "--report"]
    assert get_completions("kernel --d") == ["--display-name", "--device"]
    assert get_completions("run --offload = a") == ["auto", "always"]
    assert get_completions("bench --only remote") == ["remote.latency", "remote.copy"]
    assert "pw.x" in get_completions("run -q -- pw")
    assert get_completions("run -- ls --r") == get_completions("run --report ") == []


def test_help_has_examples_and_man_page_lists_all_options():
    manual = (ROOT / "share/offramp.1").read_text().replace("\\-", "-")
    commands = get_completions("")
    assert len(commands) == 11
    assert all(command in manual for command in commands)
    for command in commands[:7]:
        examples = run_command([OFFRAMP, command, "--help"]).stdout.partition("Example")[2]
        assert f"offramp {command}" in examples
        assert [option for option in get_completions(f"{command} --") if option not in manual] == []


@pytest.mark.parametrize(
    ("arguments", "step"),
    [
        pytest.param(
            "calibrate --device cpu --seconds 0", "[2/2] host", marks=pytest.mark.calibrated
        ),
        ("bench --quick --only submit", "[1/1] submit"),
    ],
)
def test_progress_bar_is_shown_on_terminal_and_erased(arguments, step):
    terminal_output = subprocess.check_output(
        ["script", "-qec", f"{OFFRAMP} {arguments} >out", "/dev/null"],
        stdin=subprocess.DEVNULL,
        env=os.environ | {"TERM": "xterm"},
    ).decode()
    assert step in terminal_output
    assert terminal_output.endswith("\r\x1b[K")
    assert "\x1b" not in Path("out").read_text() != ""


def test_all_benchmark_rows_run(mock_cuda):
    # OpenBLAS and FFTW replace the GPU baselines: this checks that the rows run, not their timings.
    Path("lib64").mkdir()
    Path("lib64/libnvblas.so.13").symlink_to(OPENBLAS)
    Path("lib64/libcufftw.so.12").symlink_to(LIBRARIES / "libfftw3.so.3")
    # copy.cuda is omitted: the mock rejects the baseline's pageable copies.
    rows = "passthrough auto first_run blas staging lapack fft budget ranks scalapack app submit"
    rows = (
        f"{rows} resident copy.cpu overlap placement launch kernel numpy python omp pragma".split()
    )
    command = [OFFRAMP, "bench", "--quick", "--json", "--only", ",".join(rows)]
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    completed = run_command(
        command, env={"CUDA_HOME": str(Path.cwd()), "PATH": path, "OCL_ICD_VENDORS": "pocl.icd"}
    )
    assert completed.returncode == 0, completed.stdout + completed.stderr
    results = json.loads(completed.stdout)["results"]
    assert [result for result in results if not result.get("ratio", 0) > 0] == []
    assert {result["name"].partition(".")[0] for result in results} == {
        row.partition(".")[0] for row in rows
    }


def test_skipped_benchmark_reports_reason(mock_cuda):
    command = [OFFRAMP, "bench", "--only", "BLAS.cuda", "--json"]
    (result,) = json.loads(run_command(command, env={"CUDA_MOCK_GPUS": "0"}).stdout)["results"]
    assert "driver" in result["skipped"]

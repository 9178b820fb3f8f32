"""Options, headers and language extensions of Intel's compiler."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import OFFRAMP, run_command, run_job
from test_pragmas import SOURCES, WARNING_FLAGS, compile_text, wrap_in_main

pytestmark = pytest.mark.xdist_group("pragmas")


def run_on_worker(program="./p"):
    """Returns the program's output, and the number of blocks that the worker ran."""
    job = run_job([program])
    return job.stdout, sum(device["kernels"] for device in job.report["devices"])


def get_gcc_arguments(*arguments, env=None):
    return run_command([OFFRAMP, "cc", "--show", *arguments], env).stdout.split()


def test_legacy_makefile_builds_with_only_cc_changed():
    shutil.copytree(SOURCES / "legacy", ".", dirs_exist_ok=True)
    completed = run_command(["make", f"CC={OFFRAMP} cc"])
    assert completed.returncode == 0, completed.stderr
    assert run_on_worker("./model") == ("12 1", 1)


@pytest.mark.parametrize("command", [["cc", "-std=c89"], ["c++", "-x", "c++"]], ids=["c", "c++"])
def test_offload_header_routines_act_on_worker(command):
    files = [SOURCES / "offload_header.c", SOURCES / "offload_header_main.c"]
    for file in files:
        subprocess.run([OFFRAMP, *command, *WARNING_FLAGS, "-c", file], check=True)
    subprocess.run([OFFRAMP, "cc", *Path().glob("*.o"), "-o", "p"], check=True)
    lines = ["threads 5 5 3", "schedule 1 7", "processors 1", "lock 0 1 2", "block 3 42"]
    assert run_on_worker() == ("\n".join([*lines, "memory 1 1 32 1 0\n"]), 14)


@pytest.mark.parametrize("command", [["cc"], ["c++", "-x", "c++"]], ids=["c", "c++"])
def test_language_extensions_run_on_worker(command):
    subprocess.run([OFFRAMP, *command, SOURCES / "extensions.c", "-o", "p"], check=True)
    assert run_on_worker() == ("18,0 3,3 9,6 6,9 244", 3)


def test_block_calls_member_functions_that_do_not_use_this():
    source = SOURCES / "member_functions.cpp"
    subprocess.run([OFFRAMP, "c++", *WARNING_FLAGS, source, "-o", "p"], check=True)
    assert run_on_worker() == ("101", 1)


@pytest.mark.parametrize(
    "method",
    [
        "int get() { return read(); } int read() { return value; }",
        "int get() { return [&] { return value; }(); }",
        "virtual int get() { return 1; }",
        "int get() {\n#pragma omp parallel num_threads(value)\n; return 1; }",
    ],
)
def test_member_function_that_uses_this_is_rejected(method):
    text = f"""struct Base {{ int value; }};
struct S : Base {{ void run() {{
#pragma offload target(mic)
get(); }} {method} }};"""
    assert "p.cpp:4: error: 'this' is not" in compile_text(text, "-c", name="p.cpp").stderr


def test_length_of_variable_length_rows_counts_elements():
    text = """#include <stdio.h>
#include <stdlib.h>
int main(int argc, char** argv) {
  int n = 3, (*rows)[n] = calloc(4 * n, sizeof(int));
#pragma offload target(mic) inout(rows : length(2 * n + argc - 1))
  rows[1][2] = 7;
  printf("%d", rows[1][2]);
}"""
    assert compile_text(text).stderr == ""
    assert run_on_worker() == ("7", 1)
    assert "length(7), which counts elements" in run_command(["./p", "x"]).stderr


def test_offload_option_selects_default_mode():
    body = """#pragma offload target(mic)
printf("%d", _Offload_get_device_number());
#ifdef __INTEL_OFFLOAD
#pragma offload target(mic) mandatory
;
#endif"""
    text = wrap_in_main(body, "#include <omp.h>\n#include <stdio.h>")
    compile_text(text, "-no-offload", "-qoffload=optional")
    assert run_on_worker() == ("0", 2)
    completed = run_command(["./p"], {"OFFLOAD_DEVICES": ""})
    assert (completed.stdout, "is mandatory" in completed.stderr) == ("-1", True)
    compile_text(text, "-qoffload=optional", "-no-offload")
    assert run_on_worker() == ("-1", 0)


def test_mkl_option_uses_cblas_without_mkl(monkeypatch):
    if Path("/usr/include/mkl").exists():
        pytest.skip("MKL is installed")
    monkeypatch.delenv("MKLROOT", raising=False)
    body = """double* x = (double*)mkl_malloc(16, 64), dot, start = dsecnd();
x[0] = 3, x[1] = 4;
#pragma offload target(mic) in(x : length(2))
dot = cblas_ddot((MKL_INT)2, x, 1, x, 1);
mkl_free(x);
if (dot != 25 || dsecnd() <= start) return 1;"""
    messages = compile_text(wrap_in_main(body, "#include <mkl.h>"), "-mkl").stderr
    assert "-mkl provides only CBLAS" in messages
    assert run_on_worker() == ("", 1)


def test_mkl_option_links_libraries_of_mklroot_after_inputs():
    env = {"MKLROOT": str(Path.cwd())}
    assert "correct MKLROOT" in run_command([OFFRAMP, "cc", "-mkl", "a.o"], env).stderr
    Path("include").mkdir()
    Path("include/mkl.h").touch()
    arguments = get_gcc_arguments("-mkl=sequential", "a.o", env=env)
    assert {f"-L{Path.cwd()}/lib", "-lmkl_sequential"} <= set(arguments[arguments.index("a.o") :])


@pytest.mark.parametrize(
    ("options", "expected", "absent"),
    [
        ("-qopenmp", "-O2 -std=gnu17", "-qopenmp"),
        ("-xCORE-AVX2 -g", "-march=haswell", "-O2"),
        ("-fast", "-O3 -march=native", "-ffast-math -static"),
        ("-fp-model strict", "-frounding-math", "strict"),
        ("-debug a.o -opt-report -c -opt-report-file r.txt", "-g a.o -c", "-opt-report r.txt"),
        ("-restrict -qno-openmp", "-Drestrict=__restrict -fno-openmp", "-restrict"),
        ("-o -fast -xc -w -liomp5", "-fast -xc -w -liomp5", "-O2 -std=gnu17 -lm"),
    ],
)
def test_options_are_translated(options, expected, absent):
    arguments = set(get_gcc_arguments(*options.split(), "b.o"))
    assert set(expected.split()) <= arguments
    assert not set(absent.split()) & arguments


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-mmic", "Knights Corner"),
        ("-xMIC-AVX512", "use -xHost"),
        ("-qoffload=always", "expected -qoffload=none"),
        ("-fp-model extended", "expected precise"),
        ("-mkl=cluster", "expected -mkl=parallel"),
        ("-qoffload-option,mic,compiler,-DMIC", "a macro cannot differ"),
    ],
)
def test_unsupported_option_reports_cause(options, cause):
    completed = run_command([OFFRAMP, "cc", *options.split(), "a.c"])
    assert completed.returncode != 0
    assert re.search(f"'{options}' is not supported: .*{cause}", completed.stderr)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("n *= _mm512_loadunpacklo_ps(n, p);", "'_mm512_loadunpacklo_ps' .*Knights Corner"),
        ("_Offload_stream_create(0, 1);", "streams are not supported"),
        ("_Offload_shared_malloc(1);", "shared memory is not supported"),
        ("p[:] = 0;", r"\[:\] needs an array"),
        ("int b[2][2]; b[:][:] = 0;", "only for one dimension"),
    ],
)
def test_unsupported_extension_reports_line_and_cause(statement, message):
    completed = compile_text(wrap_in_main(statement, "#include <offload.h>"), "-qopenmp")
    assert re.search(f"p.c:3:.* error: .*{message}", completed.stderr), completed.stderr


def test_intel_compiler_guard_produces_note():
    text = wrap_in_main("#ifdef __INTEL_COMPILER\n#pragma offload target(mic)\n#endif\n;")
    assert compile_text(text, "--show").stderr.startswith("p.c:3: note: __INTEL_COMPILER")
    assert compile_text(text, "-D__INTEL_COMPILER=1700").stderr == ""
    assert run_on_worker() == ("", 1)


def test_unrelated_target_attribute_macro_is_not_translated():
    Path("p.c").write_text("#define TARGET_ATTRIBUTE(name)\n")
    assert "-wrapper" not in get_gcc_arguments("p.c")

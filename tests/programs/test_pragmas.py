"""Intel's offload pragmas, built with `offramp cc` and `offramp c++`."""

import re
import subprocess
from pathlib import Path

import pytest
from harness import OFFRAMP, run_command, run_job

pytestmark = pytest.mark.xdist_group("pragmas")

SOURCES = Path(__file__).parent / "pragmas"
WARNING_FLAGS = ["-Wall", "-Wextra", "-Werror"]


@pytest.fixture(
    scope="module", params=[["cc", "-O2"], ["c++", "-O0", "-x", "c++"]], ids=["c", "c++"]
)
def scenario_program(request, tmp_path_factory):
    program = tmp_path_factory.mktemp("pragmas") / "scenarios"
    files = [SOURCES / "scenarios.c", SOURCES / "shared.c"]
    subprocess.run([OFFRAMP, *request.param, *WARNING_FLAGS, *files, "-o", program], check=True)
    return program


def compile_text(text, *flags, name="p.c", command=OFFRAMP):
    Path(name).write_bytes(text.encode())
    return run_command([command, "cc" if name.endswith(".c") else "c++", name, "-o", "p", *flags])


def wrap_in_main(body, preamble=""):
    """The body starts on line 3."""
    return (
        f"{preamble}\nint main(void) {{ static int a[4]; int n = 4, *p = a;\n{body}\nreturn 0; }}"
    )


@pytest.mark.parametrize(
    ("scenario", "output", "block_count"),
    [
        ("directions", "1 11 13 17 2 2 1005 4 0 -1", 1),
        ("persistence", "109 100 3,1,2,3 ", 4),
        ("sections", "40,1,40,3,40,5 0,0,2,0 1 0,1 0,8,9 ", 2),
        ("device-pointers", "0,6,2,3 6,0 ", 1),
        ("openmp", "70 28 2 7", 1),
        ("other-files", "10,12,14 0,1,2 39", 3),
        ("large", "3 5 1 ", 3),
        ("signals", "0 41 42 41 3", 2),
    ],
)
def test_blocks_run_on_worker_with_intel_semantics(scenario_program, scenario, output, block_count):
    job = run_job([scenario_program, scenario])
    assert (job.stdout, [device["kernels"] for device in job.report["devices"]]) == (
        output,
        [block_count],
    )


def test_threads_offload_to_multiple_devices_without_offramp_run(scenario_program):
    assert (
        run_command([scenario_program, "threads"], {"OFFLOAD_DEVICES": " 0, 1\r"}).stdout
        == "0 of 2"
    )
    assert run_job([scenario_program, "threads"], device="cpu:0,cpu:1").stdout == "0 of 2"
    assert (
        "expected a list of numbers"
        in run_command([scenario_program, "threads"], {"OFFLOAD_DEVICES": "all"}).stderr
    )


def test_block_has_stdio_and_configured_environment(scenario_program):
    base_env = {"COLOR": "red", "SHAPE": "1", "OMP_NUM_THREADS": "1"}
    assert (
        run_command([scenario_program, "files"], base_env).stdout == "host device red shape 1 host"
    )
    assert Path("unclosed.txt").read_text() == "never closed"
    prefixed_env = {
        "MIC_ENV_PREFIX": "PHI",
        "PHI_COLOR": "green",
        "PHI_0_VAR": "OMP_NUM_THREADS=3|A=b",
    }
    assert (
        run_command([scenario_program, "files"], base_env | prefixed_env).stdout
        == "host device green - 3 host"
    )


@pytest.mark.parametrize(
    ("argument", "variables", "output", "cause"),
    [
        ("100", {}, "0,0,0,108,4 0 0,0 1,-10", None),
        ("100", {"OFFLOAD_DEVICES": ""}, "2,-2,-1,0,0 2 2,-1 1,-10", "names no device"),
        ("9000000", {"OFFRAMP_MEMORY": "8M"}, "3,-2,0,0,0 3 3,-1 1,-10", "limit of 8.0 MiB"),
        ("crash", {}, "4,-2,0,0,0 4 4,-1 1,-10", "killed by SIGABRT"),
    ],
    ids=["present", "missing", "out of memory", "crashed"],
)
def test_status_optional_and_mandatory_clauses_report_failures(
    scenario_program, argument, variables, output, cause
):
    completed = run_command([scenario_program, "failures", argument], variables)
    assert (completed.stdout, completed.returncode) == (output, 1 if cause else 0)
    assert not cause or re.search(
        rf"scenarios.c:\d+: the offload to mic:0 is mandatory.*{cause}", completed.stderr
    )


def test_offload_report_levels_are_cumulative(scenario_program):
    def get_report_fields(level):
        text = run_command([scenario_program, "directions"], {"OFFLOAD_REPORT": level}).stdout
        return dict(re.findall(r"\[Offload\] \[MIC 0\] \[(.*?)\] +(.*)", text))

    assert list(get_report_fields("1")) == ["File", "Line", "Tag", "CPU Time", "MIC Time"]
    assert (get_report_fields("2")["CPU->MIC Data"], "Var" in get_report_fields("2")) == (
        "4048 (bytes)",
        False,
    )
    assert get_report_fields("3")["Var"] == "where INOUT 4 (bytes)"


def test_blocks_work_in_templates_members_and_lambdas():
    subprocess.run([OFFRAMP, "c++", "-std=c++20", SOURCES / "templates.cpp"], check=True)
    assert (
        run_command(["./a.out"], input="7").stdout == "6(-1,0)-32 1.5 -2 device 0 device 0 2 0 7 8"
    )


@pytest.mark.parametrize(
    ("name", "declaration", "flags"),
    [
        ("p.c", "#include <stdbool.h>\nbool flag;", []),
        ("p.c", "int flag, bool, typeof;", ["-std=c99"]),
        ("p.c", "int flag, asm;", ["-std=gnu17", "-fno-asm"]),
        ("p.cpp", "template <class T> concept Any = true;\nAny auto flag = 0;", []),
        ("p.cpp", "char8_t flag;", ["-std=c++17", "-fchar8_t"]),
        ("p.cpp", "int and, flag;", ["-fno-operator-names"]),
    ],
)
def test_translator_uses_compiler_standard_and_flags(name, declaration, flags):
    text = wrap_in_main("#pragma offload target(mic)\nflag = 1;\nif (!flag) return 1;", declaration)
    assert compile_text(text, *flags, name=name).stderr == ""
    assert run_job(["./p"]).report["devices"][0]["kernels"] == 1


@pytest.mark.parametrize("command", [["cc", "-O2"], ["c++", "-x", "c++"]], ids=["c", "c++"])
def test_globals_used_by_called_functions_are_copied(command):
    files = [SOURCES / "reached_globals.c", SOURCES / "reached_functions.c"]
    subprocess.run([OFFRAMP, *command, *WARNING_FLAGS, *files, "-o", "p"], check=True)
    job = run_job(["./p"])
    assert job.stdout.splitlines() == ["10 12", "14 2", "21 3", "8 4"]
    assert job.report["devices"][0]["kernels"] == 5


@pytest.mark.parametrize(
    ("declarations", "expression", "warning"),
    [
        ("int* data; int get() { return !data; } void set() { data = new int; }", "get()", "data"),
        (
            "class S { static inline int value; friend int get(), set(); };"
            "int get() { return S::value; } int set() { return ++S::value; }",
            "get()",
            "value",
        ),
        (
            "template <class T> struct S { static inline T value; }; void set() {}",
            "S<T>::value",
            "value",
        ),
        (
            "template <class T> struct S { static const T value = 1; }; void set() {}",
            "S<T>::value",
            "",
        ),
    ],
)
def test_uncopyable_global_produces_warning(declarations, expression, warning):
    text = f"""{declarations}
template <class T> void offload() {{ T n = 0;
#pragma offload target(mic)
n = {expression}; }}
int main() {{ set(); offload<int>(); }}"""
    assert compile_text(text, name="p.cpp").stderr == ""
    messages = run_command(["./p"]).stderr
    assert re.findall(r"p.cpp:3: warning: .*?'(\w+)'", messages) == warning.split()


def test_installed_compiler_accepts_bom_crlf_and_special_file_name(install_prefix):
    body = (
        "#pragma offload target(mic) \\\n  in(p : length(n))\nn = p[0] + 7;\nif (n != 7) return 1;"
    )
    text = "\ufeff" + wrap_in_main(body).replace("\n", "\r\n")
    flags = ["-std=c89", "-pedantic", "-MD"]
    assert (
        compile_text(text, *flags, name='é "x".c', command=install_prefix / "bin/offramp").stderr
        == ""
    )
    assert run_job(["./p"]).report["devices"][0]["kernels"] == 1
    assert "pragma.h" in next(Path().glob("*.d")).read_text()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "#pragma offload target(mic)\np[0] = 1;",
            "4: error: 'p' is a pointer with no length.*inout",
        ),
        ("#pragma offload target(mic) in(p)\n;", "3: error: 'p' is a pointer with no length"),
        (
            "#pragma offload_transfer target(mic) in(s)",
            "3: error: 's' is not bitwise copyable",
        ),
        ("#pragma offload target(mic) in(q)\n;", "3: error: 'q' is not a variable"),
        ("#pragma offload target(mic) in(p : lenght(4))\n;", "3: error: 'lenght' is not.*length"),
        (
            "#pragma offload target(mic) stream(n)\n;",
            "3: error: 'stream' is not a supported clause",
        ),
        ("#pragma offload target(gfx)\n;", r"3: error: .*write target\(mic\)"),
        ("#pragma offload in(n)\n;", "3: error: missing target clause"),
        ("#pragma offload target(mic) in(n\n;", r"3: error: '\(' is never closed"),
        ("#pragma offload_trasnfer target(mic)", "3: error: .* is unknown"),
        ("#pragma offload_attribute(pop)", "3: error: expected '#pragma offload_attribute.push"),
        ("#pragma offload_wait target(mic:0)", r"3: error: .*wait\(tag\)"),
        ("{\n#pragma offload target(mic)\n}", "4: error: .*followed by a complete statement"),
        ("#pragma offload target(mic)\n{\nreturn 1; }", "5: error: .*cannot return"),
        (
            "#pragma offload target(mic)\nn = __sec_reduce_max(a[:]);",
            "4: error: Cilk array notation .* write a loop",
        ),
        ("#pragma offload target(mic) in(s.q : length(1))\nf(&s);", "4: error: .* add nocopy"),
        ("_Cilk_shared int x;", "3: error: '_Cilk_shared'.*not supported; mark"),
        ("#pragma offload target(mic)\n{\nn = missing; }", "5: error: .*undeclared .*'missing'"),
        ("#pragma offload target(mic)\n{\nn = *n; }", "5: error: libclang cannot parse"),
        (
            "#pragma offload target(mic)\n{\nint g(void) { return 1; } n = g(); }",
            "5: error: libclang cannot parse.*function definition is not allowed",
        ),
        (
            "_Decimal64 d;\n#pragma offload target(mic)\nd = 1;",
            "5: error: libclang cannot parse.*the type of 'd' is invalid",
        ),
        (
            "{ __float80 n;\n#pragma offload target(mic)\nn = 1; }",
            "4: error: libclang cannot parse.*the type of 'n' is invalid",
        ),
        (
            "int g(void) { return 1; }\n#pragma offload target(mic)\nn = 1;",
            "4: error: libclang cannot parse.*enclosing code",
        ),
    ],
)
def test_invalid_pragma_reports_line_and_fix(body, message):
    completed = compile_text(wrap_in_main(body, "struct { int* q; } s; void f(void*);"))
    assert completed.returncode == 1
    assert re.search("p.c:" + message, completed.stderr), completed.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "template <class T> void f(T x) {\n@ in(x)\n; }\ntemplate void f(int*);",
            "with no length",
        ),
        ("struct S { ~S(); }; void f(S x) {\n@ in(x)\n; }", "'x' is not bitwise copyable"),
        ("struct S { int g(); void f() {\n@\ng(); } };", "'this' is not available on the device"),
        ("namespace n {\n@\nint x; }", "this pragma is outside any function"),
    ],
)
def test_invalid_cxx_pragma_reports_line_and_cause(text, message):
    completed = compile_text(text.replace("@", "#pragma offload target(mic)"), "-c", name="p.cpp")
    assert re.search(rf"p.cpp:[23]:.* error: .*{message}", completed.stderr), completed.stderr


@pytest.mark.parametrize(
    ("clauses", "message"),
    [
        (
            "in(p : length(n) alloc_if(0))",
            r"'p' has alloc_if\(0\), but .* alloc_if\(1\) free_if\(0\)",
        ),
        ("nocopy(p : length(n) alloc_if(0) free_if(0)) optional", r"'p' has alloc_if\(0\)"),
        ("wait(p)", r"has no signal with that tag; start the work with signal\(tag\)"),
        ("inout(a) out(p : length(n))", "'p' points into 'a', and both are copied back"),
        ("in(p : length(-n))", "'p' has a length of -4"),
        ("in(p : length(1L << 60))", "the size of 'p' overflows"),
        ("in(a[2:n])", r"\[2:4\] lies outside 'a', which has 4"),
        ("in(p[0:2] : into(a[0:3]))", "both sides of 'into' need the same size"),
    ],
)
def test_runtime_misuse_exits_with_line_and_fix(clauses, message):
    assert compile_text(wrap_in_main(f"#pragma offload target(mic:0) {clauses}\n;")).returncode == 0
    completed = run_command(["./p"])
    assert completed.returncode == 1
    assert re.search("p.c:3: .*" + message, completed.stderr), completed.stderr


def test_translation_is_readable_and_preserves_debug_line_numbers():
    text = wrap_in_main("#pragma offload target(mic)\n{\nn = 5; }", "#include <stdio.h>")
    translation = compile_text(text, "--show-translation").stdout
    assert "static void offload_1_at_line_3" in translation
    assert len(translation.splitlines()) < 60
    assert not Path("p").exists()
    compile_text(text, "-g", "-S")
    block = Path("p").read_text().partition("offload_1_at_line_3:")[2].partition("ret")[0]
    assert set(re.findall(r"\.loc 1 (\d+)", block)) == {"3", "5"}


def test_only_sources_with_direct_or_included_pragmas_are_translated():
    Path("inc").mkdir()
    Path("inc/indirect.h").write_text('#define OFFLOAD_BLOCK _Pragma("offload target(mic)")\n')
    Path("direct.h").write_text("#  include <indirect.h>\n")
    assert "-wrapper" not in compile_text(wrap_in_main("", "#include <stdio.h>"), "--show").stdout
    for include in ['#include "direct.h"', '#define H "direct.h"\n#include H']:
        compile_text(wrap_in_main("OFFLOAD_BLOCK\nn = 1;", include), "-I", "inc")
        assert run_job(["./p"]).report["devices"][0]["kernels"] == 1


def test_preprocessed_source_and_coverage_builds_offload():
    body = "#define CLAUSES target(mic)\n#pragma offload CLAUSES\nn = 1;"
    Path("q.c").write_text(wrap_in_main(body))
    subprocess.run([OFFRAMP, "cc", "-E", "q.c", "-o", "q.i"], check=True)
    for arguments in (["q.i"], ["--coverage", "q.c"]):
        subprocess.run([OFFRAMP, "cc", *arguments, "-o", "p"], check=True)
        assert run_job(["./p"]).report["devices"][0]["kernels"] == 1


def test_mic_macro_and_fortran_directive_produce_one_diagnostic():
    guards = (
        "#if defined __MIC__ || !defined __INTEL_OFFLOAD\n#error\n#endif\n#ifdef __MIC__\n#endif"
    )
    completed = compile_text(wrap_in_main("", guards))
    assert (completed.returncode, completed.stderr.count("\n")) == (0, 1)
    assert completed.stderr.startswith("p.c:1: note: __MIC__ stays undefined")
    Path("p.f90").write_text("\n!DIR$ OFFLOAD TARGET(mic)\nend\n")
    assert "p.f90:2: warning: Intel's" in run_command([OFFRAMP, "fc", "p.f90"]).stderr

"""OpenMP target and OpenACC regions from stock GCC, on the CPU worker."""

import json
import re
from pathlib import Path

import pytest
from harness import CLIENTS, GFORTRAN_16, OFFRAMP, read_report, run_command, run_job

pytestmark = pytest.mark.xdist_group("regions")

COMPILE_FLAGS = ["-fopenmp", "-fopenacc", "-foffload=disable", "-fno-builtin-acc_on_device"]
ON_DEVICE, ON_HOST = "0 0 1 1 of 1\n", "1 0 0 2 of 0\n"


def compile_with_wrapper(source, output, *flags, compiler=None):
    """`compiler` overrides the default, which for C and C++ is a GCC 16 without offloading."""
    wrapper, variable = {".c": ("cc", "CC"), ".cpp": ("c++", "CXX"), ".f90": ("fc", "FC")}[
        Path(source).suffix
    ]
    completed = run_command(
        [OFFRAMP, wrapper, "-O2", source, "-o", output, *flags],
        {f"OFFRAMP_{variable}": compiler or ""},
        cwd=Path(output).parent,
    )
    assert completed.returncode == 0, completed.stderr
    return str(output)


@pytest.fixture(scope="module")
def regions_program(tmp_path_factory):
    return compile_with_wrapper(CLIENTS / "regions.c", tmp_path_factory.mktemp("c") / "regions")


@pytest.fixture(scope="module")
def gcc_12_program(build_client):
    return build_client("regions.c", *COMPILE_FLAGS, compiler="gcc-12")


@pytest.fixture(params=["gcc 16", "gcc 12", "gcc 12 and its libgomp"])
def any_regions_program(request):
    if request.param.endswith("libgomp"):
        request.getfixturevalue("offloading_gcc")
    return request.getfixturevalue(
        "regions_program" if request.param == "gcc 16" else "gcc_12_program"
    )


def get_kernel_counts(job):
    return [device["kernels"] for device in job.report["devices"]]


@pytest.mark.parametrize(
    ("scenario", "output", "kernel_count"),
    [
        ("where", ON_DEVICE, 2),
        ("globals", "11 31\n", 1),
        ("settings", "1 2 1\n", 2),
        ("async", "0 1 20 21\n", 3),
        ("order", "71234567 400\n", 12),
        ("link", "0 5 0\n", 1),
        ("depend", "16 0\n", 3),
    ],
)
def test_regions_run_in_worker_address_space(any_regions_program, scenario, output, kernel_count):
    job = run_job([any_regions_program, scenario])
    assert (job.stdout, get_kernel_counts(job)) == (output, [kernel_count])
    assert job.report["regions"] == {"libraries": [any_regions_program], "stayed": None}


@pytest.mark.parametrize(
    ("source", "compiler"),
    [
        ("region_data.c", "gcc"),
        ("region_data.c", "gcc-12"),
        ("region_data.f90", GFORTRAN_16),
        ("region_data.f90", "gfortran-12"),
    ],
    ids=["gcc 16", "gcc 12", "gfortran 16", "gfortran 12"],
)
def test_clauses_and_routines_act_on_separate_memory(source, compiler):
    program = compile_with_wrapper(CLIENTS / source, Path("data").resolve(), compiler=compiler)
    job = run_job([program], device="cpu:0,cpu:1")
    assert job.stdout.strip() == "ok"
    assert min(get_kernel_counts(job)) > 0


def test_each_selected_worker_is_a_device_and_trace_names_regions(regions_program):
    job = run_job(
        [regions_program, "where"],
        "--trace",
        "t.json",
        device="cpu:0,cpu:1",
        env={"OMP_DEFAULT_DEVICE": "1"},
    )
    assert (job.stdout, get_kernel_counts(job)) == ("0 1 1 1 of 2\n", [1, 1])
    events = json.loads(Path("t.json").read_text())["traceEvents"]
    assert {event["cat"] for event in events if event["name"].startswith("where._omp_fn")} == {
        "cpu:0",
        "cpu:1",
    }


@pytest.mark.parametrize("compiler", [GFORTRAN_16, "gfortran-12"], ids=["16", "12"])
def test_dlopened_library_globals_are_mapped(regions_program, compiler):
    library = compile_with_wrapper(
        CLIENTS / "regions_library.f90",
        Path("library.so").resolve(),
        "-shared",
        "-fPIC",
        compiler=compiler,
    )
    job = run_job([regions_program, "dlopen", library])
    assert (sorted(job.stdout.splitlines()), get_kernel_counts(job)) == (
        [ON_DEVICE.strip(), "10"],
        [3],
    )


def test_memory_limit_is_reported_as_device_memory(regions_program):
    job = run_job([regions_program, "memory"], "--memory", "4M", status=1)
    assert job.stdout == f"cpu:0 {4 * 2**20}\n"
    assert "limit of 4.0 MiB" in job.stderr


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        ("missing_map", "'forget_a_clause._omp_fn.0' failed: the CPU worker was killed by SIGSEGV"),
        ("unknown_kind", "unknown map kind 0xee"),
        ("partial", "are only partly on the device, which has the 16 bytes at"),
        ("absent", "present clause: the 32 bytes at"),
    ],
)
def test_invalid_construct_exits_with_cause(regions_program, scenario, message):
    assert message in run_job([regions_program, scenario], status=1).stderr


def test_mandatory_offloading_requires_a_device(regions_program):
    environment = {"OMP_TARGET_OFFLOAD": "MANDATORY"}
    completed = run_command([OFFRAMP, "run", "--", regions_program, "where"], environment)
    assert (completed.returncode, completed.stdout) == (69, "")
    assert "mandatory, but there is no GPU" in completed.stderr
    assert run_job([regions_program, "where"], env=environment).stdout == ON_DEVICE


@pytest.mark.parametrize(
    ("compiler", "flags"), [("gcc", []), ("gcc-12", ["-Wl,--gc-sections"])], ids=["16", "12"]
)
def test_program_without_offload_tables_runs_on_host(build_client, compiler, flags):
    program = build_client("regions.c", *COMPILE_FLAGS, *flags, compiler=compiler)
    job = run_job([program, "where"])
    assert (job.stdout, get_kernel_counts(job)) == (ON_HOST, [0])
    assert f"ran on the host: {program} has no GCC offload tables" in job.stderr
    job = run_job([program, "where"], env={"OMP_TARGET_OFFLOAD": "mandatory"}, status=1)
    assert f"mandatory, but {program} has no GCC offload tables" in job.stderr


def test_code_without_tables_in_offloaded_program_exits_with_cause(regions_program):
    Path("plain.c").write_text("void report_total(void) {\n#pragma omp target\n;\n}\n")
    Path("main.c").write_text(
        "void report_total(void);\nint main() {\n#pragma omp target\n;\nreport_total();\n}\n"
    )
    for output_flags in (["-c"], ["-shared", "-o", "plain.so"]):
        assert run_command(["gcc", "-fopenmp", "-fPIC", "plain.c", *output_flags]).returncode == 0
    job = run_job([compile_with_wrapper("main.c", "./mixed", "plain.o")], status=1)
    assert "region 'report_total._omp_fn.0' of" in job.stderr
    job = run_job([regions_program, "dlopen", "./plain.so"], status=1)
    assert "plain.so is not in GCC's offload tables" in job.stderr


def test_tables_survive_link_time_optimization():
    program = compile_with_wrapper(CLIENTS / "regions.c", "./lto", "-flto", "-Wl,--gc-sections")
    job = run_job([program, "globals"])
    assert (job.stdout, get_kernel_counts(job)) == ("11 31\n", [1])


def test_compiler_notes_undeclared_global_in_device_code():
    Path("p.c").write_text("""
#include <stdio.h>
int declared, undeclared;
const int constant[2] = {1, 2};
#pragma omp declare target(declared)
int add(void) { return fprintf(stderr, "%d", constant[declared] + undeclared); }
int main(void) {
#pragma omp target
  add();
}""")
    notes = run_command([OFFRAMP, "cc", "-c", "p.c"], {"LC_ALL": "C"}).stderr
    assert re.findall(r"device code uses '(\w+)'", notes) == ["undeclared"]


VARIANT_SOURCE = """
#include <stdio.h>
#define UNUSED _Pragma("offload")  // which makes the wrapper run the pragma translator too
int get_on_host(void) { return 1; }
int get_on_device(void) { return 2; }
#pragma omp declare variant(get_on_host) match(device = {%s})
#pragma omp declare variant(get_on_device) match(device = {kind(nohost)})
int get_value(void) { return 3; }
int main(void) {
  int value = 0;
#pragma omp target map(from : value)
  value = get_value();
  printf("%%d %%d", get_value(), value);
}"""


@pytest.mark.parametrize(
    ("source", "compiler", "selector", "output", "kernel_count"),
    [
        ("v.c", "gcc", "kind(host)", "1 2", 1),
        ("v.cpp", "g++", "kind(host)", "1 2", 1),
        ("v.c", "gcc", "kind(host, cpu)", "1 1", 0),
        ("v.c", "gcc-12", "kind(host)", "1 1", 0),
    ],
)
def test_variant_matches_where_region_runs(source, compiler, selector, output, kernel_count):
    Path(source).write_text(VARIANT_SOURCE % selector)
    job = run_job([compile_with_wrapper(source, "./v", compiler=compiler)])
    assert (job.stdout, get_kernel_counts(job)) == (output, [kernel_count])
    assert ("selects a variant by kind(host)" in job.stderr) == (kernel_count == 0)


def test_regions_run_on_host_unless_worker_is_selected(regions_program):
    completed = run_command(
        [OFFRAMP, "run", "--report", "report.json", "--", regions_program, "where"]
    )
    assert completed.stdout == ON_HOST
    assert (
        "ran on the host: the CPU worker runs regions only if --device names it" in completed.stderr
    )
    assert "--device" in read_report()["regions"]["stayed"]


@pytest.mark.parametrize("flags", [[], ["-pipe", "-Wl,--gc-sections"]])
def test_regions_requiring_unified_shared_memory_run_on_host(flags):
    Path("p.c").write_text("""
#pragma omp requires unified_shared_memory
int main(void) {
  int* value = __builtin_calloc(1, sizeof *value);
#pragma omp target
  *value = 7;
  return *value != 7;
}""")
    job = run_job([compile_with_wrapper("p.c", "./p", *flags)])
    assert "requires unified_shared_memory" in job.report["regions"]["stayed"]


def test_regions_with_indirect_functions_run_on_host():
    Path("p.c").write_text("""
int get_zero(void) { return 0; }
#pragma omp declare target enter(get_zero) indirect
int main(void) {
  int (*function)(void) = get_zero, result = 1;
#pragma omp target map(to : function) map(from : result)
  result = function();
  return result;
}""")
    job = run_job([compile_with_wrapper("p.c", "./p")])
    assert "declares indirect functions" in job.report["regions"]["stayed"]


def test_program_with_gpu_code_stays_with_libgomp_if_job_has_gpu(offloading_gcc, mock_cuda):
    Path("p.c").write_text("""
#include <omp.h>
#include <stdio.h>
int main(void) {
  int is_on_host = 1;
#pragma omp target map(from : is_on_host)
  is_on_host = omp_is_initial_device();
  printf("%d", is_on_host);
}""")
    program = compile_with_wrapper("p.c", "./p", "-foffload=nvptx-none", compiler="gcc-12")
    assert run_job([program]).stdout == "0"
    # The mock cannot run PTX, so libgomp finds no GPU that it can use.
    job = run_job([program], device=f"cpu,{mock_cuda}", env={"LD_DEBUG": "files"})
    assert (job.stdout, sum(get_kernel_counts(job))) == ("1", 0)
    assert "calling init: /lib/x86_64-linux-gnu/libgomp-plugin-nvptx" in job.stderr.replace(
        "/usr/lib", "/lib"
    )


def test_libgomp_without_gpu_support_is_reported(regions_program, mock_cuda):
    job = run_job([regions_program, "where"], device=mock_cuda)
    assert job.stdout == ON_HOST
    assert "libgomp.so.1 was built without GPU support" in job.report["regions"]["stayed"]


def test_program_that_calls_no_entry_point_loads_no_runtime():
    Path("p.c").write_text('int main() {\n#pragma omp parallel\n__builtin_puts("");\n}\n')
    job = run_job(["env", "LD_DEBUG=files", compile_with_wrapper("p.c", "./p")])
    assert "libgomp.so.1" in job.stderr
    assert "libofframp-regions" not in job.stderr


def test_default_gpu_is_assigned_by_rank(regions_program, mock_cuda):
    def get_device_numbers(rank, *extra_variables):
        variables = [f"PMI_RANK={rank}", "PMI_SIZE=2", *extra_variables]
        return run_job(
            ["env", *variables, regions_program, "device_number"], device=mock_cuda
        ).stdout.split()

    assert [get_device_numbers(0), get_device_numbers(1)] == [["0", "000"], ["1", "001"]]
    assert get_device_numbers(1, "OMP_DEFAULT_DEVICE=0")[0] == "0"
    assert get_device_numbers(1, "CUDA_VISIBLE_DEVICES=1")[0] == "0"

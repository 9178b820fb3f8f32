"""BLAS interception across symbol manglings, linking modes and loader edge cases."""

import sys

import pytest
from harness import (
    CLIENTS,
    DEBIAN_PYTHON,
    LIBRARIES,
    OFFRAMP,
    OPENBLAS,
    OPENBLAS_64,
    REFERENCE_BLAS,
    REFERENCE_BLAS_64,
    read_report,
    run_command,
    run_job,
)

SHARED = ("-shared", "-fPIC")

# Calls dgemm in a small_blas.c library. The upper half of each 32-bit integer is garbage.
CALL_SMALL_BLAS = """
import ctypes as c, sys
library, name, bits = c.CDLL(sys.argv[1]), sys.argv[2], int(sys.argv[3])
two = c.c_int64(2 if bits == 64 else 2 + (77 << 32))
a, out = (c.c_double * 4)(1, 2, 3, 4), (c.c_double * 4)()
one, zero = c.c_double(1), c.c_double(0)
if "cblas" in name:
    library[name](102, 111, 111, two, two, two, one, a, two, a, two, zero, out, two)
else:
    two, one, zero = map(c.byref, (two, one, zero))
    lengths = c.c_size_t(12), c.c_size_t(30)
    library[name](b"N", b"N", two, two, two, one, a, two, a, two, zero, out, two, *lengths)
assert list(out) == [7, 10, 15, 22], list(out)
print(*(c.c_long.in_dll(library, name).value for name in ("host_products", "hidden_lengths")))
"""


def call_small_blas(build_client, name, bits=32, flags=(), **settings):
    integer = "long" if bits == 64 else "int"
    convention = "-DCBLAS" if "cblas" in name else "-UCBLAS"
    options = (f"-DNAME={name}", f"-DINTEGER={integer}", convention, *flags)
    library = build_client("small_blas.c", *SHARED, *options)
    return run_job([DEBIAN_PYTHON, "-c", CALL_SMALL_BLAS, library, name, bits], **settings)


@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.parametrize(
    "name",
    [
        *("dgemm_", "dgemm_64_", "dgemm_64", "DGEMM", "DGEMM_64", "scipy_dgemm_"),
        *("scipy_dgemm_64_", "cblas_dgemm", "cblas_dgemm64_", "cblas_dgemm_64"),
        *("scipy_cblas_dgemm", "scipy_cblas_dgemm64_"),
    ],
)
def test_all_symbol_manglings_are_offloaded_for_lp64_and_ilp64(build_client, name, bits):
    job = call_small_blas(build_client, name, bits)
    assert job.count_offloaded("dgemm") == 1
    assert job.stdout.split()[0] == "0"  # the library itself multiplied nothing


def test_unsuffixed_symbol_is_intercepted_only_with_uppercase_alias(build_client):
    assert call_small_blas(build_client, "dgemm").report["routines"] == []
    uppercase_alias_flags = ("-Wl,--defsym=DGEMM=dgemm",)
    assert (
        call_small_blas(build_client, "dgemm", flags=uppercase_alias_flags).count_offloaded("dgemm")
        == 1
    )


@pytest.mark.parametrize("flag", ["--hash-style=sysv", "-z,noseparate-code", "--default-symver"])
def test_library_is_intercepted_with_nondefault_linker_flags(build_client, flag):
    assert (
        call_small_blas(build_client, "dgemm_", flags=(f"-Wl,{flag}",)).count_offloaded("dgemm")
        == 1
    )


def test_host_call_preserves_hidden_string_lengths(build_client):
    job = call_small_blas(build_client, "dgemm_", offload="auto")
    assert job.stdout.split() == ["1", "42"]
    assert job.get_routine("dgemm")["stayed"] == {"too_small": 1}


@pytest.mark.parametrize(
    ("library", "bits"),
    [(OPENBLAS, 32), (OPENBLAS_64, 64), (REFERENCE_BLAS, 32), (REFERENCE_BLAS_64, 64)],
)
def test_all_blas_routines_are_correct_and_counted_once(library, bits, device):
    program = [sys.executable, CLIENTS / "all_blas_routines.py", library, bits]
    job = run_job(program, "--tile", "3", device=device)
    options = {"gemm": 9, "trmm": 24, "trsm": 24}
    assert len(job.report["routines"]) == 30
    for name in (row["name"] for row in job.report["routines"]):
        assert job.count_offloaded(name) == 3 * options.get(name[1:], 4)


@pytest.mark.parametrize(
    "flags",
    [(), ("-fno-plt",), ("-Wl,-z,now",), ("-fno-pie", "-no-pie"), ("-fsanitize=address",)],
    ids=str,
)
def test_program_is_intercepted_with_nondefault_build_flags(build_client, flags):
    assert run_job([build_client("linked.c", *flags, "-lblas")]).count_offloaded("dgemm") == 1


def test_local_dlopen_count_can_exceed_hook_count(build_client):
    job = run_job([build_client("plugin_host.c"), REFERENCE_BLAS, 300])
    assert job.count_offloaded("dgemm") == 300
    assert job.stdout.strip() == REFERENCE_BLAS  # by dladdr


def test_calls_are_dispatched_to_their_own_library(build_client):
    script = """
import ctypes as c, sys
first, second = c.CDLL(sys.argv[1], c.RTLD_GLOBAL), c.CDLL(sys.argv[2], c.RTLD_GLOBAL)
x = c.byref(c.c_double(1))
for library, n in [(first, c.c_int64(1 + (5 << 32)))] * 2 + [(second, c.c_int64(1))] * 3:
    n = c.byref(n)
    library.dgemm_(b"N", b"N", n, n, n, x, x, n, x, n, x, c.byref(c.c_double()), n)
print(*(c.c_long.in_dll(library, "host_products").value for library in (first, second)))
"""
    flags = (*SHARED, "-Wl,-Bsymbolic")  # each keeps its own counter
    libraries = [
        build_client("small_blas.c", *flags, f"-DINTEGER={kind}") for kind in ("int", "long")
    ]
    program = [DEBIAN_PYTHON, "-c", script, *libraries]
    assert run_job(program, offload="never").stdout == "2 3\n"
    forced_job = run_job(program)
    assert (forced_job.count_offloaded("dgemm"), forced_job.stdout) == (5, "0 0\n")


@pytest.mark.parametrize("library", [OPENBLAS, REFERENCE_BLAS])
def test_invalid_arguments_invoke_custom_xerbla(build_client, library):
    program = build_client("custom_xerbla.f90", library, f"-Wl,-rpath,{library.rpartition('/')[0]}")
    job = run_job([program])
    assert job.stdout == "DGEMM 4\n2.0\n"
    assert job.get_routine("dgemm")["offloaded"] == 1
    assert job.get_routine("dgemm")["stayed"] == {"invalid_arguments": 1}


def test_jemalloc_program_is_intercepted(build_client):
    program = build_client(
        "linked.c", "-Wl,--no-as-needed", str(LIBRARIES / "libjemalloc.so.2"), "-lblas"
    )
    assert run_job(["sh", "-c", program]).count_offloaded("dgemm") == 1


def test_child_with_large_static_tls_is_intercepted(build_client):
    library = build_client("large_tls.c", *SHARED)
    program = build_client("linked.c", "-Wl,--no-as-needed", library, "-lblas")
    assert run_job(["sh", "-c", f"{program} 20 2"]).count_offloaded("dgemm") == 2


def test_small_stack_threads_start_and_are_counted(scenario_program):
    job = run_job([scenario_program, "run_5000_small_stack_threads"], offload="auto")
    assert job.get_routine("dgemm")["calls"] == 5000


def test_glibc_tunables_are_preserved():
    user_tunables = "glibc.malloc.arena_max=2"
    job = run_job(["printenv", "GLIBC_TUNABLES"], env={"GLIBC_TUNABLES": user_tunables})
    assert job.stdout.startswith(user_tunables + ":")


def test_nested_job_overrides_outer_job(build_client):
    inner = [OFFRAMP, "run", "--offload=always", "--device=cpu", build_client("linked.c", "-lblas")]
    job = run_job(inner)
    assert "1 call seen" in job.stderr
    assert job.report["routines"] == []


def test_summary_diagnoses_statically_linked_blas(build_client):
    source = str(CLIENTS / "small_blas.c")
    assert (
        "is statically linked; link it"
        in run_job([build_client("linked.c", source, "-static")]).stderr
    )
    assert "no shared BLAS library was loaded" in run_job([build_client("linked.c", source)]).stderr
    assert (
        "no offloadable routine was called"
        in run_job([build_client("linked.c", "-lblas"), 1, 0]).stderr
    )


def test_unpatchable_library_is_reported(build_client):
    library = build_client("small_blas.c", *SHARED, "-Wl,-z,noseparate-code")
    forbid_writable_code = """
import ctypes, os, sys
if ctypes.CDLL(None).prctl(65, 1, 0, 0, 0):  # PR_SET_MDWE
    sys.exit(77)
os.execv(sys.argv[1], sys.argv[1:])
"""
    program = [DEBIAN_PYTHON, "-c", forbid_writable_code, build_client("linked.c", library)]
    completed = run_command([OFFRAMP, "run", "--report", "report.json", "--", *program])
    if completed.returncode == 77:
        pytest.skip("needs Linux 6.3")
    assert completed.returncode == 0
    assert f"cannot intercept {library}" in completed.stderr
    assert read_report()["locked_libraries"] == [library]


def test_injected_libraries_need_only_libc_and_export_only_entry_points():
    library_directory = OFFRAMP.removesuffix("bin/offramp") + "lib/offramp/"
    for name, allowed_prefix in [("loader", "la_"), ("engine", "offramp_engine_")]:
        module = f"{library_directory}libofframp-{name}.so"
        headers = run_command(["objdump", "-p", module]).stdout.splitlines()
        needed = {line.split()[1] for line in headers if "NEEDED" in line}
        assert needed <= {"libc.so.6", "libm.so.6", "ld-linux-x86-64.so.2"}
        assert bool(needed) == (name == "engine")
        exported = run_command(["nm", "-Dj", "--defined-only", module]).stdout.split()
        assert exported
        assert all(symbol.startswith(allowed_prefix) for symbol in exported), exported

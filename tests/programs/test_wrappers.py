"""offramp cc, c++, fc and f2py, and `offramp doctor` on their and other tools' output."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import CLIENTS, DEBIAN_PYTHON, GFORTRAN_16, OFFRAMP, ROOT, run_command, run_job

EXAMPLE = ROOT / "examples/directives"
GPU_FLAGS = "--f90flags=-fopenmp -fopenacc -foffload=nvptx-none"
COMPILERS = {"CC": f"{OFFRAMP} cc", "CXX": f"{OFFRAMP} c++", "FC": f"{OFFRAMP} fc"}
MESON = str(Path(sys.executable).parent / "meson")


def run_checked(command, env=None):
    completed = run_command(command, env)
    assert completed.returncode == 0, completed.stdout + completed.stderr
    return completed.stdout


def build_f2py_module(python, name, *extra_arguments):
    shutil.copytree(EXAMPLE, ".", dirs_exist_ok=True)
    run_checked(
        [OFFRAMP, "f2py", "-c", "-m", name, "fields.f90", *extra_arguments],
        {"OFFRAMP_PYTHON": python},
    )
    return next(Path().glob(f"{name}.*.so"))


@pytest.mark.parametrize("python", [DEBIAN_PYTHON, sys.executable], ids=["numpy 1", "numpy 2"])
def test_f2py_modules_import_standalone_and_offload_in_one_process(python, offloading_gcc):
    module = build_f2py_module(python, "fields", GPU_FLAGS)
    build_f2py_module(python, "second")
    assert "ran in host memory" in run_command([python, "use_fields.py"]).stderr
    script = "import use_fields, second; print(second.fields.blend_on_device([4.0], [8.0]))"
    job = run_job([python, "-c", script])
    assert (job.stdout, job.report["devices"][0]["kernels"]) == ("ok\n[7.]\n", 3)
    assert "pass  gpu      it contains code for NVIDIA GPUs" in run_checked(
        [OFFRAMP, "doctor", module]
    )


def test_f2py_module_built_by_gfortran_16_offloads(monkeypatch):
    monkeypatch.setenv("OFFRAMP_FC", GFORTRAN_16)
    module = build_f2py_module(sys.executable, "fields")
    job = run_job([sys.executable, "use_fields.py"])
    assert (job.stdout, job.report["devices"][0]["kernels"]) == ("ok\n", 2)
    assert "pass  link" in run_checked([OFFRAMP, "doctor", module])


def test_ptxas_accepts_gpu_image(offloading_gcc):
    ptxas = (
        shutil.which("ptxas")
        or shutil.which("/usr/local/cuda/bin/ptxas")
        or pytest.skip("no ptxas")
    )
    contents = build_f2py_module(DEBIAN_PYTHON, "fields", GPU_FLAGS).read_bytes()
    parts = [part for part in contents.split(b"\0") if b".target sm_" in part]
    assert any(b"blend_on_device" in part for part in parts)
    for part in parts:
        Path("part.ptx").write_bytes(part)
        run_checked([ptxas, "-c", "-arch=sm_90", "part.ptx"])


def test_f2py_resolves_kind_aliases_and_user_map_takes_precedence():
    Path("k.F90").write_bytes(
        b"USE, intrinsic :: ISO_C_BINDING, only: A=>C_DOUBLE, & ! b => c_int\r\n"
        b" & b => c_int64_t\r\n"
        b"integer, parameter :: c = a, n = 3\r\n"
    )
    Path(".f2py_f2cmap").write_text("dict(real=dict(A='long_double'))")
    shown_command = run_checked(
        [OFFRAMP, "f2py", "--show", "k.F90"], {"OFFRAMP_PYTHON": sys.executable}
    )
    assert all(
        entry in shown_command
        for entry in ["'a': 'long_double'", "'b': 'long_long'", "'c': 'double'"]
    )
    Path("other.f90").write_text("use iso_c_binding, only: a => c_float\n")
    conflict = run_command(
        [OFFRAMP, "f2py", "k.F90", "other.f90"], {"OFFRAMP_PYTHON": sys.executable}
    )
    assert "kind 'a' is both c_double and c_float" in conflict.stderr


PROJECTS = {
    "Makefile": (
        "all:\n\t$(CC) -O2 -Wl,--gc-sections regions.c -o regions\n"
        "\t$(FC) -shared -fPIC regions_library.f90 -o libtotals.so\n",
        [["make"]],
        ".",
    ),
    "CMakeLists.txt": (
        "cmake_minimum_required(VERSION 3.22)\nproject(p C CXX Fortran)\n"
        "add_executable(regions regions.c)\nadd_library(totals SHARED regions_library.f90)\n",
        [["cmake", "-GNinja", "-Bout", "-DCMAKE_BUILD_TYPE=Release"], ["ninja", "-Cout"]],
        "out",
    ),
    "meson.build": (
        "project('p', 'c', 'cpp', 'fortran')\n"
        "executable('regions', 'regions.c')\nshared_library('totals', 'regions_library.f90')\n",
        [[MESON, "setup", "--buildtype=release", "out"], ["ninja", "-Cout"]],
        "out",
    ),
}


@pytest.mark.parametrize("name", PROJECTS)
def test_compiler_wrappers_work_in_build_systems(name):
    text, commands, output_directory = PROJECTS[name]
    Path(name).write_text(text)
    for source in ["regions.c", "regions_library.f90"]:
        shutil.copy(CLIENTS / source, ".")
    for command in commands:
        run_checked(command, COMPILERS)
    job = run_job([f"{output_directory}/regions", "dlopen", f"{output_directory}/libtotals.so"])
    assert sorted(job.stdout.splitlines()) == ["0 0 1 1 of 1", "10"]


def test_cxx_wrapper_needs_no_flags_and_show_prints_equivalent_command():
    Path("a b.cpp").write_text(
        "#include <offramp/offramp.h>\n#include <openacc.h>\n#include <vector>\n"
        "template <class T> T on_device() { std::vector<T> x(1); T* p = x.data();\n"
        "#pragma acc serial copyout(p[0:1])\n"
        "p[0] = acc_on_device(acc_device_not_host);\n return x[0]; }\n"
        "int main() { return 7 * on_device<int>() + *offramp_error(); }\n"
    )
    shown_command = run_checked([OFFRAMP, "c++", "--show", "-O2", "a b.cpp"])
    assert not Path("a.out").exists()
    subprocess.run(shlex.split(shown_command), check=True)
    run_job(["./a.out"], status=7)
    assert run_checked([OFFRAMP, "cc", "--version"]) == run_checked(["gcc", "--version"])


def test_mixed_openmp_and_openacc_for_gpu_is_rejected_with_workaround(offloading_gcc):
    Path("m.c").write_text("int main() {\n#pragma omp target\n;\n#pragma acc serial\n;\n}")
    assert (
        "separate libraries" in run_command([OFFRAMP, "cc", "-foffload=nvptx-none", "m.c"]).stderr
    )


def test_doctor_diagnoses_modules_built_by_stock_f2py(offloading_gcc):
    def build_and_diagnose(flags, link_flags):
        shutil.copytree(EXAMPLE, ".", dirs_exist_ok=True)
        command = [DEBIAN_PYTHON, "-m", "numpy.f2py", "-c", "-m", "fields", "fields.f90", flags]
        run_checked(command, {"LDFLAGS": link_flags, "PATH": "/usr/bin:/bin"})
        module = next(Path().glob("fields.*.so")).rename("built.so")
        return run_command([OFFRAMP, "doctor", module]).stdout

    unlinked_output = build_and_diagnose("--f90flags=-fopenacc", "")
    assert re.search(r"FAIL +link +__offload_func_table is undefined.*LDFLAGS", unlinked_output)
    assert re.search(r"kinds +f2py passes mixed, x, y as float32", unlinked_output)
    assert re.search(r"gpu +its GPU code is for sm_3.*-misa=sm_80", unlinked_output)
    gc_sections_output = build_and_diagnose(
        "--f90flags=-fopenacc", "-fopenacc -foffload=disable -Wl,--gc-sections"
    )
    assert "no GCC offload tables" in gc_sections_output
    assert "contains no GPU code" in gc_sections_output

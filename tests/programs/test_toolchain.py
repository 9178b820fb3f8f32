"""What the build requires of a compiler, and what an installation requires of a machine."""

import re
import zipfile
from pathlib import Path

import pytest
from harness import BUILD, ROOT, run_command


def test_older_compiler_is_rejected_in_one_line():
    completed = run_command(["cmake", "-S", ROOT, "-B", "out"], {"CXX": "g++-12"})
    assert completed.returncode != 0
    assert re.search(
        r"needs GCC 16 or newer, but \S+g\+\+-12 is GNU 12\S+ set CC", completed.stderr
    )


@pytest.mark.parametrize("compiler", ["g++", "g++-12"])
def test_installed_headers_are_valid_cxx20(install_prefix, compiler):
    include_directory = install_prefix / "include"
    headers = sorted(include_directory.rglob("*.h*"))
    assert include_directory / "offramp/offramp.hpp" in headers
    Path("all.cpp").write_text("".join(f'#include "{header}"\n' for header in headers))
    flags = ["-std=c++20", "-pedantic-errors", "-Wall", "-Wextra", "-fsyntax-only"]
    completed = run_command([compiler, *flags, "-I", include_directory, "all.cpp"])
    assert (completed.returncode, completed.stderr) == (0, "")


def test_installed_binaries_need_no_compiler_runtime(install_prefix):
    zipfile.ZipFile(next(BUILD.glob("dist/*.whl"))).extractall("wheel")
    files = [path for root in (install_prefix, Path("wheel")) for path in root.rglob("*")]
    binaries = [path for path in files if path.is_file() and path.read_bytes()[:4] == b"\x7fELF"]
    assert any(path.name.startswith("_core.") for path in binaries)
    for binary in binaries:
        dynamic_section = run_command(["objdump", "-p", binary]).stdout
        assert "NEEDED" in dynamic_section or binary.name == "libofframp-loader.so"
        assert not re.search(r"libstdc\+\+|libgcc_s|libatomic|libgfortran", dynamic_section), binary

"""Fixtures for tests that run real programs under the built `offramp`."""

import os
import subprocess

import pytest
from harness import BUILD, CLIENTS, LIBRARIES, MOCK_CUDA
from nodes import Cluster


@pytest.fixture(autouse=True)
def _isolate_environment(tmp_path, monkeypatch):
    """Each test has its own directory and calibration cache, and no OFFRAMP_* variables."""
    for name in [name for name in os.environ if name.startswith("OFFRAMP_")]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("OCL_ICD_VENDORS", "none.icd")
    # Without these, Open MPI starts a daemon and listens on every interface.
    monkeypatch.setenv("OMPI_MCA_ess_singleton_isolated", "1")
    monkeypatch.setenv("OMPI_MCA_btl", "self,vader")


@pytest.fixture
def mock_cuda(monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(MOCK_CUDA), prepend=":")
    monkeypatch.setenv("CUDA_MOCK_MACHINE", str(os.getpid()))
    return "cuda"


@pytest.fixture
def offloading_gcc(tmp_path_factory, monkeypatch):
    """Selects Debian's GCC 12 and its libgomp, which unlike the default ones support GPUs."""
    library_directory = tmp_path_factory.mktemp("libgomp")
    (library_directory / "libgomp.so.1").symlink_to(LIBRARIES / "libgomp.so.1")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(library_directory), prepend=":")
    for name, compiler in {"CC": "gcc-12", "CXX": "g++-12", "FC": "gfortran-12"}.items():
        monkeypatch.setenv(f"OFFRAMP_{name}", compiler)


@pytest.fixture
def pocl(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("OCL_ICD_VENDORS", "pocl.icd")
    monkeypatch.setenv("POCL_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "pocl"))


@pytest.fixture
def shared_cores(monkeypatch):
    """Keeps waiting Open MPI ranks from starving those that compute."""
    monkeypatch.setenv("OMPI_MCA_mpi_yield_when_idle", "1")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture
def cluster(tmp_path):
    nodes = Cluster(tmp_path)
    yield nodes
    nodes.close()


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return request.getfixturevalue("mock_cuda") if request.param == "cuda" else "cpu"


@pytest.fixture(scope="session")
def build_client(tmp_path_factory):
    """Compiles a source file in clients/ once per set of flags, and returns the output path."""
    output_paths = {}

    def compile_client(source, *flags, compiler=None):
        name, suffix = source.split(".")
        compiler = compiler or {"f90": "gfortran", "c": "gcc", "cpp": "g++"}[suffix]
        key = (compiler, source, flags)
        if key not in output_paths:
            output = tmp_path_factory.mktemp("client") / name
            command = [compiler, "-O1", "-o", output, CLIENTS / source, *flags]
            subprocess.run(command, check=True, cwd=output.parent)
            output_paths[key] = str(output)
        return output_paths[key]

    return compile_client


@pytest.fixture(scope="session")
def scenario_program(build_client):
    """Path of the scenarios.c client, whose first argument selects the scenario."""
    return build_client("scenarios.c", "-lblas", "-lm", "-pthread")


@pytest.fixture(scope="session")
def install_prefix(tmp_path_factory):
    """Prefix of an installation that was relocated after `cmake --install`."""
    directory = tmp_path_factory.mktemp("installed")
    subprocess.run(["cmake", "--install", BUILD, "--prefix", directory / "first"], check=True)
    return (directory / "first").rename(directory / "moved")

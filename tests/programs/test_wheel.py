"""The wheel that scripts/wheel has built, in clean environments, and the build from source."""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from harness import (
    BUILD,
    DEBIAN_PYTHON,
    LIBRARIES,
    MOCK_CUDA,
    ROOT,
    Job,
    read_report,
    run_command,
)

pytestmark = pytest.mark.xdist_group("wheel")

UV = Path(sys.executable).with_name("uv")
SOLVE_SCRIPT = """
import numpy as np
matrix = np.ones((99, 99)) @ np.ones((99, 99)) + 99 * np.eye(99)
np.testing.assert_allclose(np.linalg.solve(matrix, matrix.sum(axis=1)), 1)
"""
# What Debian's Python and numpy's wheel need.
BASE_LIBRARIES = ["ld-linux-x86-64.so.2", "libc.so.6", "libm.so.6", "libpthread.so.0", "libdl.so.2"]
BASE_LIBRARIES += ["libz.so.1", "libexpat.so.1", "libffi.so.8", "libstdc++.so.6", "libgcc_s.so.1"]


@pytest.fixture(autouse=True)
def _remove_library_variables(monkeypatch):
    for name in ("CUDA_HOME", "LD_LIBRARY_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="module")
def wheel():
    (path,) = BUILD.glob("dist/*.whl")
    return path


@pytest.fixture(scope="module")
def pip_prefix(wheel, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("pip") / "clean environment"
    subprocess.run([DEBIAN_PYTHON, "-m", "venv", "--without-pip", prefix], check=True)
    pip = [sys.executable, "-m", "pip", "--python", prefix / "bin/python"]
    subprocess.run(
        [*pip, "install", "-q", "--no-compile", "--only-binary=:all:", wheel], check=True
    )
    return prefix


def run_without_system_libraries(command, env=None, keeps_debian_libraries=False):
    """Runs `command` in a mount namespace without CUDA, and by default with BASE_LIBRARIES only."""
    if run_command(["unshare", "-rm", "true"]).returncode != 0:
        pytest.skip("namespaces are not allowed here")
    script = "mount -t tmpfs none /usr/local && mount --bind /dev/null /etc/ld.so.cache"
    if not keeps_debian_libraries:
        Path("base").mkdir(exist_ok=True)
        for name in BASE_LIBRARIES:
            shutil.copy(LIBRARIES / name, "base")
        script += f" && mount --bind base {LIBRARIES}"
    return run_command(
        ["unshare", "-rm", "sh", "-c", f'{script} && exec "$@"', "sh", *command], env
    )


def assert_offloads(offramp, python, device="cpu", **settings):
    options = [f"--device={device}", "--offload=always", "--no-fallback", "--report=report.json"]
    completed = run_without_system_libraries(
        [*offramp, "run", *options, "--", python, "-c", SOLVE_SCRIPT], **settings
    )
    assert completed.returncode == 0, completed.stderr
    job = Job(0, completed.stdout, completed.stderr, read_report())
    assert (job.count_offloaded("dgemm"), job.count_offloaded("dgesv")) == (1, 1)


def make_driver_variables(version):
    """Returns an environment that has the mock's driver, and none of its other libraries."""
    Path("driver").mkdir()
    Path("driver/libcuda.so.1").symlink_to(MOCK_CUDA / "libcuda.so.1")
    return {"LD_LIBRARY_PATH": f"{Path.cwd()}/driver", "CUDA_MOCK_VERSION": str(version)}


@pytest.fixture
def install_mock_libraries(pip_prefix):
    """Installs mocks where NVIDIA's wheels for CUDA 13 have their libraries."""
    directory = next(pip_prefix.glob("lib/*/site-packages")) / "nvidia/cu13/lib"
    directory.mkdir(parents=True)

    def install_libraries(*sonames):
        for soname in sonames:
            (directory / soname).symlink_to((MOCK_CUDA / soname).with_suffix(""))

    yield install_libraries
    shutil.rmtree(directory.parents[1])


def test_wheel_is_manylinux_and_bundles_no_other_library(wheel):
    assert re.search(r"-manylinux_2_\d+_x86_64\.whl$", wheel.name)
    names = [Path(name).name for name in zipfile.ZipFile(wheel).namelist()]
    libraries = [name for name in names if re.search(r"\.so(\.|$)", name)]
    assert "libofframp.so.1" in libraries
    own_prefixes = ("libofframp", "offramp_tables.", "_core.")
    assert [name for name in libraries if not name.startswith(own_prefixes)] == []


def test_pip_installation_offloads_without_system_libraries(pip_prefix):
    assert_offloads([pip_prefix / "bin/offramp"], pip_prefix / "bin/python")


def test_python_module_runs_the_command(pip_prefix):
    python = pip_prefix / "bin/python"
    assert_offloads([python, "-m", "offramp"], python)
    status = run_command([python, "-m", "offramp", "run", "-q", "cat", "/proc/self/status"]).stdout
    assert int(re.search(r"SigIgn:\s+(\w+)", status)[1], 16) >> 12 & 1 == 0  # SIGPIPE


def test_api_finds_openblas_without_system_libraries(pip_prefix):
    script = """
import numpy as np, offramp
stream = offramp.device("cpu").stream()
matrix = stream.upload(np.ones((9, 9), order="F"))
print(stream.download(stream.matmul(matrix, matrix)).wait().sum())
"""
    completed = run_without_system_libraries([pip_prefix / "bin/python", "-c", script])
    assert completed.stdout == "729.0\n", completed.stderr


def test_uv_tool_offloads_program_of_another_environment(wheel, pip_prefix):
    variables = {"UV_TOOL_DIR": f"{Path.cwd()}/tools", "UV_TOOL_BIN_DIR": f"{Path.cwd()}/bin"}
    completed = run_command([UV, "tool", "install", "--python", DEBIAN_PYTHON, wheel], variables)
    assert completed.returncode == 0, completed.stderr
    assert_offloads(["bin/offramp"], pip_prefix / "bin/python")

    shutil.rmtree(next(Path("tools").glob("offramp/lib/*/site-packages/scipy_openblas32")))
    for metadata in Path("tools").glob("offramp/lib/*/site-packages/scipy_openblas32-*"):
        shutil.rmtree(metadata)
    doctor = run_without_system_libraries(["bin/offramp", "doctor"])
    assert doctor.returncode == 1
    uv_command, *arguments = shlex.split(re.search(r"or run: (.*)", doctor.stdout)[1])
    assert uv_command == "uv"
    assert run_command([UV, *arguments]).returncode == 0
    doctor = run_without_system_libraries(["bin/offramp", "doctor"])
    assert (doctor.returncode, "libscipy_openblas.so" in doctor.stdout) == (0, True), doctor.stdout


def test_server_finds_nvidia_wheels_without_activation(pip_prefix, install_mock_libraries):
    install_mock_libraries("libcublas.so.13", "libcusolver.so.12")
    assert_offloads(
        [pip_prefix / "bin/offramp"],
        pip_prefix / "bin/python",
        "cuda",
        env=make_driver_variables(13000),
        keeps_debian_libraries=True,  # the mocks compute with them
    )


@pytest.mark.parametrize(
    ("driver_version", "extra", "installed_libraries", "expected_count"),
    [
        (12080, "cuda12", ["libcublas.so.13"], 1),
        (14000, "cuda", [], 1),
        (13000, "cuda", ["libcublas.so.13"], 2),
    ],
)
def test_doctor_names_the_pip_command_for_the_driver(
    pip_prefix, install_mock_libraries, driver_version, extra, installed_libraries, expected_count
):
    install_mock_libraries(*installed_libraries)
    completed = run_without_system_libraries(
        [pip_prefix / "bin/offramp", "doctor"],
        make_driver_variables(driver_version) | {"CUDA_MOCK_GPUS": "1"},
        keeps_debian_libraries=True,
    )
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    (requirement,) = project["optional-dependencies"][extra]
    expected = f"'{pip_prefix}/bin/python' -m pip install '{requirement}'\n"
    assert completed.stdout.count(expected) == expected_count, completed.stdout


def test_omitted_features_name_their_cause(pip_prefix):
    offramp = pip_prefix / "bin/offramp"
    assert "built without MPI" in run_command([offramp, "serve"]).stderr
    Path("a.c").write_text("void f(void) {\n#pragma offload target(mic)\n{}\n}\n")
    assert "with libclang" in run_command([offramp, "cc", "-c", "a.c"]).stderr
    assert "install FFTW" in run_without_system_libraries([offramp, "doctor"]).stdout


def test_source_build_lists_all_missing_packages():
    disabled = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("fmt", "CLI11")]
    completed = run_command(["cmake", "-S", ROOT, "-B", "out", *disabled])
    assert completed.returncode != 0
    assert "apt install libfmt-dev libcli11-dev\n" in completed.stderr
    assert "conda install -c conda-forge fmt cli11\n" in completed.stderr


def test_source_build_takes_cuda_headers_from_wheels_or_fails():
    def find_headers():
        definitions = ["-DSKBUILD=2", f"-DPython_EXECUTABLE={sys.executable}"]
        definitions += ["-DCMAKE_IGNORE_PATH=/usr/local/cuda/include"]
        command = ["cmake", *definitions, "-P", ROOT / "cmake/cuda_headers.cmake"]
        return run_command(command, {"PYTHONPATH": "packages", "CUDA_PATH": ""})

    completed = find_headers()
    assert (completed.returncode, "needs CUDA's headers" in completed.stderr) == (1, True)
    include_directory = Path("packages/nvidia/cu13/include").absolute()
    include_directory.mkdir(parents=True)
    (include_directory / "cublas_v2.h").touch()
    assert f"CUDA headers: {include_directory}\n" in find_headers().stdout

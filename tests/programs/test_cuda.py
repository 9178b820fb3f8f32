"""Documented behavior of the NVIDIA driver and libraries, tested against the mocks."""

import sys
from pathlib import Path

import pytest
from harness import MOCK_CUDA, OFFRAMP, read_report, run_command, run_job

pytestmark = pytest.mark.usefixtures("mock_cuda")


@pytest.fixture
def linked_program(build_client):
    return build_client("linked.c", "-lblas")


def test_failed_initialization_is_retried_in_a_new_process(linked_program):
    Path("fault").touch()
    job = run_job(
        [linked_program, 20, 3], device="cuda", env={"CUDA_MOCK_FAULT_FILE": f"{Path.cwd()}/fault"}
    )
    assert not Path("fault").exists()
    assert job.get_routine("dgemm")["offloaded"] == 2


def test_server_is_restarted_three_times_after_sticky_errors(linked_program):
    job = run_job([linked_program, 20, 12], "-q", device="cuda", env={"CUDA_MOCK_FAULT_AT": "2"})
    row = job.get_routine("dgemm")
    assert (row["offloaded"], row["fallbacks"], row["stayed"]) == (4, 4, {"no_device": 4})
    assert len(job.stderr.splitlines()) == 2


def test_handle_creation_failure_does_not_mark_device_lost(linked_program):
    job = run_job([linked_program, 20, 3], device="cuda", env={"CUDA_MOCK_FAILED_HANDLES": "1"})
    assert job.get_routine("dgemm")["offloaded"] == 2
    assert "cannot start cuBLAS" in job.stderr


def test_exclusive_gpu_is_used_only_if_selected(linked_program):
    exclusive_mode_env = {"CUDA_MOCK_COMPUTE_MODE": "3"}
    script = f"""
mkdir dev && mount --rbind /dev dev && mount -t tmpfs none /dev && ln -s "$PWD"/dev/* /dev &&
touch /dev/nvidiactl && {OFFRAMP} run --offload=always --report=report.json {linked_program}"""
    completed = run_command(["unshare", "-rm", "sh", "-c", script], exclusive_mode_env)
    if completed.stderr.startswith("unshare"):
        pytest.skip("namespaces are not allowed here")
    assert (completed.returncode, "'exclusive process'" in completed.stderr) == (0, True)
    assert not [row for row in read_report()["devices"] if "cuda" in row["name"] and row["kernels"]]
    assert (
        run_job([linked_program], device="cuda", env=exclusive_mode_env).count_offloaded("dgemm")
        == 1
    )
    prohibited = run_job([linked_program], device="cuda", env={"CUDA_MOCK_COMPUTE_MODE": "2"})
    assert "compute mode is 'prohibited'" in prohibited.stderr


@pytest.mark.parametrize(
    ("variable", "directory"),
    [
        ("CUDA_HOME", "lib64"),
        ("CONDA_PREFIX", "lib"),
        ("VIRTUAL_ENV", "lib/python3.12/site-packages/nvidia/cublas/lib"),
        ("VIRTUAL_ENV", "lib/python3.14/site-packages/nvidia/cu13/lib"),
    ],
)
def test_cublas_is_found_under_environment_prefix(variable, directory, linked_program):
    if "libcublas.so.12" in run_command(["/sbin/ldconfig", "-p"]).stdout:
        pytest.skip("the system's libcublas.so.12 takes precedence")
    Path("prefix", directory).mkdir(parents=True)
    Path("prefix", directory, "libcublas.so.12").symlink_to(MOCK_CUDA / "libcublas.so")
    Path("driver").mkdir()
    for name in ("libcuda.so.1", "libcublas.so.13"):  # the second one has no cuBLAS function
        Path("driver", name).symlink_to(MOCK_CUDA / "libcuda.so.1")
    variables = {
        "LD_LIBRARY_PATH": f"{Path.cwd()}/driver",
        "CUDA_MOCK_VERSION": "13000" if variable == "CUDA_HOME" else "12000",
        "CUDA_HOME": "",
    } | {variable: f"{Path.cwd()}/prefix"}
    assert run_job([linked_program], device="cuda", env=variables).count_offloaded("dgemm") == 1


def test_tf32_override_does_not_lower_the_precision_of_the_api():
    script = """
import numpy as np, offramp
stream = offramp.device("cuda").stream()
a = stream.upload(np.full((4, 4), 1 + 2**-20, "f4", order="F"))
print(stream.download(stream.matmul(a, a)).wait()[0, 0] == np.float32(4 + 2**-17))
stream.call("spotrf", "L", 4, a, 4)
"""
    completed = run_command([sys.executable, "-c", script], {"NVIDIA_TF32_OVERRIDE": "1"})
    assert completed.stdout == "True\n"
    assert "NVIDIA_TF32_OVERRIDE would lower the accuracy of spotrf" in completed.stderr


@pytest.mark.parametrize(("perturbation", "is_accepted"), [("1e-15", True), ("1e-9", False)])
def test_polar_svd_requires_perturbation_within_lapack_bound(perturbation, is_accepted):
    script = "import numpy as np; np.linalg.svd(np.random.default_rng(0).normal(size=(40, 40)))"
    variables = {"CUDA_MOCK_PERTURBATION": perturbation}
    job = run_job([sys.executable, "-c", script], device="cuda", env=variables)
    assert job.get_routine("dgesdd")["offloaded"] == 1
    assert (job.report["devices"][0]["kernels"] == 1) == is_accepted  # or stages followed


def test_overflowing_workspace_size_is_rejected():
    script = """
import offramp
device, n = offramp.device("cuda"), 24000
device.stream().call("spotrf", "L", n, device.empty(n * n, "f4"), n).wait()
"""
    completed = run_command([sys.executable, "-c", script], {"CUDA_MOCK_MEMORY": str(64 << 30)})
    assert "UnsupportedError: spotrf on cuda:0" in completed.stderr

"""The opencl device, on PoCL. Every new kernel takes seconds to compile, so these tests use few.

docs/opencl.md says how to run the complete runtime test suites on it.
"""

import json
import sys
from pathlib import Path

import pytest
from harness import (
    BUILD,
    CLIENTS,
    COARSE_SILICON,
    OFFRAMP,
    ROOT,
    SKIP_LEVEL_2,
    make_fft_script,
    parse_total_energy,
    read_report,
    run_command,
    run_job,
)

# One group, so that each kernel is compiled once.
pytestmark = [pytest.mark.xdist_group("opencl"), pytest.mark.usefixtures("pocl")]

# For this model, CLBlast's tuning tables select rectangular tiles and pad even small matrices.
TUNED_MODEL = {"OPENCL_LAYER_INTEL_MODEL": "Intel(R) Xeon(R) CPU E5-2630 v3 @ 2.40GHz"}


@pytest.fixture
def opencl_layer(build_client, monkeypatch):
    monkeypatch.setenv("OPENCL_LAYERS", build_client("opencl_layer.c", "-shared", "-fPIC"))


def query_devices(**variables):
    return json.loads(run_command([OFFRAMP, "devices", "--json"], variables).stdout)


def test_conformance_and_double_precision_level_3_suites_pass():
    test_patterns = [
        "On/Conformance.*",
        "On/SharedServer.*",
        "*.InputsAreUploadedOnce*",
        "*.ConcurrentCallsAreBitwise*",
        "*.InfAndNan*",
        "*.LargeDiagonalBlocks*",
    ]
    command = [BUILD / "lib/offramp/test-runtime", "--gtest_filter=" + ":".join(test_patterns)]
    completed = run_command(command, {"OFFRAMP_TEST_DEVICES": "opencl"})
    assert completed.returncode == 0, completed.stdout
    assert completed.stdout.count("[       OK ]") >= 20


def test_numpy_and_scipy_results_match_host():
    script = """
import numpy as np
from scipy.linalg import blas
a, b = np.random.rand(90, 70), np.random.rand(70, 80)
multiply = lambda x, y: np.einsum("il,lj->ij", x, y)
assert_close = lambda x, y: np.testing.assert_allclose(x, y, rtol=1e-13)
assert_close(a @ b, multiply(a, b))
assert_close(a.T @ a, multiply(a.T, a))
assert_close(blas.ztrmm(1j, b[:, :70], b), 1j * multiply(np.triu(b[:, :70]), b))
definite = multiply(a, a.T) + 90 * np.eye(90)
assert_close(multiply(definite, np.linalg.solve(definite, a + 1)), a + 1)
root = np.linalg.cholesky(definite)
assert_close(multiply(root, root.T), definite)
"""
    job = run_job([sys.executable, "-c", script], "--tile", "48", device="opencl")
    assert {
        job.count_offloaded(name) for name in ("dgemm", "dsyrk", "ztrmm", "dgesv", "dpotrf")
    } == {1}


def test_coarse_quantum_espresso_energy_matches_host():
    job = run_job(["pw.x"], SKIP_LEVEL_2, device="opencl", input=COARSE_SILICON)
    assert parse_total_energy(job.stdout) == parse_total_energy(
        run_command(["pw.x"], input=COARSE_SILICON).stdout
    )
    assert min(job.count_offloaded("zgemm"), job.count_offloaded("fft")) > 50


def test_auto_mode_runs_openblas_and_fftw_on_host_without_compiling(monkeypatch):
    monkeypatch.setenv("POCL_CACHE_DIR", str(Path("kernels").absolute()))
    script = """
import numpy as np
a = np.ones((1200, 1200))
for _ in range(10):
    a @ (a + 1)
np.linalg.solve(a + np.eye(1200), a[0])
"""
    script += make_fft_script(512, 100)
    job = run_job([sys.executable, "-c", script], device="opencl", offload="auto")
    assert set(job.get_routine("dgemm")["stayed"]) == {"device_starting", "host_is_faster"}
    assert job.get_routine("dgesv")["stayed"] == {"host_is_faster": 1}
    assert job.get_routine("fft")["stayed"]["host_is_faster"] > 0
    assert job.get_routine("fft")["offloaded"] == 0
    assert Path("kernels").is_dir()
    assert list(Path("kernels").rglob("program.bc")) == []


def test_second_job_reuses_kernel_cache(build_client, tmp_path_factory):
    def run_and_get_cache_mtimes():
        assert (
            run_job([build_client("linked.c", "-lblas")], device="opencl").count_offloaded("dgemm")
            == 1
        )
        files = (tmp_path_factory.getbasetemp() / "pocl").rglob("*.so")
        return {file: file.stat().st_mtime_ns for file in files}

    assert run_and_get_cache_mtimes() == run_and_get_cache_mtimes() != {}


def test_tiles_fit_max_buffer_size(build_client, opencl_layer):
    max_buffer_bytes = 1_000_008
    limit = {"OPENCL_LAYER_MAX_ALLOC_SIZE": str(max_buffer_bytes)}
    job = run_job([build_client("linked.c", "-lblas"), 400], device="opencl", env=limit)
    assert job.count_offloaded("dgemm") == 1
    assert max_buffer_bytes / 2 < job.report["devices"][0]["peak_bytes"] <= max_buffer_bytes


def test_clblast_temporary_buffers_count_toward_memory_limit(opencl_layer):
    script = """
import numpy as np
a, b = np.random.rand(1100, 1000), np.random.rand(1000, 1200)
np.testing.assert_allclose((a @ b).sum(1), (a * b.sum(1)).sum(1), rtol=1e-12)
"""
    log = Path("sizes").absolute()
    layer_env = TUNED_MODEL | {"OPENCL_LAYER_LOG": str(log)}
    job = run_job([sys.executable, "-c", script], "--memory=48M", device="opencl", env=layer_env)
    assert job.count_offloaded("dgemm") == 1
    peak_bytes = job.report["devices"][0]["peak_bytes"]
    assert peak_bytes <= 48 << 20
    assert sum(map(int, log.read_text().split())) <= peak_bytes + (9 << 20)


def test_large_gemm_is_correct_with_rectangular_tiles_and_small_max_buffer(opencl_layer):
    script = """
import numpy as np, offramp
stream = offramp.device("opencl").stream()
for m, n, k in (1400, 700, 700), (700, 1400, 700), (700, 700, 1400):
    a, b = np.random.rand(m, k), np.random.rand(k, n)
    product = stream.matmul(stream.upload(a), stream.upload(b))
    np.testing.assert_allclose(stream.download(product).wait(), a @ b, rtol=1e-13)
"""
    layer_env = TUNED_MODEL | {"OPENCL_LAYER_MAX_ALLOC_SIZE": "15000000"}
    completed = run_command([sys.executable, "-c", script], layer_env)
    assert completed.returncode == 0, completed.stderr


def test_asynchronous_kernel_failure_falls_back_to_host(opencl_layer):
    script = "import numpy as np; assert (np.ones((9, 8)) @ np.ones((8, 7)) == 8).all()"
    kernel_failure_env = {"OPENCL_LAYER_FAIL_KERNELS": "1"}
    job = run_job([sys.executable, "-c", script], device="opencl", env=kernel_failure_env)
    assert job.get_routine("dgemm")["fallbacks"] == 1


def test_device_without_fp64_offloads_only_single_precision(opencl_layer):
    script = """
import numpy as np
for kind in "df":
    assert (np.ones((9, 8), kind) @ np.ones((8, 7), kind) == 8).all()
"""
    job = run_job(
        [sys.executable, "-c", script], device="opencl", env={"OPENCL_LAYER_NO_FP64": "1"}
    )
    assert job.get_routine("dgemm")["stayed"] == {"unsupported": 1}
    assert job.count_offloaded("sgemm") == 1


def test_pocl_uses_host_pool_and_gpu_uses_dedicated_pool(opencl_layer):
    def get_pool(**variables):
        return next(
            d["pool"] for d in query_devices(**variables)["devices"] if d["name"] == "opencl:0"
        )

    assert get_pool() == "host"
    assert get_pool(OPENCL_LAYER_UUID="ab" * 16) == "GPU-" + "ab" * 16


def test_gpu_listed_by_cuda_and_opencl_is_deduplicated(opencl_layer, mock_cuda):
    devices = {device["name"]: device for device in query_devices()["devices"]}
    assert "opencl:0" in devices
    listing = query_devices(OPENCL_LAYER_UUID=devices["cuda:1"]["pool"].removeprefix("GPU-"))
    assert [device["name"] for device in listing["devices"] if "opencl" in device["name"]] == []


@pytest.mark.parametrize(
    ("device", "drivers", "cause"),
    [
        ("opencl:3", "pocl.icd", "drivers report 1 device"),
        ("opencl:0", "none.icd", "no OpenCL driver"),
    ],
)
def test_missing_device_is_reported_and_falls_back_to_host(build_client, device, drivers, cause):
    job = run_job(
        [build_client("linked.c", "-lblas")], "-q", device=device, env={"OCL_ICD_VENDORS": drivers}
    )
    (line,) = job.stderr.splitlines()
    assert f"{device} is not available" in line
    assert cause in line
    assert job.get_routine("dgemm")["stayed"] == {"no_device": 1}


def test_opencl_c_kernels_are_launched_by_name(build_client):
    library = [f"-L{BUILD}/lib", "-lofframp", f"-Wl,-rpath,{BUILD}/lib"]
    program = build_client("opencl_api.cpp", "-std=c++20", f"-I{ROOT}/include", *library)
    Path("broken.cl").write_text("kernel void label() { undeclared = 1; }")
    completed = run_command(
        [program, CLIENTS / "opencl_kernels.cl"], {"OFFRAMP_REPORT": "report.json"}
    )
    assert completed.returncode == 0, completed.stdout + completed.stderr
    for expected_text in [
        "argument 2 of kernel 'label': the element type is float32, not int64",
        "takes 2 arguments with its index range, not 1",
        "cannot have the size -1",
        "expected the index range",
        "there is no such kernel",
        "parameter 'colour' is a float4",
        "cannot read missing.cl",
        "undeclared identifier 'undeclared'",
        "cannot run on cpu:0: it is OpenCL C",
        "buffers on opencl:0 have no addresses",
        "is invalid for the size of its work-groups",
        "OpenCL cannot be used after a fork",
    ]:
        assert expected_text in completed.stdout
    kernels = {device["name"]: device["kernels"] for device in read_report()["devices"]}
    assert kernels["opencl:0"] == 7

"""Multiple devices, memory limits, and missing or failing devices."""

import json

import pytest
from harness import OFFRAMP, make_run_command, run_command, run_job

MIB = 1 << 20


@pytest.fixture
def linked_program(build_client):
    return build_client("linked.c", "-lblas")


def test_call_is_distributed_across_devices(linked_program, mock_cuda):
    job = run_job([linked_program, 1100], device="cpu:0, cpu:1, CUDA:1")
    assert job.count_offloaded("dgemm") == 1
    assert all(device["kernels"] > 0 for device in job.report["devices"])


def test_matrices_larger_than_memory_limit_are_offloaded(linked_program, device):
    job = run_job([linked_program, 700], "--memory", "1MiB", device=device)
    assert job.count_offloaded("dgemm") == 1
    assert 0 < job.report["devices"][0]["peak_bytes"] <= MIB


def test_memory_limit_applies_to_whole_job(linked_program, device):
    script = f"for i in 1 2 3; do {linked_program} 600 3 & done; wait"
    job = run_job(["sh", "-c", script], "--memory", "4M", device=device)
    assert job.count_offloaded("dgemm") == 9
    assert job.report["devices"][0]["peak_bytes"] <= 4 * MIB


def test_memory_limit_accepts_percentage(linked_program, mock_cuda):
    memory_env = {"CUDA_MOCK_MEMORY": str(40 * MIB)}
    job = run_job([linked_program, 600], "--memory", "10%", device="cuda", env=memory_env)
    assert job.count_offloaded("dgemm") == 1
    assert 2 * MIB < job.report["devices"][0]["peak_bytes"] <= 4 * MIB


def test_tile_size_adapts_to_free_gpu_memory(linked_program, mock_cuda):
    def run_with_free_memory(free_bytes):
        memory_env = {
            "CUDA_MOCK_MEMORY": str(64 * MIB),
            "CUDA_MOCK_TAKEN": str(64 * MIB - free_bytes),
        }
        return run_job([linked_program, 600, 2], device="cuda", env=memory_env)

    assert run_with_free_memory(4 * MIB).count_offloaded("dgemm") == 2
    out_of_memory_job = run_with_free_memory(0)
    assert out_of_memory_job.get_routine("dgemm")["stayed"] == {"no_memory": 2}
    assert out_of_memory_job.stderr.count("out of memory") == 1


@pytest.mark.parametrize("kernel_index", [1, 2, 30, 63, 64])
def test_context_loss_falls_back_to_host(linked_program, mock_cuda, kernel_index):
    fault_env = {"CUDA_MOCK_FAULT_AT": str(kernel_index)}
    job = run_job([linked_program, 40], "--tile", "10", device="cuda", env=fault_env)
    assert job.get_routine("dgemm")["fallbacks"] == 1
    assert "dgemm (m=40, n=40, k=40) failed on cuda:0" in job.stderr


def test_no_fallback_exits_with_device_error(linked_program, mock_cuda):
    fault_env = {"CUDA_MOCK_FAULT_AT": "1"}
    job = run_job(
        ["sh", "-c", f"{linked_program}; true"],
        "--no-fallback",
        device="cuda",
        env=fault_env,
        status=69,
    )
    assert "failed on cuda:0" in job.stderr


def test_missing_device_prints_one_line_and_falls_back_to_host(linked_program, mock_cuda):
    job = run_job(["sh", "-c", f"{linked_program} 20 2; {linked_program}"], "-q", device="cuda:5")
    (line,) = job.stderr.splitlines()
    assert "cuda:5 is not available: the driver reports 2 GPUs" in line
    assert job.get_routine("dgemm")["stayed"] == {"no_device": 3}


def test_no_fallback_rejects_missing_device_before_launch(mock_cuda):
    completed = run_command(make_run_command(["echo", "ran"], "--no-fallback", device="cuda:5"))
    assert (completed.returncode, completed.stdout, len(completed.stderr.splitlines())) == (
        69,
        "",
        1,
    )


def test_missing_worker_blas_is_reported(linked_program):
    job = run_job([linked_program], env={"OFFRAMP_CPU_BLAS": "libnothing.so"})
    assert "cpu:0 is not available: libnothing.so" in job.stderr


def test_devices_command_lists_available_devices(mock_cuda):
    listing = json.loads(run_command([OFFRAMP, "devices", "--json"]).stdout)
    assert [device["name"] for device in listing["devices"]] == ["cpu:0", "cuda:0", "cuda:1"]
    assert all(0 < d["available_bytes"] <= d["total_bytes"] for d in listing["devices"])


def test_devices_command_succeeds_without_gpu(mock_cuda):
    completed = run_command([OFFRAMP, "devices"], env={"CUDA_MOCK_GPUS": "0"})
    assert (completed.returncode, completed.stderr) == (0, "")
    assert "CPU worker" in completed.stdout
    assert "cuda:0   not available" in completed.stdout

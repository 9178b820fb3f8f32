"""FFTW plans, compared with FFTW's own results."""

import sys

import numpy as np
import pytest
from harness import CLIENTS, assert_same_arrays, make_fft_script, run_command, run_job


@pytest.fixture
def fftw_program(build_client):
    return build_client("fftw_lifecycle.c", "-lfftw3", "-lm")


def test_random_plans_match_host_for_all_interfaces(device):
    program = [sys.executable, CLIENTS / "random_ffts.py"]
    baseline = run_command([*program, "baseline.npz"])
    assert baseline.returncode == 0, baseline.stderr
    job = run_job([*program, "offloaded.npz"], "--no-fallback", device=device)
    assert_same_arrays("baseline.npz", "offloaded.npz", max_epsilons=20)
    assert job.count_offloaded("fft") == len(np.load("offloaded.npz")) > 300


def test_wisdom_and_unsupported_plans_work_and_destroyed_plans_are_unregistered(
    fftw_program, device
):
    row = run_job([fftw_program], device=device).get_routine("fft")
    assert (row["offloaded"], row["stayed"]) == (2, {"unsupported": 3, "failed_check": 1})


def test_batch_is_chunked_and_oversized_transform_runs_on_host(fftw_program, device):
    job = run_job([fftw_program, 1009, 500, 1], "--memory=1M", device=device)
    assert job.count_offloaded("fft") == 1
    assert job.report["devices"][0]["kernels"] >= 8
    assert job.report["devices"][0]["peak_bytes"] <= 1 << 20
    too_large = run_job([fftw_program, 100000, 1, 1], "--memory=1M", device=device)
    assert too_large.get_routine("fft")["stayed"] == {"no_memory": 1}


def test_fault_during_in_place_batch_falls_back_to_host(fftw_program, mock_cuda):
    fault_env = {"CUDA_MOCK_FAULT_AT": "5"}
    job = run_job([fftw_program, 1009, 500, 1], "--memory=1M", device="cuda", env=fault_env)
    assert job.get_routine("fft")["fallbacks"] == 1


def test_auto_mode_skips_small_plans_and_places_large_plans_repeatably(fftw_program):
    small = run_job([fftw_program, 45, 1, 1000], offload="auto")
    assert small.get_routine("fft")["stayed"] == {"too_small": 1000}
    first, second = (run_job([fftw_program, 4096, 512, 20], offload="auto") for _ in range(2))
    assert "too_small" not in first.get_routine("fft")["stayed"]
    assert first.get_routine("fft")["stayed"] == second.get_routine("fft")["stayed"]


def test_octave_threaded_plans_are_offloaded():
    script = """a = rand(64, 48); f = fft2(a);
                exit(norm(ifft2(f) - a, 1) + abs(f(1) - sum(a(:))) > 1e-9)"""
    assert run_job(["octave-cli", "--no-init-file", "--eval", script]).count_offloaded("fft") == 2


@pytest.mark.parametrize("sign", [0, 2, -3])
def test_plan_with_nonunit_sign_runs_on_host(sign):
    script = make_fft_script(16, 1).replace("-1, 64", f"{sign}, 64")
    assert run_job([sys.executable, "-c", script]).get_routine("fft")["stayed"] == {
        "unsupported": 1
    }

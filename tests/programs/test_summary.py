"""The division of a run's time in the summary, and the prediction of --offload never."""

import re

import pytest
from harness import (
    DEBIAN_PYTHON,
    LIBRARIES,
    OFFRAMP,
    REFERENCE_LIBRARIES,
    read_report,
    run_in_network_namespace,
    run_job,
)

PRELUDE = "import time, numpy as np, scipy.linalg as la; rng = np.random.default_rng(1)\n"


def run_script(script, offload="auto", **settings):
    return run_job([DEBIAN_PYTHON, "-c", PRELUDE + script], offload=offload, **settings)


def get_other_seconds(report):
    return {row["name"]: row["seconds"] for row in report["other_routines"]}


def assert_time_adds_up(report):
    time = report["time"]
    parts = [time[f"{part}_seconds"] for part in ("offloaded", "host", "other_routine", "outside")]
    assert min(parts) >= 0
    assert sum(parts) == pytest.approx(report["seconds"])
    rows = report["routines"] + report["other_routines"]
    assert sum(row["seconds"] for row in rows) == pytest.approx(time["thread_seconds"])


@pytest.mark.parametrize("offload", ["auto", "always"])
def test_summary_is_ordered_by_time_and_counts_nested_calls_once(offload):
    script = """
a = rng.random((300, 300))
start = time.monotonic()
la.hessenberg(a), la.blas.dger(1, a[0], a[1])
la.eigh(a[:5, :5]), la.eigh(a[:200, :200] + a[:200, :200].T)
print(time.monotonic() - start)
"""
    job = run_script(script, offload, env=REFERENCE_LIBRARIES)
    assert_time_adds_up(job.report)
    other_seconds = get_other_seconds(job.report)
    assert {"dgehrd", "dger"} <= set(other_seconds)
    assert not {"dlarfb", "dgemm", "dsyevr"} & set(other_seconds)  # nested, or offloadable
    assert job.get_routine("dgemm")["calls"] > 0  # all are nested
    # One thread's calls are disjoint, and lie within the interval that the program measured.
    assert job.report["time"]["thread_seconds"] == pytest.approx(
        job.report["time"]["library_seconds"]
    )
    assert 0 < job.report["time"]["library_seconds"] < float(job.stdout)

    shares = [float(share) for share in re.findall(r"^offramp: +([\d.]+)% ", job.stderr, re.M)]
    assert shares == sorted(shares, reverse=True)
    assert sum(shares) == pytest.approx(100, abs=0.05 * len(shares))
    assert re.search(r"dgehrd.*: not offloadable", job.stderr)
    assert "outside BLAS, LAPACK and FFTW" in job.stderr


@pytest.mark.parametrize("offload", ["auto", "never"])
def test_workspace_queries_are_not_calls_in_summary(offload):
    job = run_script(
        "la.lapack.dgetri_lwork(3), la.lapack.dgetri_lwork(900), la.lapack.dgetri(np.eye(1), [0])",
        offload,
    )
    assert job.get_routine("dgetri")["stayed"]["workspace_query"] == 2
    call_count = sum(row["calls"] for row in job.report["routines"]) - 2
    assert re.search(f"offramp: {call_count} calls? seen", job.stderr)
    assert "workspace" not in job.stderr


def test_sampled_routines_keep_exact_call_counts():
    job = run_script(
        "np.linalg.solve(rng.random((40_000, 2, 2)), np.ones((40_000, 2, 1)))",
        env=REFERENCE_LIBRARIES,
    )
    assert_time_adds_up(job.report)
    assert job.get_routine("dgesv")["stayed"] == {"too_small": 40_000}
    assert job.get_routine("dgetrs")["calls"] == 40_000
    assert job.get_routine("dgesv")["seconds"] > 0


@pytest.mark.parametrize("offload", ["auto", "never"])
def test_timed_routine_keeps_arguments_results_and_nonlocal_exits(build_client, offload):
    program = build_client("host_frames.cpp", "-llapack", "-lblas", "-rdynamic")
    job = run_job([program], offload=offload)
    assert job.stdout == "thrown\njumped\n8\n3 4 0\n"
    assert set(get_other_seconds(job.report)) == {"dlange", "dggevx"}
    assert job.report["time"]["unfinished"] == 2


def test_local_calls_of_scalapack_on_the_host_are_offloaded(build_client):
    program = build_client(
        "distributed_product.f90", next(LIBRARIES.glob("libscalapack-openmpi.so.*"))
    )
    launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-np", "2"]
    options = ["--device=cpu", "--offload=always", "--skip=pdgemm", "--report=report.json"]
    completed = run_in_network_namespace([OFFRAMP, "run", *options, "--", *launcher, program])
    assert completed.stdout.split() == ["512", "512"]
    report = read_report()
    assert_time_adds_up(report)
    dgemm, pdgemm = sorted(report["routines"], key=lambda row: row["name"])
    assert pdgemm["stayed"] == {"skipped": 2}
    assert pdgemm["seconds"] > 0
    assert dgemm["offloaded"] == dgemm["calls"] >= 2
    assert report["time"]["library_seconds"] <= report["time"]["thread_seconds"]


def test_prediction_follows_placement_and_input_check():
    script = """
a = rng.random((400, 400))
symmetric = a + a.T
la.eigh(symmetric, driver="evd"), la.eigh(symmetric[:20, :20], driver="evd")
symmetric[1, 0] = symmetric[0, 1] = 1e300
la.eigh(symmetric, driver="evd")
"""
    job = run_script(script, "never", env=REFERENCE_LIBRARIES)
    potential = job.report["potential"]
    assert (potential["gpu"], potential["offloaded_calls"]) == ("nominal H100", 1)
    assert set(potential["stayed_seconds"]) - {"workspace_query"} == {"too_small", "unusual_input"}
    assert job.get_routine("dsyevd")["stayed"]["offload_never"] == 3
    library_seconds = job.report["time"]["library_seconds"]
    assert potential["offloaded_seconds"] + sum(
        potential["stayed_seconds"].values()
    ) == pytest.approx(library_seconds)
    assert potential["library_share"] == pytest.approx(
        potential["offloaded_seconds"] / library_seconds
    )

    assert 1e-4 < potential["gpu_seconds"] < 0.05  # from the model alone
    plain_seconds = potential["offloaded_seconds"] / (1 - 1 / potential["amdahl_limit"])
    assert library_seconds < plain_seconds < job.report["seconds"]
    saving = (
        potential["offloaded_seconds"] - potential["gpu_seconds"] - potential["startup_seconds"]
    )
    assert potential["predicted_speedup"] == pytest.approx(plain_seconds / (plain_seconds - saving))
    assert f"GPU (nominal H100): {potential['predicted_speedup']:.2f}x" in job.stderr


def test_prediction_uses_the_nodes_gpu(build_client, mock_cuda):
    job = run_job([build_client("linked.c", "-lblas"), 200], offload="never", device="cuda")
    assert "mock" in job.report["potential"]["gpu"].lower()
    assert job.report["devices"][0]["kernels"] == 0

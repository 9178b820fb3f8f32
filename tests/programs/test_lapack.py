"""LAPACK calls, compared with the host library's results."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import (
    CLIENTS,
    DEBIAN_PYTHON,
    LIBRARIES,
    MOCK_CUDA,
    OPENBLAS,
    OPENBLAS_64,
    assert_same_arrays,
    run_command,
    run_job,
)

PREAMBLE = """
import json, numpy as np, scipy.linalg as sl
from scipy.linalg import lapack
random = np.random.default_rng(3)
def make_symmetric(values):
    q = sl.qr(random.normal(size=(len(values),) * 2))[0]
    return (q * values) @ q.T
"""


def run_baseline_and_offloaded(script, **settings):
    """Returns the JSON output of `script` without and with Offramp, and the Job."""
    program = [sys.executable, "-c", PREAMBLE + script]
    job = run_job(program, **settings)
    return json.loads(run_command(program).stdout), json.loads(job.stdout), job


@pytest.mark.parametrize(("library", "bits"), [(OPENBLAS, 32), (OPENBLAS_64, 64)])
def test_all_lapack_routines_match_host(library, bits, device):
    program = [sys.executable, CLIENTS / "all_lapack_routines.py", library, str(bits)]
    baseline = run_command([*program, "baseline.npz"])
    assert baseline.returncode == 0, baseline.stderr
    job = run_job([*program, "offloaded.npz"], "--no-fallback", device=device)
    assert_same_arrays("baseline.npz", "offloaded.npz", max_epsilons=3000)

    names = {name.split()[1] for name in np.load("offloaded.npz")}
    assert len(names) == 142
    for row in map(job.get_routine, names):
        # cuSOLVER has no Hermitian indefinite routines, and geqp3 has stages only if it is tall.
        is_missing = device != "cpu" and row["name"][1:] in ("hesv", "hetrf", "hetrs")
        is_partial = is_missing or (device != "cpu" and row["name"][1:] == "geqp3")
        assert (row["offloaded"] == 0) == is_missing, row
        reasons = set(row["stayed"]) - {"workspace_query", "inside_host_call"}
        assert reasons == ({"unsupported"} if is_partial else set()), row


@pytest.mark.parametrize("python", [DEBIAN_PYTHON, sys.executable], ids=["debian", "pypi"])
def test_numpy_linalg_is_offloaded(python, device):
    script = """
import numpy as np, numpy.linalg as la
a = np.random.default_rng(0).normal(size=(60, 60)); s = a @ a.T + np.eye(60)
w, v = la.eigh(s); u, d, vt = la.svd(a); q, r = la.qr(a); c = la.cholesky(s)
for product, expected in [(v * w @ v.T, s), (u * d @ vt, a), (q @ r, a), (c @ c.T, s),
                        (a @ la.solve(a, s), s), (a @ la.lstsq(a, s, rcond=None)[0], s)]:
    assert np.allclose(product, expected)
"""
    job = run_job([python, "-c", script], device=device)
    for name in ("dsyevd", "dgesdd", "dgeqrf", "dorgqr", "dpotrf", "dgesv", "dgelsd"):
        assert job.get_routine(name)["offloaded"] == 1


def test_octave_and_r_lapack_calls_are_offloaded(device):
    octave = """a = rand(50); s = a + a'; [v, d] = eig(s); [p, q, r] = svd(a);
                exit(norm(v * d * v' - s, 1) + norm(p * q * r' - a, 1) > 1e-10)"""
    job = run_job(["octave-cli", "--no-init-file", "--eval", octave], device=device)
    assert job.get_routine("dsyev")["offloaded"] == job.get_routine("dgesvd")["offloaded"] == 1
    Path("script.R").write_text("""
set.seed(1); a <- matrix(rnorm(2500), 50); s <- crossprod(a) + diag(50); e <- eigen(s)
stopifnot(all.equal(e$vectors %*% (e$values * t(e$vectors)), s))
stopifnot(all.equal(a %*% solve(a), diag(50)))
""")
    job = run_job(["Rscript", "script.R"], device=device)
    assert job.get_routine("dsyevr")["offloaded"] == job.get_routine("dgesv")["offloaded"] == 1


@pytest.mark.parametrize("min_scale", [1e-4, 1e-30])
def test_small_values_of_graded_matrices_match_host(min_scale, device):
    script = f"""
scale = np.geomspace(1, {min_scale}, 80)
a = random.normal(size=(80, 80)) * scale
s = (np.eye(80) + 0.001 * make_symmetric(1 + random.random(80))) * np.sqrt(np.outer(scale, scale))
print(json.dumps([*sl.svd(a, lapack_driver="gesvd")[1], *sl.eigh(s, driver="ev")[0]]))
"""
    baseline, offloaded, job = run_baseline_and_offloaded(script, device=device)
    np.testing.assert_allclose(offloaded, baseline, rtol=1e-9, atol=0)
    assert job.get_routine("dgesvd")["offloaded"] == 1  # both devices implement gesvd's algorithm


def test_structured_input_keeps_its_algorithm_and_is_offloaded(device):
    """Gauss-Hermite weights come from eigenvector components as small as 1e-30."""
    script = """
jacobi = np.diag(np.sqrt(np.arange(1, 80) / 2), -1)
weights = [sl.eigh(jacobi, driver=driver)[1][0] ** 2 for driver in ("ev", "evr", "evx")]
graded = random.normal(size=(50, 90)) * np.geomspace(1, 1e-9, 90)
u, values, vt = sl.svd(graded, full_matrices=False)
assert abs(u * values @ vt - graded).max() < 1e-13
print(json.dumps([*weights[0], *weights[2], *values]))
"""
    baseline, offloaded, job = run_baseline_and_offloaded(script, device=device)
    np.testing.assert_allclose(offloaded, baseline, rtol=1e-9, atol=0)
    for name in ("dsyev", "dsyevr", "dsyevx", "dgesdd"):
        assert job.get_routine(name)["offloaded"] == 1


def test_rank_deficient_and_wide_least_squares_are_offloaded(device):
    script = """
results = []
for m, n in [(90, 40), (45, 40), (40, 45), (40, 90)]:
    a = random.normal(size=(m, 30)) @ random.normal(size=(30, n))
    x, _, rank, _ = np.linalg.lstsq(a, random.normal(size=m))
    results += [int(rank), *x]
print(json.dumps(results))
"""
    baseline, offloaded, job = run_baseline_and_offloaded(script, device=device)
    np.testing.assert_allclose(offloaded, baseline, rtol=0, atol=1e-12)
    assert (offloaded[0], job.get_routine("dgelsd")["offloaded"]) == (30, 4)


def test_badly_scaled_nonsymmetric_matrix_is_balanced(device):
    script = """
a, scale = random.normal(size=(60, 60)), np.geomspace(1, 1e12, 60)
values = np.linalg.eig(a * np.outer(scale, 1 / scale))[0]
print(json.dumps(sorted(abs(values))))
"""
    baseline, offloaded, job = run_baseline_and_offloaded(script, device=device)
    np.testing.assert_allclose(offloaded, baseline, rtol=1e-11)
    assert job.get_routine("dgeev")["offloaded"] == 1


def test_input_is_restored_if_gpu_is_lost_during_download(mock_cuda):
    script = """
a = random.normal(size=(1800, 1800))
factors = sl.lu_factor(a)
print(abs(np.einsum("ij,j", a, sl.lu_solve(factors, np.ones(1800))) - 1).max())
"""
    fault = {"CUDA_MOCK_FAULT": "die", "CUDA_MOCK_FAULT_STEP": "26"}
    job = run_job([sys.executable, "-c", PREAMBLE + script], device=mock_cuda, env=fault)
    assert float(job.stdout) < 1e-9
    assert job.get_routine("dgetrf")["fallbacks"] == 1
    assert job.report["devices"][0]["bytes_from"] > 24 << 20  # the first chunk was written


def test_overflow_in_factor_is_found_on_device(mock_cuda):
    script = """
a = np.array([[1, 0, 1e308, 0], [0, 1, 0, 0], [1, 0, -1e308, 1], [0, 0, 1, 2]])
print(json.dumps(repr([lapack.dgetrf(a), lapack.dtrtri(np.diag([1e-310, 1]))])))
"""
    baseline, offloaded, job = run_baseline_and_offloaded(script, device=mock_cuda)
    assert offloaded == baseline
    assert job.get_routine("dtrtri")["stayed"] == {"failed_check": 1}


def test_only_one_triangle_crosses_the_link(mock_cuda):
    script = "lapack.dpotrf(np.eye(1200) + 1e-4)"
    job = run_job([sys.executable, "-c", PREAMBLE + script], device=mock_cuda)
    assert job.count_offloaded("dpotrf") == 1
    for key in ("bytes_to", "bytes_from"):
        assert 0.5 < job.report["devices"][0][key] / (8 * 1200**2) < 0.6


@pytest.mark.parametrize("has_mkl_layout", [True, False])
def test_lapacke_calls_are_offloaded_once(has_mkl_layout, build_client):
    static_lapack = [LIBRARIES / "liblapack_pic.a", "-lblas", "-l:libgfortran.so.5", "-lm"]
    flags = ["-shared", "-fPIC", *(["-Wl,-Bsymbolic", *static_lapack] if has_mkl_layout else [])]
    library = build_client(
        "mock_mkl.c", *flags, *([] if has_mkl_layout else ["-DNO_MKL", "-llapack"])
    )
    job = run_job([sys.executable, CLIENTS / "lapacke_calls.py", library])
    assert job.count_offloaded("dsyevx") == 1
    row = job.get_routine("dpotrf")
    assert row["calls"] == 3
    assert (row["offloaded"], row["stayed"].get("row_major")) == (
        (1, 1) if has_mkl_layout else (2, None)
    )


def test_clustered_and_rank_deficient_matrices_meet_lapack_error_bounds(device):
    script = """
errors = []
for values in (1 + np.arange(60) * 1e-15, np.repeat([1.0, 2, 3], 20), np.repeat([0.0, 1], 30)):
    for scale in (1, 1e-50, 1e250):
        s = make_symmetric(values)
        for driver in ("ev", "evd", "evr", "evx"):
            w, v = sl.eigh(s * scale, driver=driver)
            errors += [abs(v * (w / scale) @ v.T - s).max(), abs(v.T @ v - np.eye(60)).max()]
        for driver in ("gesvd", "gesdd"):
            u, d, vt = sl.svd(s * scale, lapack_driver=driver)
            errors += [abs(u * (d / scale) @ vt - s).max(), abs(u.T @ u - np.eye(60)).max()]
        errors.append(abs(sl.lstsq(s * scale, s[0], cond=1e-9)[2] - np.count_nonzero(values)))
print(json.dumps(float(max(errors))))
"""
    _, offloaded, job = run_baseline_and_offloaded(script, device=device)
    assert offloaded < 30 * 60 * np.finfo(float).eps  # Netlib's own threshold
    assert all(job.get_routine(name)["offloaded"] >= 4 for name in ("dsyev", "dsyevr", "dgesvd"))


def test_singular_indefinite_and_non_finite_inputs_match_host(device):
    script = """
regular = np.eye(30) + np.add.outer(np.arange(30), np.arange(30)) % 7 / 64
repeated, indefinite, singular, nan, inf = (regular.copy() for _ in range(5))
repeated[:, 20] = repeated[:, 3]; indefinite[9, 9] = -1; singular[5, 5] = 0
nan[4, 4] = np.nan; inf[4, 4] = np.inf
twin = regular.copy(); twin[:, 20] = twin[:, 3]; twin[20] = twin[3]
results = [lapack.dgetrf(repeated), lapack.dgesv(repeated, regular), lapack.dpotrf(indefinite),
           lapack.dsygv(regular, indefinite), lapack.dtrtrs(singular, regular),
           lapack.dtrtri(singular),
           lapack.dsytrf(twin), lapack.dsysv(twin, regular),
           lapack.dgetrf(nan), lapack.dpotrf(nan), lapack.dsyev(nan), lapack.dgeqrf(inf)]
print(json.dumps([[int(np.isnan(r[0]).sum()), r[-1]] for r in results]))
"""
    baseline, offloaded, job = run_baseline_and_offloaded(script, device=device)
    assert offloaded == baseline
    assert job.get_routine("dgetrf")["stayed"].keys() == {"failed_check", "unusual_input"}
    assert job.get_routine("dtrtrs")["stayed"] == {"unusual_input": 1}


def test_matrix_above_memory_limit_is_skipped_with_no_memory(device):
    script = "import numpy as np; [np.linalg.qr(np.eye(n), mode='r') for n in (400, 40)]"
    job = run_job([sys.executable, "-c", script], "--memory=1M", "--no-fallback", device=device)
    assert (
        job.get_routine("dgeqrf")["offloaded"],
        job.get_routine("dgeqrf")["stayed"]["no_memory"],
    ) == (
        1,
        1,
    )


@pytest.fixture
def blas_only_device(mock_cuda, monkeypatch, tmp_path):
    """A GPU whose cuSOLVER exports no cuSOLVER functions."""
    (solver,) = MOCK_CUDA.glob("libcusolver.so.*")
    (tmp_path / solver.name).symlink_to(MOCK_CUDA / "libcublas.so")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{tmp_path}:{MOCK_CUDA}")
    return mock_cuda


@pytest.mark.parametrize("library", [OPENBLAS_64, LIBRARIES / "lapack/liblapack.so.3"])
def test_blas_only_device_factorizes_and_solves(library, blas_only_device):
    """The reference LAPACK has no BLAS of its own, and calls routines that are intercepted."""
    bits = "64" if library == OPENBLAS_64 else "32"
    program = [sys.executable, CLIENTS / "all_lapack_routines.py", library, bits]
    assert run_command([*program, "baseline.npz", "systems"]).returncode == 0
    job = run_job(
        [*program, "offloaded.npz", "systems"], "--no-fallback", "--tile=3", device=blas_only_device
    )
    assert_same_arrays("baseline.npz", "offloaded.npz", max_epsilons=3000)
    calls = {"gesv": 1, "getrf": 3, "getrs": 3, "posv": 2, "potrf": 2, "potrs": 2}
    for letter in "sdcz":
        assert {name: job.count_offloaded(letter + name) for name in calls} == calls
    assert job.get_routine("dpotri")["stayed"] == {"unsupported": 2}


@pytest.mark.parametrize(
    ("options", "variables"),
    [(["--memory=1M"], {}), ([], {"CUDA_MOCK_MEMORY": str(2 << 20)})],
    ids=["memory limit", "device memory"],
)
def test_linear_systems_larger_than_available_memory_are_offloaded(options, variables, mock_cuda):
    script = """
a, b = random.normal(size=(600, 600)), random.normal(size=(600, 5))
s = a + a.T + 100 * np.eye(600)
def solve():
    return [*lapack.dgesv(a, b), *lapack.dposv(s, b)]
lu, pivots, x, _, _, y, _ = first = solve()
errors = [abs(np.einsum("ij,jk", m, v) - b).max() / abs(m).sum(1).max() / abs(v).max()
          for m, v in [(a, x), (s, y)]]
print(json.dumps([pivots.tolist(), max(errors), all(map(np.array_equal, first, solve()))]))
"""
    device = mock_cuda if variables else "cpu"
    program = [sys.executable, "-c", PREAMBLE + script]
    job = run_job(program, "--no-fallback", *options, device=device, env=variables)
    pivots, backward_error, is_reproducible = json.loads(job.stdout)
    assert pivots == json.loads(run_command(program).stdout)[0]
    assert backward_error < 30 * np.finfo(float).eps
    assert is_reproducible
    assert job.count_offloaded("dgesv") == job.count_offloaded("dposv") == 2
    assert {row["name"] for row in job.report["routines"]} == {"dgesv", "dposv"}
    assert job.report["devices"][0]["peak_bytes"] <= 2 << 20


def test_blocked_calls_match_host_on_invalid_matrices(blas_only_device):
    script = """
regular = np.eye(30) + np.add.outer(np.arange(30), np.arange(30)) % 7 / 64
singular, repeated, early, late, nan, inf = (regular.copy() for _ in range(6))
singular[:, 20] = 0; repeated[20] = repeated[3]; repeated[:, 20] = repeated[:, 3]
early[2, 2] = late[25, 25] = -1; nan[4, 4] = np.nan; inf[4, 4] = np.inf
results = [*(lapack.dgesv(a, regular) for a in (singular, repeated, nan, inf)),
           *(lapack.dposv(a, regular) for a in (late, early, repeated, nan))]
print(json.dumps([[r[-1], np.array_equal(r[-2], regular)] for r in results]))
"""
    baseline, offloaded, job = run_baseline_and_offloaded(script, device=blas_only_device)
    assert offloaded == baseline
    assert (offloaded[0], offloaded[4], offloaded[5]) == ([21, True], [26, True], [3, True])
    for row in map(job.get_routine, ["dgesv", "dposv"]):
        assert (row["offloaded"], row["stayed"]) == (1, {"unusual_input": 3})


def test_overflow_in_blocked_update_sets_caller_flag(blas_only_device):
    script = """
import ctypes
libm, overflow = ctypes.CDLL("libm.so.6"), 8
def raises_overflow(large):
    a = np.array([[1, 0, large, 0], [0, 1, 0, 0], [1, 0, -large, 1], [0, 0, 1, 2]], order="F")
    libm.feclearexcept(overflow)
    lapack.dgetrf(a)
    return libm.fetestexcept(overflow) != 0
print(json.dumps([raises_overflow(1e308), raises_overflow(1e300)]))
"""
    baseline, offloaded, job = run_baseline_and_offloaded(script, device=blas_only_device)
    assert offloaded == baseline == [True, False]
    assert job.count_offloaded("dgetrf") == 2


def test_auto_mode_offloads_blocked_solve_to_faster_library():
    script = "import numpy as np; np.linalg.solve(np.eye(1500) + 1, np.ones(1500))"
    reference_library_path = f"LD_LIBRARY_PATH={LIBRARIES}/lapack:{LIBRARIES}/blas"
    job = run_job(
        ["env", reference_library_path, DEBIAN_PYTHON, "-c", script], "--memory=8M", offload="auto"
    )
    assert job.count_offloaded("dgesv") == 1


def test_auto_mode_offloads_slow_algorithm_unless_ranks_must_agree():
    script = PREAMBLE + "a = random.normal(size=(700, 700)); sl.eigh(a + a.T, driver='ev')"
    program, rank_env = (
        [sys.executable, "-c", script],
        {"PMI_RANK": "0", "PMI_SIZE": "2", "MPI_LOCALNRANKS": "1"},
    )
    mpi_job = run_job(program, offload="auto", env=rank_env)
    assert mpi_job.get_routine("dsyev")["stayed"]["ranks_must_agree"] == 1
    assert "--ranks-may-differ" in mpi_job.stderr
    may_differ_job = run_job(program, "--ranks-may-differ", offload="auto", env=rank_env)
    assert may_differ_job.get_routine("dsyev")["offloaded"] == 1
    serial_job = run_job(program, offload="auto")
    assert serial_job.get_routine("dsyev")["offloaded"] == 1


def test_optimized_host_routine_runs_on_host():
    script = "import numpy as np; np.linalg.solve(np.eye(1500) + 1, np.ones(1500))"
    job = run_job([sys.executable, "-c", script], offload="auto", env={"OMP_NUM_THREADS": "1"})
    assert job.get_routine("dgesv")["stayed"] == {"host_is_faster": 1}

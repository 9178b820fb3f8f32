"""The numpy interface of arrays on a device, against numpy, with seeded random operands."""

import importlib.metadata
import os
import sys
import threading
from pathlib import Path

import numpy as np
import offramp
import pytest
from harness import ROOT, run_command
from threadpoolctl import threadpool_limits

pytestmark = pytest.mark.xdist_group("python_linalg")

# The CUDA mock must be in LD_LIBRARY_PATH at start-up, so a second pytest process tests it.
DEVICE = os.environ.get("TESTED_DEVICE", "cpu")
SIZES = [0, 1, 2, 3, 5, 9, 10, 17, 32, 33, 70]
BATCH_SHAPES = [(), (), (), (), (1,), (3,), (2, 2), (0,)]


@pytest.fixture(autouse=True, scope="module")
def _limit_numpy_threads():
    """Its idle threads spin, and would delay the device's."""
    with threadpool_limits(1):
        yield


@pytest.fixture(params=["f4", "f8", "c8", "c16"])
def dtype(request):
    return np.dtype(request.param)


@pytest.fixture
def random(dtype):
    return np.random.default_rng(dtype.num)


def make_array(random, shape, dtype):
    values = random.standard_normal(shape) + 1j * random.standard_normal(shape)
    return np.asarray(values if dtype.kind == "c" else values.real, dtype)


def choose(random, values):
    return values[random.integers(len(values))]


def get_adjoint(array):
    return np.swapaxes(array, -1, -2).conj()


def upload(random, array):
    """Returns `array` on the device in C order, in Fortran order, or as a transposed view."""
    order = choose(random, ["C", "F", "view"])
    if order == "view":
        return offramp.asarray(array.T, order="C", device=DEVICE).T
    return offramp.asarray(array, order=order, device=DEVICE)


def count_offloaded(*families):
    rows = offramp.report()["routines"]
    return sum(row["offloaded"] for row in rows if row["name"][1:] in families)


def download(result, expected):
    """Asserts that `result` is on the device, with the shape and dtype of numpy's."""
    assert isinstance(result, offramp.Array)
    assert result.device.name == f"{DEVICE}:0"
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    return np.asarray(result)


def assert_close(actual, expected):
    """The error must be within 20 n eps of the largest element."""
    bound = 20 * max(expected.shape[-2:], default=1) * np.finfo(actual.dtype).eps
    np.testing.assert_allclose(actual, expected, 0, bound * np.max(abs(expected), initial=1))


def assert_orthonormal_columns(vectors):
    gram = get_adjoint(vectors) @ vectors
    assert_close(gram, np.broadcast_to(np.eye(gram.shape[-1]), gram.shape))


def fill_other_triangle(array, is_upper_used):
    is_upper = np.triu(np.ones(array.shape[-2:], bool))
    return np.where(is_upper if is_upper_used else is_upper.T, array, np.nan).astype(array.dtype)


def test_matmul_matches_numpy(random, dtype):
    before = count_offloaded("gemm", "gemv")
    for _ in range(120):
        m, k, n = (choose(random, SIZES) for _ in range(3))
        batch = choose(random, BATCH_SHAPES)
        a_shape = choose(random, [(k,), (m, k), (m, k), (*batch, m, k), (1, m, k)])
        b_shape = choose(random, [(k,), (k, n), (k, n), (*batch, k, n), (2, 1, k, n)])
        if len(a_shape) == len(b_shape) == 4:
            b_shape = (*batch, k, n)
        a, b = make_array(random, a_shape, dtype), make_array(random, b_shape, dtype)
        left, right = upload(random, a), upload(random, b)
        left, right = choose(random, [(left, right), (left, right), (a, right), (left, b)])
        expected = np.asarray(a @ b)
        bound = 2 * (k + 2) * np.finfo(dtype).eps * (abs(a) @ abs(b))
        assert np.all(abs(download(left @ right, expected) - expected) <= bound)
    assert count_offloaded("gemm", "gemv") > before + 60


def test_solve_matches_numpy_and_preserves_operands(random, dtype):
    before = count_offloaded("gesv")
    for _ in range(50):
        n, nrhs, batch = choose(random, SIZES), choose(random, SIZES), choose(random, BATCH_SHAPES)
        a = make_array(random, (*choose(random, [(), batch]), n, n), dtype)
        a += (3 * n**0.5 + 3) * np.eye(n, dtype=dtype)[random.permutation(n)]
        b = make_array(random, choose(random, [(n,), (n, nrhs), (*batch, n, nrhs)]), dtype)
        matrix, sides = upload(random, a), upload(random, b)
        expected = np.linalg.solve(a, b)
        x = np.linalg.solve(matrix, choose(random, [sides, sides, b]))
        assert_close(download(x, expected), expected)
        assert np.array_equal(matrix, a)
        assert np.array_equal(sides, b)
    assert count_offloaded("gesv") > before + 30


def test_cholesky_matches_numpy_and_reads_one_triangle(random, dtype):
    before = count_offloaded("potrf")
    for n in SIZES * 4:
        root = make_array(random, (*choose(random, BATCH_SHAPES), n, n), dtype)
        upper = choose(random, [False, True])
        a = fill_other_triangle(root @ get_adjoint(root) + n * np.eye(n, dtype=dtype), upper)
        matrix, expected = upload(random, a), np.linalg.cholesky(a, upper=upper)
        factor = download(np.linalg.cholesky(matrix, upper=upper), expected)
        assert_close(factor, expected)
        assert not (np.tril(factor, -1) if upper else np.triu(factor, 1)).any()
        assert np.array_equal(matrix, a, equal_nan=True)
    assert count_offloaded("potrf") > before + 30


def test_eigh_matches_numpy_and_reads_one_triangle(random, dtype):
    before = count_offloaded("syevd", "heevd")
    for n in SIZES * 3:
        root = make_array(random, (*choose(random, BATCH_SHAPES), n, n), dtype)
        hermitian, uplo = root + get_adjoint(root), choose(random, "LUlu")
        a = fill_other_triangle(hermitian, uplo in "Uu")
        matrix, expected = upload(random, a), np.linalg.eigh(a, uplo)
        result = np.linalg.eigh(matrix, UPLO=uplo)
        values = download(result.eigenvalues, expected.eigenvalues)
        vectors = download(result.eigenvectors, expected.eigenvectors)
        assert_close(values, expected.eigenvalues)
        assert_close(download(np.linalg.eigvalsh(matrix, uplo), values), expected.eigenvalues)
        assert_close(vectors * values[..., None, :] @ get_adjoint(vectors), hermitian)
        assert_orthonormal_columns(vectors)
        assert np.array_equal(matrix, a, equal_nan=True)
    assert count_offloaded("syevd", "heevd") > before + 40


def test_svd_matches_numpy(random, dtype):
    before = count_offloaded("gesdd")
    for _ in range(50):
        hermitian, full_matrices = random.random() < 0.25, random.random() < 0.5
        m = choose(random, SIZES)
        n = m if hermitian else choose(random, SIZES)
        a = make_array(random, (*choose(random, BATCH_SHAPES), m, n), dtype)
        a = a + get_adjoint(a) if hermitian else a
        matrix, expected = upload(random, a), np.linalg.svd(a, full_matrices, hermitian=hermitian)
        result = np.linalg.svd(matrix, full_matrices, hermitian=hermitian)
        u, s, vh = map(download, (result.U, result.S, result.Vh), expected)
        assert_close(s, expected.S)
        assert_close(download(np.linalg.svd(matrix, True, False, hermitian), s), expected.S)
        k = min(m, n)
        assert_close(u[..., :k] * s[..., None, :] @ vh[..., :k, :], a)
        assert_orthonormal_columns(u)
        assert_orthonormal_columns(get_adjoint(vh))
        assert np.array_equal(matrix, a)
    assert count_offloaded("gesdd") > before + 40


@pytest.mark.parametrize("order", "CF")
def test_errors_match_numpy_and_leave_device_usable(order):
    repeated_rows = np.array([[0.1, 0.7, 0.3], [4.0, 0.5, 0.9], [4.0, 0.5, 0.9]])
    for function, *operands in [
        (np.linalg.solve, repeated_rows, np.ones(3)),
        (np.linalg.solve, np.stack([np.eye(2), np.zeros((2, 2)), np.eye(2)]), np.ones(2)),
        (np.linalg.solve, np.ones((2, 3)), np.ones(2)),
        (np.linalg.solve, np.ones(3), np.ones(3)),
        (np.linalg.solve, np.eye(3), np.ones(2)),
        (np.linalg.solve, np.eye(3), np.ones((2, 3))),
        (np.linalg.solve, np.eye(1), np.ones(())),
        (np.linalg.solve, np.ones((2, 1, 1)), np.ones((3, 1, 1))),
        (np.linalg.cholesky, np.diag([1.0, -1.0])),
        (np.linalg.cholesky, np.eye(2, dtype="f2")),
        (np.linalg.eigh, np.ones((2, 3))),
        (lambda a: np.linalg.eigh(a, "X"), np.eye(2)),
        (np.linalg.svd, np.ones(3)),
        (np.linalg.svd, np.diag([1.0, np.nan, 2.0])),
        (np.matmul, np.ones((2, 3)), np.ones((2, 3))),
        (np.matmul, np.ones(2), np.ones(())),
        (np.matmul, np.ones((2, 1, 1)), np.ones((3, 1, 1))),
    ]:
        with pytest.raises((ValueError, TypeError)) as expected:
            function(*operands)
        arrays = [offramp.asarray(operand, order=order, device=DEVICE) for operand in operands]
        with pytest.raises(expected.type) as actual:
            function(*arrays)
        assert (actual.type is np.linalg.LinAlgError) == (expected.type is np.linalg.LinAlgError)
        if expected.type is np.linalg.LinAlgError:
            assert str(actual.value).startswith(str(expected.value))
        assert np.array_equal(arrays[0], operands[0], equal_nan=True)


def test_dtypes_are_promoted_as_in_numpy():
    a = np.array([[4, 1], [2, 3]])
    for left, right in [("f4", "f8"), ("f8", "c8"), ("f4", "i2"), ("i8", "c8"), ("f4", "?")]:
        x, y = a.astype(left), a.astype(right)
        for function in (np.matmul, np.linalg.solve):
            expected = function(x, y)
            actual = function(offramp.asarray(x, device=DEVICE), offramp.asarray(y, device=DEVICE))
            assert_close(download(actual, expected), expected)
    integers = offramp.asarray(a, device=DEVICE)
    assert offramp.linalg.cholesky(integers).dtype == np.float64
    with pytest.raises(offramp.ArgumentError, match="unsupported dtype int64"):
        integers @ integers


def test_transpose_is_a_view_that_outlives_its_base():
    device, values = offramp.device(DEVICE), np.arange(24.0).reshape(2, 3, 4)
    base = device.empty((2, 3, 4))
    view = base.T
    device.stream().upload(values, into=base)
    del base
    assert (view.shape, view.order, view.ndim, view.size, len(view)) == ((4, 3, 2), "F", 3, 24, 4)
    np.testing.assert_array_equal(np.asarray(view), values.T, strict=True)
    np.testing.assert_array_equal(np.asarray(view.T, "f4"), values.astype("f4"), strict=True)


def test_other_numpy_functions_get_a_copy():
    values = np.arange(6.0).reshape(2, 3)
    array = offramp.asarray(values, device=DEVICE)
    values += 1
    assert offramp.asarray(array) is array
    assert np.sum(array) == 15
    assert np.array_equal(values - array, np.ones((2, 3)))
    assert np.concatenate([array, values]).shape == (4, 3)
    assert float(offramp.asarray([1.0, 2.0], device=DEVICE) @ [3, 4]) == 11
    with pytest.raises(TypeError, match="cannot write to an array on a device"):
        np.add(values, 1, out=array)
    with pytest.raises(ValueError, match=f"copy=False, but the array is on {DEVICE}"):
        np.asarray(array, copy=False)
    with pytest.raises(TypeError, match="invalid device=0"):
        offramp.asarray(values, device=0)


def test_repr_matches_numpy_and_downloads_only_edges():
    def get_downloaded_bytes():
        return sum(device["bytes_from"] for device in offramp.report()["devices"])

    random = np.random.default_rng(5)
    for shape in [(), (0, 3), (2, 2), (10**5,), (7, 9000), (9000, 7), (500, 400), (40, 2, 50, 30)]:
        values = random.standard_normal(shape).astype("f4")
        array, before = upload(random, values), get_downloaded_bytes()
        text = np.array2string(values, separator=", ", prefix="offramp.Array(", suffix=",")
        assert repr(array).startswith(f"offramp.Array({text},")
        assert repr(array).endswith(f"dtype=float32, device='{DEVICE}:0')")
        assert values.size < 10**4 or get_downloaded_bytes() - before < values.nbytes / 2


def test_operators_are_ordered_with_explicit_streams():
    device, n = offramp.device(DEVICE), 300
    writer, readers = device.stream(), [device.stream(), device.stream()]
    a = device.empty((n, n))
    for value in range(1, 6):
        writer.upload(np.full((n, n), float(value)), into=a)
        product = a @ a @ a
        writer.upload(np.zeros((n, n)), into=a)
        for download_in_flight in [reader.download(product) for reader in readers]:
            assert np.all(download_in_flight.wait() == value**3 * n**2)


def test_failed_stream_does_not_fail_other_arrays():
    device = offramp.device(DEVICE)
    healthy, stream = offramp.asarray(np.eye(1), device=device), device.stream()
    failed = stream.upload(-np.eye(1))
    stream.call("dpotrf", "L", 1, failed, 1)
    with pytest.raises(offramp.WorkFailedError, match="info = 1"):
        healthy @ failed
    assert "dpotrf ended with info = 1" in repr(failed)
    assert np.asarray(healthy @ healthy) == 1


def test_threads_share_the_default_stream():
    a, results = offramp.asarray(2 * np.eye(40), device=DEVICE), {}

    def solve_repeatedly(value):
        results[value] = [np.asarray(np.linalg.solve(a, a @ np.full(40, value))) for _ in range(20)]

    threads = [threading.Thread(target=solve_repeatedly, args=[value]) for value in range(4)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert [bool(np.all(np.array(results[value]) == value)) for value in range(4)] == [True] * 4


@pytest.mark.skipif(DEVICE != "cpu", reason="independent of the device")
class TestOnce:
    def test_cuda_mock_passes_this_file(self, mock_cuda, shared_cores):
        command = [sys.executable, "-m", "pytest", __file__, "--basetemp", Path("tmp").absolute()]
        completed = run_command(command, {"TESTED_DEVICE": mock_cuda}, cwd=ROOT)
        assert completed.returncode == 0, completed.stdout

    def test_operands_on_two_devices_are_rejected(self):
        a, b = (offramp.asarray(np.eye(2), device=name) for name in ("cpu:0", "cpu:2"))
        with pytest.raises(offramp.ArgumentError, match="on cpu:0 and cpu:2; move one"):
            np.linalg.solve(a, b)
        assert (a @ offramp.asarray(b, device=a.device)).device.name == "cpu:0"

    def test_queued_products_fit_memory_limit_and_child_reopens_device(self):
        script = """if True:
            import numpy as np, offramp, os
            a = x = offramp.asarray(np.eye(256), device="cpu")
            for _ in range(100):
                x = a @ x
            print(np.trace(x), flush=True)
            del a, x
            if os.fork() == 0:
                print(float(offramp.asarray([2.0], device="cpu") @ [3.0]), flush=True)
                os._exit(0)
            os.wait()"""
        completed = run_command([sys.executable, "-c", script], {"OFFRAMP_MEMORY": "8M"})
        assert completed.stdout == "256.0\n6.0\n", completed.stderr

    def test_version_is_that_of_the_distribution(self):
        assert offramp.__version__ == importlib.metadata.version("offramp")
        with pytest.raises(AttributeError, match="no attribute 'version'"):
            _ = offramp.version

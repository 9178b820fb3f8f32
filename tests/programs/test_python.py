"""The Python package, as scripts/test has installed it from a wheel."""

import ast
import gc
import json
import signal
import subprocess
import sys
import threading
import venv
import weakref
from pathlib import Path

import numpy as np
import offramp
import pytest
from harness import BUILD, ROOT, read_report, run_command

pytestmark = pytest.mark.xdist_group("python")

PEAK = np.dtype([("position", "i8"), ("height", "f8")])


@pytest.fixture(scope="module")
def library(build_client):
    return build_client("python_kernels.cpp", "-std=c++20", "-shared", "-fPIC", f"-I{ROOT}/include")


@pytest.fixture
def stream():
    return offramp.device("cpu").stream()


def make_random_view(random):
    """Returns a view with a random axis order, steps, reversals and repeats."""
    dtype = random.choice(["u1", "i4", "f8", "c8", "?"])
    shape = random.integers(0 if random.random() < 0.1 else 1, 7, random.integers(0, 5))
    array = np.asarray(random.integers(0, 100, shape)).astype(dtype)
    array = array[(*(slice(None, None, random.choice([1, 1, 2, 3, -1])) for _ in shape), ...)]
    return array.transpose(random.permutation(array.ndim))


def test_arrays_of_any_layout_round_trip(stream):
    random = np.random.default_rng(1)
    for _ in range(400):
        array = make_random_view(random)
        expected = array.copy()
        on_device = stream.copy(stream.upload(array))
        np.testing.assert_array_equal(stream.download(on_device).wait(), expected, strict=True)
        array[...] = 0
        assert stream.download(on_device, out=array).wait() is array
        np.testing.assert_array_equal(array, expected)
    repeated = np.broadcast_to(np.arange(3), (2, 3))
    np.testing.assert_array_equal(stream.download(stream.upload(repeated)).wait(), repeated)


def test_pending_transfer_retains_array_and_wait_releases_gil(stream, library, tmp_path):
    blocking_launch = stream.launch(offramp.kernel(library, "wait_for_file"), tmp_path / "go")
    array = np.arange(1e6)
    array_ref = weakref.ref(array)
    pending_result = stream.download(stream.upload(array))
    del array
    gc.collect()
    assert array_ref() is not None
    assert not pending_result.done()
    with pytest.raises(TimeoutError):
        blocking_launch.wait(0.01)
    threading.Timer(0.1, (tmp_path / "go").touch).start()
    assert pending_result.wait(60)[-1] == 999_999
    assert array_ref() is None


def test_kernels_accept_numpy_arrays_and_return_variable_size_results(stream, library):
    x, y = np.arange(5000.0), np.ones(5000)
    before = offramp.report()["devices"][0]["kernels"]
    stream.launch(offramp.kernel(library, "axpy"), np.float32(2), stream.upload(x), y).wait()
    np.testing.assert_array_equal(y, 2 * x + 1)
    peaks, other_indices = stream.launch(
        offramp.kernel(library, "find_peaks"), x, np.array((0, 4997), PEAK)[()]
    )
    assert peaks.wait(dtype=PEAK).tolist() == [(4998, 4998), (4999, 4999)]
    np.testing.assert_array_equal(
        stream.download(other_indices.on_device()).wait(), np.arange(4998, dtype="i4"), strict=True
    )
    assert offramp.report()["devices"][0]["kernels"] == before + 2
    with pytest.raises(offramp.ArgumentError, match="int32, not float32"):
        other_indices.wait(dtype="f4")


@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_math_results_match_numpy(stream, dtype):
    random = np.random.default_rng(2)
    tolerance = {"rtol": 0, "atol": 1000 * np.finfo(dtype).eps}
    a, b = (
        random.standard_normal((6, 9)).astype(dtype),
        random.standard_normal((9, 4)).astype(dtype),
    )
    for left, right in [(a, b), (np.asfortranarray(a), b), (a, np.asfortranarray(b))]:
        product = stream.matmul(stream.upload(left), stream.upload(right))
        np.testing.assert_allclose(stream.download(product).wait(), a @ b, **tolerance)

    is_real = dtype == "f4"
    spectrum = stream.fft(stream.upload(a), 2)
    expected = np.fft.rfft2(a) if is_real else np.fft.fft2(a)
    np.testing.assert_allclose(stream.download(spectrum).wait(), expected, **tolerance)
    inverse = stream.ifft(spectrum, 2, real_size=9 if is_real else None)
    np.testing.assert_allclose(stream.download(inverse).wait() / a.size, a, **tolerance)

    square, values = a @ a.T, np.empty(6, a.real.dtype)
    routine = "ssyevd" if is_real else "zheevd"
    stream.call(routine, "N", "L", 6, stream.upload(square.T), 6, offramp.out(values)).wait()
    np.testing.assert_allclose(values, np.linalg.eigvalsh(square), **tolerance)


def test_errors_have_expected_types_and_messages(library):
    device = offramp.device("cpu:1")
    stream, axpy, x = device.stream(), offramp.kernel(library, "axpy"), np.ones(4)
    for error, pattern, action in [
        (offramp.ArgumentError, "unknown device", lambda: offramp.device("tpu")),
        (offramp.UnavailableError, "cannot load", lambda: offramp.kernel("none.so", "x")),
        (MemoryError, "cannot allocate 8.0 TiB", lambda: device.empty(2**40)),
        (ValueError, "invalid array shape", lambda: device.empty((2**40, 2**40))),
        (TypeError, "cannot hold", lambda: stream.upload(x.astype(">f8"))),
        (TypeError, "cannot hold", lambda: stream.upload([object()])),
        (
            offramp.ArgumentError,
            "argument 3 of dpotrf is a matrix in C order",
            lambda: stream.call("dpotrf", "L", 2, stream.upload(np.eye(2)), 2),
        ),
        (TypeError, "takes 3 arguments, not 1", lambda: stream.launch(axpy, 1)),
        (TypeError, "cannot pass a list", lambda: stream.launch(axpy, 1, [1.0], x)),
        (
            ValueError,
            "type is float32, not float64",
            lambda: stream.launch(axpy, 1, x.astype("f4"), x),
        ),
        (ValueError, "non-contiguous", lambda: stream.launch(axpy, 1, x[::2], x)),
        (ValueError, r"cannot copy \(4,\)", lambda: stream.upload(x, into=device.empty(5))),
        (BufferError, "only an array on cuda", lambda: np.from_dlpack(device.empty(1))),
        (
            offramp.WorkFailedError,
            "info = 1",
            lambda: device.stream().call("dpotrf", "L", 1, -x, 1).wait(),
        ),
        (
            offramp.DeviceLostError,
            "'crash'.*SIGILL",
            lambda: stream.launch(offramp.kernel(library, "crash")).wait(),
        ),
    ]:
        with pytest.raises(error, match=pattern):
            action()
    reopened_device = offramp.device("cpu:1")
    buffer = reopened_device.empty(2**20)
    assert (
        reopened_device.budget().total
        > reopened_device.budget().safe
        > reopened_device.budget().held
        >= buffer.nbytes
    )


def test_sigint_interrupts_wait_and_exits(library):
    script = f"""if True:
        import numpy, offramp, signal
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        stream = offramp.device("cpu").stream()
        stream.launch(offramp.kernel({library!r}, "wait_for_file"), "never")
        result = stream.download(stream.upload(numpy.ones(10**6)))
        print(flush=True)
        result.wait()"""
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", script], stdout=pipe, stderr=pipe) as program:
        program.stdout.readline()
        program.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in program.communicate(timeout=60)[1]


def test_stub_declares_every_name_of_extension():
    def list_names(node):
        kinds = ast.FunctionDef | ast.ClassDef | ast.AnnAssign
        members = [member for member in node.body if isinstance(member, kinds)]
        return {getattr(member, "name", None) or member.target.id for member in members}

    stub = ast.parse(Path(offramp.__file__).with_name("_core.pyi").read_text())
    classes = [node for node in stub.body if isinstance(node, ast.ClassDef)]
    owners = [(stub, offramp._core)] + [
        (node, getattr(offramp._core, node.name)) for node in classes
    ]
    for node, owner in owners:
        assert list_names(node) - {"__init__"} == {name for name in vars(owner) if name[:2] != "__"}


def test_report_outside_job_is_dict_and_says_that_numpy_is_not_seen():
    report = offramp.report()
    assert json.loads(json.dumps(report)) == report
    assert "does not run under Offramp" in report._repr_html_().partition("<script>")[0]


class DlpackExporter:
    """Mocks another package's tensor: it exposes only the DLPack protocol."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_dlpack_imports_host_array(stream):
    array = np.arange(6.0).reshape(2, 3).T
    np.testing.assert_array_equal(
        stream.download(stream.upload(DlpackExporter(array))).wait(), array
    )


def test_dlpack_exports_gpu_array(mock_cuda):
    script = """if True:
        import ctypes as c, numpy, offramp
        array = offramp.device("cuda:1").stream().upload(numpy.ones((2, 3), "c8", "F"))
        capsule = array.__dlpack__(stream=None)
        c.pythonapi.PyCapsule_GetPointer.restype = c.c_void_p
        tensor = c.pythonapi.PyCapsule_GetPointer(c.py_object(capsule), b"dltensor")
        read = lambda kind, count, address: (kind * count).from_address(address)[:]
        shape, strides = (read(c.c_int64, 2, ptr) for ptr in read(c.c_size_t, 2, tensor + 24))
        print(read(c.c_int32, 3, tensor + 8), read(c.c_uint8, 2, tensor + 20), shape, strides)"""
    completed = run_command([sys.executable, "-c", script])
    assert completed.stdout == "[2, 1, 2] [5, 64] [2, 3] [1, 2]\n", completed.stderr


def test_wheel_installs_command_and_module_in_clean_venv():
    venv.create("clean", with_pip=True)
    subprocess.run(["clean/bin/pip", "install", "-q", *(BUILD / "dist").glob("*.whl")], check=True)
    script = """if True:
        import numpy, offramp
        array = numpy.ones((99, 99)) @ numpy.ones((99, 99))
        stream = offramp.device("cpu").stream()
        on_device = stream.upload(array)
        result = stream.download(on_device).wait()
        print(result.sum())"""
    options = ["--offload", "always", "--device", "cpu", "--report", "report.json"]
    completed = run_command(
        ["clean/bin/offramp", "run", *options, "--", "clean/bin/python", "-c", script]
    )
    assert completed.stdout == f"{99.0**3}\n", completed.stderr
    assert [(row["name"], row["offloaded"]) for row in read_report()["routines"]] == [("dgemm", 1)]
    assert {"py.typed", "_core.pyi"} <= {
        path.name for path in Path("clean").glob("lib/*/*/offramp/*")
    }

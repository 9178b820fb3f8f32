"""numpy.fft and scipy.fft under `offramp run`."""

import sys

import pytest
from harness import CLIENTS, DEBIAN_PYTHON, run_command, run_job

PYTHONS = pytest.mark.parametrize("python", [sys.executable, DEBIAN_PYTHON], ids=["new", "debian"])


def run_script(script, *options, **settings):
    return run_job([sys.executable, "-c", script], *options, **settings)


@PYTHONS
@pytest.mark.parametrize("library", ["numpy", "scipy"])
def test_random_calls_match_originals(python, library, device):
    job = run_job([python, CLIENTS / "random_array_ffts.py", library, 300], device=device)
    assert job.count_offloaded("fft") == int(job.stdout)


@pytest.mark.parametrize(
    "modules",
    [
        ["numpy.fft.tests"],
        [f"scipy.fft.tests.test_{name}" for name in ("basic", "backend", "multithreading")],
    ],
    ids=["numpy", "scipy"],
)
def test_library_passes_its_own_tests(modules):
    arguments = ["-q", "-p", "no:cacheprovider", "-m", "not slow", "--pyargs"]
    job = run_job([sys.executable, "-m", "pytest", *arguments, *modules])
    row = job.get_routine("fft")
    assert row["offloaded"] > 0.7 * row["calls"] > 1000
    assert row["stayed"].keys() == {"unsupported"}


UNSUPPORTED_CALLS = """
import warnings, numpy as np, scipy.fft
a = np.arange(24.0).reshape(4, 6)
records = np.ones(8, "D,i1")["f0"]
calls = [
    "fft(a, 0)", "fft(a, -1)", "fft(a, 2.0)", "fft(a, True)", "fft(a, axis=2)", "fft(a, norm='x')",
    "fft(a, unknown=1)", "fft()", "fft(a[:0], axis=0)", "fft(a[0, 0])", "fft(a.astype('O'))",
    "fft(a.astype('g'))", "fft([1, 2])", "fft(np.ma.array(a))", "fft(records)", "rfft(a + 1j)",
    "irfft(a[:, :1])", "rfft(a, 1)", "fftn(a, axes=(0, 0))", "fftn(a, axes=())",
    "fftn(a, (3,), (0, 1))", "fftn(a, (None, 3), (0, 1))",
    "fft(a, out=np.empty((4, 5), 'D'))", "fft(a, out=np.empty((4, 6)))",
    "fft(a, workers=0)", "fft(a, workers=-10**6)", "fft(a, plan=1)", "fft(a * np.inf)",
    "fft(np.full(8, 1e308))", "fft(np.full(8, 1e38, 'F'))",
]
for module, extra in [(np.fft, ["rfftn(a, (3, 3))"]), (scipy.fft, [])]:
    for call in calls + extra:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                result = eval(call, vars(module) | globals())
            except Exception as error:
                result = error
        print(call, repr(result), [(str(w.message), w.filename, w.lineno) for w in caught])
"""


def test_other_calls_have_original_results_exceptions_and_warnings():
    plain = run_command([sys.executable, "-c", UNSUPPORTED_CALLS])
    job = run_script(UNSUPPORTED_CALLS)
    assert plain.returncode == 0
    assert "overflow" in plain.stdout
    assert "Deprecated" in plain.stdout
    assert job.stdout == plain.stdout


@PYTHONS
def test_functions_keep_their_identity_and_protocols(python):
    script = """
from numpy.fft import fft
import inspect, pickle, numpy as np, scipy.fft, scipy.signal
class Overriding:
    def __array_function__(self, function, *_):
        return function
assert fft(Overriding()) is fft is np.fft.fft is pickle.loads(pickle.dumps(fft))
assert inspect.signature(fft).parameters["axis"].default == -1 and "Fourier" in fft.__doc__
assert type(np.fft.__spec__.loader).__name__ == "SourceFileLoader"
class Backend:
    __ua_domain__ = "numpy.scipy.fft"
    __ua_function__ = staticmethod(lambda *_: "backend")
with scipy.fft.set_backend(Backend):
    assert scipy.fft.fft(np.ones(8)) == "backend"
assert fft(a=np.ones(8))[0] == 8
assert np.allclose(scipy.signal.fftconvolve(np.ones(3), np.ones(2)), [1, 2, 2, 1])
"""
    assert run_job([python, "-I", "-c", script]).count_offloaded("fft") == 4


def test_small_calls_are_counted_and_large_ones_go_to_gpu(mock_cuda):
    script = """
import numpy as np, scipy.fft
for module in [np.fft, scipy.fft] * 7000:
    module.fft(np.ones(8))
for module in [np.fft] * 8 + [scipy.fft, np.fft]:
    module.fft(np.ones(4, complex), 1 << 22)
"""
    row = run_script(script, device="cuda", offload="auto").get_routine("fft")
    assert (row["calls"], row["stayed"].pop("too_small")) == (14010, 14000)
    assert row["stayed"].keys() == {"device_starting"}
    assert row["offloaded"] >= 2


def test_host_finishes_call_after_device_fault(mock_cuda):
    script = """
import numpy as np, scipy.fft
a = np.random.default_rng(0).normal(size=(64, 64)) + 0j
expected = np.fft._pocketfft.ifft2(a)
assert np.allclose(scipy.fft.ifft2(a, overwrite_x=True), expected)
"""
    job = run_script(script, device="cuda", env={"CUDA_MOCK_FAULT_AT": "1"})
    assert job.get_routine("fft")["fallbacks"] == 1


def test_recurring_input_is_converted_for_each_call(mock_cuda):
    script = """
import numpy as np
a = np.random.default_rng(0).normal(size=1 << 17) + 1j
for _ in range(4):
    for array in [a, a.real, a[:-9]]:
        assert np.allclose(np.fft.fft(array, a.size), np.fft._pocketfft.fft(array, a.size))
"""
    job = run_script(script, device="cuda")
    assert job.count_offloaded("fft") == 12
    assert sum(job.report["devices"][0]["bytes_reused"].values()) > 0

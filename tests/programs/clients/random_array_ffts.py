"""Compares seeded random calls of numpy.fft or scipy.fft with the originals: LIBRARY COUNT."""

import sys

import numpy as np
import scipy.fft
from numpy.fft import _pocketfft as original_numpy_fft

library, call_count = sys.argv[1], int(sys.argv[2])
generator = np.random.default_rng(1)
IS_NUMPY_2 = not np.__version__.startswith("1.")
REAL_TYPES = ["?", "i1", "u2", ">i4", "i8", "u8", "e", "f", ">f", "d", ">d"]
COMPLEX_TYPES = ["F", "D", "D", ">D"]


def choose(values):
    return values[generator.integers(len(values))]


def make_array(shape, dtype):
    """Returns a view with permuted, reversed and gapped strides, or a contiguous array."""
    is_plain = choose([True, False])
    order = np.arange(len(shape)) if is_plain else generator.permutation(len(shape))
    steps = [1 if is_plain else choose([1, 1, -1, 2]) for _ in shape]
    base_shape = [shape[axis] * abs(steps[index]) for index, axis in enumerate(order)]
    values = 10 * generator.random(base_shape) + 1j * generator.normal(size=base_shape)
    base = (values if np.dtype(dtype).kind == "c" else values.real.round()).astype(dtype)
    return base[tuple(slice(None, None, step) for step in steps)].transpose(np.argsort(order))


def make_call():
    stem = choose(["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
    suffix = "" if "h" in stem and library == "numpy" else choose(["", "2", "n"])
    rank = {"": 1, "2": 2, "n": choose([1, 2, 3, 3, 4, 5])}[suffix]
    shape = [choose([3, 4, 7, 10]) for _ in range(min(rank + choose([0, 1, 2]), 5))]
    if len(shape) < 4:
        shape[0] = choose([5, 64, 300])
    types = REAL_TYPES if stem in ("rfft", "ihfft") else REAL_TYPES + 3 * COMPLEX_TYPES
    if library == "scipy" and rank > 3 and stem in ("fft", "ifft"):
        types = COMPLEX_TYPES
    if stem in ("irfft", "hfft"):
        types = [dtype for dtype in types if dtype != "e"]
    array = make_array(shape, choose(types))

    axes = [
        int(axis) - choose([0, len(shape)]) for axis in generator.permutation(len(shape))[:rank]
    ]
    lengths = choose([None, [shape[axis] + choose([-1, 0, 0, 3]) for axis in axes]])
    options = {"norm": choose([None, "backward", "ortho", "forward"])}
    if suffix:
        options |= {"s": lengths, "axes": axes}
    else:
        options |= {"n": lengths and lengths[0], "axis": axes[0]}
    if library == "scipy":
        options |= {"workers": choose([None, 2, -1]), "overwrite_x": choose([True, False, False])}
    return stem + suffix, array, options, rank


def call_scipy(name, array, options):
    with scipy.fft.set_backend("scipy", only=True):
        return getattr(scipy.fft, name)(array, **options | {"overwrite_x": False})


def call_original(name, array, options):
    if library == "numpy":
        return getattr(original_numpy_fft, name)(array, **options)
    return call_scipy(name, array, options)


module = np.fft if library == "numpy" else scipy.fft
transform_count = 0
for _ in range(call_count):
    name, array, options, rank = make_call()
    description = (name, array.dtype, array.shape, array.strides, options)
    saved_input = array.copy()
    expected = call_original(name, array, options)
    exact = call_scipy(name, array.astype("G" if array.dtype.kind == "c" else "g"), options)
    has_output = library == "numpy" and IS_NUMPY_2 and rank <= 3 and options.get("s") is None
    if has_output and name not in ("hfft", "ifft2", "irfft2") and choose([True, False]):
        options["out"] = make_array(expected.shape, expected.dtype)

    actual = getattr(module, name)(array, **options)
    transform_count += 1 if rank <= 3 else 2
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), description
    if "out" in options:
        assert actual is options["out"]
    elif not options.get("overwrite_x"):
        has_same_layout = array.dtype.isnative if library == "scipy" else IS_NUMPY_2 or rank <= 3
        assert actual.strides == expected.strides or not has_same_layout, description
        assert np.array_equal(array, saved_input), description
    error, original_error = (np.linalg.norm((x - exact).ravel()) for x in (actual, expected))
    rounding_error = np.finfo(expected.dtype).eps * np.linalg.norm(exact.ravel())
    assert error <= 2 * max(original_error, rounding_error), (description, error, original_error)
print(transform_count)

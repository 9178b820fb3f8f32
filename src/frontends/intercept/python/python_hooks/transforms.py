"""Describes a call of numpy.fft or scipy.fft as the transform that transform_reader.cpp reads.

A call that would raise or warn gets no description, and so goes to the original.
"""

from __future__ import annotations

import functools
import inspect
import math
import operator
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

FORWARD, BACKWARD, REAL_TO_COMPLEX, COMPLEX_TO_REAL = range(4)  # as FftKind
MAX_RANK = 3
MAX_POINT_COUNT = 2**31 - 1
NUMPY_VERSION = tuple(int(part) for part in np.__version__.split(".")[:2])
IS_NUMPY_1 = NUMPY_VERSION < (2, 0)

# By the name's stem: the kind, and whether it is normalized as an inverse.
STEMS = {
    "fft": (FORWARD, False),
    "ifft": (BACKWARD, True),
    "rfft": (REAL_TO_COMPLEX, False),
    "irfft": (COMPLEX_TO_REAL, True),
    "hfft": (COMPLEX_TO_REAL, False),
    "ihfft": (REAL_TO_COMPLEX, True),
}
PARAMETER_NAMES = {"a", "x", "n", "s", "axis", "axes", "norm", "out", "overwrite_x", "workers"}

# The host's time on one thread, relative to FFTW's with FFTW_ESTIMATE. These err on the low side.
NUMPY_RELATIVE_TIME = 1.2
SCIPY_RELATIVE_TIME = 0.9
SCIPY_REAL_INPUT_RELATIVE_TIME = 0.6

get_signature = functools.lru_cache(maxsize=None)(inspect.signature)


class UnsupportedCallError(Exception):
    pass


def require(condition: object) -> None:
    if not condition:
        raise UnsupportedCallError


def read_integers(values: Any) -> list[int]:
    require(isinstance(values, (tuple, list, range, np.ndarray)))
    require(not any(isinstance(value, bool) for value in values))
    return [operator.index(value) for value in values]


class Call:
    """The arguments in a form that is the same for all functions of both libraries."""

    def __init__(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> None:
        bound = get_signature(function).bind(*args, **(kwargs or {}))
        require(
            all(bound.arguments[name] is None for name in bound.arguments.keys() - PARAMETER_NAMES)
        )
        bound.apply_defaults()
        self.arguments = arguments = bound.arguments
        self.name: str = function.__name__
        self.stem = self.name.rstrip("2n")
        self.kind, is_inverse = STEMS[self.stem]

        self.array = array = bound.args[0]
        require(type(array) in (np.ndarray, np.memmap) and array.size > 0)
        require(array.dtype.char in "?bBhHiIlLqQefdFD")
        self.is_input_real = array.dtype.kind != "c"
        require(self.is_input_real or self.kind != REAL_TO_COMPLEX)

        lengths, axes = arguments.get("s"), arguments.get("axes")
        if "axis" in arguments:
            lengths, axes = (
                None if arguments["n"] is None else [arguments["n"]],
                [arguments["axis"]],
            )
            require(lengths != [-1])
        elif axes is None:
            axes = range(-(array.ndim if lengths is None else len(lengths)), 0)
        axes = read_integers(axes)
        require(all(-array.ndim <= axis < array.ndim for axis in axes))
        self.axes: list[int] = [axis % array.ndim for axis in axes]
        require(len(set(self.axes)) == len(axes) > 0)
        self.lengths: list[int] = [array.shape[axis] for axis in axes]
        if lengths is not None:
            lengths = read_integers(lengths)
            require(len(lengths) == len(axes) and not (IS_NUMPY_1 and -1 in lengths))
            self.lengths = [
                lengths[i] if lengths[i] != -1 else self.lengths[i] for i in range(len(axes))
            ]
        elif self.kind == COMPLEX_TO_REAL:
            self.lengths[-1] = 2 * (self.lengths[-1] - 1)
        point_count = math.prod(self.lengths)
        require(min(self.lengths) > 0 and 1 < point_count <= MAX_POINT_COUNT)
        require(self.lengths[-1] > 1 or self.kind < REAL_TO_COMPLEX)

        norm = "backward" if arguments["norm"] is None else arguments["norm"]
        require(isinstance(norm, str) and norm in ("backward", "ortho", "forward"))
        is_divided = (norm == "backward") == is_inverse
        self.scale = point_count**-0.5 if norm == "ortho" else 1 / point_count if is_divided else 1

    def get_shape(self, is_input: bool) -> tuple[int, ...]:
        """Returns the shape of the output, or of the input once it is padded or truncated."""
        shape = list(self.array.shape)
        for index, axis in enumerate(self.axes):
            shape[axis] = self.lengths[index]
        if self.kind == (COMPLEX_TO_REAL if is_input else REAL_TO_COMPLEX):
            shape[self.axes[-1]] = self.lengths[-1] // 2 + 1
        return tuple(shape)

    def get_output_type(self, keeps_single: bool) -> np.dtype[Any]:
        code = "f" if keeps_single and self.array.dtype.char in "efF" else "d"
        return np.dtype(code if self.kind == COMPLEX_TO_REAL else code.upper())

    def split(self, module: Any, **options: Any) -> Callable[[], Any]:
        """Returns a function that makes two calls of lower rank, in the original's order."""
        complex_name = "ifftn" if STEMS[self.stem][1] else "fftn"
        steps = [(f"{self.stem}n", slice(-MAX_RANK, None)), (complex_name, slice(-MAX_RANK))]

        def run_steps() -> Any:
            array = self.array
            for name, part in steps[:: -1 if self.kind == COMPLEX_TO_REAL else 1]:
                function, norm = getattr(module, name), self.arguments["norm"]
                array = function(array, self.lengths[part], self.axes[part], norm, **options)
            return array

        return run_steps

    def describe_array(self, array: Any, is_input: bool) -> tuple[Any, ...]:
        dtype = array.dtype
        component_count = 2 if dtype.kind == "c" else 1
        return (
            array.__array_interface__["data"][0],
            {"c": "f", "b": "u"}.get(dtype.kind, dtype.kind),
            dtype.itemsize // component_count,
            component_count,
            not dtype.isnative,
            self.stem == ("hfft" if is_input else "ihfft"),
            1 if is_input else self.scale,
        )

    def describe(
        self, output: Any, is_double: bool, thread_count: int, relative_time: float
    ) -> tuple[Any, ...]:
        array = self.array
        require(
            all(stride % each.itemsize == 0 for each in (array, output) for stride in each.strides)
        )
        sizes = {
            **dict(enumerate(array.shape)),
            **{axis: self.lengths[i] for i, axis in enumerate(self.axes)},
        }
        padded_shape = self.get_shape(is_input=True)

        def describe_axes(axes: list[int]) -> tuple[tuple[int, ...], ...]:
            return tuple(
                (
                    sizes[axis],
                    array.strides[axis] // array.itemsize,
                    output.strides[axis] // output.itemsize,
                    max(0, padded_shape[axis] - array.shape[axis]),
                )
                for axis in axes
                if sizes[axis] > 1
            )

        # The order of the transformed axes affects rounding, so it must not depend on the strides.
        is_real = self.kind >= REAL_TO_COMPLEX
        axes = [*sorted(self.axes[:-1]), self.axes[-1]] if is_real else sorted(self.axes)
        loops = [axis for axis in range(array.ndim) if axis not in axes]
        loops.sort(key=lambda axis: -abs(array.strides[axis]))
        return (
            output,
            self.kind,
            is_double,
            self.describe_array(array, is_input=True),
            self.describe_array(output, is_input=False),
            describe_axes(axes),
            describe_axes(loops),
            thread_count,
            relative_time,
        )


def describe_if_supported(describe: Callable[[Call], Any]) -> Callable[..., Any]:
    def describe_call(function: Any, args: tuple[Any, ...], kwargs: Any = None) -> Any:
        try:
            return describe(Call(function, args, kwargs))
        except (UnsupportedCallError, TypeError, ValueError, OverflowError, MemoryError):
            return None

    return describe_call


def make_numpy_output(call: Call) -> Any:
    shape, dtype = call.get_shape(is_input=False), call.get_output_type(keeps_single=not IS_NUMPY_1)
    output = call.arguments.get("out")
    if output is not None:
        # Earlier versions ignore `out` in these, and reject it where steps need other shapes.
        require(NUMPY_VERSION >= (2, 5) or call.name not in ("hfft", "ifft2", "irfft2"))
        is_resized = any(shape[axis] != call.array.shape[axis] for axis in call.axes[:-1])
        require(NUMPY_VERSION >= (2, 6) or call.kind == COMPLEX_TO_REAL or not is_resized)
        require(type(output) is np.ndarray and output.flags.writeable)
        require((output.shape, output.dtype) == (shape, dtype) and 0 not in output.strides)
        return output
    if not IS_NUMPY_1:
        return np.empty_like(call.array, dtype, shape=shape, subok=False)
    # The axis that is transformed last is contiguous.
    axis = call.axes[{COMPLEX_TO_REAL: -1, REAL_TO_COMPLEX: len(call.axes) - 2}.get(call.kind, 0)]
    swapped_shape = list(shape)
    swapped_shape[axis], swapped_shape[-1] = shape[-1], shape[axis]
    return np.empty(swapped_shape, dtype).swapaxes(axis, -1)


@describe_if_supported
def describe_numpy_call(call: Call) -> Any:
    if not IS_NUMPY_1:
        require(call.arguments.get("s") is None or call.arguments["axes"] is not None)  # it warns
        require(np.geterr()["under"] == "ignore")
        require(call.array.dtype.char != "e" or call.kind != COMPLEX_TO_REAL)  # a float16 result
    if len(call.axes) > MAX_RANK:
        require(call.arguments.get("out") is None)
        return call.split(np.fft)
    output = make_numpy_output(call)
    # For these, numpy computes in double precision and rounds the result.
    is_widened = call.scale == 1 or (call.is_input_real and call.kind != REAL_TO_COMPLEX)
    return call.describe(output, is_widened or output.dtype.char in "dD", 1, NUMPY_RELATIVE_TIME)


@describe_if_supported
def describe_scipy_call(call: Call) -> Any:
    scipy_fft = sys.modules["scipy.fft"]
    workers = call.arguments["workers"]
    thread_count = scipy_fft.get_workers() if workers is None else operator.index(workers)
    if thread_count < 0:
        thread_count += 1 + (os.cpu_count() or 1)
    require(0 < thread_count < 2**31)
    is_halved = call.is_input_real and call.kind < REAL_TO_COMPLEX  # scipy uses a real transform
    if len(call.axes) > MAX_RANK:
        require(not is_halved)
        return call.split(scipy_fft, workers=workers)

    array, shape = call.array, call.get_shape(is_input=False)
    dtype = call.get_output_type(keeps_single=True)
    is_in_place = call.arguments["overwrite_x"] and call.kind < REAL_TO_COMPLEX
    if is_in_place and (array.shape, array.dtype) == (shape, dtype):
        require(array.flags.writeable)
        output = array.view(np.ndarray)
    else:
        output = np.empty(shape, dtype)
    relative_time = SCIPY_REAL_INPUT_RELATIVE_TIME if is_halved else SCIPY_RELATIVE_TIME
    return call.describe(output, dtype.char in "dD", thread_count, relative_time)

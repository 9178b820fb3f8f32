"""Pending downloads and kernel results."""

from __future__ import annotations

from typing import Any

import numpy as np
import numpy.typing as npt

import offramp
from offramp import _core
from offramp._array import Array
from offramp._errors import ArgumentError
from offramp._layout import HostArray, get_dtype


class Download:
    """A pending transfer, returned by `Stream.download`."""

    def __init__(self, event: _core.Event, result_buffer: HostArray, target: HostArray) -> None:
        self.event = event
        self._result_buffer = result_buffer
        self._target = target

    def done(self) -> bool:
        """Does not block. Call `wait` before you use the array."""
        return self.event.done()

    def wait(self, timeout: float | None = None) -> HostArray:
        """Returns the array. Raises TimeoutError after `timeout` seconds."""
        self.event.wait(timeout)
        if self._result_buffer is not self._target:
            self._target[...] = self._result_buffer
            self._result_buffer = self._target
        return self._target


class Result:
    """The output of a kernel's Result parameter. For a structure, pass its `dtype`."""

    def __init__(
        self, device: offramp.Device, event: _core.Event, handle: _core.Result, dtype: np.dtype[Any]
    ) -> None:
        self.event = event
        self._device = device
        self._handle = handle
        self._dtype = dtype

    def done(self) -> bool:
        return self.event.done()

    def wait(
        self, timeout: float | None = None, *, dtype: npt.DTypeLike | None = None
    ) -> HostArray:
        """Returns a numpy array of the length that the kernel chose."""
        array = np.empty(*self._wait_for_shape_and_dtype(timeout, dtype))
        self._handle.read(array.ctypes.data, array.nbytes)
        return array

    def on_device(
        self, timeout: float | None = None, *, dtype: npt.DTypeLike | None = None
    ) -> Array:
        """Like `wait`, but returns an Array on the device without downloading it."""
        size, element_type = self._wait_for_shape_and_dtype(timeout, dtype)
        return Array(self._device, (size,), element_type, memory=self._handle)

    def _wait_for_shape_and_dtype(
        self, timeout: float | None, dtype: npt.DTypeLike | None
    ) -> tuple[int, np.dtype[Any]]:
        requested = self._dtype if dtype is None else np.dtype(dtype)
        is_structure = self._dtype.kind == "V" and requested.itemsize == self._dtype.itemsize
        if requested.hasobject or (requested != self._dtype and not is_structure):
            raise ArgumentError(f"the result's elements are {self._dtype}, not {requested}")
        self.event.wait(timeout)
        return self._handle.size() // requested.itemsize, requested


def wrap_results(
    stream: offramp.Stream, event: _core.Event, entries: list[tuple[_core.Result, int, int]]
) -> Result | tuple[Result, ...]:
    results = tuple(
        Result(stream.device, event, handle, get_dtype(code, size))
        for handle, code, size in entries
    )
    return results[0] if len(results) == 1 else results

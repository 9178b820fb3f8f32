"""Ordered, asynchronous work on one device."""

from typing import Any

import numpy as np
import numpy.typing as npt

import offramp
from offramp import _arguments, _core
from offramp._array import Array
from offramp._errors import ArgumentError
from offramp._layout import CopyLayout, HostArray, get_copy_layout, get_order
from offramp._matrices import get_blas_prefix, multiply_matrices
from offramp._results import Download, Result

# From offramp_fft_kind.
FORWARD, BACKWARD, REAL_TO_COMPLEX, COMPLEX_TO_REAL = range(4)


class Stream(_core.Stream):
    """Its methods queue work, and keep their arrays alive until it is done."""

    def __init__(self, device: "offramp.Device") -> None:
        super().__init__(device)
        self.device = device

    def upload(self, source: npt.ArrayLike, into: Array | None = None) -> Array:
        """Do not modify `source` until the returned array's `event` completes."""
        is_foreign = hasattr(source, "__dlpack__") and not isinstance(source, np.ndarray)
        array = np.from_dlpack(source) if is_foreign else np.asarray(source)  # type: ignore[arg-type]
        if into is None:
            into = Array(self.device, array.shape, array.dtype, get_order(array))
        check_same_shape_and_dtype(array, into)
        layout = get_copy_layout(array, into.order)
        if layout is None:
            array, layout = array.copy(into.order), CopyLayout(array.nbytes)
        self._copy((into, 0, 0), get_host_endpoint(array, layout), *layout[:3], (array, into))
        return into

    def download(self, source: Array, out: HostArray | None = None) -> Download:
        if out is None:
            out = np.empty(source.shape, source.dtype, source.order)
        check_same_shape_and_dtype(source, out)
        if not out.flags.writeable:
            raise ArgumentError(f"out (shape {out.shape}) is read-only")
        result_buffer, layout = out, get_copy_layout(out, source.order)
        if layout is None:
            result_buffer, layout = np.empty_like(out, order=source.order), CopyLayout(out.nbytes)
        event = self._copy(
            get_host_endpoint(result_buffer, layout),
            (source, 0, 0),
            *layout[:3],
            (result_buffer, source),
        )
        return Download(event, result_buffer, out)

    def copy(self, source: Array, into: Array | None = None) -> Array:
        """Copies between any two devices. By default `into` is allocated on this device."""
        if into is None:
            into = Array(self.device, source.shape, source.dtype, source.order)
        check_same_shape_and_dtype(source, into)
        if source.order != into.order and sum(size > 1 for size in source.shape) > 1:
            raise ArgumentError(f"cannot copy from order={source.order!r} to order={into.order!r}")
        self._copy((into, 0, 0), (source, 0, 0), source.nbytes, 1, 1, (source, into))
        return into

    def after(self, work: _core.Event | Array | Download | Result) -> None:
        """Later work on this stream starts after `work`, which may belong to any device."""
        self._after(work if isinstance(work, _core.Event) else work.event)

    def call(self, routine: str, /, *arguments: object) -> _core.Event:
        """Queues a BLAS or LAPACK routine, with Fortran's arguments but no workspace."""
        for position, argument in enumerate(arguments, start=1):
            if is_row_major(argument.array if isinstance(argument, _arguments.out) else argument):
                raise ArgumentError(
                    f"argument {position} of {routine} is a matrix in C order, which would be read "
                    "as its transpose; use numpy.asfortranarray or order='F'"
                )
        return super().call(routine, *arguments)

    def matmul(self, a: Array, b: Array) -> Array:
        """`a @ b` for two matrices, in either order."""
        if len(a.shape) != 2 or len(b.shape) != 2 or a.shape[1] != b.shape[0]:
            raise ArgumentError(f"cannot multiply matrices of shapes {a.shape} and {b.shape}")
        c = Array(self.device, (a.shape[0], b.shape[1]), a.dtype)
        multiply_matrices(self, a, b, c)
        return c

    def fft(self, x: Array, dimensions: int = 1) -> Array:
        """Over the last dimensions, as numpy's `fftn`, or `rfftn` for a real array."""
        is_real = x.dtype.kind == "f"
        shape = (*x.shape[:-1], x.shape[-1] // 2 + 1) if is_real and x.shape else x.shape
        spectrum = Array(self.device, shape, np.result_type(x.dtype, np.complex64))
        self._fft(REAL_TO_COMPLEX if is_real else FORWARD, x.shape, dimensions, x, spectrum)
        return spectrum

    def ifft(self, x: Array, dimensions: int = 1, real_size: int | None = None) -> Array:
        """As numpy's `ifftn` with `norm="forward"`, which does not scale. With the last size of a
        real result, as `irfftn`."""
        if real_size is None:
            signal = Array(self.device, x.shape, x.dtype)
        else:
            signal = Array(self.device, (*x.shape[:-1], real_size), np.empty(0, x.dtype).real.dtype)
        self._fft(
            BACKWARD if real_size is None else COMPLEX_TO_REAL, signal.shape, dimensions, x, signal
        )
        return signal

    def _fft(
        self, kind: int, shape: tuple[int, ...], dimensions: int, source: Array, target: Array
    ) -> None:
        if not 1 <= dimensions <= len(shape) or (source.order == "F" and len(shape) > 1):
            raise ArgumentError(
                f"invalid FFT: dimensions={dimensions}, shape={shape}, order={source.order!r}; "
                "expected C order and 1 <= dimensions <= len(shape)"
            )
        real_bytes = 4 if get_blas_prefix(source.dtype) in "sc" else 8
        self._transform(kind, real_bytes, shape[-dimensions:], source, target)


def is_row_major(argument: object) -> bool:
    if not isinstance(argument, Array | np.ndarray) or sum(n > 1 for n in argument.shape) < 2:
        return False
    return (argument.order if isinstance(argument, Array) else get_order(argument)) == "C"


def get_host_endpoint(array: HostArray, layout: CopyLayout) -> tuple[int, int, int]:
    return array.ctypes.data, layout.line_pitch, layout.plane_pitch


def check_same_shape_and_dtype(source: Any, target: Any) -> None:
    if (source.shape, source.dtype) != (target.shape, target.dtype):
        raise ArgumentError(
            f"cannot copy {source.shape} of {source.dtype} to {target.shape} of {target.dtype}"
        )

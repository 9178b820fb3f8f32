"""Arrays in a device's memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import numpy.typing as npt

import offramp  # its modules import this one, so their names are resolved at each call
from offramp import _core
from offramp._layout import HostArray, Order, get_type_code

DLPACK_CUDA = 2
DLPACK_KINDS = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}


class Array(_core.Buffer):
    """Dense, in C or Fortran order. Its memory is reused after the work that uses it completes.

    Create one with `asarray`, `Stream.upload` or `Device.empty`.
    """

    device: offramp.Device
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    order: Order
    nbytes: int

    def __init__(
        self,
        device: offramp.Device,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        order: Order = "C",
        memory: Array | _core.Result | None = None,
        offset: int = 0,
    ) -> None:
        """Allocates, or uses `memory`: a kernel's result, or an array from `offset` bytes on."""
        self.device, self.shape, self.dtype, self.order = device, shape, dtype, order
        self.nbytes = nbytes = math.prod(shape) * dtype.itemsize
        if memory is None:
            super().__init__(device, nbytes, get_type_code(dtype))
        elif isinstance(memory, Array):
            super().__init__(memory, offset=offset, nbytes=nbytes)
        else:
            super().__init__(memory, None, get_type_code(dtype))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> Array:
        """A view with the axes reversed, which shares this array's memory."""
        if len(self.shape) < 2:
            return self
        return self._make_view(self.shape[::-1], "F" if self.order == "C" else "C")

    def _make_view(self, shape: tuple[int, ...], order: Order = "C", start: int = 0) -> Array:
        """`start` counts elements."""
        return Array(self.device, shape, self.dtype, order, self, start * self.dtype.itemsize)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of a 0-dimensional array")
        return self.shape[0]

    def __bool__(self) -> bool:
        return bool(self.__array__())

    def __float__(self) -> float:
        return float(self.__array__())

    def __complex__(self) -> complex:
        return complex(self.__array__())

    def __matmul__(self, other: npt.ArrayLike) -> Array:
        return offramp.linalg.matmul(self, other)

    def __rmatmul__(self, other: npt.ArrayLike) -> Array:
        return offramp.linalg.matmul(other, self)

    def __repr__(self) -> str:
        return offramp._array_repr.format_array(self)

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> HostArray:
        """Downloads a copy, after the last operation on this array completes."""
        if copy is False:
            raise ValueError(f"copy=False, but the array is on {self.device.name}")
        return np.asarray(self.device._default_stream.download(self).wait(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """Runs `matmul` on the device, and any other ufunc on downloaded copies."""
        if ufunc is np.matmul and method == "__call__" and not options:
            return offramp.linalg.matmul(*inputs)
        outputs = inputs[:1] if method == "at" else options.get("out", ())
        if any(isinstance(output, Array) for output in outputs):
            raise TypeError(f"numpy.{ufunc.__name__} cannot write to an array on a device")
        return getattr(ufunc, method)(
            *map(download_if_on_device, inputs),
            **{name: download_if_on_device(value) for name, value in options.items()},
        )

    def __array_function__(
        self,
        function: Callable[..., Any],
        types: Iterable[type],
        arguments: Iterable[Any],
        options: Mapping[str, Any],
    ) -> Any:
        """Runs the functions of `offramp.linalg` on the device, and numpy's own for the rest."""
        if function.__module__ == "numpy.linalg" and function.__name__ in offramp.linalg.__all__:
            return getattr(offramp.linalg, function.__name__)(*arguments, **options)
        return np.empty(0).__array_function__(function, [np.ndarray], arguments, options)

    def __dlpack_device__(self) -> tuple[int, int]:
        kind, ordinal = self.device.name.split(":")
        if kind != "cuda":
            raise BufferError(f"only an array on cuda can be shared, not on {kind}; download it")
        return DLPACK_CUDA, int(ordinal)

    def __dlpack__(self, *, copy: bool | None = None, **_: object) -> object:
        """Shares the memory with CuPy, PyTorch or JAX, after its last operation completes."""
        ordinal = self.__dlpack_device__()[1]
        if copy or self.dtype.kind not in DLPACK_KINDS:
            raise BufferError(
                f"DLPack requires a numeric dtype and no copy: dtype={self.dtype}, copy={copy}"
            )
        self.event.wait()
        axes = range(len(self.shape))
        strides = [
            math.prod(self.shape[i + 1 :] if self.order == "C" else self.shape[:i]) for i in axes
        ]
        return self._to_dlpack(
            self.shape, strides, DLPACK_KINDS[self.dtype.kind], 8 * self.dtype.itemsize, ordinal
        )


def download_if_on_device(value: object) -> object:
    return value.__array__() if isinstance(value, Array) else value

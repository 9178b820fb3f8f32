"""Converts numpy dtypes and strides for the C interface."""

from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
import numpy.typing as npt

HostArray = npt.NDArray[Any]
Order = Literal["C", "F"]


@cache
def get_type_code(dtype: np.dtype[Any]) -> int:
    """Returns the OFFRAMP_TYPE code of `dtype`."""
    if dtype.hasobject or not dtype.isnative:
        raise TypeError(f"a device cannot hold {dtype!r}; convert it with astype")
    return ord(dtype.kind) + 256 * dtype.itemsize if dtype.kind in "iufcb" else 0


def get_dtype(code: int, itemsize: int) -> np.dtype[Any]:
    return np.dtype(f"{chr(code % 256) if code else 'V'}{itemsize}")


def get_order(array: HostArray) -> Order:
    """Returns the memory order that best matches the strides of `array`."""
    if array.flags.c_contiguous:
        return "C"
    strides = [
        abs(stride) for size, stride in zip(array.shape, array.strides, strict=True) if size > 1
    ]
    return "F" if len(strides) > 1 and strides[0] < strides[-1] else "C"


class CopyLayout(NamedTuple):
    """Planes of lines of contiguous bytes."""

    line_bytes: int
    lines: int = 1
    planes: int = 1
    line_pitch: int = 0
    plane_pitch: int = 0


def get_copy_layout(array: HostArray, order: Order) -> CopyLayout | None:
    """Returns None if no single transfer can copy the elements in `order`."""
    if array.flags[order]:
        return CopyLayout(array.nbytes)
    counts, pitches = [array.itemsize], [1]
    dimensions = list(zip(array.shape, array.strides, strict=True))
    for size, stride in dimensions if order == "F" else reversed(dimensions):
        if size == 1:
            continue
        if stride == counts[-1] * pitches[-1]:
            counts[-1] *= size
        elif len(counts) < 3 and stride > sum(
            (n - 1) * p for n, p in zip(counts, pitches, strict=True)
        ):
            counts.append(size)
            pitches.append(stride)
        else:
            return None
    counts += [1, 1]
    pitches += [0, 0]
    return CopyLayout(counts[0], counts[1], counts[2], pitches[1], pitches[2])

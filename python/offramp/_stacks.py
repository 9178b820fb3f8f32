"""Prepares the operands of `linalg`, and applies a routine to each matrix of a stack."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from offramp._array import Array
from offramp._device import Device, asarray
from offramp._errors import ArgumentError
from offramp._layout import HostArray
from offramp._matrices import assign_matrix

Operand = Array | HostArray
Shape = tuple[int, ...]


def as_operand(value: npt.ArrayLike) -> Operand:
    return value if isinstance(value, Array) else np.asarray(value)


def move_to_device(dtype: np.dtype[Any], *operands: Operand) -> list[Array]:
    """Returns the operands with `dtype`, on the device of those that have one. Stacks are in C
    order, in which each matrix is contiguous."""
    device: Device | None = None
    for operand in operands:
        if not isinstance(operand, Array):
            continue
        device = device or operand.device
        if operand.device.name != device.name:
            raise ArgumentError(
                f"the operands are on {device.name} and {operand.device.name}; move one with "
                "offramp.asarray(x, device=...)"
            )
    arrays = []
    for operand in operands:
        arrays.append(
            asarray(operand, dtype, "C" if len(operand.shape) > 2 else None, device=device)
        )
        device = arrays[0].device
    return arrays


def split_stack(stack: Array, ndim: int, batch_shape: Shape) -> Iterator[Array]:
    """Yields views of the last `ndim` axes, with the other axes broadcast to `batch_shape`."""
    own_shape, shape = stack.shape[:-ndim], stack.shape[-ndim:]
    if not own_shape:
        return itertools.repeat(stack, math.prod(batch_shape))
    starts = math.prod(shape) * np.arange(math.prod(own_shape)).reshape(own_shape)
    return (
        stack._make_view(shape, "C", start)
        for start in np.broadcast_to(starts, batch_shape).ravel().tolist()
    )


def map_matrices(
    routine: Callable[..., Sequence[Array]],
    operands: Sequence[Array],
    result_types: Sequence[tuple[Shape, np.dtype[Any]]],
    error_message: str,
) -> Sequence[Array]:
    """Returns the stacked results of `routine(stream, info, *matrices)`, once they are complete.
    Raises LinAlgError if LAPACK's `info` is not 0. `routine` is not called on an empty matrix."""
    device = operands[0].device
    stream = device._default_stream
    is_empty = any(operand.nbytes == 0 for operand in operands)
    if all(len(operand.shape) == 2 for operand in operands) and not is_empty:
        info = np.zeros(1, np.int32)
        results = routine(stream, info, *operands)
    else:
        batch_shape = np.broadcast_shapes(*(operand.shape[:-2] for operand in operands))
        info = np.zeros((0 if is_empty else math.prod(batch_shape), 1), np.int32)
        results = [Array(device, batch_shape + shape, dtype) for shape, dtype in result_types]
        inputs = [split_stack(operand, 2, batch_shape) for operand in operands]
        outputs = [
            split_stack(result, result.ndim - len(batch_shape), batch_shape) for result in results
        ]
        for matrix_info in info:
            sources = routine(stream, matrix_info, *map(next, inputs))
            for source, output in zip(sources, outputs, strict=True):
                assign_matrix(stream, source, next(output))
    stream.finish()
    if np.count_nonzero(info):
        raise np.linalg.LinAlgError(error_message)
    return results

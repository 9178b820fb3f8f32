"""The arguments of launches and routines that _core does not convert by itself."""

import os
from dataclasses import dataclass

import numpy as np

from offramp._errors import ArgumentError
from offramp._layout import HostArray, get_type_code

# From offramp_arg_kind.
VALUE, IN, OUT, INOUT = 2, 7, 8, 9


@dataclass(frozen=True)
class out:  # lowercase because it is used like a function
    """Marks a numpy array that is only written, so it is not uploaded."""

    array: HostArray


def convert(argument: object, is_read_only: bool) -> object:
    """Returns a plain Python value, or the kind, type, address, size and owner of host memory."""
    if isinstance(argument, str | os.PathLike):
        return os.fsencode(argument)
    if argument is None:
        return 0
    if isinstance(argument, np.number | np.bool_):
        return argument.item()
    if isinstance(argument, np.void):
        value = np.array(argument)
        return VALUE, get_type_code(value.dtype), value.ctypes.data, value.nbytes, value

    array = argument.array if isinstance(argument, out) else argument
    if not isinstance(array, np.ndarray):
        raise TypeError(f"cannot pass a {type(array).__name__} to a device")
    if not array.flags.forc:
        raise ArgumentError(
            f"non-contiguous array argument (strides={array.strides}); upload it first"
        )
    kind = OUT if isinstance(argument, out) else IN if is_read_only else INOUT
    if kind == OUT and not array.flags.writeable:
        raise ArgumentError(f"the output array of shape {array.shape} is read-only")
    return (
        kind if array.flags.writeable else IN,
        get_type_code(array.dtype),
        array.ctypes.data,
        array.nbytes,
        array,
    )

"""Devices, their budget, and moving arrays to them."""

import math
import operator
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from offramp import _core
from offramp._array import Array
from offramp._errors import ArgumentError, DeviceLostError, ForkError
from offramp._layout import Order
from offramp._stream import Stream


class Budget(NamedTuple):
    """In bytes."""

    total: int  # of the physical pool
    safe: int  # currently allocatable
    held: int  # by this process
    cap: int | None


class Device(_core.Device):
    @cached_property
    def name(self) -> str:
        return self._query()[0]

    @property
    def description(self) -> str:
        return self._query()[1]

    @cached_property
    def _default_stream(self) -> Stream:
        stream = Stream(self)
        stream._is_default = True
        return stream

    @cached_property
    def _identity_by_dtype(self) -> dict[np.dtype[Any], Array]:
        return {}

    def budget(self) -> Budget:
        """Queries the current memory budget."""
        total, safe, held, cap = self._query()[2:]
        return Budget(total, safe, held, None if cap == 2**64 - 1 else cap)

    def stream(self) -> Stream:
        return Stream(self)

    def empty(
        self, shape: int | Sequence[int], dtype: npt.DTypeLike = float, order: Order = "C"
    ) -> Array:
        sizes = tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))
        nbytes = math.prod(sizes) * np.dtype(dtype).itemsize
        if min(sizes, default=0) < 0 or nbytes >= 2**63 or order not in ("C", "F"):
            raise ArgumentError(f"invalid array shape={sizes} or order={order!r}")
        return Array(self, sizes, np.dtype(dtype), order)

    def __repr__(self) -> str:
        return f"<offramp.Device {self.name}: {self.description}>"


devices_by_name: dict[str, Device] = {}


def asarray(
    a: npt.ArrayLike,
    dtype: npt.DTypeLike | None = None,
    order: Order | None = None,
    *,
    device: Device | str | None = None,
) -> Array:
    """Returns `a` on `device`: by default the one that it is on, or else the best available.

    An Array that needs no change is returned as it is. Anything else is converted on the host and
    copied, and may be modified as soon as this returns.
    """
    if device is None:
        device = a.device if isinstance(a, Array) else ""
    if isinstance(device, str):
        try:
            if device in devices_by_name:
                return asarray(a, dtype, order, device=devices_by_name[device])
        except (DeviceLostError, ForkError):
            pass  # which opening it again resolves
        devices_by_name[device] = Device(device)
        return asarray(a, dtype, order, device=devices_by_name[device])
    if not isinstance(device, Device):
        raise TypeError(f"invalid device={device!r}: expected a Device or a name such as 'cuda:0'")
    if (
        isinstance(a, Array)
        and a.device.name == device.name
        and (dtype is None or a.dtype == dtype)
        and (order is None or order == a.order)
    ):
        return a
    array = device._default_stream.upload(np.asarray(a, dtype, order))
    array.event.wait()
    return array

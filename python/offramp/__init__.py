"""Streams, arrays on a device, math routines and kernels. docs/python.md is the guide."""

import os
from typing import TYPE_CHECKING, Any

from offramp import _array_repr as _array_repr
from offramp import linalg
from offramp._arguments import out
from offramp._array import Array
from offramp._core import Event, Kernel
from offramp._device import Budget, Device, asarray
from offramp._errors import (
    ArgumentError,
    DeviceLostError,
    Error,
    ForkError,
    OutOfMemoryError,
    SystemCallError,
    UnavailableError,
    UnsupportedError,
    WorkFailedError,
)
from offramp._report import Report, read_report
from offramp._results import Download, Result
from offramp._stream import Stream

__all__ = [
    "ArgumentError",
    "Array",
    "Budget",
    "Device",
    "DeviceLostError",
    "Download",
    "Error",
    "Event",
    "ForkError",
    "Kernel",
    "OutOfMemoryError",
    "Report",
    "Result",
    "Stream",
    "SystemCallError",
    "UnavailableError",
    "UnsupportedError",
    "WorkFailedError",
    "asarray",
    "device",
    "kernel",
    "linalg",
    "out",
    "report",
]


def device(name: str = "") -> Device:
    """Opens "cpu", "cuda:1" and the like, or by default the best available device."""
    return Device(name)


def kernel(library: str | os.PathLike[str], name: str) -> Kernel:
    """Loads the OFFRAMP_KERNEL `name` from a shared library, which then stays loaded."""
    path = os.path.abspath(library) if os.path.isfile(library) else library
    return Kernel(os.fsencode(path), name)


def report() -> Report:
    """Returns the offload statistics so far, in the format of `offramp run --report`."""
    return read_report()


def load_ipython_extension(shell: Any) -> None:
    """Defines %%offramp, for `%load_ext offramp`."""
    from offramp._magic import register_magic

    register_magic(shell)


if TYPE_CHECKING:
    __version__: str
else:

    def __getattr__(name):
        """Reads the version on demand, because importlib.metadata is slow to import."""
        if name != "__version__":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib.metadata import version

        return version(__name__)

"""The package's exceptions. Each also derives from the equivalent built-in, if any."""


class Error(Exception):
    """Any failure in Offramp."""


class ArgumentError(Error, ValueError):
    """An argument is invalid, and nothing was queued."""


class UnavailableError(Error):
    """The device or library is not available."""


class OutOfMemoryError(Error, MemoryError):
    """The allocation exceeds the memory budget."""


class DeviceLostError(Error):
    """The device and its memory are lost, as after a kernel crash. Reopen the device."""


class SystemCallError(Error, OSError):
    """A system call failed."""


class UnsupportedError(Error, NotImplementedError):
    """This device cannot run that kernel or routine."""


class ForkError(Error):
    """The object belongs to the parent process."""


class WorkFailedError(Error):
    """A kernel or routine ran, and reported an error."""


# In the order of offramp_status.
BY_STATUS: list[type[Error]] = [
    Error,
    ArgumentError,
    UnavailableError,
    OutOfMemoryError,
    DeviceLostError,
    SystemCallError,
    UnsupportedError,
    ArgumentError,
    ArgumentError,
    ForkError,
    WorkFailedError,
]

"""Formats an array on a device as numpy does, and downloads only the elements that it shows."""

import math

import numpy as np

from offramp._array import Array
from offramp._errors import Error
from offramp._layout import HostArray

PREFIX = "offramp.Array("

# A transfer of this size costs about as much as an empty one.
SMALL_TRANSFER_BYTES = 16 * 1024


def format_array(array: Array) -> str:
    options = np.get_printoptions()
    is_summarized = array.size > options["threshold"]
    try:
        if not is_summarized:
            values = np.asarray(array)
        elif array.order == "C":
            values = download_edges(array, options["edgeitems"])
        else:
            values = download_edges(array.T, options["edgeitems"]).T
    except Error as error:
        return f"<offramp.Array {array.shape} of {array.dtype} on {array.device.name}: {error}>"
    text = np.array2string(
        values, separator=", ", prefix=PREFIX, suffix=",", threshold=0 if is_summarized else None
    )
    shape = f"shape={array.shape}, " if is_summarized or array.size == 0 else ""
    suffix = f"{shape}dtype={array.dtype}, device={array.device.name!r})"
    last_line = (PREFIX + text).rpartition("\n")[2]
    fits_line = len(last_line) + len(", ") + len(suffix) <= options["linewidth"]
    return PREFIX + text + (", " if fits_line else ",\n" + " " * len(PREFIX)) + suffix


def download_edges(array: Array, edge_count: int) -> HostArray:
    """Returns the first `edge_count` + 1 and last `edge_count` entries of each axis. The extra one
    makes numpy print an ellipsis in its position. `array` is in C order."""
    kept_indices = [
        [*range(edge_count + 1), *range(size - edge_count, size)]
        if size > 2 * edge_count
        else list(range(size))
        for size in array.shape
    ]
    if array.nbytes <= SMALL_TRANSFER_BYTES or math.prod(map(len, kept_indices)) == array.size:
        return np.asarray(array)[np.ix_(*kept_indices)]
    entry_shape = array.shape[1:]
    entry_size = math.prod(entry_shape)
    if entry_size * array.dtype.itemsize > SMALL_TRANSFER_BYTES or len(array) <= 2 * edge_count + 1:
        entries = [array._make_view(entry_shape, "C", i * entry_size) for i in kept_indices[0]]
        return np.stack([download_edges(entry, edge_count) for entry in entries])
    ends = [
        array._make_view((count, *entry_shape), "C", first * entry_size)
        for first, count in [(0, edge_count + 1), (len(array) - edge_count, edge_count)]
    ]
    return np.concatenate([download_edges(end, edge_count) for end in ends])

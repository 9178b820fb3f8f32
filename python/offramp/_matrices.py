"""Operations on one matrix in device memory, composed of copies and gemm, which every device has.

To BLAS and LAPACK, a matrix in C order is its transpose.
"""

import contextlib
import math
from functools import partial
from typing import Any

import numpy as np

import offramp
from offramp import _core
from offramp._array import Array
from offramp._errors import ArgumentError, UnsupportedError
from offramp._layout import Order

BLAS_PREFIXES = {"f": "s", "d": "d", "F": "c", "D": "z"}  # by dtype.char

# A transposition takes 2 * PANEL_ROWS operations for each element, and one launch for each panel.
PANEL_ROWS = 32

# Skips the check of each matrix's order in `Stream.call`.
call_routine = _core.Stream.call


def get_blas_prefix(dtype: np.dtype[Any]) -> str:
    if dtype.char not in BLAS_PREFIXES:
        raise ArgumentError(
            f"unsupported dtype {dtype}: expected float32, float64, complex64 or complex128"
        )
    return BLAS_PREFIXES[dtype.char]


def skip_elements(array: Array, count: int) -> _core.Buffer:
    """Returns a view of the memory of `array` without its first `count` elements."""
    offset = count * array.dtype.itemsize
    return _core.Buffer(array, offset=offset, nbytes=array.nbytes - offset)


def multiply_matrices(stream: "offramp.Stream", a: Array, b: Array, product: Array) -> None:
    """`product` has the elements of a @ b in C order, so this forms product' = b' a'."""
    (m, k), n = a.shape, b.shape[1]
    prefix = get_blas_prefix(a.dtype)
    if m * n * k == 0:  # an empty operand has no device address
        stream.upload(np.zeros(product.shape, product.dtype), product)
        return
    if m == 1 or n == 1:  # gemm would pack the matrix first, which takes five times as long
        matrix, vector = (a, b) if n == 1 else (b, a)
        rows, columns = matrix.shape[::-1] if matrix.order == "C" else matrix.shape
        trans = "T" if (matrix.order == "C") == (n == 1) else "N"
        arguments = trans, rows, columns, 1, matrix, rows, vector, 1, 0, product, 1
        with contextlib.suppress(UnsupportedError):  # OpenCL has only level 3
            call_routine(stream, prefix + "gemv", *arguments)
            return
    trans_b, ldb = ("N", n) if b.order == "C" else ("T", k)
    trans_a, lda = ("N", k) if a.order == "C" else ("T", m)
    call_routine(
        stream, prefix + "gemm", trans_b, trans_a, n, m, k, 1, b, ldb, a, lda, 0, product, n
    )


def copy_matrix(stream: "offramp.Stream", source: Array, order: Order) -> Array:
    target = Array(source.device, source.shape, source.dtype, order)
    assign_matrix(stream, source, target)
    return target


def assign_matrix(stream: "offramp.Stream", source: Array, target: Array) -> None:
    """Copies a matrix or a vector to one of the same shape, in either order."""
    if source.order == target.order or source.size in source.shape:
        stream._copy((target, 0, 0), (source, 0, 0), source.nbytes, 1, 1, None)
    else:
        change_order(stream, source, target)


def change_order(
    stream: "offramp.Stream", source: Array, target: Array, conjugate: bool = False
) -> None:
    """Copies `source` to `target`, which has the other order, as products of an identity matrix and
    panels of rows. That is exact, except that Inf or NaN puts NaN in other rows of its column."""
    row_count, column_count = source.shape
    identities = stream.device._identity_by_dtype
    if source.dtype not in identities:
        identities[source.dtype] = stream.upload(np.eye(PANEL_ROWS, dtype=source.dtype))
    identity = identities[source.dtype], PANEL_ROWS
    call_gemm = partial(call_routine, stream, get_blas_prefix(source.dtype) + "gemm")
    trans = "C" if conjugate else "T"
    for first in range(0, row_count, PANEL_ROWS):
        k = min(PANEL_ROWS, row_count - first)
        if source.order == "C":
            panel = skip_elements(source, first * column_count), column_count
            output = skip_elements(target, first), row_count
            call_gemm("N", trans, k, column_count, k, 1, *identity, *panel, 0, *output)
        else:
            panel = skip_elements(source, first), row_count
            output = skip_elements(target, first * column_count), column_count
            call_gemm(trans, "N", column_count, k, k, 1, *panel, *identity, 0, *output)


def clear_triangle(stream: "offramp.Stream", matrix: Array, is_upper: bool) -> None:
    """Zeroes the strictly upper or lower triangle of a square matrix, in about 2 sqrt(n) copies."""
    n, itemsize = matrix.shape[0], matrix.dtype.itemsize
    width = math.isqrt(n - 1) + 1
    zeros = stream.upload(np.zeros(n * width, matrix.dtype))
    is_above_in_memory = is_upper == (matrix.order == "F")

    def clear_block(row: int, column: int, length: int, count: int, stride: int) -> None:
        """Zeroes `count` runs down the columns in memory, above the diagonal or else mirrored
        through the matrix's center."""
        start = column * n + row
        if not is_above_in_memory:
            start = n * n - (start + (count - 1) * stride + length)
        target = skip_elements(matrix, start), stride * itemsize, 0
        stream._copy(target, (zeros, 0, 0), length * itemsize, count, 1, None)

    for first in range(width, n, width):  # the rectangle above each diagonal block
        clear_block(0, first, first, min(width, n - first), n)
    for column in range(1, width):  # one column of all diagonal blocks
        clear_block(0, column, column, len(range(column, n, width)), width * (n + 1))

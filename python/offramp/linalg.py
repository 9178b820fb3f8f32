"""The functions of `numpy.linalg` on a device, with numpy's signatures and errors.

Each takes arrays on a device or on the host, in either order, and returns arrays on the device.
"""

import math
from functools import partial
from typing import Any, Literal, NamedTuple, overload

import numpy as np
import numpy.typing as npt
from numpy.linalg import LinAlgError

from offramp._array import Array
from offramp._device import asarray
from offramp._errors import ArgumentError
from offramp._layout import HostArray
from offramp._matrices import (
    call_routine,
    change_order,
    clear_triangle,
    copy_matrix,
    get_blas_prefix,
    multiply_matrices,
)
from offramp._stacks import Operand, as_operand, map_matrices, move_to_device, split_stack
from offramp._stream import Stream

__all__ = [
    "EighResult",
    "LinAlgError",
    "SVDResult",
    "cholesky",
    "eigh",
    "eigvalsh",
    "matmul",
    "solve",
    "svd",
]


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


def matmul(x1: npt.ArrayLike, x2: npt.ArrayLike, /) -> Array:
    """Queues `x1 @ x2`, and returns without waiting for it."""
    left, right = as_operand(x1), as_operand(x2)
    a_shape, b_shape = left.shape, right.shape
    if not a_shape or not b_shape or a_shape[-1] != b_shape[-2:][0]:
        raise ArgumentError(f"cannot multiply arrays of shapes {a_shape} and {b_shape}")
    dtype = np.promote_types(left.dtype, right.dtype)
    get_blas_prefix(dtype)
    batch_shape = a_shape[:-2]
    if len(b_shape) > 2:
        batch_shape = np.broadcast_shapes(batch_shape, b_shape[:-2])
    a, b = move_to_device(dtype, left, right)
    shape = batch_shape + a_shape[-2:-1] + (b_shape[-1:] if len(b_shape) > 1 else ())
    product, stream = Array(a.device, shape, dtype), a.device._default_stream

    if len(b_shape) == 1:
        b = b._make_view((b_shape[0], 1))
    if len(a_shape) == 1 or (len(a_shape) > 2 and len(b_shape) <= 2):  # all rows form one matrix
        a = a._make_view((math.prod(a_shape[:-1]), a_shape[-1]))
    if len(b_shape) <= 2:
        multiply_matrices(stream, a, b, product)
    else:
        products = product._make_view((*batch_shape, a.shape[-2], b_shape[-1]))
        stacks = (split_stack(stack, 2, batch_shape) for stack in (a, b, products))
        for matrices in zip(*stacks, strict=True):
            multiply_matrices(stream, *matrices)
    return product


def solve(a: npt.ArrayLike, b: npt.ArrayLike) -> Array:
    """Solves `a @ x = b`. Raises LinAlgError if `a` is singular."""
    left, right = _as_square_stack(a), as_operand(b)
    n, is_vector = left.shape[-1], len(right.shape) == 1
    if right.shape[-2:][:1] != (n,):
        raise ArgumentError(
            f"a has shape {left.shape}, so b needs {n} rows, not shape {right.shape}"
        )
    dtype = np.promote_types(_get_lapack_dtype(left), _get_lapack_dtype(right))
    matrix, sides = move_to_device(dtype, left, right)
    if is_vector:
        sides = sides._make_view((n, 1))
    (x,) = map_matrices(_run_gesv, (matrix, sides), [(sides.shape[-2:], dtype)], "Singular matrix")
    return x._make_view(x.shape[:-1]) if is_vector else x


def cholesky(a: npt.ArrayLike, /, *, upper: bool = False) -> Array:
    """Returns the lower or `upper` Cholesky factor, and reads only that triangle of `a`. Raises
    LinAlgError if `a` is not positive definite."""
    matrix = _move_for_lapack(_as_square_stack(a))
    return map_matrices(
        partial(_run_potrf, is_upper=bool(upper)),
        [matrix],
        [(matrix.shape[-2:], matrix.dtype)],
        "Matrix is not positive definite",
    )[0]


def eigh(a: npt.ArrayLike, UPLO: Literal["L", "U", "l", "u"] = "L") -> EighResult:
    """Returns the ascending eigenvalues and the eigenvectors of a Hermitian matrix, of which it
    reads only the triangle `UPLO`."""
    return EighResult(*_decompose_hermitian(a, UPLO, "V"))


def eigvalsh(a: npt.ArrayLike, UPLO: Literal["L", "U", "l", "u"] = "L") -> Array:
    """Returns the eigenvalues of `eigh`."""
    return _decompose_hermitian(a, UPLO, "N")[0]


@overload
def svd(
    a: npt.ArrayLike,
    full_matrices: bool = True,
    compute_uv: Literal[True] = True,
    hermitian: bool = False,
) -> SVDResult: ...
@overload
def svd(
    a: npt.ArrayLike, full_matrices: bool, compute_uv: Literal[False], hermitian: bool = False
) -> Array: ...
@overload
def svd(
    a: npt.ArrayLike,
    full_matrices: bool = True,
    *,
    compute_uv: Literal[False],
    hermitian: bool = False,
) -> Array: ...
@overload
def svd(
    a: npt.ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> SVDResult | Array: ...
def svd(
    a: npt.ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> SVDResult | Array:
    """Returns U, the descending singular values S, and Vh; or without `compute_uv` only S."""
    if hermitian:
        return _compute_hermitian_svd(a, compute_uv)
    matrix = _move_for_lapack(_as_stack(a))
    (m, n), dtype = matrix.shape[-2:], matrix.dtype
    k = min(m, n)
    result_types = [((k,), _get_real_dtype(dtype)), ((m, m if full_matrices else k), dtype)]
    result_types.append(((n if full_matrices else k, n), dtype))
    jobz = ("A" if full_matrices else "S") if compute_uv else "N"
    message = "SVD did not converge"
    if k > 0 and not _is_finite(matrix):  # on which gesvd may never return
        raise LinAlgError(f"{message}: the array has Inf or NaN")
    values, *vectors = map_matrices(
        partial(_run_gesdd, jobz=jobz), [matrix], result_types[: 3 if compute_uv else 1], message
    )
    if k == 0:
        for stack in vectors:
            identity = np.eye(stack.shape[-2], stack.shape[-1], dtype=dtype)
            matrix.device._default_stream.upload(np.broadcast_to(identity, stack.shape), stack)
    return SVDResult(vectors[0], values, vectors[1]) if compute_uv else values


def _as_stack(value: npt.ArrayLike) -> Operand:
    operand = as_operand(value)
    if len(operand.shape) < 2:
        raise LinAlgError(
            f"{len(operand.shape)}-dimensional array given. Array must be at least two-dimensional"
        )
    return operand


def _as_square_stack(value: npt.ArrayLike) -> Operand:
    operand = _as_stack(value)
    if operand.shape[-2] != operand.shape[-1]:
        raise LinAlgError(f"Last 2 dimensions of the array must be square, not {operand.shape}")
    return operand


def _get_lapack_dtype(operand: Operand) -> np.dtype[Any]:
    if operand.dtype.char not in "fdFD" and operand.dtype.kind not in "iub":
        raise TypeError(f"array type {operand.dtype.name} is unsupported in linalg")
    return np.dtype(operand.dtype.char if operand.dtype.kind in "fc" else "d")


def _get_real_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(dtype.char.lower())


def _move_for_lapack(operand: Operand) -> Array:
    return move_to_device(_get_lapack_dtype(operand), operand)[0]


def _is_finite(stack: Array) -> bool:
    """Downloads a weighted sum of each line in memory. The weights exclude an overflow."""
    length = stack.shape[-1 if stack.order == "C" else 0]
    lines = stack._make_view((stack.size // length, length))
    return bool(np.isfinite(lines @ np.full(length, 0.5 / length, stack.dtype)).all())


def _get_stored_triangle(matrix: Array, is_upper: bool) -> str:
    return "U" if is_upper == (matrix.order == "F") else "L"


def _decompose_hermitian(a: npt.ArrayLike, uplo: str, jobz: str) -> list[Array]:
    if uplo.upper() not in ("L", "U"):
        raise ArgumentError(f"UPLO argument must be 'L' or 'U', not {uplo!r}")
    matrix = _move_for_lapack(_as_square_stack(a))
    shape = matrix.shape[-2:]
    result_types = [(shape[:1], _get_real_dtype(matrix.dtype)), (shape, matrix.dtype)]
    routine = partial(_run_syevd, jobz=jobz, is_upper=uplo.upper() == "U")
    result_count = 2 if jobz == "V" else 1
    return list(
        map_matrices(routine, [matrix], result_types[:result_count], "Eigenvalues did not converge")
    )


def _compute_hermitian_svd(a: npt.ArrayLike, compute_uv: bool) -> SVDResult | Array:
    """With a = V W V^H and a permutation P that sorts |W|: U = V P, and Vh = (V P sign(W))^H."""
    eigenvalues, *vectors = _decompose_hermitian(a, "L", "V" if compute_uv else "N")
    device, signed = eigenvalues.device, np.asarray(eigenvalues)
    indices = np.argsort(abs(signed))[..., ::-1]
    signed = np.take_along_axis(signed, indices, -1)
    values = asarray(abs(signed), device=device)
    if not compute_uv:
        return values
    permutation = np.arange(signed.shape[-1])[:, None] == indices[..., None, :]
    v = vectors[0] @ np.copysign(permutation, signed[..., None, :], dtype=signed.dtype)
    vh = Array(device, v.shape, v.dtype)
    if v.size > 0:
        matrices = (split_stack(stack, 2, v.shape[:-2]) for stack in (v, vh))
        for source, target in zip(*matrices, strict=True):
            change_order(device._default_stream, source.T, target, conjugate=True)
    return SVDResult(vectors[0] @ permutation, values, vh)


def _run_gesv(stream: Stream, info: HostArray, a: Array, b: Array) -> tuple[Array]:
    # Factorizing the transpose would save a pass, but find other matrices singular than numpy does.
    factors, x = copy_matrix(stream, a, "F"), copy_matrix(stream, b, "F")
    n, nrhs = b.shape
    pivots = Array(a.device, (n,), np.dtype(np.int32))
    call_routine(stream, get_blas_prefix(a.dtype) + "gesv", n, nrhs, factors, n, pivots, x, n, info)
    return (x,)


def _run_potrf(stream: Stream, info: HostArray, a: Array, is_upper: bool) -> tuple[Array]:
    # The factor of the transpose is the transpose of the other factor, so no order needs changing.
    factor, n, uplo = copy_matrix(stream, a, a.order), len(a), _get_stored_triangle(a, is_upper)
    call_routine(stream, get_blas_prefix(a.dtype) + "potrf", uplo, n, factor, n, info)
    clear_triangle(stream, factor, not is_upper)
    return (factor,)


def _run_syevd(stream: Stream, info: HostArray, a: Array, jobz: str, is_upper: bool) -> list[Array]:
    work, n, uplo = copy_matrix(stream, a, a.order), len(a), _get_stored_triangle(a, is_upper)
    values = Array(a.device, (n,), _get_real_dtype(a.dtype))
    is_complex = a.dtype.kind == "c"
    routine = get_blas_prefix(a.dtype) + ("heevd" if is_complex else "syevd")
    call_routine(stream, routine, jobz, uplo, n, work, n, values, info)
    if jobz == "N":
        return [values]
    vectors = work if a.order == "F" else work.T
    if is_complex and a.order == "C":  # LAPACK read the transpose, which is the conjugate
        conjugates, vectors = vectors, Array(a.device, a.shape, a.dtype)
        change_order(stream, conjugates, vectors, conjugate=True)
    return [values, vectors]


def _run_gesdd(stream: Stream, info: HostArray, a: Array, jobz: str) -> list[Array]:
    m, n = a.shape
    if m < n:  # cuSOLVER takes only tall matrices
        values, *vectors = _run_gesdd(stream, info, a.T, jobz)
        return [values, *(matrix.T for matrix in reversed(vectors))]
    work = copy_matrix(stream, a.T, "C")  # the transpose has fewer panels of rows
    values = Array(a.device, (n,), _get_real_dtype(a.dtype))
    shapes = [] if jobz == "N" else [(m, m if jobz == "A" else n), (n, n)]
    vectors = [Array(a.device, shape, a.dtype, "F") for shape in shapes]
    u, vh = vectors or (0, 0)
    routine = get_blas_prefix(a.dtype) + "gesdd"
    call_routine(stream, routine, jobz, m, n, work, m, values, u, m, vh, n, info)
    return [values, *vectors]

"""all_blas_routines.py LIBRARY BITS: calls all of level 3, via Fortran and both CBLAS layouts."""

import ctypes
import itertools
import sys

import numpy as np

LIBRARY = ctypes.CDLL(sys.argv[1])
INTEGER = ctypes.c_int64 if sys.argv[2] == "64" else ctypes.c_int32
TYPES = {"s": np.float32, "d": np.float64, "c": np.complex64, "z": np.complex128}
CODES = {"N": 111, "T": 112, "C": 113, "U": 121, "L": 122, "non-unit": 131, "Unit": 132}
CODES |= {"left": 141, "Right": 142}
RANDOM = np.random.default_rng(1)


def multiply(a, b):
    return np.einsum("il,lj->ij", a.astype(complex), b.astype(complex))  # uses no BLAS


def apply_op(op, a):
    return {"N": a, "T": a.T, "C": a.conj().T}[op]


def extract_triangle(uplo, a):
    return np.triu(a) if uplo == "U" else np.tril(a)


class Caller:
    def __init__(self, letter, interface):
        self.letter, self.interface, self.type = letter, interface, TYPES[letter]
        self.is_complex = letter in "cz"

    def make_values(self, *shape):
        values = RANDOM.uniform(-1, 1, shape) + 1j * RANDOM.uniform(-1, 1, shape)
        return (values if self.is_complex else values.real).astype(self.type)

    def make_scalar(self):
        return self.make_values(1)[0]

    def make_matrix(self, rows, columns, op="N"):
        if op != "N":
            rows, columns = columns, rows
        if self.interface == "row":
            return self.make_values(rows, columns + 2)[:, :columns]
        return self.make_values(columns, rows + 2)[:, :rows].T

    def encode(self, value):
        fortran = self.interface == "fortran"
        if isinstance(value, str):
            return [value.encode() if fortran else CODES[value]]
        if isinstance(value, int):
            return [ctypes.byref(INTEGER(value)) if fortran else INTEGER(value)]
        if isinstance(value, np.ndarray):
            leading_dimension = max(value.strides) // value.itemsize
            return [ctypes.c_void_p(value.ctypes.data), *self.encode(leading_dimension)]
        if fortran or np.iscomplexobj(value):
            return [value.tobytes()]
        return [np.ctypeslib.as_ctypes_type(value.dtype)(value)]

    def call(self, family, *values):
        arguments = [argument for value in values for argument in self.encode(value)]
        if self.interface == "fortran":
            LIBRARY[f"{self.letter}{family}_"](*arguments, *[ctypes.c_size_t(1)] * 4)
        else:
            layout = 101 if self.interface == "row" else 102
            LIBRARY[f"cblas_{self.letter}{family}"](layout, *arguments)

    def assert_close(self, actual, expected):
        np.testing.assert_allclose(actual, expected, rtol=0, atol=200 * np.finfo(self.type).eps)

    def check_gemm(self, m, n, k):
        for op_a, op_b in itertools.product("NTC", repeat=2):
            a, b, c = (
                self.make_matrix(m, k, op_a),
                self.make_matrix(k, n, op_b),
                self.make_matrix(m, n),
            )
            alpha, beta = self.make_scalar(), self.make_scalar()
            expected = alpha * multiply(apply_op(op_a, a), apply_op(op_b, b)) + beta * c
            self.call("gemm", op_a, op_b, m, n, k, alpha, a, b, beta, c)
            self.assert_close(c, expected)

    def check_symmetric(self, family, adjoint_op, m, n):
        for side, uplo in itertools.product(["left", "Right"], "UL"):
            order = m if side == "left" else n
            a, b, c = self.make_matrix(order, order), self.make_matrix(m, n), self.make_matrix(m, n)
            alpha, beta = self.make_scalar(), self.make_scalar()
            half = extract_triangle(uplo, a) - np.diag(np.diag(a)) / 2
            full_matrix = half + apply_op(adjoint_op, half)
            expected = (
                alpha * (multiply(full_matrix, b) if side == "left" else multiply(b, full_matrix))
                + beta * c
            )
            self.call(family, side, uplo, m, n, alpha, a, b, beta, c)
            self.assert_close(c, expected)

    def check_rank_update(self, family, adjoint_op, n, k):
        for uplo, op in itertools.product("UL", ["N", adjoint_op]):
            a, b, c = self.make_matrix(n, k, op), self.make_matrix(n, k, op), self.make_matrix(n, n)
            alpha, beta = self.make_scalar(), self.make_scalar()
            if adjoint_op == "C":
                np.fill_diagonal(c, np.diag(c).real)
                alpha, beta = alpha if "2" in family else alpha.real, beta.real
            inputs = [a, b] if "2" in family else [a]
            product = alpha * multiply(
                apply_op(op, a), apply_op(adjoint_op, apply_op(op, inputs[-1]))
            )
            if "2" in family:
                product += apply_op(adjoint_op, product)
            expected = c + extract_triangle(uplo, product + beta * c - c)
            self.call(family, uplo, op, n, k, alpha, *inputs, beta, c)
            self.assert_close(c, expected)

    def check_triangular(self, family, m, n):
        options = itertools.product(["left", "Right"], "UL", "NTC", ["Unit", "non-unit"])
        for side, uplo, op, diag in options:
            order = m if side == "left" else n
            a, b, alpha = self.make_matrix(order, order), self.make_matrix(m, n), self.make_scalar()
            a /= order
            np.fill_diagonal(a, np.diag(a) + 2)
            full_matrix, original_b = extract_triangle(uplo, a), b.copy()
            if diag == "Unit":
                np.fill_diagonal(full_matrix, 1)
            self.call(family, side, uplo, op, diag, m, n, alpha, a, b)
            factor, x = apply_op(op, full_matrix), original_b if family == "trmm" else b
            product = multiply(factor, x) if side == "left" else multiply(x, factor)
            self.assert_close(
                *((b, alpha * product) if family == "trmm" else (product, alpha * original_b))
            )

    def check_all(self):
        self.check_gemm(7, 5, 6)
        for prefix, adjoint_op in [("sy", "T"), ("he", "C")][: 2 if self.is_complex else 1]:
            self.check_symmetric(prefix + "mm", adjoint_op, 7, 5)
            self.check_rank_update(prefix + "rk", adjoint_op, 7, 5)
            self.check_rank_update(prefix + "r2k", adjoint_op, 7, 5)
        self.check_triangular("trmm", 7, 5)
        self.check_triangular("trsm", 7, 5)


for precision, interface in itertools.product("sdcz", ["fortran", "column", "row"]):
    Caller(precision, interface).check_all()

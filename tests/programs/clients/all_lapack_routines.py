"""all_lapack_routines.py LIBRARY BITS FILE [systems]: calls each offloadable LAPACK routine
with each option, or only those for linear systems.

It saves every array afterwards, with its padding, so that two runs can be compared. Elements that
LAPACK may overwrite are zeroed first, and vector phases are normalized.
"""

import ctypes
import itertools
import sys

import numpy as np

LIBRARY = ctypes.CDLL(sys.argv[1])
INTEGER = np.int64 if sys.argv[2] == "64" else np.int32
TYPES = {"s": np.float32, "d": np.float64, "c": np.complex64, "z": np.complex128}
SENTINEL = 77
SAVED = {}


def normalize_phases(columns):
    for column in columns.T:
        column *= np.conj(column[0]) / abs(column[0])


class Caller:
    def __init__(self, letter):
        self.letter, self.type = letter, TYPES[letter]
        self.real = np.zeros(1, self.type).real.dtype.type
        self.is_complex = letter in "cz"
        self.random = np.random.default_rng(5)

    def make_unitary(self, n):
        """A product of reflections, made without BLAS."""
        q = np.eye(n, dtype=complex)
        for _ in range(n):
            v = self.random.normal(size=n) + self.is_complex * 1j * self.random.normal(size=n)
            q -= 2 * np.einsum("ij,j,k->ik", q, v, v.conj()) / np.sum(abs(v) ** 2)
        return q

    def make_matrix(self, rows, columns, hermitian=False):
        """With values 1, 1.5, 2... in its spectrum, inside an array that has two more rows."""
        k = min(rows, columns)
        u = self.make_unitary(rows)[:, :k]
        v = u if hermitian else self.make_unitary(columns)[:, :k]
        values = np.einsum("il,l,jl->ij", u, 1 + np.arange(k) / 2, v.conj())
        if hermitian:
            np.fill_diagonal(values, np.diag(values).real)
        matrix = self.make_sentinel_matrix(rows, columns)
        matrix[:] = values if self.is_complex else values.real
        return matrix

    def make_triangular(self, uplo, n):
        matrix = self.make_matrix(n, n, hermitian=True)
        matrix[np.tril_indices(n, -1) if uplo == "U" else np.triu_indices(n, 1)] = SENTINEL
        return matrix

    def make_sentinel_matrix(self, rows, columns):
        return np.full((rows + 2, columns), SENTINEL, self.type, order="F")[:rows]

    def make_vector(self, size, kind=None):
        return np.full(size + 2, SENTINEL, kind or self.type)

    def call(self, name, *arguments, workspaces=""):
        """`workspaces` has W, R or I for one with a length, and r or i for one without."""
        if self.is_complex and name not in ("sysv", "sytrf", "sytrs"):
            name = name.replace("sy", "he").replace("or", "un")
        kinds = {"w": self.type, "r": self.real, "i": INTEGER}
        workspace_codes = [w for w in workspaces.split("+")[0] if self.is_complex or w not in "rR"]
        arrays = {w: np.zeros(5000, kinds[w.lower()]) for w in workspace_codes}
        trailing = [self.make_vector(20, INTEGER)] if "+" in workspaces else []  # ifail
        info = self.make_vector(1, INTEGER)

        def call_once(get_length):
            workspace_arguments = [
                x for w in workspace_codes for x in [arrays[w], *[get_length(w)] * w.isupper()]
            ]
            encoded_arguments = []
            for value in [*arguments, *workspace_arguments, *trailing, info]:
                if isinstance(value, str):
                    encoded_arguments.append((value if "tr" in name else value.lower()).encode())
                elif isinstance(value, np.ndarray):
                    encoded_arguments.append(ctypes.c_void_p(value.ctypes.data))
                    if value.ndim == 2:
                        encoded_arguments.append(INTEGER(value.shape[0] + 2).tobytes())
                else:
                    encoded_arguments.append(
                        (INTEGER if isinstance(value, int) else self.real)(value).tobytes()
                    )
            LIBRARY[f"{self.letter}{name}_"](*encoded_arguments, *[ctypes.c_size_t(1)] * 4)
            assert info[0] == 0, (name, info)

        if workspace_codes:
            call_once(lambda _: -1)
            optimal_lengths = {w: int(arrays[w][0].real) for w in workspace_codes}
            arrays["W"][0] = 0
            call_once(optimal_lengths.get)
            assert arrays["W"][0].real >= 1
        else:
            call_once(None)
        self.last_call = name, [a for a in [*arguments, info] if isinstance(a, np.ndarray)]

    def save_arrays(self):
        name, arrays = self.last_call
        for array in arrays:
            SAVED[f"{len(SAVED)} {self.letter}{name}"] = np.copy(
                array.base if array.ndim == 2 else array
            )

    def call_and_save(self, *arguments, **settings):
        self.call(*arguments, **settings)
        self.save_arrays()

    def run_linear_systems(self, n):
        self.call_and_save(
            "gesv",
            n,
            3,
            self.make_matrix(n, n),
            self.make_vector(n, INTEGER),
            self.make_matrix(n, 3),
        )
        for rows, columns in [(n + 3, n), (n, n + 3), (n, n)]:
            factors, pivots = self.make_matrix(rows, columns), self.make_vector(n, INTEGER)
            self.call_and_save("getrf", rows, columns, factors, pivots)
        for trans in "NTC":
            self.call_and_save("getrs", trans, n, 3, factors, pivots, self.make_matrix(n, 3))
        self.call_and_save("getri", n, factors, pivots, workspaces="W")
        for uplo in "UL":
            self.call_and_save(
                "posv", uplo, n, 3, self.make_triangular(uplo, n), self.make_matrix(n, 3)
            )
            factor = self.make_triangular(uplo, n)
            self.call_and_save("potrf", uplo, n, factor)
            self.call_and_save("potrs", uplo, n, 3, factor, self.make_matrix(n, 3))
            for trans, diag in itertools.product("NTC", "NU"):
                self.call_and_save("trtrs", uplo, trans, diag, n, 3, factor, self.make_matrix(n, 3))
            for diag in "NU":
                self.call_and_save("trtri", uplo, diag, n, self.make_triangular(uplo, n))
            self.call_and_save("potri", uplo, n, factor)

    def run_indefinite_systems(self, n):
        for prefix, uplo in itertools.product(["sy", "he"][: 1 + self.is_complex], "UL"):
            factor, pivots = self.make_triangular(uplo, n), self.make_vector(n, INTEGER)
            factor[np.diag_indices(n)] -= 2.4  # so that there are 2 by 2 blocks
            matrix = np.copy(factor.base, order="F")[:n]
            right_sides = self.make_matrix(n, 3)
            self.call_and_save(
                prefix + "sv", uplo, n, 3, matrix, pivots, right_sides, workspaces="W"
            )
            self.call_and_save(prefix + "trf", uplo, n, factor, pivots, workspaces="W")
            self.call_and_save(prefix + "trs", uplo, n, 3, factor, pivots, self.make_matrix(n, 3))

    def run_hermitian_reductions(self, n):
        for uplo in "UL":
            for itype in (1, 2, 3):
                matrices = [self.make_triangular(uplo, n) for _ in range(2)]
                self.call_and_save("sygst", itype, uplo, n, *matrices)
            reflectors, tau = self.make_triangular(uplo, n), self.make_vector(n - 1)
            diagonals = [self.make_vector(size, self.real) for size in (n, n - 1)]
            self.call_and_save("sytrd", uplo, n, reflectors, *diagonals, tau, workspaces="W")
            for (side, *shape), trans in itertools.product(
                [("L", n, 4), ("R", 4, n)], "NC" if self.is_complex else "NT"
            ):
                other = self.make_matrix(*shape)
                self.call_and_save(
                    "ormtr", side, uplo, trans, *shape, reflectors, tau, other, workspaces="W"
                )

    def run_nonsymmetric_eigenproblems(self, n):
        for balanc, jobvl, jobvr in itertools.product(["", *"NB"], "NV", "NV"):
            a, scale = self.make_matrix(n, n), 4.0 ** np.arange(n)
            a *= np.outer(scale, 1 / scale) if balanc != "N" else 1
            values = [self.make_vector(n) for _ in range(1 if self.is_complex else 2)]
            vectors = [self.make_sentinel_matrix(n, n) for _ in range(2)]
            if balanc:
                balancing = [self.make_vector(1, INTEGER) for _ in range(2)]
                balancing += [self.make_vector(size, self.real) for size in (n, 1, n, n)]
                arguments = [balanc, jobvl, jobvr, "N", n, a, *values, *vectors, *balancing]
                self.call("geevx", *arguments, workspaces="Wr" if self.is_complex else "Wi")
            else:
                self.call("geev", jobvl, jobvr, n, a, *values, *vectors, workspaces="Wr")
            # Only the values' order and the vectors' signs are undefined.
            order = np.argsort(values[0][:n].real, kind="stable")
            a[:] = 0
            for array in values:
                array[:n] = array[order]
            for array in vectors:
                array[:] = abs(array[:, order])
            self.save_arrays()

    def run_least_squares(self, m, n):
        adjoint_op = "C" if self.is_complex else "T"
        reflectors, tau, k = self.make_matrix(m, n), self.make_vector(min(m, n)), min(m, n)
        self.call_and_save("geqrf", m, n, reflectors, tau, workspaces="W")
        for (side, rows, columns), trans in itertools.product(
            [("L", m, 4), ("R", 4, m)], ["N", adjoint_op]
        ):
            other = self.make_matrix(rows, columns)
            self.call_and_save(
                "ormqr", side, trans, rows, columns, k, reflectors, tau, other, workspaces="W"
            )
        self.call_and_save("orgqr", m, k, k - 1, reflectors, tau, workspaces="W")
        pivots = np.arange(n, dtype=INTEGER) // (n - 1)  # the last column goes first
        self.call_and_save("geqp3", m, n, self.make_matrix(m, n), pivots, tau, workspaces="Wr")
        diagonals = [self.make_vector(size, self.real) for size in (k, k - 1)]
        self.call_and_save(
            "gebrd", m, n, self.make_matrix(m, n), *diagonals, tau, np.copy(tau), workspaces="W"
        )
        for trans in ["N", adjoint_op]:
            self.call_and_save(
                "gels",
                trans,
                m,
                n,
                2,
                self.make_matrix(m, n),
                self.make_matrix(max(m, n), 2),
                workspaces="W",
            )
        a, b = self.make_matrix(m, n), self.make_matrix(max(m, n), 2)
        values, rank = self.make_vector(k, self.real), self.make_vector(1, INTEGER)
        self.call("gelsd", m, n, 2, a, b, values, -1.0, rank, workspaces="Wri")
        a[:] = 0
        b[n:] = np.sqrt(np.sum(abs(b[n:]) ** 2, axis=0))  # only the residual's norm is defined
        self.save_arrays()

    def run_eigenproblems(self, n):
        full_drivers = {"syev": "Wr", "syevd": "WRI", "sygv": "Wr", "sygvd": "WRI"}
        partial_drivers = {"syevr": "WRI", "syevx": "Wri+", "sygvx": "Wri+"}
        for (name, workspaces), jobz, uplo in itertools.product(
            (full_drivers | partial_drivers).items(), "NV", "UL"
        ):
            types = [[1], [2], [3]] if "gv" in name else [[]]
            for itype, range_option in itertools.product(
                types, "AIV" if name in partial_drivers else [""]
            ):
                a, w = self.make_triangular(uplo, n), self.make_vector(n, self.real)
                matrices = [a, *[self.make_triangular(uplo, n)] * len(itype)]
                z, found_count = (
                    self.make_sentinel_matrix(n, n) if range_option else a,
                    np.full(1, n, INTEGER),
                )
                outputs = [1.2, 2.7, 2, 5, 0.0, found_count, w, z] if range_option else [w]
                support = [self.make_vector(2 * n, INTEGER)] * (name == "syevr")
                options = [*itype, jobz, *range_option, uplo]
                self.call(name, *options, n, *matrices, *outputs, *support, workspaces=workspaces)
                if range_option or jobz == "N":
                    a[np.triu_indices(n) if uplo == "U" else np.tril_indices(n)] = 0
                if jobz == "V":
                    normalize_phases(z[:, : found_count[0]])
                w[found_count[0] : n] = z[:, found_count[0] :] = 0
                if (
                    support and jobz == "V" and range_option == "A"
                ):  # otherwise it must be unchanged
                    support[0][: 2 * n] = 0
                self.save_arrays()

    def run_svds(self, m, n):
        k = min(m, n)
        jobs = [
            ("gesvd", pair) for pair in itertools.product("ASON", repeat=2) if pair != ("O", "O")
        ]
        for name, job_options in jobs + [("gesdd", (job,)) for job in "ASON"]:
            jobu, jobvt = job_options[0], job_options[-1]
            if job_options == ("O",):
                jobu, jobvt = "OA" if m >= n else "AO"
            a, u, vt = (
                self.make_matrix(m, n),
                self.make_sentinel_matrix(m, m),
                self.make_sentinel_matrix(n, n),
            )
            workspaces = "Wr" if name == "gesvd" else "Wri"
            self.call(
                name,
                *job_options,
                m,
                n,
                a,
                self.make_vector(k, self.real),
                u,
                vt,
                workspaces=workspaces,
            )
            for job, vectors, overwritten in [(jobu, u, a), (jobvt, vt.T, a.T)]:
                if job != "N":
                    normalize_phases((overwritten if job == "O" else vectors)[:, :k])
                if job == "A":  # any basis of the complement is valid, so save only its span
                    vectors[:, k:] = np.einsum("il,jl->ij", vectors[:, k:], vectors[:, k:].conj())[
                        :, k:
                    ]
                if job == "O":
                    overwritten[:, k:] = 0
            if "O" not in (jobu, jobvt):
                a[:] = 0
            self.save_arrays()


for precision in "sdcz":
    caller = Caller(precision)
    caller.run_linear_systems(7)
    if sys.argv[4:] == ["systems"]:
        continue
    caller.run_indefinite_systems(7)
    caller.run_hermitian_reductions(7)
    caller.run_eigenproblems(7)
    caller.run_nonsymmetric_eigenproblems(7)
    for shape in [(8, 5), (5, 8)]:
        caller.run_least_squares(*shape)
        caller.run_svds(*shape)
np.savez(sys.argv[3], **SAVED)

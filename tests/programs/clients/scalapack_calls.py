"""Makes seeded random ScaLAPACK calls, and saves each rank's results to OUTPUT.RANK.pickle."""

import argparse
import ctypes
import pickle
from pathlib import Path

import numpy as np

TYPES = {"s": np.float32, "d": np.float64, "c": np.complex64, "z": np.complex128}
EIGEN_TAIL = "vl vu il iu abstol found nz w orfac Z work rwork iwork ifail iclustr gap info"
SIGNATURES = {
    "gemm": "transa transb m n k alpha A B beta C",
    "trsm": "side uplo transa diag m n alpha A B",
    "gesv": "n k A ipiv B info",
    "getrf": "m n A ipiv info",
    "potrf": "uplo n A info",
    "trtri": "uplo diag n A info",
    "sygst": "itype uplo n A B scale info",
    "syev": "jobz uplo n A w Z work rwork info",
    "syevd": "jobz uplo n A w Z work rwork iwork info",
    "syevr": "jobz range uplo n A vl vu il iu found nz w Z work rwork iwork info",
    "syevx": f"jobz range uplo n A {EIGEN_TAIL}",
    "sygvx": f"itype jobz range uplo n A B {EIGEN_TAIL}",
}
WORKSPACES = ["work", "rwork", "iwork"]
PADDING = 77
FE_UPWARD = 0x800


def call_library(name, *arguments):
    """Passes integers by reference. Hidden string lengths follow the arguments."""
    arrays = [np.array(x, np.int32) if isinstance(x, int | np.integer) else x for x in arguments]
    pointers = [
        x.encode() if isinstance(x, str) else ctypes.c_void_p(x.ctypes.data) for x in arrays
    ]
    getattr(library, f"{name}_")(*pointers, *[ctypes.c_size_t(1)] * 4)


def read_integers(name, inputs, count):
    outputs = np.zeros((count, 1), np.int32)
    call_library(name, *inputs, *outputs)
    return outputs.ravel().tolist()


class Grid:
    def __init__(self, shape, order):
        context = np.array(read_integers("blacs_get", (-1, 0), 1), np.int32)
        call_library("blacs_gridinit", context, order, *shape)
        self.shape = shape
        self.position = read_integers("blacs_gridinfo", [context], 4)[2:]
        self.is_member = self.position[0] >= 0
        self.context = int(context[0]) if self.is_member else -1


class Matrix:
    """`values` as a submatrix of a larger distributed matrix, whose other elements are padding."""

    def __init__(self, grid, values, axes):
        """Each of `axes` is (extent, first block size, block size, source, offset)."""
        self.shape, self.indices, local_indices, local_shape = values.shape, [], [], []
        for axis, (extent, first_size, size, source, offset) in enumerate(axes):
            blocks = np.maximum(0, (np.arange(extent) - first_size) // size + 1)
            is_owned = (blocks + source) % grid.shape[axis] == grid.position[axis]
            owned = np.flatnonzero(is_owned | (source < 0)) - offset
            local_indices.append(np.flatnonzero((owned >= 0) & (owned < self.shape[axis])))
            self.indices.append(owned[local_indices[-1]])
            local_shape.append(len(owned) + 2)
        self.window = np.ix_(*local_indices)
        self.local = np.full(local_shape, PADDING, values.dtype, order="F")
        self.local[self.window] = values[np.ix_(*self.indices)]
        extents, first_sizes, sizes, sources, offsets = zip(*axes, strict=True)
        first_sizes = () if first_sizes == sizes else first_sizes
        fields = [2 if first_sizes else 1, grid.context, *extents, *first_sizes, *sizes, *sources]
        descriptor = np.array([*fields, local_shape[0]], np.int32)
        self.arguments = [self.local, offsets[0] + 1, offsets[1] + 1, descriptor]

    def read_part(self):
        """Returns the submatrix, with NaN for other ranks' elements. Checks the padding."""
        part = np.full(self.shape, np.nan, self.local.dtype)
        part[np.ix_(*self.indices)] = self.local[self.window]
        padding = self.local.copy()
        padding[self.window] = PADDING
        assert (padding == PADDING).all(), "an element outside the submatrix was written"
        return part


class Case:
    """The same arguments on every rank, apart from each one's blocks."""

    def __init__(self, family, precision, seed):
        self.random = np.random.default_rng(seed)
        self.family, self.dtype = family, TYPES[precision]
        self.is_complex = precision in "cz"
        self.name = f"p{precision}{family.replace('sy', 'he') if self.is_complex else family}"
        self.parameters = [x for x in SIGNATURES[family].split() if self.is_complex or x != "rwork"]
        shapes = [(p, q) for p in range(1, 5) for q in range(1, 5) if p * q <= rank_count]
        if options.whole_grid:
            shapes = [(p, q) for p, q in shapes if p * q == rank_count]
        self.grid = Grid(self.choose(shapes), self.choose("RC"))
        m, n, k = self.random.integers(*options.sizes, 3).tolist()
        il = int(self.random.integers(1, n + 1))
        real = np.finfo(self.dtype).dtype
        letters = {"transa": "NTCn", "transb": "NTC", "side": "LR", "uplo": "ULl", "diag": "NU"}
        letters |= {"jobz": "V" if family == "syevd" else "VVN", "range": "AIV"}
        self.values = {name: self.choose(choices) for name, choices in letters.items()}
        self.values |= {"m": m, "n": n, "k": k, "itype": self.choose([1, 2, 3])}
        self.values |= {"il": il, "iu": int(self.random.integers(il, n + 1))}
        self.values |= {
            "alpha": self.generate(1),
            "beta": self.generate(1) * self.choose([0, 1, 1]),
        }
        for name, value in {"vl": 1.5, "vu": n // 2 + 2.5, "abstol": 0, "orfac": 0}.items():
            self.values[name] = np.array(value, real)
        self.output_types = dict.fromkeys(["found", "nz", "ifail", "iclustr", "ipiv"], np.int32)
        self.output_types |= {"info": np.int32, "w": real, "gap": real, "scale": real}
        self.workspace_types = {"work": self.dtype, "rwork": real, "iwork": np.int32}
        self.inputs = self.generate_matrices(m, n, k)
        self.axes = self.generate_axes(n)

    def choose(self, choices):
        return choices[self.random.integers(len(choices))]

    def generate(self, *shape):
        real, imaginary = self.random.uniform(-1, 1, (2, *shape))
        return (real + 1j * imaginary if self.is_complex else real).astype(self.dtype)

    def generate_dominant(self, diagonal, scale):
        """Well conditioned, with eigenvalues near `diagonal`. Its two triangles differ."""
        matrix = self.generate(len(diagonal), len(diagonal)) * np.float32(scale / len(diagonal))
        np.fill_diagonal(matrix, diagonal)
        return matrix

    def generate_matrices(self, m, n, k):
        if self.family == "gemm":
            a = self.generate(*((m, k) if self.values["transa"] in "Nn" else (k, m)))
            b = self.generate(*((k, n) if self.values["transb"] == "N" else (n, k)))
            return {"A": a, "B": b, "C": self.generate(m, n)}
        if self.family == "trsm":
            order = m if self.values["side"] == "L" else n
            return {"A": self.generate_dominant([2] * order, 1), "B": self.generate(m, n)}
        if self.family in ("gesv", "getrf"):  # each column has one clear pivot
            rows = m if self.family == "getrf" else n
            a = self.generate_dominant([4] * max(rows, n), 1)[:rows, :n]
            return {"A": a[self.random.permutation(rows)], "B": self.generate(n, k)}
        a = self.generate_dominant(np.arange(1, n + 1), 0.5)
        return {"A": a, "B": self.generate_dominant([1] * n, 0.01), "Z": np.zeros_like(a)}

    def generate_axes(self, n):
        """Returns the layouts, as far apart as the routine's alignment rules allow."""

        def generate_axis(length, axis, size=None):
            is_free = size is None
            size = size or self.choose(options.blocks)
            is_general = is_free and not options.plain_descriptors
            first_size = self.choose([size, self.choose(options.blocks)]) if is_general else size
            source = self.choose(range(-1 if is_general else 0, self.grid.shape[axis]))
            offset = self.choose(range(9)) if is_free else size * self.choose(range(3))
            return (length + offset + self.choose(range(4)), first_size, size, source, offset)

        if self.family in ("gemm", "trsm"):
            return {
                name: [generate_axis(length, axis) for axis, length in enumerate(matrix.shape)]
                for name, matrix in self.inputs.items()
            }
        size = self.choose(options.blocks)
        a = [generate_axis(length, i, size) for i, length in enumerate(self.inputs["A"].shape)]
        if self.family == "gesv":
            return {"A": a, "B": [a[0], generate_axis(self.values["k"], 1, self.choose([1, 4]))]}
        if options.avoid_defects and self.family.startswith("sy"):
            # ScaLAPACK 2.2's own forms of these mishandle offsets, sources and a single block.
            a = [(n, min(size, n - 1), min(size, n - 1), 0, 0)] * 2
        return dict.fromkeys("ABZ", a)

    def run(self, lengths=None):
        """Returns the outputs. `lengths` replaces some of the queried workspace lengths."""
        matrices = {
            x: Matrix(self.grid, self.inputs[x], self.axes[x])
            for x in self.parameters
            if x.isupper()
        }
        workspaces = [x for x in WORKSPACES if x in self.parameters]

        def call_routine(sizes):
            arrays = {x: np.full(max(sizes[x], 3), PADDING, self.workspace_types[x]) for x in sizes}
            for name, dtype in self.output_types.items():
                arrays[name] = np.full(max(options.sizes) + 8 * max(options.blocks), 0, dtype)
                arrays[name][:] = 0 if name == "found" else PADDING
            groups = {x: [array] for x, array in (self.values | arrays).items()}
            groups |= {x: [arrays[x], sizes[x]] for x in sizes}
            groups |= {x: matrix.arguments for x, matrix in matrices.items()}
            call_library(self.name, *[value for x in self.parameters for value in groups[x]])
            return {x: arrays[x] for x in self.parameters if x in arrays}

        query = call_routine(dict.fromkeys(workspaces, -1)) if workspaces else {}
        self.optimal_lengths = {x: int(query[x][0].real) for x in workspaces}
        # ScaLAPACK 2.2 overruns some of the sizes that it reports.
        spare = 50_000 if options.avoid_defects else 0
        sizes = {x: length + spare for x, length in self.optimal_lengths.items()}
        outputs = call_routine(sizes | (lengths or {}))
        for name in workspaces:
            first_element = outputs.pop(name)[0]
            if options.scenario == "random" and not options.avoid_defects:
                assert first_element == self.optimal_lengths[name], name
        return self.select_defined(outputs, matrices)

    def select_defined(self, outputs, matrices):
        results = {name: matrix.read_part() for name, matrix in matrices.items()}
        if "info" in outputs and (info := outputs["info"][0]) != 0:
            return {"info": np.array([info])}
        if "ipiv" in outputs:
            a = matrices["A"]
            outputs["ipiv"] = outputs["ipiv"][a.window[0].ravel()[a.indices[0] < min(a.shape)]]
        if "w" in outputs:
            del results["A"]
            count = outputs["found"][0] if "found" in outputs else self.values["n"]
            lengths = {"w": count, "ifail": count, "iclustr": 1, "gap": 1}
            outputs = {name: array[: lengths.get(name)] for name, array in outputs.items()}
            if self.values["jobz"] == "V":
                results["Z"] = results["Z"][:, :count]
        return results | outputs


def run_random_call(case):
    if case.grid.is_member or case.family in ("gesv", "getrf", "potrf", "trtri", "sygst"):
        yield case.run()  # the other routines abort outside the grid


def search_min_workspaces(case):
    """Bisects each length, with the same value on all ranks although their minimums differ."""
    case.values["range"] = case.choose("AI")
    yield case.run()
    for name in list(case.optimal_lengths):
        too_small, sufficient = 0, 1 << 14
        while sufficient - too_small > 1:
            length = (too_small + sufficient) // 2
            info = case.run({name: length})["info"][:1]
            too_small, sufficient = (length, sufficient) if info < 0 else (too_small, length)
            yield {"info": info}


def run_refused_calls(case):
    """Makes calls that one rank, or the input, sends to the library."""
    uplo, inputs, axes = case.values["uplo"], case.inputs["A"], case.axes["A"]
    case.values["uplo"] = "X" if rank == 1 else uplo
    yield case.run()
    case.values["uplo"] = "UL"[rank % 2]
    yield case.run()
    case.values["uplo"] = uplo
    case.axes["A"] = [(extent + 9, 4, 4, 0, 1) for extent, *_ in axes]
    yield case.run()
    case.axes["A"] = axes
    case.inputs["A"] = inputs.copy()
    case.inputs["A"][3, 3] = -1
    yield case.run()
    case.inputs["A"] = inputs
    math_library = ctypes.CDLL("libm.so.6")
    math_library.fesetround(FE_UPWARD if rank == 1 else 0)
    results = case.run()
    math_library.fesetround(0)
    yield results
    yield case.run()


SCENARIOS = {
    "random": run_random_call,
    "workspaces": search_min_workspaces,
    "refused": run_refused_calls,
}
parser = argparse.ArgumentParser()
parser.add_argument("output")
parser.add_argument("--library", default="libscalapack-openmpi.so.2.2")
parser.add_argument("--scenario", choices=SCENARIOS, default="random")
parser.add_argument("--families", nargs="+", default=list(SIGNATURES))
parser.add_argument("--precisions", default="sdcz")
parser.add_argument("--seeds", nargs=2, type=int, default=[0, 1])
parser.add_argument("--sizes", nargs=2, type=int, default=[5, 40])
parser.add_argument("--blocks", nargs="+", type=int, default=[1, 2, 3, 5, 8, 32])
for flag in ("--avoid-defects", "--whole-grid", "--plain-descriptors"):
    parser.add_argument(flag, action="store_true")
options = parser.parse_args()
library = ctypes.CDLL(options.library, ctypes.RTLD_GLOBAL)
rank, rank_count = read_integers("blacs_pinfo", (), 2)
records = []
for seed in range(*options.seeds):
    for family in options.families:
        for precision in options.precisions:
            case = Case(family, precision, [seed, *f"{precision}{family}".encode()])
            label = f"{case.name}, seed {seed}, grid {case.grid.shape}"
            for index, results in enumerate(SCENARIOS[options.scenario](case)):
                records.append((f"{label}, call {index}", case.name, case.grid.is_member, results))
            if case.grid.is_member:
                call_library("blacs_gridexit", case.grid.context)
Path(f"{options.output}.{rank}.pickle").write_bytes(pickle.dumps(records))
call_library("blacs_exit", 0)

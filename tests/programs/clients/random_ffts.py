"""random_ffts.py FILE: runs seeded random plans through every interface, and saves the arrays."""

import ctypes
import itertools
import sys

import numpy as np

LIBRARIES = {"d": ctypes.CDLL("libfftw3.so.3"), "s": ctypes.CDLL("libfftw3f.so.3")}
ESTIMATE = 64
RANDOM = np.random.default_rng(9)
SAVED = {}


class Fftw:
    def __init__(self, precision, fortran):
        self.precision, self.fortran = precision, fortran

    def call(self, name, *arguments):
        prefix = {"d": "fftw_", "s": "fftwf_"}[self.precision]
        symbol = f"{self.precision}fftw_{name}_" if self.fortran else prefix + name
        function = LIBRARIES[self.precision][symbol]
        function.restype = ctypes.c_void_p
        return function(*map(self.encode, arguments))

    def encode(self, value):
        if isinstance(value, list):
            return np.array(value, np.int32).tobytes()
        if isinstance(value, np.ndarray):
            return ctypes.c_void_p(value.ctypes.data)
        if isinstance(value, int | np.integer):
            value = ctypes.c_int(value)
        return ctypes.byref(value) if self.fortran else value

    def create_plan(self, name, *arguments):
        handle = ctypes.c_void_p()
        result = self.call("plan_" + name, *[handle] * self.fortran, *arguments, ESTIMATE)
        handle = handle if self.fortran else ctypes.c_void_p(result)
        assert handle, name
        return handle

    def order_dimensions(self, sizes):
        return sizes[::-1] if self.fortran else sizes


def make_aligned_noise(kind, size):
    block = np.empty(size + 16, kind)
    noise = block[-block.ctypes.data % 64 // block.itemsize :][:size]
    noise[:] = RANDOM.normal(size=size)
    return noise


def compute_strides(sizes, order, step, padding):
    """Strides for `sizes`, with the axes fastest first in `order`."""
    strides = [0] * len(sizes)
    for axis in order:
        strides[axis], step = step, step * (sizes[axis] + padding)
    return strides


def run_case(fftw, kind, interface, in_place):
    rank = int(interface[1]) if interface[0] == "_" else int(RANDOM.integers(1, 4))
    sizes = [int(size) for size in RANDOM.choice([2, 3, 4, 7, 8, 13], rank, replace=False)]
    stored = sizes if kind == "dft" else [*sizes[:-1], sizes[-1] // 2 + 1]
    padded = [*sizes[:-1], 2 * stored[-1]] if in_place else sizes
    shapes = {"dft": (sizes, sizes), "dft_r2c": (padded, stored), "dft_c2r": (stored, padded)}[kind]
    sign = [int(RANDOM.choice([-1, 1]))] * (kind == "dft")

    def allocate_arrays():
        real = np.float64 if fftw.precision == "d" else np.float32
        source = make_aligned_noise(real, 60000)
        return source, source if in_place else make_aligned_noise(real, 60000)

    source, target = allocate_arrays()
    if interface[0] == "_":
        plan = fftw.create_plan(
            kind + interface, *fftw.order_dimensions(sizes), source, target, *sign
        )
    elif interface == "ranked":
        plan = fftw.create_plan(kind, rank, fftw.order_dimensions(sizes), source, target, *sign)
    elif interface == "many":
        layout_arguments = []
        for array, shape in zip((source, target), shapes, strict=True):
            padding, step = (0, 1) if in_place else RANDOM.integers([0, 1], [2, 3])
            embedding = [size + padding for size in shape]
            layout_arguments += [
                array,
                fftw.order_dimensions(embedding),
                step,
                step * np.prod(embedding),
            ]
        plan = fftw.create_plan(
            "many_" + kind, rank, fftw.order_dimensions(sizes), 3, *layout_arguments, *sign
        )
    else:
        loops, row_major_order = [2, 3], list(range(rank + 2))[::-1]
        strides = [
            compute_strides(
                loops + shape,
                row_major_order if in_place else RANDOM.permutation(row_major_order),
                1,
                int(not in_place),
            )
            for shape in shapes
        ]
        table = np.array([loops + sizes, *strides]).T
        dimension_arguments = []
        for part in (table[2:], table[:2]):
            if fftw.fortran:
                dimension_arguments += [len(part), *(column.tolist() for column in part.T)]
            else:
                dimension_arguments += [
                    len(part),
                    np.ascontiguousarray(part, "i8" if "64" in interface else "i4"),
                ]
        plan = fftw.create_plan(f"{interface}_{kind}", *dimension_arguments, source, target, *sign)

    for on_new_arrays in (False, True):
        if on_new_arrays:
            source, target = allocate_arrays()
        before = source.copy()
        fftw.call(
            *(["execute_" + kind, plan, source, target] if on_new_arrays else ["execute", plan])
        )
        assert in_place or kind == "dft_c2r" or np.array_equal(source, before)
        if in_place and kind == "dft_c2r":  # FFTW may overwrite the row padding
            target[: len(target) // padded[-1] * padded[-1]].reshape(-1, padded[-1])[
                :, sizes[-1] :
            ] = 0
        SAVED[f"{len(SAVED)} {fftw.precision} {fftw.fortran} {kind} {interface} {sizes}"] = target
    fftw.call("destroy_plan", plan)


INTERFACES = ["_1d", "_2d", "_3d", "ranked", "many", "guru", "guru64"]
for precision, fortran, *case in itertools.product(
    "ds", [False, True], ["dft", "dft_r2c", "dft_c2r"], INTERFACES, [False, True]
):
    if not (fortran and "guru64" in case):
        run_case(Fftw(precision, fortran), *case)
np.savez(sys.argv[1], **SAVED)

"""Times calls on numpy arrays for `offramp bench`: numpy_calls.py numpy|cupy.

Each line of input is: SIZE REPEATS FUNCTION. CuPy's time includes its copies in both directions.
"""

import functools
import importlib
import operator
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

# The number of dimensions and of operands, and whether they are complex.
OPERANDS = {
    "fft.fft": (1, 1, True),
    "scipy.fft.fft": (1, 1, True),
    "fft.fftn": (3, 1, True),
    "matmul": (2, 2, False),
    "linalg.solve": (2, 2, False),
    "linalg.eigh": (2, 1, False),
}


@functools.lru_cache(maxsize=1)
def make_operands(name: str, size: int) -> list[Any]:
    dimension_count, operand_count, is_complex = OPERANDS[name]
    random = np.random.default_rng(0)
    arrays = [random.uniform(-1, 1, [size] * dimension_count) for _ in range(operand_count)]
    return [array + 1j * array[::-1] if is_complex else array for array in arrays]


def find_function(library: Any, name: str) -> Callable[..., Any]:
    if name.startswith("scipy."):
        library, name = importlib.import_module("scipy.fft"), name.removeprefix("scipy.fft.")
    function: Callable[..., Any] = operator.attrgetter(name)(library)
    if library.__name__ != "cupy":
        return function

    def call_with_copies(*operands: Any) -> list[Any]:
        results = function(*map(library.asarray, operands))
        return list(map(library.asnumpy, results if isinstance(results, tuple) else [results]))

    return call_with_copies


def main() -> None:
    library = importlib.import_module(sys.argv[1])
    print("ready", flush=True)
    for line in sys.stdin:
        size, repeats, name = line.split()
        function, operands = find_function(library, name), make_operands(name, int(size))
        for operand in operands:
            operand *= -1  # so that it is not resident
        start = time.perf_counter()
        for _ in range(int(repeats)):
            function(*operands)
        print((time.perf_counter() - start) / int(repeats), flush=True)


if __name__ == "__main__":
    main()

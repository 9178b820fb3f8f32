"""Times numpy and scipy for `offramp bench`. Each line of input is: ROWS COLUMNS REPEATS CODE."""

import functools
import sys
import time
from typing import Any

import numpy as np
import scipy.linalg


@functools.lru_cache(maxsize=1)
def make_operands(rows: int, columns: int) -> dict[str, Any]:
    """`a` is general, `s` is positive definite, and `b` has as many rows as `a`."""
    random = np.random.default_rng(0)
    noise = random.uniform(-1, 1, (columns, columns))
    return {
        "la": np.linalg,
        "sl": scipy.linalg,
        "a": random.uniform(-1, 1, (rows, columns)),
        "s": (noise + noise.T) / np.sqrt(8 * columns) + np.eye(columns),
        "b": random.uniform(-1, 1, (rows, min(columns, 200))),
        "index_range": [0, columns // 10],
    }


def main() -> None:
    print("ready", flush=True)
    for line in sys.stdin:
        rows, columns, repeats, text = line.split(maxsplit=3)
        names, code = make_operands(int(rows), int(columns)), compile(text, "<input>", "eval")
        start = time.perf_counter()
        for _ in range(int(repeats)):
            eval(code, names)
        print((time.perf_counter() - start) / int(repeats), flush=True)


if __name__ == "__main__":
    main()

"""Merges runs of `offramp calibrate --table` into a built-in table, with each value's maximum.

usage: merge_efficiencies.py PATTERN < runs > table.inc

PATTERN is a regular expression that selects tables by their heading.
"""

import ast
import re
import sys
from itertools import zip_longest

rows: dict[str, list[list[float]]] = {}
is_selected = False
for line in sys.stdin:
    if line.startswith("//"):
        is_selected = re.search(sys.argv[1], line) is not None
    elif is_selected:
        name, *curves = ast.literal_eval(line.replace("{", "[").replace("}", "]"))[0]
        rows[name] = [
            [max(pair) for pair in zip_longest(old, new, fillvalue=0)]
            for old, new in zip(rows.get(name, curves), curves, strict=True)
        ]

for name, curves in rows.items():
    print(f'["{name}", {curves[0]}, {curves[1]}],'.replace("[", "{").replace("]", "}"))

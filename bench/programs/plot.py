"""offramp bench --json | python3 plot.py: an SVG of each row's worst case and its target."""

import json
import math
import sys
from html import escape
from typing import Any

ROW_HEIGHT, ORIGIN_X, DOUBLING_WIDTH = 20, 280, 45  # in pixels; a ratio of 1 is at ORIGIN_X


def ratio_to_x(ratio: float) -> int:
    return round(ORIGIN_X + DOUBLING_WIDTH * math.log2(ratio))


def render_row(result: dict[str, Any], y: int) -> str:
    end, target = ratio_to_x(result["ratio"]), ratio_to_x(result["target"])
    color = "#1f6fd9" if result["met"] else "#d9481f"
    return (
        f'<text x="8" y="{y + 4}">{escape(result["name"])}</text>'
        f'<path d="M{ORIGIN_X} {y}H{end}" stroke="{color}" stroke-width="12"/>'
        f'<path d="M{target} {y - 8}v16" stroke="#000" stroke-width="2"/>'
        f'<text x="{max(end, target, ORIGIN_X) + 8}" y="{y + 4}">'
        f"{result['ratio']:.2f}x {escape(result['peer'])}</text>"
    )


def render_plot(results: list[dict[str, Any]]) -> str:
    worst: dict[str, dict[str, Any]] = {}
    for result in filter(lambda entry: "ratio" in entry, results):
        candidates = (result, worst.get(result["name"], result))
        worst[result["name"]] = min(candidates, key=lambda entry: entry["ratio"] / entry["target"])
    height = ROW_HEIGHT * (len(worst) + 2)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{height}"'
        ' font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="#fff"/>',
        '<text x="8" y="16" font-weight="bold">Each row\'s worst case against its peer.'
        " Right is better; the tick is the target, and red misses it.</text>",
        f'<path d="M{ORIGIN_X} 28V{height}" stroke="#bbb"/>',
        *(render_row(result, ROW_HEIGHT * (i + 2)) for i, result in enumerate(worst.values())),
        "</svg>",
    ]
    return "\n".join(lines)


if __name__ == "__main__":
    print(render_plot(json.load(sys.stdin)["results"]))

"""The report as a dict that displays itself in IPython and Jupyter."""

import hashlib
import html
import json
import os
from functools import cache
from pathlib import Path
from typing import Any

from offramp import _core


class Report(dict[str, Any]):
    """The JSON report of docs/report.md."""

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(format_table(self))

    def _repr_html_(self) -> str:
        """The script replaces the text table, which remains where a viewer strips scripts."""
        tag, script = read_element_definition()
        data = json.dumps(self | {"command": []}, separators=(",", ":"))
        # In single quotes, JSON's many double quotes need no escape.
        attribute = html.escape(data, quote=False).replace("'", "&#39;")
        table = html.escape(format_table(self))
        return f"<div><{tag} data-report='{attribute}'><pre>{table}</pre></{tag}></div>{script}"


def read_report() -> Report:
    return Report(json.loads(_core.report()))


@cache
def read_element_definition() -> tuple[str, str]:
    """Returns the name of a custom element, and a script that defines it with the report page's
    code. The name depends on that code, because one page may hold outputs of several versions."""
    directory = Path(os.fsdecode(_core.get_library_path())).parent / "offramp/page"
    script, style = (
        "".join(
            (directory / f"{name}.{suffix}").read_text("utf-8") for name in ("report", "notebook")
        )
        for suffix in ("js", "css")
    )
    tag = "offramp-report-" + hashlib.sha256((script + style).encode()).hexdigest()[:8]
    definition = f"defineReportElement({json.dumps(tag)}, {json.dumps(style)});"
    return tag, f"<script>(() => {{\n{script}{definition}\n}})();</script>"


def format_seconds(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.2f} ms" if seconds > 0 else "-"


def format_table(report: Report) -> str:
    rows = []
    for row in report["routines"]:
        reasons = row["stayed"] | {"fallbacks": row["fallbacks"]}
        call_count = row["calls"] - reasons.pop("workspace_query", 0)
        remark = "; ".join(report["reasons"][key] for key, count in reasons.items() if count > 0)
        rows.append((row["seconds"], row["name"], call_count, row["offloaded"], remark))
    for row in report["other_routines"]:
        rows.append((row["seconds"], row["name"], "", "", "not offloadable"))
    rows.sort(key=lambda row: row[0], reverse=True)
    if waiting_seconds := report["time"].get("waiting_seconds"):
        rows.append((waiting_seconds, "waiting", "", "", "for the module's streams"))
    rows.append((report["time"]["outside_seconds"], "outside", "", "", ""))

    format_row = "{:<10} {:>9} {:>9} {:>10}  {}".format
    lines = [
        f"Offramp: {format_seconds(report['seconds'])}",
        format_row("Routine", "Calls", "Offloaded", "Time", "On the host because"),
        *(format_row(*row[1:4], format_seconds(row[0]), row[4]).rstrip() for row in rows),
    ]
    if potential := report["potential"]:
        speedup = potential["predicted_speedup"]
        lines.append(f"Predicted speedup on a GPU ({potential['gpu']}): {speedup:.2f}x")
    if report["standalone"]:
        lines.append("This process does not run under Offramp, so numpy's calls are not seen.")
    return "\n".join(lines)

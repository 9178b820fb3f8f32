"""Takes a run's figures from Offramp's JSON report."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from records import Record

# A call that runs on the host for one of these reasons is not of a size and kind to offload.
NON_OFFLOADABLE_REASONS = {
    "too_small",
    "nothing_to_do",
    "workspace_query",
    "invalid_arguments",
    "inside_host_call",
}


def compute_non_offloadable_seconds(report: dict[str, Any]) -> float | None:
    """Returns the wall time outside the calls that Offramp can offload.

    Returns None if such a call ran on the host untimed, or if calls overlapped for longer than
    the rest of the run.
    """
    seconds: float = report["seconds"]
    for routine in report["routines"]:
        seconds -= routine["offloaded_seconds"]
        for reason in routine["stayed"].keys() - NON_OFFLOADABLE_REASONS:
            if reason not in routine.get("stayed_seconds", {}):
                return None
            seconds -= routine["stayed_seconds"][reason]
    return seconds if seconds > 0 else None


def add_report_figures(record: Record, report_path: Path) -> Record:
    report = json.loads(report_path.read_text())
    if potential := report["potential"]:
        return replace(
            record,
            amdahl_limit=potential["speedup_bound"],
            predicted_speedup=potential.get("predicted_speedup"),
        )
    return replace(
        record,
        device=report["devices"][0]["name"],
        offloaded_count=sum(routine["offloaded"] for routine in report["routines"]),
        non_offloadable_seconds=compute_non_offloadable_seconds(report),
    )

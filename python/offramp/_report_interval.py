"""The report of the interval between two reports of one job."""

from typing import Any

from offramp._report import Report

# Numbers that identify or describe a row, and so are not subtracted.
CONSTANT_KEYS = {
    "schema",
    "rank",
    "work",
    "considered_work",
    "break_even_work",
    "peak_bytes",
    "budget_bytes",
    "unfinished",
}


def subtract_counters(after: Any, before: Any) -> Any:
    """Subtracts JSON values recursively. Rows of a list are matched by their name or size."""
    if isinstance(after, dict):
        return {
            key: value
            if key in CONSTANT_KEYS
            else subtract_counters(value, (before or {}).get(key))
            for key, value in after.items()
        }
    if isinstance(after, list) and after and isinstance(after[0], dict):
        key = "name" if "name" in after[0] else "work"
        earlier_rows = {row[key]: row for row in before or []}
        return [subtract_counters(row, earlier_rows.get(row[key])) for row in after]
    is_number = isinstance(after, int | float) and not isinstance(after, bool)
    return after - (before or 0) if is_number else after


def drop_zeros(counters: dict[str, float]) -> dict[str, float]:
    return {key: value for key, value in counters.items() if value > 0}


def clip_timeline(timeline: dict[str, Any], origin: float) -> dict[str, Any]:
    """Keeps the spans that end after `origin`, a time of the monotonic clock."""
    start = origin - timeline["origin"]
    tracks = []
    for track in timeline["tracks"]:
        spans = [
            [round(max(first - start, 0), 6), round(last - start, 6), calls, seconds]
            for first, last, calls, seconds in track["spans"]
            if last > start
        ]
        if spans:
            tracks.append(track | {"spans": spans})
    complete_from = max(timeline["complete_from"] - start, 0)
    return {"origin": origin, "complete_from": complete_from, "tracks": tracks}


def predict_speedup(potential: dict[str, Any], time: dict[str, Any], seconds: float) -> Any:
    """Returns the counters of `potential` with the ratios that the display shows, which are not
    differences. The other ratios are dropped."""

    def get_speedup(saved_seconds: float) -> float:
        return 1 / (1 - min(saved_seconds / seconds, 0.9999))

    kept_keys = "gpu", "offloaded_calls", "offloaded_seconds", "gpu_seconds", "startup_seconds"
    offloaded_seconds = potential["offloaded_seconds"]
    device_seconds = potential["gpu_seconds"] + potential["startup_seconds"]
    return {key: potential[key] for key in kept_keys} | {
        "stayed_seconds": drop_zeros(potential["stayed_seconds"]),
        "library_share": min(1, offloaded_seconds / max(time["library_seconds"], 1e-9)),
        "amdahl_limit": get_speedup(offloaded_seconds),
        "predicted_speedup": get_speedup(offloaded_seconds - device_seconds),
    }


def subtract_reports(
    after: Report, before: Report, start: float, seconds: float, waiting_seconds: float
) -> Report:
    """The interval has `seconds` from the monotonic time `start`, between the two reports."""
    report = Report(subtract_counters({**after, "timeline": None}, before))
    report["seconds"] = seconds
    report["timeline"] = clip_timeline(after["timeline"], start)
    report["routines"] = [row for row in report["routines"] if row["calls"] or row["seconds"]]
    report["other_routines"] = [row for row in report["other_routines"] if row["seconds"]]
    report["devices"] = [
        row for row in report["devices"] if row["kernels"] or row["bytes_to"] or row["bytes_from"]
    ]
    for row in report["routines"]:
        row["stayed"], row["stayed_seconds"] = map(
            drop_zeros, (row["stayed"], row["stayed_seconds"])
        )

    library_seconds = min(report["time"]["library_seconds"], seconds)
    waiting_seconds = min(waiting_seconds, seconds - library_seconds)
    report["time"] = {
        "library_seconds": library_seconds,
        "waiting_seconds": waiting_seconds,
        "outside_seconds": seconds - library_seconds - waiting_seconds,
        "thread_seconds": report["time"]["thread_seconds"],
    }
    if report["potential"]:
        report["potential"] = predict_speedup(report["potential"], report["time"], seconds)
    return report

"""Formats runs and their summary, and compares them with the targets."""

import statistics
from dataclasses import dataclass, replace

from accuracy import RELATIVE_TOLERANCE, compute_relative_error
from records import Record, merge_rounds, select_latest_rounds
from runner import NVBLAS_DOES_NOT_APPLY
from suite import PROGRAMS, SIZES

MIN_SPEEDUP = 0.98
# These apply at full size on a GPU.
MIN_MEAN_SPEEDUP = 3
MIN_MEAN_SPEEDUP_OVER_NVBLAS = 2
MIN_PROGRAM_SPEEDUPS = {"dftb": 5, "ausurf112": 2}
MIN_FRACTION_OF_LIMIT = 0.8

# The means and the fraction of the limit leave out MPI launches.
SERIAL_PROGRAMS = [name for name, program in PROGRAMS.items() if program.rank_count is None]

HEADINGS = (
    "Program",
    "Plain",
    "Offramp",
    "NVBLAS",
    "Speedup",
    "Amdahl limit",
    "Of limit",
    "Predicted",
    "Error",
    "Misses",
)


@dataclass(frozen=True)
class Row:
    """A program whose plain run and run under Offramp both completed."""

    plain: Record
    offramp: Record
    never: Record | None
    nvblas: Record | None
    relative_error: float

    @property
    def speedup(self) -> float:
        return self.plain.seconds / self.offramp.seconds

    @property
    def has_gpu_targets(self) -> bool:
        return self.plain.size == "full" and not str(self.offramp.device).startswith("cpu")

    @property
    def is_limit_derived(self) -> bool:
        return self.never is None or not self.never.is_measured

    @property
    def amdahl_limit(self) -> float | None:
        if self.never and self.never.is_measured:
            return self.never.amdahl_limit
        seconds = self.offramp.non_offloadable_seconds
        return self.plain.seconds / seconds if seconds else None

    @property
    def nvblas_seconds(self) -> float | None:
        """The plain time where NVBLAS does not apply or fails, and None where it was not run."""
        if self.nvblas is None or self.nvblas.skip_reason not in (None, NVBLAS_DOES_NOT_APPLY):
            return None if PROGRAMS[self.plain.program].supports_nvblas else self.plain.seconds
        return (self.nvblas if self.nvblas.is_measured else self.plain).seconds

    def list_misses(self) -> list[str]:
        misses = []
        if self.relative_error > RELATIVE_TOLERANCE:
            misses.append(f"error over {RELATIVE_TOLERANCE:g}")
        target = MIN_SPEEDUP
        if self.has_gpu_targets:
            target = MIN_PROGRAM_SPEEDUPS.get(self.plain.program, target)
            limit = self.amdahl_limit if self.plain.program in SERIAL_PROGRAMS else None
            if limit and self.speedup < MIN_FRACTION_OF_LIMIT * limit:
                misses.append(f"under {MIN_FRACTION_OF_LIMIT:.0%} of limit")
        if self.speedup < target:
            misses.append(f"under {target}x")
        return misses


def format_ratio(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.2f}x"


def format_time(record: Record | None) -> str:
    if record is None:
        return "-"
    time = f"failed ({record.error})" if record.error else f"{record.seconds:.2f} s"
    return record.skip_reason or time + (f" ({record.launch})" if record.launch else "")


def format_run(record: Record, plain: Record | None) -> str:
    parts = [format_time(record)]
    if record.is_measured and plain and plain.is_measured and record is not plain:
        parts.append(format_ratio(plain.seconds / record.seconds))
        parts.append(f"error {compute_relative_error(record.values, plain.values):.0e}")
    if record.device:
        parts.append(f"{record.offloaded_count} calls on {record.device}")
    if record.amdahl_limit:
        parts.append(f"limit {format_ratio(record.amdahl_limit)}")
    if record.predicted_speedup:
        parts.append(f"predicted {format_ratio(record.predicted_speedup)}")
    if record.nvblas_setting:
        parts.append(record.nvblas_setting)
    return f"{record.program:16} {record.mode:7} {', '.join(parts)}"


def format_cells(row: Row) -> list[str]:
    limit = row.amdahl_limit
    nvblas_time = format_time(row.nvblas) if row.nvblas and not row.nvblas.skip_reason else "-"
    return [
        row.plain.program,
        format_time(row.plain),
        format_time(row.offramp),
        nvblas_time if PROGRAMS[row.plain.program].supports_nvblas else NVBLAS_DOES_NOT_APPLY,
        format_ratio(row.speedup),
        ("~" if limit and row.is_limit_derived else "") + format_ratio(limit),
        f"{row.speedup / limit:.0%}" if limit else "-",
        format_ratio(row.never.predicted_speedup if row.never else None),
        f"{row.relative_error:.0e}",
        ", ".join(row.list_misses()),
    ]


def format_table(table: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(HEADINGS, *table, strict=True)]
    return [
        f"| {' | '.join(map(str.ljust, cells, widths))} |"
        for cells in (HEADINGS, ["-" * width for width in widths], *table)
    ]


def format_mean(peer: str, ratios: list[float], target: float | None) -> list[str]:
    if not ratios:
        return []
    mean = statistics.geometric_mean(ratios)
    program_count = len(SERIAL_PROGRAMS)
    line = f"Geometric mean over {peer}: {mean:.2f}x, {len(ratios)} of {program_count} programs"
    return [line + (f"; target {target}x{', MISS' if mean < target else ''}" if target else "")]


def summarize_records(records: list[Record]) -> tuple[str, bool]:
    """Returns the summary, and whether every run but NVBLAS's completed with the plain result."""
    rounds = select_latest_rounds(records)
    merged = {key: merge_rounds(value) for key, value in rounds.items()}
    is_correct = not any(record.error for record in merged.values() if record.mode != "nvblas")
    lines = []
    for size in SIZES:
        rows, table = [], []
        for name in PROGRAMS:
            plain, offramp, never, nvblas = (
                merged.get((size, name, mode)) for mode in ("plain", "offramp", "never", "nvblas")
            )
            if plain and offramp and plain.is_measured and offramp.is_measured:
                error = max(
                    compute_relative_error(record.values, plain.values)
                    for record in rounds[size, name, "offramp"]
                )
                is_correct &= error <= RELATIVE_TOLERANCE
                if (
                    nvblas
                    and nvblas.is_measured
                    and compute_relative_error(nvblas.values, plain.values) > RELATIVE_TOLERANCE
                ):
                    nvblas = replace(nvblas, error="wrong result")
                rows.append(Row(plain, offramp, never, nvblas, error))
                table.append(format_cells(rows[-1]))
            elif plain or offramp:
                times = map(format_time, (plain, offramp))
                table.append([name, *times, *["-"] * (len(HEADINGS) - 4), "incomplete"])
        if not table:
            continue
        rows = [row for row in rows if row.plain.program in SERIAL_PROGRAMS]
        has_targets = any(row.has_gpu_targets for row in rows)
        lines += ["", f"Size: {size}", *format_table(table)]
        lines += format_mean(
            "a plain run", [row.speedup for row in rows], MIN_MEAN_SPEEDUP if has_targets else None
        )
        if any(row.nvblas and not row.nvblas.skip_reason for row in rows):
            lines += format_mean(
                "NVBLAS",
                [row.nvblas_seconds / row.offramp.seconds for row in rows if row.nvblas_seconds],
                MIN_MEAN_SPEEDUP_OVER_NVBLAS if has_targets else None,
            )
    return "\n".join(lines), is_correct

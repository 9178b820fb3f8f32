"""The results file: one JSON line for each run."""

import json
import statistics
from collections import defaultdict
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path


@dataclass(frozen=True)
class Record:
    program: str
    size: str
    mode: str
    start_time: str  # of the benchmark, so the rounds of one invocation share it
    launch: str | None = None  # under mpirun
    seconds: float = 0
    values: list[float] = field(default_factory=list)
    error: str | None = None
    skip_reason: str | None = None
    nvblas_setting: str | None = None
    device: str | None = None
    offloaded_count: int | None = None
    non_offloadable_seconds: float | None = None
    amdahl_limit: float | None = None
    predicted_speedup: float | None = None

    @property
    def is_measured(self) -> bool:
        return self.error is None and self.skip_reason is None


def append_record(path: Path, record: Record) -> None:
    with path.open("a") as file:
        print(json.dumps(asdict(record)), file=file)


def read_records(path: Path) -> list[Record]:
    return [Record(**json.loads(line)) for line in path.read_text().splitlines()]


def select_latest_rounds(records: list[Record]) -> dict[tuple[str, str, str], list[Record]]:
    """Returns the records of the last invocation of each launch, by (size, program, mode)."""
    rounds: dict[tuple[str, str, str], list[Record]] = defaultdict(list)
    for record in sorted(records, key=lambda record: record.start_time):
        key = (record.size, record.program, record.mode)
        rounds[key] = [
            earlier
            for earlier in rounds[key]
            if earlier.start_time == record.start_time
            or (earlier.launch != record.launch and earlier.is_measured)
        ] + [record]
    return dict(rounds)


def compute_median_record(rounds: list[Record]) -> Record:
    ordered = sorted(rounds, key=lambda record: record.seconds)
    return replace(
        ordered[len(ordered) // 2], seconds=statistics.median(record.seconds for record in rounds)
    )


def merge_rounds(rounds: list[Record]) -> Record:
    """Returns the first failure, or else a record with the median time of the fastest launch."""
    medians = (
        compute_median_record([record for record in rounds if record.launch == launch])
        for launch in dict.fromkeys(record.launch for record in rounds)
    )
    fastest = min(medians, key=lambda record: record.seconds)
    return next((record for record in rounds if not record.is_measured), fastest)

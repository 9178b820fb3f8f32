"""Times whole programs: plain, under Offramp and under NVBLAS. See docs/performance.md."""

import argparse
import itertools
import sys
from datetime import UTC, datetime
from pathlib import Path

import nvblas
from launches import list_launches
from records import Record, append_record, read_records
from runner import MODES, Runner
from suite import PROGRAMS, SIZES
from summary import format_run, summarize_records


def resolve_path(text: str) -> Path:
    return Path(text).resolve()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 bench/apps", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", help="run programs, and append to DIRECTORY/results.jsonl")
    run.add_argument("output_directory", type=resolve_path, metavar="DIRECTORY")
    run.add_argument("--programs", nargs="+", choices=PROGRAMS, default=list(PROGRAMS))
    run.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    run.add_argument("--size", choices=SIZES, default="small", help="default: small")
    run.add_argument("--rounds", type=int, default=1, help="runs of each mode; the median counts")
    run.add_argument("--timeout", type=float, default=200, help="seconds for a run; default: 200")
    run.add_argument("--bundles", type=resolve_path, help="the directory of the unpacked bundles")
    run.add_argument("--offramp", type=resolve_path, help="default: the bundle's, or from PATH")
    run.add_argument("--nvblas-setting", choices=nvblas.SETTINGS, help="default: the fastest")
    run.add_argument("--no-warm-up", action="store_true", help="omit each program's untimed run")
    run.add_argument(
        "--ndiag", nargs="+", type=int, choices=(1, 4, 9, 16), help="for ausurf112; default: 1 4 16"
    )
    run.add_argument(
        "--host-network", action="store_true", help="let mpirun listen on every interface"
    )
    summarize = commands.add_parser("summarize", help="combine results files into one table")
    summarize.add_argument("files", nargs="+", type=Path, metavar="FILE")
    return parser.parse_args()


def run_programs(arguments: argparse.Namespace) -> list[Record]:
    """Returns all records of the results file, including those of earlier invocations."""
    arguments.output_directory.mkdir(parents=True, exist_ok=True)
    results_path = arguments.output_directory / "results.jsonl"
    results_path.touch()
    runner = Runner(
        offramp=str(arguments.offramp or "offramp"),
        size=arguments.size,
        timeout=arguments.timeout,
        output_directory=arguments.output_directory,
        bundle_root=arguments.bundles,
        start_time=datetime.now(UTC).isoformat(),
        nvblas_setting=nvblas.SETTINGS.get(arguments.nvblas_setting),
        uses_host_network=arguments.host_network,
    )
    plain_records = {
        (record.program, record.launch): record
        for record in read_records(results_path)
        if (record.mode, record.size) == ("plain", arguments.size)
    }
    for name in arguments.programs:
        if not arguments.no_warm_up:
            runner.warm_up(PROGRAMS[name])
        launches = list_launches(PROGRAMS[name], arguments.ndiag)
        for launch, mode in itertools.product(launches * arguments.rounds, arguments.modes):
            record = runner.run_mode(PROGRAMS[name], mode, launch)
            append_record(results_path, record)
            if mode == "plain":
                plain_records[name, record.launch] = record
            print(format_run(record, plain_records.get((name, record.launch))), flush=True)
    return read_records(results_path)


def main() -> int:
    arguments = parse_arguments()
    try:
        if arguments.command == "run":
            records = run_programs(arguments)
        else:
            records = [record for path in arguments.files for record in read_records(path)]
    except OSError as exception:
        sys.exit(f"bench/apps: {exception}")
    summary, is_correct = summarize_records(records)
    print(summary)
    return 0 if is_correct else 1


sys.exit(main())

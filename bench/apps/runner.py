"""Runs a program in each mode, and saves its output."""

from dataclasses import dataclass, replace
from pathlib import Path

import nvblas
from environment import make_environment
from espresso import MissingInputError
from launches import Launch, NamespaceUnavailableError
from process import run_case
from records import Record
from reports import add_report_figures
from suite import Case, Environment, Program

MODES = ("plain", "offramp", "never", "nvblas")
NVBLAS_DOES_NOT_APPLY = "does not apply"


@dataclass
class Runner:
    offramp: str
    size: str
    timeout: float
    output_directory: Path
    bundle_root: Path | None
    start_time: str
    nvblas_setting: nvblas.Setting | None
    uses_host_network: bool
    nvblas_skip_reason: str | None = None

    def warm_up(self, program: Program) -> None:
        """Fills the page cache and Python's bytecode cache, which the first mode would pay for."""
        environment = make_environment(program, self.bundle_root)
        case = program.get_case("tiny", environment)
        run_case(case, environment, self.timeout, program.needs_large_stack)

    def run_mode(self, program: Program, mode: str, launch: Launch | None) -> Record:
        environment = make_environment(program, self.bundle_root)
        launch_name = str(launch) if launch else None
        record = Record(program.name, self.size, mode, self.start_time, launch_name)
        report_path = self._get_path(record, "json")  # under mpirun, rank 0's
        try:
            case = program.get_case(self.size, environment)
            if mode in ("offramp", "never"):
                options = ["--report", str(report_path)]
                options += ["--offload", mode] if mode == "never" else []
                case = replace(case, command=[self.offramp, "run", *options, "--", *case.command])
            if launch:
                case = launch.wrap_case(case, self.uses_host_network)
        except (MissingInputError, NamespaceUnavailableError) as exception:
            return replace(record, skip_reason=str(exception))
        if mode == "nvblas":
            return self._run_nvblas(record, program, case, environment)
        record = self._measure_case(record, program, case, environment)
        has_report = mode != "plain" and record.is_measured
        return add_report_figures(record, report_path) if has_report else record

    def _get_path(self, record: Record, suffix: str) -> Path:
        name = record.program + (record.launch or "").replace(" ", "")
        return self.output_directory / f"{name}.{record.size}.{record.mode}.{suffix}"

    def _measure_case(
        self, record: Record, program: Program, case: Case, environment: Environment
    ) -> Record:
        completion = run_case(case, environment, self.timeout, program.needs_large_stack)
        self._get_path(record, "stdout").write_text(completion.stdout)
        self._get_path(record, "stderr").write_text(completion.stderr)
        values = program.parse_results(completion.stdout)
        error = completion.error or (None if values else "no result in the output")
        return replace(record, seconds=completion.seconds, values=values, error=error)

    def _run_nvblas(
        self, record: Record, program: Program, case: Case, environment: Environment
    ) -> Record:
        if not program.supports_nvblas:
            return replace(record, skip_reason=NVBLAS_DOES_NOT_APPLY)
        if program.rank_count:
            return replace(record, skip_reason="not run under mpirun")
        if self.nvblas_skip_reason:
            return replace(record, skip_reason=self.nvblas_skip_reason)
        directory = self.output_directory
        try:
            tuned = self.nvblas_setting or nvblas.select_setting(environment, directory)
            self.nvblas_setting = tuned
            # A program may fail only with pinning, so a failure is retried without it.
            for setting in dict.fromkeys([tuned, replace(tuned, is_pinned=False)]):
                preloading = nvblas.add_nvblas(environment, setting, directory)
                record = self._measure_case(record, program, case, preloading)
                if record.is_measured or record.seconds >= self.timeout:
                    break
        except nvblas.NvblasUnavailableError as exception:
            self.nvblas_skip_reason = str(exception)
            return replace(record, skip_reason=self.nvblas_skip_reason)
        return replace(record, nvblas_setting=str(setting))

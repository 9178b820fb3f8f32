"""Runs one command in a temporary directory, and measures its wall time."""

import contextlib
import os
import resource
import signal
import subprocess
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from suite import Case, Environment


@dataclass(frozen=True)
class Completion:
    seconds: float
    stdout: str
    stderr: str
    error: str | None


def raise_stack_limit() -> None:
    _, hard_limit = resource.getrlimit(resource.RLIMIT_STACK)
    resource.setrlimit(resource.RLIMIT_STACK, (hard_limit, hard_limit))


def kill_process_group(group_id: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(group_id, signal.SIGKILL)


def wait_for_exit(process: subprocess.Popen[bytes], timeout: float) -> int:
    # Popen.wait(timeout) polls, which would add up to 50 ms.
    timer = threading.Timer(timeout, kill_process_group, [process.pid])
    timer.start()
    try:
        return process.wait()
    except KeyboardInterrupt:
        kill_process_group(process.pid)
        raise
    finally:
        timer.cancel()


def run_case(
    case: Case, environment: Environment, timeout: float, needs_large_stack: bool = False
) -> Completion:
    """XDG_CACHE_HOME is empty, so that every run is a first run."""
    with (
        tempfile.TemporaryDirectory(prefix="offramp-apps-") as directory,
        tempfile.TemporaryFile("w+", errors="replace") as stdout,
        tempfile.TemporaryFile("w+", errors="replace") as stderr,
    ):
        for name, text in case.input_files.items():
            Path(directory, name).write_text(text)
        start = time.perf_counter()
        try:
            process = subprocess.Popen(
                case.command,
                cwd=directory,
                env={**environment, "XDG_CACHE_HOME": f"{directory}/cache"},
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                process_group=0,
                preexec_fn=raise_stack_limit if needs_large_stack else None,
            )
        except OSError as exception:
            return Completion(0, "", "", f"cannot start {case.command[0]}: {exception.strerror}")
        status = wait_for_exit(process, timeout)
        seconds = time.perf_counter() - start
        error = None
        if status != 0:
            error = (
                f"timeout after {timeout:g} s" if seconds >= timeout else f"exit status {status}"
            )
        stdout.seek(0)
        stderr.seek(0)
        return Completion(seconds, stdout.read(), stderr.read(), error)

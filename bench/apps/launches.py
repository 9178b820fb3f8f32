"""Starts a program's MPI ranks on this machine's cores."""

import math
import os
import socket
import subprocess
import sys
from dataclasses import dataclass, replace

from suite import PROGRAM_DIRECTORY, Case, Program

NAMESPACE_PREFIX = ["unshare", "-rn", sys.executable, str(PROGRAM_DIRECTORY / "enable_loopback.py")]


class NamespaceUnavailableError(Exception):
    pass


@dataclass(frozen=True)
class Launch:
    rank_count: int
    ndiag: int | None  # pw.x's number of ranks for a dense eigenproblem

    def __str__(self) -> str:
        return " ".join(["-np", str(self.rank_count), *self.list_program_options()])

    def list_program_options(self) -> list[str]:
        return [] if self.ndiag is None else ["-ndiag", str(self.ndiag)]

    def wrap_case(self, case: Case, uses_host_network: bool) -> Case:
        """The ranks divide all cores. Open MPI's binding would leave each rank only one."""
        command = [
            *([] if uses_host_network else get_isolation_prefix()),
            *("mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"),
            *("-x", f"OMP_NUM_THREADS={count_cores() // self.rank_count}"),
            *("-np", str(self.rank_count), *case.command, *self.list_program_options()),
        ]
        return replace(case, command=command)


def count_cores() -> int:
    return len(os.sched_getaffinity(0))


def get_isolation_prefix() -> list[str]:
    """mpirun listens on every interface, so it gets a network namespace with only loopback."""
    if [name for _, name in socket.if_nameindex()] == ["lo"]:
        return []
    if subprocess.run([*NAMESPACE_PREFIX, "true"], stderr=subprocess.DEVNULL).returncode != 0:
        raise NamespaceUnavailableError("no network namespace for mpirun; see --host-network")
    return NAMESPACE_PREFIX


def list_launches(program: Program, ndiag_values: list[int] | None) -> list[Launch | None]:
    """Returns [None] for a program that runs without mpirun."""
    if program.rank_count is None:
        return [None]
    rank_count = min(program.rank_count, count_cores())
    if not program.ndiag_values:
        return [Launch(rank_count, None)]
    # pw.x rounds -ndiag down to a square grid.
    grid_sizes = (math.isqrt(min(n, rank_count)) for n in ndiag_values or program.ndiag_values)
    return [Launch(rank_count, size**2) for size in dict.fromkeys(grid_sizes)]

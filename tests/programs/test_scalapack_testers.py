"""ScaLAPACK's and the PBLAS's own testers, with every call forced to a device.

OFFRAMP_TEST_SCALAPACK_FULL=1 runs every precision, and on Open MPI the packaged input files,
which need four ranks.
"""

import os
import re
from pathlib import Path

import pytest
from harness import (
    LIBRARIES,
    SKIP_LOCAL_BLAS,
    make_mpirun_command,
    make_run_command,
    read_report,
    run_in_network_namespace,
    sum_rank_reports,
)

IS_FULL = bool(os.environ.get("OFFRAMP_TEST_SCALAPACK_FULL"))
# MPICH's ranks do not yield their cores, so it gets no more than two.
LAUNCHERS = {
    "openmpi": make_mpirun_command(4 if IS_FULL else 2),
    "mpich": ["mpirun.mpich", "-np", "2"],
}
# The real and the complex executable, the input file, and the real routines that it calls.
TESTERS = {
    "lu": ("x?lu", "x?lu", "LU.dat", ["getrf"]),
    "llt": ("x?llt", "x?llt", "LLT.dat", ["potrf"]),
    "inv": ("x?inv", "x?inv", "INV.dat", ["getrf", "potrf", "trtri"]),
    "sep": ("x?sep", "x?sep", "SEP.dat", ["syevx", "syevd"]),
    "gsep": ("x?gsep", "x?gsep", "SEP.dat", ["sygvx"]),
    "sepr": ("x?syevr", "x?heevr", "SEPR.dat", ["syevr"]),
    "pblas": ("PBLAS/?pb3tst", "PBLAS/?pb3tst", "PBLAS/P?BLAS3TST.dat", ["gemm", "trsm"]),
}
CASES = [
    (mpi, device, tester, precision)
    for mpi, device, precisions in [("openmpi", "cuda", "dc"), ("mpich", "cpu", "z")]
    for tester in TESTERS
    for precision in ("sdcz" if IS_FULL else precisions)
]
# Size 21 and the packaged threshold, for a triangle, grid, matrix type and choice of subsets.
EIGENSOLVER_TEST = "' '\n'TEST'\n1\n21\n1\n'{}'\n1\n{}\n{}\n4\n1\n{}\n'{}'\n50.0\n-1\n"
NO_FAILURE_PATTERN = r" 0 +tests completed and failed"
# The testers also pass extreme input, empty matrices, invalid arguments and short workspaces.
EXPECTED_REASONS = {"too_small", "workspace_query", "inside_host_call", "invalid_arguments"}
EXPECTED_REASONS |= {"unusual_input", "failed_check", "outside_grid"}


def reduce_input(text):
    if "Symmetric Eigensolver" in text:
        tests = [("L", 1, 2, 8, "Y"), ("U", 2, 1, 10, "N")]
        header = text[: text.index("' '\n'TEST 1")]
        body = "".join(EIGENSOLVER_TEST.format(*test) for test in tests)
        return f"{header}{body}' '\n'End of tests'\n-1\n"
    for pattern, value in [
        (r"number of process grids", "2"),
        (r"values of P$", "1 2"),
        (r"values of Q$", "2 1"),
        (r"[Nn]umber of (NB|NRHS|NBRHS)'s", "1"),
        (r"number of tests problems", "2"),
    ]:
        text = re.sub(rf"^[\d ]+(?=\s+{pattern})", value, text, flags=re.MULTILINE)
    return text


def assert_tester_passed(output):
    if "TOTAL TESTS" in output:  # a PBLAS tester's table of passed, failed and skipped tests
        rows = re.findall(r"^ *\| +P\w+ +\d+ +(\d+) +(\d+) +\d+", output, re.MULTILINE)
        assert len(rows) >= 8, output
        assert all(int(passed) > 0 and failed == "0" for passed, failed in rows), output
        assert "*** ERROR ***" not in output
    else:
        assert re.search(r"[1-9]\d* +tests completed and passed", output), output
        assert re.search(NO_FAILURE_PATTERN, output), output


@pytest.mark.usefixtures("shared_cores")
@pytest.mark.parametrize(("mpi", "device", "tester", "precision"), CASES, indirect=["device"])
def test_tester_passes_with_forced_offload(mpi, device, tester, precision):
    real_name, complex_name, input_name, families = TESTERS[tester]
    is_complex = precision in "cz"
    input_path = Path("/usr/share/scalapack") / input_name.replace("?", precision.upper())
    text = input_path.read_text()
    if not IS_FULL or mpi == "mpich":
        text = reduce_input(text)
    Path(input_path.name).write_text(text)
    name = (complex_name if is_complex else real_name).replace("?", precision)
    command = make_run_command(
        [LIBRARIES / f"scalapack/{mpi}-tests" / name], SKIP_LOCAL_BLAS, device=device
    )
    # The tester of p?syevr branches on uninitialized stack variables, and so reports a failure in
    # up to half of its runs without Offramp too. Offramp's results are the same in every attempt.
    for _ in range(20 if tester == "sepr" else 1):
        completed = run_in_network_namespace([*LAUNCHERS[mpi], *command])
        if re.search(NO_FAILURE_PATTERN, completed.stdout):
            break
    assert_tester_passed(completed.stdout)

    counts = sum_rank_reports()
    for family in families:
        outcomes = +counts[f"p{precision}{family.replace('sy', 'he') if is_complex else family}"]
        assert outcomes.keys() <= EXPECTED_REASONS | {"offloaded"}
        assert outcomes["offloaded"] > outcomes["failed_check"] + outcomes["unusual_input"]
    assert read_report()["devices"][0]["kernels"] > 0

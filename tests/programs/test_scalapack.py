"""ScaLAPACK calls, compared with those of a run without Offramp."""

import json
import os
import pickle
import shutil
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest
from harness import (
    BUILD,
    CLIENTS,
    DEBIAN_PYTHON,
    OFFRAMP,
    SKIP_LOCAL_BLAS,
    make_mpirun_command,
    make_run_command,
    read_report,
    run_in_network_namespace,
    sum_rank_reports,
)

SEED_COUNT = int(os.environ.get("OFFRAMP_TEST_SCALAPACK_SEEDS", "1"))
CLIENT = [DEBIAN_PYTHON, CLIENTS / "scalapack_calls.py"]
TWO_CALLS = ["--families", "gemm", "syevd", "--precisions", "d", "--whole-grid", "--avoid-defects"]
LARGE_SIZE = ["--sizes", "512", "513", "--blocks", "64"]
EIGENSOLVERS = ["syev", "syevd", "syevr", "syevx", "sygvx"]

pytestmark = pytest.mark.usefixtures("shared_cores")


def parse_records(directory, name):
    """Returns {label: [(routine, is_member, results) for each rank that made the call]}."""
    calls = defaultdict(list)
    for path in sorted(Path(directory).glob(f"{name}.*.pickle")):
        for label, *record in pickle.loads(path.read_bytes()):
            calls[label].append(record)
    return calls


@pytest.fixture(scope="session")
def run_reference(tmp_path_factory):
    """Runs the client without Offramp, once for each set of arguments."""
    records = {}

    def run_once(rank_count, arguments):
        key = (rank_count, *arguments)
        if key not in records:
            directory = tmp_path_factory.mktemp("reference")
            client = [*CLIENT, directory / "expected", "--avoid-defects", *arguments]
            run_in_network_namespace([*make_mpirun_command(rank_count), *client])
            records[key] = parse_records(directory, "expected")
        return records[key]

    return run_once


def assemble_matrix(records, name):
    parts = np.array([results[name] for _, is_member, results in records if is_member])
    matrix = np.take_along_axis(parts, np.isnan(parts).argmin(axis=0)[None], axis=0)[0]
    assert ((parts == matrix) | np.isnan(parts)).all(), "copies of a replicated block differ"
    if name != "Z" or not matrix.any():
        return matrix
    largest = matrix[abs(matrix).argmax(axis=0), range(matrix.shape[1])]
    return matrix * (abs(largest) / largest)  # an eigenvector's phase is arbitrary


def assert_close(actual, expected, label):
    is_exact = expected.dtype.kind == "i"
    tolerance = 0 if is_exact else 32 * len(expected) * np.finfo(expected.dtype).eps
    assert actual.shape == expected.shape, label
    assert abs(actual - expected).max(initial=0) <= tolerance * abs(expected).max(initial=0), label


def assert_same_results(expected_calls):
    actual_calls = parse_records(".", "actual")
    assert list(actual_calls) == list(expected_calls) != []
    for label, expected in expected_calls.items():
        actual = actual_calls[label]
        for (*_, actual_results), (*_, expected_results) in zip(actual, expected, strict=True):
            assert actual_results.keys() == expected_results.keys(), label
            for name in filter(str.islower, expected_results):
                assert_close(actual_results[name], expected_results[name], f"{name} of {label}")
        for name in filter(str.isupper, expected[0][2]):
            matrices = [assemble_matrix(records, name) for records in (actual, expected)]
            assert_close(*matrices, f"{name} of {label}")
        assert len({results["w"].tobytes() for *_, results in actual if "w" in results}) <= 1, label


def count_calls(calls, condition):
    records = [record for records in calls.values() for record in records]
    return Counter(name for name, is_member, results in records if condition(is_member, results))


def count_outcomes(outcome):
    """Returns {routine: calls} over the reports of all ranks, for ScaLAPACK's routines."""
    return +Counter({name: row[outcome] for name, row in sum_rank_reports().items()})


def run_client(rank_count, arguments, *options, env=None, **settings):
    command = make_run_command(
        [*CLIENT, "actual", *arguments], SKIP_LOCAL_BLAS, *options, **settings
    )
    return run_in_network_namespace([*make_mpirun_command(rank_count), *command], env)


def run_with_other_last_rank(last_rank_prefix):
    """Runs two ranks. The second is started through `last_rank_prefix`, in place of Offramp."""
    client = [*CLIENT, "actual", *TWO_CALLS]
    first_rank = [*make_mpirun_command(1), *make_run_command(client)]
    run_in_network_namespace([*first_rank, ":", "-np", "1", *last_rank_prefix, *client])


def test_random_calls_match_scalapack(run_reference, device):
    arguments = ["--seeds", "0", str(SEED_COUNT)]
    expected = run_reference(4, arguments)
    run_client(4, arguments, device=device)
    assert_same_results(expected)
    assert count_outcomes("offloaded") == count_calls(expected, lambda is_member, _: is_member)
    assert len(count_outcomes("offloaded")) == 48
    outside_counts = count_calls(expected, lambda is_member, _: not is_member)
    assert count_outcomes("outside_grid") == outside_counts != {}
    assert read_report()["devices"][0]["kernels"] >= 48 * SEED_COUNT


def test_workspace_is_accepted_exactly_if_scalapack_accepts_it():
    arguments = ["--scenario", "workspaces", "--families", *EIGENSOLVERS, "--precisions", "dz"]
    arguments += ["--whole-grid", "--blocks", "3", "5", "--seeds", "0", str(SEED_COUNT)]
    run_client(2, arguments)
    calls = parse_records(".", "actual")
    accepted_counts = count_calls(calls, lambda _, results: results["info"][0] == 0)
    assert count_outcomes("offloaded") == accepted_counts
    rejected_counts = count_calls(calls, lambda _, results: results["info"][0] < 0)
    assert count_outcomes("invalid_arguments") == rejected_counts


def test_objection_of_one_rank_sends_all_to_scalapack(run_reference):
    arguments = ["--scenario", "refused", "--families", "potrf", "--precisions", "d"]
    expected = run_reference(2, [*arguments, "--whole-grid"])
    run_client(2, [*arguments, "--whole-grid"])
    assert_same_results(expected)
    assert [records[0][2]["info"][0] for records in expected.values()] == [-1, -1, -4, 4, 0, 0]
    counts = sum_rank_reports()["pdpotrf"]
    reasons = ["invalid_arguments", "failed_check", "rounding_mode", "offloaded"]
    assert [counts[reason] for reason in reasons] == [6, 2, 2, 2]


@pytest.mark.parametrize(
    ("variables", "options", "outcome"),
    [
        ({"CUDA_MOCK_GPUS": "0"}, [], "no_device"),
        ({"CUDA_MOCK_FAULT": "die", "CUDA_MOCK_FAULT_STEP": "3"}, [], "fallbacks"),
        ({}, [f"{SKIP_LOCAL_BLAS},pdgemm,psyevd"], "skipped"),
    ],
)
def test_all_ranks_fall_back_together(run_reference, mock_cuda, variables, options, outcome):
    run_client(2, TWO_CALLS, *options, device=mock_cuda, env=variables)
    assert_same_results(run_reference(2, TWO_CALLS))
    assert count_outcomes(outcome) == {"pdgemm": 2, "pdsyevd": 2}


def test_matrix_above_memory_limit_stays_distributed(run_reference):
    arguments = ["--families", "syevd", "--precisions", "z", "--sizes", "99", "100", "--whole-grid"]
    arguments.append("--avoid-defects")
    run_client(2, arguments, "--memory=128K")
    assert_same_results(run_reference(2, arguments))
    assert count_outcomes("no_memory") == {"pzheevd": 2}


def test_no_fallback_stops_the_job(mock_cuda):
    command = make_run_command([*CLIENT, "actual", *TWO_CALLS], "--no-fallback", device=mock_cuda)
    variables = {"CUDA_MOCK_FAULT": "die", "CUDA_MOCK_FAULT_STEP": "3"}
    completed = run_in_network_namespace([*make_mpirun_command(2), *command], variables, status=69)
    assert "stopping, because of --no-fallback" in completed.stderr


def test_rank_without_engine_still_votes(run_reference):
    for directory in ("bin", "lib/offramp"):
        shutil.copytree(BUILD / directory, Path("copy") / directory, copy_function=os.symlink)
    Path("copy/bin/offramp").unlink()
    shutil.copy(OFFRAMP, "copy/bin")
    Path("copy/lib/offramp/libofframp-engine.so").unlink()
    Path("copy/lib/offramp/libofframp-engine.so").touch()
    run_with_other_last_rank(["copy/bin/offramp", *make_run_command([])[1:]])
    assert_same_results(run_reference(2, TWO_CALLS))
    assert count_outcomes("no_engine") == {"pdgemm": 2, "pdsyevd": 2}


@pytest.mark.parametrize("prefix", [[], [OFFRAMP, "run", "--offload=never", "--"]])
def test_rank_without_equal_offramp_does_not_deadlock(run_reference, prefix):
    run_with_other_last_rank(prefix)
    assert_same_results(run_reference(2, TWO_CALLS))
    assert count_outcomes("ranks_not_intercepted") == {"pdgemm": 1, "pdsyevd": 1}


def test_ranks_on_two_nodes_use_gemr2d(run_reference, cluster):
    arguments = ["--whole-grid", "--plain-descriptors", "--precisions", "sz"]
    expected = run_reference(2, arguments)
    command = make_run_command([*CLIENT, "actual", *arguments])
    cluster.run_checked(*cluster.make_mpirun_command(1), *command)
    assert_same_results(expected)
    assert count_outcomes("offloaded") == count_calls(expected, lambda *_: True)


def test_launcher_inside_job_offloads_on_one_node(run_reference):
    command = [*make_mpirun_command(2), *CLIENT, "actual", *TWO_CALLS]
    run_in_network_namespace(make_run_command(command))
    assert_same_results(run_reference(2, TWO_CALLS))
    assert count_outcomes("offloaded") == {"pdgemm": 2, "pdsyevd": 2}


def test_launcher_inside_job_does_not_wait_for_another_node(run_reference, cluster):
    command = [*cluster.make_mpirun_command(1), *CLIENT, "actual", *TWO_CALLS]
    cluster.run_checked(*make_run_command(command))
    assert_same_results(run_reference(2, TWO_CALLS))
    assert count_outcomes("ranks_not_intercepted") == {"pdgemm": 1, "pdsyevd": 1}


def test_default_mode_offloads_only_where_the_model_gains(run_reference, device):
    arguments = [*TWO_CALLS, *LARGE_SIZE]
    run_client(2, arguments, device=device, offload="auto")
    assert_same_results(run_reference(2, arguments))
    if device == "cuda":
        assert count_outcomes("offloaded")["pdsyevd"] == 2
    else:  # the worker has one rank's cores
        assert count_outcomes("host_is_faster") == {"pdgemm": 2, "pdsyevd": 2}


def test_small_calls_need_no_other_rank(run_reference):
    client = [*CLIENT, "actual", *TWO_CALLS]
    second_rank_without_offramp = ["sh", "-c", 'exec env -u LD_AUDIT "$@"', "sh", *client]
    launcher = [*make_mpirun_command(1), *client, ":", "-np", "1", *second_rank_without_offramp]
    run_in_network_namespace(make_run_command(launcher, offload="auto"))
    assert_same_results(run_reference(2, TWO_CALLS))
    assert sum_rank_reports()["pdsyevd"]["too_small"] == 1


def test_prediction_includes_scalapack():
    arguments = ["--families", "syevd", "--precisions", "z", "--whole-grid", "--avoid-defects"]
    run_client(2, [*arguments, *LARGE_SIZE], offload="never")
    for path in Path().glob("report*.json"):
        potential = json.loads(path.read_text())["potential"]
        assert potential["offloaded_calls"] == 1
        assert 0 < potential["gpu_seconds"] < potential["offloaded_seconds"]
    assert count_outcomes("offload_never")["pzheevd"] == 2

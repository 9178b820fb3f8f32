"""The whole-program benchmark, bench/apps."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
from harness import OFFRAMP, OPENBLAS, ROOT, run_command

BENCHMARK = [sys.executable, ROOT / "bench/apps"]

# From plain runs of numpy 2.5 and Debian's R; pw.x's is the energy in test_real_programs.py.
EXPECTED_FIRST_VALUES = {
    "gaussian_process": 0.1038750901,
    "pca": 1049.282922,
    "scf": -85.98477404,
    "stability": 0.3957468044,
    "lanczos": 40548.30411,
    "nmf": 152.7914017,
    "split_step": 0.5484362405,
    "rbf": 26.08895204,
    "r": 1.551042787,
    "qe": -63.30858217,
}


def run_benchmark(*options, env=None):
    command = [*BENCHMARK, "run", "out", "--size", "tiny", "--no-warm-up", "--offramp", OFFRAMP]
    return run_command([*command, *options], env)


def read_records():
    return [json.loads(line) for line in Path("out/results.jsonl").read_text().splitlines()]


def parse_table(output):
    """Returns {program: {heading: cell}}."""
    headings, _, *rows = (
        [cell.strip() for cell in line.split("|")[1:-1]]
        for line in output.splitlines()
        if line.startswith("|")
    )
    return {row[0]: dict(zip(headings, row, strict=True)) for row in rows}


def make_record(program, mode, seconds, **fields):
    record = {"program": program, "size": "full", "mode": mode, "start_time": "1", "values": [1.0]}
    return record | {"seconds": seconds, "device": "cuda:0"} | fields


def summarize_parts(*parts):
    for index, records in enumerate(parts):
        Path(str(index)).write_text("".join(json.dumps(record) + "\n" for record in records))
    return run_command([*BENCHMARK, "summarize", *map(str, range(len(parts)))])


def test_programs_compute_expected_values_under_offramp():
    completed = run_benchmark("--modes", "offramp", "--programs", *EXPECTED_FIRST_VALUES)
    assert completed.returncode == 0, completed.stdout + completed.stderr
    first_values = {record["program"]: record["values"][0] for record in read_records()}
    assert first_values == pytest.approx(EXPECTED_FIRST_VALUES, rel=1e-8)
    report = json.loads(Path("out/scf.tiny.offramp.json").read_text())
    assert "dsygvd" in [routine["name"] for routine in report["routines"]]
    assert "offramp:" in Path("out/scf.tiny.offramp.stderr").read_text()


def test_modes_of_separate_invocations_form_one_row():
    run_benchmark("--programs", "r", "--modes", "plain", "never")
    completed = run_benchmark(
        "--programs", "r", "--modes", "offramp", "nvblas", env={"CUDA_HOME": "missing"}
    )
    assert completed.returncode == 0, completed.stdout + completed.stderr
    plain, never, offramp, nvblas = read_records()
    assert len(plain["values"]) == 12
    assert "libnvblas is not in missing/lib64" in nvblas["skip_reason"]
    row = parse_table(completed.stdout)["r"]
    assert row["Speedup"] == f"{plain['seconds'] / offramp['seconds']:.2f}x"
    assert never["amdahl_limit"] > 1
    assert row["Amdahl limit"] == f"{never['amdahl_limit']:.2f}x"
    assert float(row["Error"]) < 1e-8


def test_nvblas_mode_preloads_the_library():
    Path("lib64").mkdir()
    Path("lib64/libnvblas.so.13").symlink_to(OPENBLAS)
    options = ["--programs", "r", "scf", "--modes", "nvblas", "--nvblas-setting", "4096-pinned"]
    run_benchmark(*options, env={"CUDA_HOME": str(Path.cwd()), "LD_DEBUG": "files"})
    r, scf = read_records()
    assert r["values"][0] == pytest.approx(EXPECTED_FIRST_VALUES["r"], rel=1e-8)
    assert "lib64/libnvblas.so.13" in Path("out/r.tiny.nvblas.stderr").read_text()
    assert "TILE_DIM 4096\nNVBLAS_AUTOPIN" in Path("out/nvblas.conf").read_text()
    assert scf["skip_reason"] == "does not apply"


def test_mpi_launch_runs_every_rank_under_offramp():
    completed = run_benchmark("--programs", "qe_np16", "--modes", "offramp")
    assert completed.returncode == 0, completed.stdout + completed.stderr
    (record,) = read_records()
    if record["skip_reason"]:
        pytest.skip(record["skip_reason"])
    rank_count = min(16, len(os.sched_getaffinity(0)))
    assert record["launch"] == f"-np {rank_count}"
    assert record["values"] == [EXPECTED_FIRST_VALUES["qe"]]
    reports = [json.loads(path.read_text()) for path in Path("out").glob("*.json")]
    assert sorted(report["rank"] for report in reports) == list(range(rank_count))


def test_ausurf_input_is_reduced_to_one_k_point_and_one_iteration():
    # Silicon, in place of the benchmark's files, which are not part of this project.
    Path("case").mkdir()
    text = (ROOT / "examples/qe/si8.in").read_text().replace("/usr/share/espresso/pseudo", "./")
    Path("case/ausurf.in").write_text(text.replace("&control", "&CONTROL"))
    Path("case/Si.pz-vbc.UPF").symlink_to("/usr/share/espresso/pseudo/Si.pz-vbc.UPF")
    options = ["--programs", "ausurf112", "--modes", "plain", "--size", "small", "--ndiag", "1"]
    completed = run_benchmark(*options, env={"AUSURF112_DIRECTORY": "case"})
    assert completed.returncode == 0, completed.stdout + completed.stderr
    (record,) = read_records()
    if "namespace" in completed.stdout:
        pytest.skip(record["skip_reason"])
    assert re.fullmatch(r"-np \d+ -ndiag 1", record["launch"])
    output = next(Path("out").glob("*.stdout")).read_text()
    assert re.search(r"number of k points= +1\n", output)
    assert re.findall(r"iteration # +(\d+) +ecut= +(\S+)", output) == [("1", "6.00")]


def test_missing_ausurf_input_names_the_variable():
    options = ["--programs", "ausurf112", "--modes", "plain", "--size", "full"]
    row = parse_table(run_benchmark(*options, env={"AUSURF112_DIRECTORY": "."}).stdout)["ausurf112"]
    assert row["Plain"].startswith("set AUSURF112_DIRECTORY")
    assert row["Misses"] == "incomplete"


def test_summary_compares_the_fastest_launches():
    def make_part(ndiag, plain_seconds, offramp_seconds):
        fields = {"launch": f"-np 16 -ndiag {ndiag}", "start_time": str(ndiag)}
        return [
            make_record("ausurf112", "plain", plain_seconds, **fields),
            make_record("ausurf112", "offramp", offramp_seconds, **fields),
        ]

    completed = summarize_parts(make_part(1, 90, 40), make_part(4, 60, 50), make_part(9, 70, 45))
    row = parse_table(completed.stdout)["ausurf112"]
    assert [row[heading] for heading in ("Plain", "Offramp", "Speedup", "Misses")] == [
        "60.00 s (-np 16 -ndiag 4)",
        "40.00 s (-np 16 -ndiag 1)",
        "1.50x",
        "under 2x",
    ]
    assert "Geometric mean" not in completed.stdout


def test_timeout_fails_the_run():
    completed = run_benchmark("--programs", "pca", "--modes", "offramp", "--timeout", "0.05")
    assert completed.returncode == 1
    assert [record["error"] for record in read_records()] == ["timeout after 0.05 s"]


def test_summary_marks_missed_targets():
    completed = summarize_parts(
        [
            make_record("dftb", "plain", 40),
            make_record("dftb", "offramp", 99),
            make_record("dftb", "never", 40, amdahl_limit=8),
            make_record("dftb", "nvblas", 20),
            make_record("scf", "plain", 8),
            make_record("scf", "offramp", 8, non_offloadable_seconds=7.5),
        ],
        [make_record("dftb", "offramp", seconds, start_time="2") for seconds in (30, 9, 10)],
    )
    assert completed.returncode == 0
    table = parse_table(completed.stdout)
    assert table["dftb"]["Speedup"] == "4.00x"
    assert table["dftb"]["Misses"] == "under 80% of limit, under 5x"
    assert [table["scf"][heading] for heading in ("NVBLAS", "Amdahl limit", "Misses")] == [
        "does not apply",
        "~1.07x",
        "",
    ]
    assert "a plain run: 2.00x, 2 of 14 programs; target 3x, MISS" in completed.stdout
    assert "NVBLAS: 1.41x, 2 of 14 programs; target 2x, MISS" in completed.stdout


@pytest.mark.parametrize("values", [[1 + 2e-8], [float("nan")], [1.0, 1.0]])
def test_different_result_fails_the_summary(values):
    completed = summarize_parts(
        [make_record("r", "plain", 2), make_record("r", "offramp", 1, values=values)]
    )
    assert completed.returncode == 1
    assert parse_table(completed.stdout)["r"]["Misses"] == "error over 1e-08"

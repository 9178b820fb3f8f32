"""The HTML report in a real browser, and the GPU speedup estimate of --offload never."""

import json
import re
import sys
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest
from harness import LIBRARIES, OFFRAMP, run_command, run_in_network_namespace, run_job

SLOW_HOST_ENV = {"LD_LIBRARY_PATH": f"{LIBRARIES}/blas:{LIBRARIES}/lapack"}


def render_page(page="run.html"):
    """Returns the <main> element of `page` after its script ran in a browser without network."""
    browser = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--user-data-dir=profile"]
    completed = run_in_network_namespace(
        [*browser, "--enable-logging=stderr", "--dump-dom", Path(page).absolute().as_uri()]
    )
    assert "CONSOLE" not in completed.stderr
    return ET.fromstring(re.search("<main>.*</main>", completed.stdout, re.DOTALL)[0])


def get_table_rows(page, section):
    lines = page.findall(f"*[@id='{section}']//tr[td]")
    return [["".join(cell.itertext()) for cell in line] for line in lines]


def write_page(*arguments, env=None):
    completed = run_command(
        [OFFRAMP, "run", "--device=cpu", "--report=run.html", *map(str, arguments)], env
    )
    assert completed.returncode == 0, completed.stderr


def test_html_report_shows_placement_and_escapes_command(build_client):
    program = build_client("linked.c", "-lblas")
    markup_argument = '</script><img src=x onerror="console.log(1)"><!--<script>&amp;'
    script = f"{program} 8 1000; {program} 200 40"
    write_page("--memory=64M", "--", "sh", "-c", script, markup_argument, env=SLOW_HOST_ENV)
    page = render_page()
    assert page.find("h1").text == f"sh -c {script} {markup_argument}"
    assert list(page.find("h1")) == []

    name, calls, offloaded, host, device, *_ = get_table_rows(page, "time")[0]
    assert (name, calls) == ("dgemm", "1,040")
    assert 0 < int(offloaded) < 40
    assert "–" not in (host, device)  # noqa: RUF001
    skip_counts = {
        reason: int(count.replace(",", "")) for reason, count, *_ in get_table_rows(page, "stayed")
    }
    assert skip_counts["too small to offload"] >= 1000
    assert sum(skip_counts.values()) == 1040 - int(offloaded)

    spans = page.findall("*[@id='timeline']//rect")
    assert {span.get("class") for span in spans} == {"host", "device"}

    (chart,) = page.iter("figure")
    assert "dgemm: offloading is faster from n" in "".join(chart.itertext())
    mark = float(chart.find(".//line[@class='mark']").get("x1"))
    small, large = (float(bar.get("x")) for bar in chart.findall(".//rect[@class='host']"))
    assert small < mark < large
    ((device, *_, peak, budget, _),) = get_table_rows(page, "memory")
    assert (device, budget) == ("cpu:0", "64 MiB")
    assert 0 < float(peak.removesuffix(" MiB")) <= 64


def test_html_report_merges_ranks_and_is_replaced_by_next_launch(build_client):
    launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-np"]
    job = [
        OFFRAMP,
        "run",
        "--offload=never",
        "--report=run.html",
        build_client("linked.c", "-lblas"),
    ]
    run_in_network_namespace(
        ["sh", "-c", '"$@" 4 $0; "$@" 3 $0', " ".join([*job, "200 2"]), *launcher]
    )
    page = render_page()
    assert [(row[0], row[2]) for row in get_table_rows(page, "ranks")] == [
        ("0", "2"),
        ("1", "2"),
        ("2", "2"),
    ]
    assert get_table_rows(page, "time")[0][:3] == ["dgemm", "6", "0"]
    potential_text = "".join(page.find("*[@id='potential']").itertext())
    waiting = re.search(
        r"100\.0%of the library time would be offloaded(\d+) msof wait", potential_text
    )
    assert 0 < int(waiting[1]) <= 800  # the part of the GPU's start that the program does not hide


def test_never_mode_reports_time_share_bytes_and_speedup_bound():
    script = """
import ctypes, json, threading, time, numpy as np
a, b = np.random.rand(2, 600, 600)
np.ones((9, 9)) @ np.ones((9, 8))
fftw = ctypes.CDLL("libfftw3.so.3")
fftw.fftw_plan_dft_1d.restype = ctypes.c_void_p
grid = np.zeros(1 << 18, complex)
data = ctypes.c_void_p(grid.ctypes.data)
[fftw.fftw_plan_dft_1d(4, data, data, -1, 64) for _ in range(20_000)]
fftw.fftw_execute(ctypes.c_void_p(fftw.fftw_plan_dft_1d(1 << 18, data, data, -1, 64)))
np.linalg.solve(a, b)
start = time.monotonic()
threads = [threading.Thread(target=np.dot, args=(a, b)) for _ in range(4)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
print(time.monotonic() - start)
"""
    job = run_job(["/usr/bin/python3", "-c", script], offload="never", env=SLOW_HOST_ENV)
    potential, seconds = job.report["potential"], job.report["seconds"]
    matrix_bytes = 600 * 600 * 8
    assert potential["calls"] == 6  # not the small one, and not those that dgesv makes
    assert potential["bytes"] == (4 * 3 + 4) * matrix_bytes + (2 << 22)
    assert job.get_routine("dgemm")["calls"] > 10

    def get_host_seconds(name):
        return sum(size["host_seconds"] for size in job.get_routine(name)["sizes"])

    # The four threads' time counts once.
    serial_seconds = get_host_seconds("dgesv") + get_host_seconds("fft")
    assert (
        serial_seconds + get_host_seconds("dgemm") / 4.1
        < potential["share"] * seconds
        < serial_seconds + float(job.stdout)
    )
    assert potential["speedup_bound"] == pytest.approx(1 / (1 - potential["share"]))
    assert 1 < potential["speedup_bound_over_pcie"] < potential["speedup_bound"]


def test_unfinished_call_is_reported_and_adds_no_time(build_client):
    script = f"timeout 1.5 {build_client('linked.c', '-lblas')} 3000; sleep 0.2"
    job = run_job(["sh", "-c", script], offload="never", env=SLOW_HOST_ENV)
    assert job.report["potential"]["share"] == 0
    assert "1 call did not return" in job.stderr


def test_medium_calls_are_offloadable_only_from_slow_library(build_client):
    program = [build_client("linked.c", "-lblas"), 100, 5]
    assert run_job(program, offload="never", env=SLOW_HOST_ENV).report["potential"]["calls"] == 5
    assert run_job(program, offload="never").report["potential"]["calls"] == 0


def test_small_calls_predict_no_speedup_and_report_size_is_bounded(build_client):
    sizes = []
    for calls in (10, 1_000_000):
        job = run_job([build_client("linked.c", "-lblas"), 2, calls], offload="never")
        assert [size["calls"] for size in job.get_routine("dgemm")["sizes"]] == [calls]
        assert "would give no speedup" in job.stderr
        sizes.append(Path("report.json").stat().st_size)
    assert sizes[1] < sizes[0] + 100


def test_timed_call_supports_exception_and_longjmp(build_client):
    job = run_job(
        [build_client("xerbla_nonlocal_exit.cpp", "-lblas", "-rdynamic")],
        offload="never",
        env=SLOW_HOST_ENV,
    )
    assert job.stdout == "thrown\njumped\n"
    assert job.report["potential"]["calls"] == 1


def test_trace_has_upload_compute_and_download_tracks(mock_cuda):
    script = "import numpy as np; np.ones((64, 64)) @ np.ones((64, 60))"
    run_job([sys.executable, "-c", script], "--trace=trace.json", "--tile=32", device="cuda")
    spans = [e for e in json.loads(Path("trace.json").read_text())["traceEvents"] if e["ph"] == "X"]
    tracks = {
        name: {e["tid"] for e in spans if e["name"] == name}
        for name in ("upload", "dgemm", "download")
    }
    assert [len(threads) for threads in tracks.values()] == [1, 1, 1]
    assert len(set.union(*tracks.values())) == 3

"""`offramp kernel`, %%offramp and the report's display, in real Jupyter kernels and a browser."""

import ast
import contextlib
import html
import json
import os
import re
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import pytest
from harness import (
    OFFRAMP,
    REFERENCE_BLAS,
    get_process_state,
    run_command,
    run_in_network_namespace,
    run_job,
    wait_until,
)
from jupyter_client.manager import KernelManager

INSTALL_COMMAND = [OFFRAMP, "kernel", "--python", sys.executable]


@pytest.fixture(autouse=True)
def _isolate_jupyter(tmp_path, monkeypatch, shared_cores):
    for name in ("JUPYTER_DATA_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(name, str(tmp_path / "jupyter"))


@dataclass
class Cell:
    error: str | None
    displays: list[dict]
    value: str | None


class Notebook:
    """Installs a kernel and starts it, with Unix sockets in the current directory."""

    def __init__(self, *options):
        subprocess.run([*INSTALL_COMMAND, *options], check=True)
        self.manager = KernelManager(kernel_name="offramp", transport="ipc", ip="socket")
        self.manager.start_kernel()
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(60)

    def submit(self, code):
        return self.client.execute(code, stop_on_error=False)

    def wait_for_cell(self, message_id):
        cell = Cell(None, [], None)
        while True:
            message = self.client.get_iopub_msg(timeout=60)
            kind, content = message["msg_type"], message["content"]
            if message["parent_header"].get("msg_id") != message_id:
                continue
            if kind == "error":
                assert cell.error is None
                cell.error = f"{content['ename']}: {content['evalue']}"
            elif kind == "execute_result":
                cell.value = content["data"]["text/plain"]
            if kind == "display_data" or (kind == "execute_result" and len(content["data"]) > 1):
                cell.displays.append(content["data"])
            if content.get("execution_state") == "idle":
                return cell

    def run(self, code):
        return self.wait_for_cell(self.submit(code))

    def evaluate(self, code):
        cell = self.run(code)
        assert cell.error is None
        return cell.value and ast.literal_eval(cell.value)


@pytest.fixture
def start_notebook():
    notebooks = []
    yield lambda *options: notebooks.append(Notebook(*options)) or notebooks[-1]
    for notebook in notebooks:
        notebook.client.stop_channels()
        if notebook.manager.has_kernel:
            notebook.manager.shutdown_kernel(now=True)


def list_test_processes():
    """Returns {pid: name} of the other live processes in this test's directory."""
    names = {}
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (path / "cwd").readlink() == Path.cwd() and int(path.name) != os.getpid():
                names[int(path.name)] = (path / "comm").read_text().strip()
    return names


def parse_report(display):
    return json.loads(html.unescape(re.search("data-report='(.*?)'", display["text/html"])[1]))


def get_call_counts(report):
    return {
        row["name"]: (row["calls"] - row["stayed"].get("workspace_query", 0), row["offloaded"])
        for row in report["routines"]
    }


def render_outputs(displays):
    """Returns the text and layout of each report, as a browser shows it in a dark page."""
    probe = """<script>addEventListener("load", () => {
      const describe = ({ shadowRoot: root }) => ({
        rows: [...root.querySelectorAll("#time tr")].map((row) => [...row.cells].map((cell) => cell.textContent)),
        tracks: [...root.querySelectorAll(".track")].map((track) => [
          track.previousSibling.textContent,
          [...track.children].map((span) => [span.className.baseVal, span.getBBox().x / track.clientWidth])]),
        color: getComputedStyle(root.querySelector("td")).color,
        images: root.querySelectorAll("img").length,
      });
      const outputs = [...document.querySelectorAll("[data-report]")].map(describe);
      document.body.textContent = encodeURIComponent(JSON.stringify(outputs));
    });</script>"""  # noqa: E501
    body = "".join(display["text/html"] for display in displays)
    page = Path("outputs.html").absolute()
    page.write_text(f'<meta charset="utf-8">{probe}<body style="color: #eee">{body}')
    browser = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--user-data-dir=profile"]
    completed = run_in_network_namespace(
        [*browser, "--enable-logging=stderr", "--dump-dom", page.as_uri()]
    )
    assert "CONSOLE" not in completed.stderr
    return json.loads(unquote(re.search("<body[^>]*>(.*)</body>", completed.stdout)[1]))


def test_kernel_command_forwards_run_options_and_rejects_bad_input():
    options = ["--device", "cuda:1", "--memory=40%", "--no-fallback", "-q"]
    completed = run_command([*INSTALL_COMMAND, "--name=gpu", "--prefix=environment", *options])
    assert completed.returncode == 0, completed.stderr
    spec = json.loads(Path("environment/share/jupyter/kernels/gpu/kernel.json").read_text())
    forwarded = ["--device=cuda:1", "--no-fallback", "--memory=40%", "--quiet"]
    assert spec["argv"][:8] == [OFFRAMP, "run", *forwarded, "--", sys.executable]
    assert spec["display_name"] == f"Python (Offramp {' '.join(forwarded)})"
    for arguments, status, message in [
        (["--device=tpu"], 2, "unknown device"),
        (["--offload=often"], 2, "unknown offload mode 'often'"),
        (["--memory=4"], 2, "is a unit missing"),
        (["--skip=dgemx"], 2, "'dgemx'"),
        (["--", "python3"], 2, "takes no program"),
        (["--python=./none"], 127, "cannot run './none'"),
        (["--python=/usr/bin/python3"], 1, "/usr/bin/python3 lacks Offramp's Python package"),
        (["--python", sys.executable, "--name=a b"], 1, "Invalid kernel name 'a b'"),
    ]:
        completed = run_command([OFFRAMP, "kernel", *arguments])
        (line,) = completed.stderr.splitlines()
        assert (completed.returncode, message in line) == (status, True), line
    assert not Path("jupyter/kernels").exists()


def test_cell_magic_shows_only_its_cell_and_report_shows_all(start_notebook):
    notebook = start_notebook("--device=cpu", "--offload=always", "--skip=dgesv")
    Path("local_module.py").write_text("size = 200")
    assert notebook.evaluate("import sys; 'numpy' in sys.modules") is False
    notebook.evaluate(
        "import numpy as np, time; from local_module import size\n"
        "a = np.random.rand(size, size); np.linalg.cholesky(a @ a.copy().T + np.eye(size));"
    )
    cell = notebook.run("%%offramp\nb = a @ a @ a\ntime.sleep(0.3)\nnp.linalg.solve(a, b).shape")
    assert (cell.error, cell.value) == (None, "(200, 200)")
    report = parse_report(*cell.displays)
    assert get_call_counts(report) == {"dgemm": (2, 2), "dgesv": (1, 0)}
    assert report["devices"][0]["kernels"] >= 2
    assert 0.3 <= report["time"]["outside_seconds"] < report["seconds"]
    assert re.search(r"dgesv +1 +0 .* named in --skip", cell.displays[0]["text/plain"])

    failed = notebook.run("%%offramp\nb @ a\n1 / 0")
    assert failed.error == "ZeroDivisionError: division by zero"
    assert get_call_counts(parse_report(*failed.displays)) == {"dgemm": (1, 1)}
    assert notebook.run("%%offramp\n%env\na;").value is None

    transform = parse_report(*notebook.run("%%offramp\nnp.fft.fft2(a + 0j);").displays)
    assert get_call_counts(transform) == {"fft": (1, 1)}
    assert [track["name"] for track in transform["timeline"]["tracks"]] == ["fft"]

    notebook.evaluate("import offramp; assert isinstance(offramp.report(), dict)")
    module = parse_report(*notebook.run("%%offramp\nnp.linalg.eigh(offramp.asarray(a));").displays)
    assert get_call_counts(module) == {"dsyevd": (1, 1)}
    assert module["time"]["waiting_seconds"] > 0

    name = "'></script><img src=x onerror=console.log(1)>&amp;"
    row = {"name": name, "seconds": 1e-6}
    whole = notebook.run(f"r = offramp.report(); r['other_routines'] = [{row}]; r")
    assert get_call_counts(parse_report(*whole.displays))["dgemm"] == (4, 4)
    assert "<img" not in whole.displays[0]["text/html"]

    cell_output, whole_output = render_outputs(cell.displays + whole.displays)
    assert sorted(row[:3] for row in cell_output["rows"][1:3]) == [
        ["dgemm", "2", "2"],
        ["dgesv", "1", "0"],
    ]
    tracks = dict(cell_output["tracks"])
    assert {kind for kind, _ in tracks["dgemm"]} == {"device"}
    ((kind, position),) = tracks["dgesv"]
    assert kind == "host"
    assert (position - tracks["dgemm"][-1][1]) * report["seconds"] >= 0.3
    assert "dpotrf" in dict(whole_output["tracks"])
    assert name in [row[0] for row in whole_output["rows"]]
    assert (whole_output["color"], whole_output["images"]) == ("rgb(238, 238, 238)", 0)


def test_interrupt_restart_and_shutdown_during_offloaded_call(start_notebook, device, monkeypatch):
    monkeypatch.setenv("CUDA_MOCK_STALL_FILE", str(Path("stall").absolute()))
    monkeypatch.setenv("OFFRAMP_CPU_BLAS", REFERENCE_BLAS)  # which is slow
    notebook = start_notebook(f"--device={device}", "--offload=always", "--no-fallback")
    warm_up = "import numpy as np, offramp; float((np.ones((9, 8)) @ np.ones((8, 7))).sum())"
    assert notebook.evaluate(warm_up) == 504

    def start_long_call(code):
        """Returns once the device is computing a product for `code`."""
        Path("stall.end").unlink(missing_ok=True)
        Path("stall").touch()
        earlier_ticks = count_ticks()
        message_id = notebook.submit(code)
        wait_until(lambda: not Path("stall").exists() or count_ticks() > earlier_ticks + 5)
        return message_id

    def count_ticks():
        """Returns the CPU time of the CPU workers."""
        processes = list_test_processes().items() if device == "cpu" else []
        workers = [pid for pid, name in processes if name in ("offramp-server", "offramp-worker")]
        stats = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2] for pid in workers]
        return sum(int(stat.split()[11]) for stat in stats)

    # An intercepted call completes first, as it does on the host.
    size = 700 if device == "cpu" else 64
    notebook.evaluate(f"a = np.ones(({size}, {size})); b = a.copy(); c = 0 * a")
    message_id = start_long_call("%%offramp\nwhile True: np.matmul(a, b, out=c)")
    notebook.manager.interrupt_kernel()
    Path("stall.end").touch()
    cell = notebook.wait_for_cell(message_id)
    assert cell.error == "KeyboardInterrupt: "
    call_count, offloaded_count = get_call_counts(parse_report(*cell.displays))["dgemm"]
    assert call_count == offloaded_count > 0
    assert notebook.evaluate("float(c.min())") == size

    # The module's wait ends at once, and its work continues.
    notebook.evaluate("x = offramp.asarray(a); float(x.T @ np.ones(len(a)) @ np.ones(len(a)))")
    message_id = start_long_call("y = x @ x; open('queued', 'w')\nwhile True: np.asarray(y)")
    wait_until(Path("queued").exists)
    notebook.manager.interrupt_kernel()
    assert notebook.wait_for_cell(message_id).error == "KeyboardInterrupt: "
    assert device == "cpu" or notebook.evaluate("y.event.done()") is False
    Path("stall.end").touch()
    assert notebook.evaluate("float(np.min(y))") == size

    start_long_call(f"np.matmul(*np.ones((2, {5 * size}, {5 * size})))")  # a minute on cpu
    old_processes = list_test_processes()
    assert "offramp-server" in old_processes.values()
    notebook.manager.restart_kernel(now=True)
    wait_until(lambda: all(get_process_state(pid) == "Z" for pid in old_processes))
    notebook.client.wait_for_ready(60)
    assert notebook.evaluate(warm_up) == 504
    assert notebook.evaluate("offramp.report()['routines'][0]['offloaded']") == 1
    notebook.manager.shutdown_kernel()
    wait_until(lambda: not list_test_processes())


def test_kernel_exits_when_jupyter_is_killed():
    subprocess.run([*INSTALL_COMMAND, "--device=cpu", "--offload=always"], check=True)
    script = """if True:
        import os, signal
        from jupyter_client.manager import KernelManager
        manager = KernelManager(kernel_name="offramp", transport="ipc", ip="socket")
        manager.start_kernel()
        client = manager.client()
        client.start_channels()
        client.execute("import numpy as np; np.ones((9, 8)) @ np.ones((8, 7))", reply=True)
        os.kill(os.getpid(), signal.SIGKILL)"""
    completed = run_command([sys.executable, "-c", script])  # until the kernel closes the pipes
    assert completed.returncode == -signal.SIGKILL
    assert "1 offloaded" in completed.stderr
    wait_until(lambda: not list_test_processes())


def test_extension_predicts_one_cell_and_timeline_size_is_bounded():
    Path("cells.ipy").write_text("""
%load_ext offramp
import json, numpy as np, offramp, time
time.sleep(0.5)
a = np.ones((200, 200))
get_ipython().display_pub.publish = lambda data, **_: print(json.dumps(data))
get_ipython().display_formatter.active_types = ["text/plain", "text/html"]
get_ipython().run_cell_magic("offramp", "", "for _ in range(1000): a @ a[:, :80]")
""")
    job = run_job([sys.executable, "-m", "IPython", "cells.ipy"], offload="never")
    display = json.loads(job.stdout)
    report = parse_report(display)
    (track,) = report["timeline"]["tracks"]
    assert (track["name"], track["offloaded"]) == ("dgemm", False)
    assert sum(calls for _, _, calls, _ in track["spans"]) == 1000 > len(track["spans"])
    busy_seconds = sum(seconds for *_, seconds in track["spans"])
    assert busy_seconds == pytest.approx(report["routines"][0]["seconds"], abs=1e-3)
    assert track["spans"][-1][1] <= report["seconds"] < job.report["seconds"] - 0.5
    assert "Predicted speedup on a GPU (nominal H100): " in display["text/plain"]
    assert "timeline" not in job.report

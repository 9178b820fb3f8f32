"""The program of the Jupyter kernel: ipykernel, with the %%offramp magic. It is run by path."""

import os
import sys
import threading
import time
from pathlib import Path


def read_grandparent_pid() -> int:
    return int(Path(f"/proc/{os.getppid()}/stat").read_bytes().rpartition(b")")[2].split()[1])


def exit_with_jupyter(jupyter_pid: int) -> None:
    """ipykernel exits when its parent does, but here that is `offramp run` and not Jupyter."""
    while read_grandparent_pid() == jupyter_pid:
        time.sleep(1)
    os._exit(1)


def launch_kernel() -> None:
    package_directory = str(Path(__file__).resolve().parent)
    sys.path[:] = [entry for entry in sys.path if entry != package_directory]

    from ipykernel.kernelapp import IPKernelApp
    from traitlets.config import Config

    jupyter_pid = int(os.environ.get("JPY_PARENT_PID") or -1)
    if read_grandparent_pid() == jupyter_pid:
        threading.Thread(target=exit_with_jupyter, args=[jupyter_pid], daemon=True).start()
    config = Config()
    config.MagicsManager.lazy_magics = {"offramp": "offramp"}
    IPKernelApp.launch_instance(config=config)


if __name__ == "__main__":
    launch_kernel()

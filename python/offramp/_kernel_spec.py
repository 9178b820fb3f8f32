"""Installs the Jupyter kernel, for `offramp kernel`."""

import shlex
import sys
import tempfile
from pathlib import Path


def install_kernel_spec(
    name: str, display_name: str, prefix: str, executable: str, *run_options: str
) -> None:
    """`executable` is the offramp command. An empty `prefix` installs for the current user."""
    try:
        from ipykernel.kernelspec import write_kernel_spec
        from jupyter_client.kernelspec import KernelSpecManager
    except ImportError as error:
        sys.exit(f"offramp: {error}; run: {shlex.quote(sys.executable)} -m pip install ipykernel")

    # By path, because importing the package would load numpy before the notebook can configure it.
    launcher = str(Path(__file__).with_name("_kernel_launcher.py"))
    kernel_command = [sys.executable, "-Xfrozen_modules=off", launcher, "-f", "{connection_file}"]
    overrides = {
        "argv": [executable, "run", *run_options, "--", *kernel_command],
        "display_name": display_name or f"Python ({' '.join(['Offramp', *run_options])})",
    }
    try:
        with tempfile.TemporaryDirectory() as directory:
            source = write_kernel_spec(Path(directory, "kernel"), overrides)
            destination = KernelSpecManager().install_kernel_spec(
                source, name or "offramp", user=not prefix, prefix=prefix or None
            )
    except (OSError, ValueError) as error:
        sys.exit(f"offramp: cannot install the kernel {name!r}: {error}")
    print(f"Installed the kernel {overrides['display_name']!r} in {destination}")

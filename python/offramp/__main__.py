"""`python -m offramp` runs the `offramp` command, whose directory may not be in PATH."""

import os
import signal
import sys
from pathlib import Path

if __name__ == "__main__":
    # Python ignores these signals, and the program would inherit that.
    for ignored_signal in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_signal, signal.SIG_DFL)
    # This file is in <prefix>/lib/python3.x/site-packages/offramp.
    command = str(Path(__file__).resolve().parents[4] / "bin/offramp")
    os.execv(command, [command, *sys.argv[1:]])

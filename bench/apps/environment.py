"""The environment of a program, from the system or from the bundles of scripts/bundle-apps."""

import os
from pathlib import Path

from suite import Program

# These would change Offramp's defaults, or keep a program from using all cores.
EXCLUDED_PREFIXES = ("OFFRAMP_", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def prepend_path(environment: dict[str, str], name: str, directory: Path) -> None:
    environment[name] = os.pathsep.join(filter(None, [str(directory), environment.get(name)]))


def make_environment(program: Program, bundle_root: Path | None) -> dict[str, str]:
    environment = dict(program.default_environment) | {
        name: value for name, value in os.environ.items() if not name.startswith(EXCLUDED_PREFIXES)
    }
    if bundle_root is None:
        return environment
    # Each line of a bundle's `paths` is a variable and a directory relative to the bundle.
    for bundle in ("offramp", "openblas", program.bundle):
        for line in (bundle_root / bundle / "paths").read_text().splitlines():
            name, directory = line.split()
            if not name.endswith("PATH"):
                environment.pop(name, None)
            prepend_path(environment, name, bundle_root / bundle / directory)
    return environment

"""The inputs of pw.x."""

import re
from collections.abc import Mapping
from pathlib import Path

EXAMPLE_DIRECTORY = Path(__file__).resolve().parents[2] / "examples/qe"
AUSURF_VARIABLE = "AUSURF112_DIRECTORY"
AUSURF_INPUT_NAME = "ausurf.in"


class MissingInputError(Exception):
    pass


def override_settings(text: str, namelist: str, settings: str) -> str:
    """Appends `settings` to `namelist`, in which the last value of a variable counts."""
    pattern = rf"(?ims)^\s*&{namelist}\b.*?(?=^\s*/)"
    return re.sub(pattern, lambda match: f"{match[0]} {settings}\n", text)


def read_example_input(name: str, environment: Mapping[str, str]) -> str:
    text = (EXAMPLE_DIRECTORY / name).read_text()
    return override_settings(text, "control", f"pseudo_dir='{environment['ESPRESSO_PSEUDO']}'")


def read_ausurf_input(cutoff: int, environment: Mapping[str, str]) -> str:
    """Returns AUSURF112 with one k-point and one iteration, at `cutoff` Ry."""
    directory = Path(environment.get(AUSURF_VARIABLE, "")).resolve()
    if AUSURF_VARIABLE not in environment or not (directory / AUSURF_INPUT_NAME).is_file():
        raise MissingInputError(
            f"set {AUSURF_VARIABLE} to the directory of AUSURF112's {AUSURF_INPUT_NAME}"
        )
    text = (directory / AUSURF_INPUT_NAME).read_text()
    text = override_settings(text, "control", f"pseudo_dir='{directory}', tprnfor=.false.")
    text = override_settings(text, "system", f"ecutwfc={cutoff}, ecutrho={8 * cutoff}")
    text = override_settings(text, "electrons", "electron_maxstep=1, scf_must_converge=.false.")
    return re.sub(r"(?m)^K_POINTS.*\n.*", "K_POINTS automatic\n1 1 1 1 1 0", text)

"""Configures NVBLAS, and selects its tile size and pinning."""

import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from environment import prepend_path
from process import run_case
from suite import PROGRAM_DIRECTORY, RESULT_PATTERN, Case, Environment

TILE_SIZES = (1024, 2048, 4096, 8192)
TUNING_MATRIX_SIZE = 3000  # the order of the programs' matrices at full size
TUNING_TIMEOUT = 30
LOG_NAME = "nvblas.log"


class NvblasUnavailableError(Exception):
    pass


@dataclass(frozen=True)
class Setting:
    tile_size: int
    is_pinned: bool

    def __str__(self) -> str:
        return f"{self.tile_size}-{'pinned' if self.is_pinned else 'pageable'}"


SETTINGS = {
    str(setting): setting
    for setting in (Setting(size, is_pinned) for size in TILE_SIZES for is_pinned in (False, True))
}


def find_library() -> Path:
    directory = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "lib64")
    libraries = sorted(directory.glob("libnvblas.so.*"))
    if not libraries:
        raise NvblasUnavailableError(f"libnvblas is not in {directory}; set CUDA_HOME")
    return libraries[0]


def add_nvblas(environment: Environment, setting: Setting, directory: Path) -> dict[str, str]:
    """Returns `environment` with NVBLAS preloaded. Writes its configuration into `directory`."""
    library = find_library()
    configuration = directory / "nvblas.conf"
    configuration.write_text(
        f"NVBLAS_LOGFILE {directory / LOG_NAME}\nNVBLAS_CPU_BLAS_LIB libopenblas.so.0\n"
        f"NVBLAS_GPU_LIST 0\nNVBLAS_TILE_DIM {setting.tile_size}\n"
        + ("NVBLAS_AUTOPIN_MEM_ENABLED\n" if setting.is_pinned else "")
    )
    result = {**environment, "LD_PRELOAD": str(library), "NVBLAS_CONFIG_FILE": str(configuration)}
    prepend_path(result, "LD_LIBRARY_PATH", library.parent)
    return result


def select_setting(environment: Environment, directory: Path) -> Setting:
    """Returns the setting with the fastest dgemm."""
    case = Case([sys.executable, str(PROGRAM_DIRECTORY / "time_dgemm.py"), str(TUNING_MATRIX_SIZE)])
    log_path = directory / LOG_NAME
    seconds = {}
    for setting in SETTINGS.values():
        log_path.write_text("")
        preloading = add_nvblas(environment, setting, directory)
        completion = run_case(case, preloading, TUNING_TIMEOUT)
        if "No device selected" in log_path.read_text():
            raise NvblasUnavailableError("NVBLAS found no GPU")
        if completion.error:
            continue
        seconds[setting] = float(re.findall(RESULT_PATTERN, completion.stdout, re.MULTILINE)[0])
        print(f"NVBLAS {setting}: dgemm in {seconds[setting] * 1e3:.1f} ms", flush=True)
    if not seconds:
        raise NvblasUnavailableError(
            f"dgemm fails under NVBLAS ({completion.error}); see {log_path}"
        )
    return min(seconds, key=seconds.__getitem__)

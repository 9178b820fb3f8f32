"""The programs of the suite: their inputs, commands and results at each size."""

import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from espresso import read_ausurf_input, read_example_input
from nanocrystal import format_nanocrystal

SIZES = ("tiny", "small", "full")
PROGRAM_DIRECTORY = Path(__file__).resolve().parent / "programs"
RESULT_PATTERN = r"^result \w+ (\S+)$"

DFTB_INPUT = """Geometry = xyzFormat {{
<<< "cluster.xyz"
}}
Hamiltonian = xTB {{
  Method = "GFN2-xTB"
  MaxSccIterations = {iteration_count}
  ConvergentSccOnly = No
  Solver = RelativelyRobust {{}}
}}
Options {{ TimingVerbosity = 2 }}
ParserOptions {{ ParserVersion = 14 }}
"""

Environment = Mapping[str, str]


@dataclass(frozen=True)
class Case:
    command: list[str]
    input_files: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Program:
    name: str
    bundle: str
    make_case: Callable[[list[str], Environment], Case]
    arguments: tuple[str, str, str]  # for each of SIZES
    result_pattern: str = RESULT_PATTERN
    default_environment: Environment = field(default_factory=dict)
    needs_large_stack: bool = False
    rank_count: int | None = None  # under mpirun, and at most one for each core
    ndiag_values: tuple[int, ...] = ()  # each is a launch, and a mode's fastest counts

    @property
    def supports_nvblas(self) -> bool:
        """NVBLAS replaces only Fortran symbols, which numpy's and scipy's wheels rename."""
        return self.bundle != "python"

    def get_case(self, size: str, environment: Environment) -> Case:
        return self.make_case(self.arguments[SIZES.index(size)].split(), environment)

    def parse_results(self, output: str) -> list[float]:
        return [float(text) for text in re.findall(self.result_pattern, output, re.MULTILINE)]


def make_python_case(arguments: list[str], _: Environment) -> Case:
    return Case([sys.executable, str(PROGRAM_DIRECTORY / arguments[0]), *arguments[1:]])


def make_dftb_case(arguments: list[str], _: Environment) -> Case:
    silicon_count, iteration_count = map(int, arguments)
    input_files = {
        "cluster.xyz": format_nanocrystal(silicon_count),
        "dftb_in.hsd": DFTB_INPUT.format(iteration_count=iteration_count),
    }
    return Case(["dftb+"], input_files)


def make_xtb_case(arguments: list[str], _: Environment) -> Case:
    return Case(
        ["xtb", "cluster.xyz", "--gfn", "2", "--norestart", *arguments[1:]],
        {"cluster.xyz": format_nanocrystal(int(arguments[0]))},
    )


def make_r_case(arguments: list[str], environment: Environment) -> Case:
    # Rscript goes through a shell script, each of whose processes would initialize NVBLAS.
    executable = f"{environment['R_HOME']}/bin/exec/R"
    script = PROGRAM_DIRECTORY / "statistics.R"
    return Case([executable, "--no-echo", "--vanilla", f"--file={script}", "--args", *arguments])


def make_espresso_case(arguments: list[str], environment: Environment) -> Case:
    if arguments[0] == "ausurf112":
        text = read_ausurf_input(int(arguments[1]), environment)
    else:
        text = read_example_input(arguments[0], environment)
    return Case(["pw.x", "-i", "pw.in"], {"pw.in": text})


def define_python_program(name: str, command: str, *arguments: str) -> Program:
    tiny, small, full = (f"{command} {text}" for text in arguments)
    return Program(name, "python", make_python_case, (tiny, small, full))


SMALL_SCALES = {
    "gaussian_process": "0.4",
    "pca": "0.4",
    "scf": "0.4",
    "stability": "0.4",
    "lanczos": "0.3",
    "nmf": "0.3",
    "split_step": "0.5",
    "rbf": "0.4",
}

ESPRESSO = Program(
    "qe",
    "qe",
    make_espresso_case,
    ("si8.in", "si8.in", "cu31.in"),
    result_pattern=r"^! +total energy += +(\S+) Ry",
    default_environment={
        "ESPRESSO_PSEUDO": "/usr/share/espresso/pseudo",
        # Without these, Open MPI starts a daemon and listens on every interface.
        "OMPI_MCA_ess_singleton_isolated": "1",
        "OMPI_MCA_btl": "self,vader",
        # mpirun requires a remote shell even for one node.
        "OMPI_MCA_plm_rsh_agent": "/bin/false",
    },
)

PROGRAMS = {
    program.name: program
    for program in (
        *(
            define_python_program(name, f"scientific_python.py {name}", "0.05", scale, "1")
            for name, scale in SMALL_SCALES.items()
        ),
        define_python_program("tenpy", "heisenberg_dmrg.py", "64 14", "256 18", "1024 22"),
        define_python_program("qutip", "ising_chain.py", "6", "10", "11"),
        Program(
            "dftb",
            "dftb",
            make_dftb_case,
            ("5 2", "80 6", "300 6"),
            result_pattern=r"^Total Energy: +(\S+) H",
            default_environment={"OMP_STACKSIZE": "1G"},
            needs_large_stack=True,
        ),
        Program(
            "xtb",
            "xtb",
            make_xtb_case,
            ("5", "80 --acc 1000", "250 --acc 1000"),
            result_pattern=r"\| TOTAL ENERGY +(\S+) Eh",
            default_environment={"OMP_STACKSIZE": "1G"},
            needs_large_stack=True,
        ),
        Program(
            "r",
            "r",
            make_r_case,
            ("150", "600", "2000"),
            default_environment={"R_HOME": "/usr/lib/R", "R_DEFAULT_PACKAGES": "stats"},
        ),
        ESPRESSO,
        *(replace(ESPRESSO, name=f"qe_np{count}", rank_count=count) for count in (1, 2, 16)),
        replace(
            ESPRESSO,
            name="ausurf112",
            arguments=("si8.in", "ausurf112 6", "ausurf112 25"),
            rank_count=16,
            ndiag_values=(1, 4, 16),
        ),
    )
}

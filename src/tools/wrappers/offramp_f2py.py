"""`offramp f2py`: numpy's f2py on Offramp's compilers, and with the right C type for each kind."""

from __future__ import annotations

import ast
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

TypeMap = dict[str, dict[str, str]]

WRAPPER_DIRECTORY = Path(__file__).parent

# f2py maps an unknown kind to float or int.
KINDS: TypeMap = {
    name: c_types
    for names, c_types in [
        ("c_float real32 c_float_complex", {"real": "float", "complex": "complex_float"}),
        ("c_double real64 c_double_complex", {"real": "double", "complex": "complex_double"}),
        ("c_int8_t int8 c_signed_char", {"integer": "signed_char"}),
        ("c_int16_t int16 c_short", {"integer": "short"}),
        ("c_int32_t int32 c_int", {"integer": "int"}),
        ("c_int64_t int64 c_long c_long_long", {"integer": "long_long"}),
        ("c_size_t c_intptr_t c_ptrdiff_t", {"integer": "long_long"}),
    ]
    for name in names.split()
}


def read_fortran_sources(arguments: list[str]) -> str:
    """Returns all sources in lowercase, without comments and with continuation lines joined."""
    sources = [
        Path(argument)
        for argument in arguments
        if re.search(r"\.(f|for|ftn|f\d\d)$", argument, re.I)
    ]
    text = "\n".join(path.read_text(errors="replace") for path in sources if path.is_file())
    text = re.sub(r"!.*", "", text.lower())
    return re.sub(r"&\s*\n\s*&?|\n {5}[&+*$1-9]", " ", text)


def find_kind_aliases(text: str) -> dict[str, str]:
    """Resolves `use ..., only: wp => c_double` and `integer, parameter :: dp = wp` transitively."""
    statements = re.findall(r"^\s*(?:use\b|integer\b.*\bparameter\b|parameter\b).*", text, re.M)
    pairs = re.findall(r"(\w+)\s*=>?\s*(\w+)\s*(?=[,);]|$)", "\n".join(statements), re.M)
    standard = {name: name for name in KINDS}
    for _ in pairs:
        known_count = len(standard)
        for alias, original in pairs:
            if original not in standard:
                continue
            earlier = standard.setdefault(alias, standard[original])
            if KINDS[earlier] != KINDS[standard[original]]:
                sys.exit(
                    f"offramp: kind '{alias}' is both {earlier} and {standard[original]}, and f2py "
                    "identifies a kind only by name; rename one"
                )
        if len(standard) == known_count:
            break
    return {name: kind for name, kind in standard.items() if name in text}


def extract_type_map(arguments: list[str]) -> TypeMap:
    """Removes --f2cmap from the arguments. The user's entries override the defaults."""
    path = Path(".f2py_f2cmap")
    is_named = "--f2cmap" in arguments[:-1]
    if is_named:
        index = arguments.index("--f2cmap")
        path = Path(arguments[index + 1])
        del arguments[index : index + 2]
    types: TypeMap = {"real": {}, "complex": {}, "integer": {}}
    for alias, kind in find_kind_aliases(read_fortran_sources(arguments)).items():
        for fortran_type, c_type in KINDS[kind].items():
            types[fortran_type][alias] = c_type
    if is_named or path.exists():
        for fortran_type, kinds in read_type_map(path).items():
            types.setdefault(fortran_type.lower(), {}).update(kinds)
    return types


def read_type_map(path: Path) -> TypeMap:
    def evaluate(node: ast.expr) -> object:
        if isinstance(node, ast.Call):  # f2py's manual writes it as dict(real=dict(...))
            return {keyword.arg: evaluate(keyword.value) for keyword in node.keywords}
        return ast.literal_eval(node)

    try:
        types = evaluate(ast.parse(path.read_text().strip().lower(), mode="eval").body)
    except (OSError, SyntaxError, ValueError) as error:
        sys.exit(f"offramp: cannot read the type map {path}: {error}")
    if not isinstance(types, dict):
        sys.exit(f"offramp: the type map {path} is not a dictionary")
    return types


def build_settings(arguments: list[str]) -> tuple[list[str], dict[str, str]]:
    """Returns the extra arguments and the environment variables for f2py."""
    try:
        import numpy as np
    except ImportError:
        sys.exit(f"offramp: {sys.executable} has no numpy; install it, or set OFFRAMP_PYTHON")
    fortran = str(WRAPPER_DIRECTORY / "offramp-gfortran")
    environment = {
        "FC": fortran,
        "F77": fortran,
        "F90": fortran,
        "CC": str(WRAPPER_DIRECTORY / "offramp-gcc"),
    }
    for variable, override in [("FC", "OFFRAMP_FC"), ("CC", "OFFRAMP_CC")]:
        if override not in os.environ and "offramp" not in os.environ.get(variable, "offramp"):
            environment[override] = os.environ[variable]
    # The C compiler links, and one from another installation may not find gfortran's libraries.
    overrides = os.environ | environment
    directory, name = os.path.split(overrides.get("OFFRAMP_FC", ""))
    sibling = os.path.join(directory, name.replace("gfortran", "gcc"))
    if "OFFRAMP_CC" not in overrides and "gfortran" in name and shutil.which(sibling):
        environment["OFFRAMP_CC"] = sibling
    # conda's GCC has its own system headers, among which Debian's Python.h cannot find pyconfig.h.
    if sysconfig.get_path("include").startswith("/usr/include/"):
        environment["CFLAGS"] = f"{os.environ.get('CFLAGS', '')} -idirafter /usr/include".strip()

    # GPU code is generated at link time, and f2py does not pass these flags to the linker.
    flags = [
        argument.partition("=")[2]
        for argument in arguments
        if re.match("--(f90|f77)flags=|--opt=", argument)
    ]
    link_flags = [flag for flag in shlex.split(" ".join(flags)) if flag.startswith("-foffload")]
    if link_flags:
        environment["LDFLAGS"] = f"{os.environ.get('LDFLAGS', '')} {shlex.join(link_flags)}".strip()
    # Meson and Ninja may be in the bin directory of a Python whose environment is not active.
    environment["PATH"] = f"{os.environ.get('PATH', os.defpath)}:{Path(sys.executable).parent}"

    use_meson = int(np.__version__.partition(".")[0]) >= 2 and "--backend" not in arguments
    return ["--backend", "meson"] if use_meson and "-c" in arguments else [], environment


def main(arguments: list[str]) -> int:
    show_only = "--show" in arguments
    arguments = [argument for argument in arguments if argument != "--show"]
    types = extract_type_map(arguments)
    extra_arguments, environment = build_settings(arguments)
    command = [sys.executable, "-m", "numpy.f2py", *arguments, *extra_arguments]
    if show_only:
        print(
            shlex.join(
                ["env", *(f"{name}={value}" for name, value in environment.items()), *command]
            )
        )
        print(f"# with this type map: {types}")
        return 0
    with tempfile.NamedTemporaryFile("w", suffix=".f2cmap") as type_map:
        print(types, file=type_map, flush=True)
        is_query = not any(Path(argument).is_file() for argument in arguments)
        command += [] if is_query else ["--f2cmap", type_map.name]
        return subprocess.run(command, env=os.environ | environment, check=False).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

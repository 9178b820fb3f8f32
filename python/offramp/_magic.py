"""The %%offramp cell magic of IPython."""

import ast
import time
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import output_can_be_silenced
from IPython.display import display

from offramp import _core
from offramp._report import read_report
from offramp._report_interval import subtract_reports


def register_magic(shell: Any) -> None:
    def run_cell_with_report(line: str, cell: str) -> object:
        """Runs the cell, and shows its BLAS, LAPACK and FFT calls and where its time went."""
        __tracebackhide__ = True  # IPython then omits this frame
        if line.strip():
            raise UsageError(f"%%offramp takes no arguments, but got {line!r}")
        statements, last_expression = compile_cell(shell, cell)
        before = read_report()
        start, earlier_wait_seconds = time.monotonic(), _core.get_wait_seconds()
        # Not `shell.run_cell`, which catches errors, so that the notebook would run the next cell.
        try:
            exec(statements, shell.user_global_ns, shell.user_ns)
            return eval(last_expression, shell.user_global_ns, shell.user_ns)
        finally:
            seconds = time.monotonic() - start
            wait_seconds = _core.get_wait_seconds() - earlier_wait_seconds
            report = subtract_reports(read_report(), before, start, seconds, wait_seconds)
            display(report)  # type: ignore[no-untyped-call, unused-ignore]

    shell.register_magic_function(output_can_be_silenced(run_cell_with_report), "cell", "offramp")


def compile_cell(shell: Any, cell: str) -> tuple[Any, Any]:
    """Returns the code of the statements, and that of the expression which is the cell's value."""
    source = shell.transform_cell(cell)
    filename = shell.compile.cache(source, shell.execution_count - 1, raw_code=cell)
    module = shell.transform_ast(shell.compile.ast_parse(source, filename))
    has_value = module.body and isinstance(module.body[-1], ast.Expr)
    value = module.body.pop().value if has_value else ast.Constant(None)
    expression = ast.fix_missing_locations(ast.Expression(value))
    return shell.compile(module, filename, "exec"), shell.compile(expression, filename, "eval")

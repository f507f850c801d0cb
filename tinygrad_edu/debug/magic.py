"""`%%pullback [--blame] [NAME]`: record a cell, and show the stepper whether or not the cell fails."""

import ast
import keyword
from typing import Any

from IPython.core.error import UsageError
from IPython.display import display

from tinygrad_edu.debug.trace import record
from tinygrad_edu.engine.errors import GradientError
from tinygrad_edu.engine.sites import LIBRARY

show: Any = display  # IPython gives it no types


def register(shell: Any) -> None:
    def pullback(line: str, cell: str) -> Any:
        """Record this cell and show the stepper.

        %%pullback [--blame] [NAME]

        NAME keeps the trace in a variable. --blame hides the origin until you pick the step at fault.
        """
        __tracebackhide__ = True
        blame, name = _options(line)
        statements, last_expression = _compile(shell, cell)
        try:
            with record() as trace:
                exec(statements, shell.user_global_ns, shell.user_ns)
                value = eval(last_expression, shell.user_global_ns, shell.user_ns)
        finally:
            if name:
                shell.user_ns[name] = trace
            show(trace.blame() if blame else trace)
            if isinstance(trace.error, Exception):
                _tidy(shell, trace.error, hide_origin=blame)
        return None if cell.rstrip().endswith(";") else value

    shell.register_magic_function(pullback, "cell")


def _options(line: str) -> tuple[bool, str]:
    names = [word for word in line.split() if word != "--blame"]
    if len(names) > 1 or not all(name.isidentifier() and not keyword.iskeyword(name) for name in names):
        raise UsageError(f"write %%pullback [--blame] [NAME], with the code below it, not %%pullback {line}")
    return "--blame" in line.split(), "".join(names)


def _compile(shell: Any, cell: str) -> tuple[Any, Any]:
    """The cell's statements and its closing expression, in a file whose lines match the cell on screen."""
    source = shell.transform_cell(f"# %%pullback\n{cell}")
    filename = shell.compile.cache(source, shell.execution_count - 1)
    tree = shell.transform_ast(ast.parse(source, filename))
    last = tree.body.pop().value if tree.body and isinstance(tree.body[-1], ast.Expr) else ast.Constant(None)
    expression = ast.fix_missing_locations(ast.Expression(last))
    return compile(tree, filename, "exec"), compile(expression, filename, "eval")


def _tidy(shell: Any, error: Exception, hide_origin: bool) -> None:
    """Have IPython start the traceback at the cell's own code, not at the call of this magic."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(LIBRARY):
        frames = frames.tb_next
    if hide_origin and isinstance(error, GradientError):
        error.origin = None
    lines = shell.InteractiveTB.structured_traceback(type(error), error, frames, tb_offset=0)
    vars(error)["_render_traceback_"] = lambda: lines

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from tests.debug.programs import found
from tinygrad_edu.debug import magic

FAILING = """x = tg.ones(2, requires_grad=True)
with tg.using_rule(tg.div, leaky_div):
    (x.exp() / 2).sum().backward()
"""


@pytest.fixture
def shell(monkeypatch):
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    shell.run_cell(
        "%load_ext tinygrad_edu\nimport tinygrad_edu as tg\nfrom tests.debug.programs import leaky_div"
    )
    shell.shown = []
    monkeypatch.setattr(magic, "show", shell.shown.append)
    yield shell
    shell.restore_sys_module_state()
    InteractiveShell.clear_instance()


def test_it_shows_the_trace_keeps_variables_and_gives_the_last_value(shell):
    result = shell.run_cell("%%pullback kept\n\ny = tg.ones(2).exp()\ny.numel()", store_history=True)
    assert result.result == 2
    assert shell.shown == [shell.user_ns["kept"]]
    assert shell.user_ns["y"].shape == (2,)
    assert shell.shown[0].steps[0].line == 3  # as numbered on screen


def test_a_failing_cell_shows_the_trace_and_still_fails(shell, capsys):
    result = shell.run_cell(f"%%pullback\n{FAILING}", store_history=True)
    assert result.error_in_exec is shell.shown[0].error
    assert found(shell.shown[0]) == [("dtype-drift", "(x.exp() / 2).sum().backward()")]
    printed = capsys.readouterr().out
    assert "float64 began" in printed and "run_cell_magic" not in printed


def test_blame_holds_the_origin_back_from_the_error(shell, capsys):
    result = shell.run_cell(f"%%pullback --blame kept\n{FAILING}", store_history=True)
    assert "began" not in str(result.error_in_exec) + capsys.readouterr().out
    assert shell.user_ns["kept"].findings[0].kind == "dtype-drift"


def test_a_bad_option_is_explained(shell):
    result = shell.run_cell("%%pullback --blam\nran = True")
    assert "%%pullback [--blame] [NAME]" in str(result.error_in_exec)
    assert "ran" not in shell.user_ns

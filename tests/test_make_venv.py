"""The script behind `make lab` and `make test`, with pip's install left out."""

import sys

import pytest

from scripts import make_venv

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows uses pip without make")


@pytest.fixture
def installs(tmp_path, monkeypatch):
    """What was installed, in a scratch checkout."""
    seen = []
    (tmp_path / "pyproject.toml").write_text("first")
    monkeypatch.setattr(make_venv, "ROOT", tmp_path)
    monkeypatch.setattr(make_venv, "VENV", tmp_path / ".venv")
    monkeypatch.setattr(make_venv, "PYTHON", str(tmp_path / ".venv" / "bin" / "python"))
    monkeypatch.setattr(make_venv, "install", seen.append)
    return seen


def test_it_installs_once_for_each_purpose_and_again_when_the_project_changes(installs, tmp_path):
    for purpose in ("lab", "lab", "dev", "dev", "lab"):
        make_venv.main(purpose)
    assert installs == [".", ".[dev]"]
    (tmp_path / "pyproject.toml").write_text("second")
    make_venv.main("lab")
    assert installs == [".", ".[dev]", "."]


def test_an_install_that_failed_is_repeated(installs, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(make_venv, "install", sys.exit)
        with pytest.raises(SystemExit):
            make_venv.main("lab")
    make_venv.main("lab")
    assert installs == ["."]


@pytest.mark.parametrize("lost", ["bin/python", "pyvenv.cfg"])
def test_a_half_made_venv_is_made_again(installs, tmp_path, lost):
    make_venv.main("lab")
    (tmp_path / ".venv" / lost).unlink()
    assert not make_venv.venv_runs()
    make_venv.main("lab")
    assert make_venv.venv_runs()
    assert installs == [".", "."]


def test_an_old_python_is_told_what_to_do(installs, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "version_info", (3, 10, 12))
    with pytest.raises(SystemExit, match="needs Python 3.11 or newer"):
        make_venv.main("lab")
    assert not (tmp_path / ".venv").exists()

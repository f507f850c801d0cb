"""Where the lessons and the widgets' JavaScript are, in an installed package or in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_FOLDERS = ("lessons", "widgets")


def asset_folder(name: str) -> Path:
    """The folder `name`, which is "lessons" or "widgets".

    A wheel holds it inside the package, under `_assets`. A checkout holds it beside the package.
    """
    if name not in _FOLDERS:
        raise ValueError(f"there is no asset folder {name!r}: choose one of {_FOLDERS}")
    for folder in (_PACKAGE / "_assets" / name, _PACKAGE.parent / name):
        if folder.is_dir():
            return folder
    raise FileNotFoundError(f"the {name} folder is missing from {_PACKAGE}: install tinygrad_edu again")

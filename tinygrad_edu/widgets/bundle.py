"""Joins the stepper's ES modules into one, since a widget or a saved page can load only one.

The modules keep to two rules that make this a matter of deleting words: every import has the
form `import { names } from "./file.js";`, and no two modules declare the same top-level name.
"""

import re
from functools import cache

from tinygrad_edu.assets import asset_folder

_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w-]+\.js)";\n', re.MULTILINE)
_NAMED_EXPORT = re.compile(r"^export (?!default)", re.MULTILINE)
_STYLESHEETS = ("theme.css", "frame.css", "list.css", "panel.css", "strip.css")


def _read(name: str) -> str:
    return (asset_folder("widgets") / "stepper" / name).read_text(encoding="utf-8")


@cache
def script() -> str:
    """`main.js`, after all that it imports. It defines `mount` and has anywidget's default export."""
    modules: dict[str, str] = {}

    def add(name: str) -> None:
        if name not in modules:
            source = _read(name)
            for imported in _IMPORT.findall(source):
                add(imported)
            modules[name] = _NAMED_EXPORT.sub("", _IMPORT.sub("", source))

    add("main.js")
    return "\n".join(modules.values())


@cache
def stylesheet() -> str:
    """All of the stepper's CSS."""
    return "\n".join(_read(name) for name in _STYLESHEETS)

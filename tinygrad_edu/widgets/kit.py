"""The cards of a lesson: a question, hints, a solution and a verdict.

Each is a widget (widgets/kit/) with a fallback in plain HTML, for notebooks that are untrusted, stored or
exported. A fallback keeps its answers folded, and its text form holds none.
"""

import html
import string
from collections.abc import Sequence
from typing import Any, TypeAlias

import anywidget
import mistune
import traitlets
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from tinygrad_edu.assets import asset_folder

Bundle: TypeAlias = tuple[dict[str, Any], dict[str, Any]]
"""What Jupyter shows, by media type, and its metadata."""

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
FOLDER = asset_folder("widgets") / "kit"


def bundle(widget: Any, text: str, fallback: str | None = None) -> Bundle:
    """Show `widget` where a kernel runs, else the HTML `fallback`, else `text`."""
    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    data = {WIDGET_VIEW: view, "text/plain": text}
    if fallback is not None:
        data["text/html"] = fallback
    return data, {}


class Card(anywidget.AnyWidget):
    """One card. `kind` names the function in cards.js that draws `content`."""

    _esm = (FOLDER / "cards.js").read_text(encoding="utf-8")
    _css = (FOLDER / "cards.css").read_text(encoding="utf-8")

    kind = traitlets.Unicode().tag(sync=True)
    content = traitlets.Dict().tag(sync=True)
    # What the student has opened, in order. It lives here so that a redrawn card remembers it.
    opened = traitlets.List(traitlets.Int()).tag(sync=True)

    def __init__(self, kind: str, content: dict[str, Any], text: str = "", fallback: str = "") -> None:
        super().__init__(kind=kind, content=content)
        self.text = text
        self.fallback = fallback

    def _repr_mimebundle_(self, **_: Any) -> Bundle:
        return bundle(self, self.text, self.fallback)


def question_card(prompt: str, choices: Sequence[tuple[str, str, bool]]) -> Card:
    """A question. Each choice is its text, why it is right or wrong, and whether it is right."""
    shown, folds, lines = [], [], [prompt]
    for letter, (text, why, right) in zip(string.ascii_uppercase, choices, strict=False):
        shown.append({"letter": letter, "text": _inline(text), "why": _block(why), "right": right})
        outcome = "**Right.**" if right else "**Not this one.**"
        folds.append(_fold(f"<b>{letter}.</b> {_inline(text)}", _block(f"{outcome} {why}")))
        lines.append(f"  {letter}. {text}")
    fallback = frame("Predict, then open your answer", _block(prompt) + "".join(folds))
    return Card("question", {"prompt": _block(prompt), "choices": shown}, "\n".join(lines), fallback)


def hints_card(hints: Sequence[str]) -> Card:
    """Hints that open one at a time."""
    shown = [_block(hint) for hint in hints]
    folds = ""
    for number in range(len(shown), 0, -1):  # each hint holds the next
        folds = _fold(f"Hint {number} of {len(shown)}", shown[number - 1] + folds)
    return Card("hints", {"hints": shown}, "Hints (folded)", frame("Hints", folds))


def solution_card(code: str, explanation: str) -> Card:
    """A folded solution."""
    content = {"code": highlight(code, PythonLexer(), HtmlFormatter()), "explanation": _block(explanation)}
    fold = _fold("Show the solution", f"<pre>{html.escape(code)}</pre>{_block(explanation)}")
    return Card("solution", content, "Solution (folded)", frame("Solution", fold))


def verdict_card(solved: bool, message: str) -> Card:
    """The result of a self-check."""
    title = "Solved" if solved else "Not yet"
    content = {"solved": solved, "title": title, "message": _block(message)}
    fallback = frame(title, _block(message), "#1f9e77" if solved else "#e0701a")
    return Card("verdict", content, f"{title}. {message}", fallback)


def frame(title: str, body: str, color: str = "#2b83d6") -> str:
    """A fallback's box around the HTML `body`, in the few inline styles that an untrusted notebook keeps."""
    style = f"border-left: 4px solid {color}; padding: 6px 14px; margin: 4px 0; max-width: 760px"
    return f'<div style="{style}"><p><b>{html.escape(title)}</b></p>{body}</div>'


def _fold(summary: str, body: str) -> str:
    return (
        '<details style="margin: 6px 0">'
        f'<summary data-lm-suppress-shortcuts="true" style="cursor: pointer">{summary}</summary>'
        f'<div style="margin: 6px 0 6px 16px">{body}</div></details>'
    )


def _block(markdown: str) -> str:
    """Markdown as HTML. Any HTML in it is escaped, since a verdict may quote the student's own text."""
    return str(mistune.markdown(markdown, escape=True)).strip()


def _inline(markdown: str) -> str:
    return _block(markdown).removeprefix("<p>").removesuffix("</p>")

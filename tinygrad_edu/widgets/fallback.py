"""What stands in for the stepper where widgets do not run: an untrusted or exported notebook.

An untrusted notebook keeps only plain HTML and images, so the drawing is an `<img>`. The lessons'
tests compare this HTML, so it holds nothing that differs between machines.
"""

import re
from base64 import b64encode
from html import escape

from tinygrad_edu.widgets.chain import Chain
from tinygrad_edu.widgets.outline import (
    headline,
    origins,
    pass_of,
    pass_rows,
    pass_title,
    plural,
    quotes_its_line,
)
from tinygrad_edu.widgets.picture import WIDTH, draw_pass

__all__ = ["fallback_html", "comparison_html"]

_MOST_FINDINGS = 5
_MOST_CHARACTERS = 600
_MEASURED_NUMBER = re.compile(r"(?<![\w.])\d+\.(\d+e[-+]?\d+|\d{4,})")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def _prose(text: str) -> str:
    """A message as HTML, without memory addresses or the digits that another BLAS would change."""
    text = _MEASURED_NUMBER.sub(lambda match: f"~{float(match[0]):.1g}", _ADDRESS.sub("", text))
    text = text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "…"
    # JupyterLab would typeset whatever stands between two dollar signs in one piece of text.
    return escape(text).replace("$", "<span>$</span>").replace("\n", "<br>")


def _line(chain: Chain, index: int | None) -> str:
    if index is None:
        return ""
    site = chain["sites"][index]
    return f"<br>Line {site['line']}: <code>{_prose(site['source'].strip())}</code>"


def _telling_passes(chain: Chain, hidden: bool) -> list[int | None]:
    """The passes where the first fault began and where the run failed; or else the first sweep."""
    places = [] if hidden else origins(chain)[:1]
    if "error" in chain and "place" in chain["error"]:
        places.append(chain["error"]["place"])
    return list(dict.fromkeys(map(pass_of, places))) or [0 if chain["sweeps"] else None]


def _image(chain: Chain, sweep: int | None, hidden: bool) -> str:
    rows = pass_rows(chain, sweep, hide_origin=hidden)
    if not rows:
        return "<p>Nothing was recorded: no operation on a tensor ran.</p>"
    title = f"{pass_title(chain, sweep)}, {plural(sum(row.number is not None for row in rows), 'step')}"
    drawing = draw_pass(title, rows, "output" if sweep is None else "returns", hide_values=hidden)
    facts = [title]
    facts += [f"The fault begins at {row.name}" for row in rows if row.origin][:1]
    facts += [f"The run fails at {row.name}" for row in rows if row.failed]
    source = f"data:image/svg+xml;base64,{b64encode(drawing.encode()).decode()}"
    alt = escape(". ".join(facts))
    return f'<p><img alt="{alt}." width="{WIDTH}" style="max-width: 100%" src="{source}"></p>'


def _run_html(chain: Chain, hidden: bool, passes: list[int | None]) -> str:
    parts = [_image(chain, sweep, hidden) for sweep in passes]
    if "error" in chain:
        error = chain["error"]
        note = f"<br>{_prose(error['note'])}" if "note" in error and not hidden else ""
        line = "" if quotes_its_line(chain, error) else _line(chain, error.get("site"))
        text = f"{_prose(error['message'])}{line}{note}"
        parts.append(f"<p><b>✕ {escape(error['type'])}:</b> {text}</p>")
    findings = [] if hidden else chain["findings"]
    for finding in findings[:_MOST_FINDINGS]:
        text = f"{_prose(finding['message'])}{_line(chain, finding.get('site'))}"
        parts.append(f"<p><b>! {escape(finding['kind'])}:</b> {text}<br>{_prose(finding['advice'])}</p>")
    if len(findings) > _MOST_FINDINGS:
        parts.append(f"<p>And {plural(len(findings) - _MOST_FINDINGS, 'more finding')}.</p>")
    if "truncated" in chain:
        parts.append(f"<p>{_prose(chain['truncated'])}</p>")
    return "\n".join(parts)


def _boxed(content: str, invitation: str) -> str:
    footer = f"<p><small>This is a still picture. Run the cell {invitation}.</small></p>"
    return f'<div style="max-width: {WIDTH}px">\n{content}\n{footer}\n</div>'


def fallback_html(chain: Chain, blame: bool = False) -> str:
    """A picture of the chain with the fault marked. With `blame`, only the failure is marked."""
    hidden = blame and bool(origins(chain))
    invitation = "to look for the step at fault" if hidden else "to step through it"
    return _boxed(_run_html(chain, hidden, _telling_passes(chain, hidden)), invitation)


def comparison_html(chains: tuple[Chain, Chain], labels: tuple[str, str]) -> str:
    """One picture under the other. A healthy run shows the pass in which the other goes wrong."""
    troubled = next((chain for chain in chains if origins(chain) or "error" in chain), chains[0])
    sides = []
    for chain, label in zip(chains, labels, strict=True):
        model = chain if origins(chain) or "error" in chain else troubled
        passes = [s for s in _telling_passes(model, False) if s is None or s < len(chain["sweeps"])]
        heading = f"<p><b>{escape(label)}</b>: {escape(headline(chain))}</p>"
        sides.append(f"{heading}\n{_run_html(chain, False, passes or [None])}")
    return _boxed("\n".join(sides), "to step through both runs side by side")

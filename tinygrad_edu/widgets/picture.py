"""One pass of a chain as an SVG drawing.

It shows no measured number, so that it is the same on every machine. It paints its own background,
so that it can be read on a page of any colour.
"""

from html import escape

from tinygrad_edu.widgets.outline import Row, device_text, shape_text, shorten, state_text

WIDTH = 760
_MOST_ROWS = 18
_ROW_HEIGHT = 22
_TOP = 36
_RAIL = 40
_NAME, _LINE, _SOURCE, _RESULT, _MARK = 56, 270, 278, 548, WIDTH - 16

_STYLE = """
svg{--paper:#fff;--ink:#1c2230;--quiet:#5f6879;--rail:#a9b1bf;--rule:#dce0e8;--red:#c62a35;
--amber:#a85a00;--float32:#0b7279;--float64:#7a3fd1}
@media(prefers-color-scheme:dark){svg{--paper:#14161b;--ink:#e6e9ef;--quiet:#9aa3b4;--rail:#5c6575;
--rule:#2f3541;--red:#ff8389;--amber:#f5b84f;--float32:#58c9cf;--float64:#c3a1ff}}
text{font:11px ui-monospace,Menlo,Consolas,monospace;fill:var(--ink);white-space:pre}
.card{fill:var(--paper);stroke:var(--rule)}.rail{fill:none;stroke:var(--rail);stroke-width:1.5}
.sans{font:11.5px system-ui,sans-serif}.bold{font-weight:700}.end{text-anchor:end}
.quiet{fill:var(--quiet)}.failed{fill:var(--red)}.origin{fill:var(--amber)}.tint{opacity:.12}
.float32{fill:var(--float32)}.float64{fill:var(--float64)}.hollow{fill:var(--paper);stroke:var(--rail)}
"""


def _clip(text: str, most: int) -> str:
    """Escaped, without the control characters that XML forbids, and at most `most` characters long."""
    text = "".join(character if character.isprintable() else " " for character in text)
    return escape(text if len(text) <= most else text[: max(0, most - 1)] + "…")


def _text(x: int, y: int, style: str, content: str) -> str:
    return f'<text x="{x}" y="{y + 4}" class="{style}">{content}</text>'


def _centre(line: int) -> int:
    return _TOP + line * _ROW_HEIGHT + _ROW_HEIGHT // 2


def _rails(rows: list[Row], shown: list[Row]) -> list[str]:
    """A straight piece between neighbours, and an arc for a value that skips some rows."""
    lines = [line for line, row in enumerate(shown) for _ in range(row.skipped or 1)]
    line_of = {row.place["step"]: line for row, line in zip(rows, lines, strict=True) if "step" in row.place}
    links = {
        (min(line, line_of[source]), max(line, line_of[source]))
        for row, line in zip(rows, lines, strict=True)
        for source in row.sources
        if line_of.get(source, line) != line
    }
    paths = []
    depths = [0] * len(shown)  # for each line, how many arcs already run beside the stretch below it
    for upper, lower in sorted(links, key=lambda link: (link[1] - link[0], link)):
        top, bottom = _centre(upper), _centre(lower)
        if lower > upper + 1:
            depths[upper:lower] = [max(depths[upper:lower]) + 1] * (lower - upper)
        side = _RAIL - 4 - 6 * min(depths[upper], 5)
        arc = f"Q{side} {top} {side} {top + 16}V{bottom - 16}Q{side} {bottom} {_RAIL} {bottom}"
        dashes = ' stroke-dasharray="3"' if shown[lower].words == "not reached" else ""
        route = f"V{bottom}" if lower == upper + 1 else arc
        paths.append(f'<path class="rail"{dashes} d="M{_RAIL} {top}{route}"/>')
    return paths


def _result(row: Row, y: int, hide_values: bool) -> str:
    if hide_values and row.words not in ("failed", "not reached"):
        return ""
    if row.value is None:
        given = f" on {row.received['dtype']}" if row.received and row.words == "failed" else ""
        return _text(_RESULT, y, "sans failed" if row.failed else "sans quiet", _clip(row.words + given, 30))
    value = row.value
    dtype = value["dtype"] if value["dtype"] in ("float32", "float64") else "quiet"
    state = state_text(value)
    device = {"cpu": "", "sim": "simulated"}.get(value["device"], device_text(value))
    shape = _clip(shape_text(value).replace(" ", ""), 19 - len(state) - len(device))
    spans = f'<tspan class="{dtype}">{_clip(value["dtype"], 8)}</tspan> {shape} {_clip(device, 10)}'
    return _text(_RESULT, y, "quiet", f'{spans} <tspan class="bold failed">{state}</tspan>')


def _row(row: Row, above: Row | None, y: int, hide_values: bool) -> list[str]:
    if row.skipped:
        node = f'<rect class="hollow" x="{_RAIL - 4}" y="{y - 4}" width="8" height="8" rx="2"/>'
        return [node, _text(_NAME, y, "sans quiet", f"{row.name} steps"), _result(row, y, hide_values)]
    tone = "failed" if row.failed else "origin" if row.origin else ""
    unreached = row.words == "not reached"
    parts = []
    if tone:
        symbol = ("!" if row.origin else "") + ("✕" if row.failed else "")
        parts.append(f'<path class="tint {tone}" d="M1 {y - 11}h{WIDTH - 2}v{_ROW_HEIGHT}H1z"/>')
        parts.append(_text(_MARK + 6, y, f"sans bold end {tone}", symbol))
    parts.append(
        f'<circle class="{tone or ("hollow" if unreached else "quiet")}" cx="{_RAIL}" cy="{y}" r="4"/>'
    )
    module = row.module
    while "." in module and len(row.name) + len(module) > 27:
        module = module.partition(".")[2]  # the end of a path says the most
    module = _clip(module, 27 - len(row.name)) if len(row.name) < 24 else ""
    name = f'{_clip(row.name, 28)} <tspan class="quiet">{module}</tspan>'
    parts.append(_text(_NAME, y, "bold" if tone else "quiet" if unreached else "", name))
    if row.site and (tone or above is None or above.site != row.site):
        parts.append(_text(_LINE, y, "quiet end", str(row.site["line"])))
        parts.append(_text(_SOURCE, y, "" if tone else "quiet", _clip(row.site["source"].strip(), 39)))
    return [*parts, _result(row, y, hide_values)]


def draw_pass(title: str, rows: list[Row], result_heading: str, hide_values: bool) -> str:
    """The SVG source. `hide_values` leaves out what each row did, which would point to a fault."""
    shown = shorten(rows, _MOST_ROWS)
    height = _TOP + len(shown) * _ROW_HEIGHT + 8
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}"><style>{_STYLE}</style>',
        f'<rect class="card" x=".5" y=".5" width="{WIDTH - 1}" height="{height - 1}" rx="9"/>',
        f'<path class="card" d="M1 {_TOP - 4.5}H{WIDTH - 1}"/>',
        _text(14, 16, "sans bold", _clip(title, 36)),
        _text(_SOURCE, 16, "sans quiet", "your line"),
        _text(_RESULT, 16, "sans quiet", "" if hide_values else result_heading),
        *_rails(rows, shown),
    ]
    for line, row in enumerate(shown):
        parts += _row(row, shown[line - 1] if line else None, _centre(line), hide_values)
    return "".join(parts) + "</svg>"

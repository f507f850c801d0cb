"""The stepper as a Jupyter widget. All stepping happens in the browser: see `widgets/stepper/`."""

from typing import Any

import anywidget
import traitlets

from tinygrad_edu.widgets.bundle import script, stylesheet
from tinygrad_edu.widgets.chain import Chain
from tinygrad_edu.widgets.fallback import comparison_html, fallback_html
from tinygrad_edu.widgets.outline import headline
from tinygrad_edu.widgets.page import to_json

__all__ = ["Stepper", "Comparison"]


class _ChainWidget(anywidget.AnyWidget):
    """A widget that brings a static picture, for wherever widgets do not run."""

    _esm = script()
    _css = stylesheet()
    # JSON as bytes, which Jupyter passes to the browser without parsing or escaping it on the way.
    _data = traitlets.Bytes().tag(sync=True)

    def __init__(self, data: object, html: str, text: str) -> None:
        self._html = html
        self._text = text
        super().__init__(_data=to_json(data).encode())

    def __repr__(self) -> str:
        return self._text

    def _repr_mimebundle_(self, **kwargs: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        data, metadata = super()._repr_mimebundle_(**kwargs) or ({}, {})
        return {**data, "text/html": self._html, "text/plain": self._text}, metadata


class Stepper(_ChainWidget):
    """Steps through one run.

    With `blame`, the origin of the fault stays hidden until the student picks the step at fault or
    gives up. A run with nothing to blame is shown as usual.
    """

    def __init__(self, chain: Chain, blame: bool = False) -> None:
        data = {"chain": chain, "blame": blame}
        super().__init__(data, fallback_html(chain, blame), f"Stepper({headline(chain)})")


class Comparison(_ChainWidget):
    """Two runs side by side, opened at their first difference."""

    def __init__(self, before: Chain, after: Chain, labels: tuple[str, str] = ("before", "after")) -> None:
        if isinstance(labels, str) or len(labels) != 2:
            raise ValueError(f"labels must be two names, one for each run, not {labels!r}")
        labels = (str(labels[0]), str(labels[1]))
        data = {"chains": [before, after], "labels": labels}
        text = f"Comparison({labels[0]}: {headline(before)}; {labels[1]}: {headline(after)})"
        super().__init__(data, comparison_html((before, after), labels), text)

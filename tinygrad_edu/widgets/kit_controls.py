"""Stock widgets, made fit for a lesson: they leave a stable fallback in a stored notebook."""

import html
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import ipywidgets
import tqdm.notebook
import tqdm.std
from IPython.core.getipython import get_ipython
from IPython.display import display, publish_display_data
from IPython.utils.capture import capture_output

from tinygrad_edu.widgets.kit import Bundle, Card, bundle, frame

T = TypeVar("T")
Output = dict[str, Any]

MOST_BUTTONS = 5  # more options than this get a slider


class Experiment:
    """A control, above the output of `run` for the caption that is chosen."""

    def __init__(self, label: str, captions: Sequence[str], run: Callable[[str], object]) -> None:
        kind = ipywidgets.ToggleButtons if len(captions) <= MOST_BUTTONS else ipywidgets.SelectionSlider
        self.label = label
        self.run = run
        self.control = kind(options=captions, description=label)
        self.control.style.description_width = "initial"
        self.control.add_class("tgk-control")
        self.output = ipywidgets.Output()
        # The empty card brings the style sheet, and keeps the notebook's shortcuts off the control.
        self.box = ipywidgets.VBox([Card("guard", {}), self.control, self.output])
        self.box.add_class("tgk-experiment")
        self.control.observe(lambda _: self._rerun(), "value")
        self._rerun()

    def _rerun(self) -> None:
        # `with self.output:` would need a browser to route the output, and tests run without one.
        self.output.outputs = tuple(_outputs_of(lambda: self.run(self.control.value)))

    def _repr_mimebundle_(self, **_: Any) -> Bundle:
        title = f"{self.label} {self.control.value}"
        body = "".join(_as_html(output) for output in self.output.outputs)
        others = ", ".join(caption for caption in self.control.options if caption != self.control.value)
        body += f"<p><i>Run this cell to try the others: {html.escape(others)}.</i></p>"
        return bundle(self.box, f"Experiment: {title}", frame(title, body))


def progress_bar(items: Iterable[T], label: str) -> Iterable[T]:
    """tqdm's bar: a widget in a notebook, and text elsewhere."""
    if not hasattr(get_ipython(), "kernel"):
        return tqdm.std.tqdm(items, desc=label)
    bar = tqdm.notebook.tqdm(items, desc=label, display=False)
    data, metadata = bundle(bar.container, f"{label} (progress bar)")
    publish_display_data(data, metadata)  # type: ignore[no-untyped-call, unused-ignore]
    bar.displayed = True  # or tqdm would show it again
    return bar


def _outputs_of(call: Callable[[], object]) -> list[Output]:
    """What `call` prints, then what it displays or returns, then its error, as notebook outputs."""
    failure = ""
    with capture_output() as captured:
        try:
            result = call()
            if result is not None:
                display(result)  # type: ignore[no-untyped-call, unused-ignore]
        except Exception as error:
            failure = f"{type(error).__name__}: {error}\n"
        if inline := sys.modules.get("matplotlib_inline.backend_inline"):
            inline.flush_figures()  # pyplot would otherwise wait for the end of a cell
    shown = [
        {"output_type": "display_data", "data": o.data, "metadata": o.metadata} for o in captured.outputs
    ]
    return [*_stream("stdout", captured.stdout), *shown, *_stream("stderr", captured.stderr + failure)]


def _stream(name: str, text: str) -> list[Output]:
    return [{"output_type": "stream", "name": name, "text": text}] if text else []


def _as_html(output: Output) -> str:
    data = output.get("data", {})
    if "text/html" in data:
        return str(data["text/html"])
    text = html.escape(output.get("text") or data.get("text/plain", ""))
    if "image/png" in data:
        width = output["metadata"].get("image/png", {}).get("width", "")
        return f'<img alt="{text}" width="{width}" src="data:image/png;base64,{data["image/png"]}">'
    return f"<pre>{text}</pre>"

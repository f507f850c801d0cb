"""The static picture, the text table, the saved page and the widgets' bundles, without a browser."""

import json
import math
import re
import subprocess
import sys
import xml.etree.ElementTree as ET
from base64 import b64decode

import pytest

from tests.widgets import chains
from tinygrad_edu.assets import asset_folder
from tinygrad_edu.widgets.bundle import script, stylesheet
from tinygrad_edu.widgets.chain import number
from tinygrad_edu.widgets.fallback import comparison_html, fallback_html
from tinygrad_edu.widgets.outline import pass_rows, shorten
from tinygrad_edu.widgets.page import standalone_html
from tinygrad_edu.widgets.stepper import Comparison, Stepper
from tinygrad_edu.widgets.table import text_table

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


def drawn_lines(html):
    """The text in the pictures, one string for each line of each."""
    lines = {}
    for image, encoded in enumerate(re.findall(r'base64,([^"]+)"', html)):
        for text in ET.fromstring(b64decode(encoded)).findall("{*}text"):
            lines.setdefault((image, text.get("y")), []).append("".join(text.itertext()))
    return [" ".join(" ".join(parts).split()) for parts in lines.values()]


def test_numbers_that_are_not_finite_survive_json():
    numbers = [number(x) for x in (math.nan, math.inf, -math.inf, 1 / 3, 2**40, True)]
    assert json.dumps(numbers, allow_nan=False) == '["nan", "inf", "-inf", 0.333333, 1099511627776, true]'


@pytest.mark.parametrize("make", chains.EVERY_KIND)
def test_every_kind_of_run_has_a_small_picture_and_a_short_table(make):
    chain = make()
    for html in (fallback_html(chain), fallback_html(chain, blame=True)):
        assert len(html) < 25_000
        assert drawn_lines(html) or "Nothing was recorded" in html
    assert len(text_table(chain).splitlines()) < 150


def test_the_picture_marks_the_origin_and_the_failure():
    html = fallback_html(chains.drifting())
    lines = drawn_lines(html)
    assert "! div 9 loss = total / count float64 ()" in lines
    assert "✕ conv 2 v2 = g(x) failed on float64" in lines
    assert "embed 1 v1 = g(x) not reached" in lines
    assert "It began in the division." in html
    assert "Mend the rule." in html


def test_the_picture_of_a_challenge_does_not_depend_on_the_answer():
    chain, other = chains.drifting(), chains.drifting()
    other["blame"]["guilty"] = [{"sweep": 0, "step": 3}]
    other["findings"][0] |= {"kind": "other", "message": "Else.", "place": {"step": 3}}
    other["error"]["note"] = "It began elsewhere."
    other["values"][other["sweeps"][0]["steps"][0]["returned"][0]]["dtype"] = "float32"
    assert fallback_html(chain) != fallback_html(other)
    assert fallback_html(chain, blame=True) == fallback_html(other, blame=True)
    assert "conv was given mixed dtypes" in fallback_html(chain, blame=True)


def test_the_picture_is_the_same_on_another_machine():
    def run(norm, address, file):
        chain = chains.drifting()
        for value in chain["values"]:
            value |= {"norm": norm, "values": [norm]}
        chain["findings"][0]["message"] = f"<f at {address}> has norm {norm}."
        for site in chain["sites"]:
            site["file"] = file
        return fallback_html(chain)

    assert run(3.14159, "0x7f01", "cell 3") == run(3.14162, "0x55aa", "cell 4")


@pytest.mark.parametrize("marked", [0, 1, 2, 5000, 9999, 10000])
def test_shortening_keeps_the_fault_and_accounts_for_every_row(marked):
    rows = pass_rows(chains.long_loop(), None)
    rows[marked].origin = True
    short = shorten(rows, 18)
    assert len(short) <= 21
    assert any(row.origin for row in short)
    assert sum(row.skipped or 1 for row in short) == len(rows)


def test_markup_never_reaches_the_html():
    chain = chains.hostile()
    for html in (fallback_html(chain), comparison_html((chain, chain), (chains.HOSTILE, "b"))):
        assert "<img src=x" not in html
        assert any("</script><img" in line for line in drawn_lines(html))
    page = standalone_html(chain)
    assert "<img src=x" not in page
    assert page.count("</script>") == 2


def test_the_table_reads_as_a_table():
    backward = text_table(chains.drifting()).partition("Backward\n")[2]
    assert backward.splitlines()[:7] == [
        "#  step      module  line  returns      shape  device  size",
        "   backward                float32      ()     cpu     1",
        "1  div               9     float64      ()     cpu     0.0625  ! the fault begins here",
        "2  sum               4     float64      ()     cpu     0.0625",
        "3  relu              3     float64      ()     cpu     0.0625",
        "4  conv              2     float64      ()     cpu     0.0625  x fails on receiving this",
        "5  embed             1     not reached",
    ]
    assert "! dtype-drift: A wider type appears.\n  cell 7, line 9: loss = total / count" in backward


def test_a_simulated_device_is_called_simulated():
    assert "simulated GPU" in text_table(chains.odd_values())
    assert any("simulated" in line for line in drawn_lines(fallback_html(chains.odd_values())))


def test_a_widget_brings_its_picture_and_a_stable_text():
    data, _ = Stepper(chains.drifting(), blame=True)._repr_mimebundle_()
    assert WIDGET_VIEW in data
    assert data["text/html"] == fallback_html(chains.drifting(), blame=True)
    assert data["text/plain"] == "Stepper(5 forward steps, 1 backward sweep, failed with TypeError)"


def test_a_comparison_pictures_both_runs():
    data, _ = Comparison(chains.drifting(), chains.drifting(faulty=False))._repr_mimebundle_()
    divisions = [line for line in drawn_lines(data["text/html"]) if "div" in line]
    assert ["float64" in line for line in divisions] == [True, False]


@pytest.mark.parametrize("labels", ["ab", ("one",), ("a", "b", "c")])
def test_a_comparison_needs_two_labels(labels):
    with pytest.raises(ValueError, match="two names"):
        Comparison(chains.empty(), chains.empty(), labels)


def test_the_bundle_holds_every_file_and_no_name_twice():
    for path in (asset_folder("widgets") / "stepper").iterdir():
        first_line = path.read_text(encoding="utf-8").splitlines()[0]
        assert first_line in (script() if path.suffix == ".js" else stylesheet()), path.name
    assert not re.search(r"^import ", script(), re.MULTILINE)
    names = re.findall(r"^(?:const|let|function|class) (\w+)", script(), re.MULTILINE)
    assert sorted(names) == sorted(set(names))


def test_saving_and_printing_do_not_load_jupyter():
    code = "import sys, tinygrad_edu.widgets.page, tinygrad_edu.widgets.table; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not {"anywidget", "ipywidgets", "IPython"} & set(loaded.stdout.split())

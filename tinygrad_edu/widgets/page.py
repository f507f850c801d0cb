"""The stepper as one HTML file that needs neither Jupyter nor a network."""

import json

from tinygrad_edu.widgets.bundle import script, stylesheet
from tinygrad_edu.widgets.chain import Chain
from tinygrad_edu.widgets.fallback import fallback_html

__all__ = ["standalone_html"]

_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:">
<title>A recorded run · tinygrad_edu</title>
<style>
body {{ max-width: 1180px; margin: 0 auto; padding: 16px; font-family: system-ui, sans-serif; }}
{stylesheet}
</style>
</head>
<body class="tgs-page">
<main id="stepper"></main>
<noscript>{fallback}</noscript>
<script type="application/json" id="data">{data}</script>
<script type="module">
{script}
mount(document.getElementById("stepper"), JSON.parse(document.getElementById("data").textContent));
</script>
</body>
</html>
"""


def to_json(data: object) -> str:
    """Compact JSON with no `<` in it, so that no text inside can end the element that holds it."""
    text = json.dumps(data, allow_nan=False, check_circular=False, separators=(",", ":"))
    return text.replace("<", "\\u003c")


def standalone_html(chain: Chain) -> str:
    """A whole page with the working stepper for `chain`. Write it to a file as UTF-8."""
    data = to_json({"chain": chain})
    return _PAGE.format(stylesheet=stylesheet(), fallback=fallback_html(chain), data=data, script=script())

"""Fixtures for tests in a real browser.

They last for one file, not the session: while Playwright runs it holds the thread's event loop, which
other tests need. So tests that use JupyterLab are quickest when they share a file.
"""

import json
import os
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.browser.chromium import NoChromiumError, running_chromium
from tests.browser.lab import keep_to_loopback, running_lab
from tests.browser.view import View
from tinygrad_edu.widgets.page import standalone_html

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with ExitStack() as stack:
        try:
            chromium = stack.enter_context(running_chromium())
        except NoChromiumError as missing:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(str(missing))
        yield chromium


@pytest.fixture(scope="module")
def lab(browser, tmp_path_factory):
    """A running JupyterLab: see `lab.Lab`. It asks for the browser so as not to start without one."""
    with running_lab(tmp_path_factory.mktemp("lab")) as server:
        yield server


@pytest.fixture(scope="module")
def lab_page(browser):
    """One tab for a whole file, which keeps JupyterLab's scripts in its cache."""
    context = browser.new_context(viewport={"width": 1400, "height": 1100})
    keep_to_loopback(context)
    page = context.new_page()
    page.on("dialog", lambda dialog: dialog.accept())  # "leave this page?"
    yield page
    context.close()


@pytest.fixture
def page(browser):
    """A fresh tab with no network. The test fails if its page throws or asks for anything."""
    context = browser.new_context(viewport={"width": 1200, "height": 900}, offline=True)
    problems = keep_to_loopback(context)
    page = context.new_page()
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    yield page
    context.close()
    assert problems == []


@pytest.fixture
def show(page, tmp_path):
    def show(chain, **data):
        """Open the saved page. With `data`, draw that in it instead, as a widget would."""
        path = tmp_path / "run.html"
        html = standalone_html(chain)
        if data:
            html = html.replace('JSON.parse(document.getElementById("data").textContent)', "window.given")
            page.add_init_script(f"window.given = {json.dumps({'chain': chain, **data})}")
        path.write_text(html, encoding="utf-8")
        page.goto(path.as_uri())
        return View(page)

    return show

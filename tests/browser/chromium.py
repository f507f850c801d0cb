"""Finding and starting Chromium."""

import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright


class NoChromiumError(RuntimeError):
    pass


@contextmanager
def running_chromium():
    """The system's Chromium or Chrome, or else the one that Playwright installed."""
    with sync_playwright() as playwright:
        candidates = [*map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])]
        candidates.append(playwright.chromium.executable_path)
        path = next((path for path in candidates if path and Path(path).exists()), None)
        if path is None:
            raise NoChromiumError("Chromium is missing: install it, or run `playwright install chromium`")
        browser = playwright.chromium.launch(executable_path=path)
        try:
            yield browser
        finally:
            browser.close()

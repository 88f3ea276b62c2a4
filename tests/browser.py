"""Headless Chromium for tests of the HTML report."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)

needs_chromium = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")


@contextmanager
def open_report(report_path):
    """Yield the loaded page. A console message, dialog or network request fails the test."""
    url, errors = report_path.absolute().as_uri(), []

    def record_request(request):
        if request.url != url and not request.url.startswith(("data:", "blob:")):
            errors.append(request.url)

    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_page(viewport={"width": 1300, "height": 900}, offline=True)
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
        page.on("request", record_request)
        page.goto(url)
        assert not errors
        expect(page.locator("[aria-busy=true]"), str(errors)).to_have_count(0, timeout=30_000)
        yield page
        assert not errors

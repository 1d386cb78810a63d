"""Chromium on the dashboard. A page fails its test on any console error or request to another host."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

DESK = {"width": 1360, "height": 900}
PHONE = {"width": 390, "height": 800}
MARKUP = "=<img src=x onerror=\"alert('x')\"><b>&amp;"
"""Text that must stay text."""

expect.set_options(timeout=30_000)


@contextmanager
def chromium():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium: sudo apt install chromium")
    quiet = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-gpu",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=quiet) as it,
    ):
        yield it


@contextmanager
def watched_page(browser, url, token=None, **options):
    """A test that provokes an error names a part of its text in `page.expected_errors`."""
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    options = {"viewport": DESK, "locale": "en-GB", "timezone_id": "Europe/Berlin"} | options
    with browser.new_context(base_url=url, extra_http_headers=headers, **options) as context:
        page, problems = context.new_page(), []
        page.expected_errors = []
        own = (f"{url}/", "data:", "blob:")
        page.on("console", lambda line: line.type == "error" and problems.append(_with_address(line)))
        page.on("pageerror", lambda error: problems.append(error.stack or error.message))
        page.on("request", lambda sent: sent.url.startswith(own) or problems.append(f"called {sent.url}"))
        yield page
        unexpected = [each for each in problems if not any(part in each for part in page.expected_errors)]
        assert not unexpected, f"the page reported: {unexpected}"


def _with_address(line):
    return f"{line.text} at {line.location.get('url')}"


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def fits_the_window(page):
    return page.evaluate("document.documentElement.scrollWidth <= document.documentElement.clientWidth")

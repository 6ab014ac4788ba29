import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

_NO_BACKGROUND_TRAFFIC = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]

expect.set_options(timeout=30_000)


# This lasts one module, as Playwright holds this thread's event loop, which other tests need.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on PATH; run `make tools`"
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=_NO_BACKGROUND_TRAFFIC) as opened,
    ):
        yield opened


@pytest.fixture
def page(browser, server):
    """A tab that fails its test on a script error, a policy violation or a foreign request."""
    faults = []

    def note_message(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    def note_request(request):
        if not request.url.startswith(server.url):
            faults.append(request.url)

    viewport = {"width": 1440, "height": 1000}
    with browser.new_context(base_url=server.url, viewport=viewport) as context:
        tab = context.new_page()
        tab.on("pageerror", faults.append)
        tab.on("console", note_message)
        tab.on("request", note_request)
        yield tab
    assert not faults

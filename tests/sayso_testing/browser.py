"""A page in the system's Chromium."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from sayso_testing.programs import find, require

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def browser_page(width=1440, height=900, scale=1):
    """Yield a Playwright page. An uncaught error in its scripts fails the test."""
    chromium = find("chromium-headless-shell") or require("chromium")  # The shell draws no window of its own.
    expect.set_options(timeout=30_000)  # The default of 5 s is too short for a loaded machine.
    errors = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        try:
            page = browser.new_page(
                viewport={"width": width, "height": height}, device_scale_factor=scale, locale="en-US"
            )
            page.on("pageerror", lambda error: errors.append(error))
            yield page
        finally:
            browser.close()
    assert not errors

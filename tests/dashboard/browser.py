"""Headless Chromium from PATH, and a page that notes whatever it shouldn't do."""

from contextlib import asynccontextmanager
from shutil import which

import pytest
from playwright.async_api import async_playwright, expect

LAPTOP = {"width": 1366, "height": 860}
PHONE = {"width": 360, "height": 740}
MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>\"'&amp;"
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

expect.set_options(timeout=20_000)


@asynccontextmanager
async def chromium():
    program = which("chromium") or which("chromium-browser")
    if program is None:
        pytest.skip("needs chromium on PATH: apt-get install chromium")
    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=program, args=_QUIET) as browser,
    ):
        yield browser


@asynccontextmanager
async def visiting(browser, url, *, tolerating=None, **options):
    """Fails afterwards on a request to another origin, an exception, a dialog or a console message."""
    origin, mishaps = url.partition("#")[0], []
    async with await browser.new_context(**{"viewport": LAPTOP, **options}) as context:
        page = await context.new_page()
        page.on("request", lambda request: request.url.startswith(origin) or mishaps.append(request.url))
        page.on("pageerror", lambda error: mishaps.append(error.stack))
        page.on("dialog", lambda dialog: mishaps.append(dialog.message))
        page.on("console", lambda message: mishaps.append(message.text))
        await page.goto(url)
        await expect(page.locator("#about")).not_to_be_empty()
        yield page
        assert [each for each in mishaps if not (tolerating and tolerating in each)] == []

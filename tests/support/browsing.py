"""Headless Chromium for the page tests."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)


@contextmanager
def chromium(*arguments):
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=arguments)


@contextmanager
def visit(browser, address, **options):
    """A page that must throw no script error, and ask nothing of any other host."""
    with browser.new_context(**options) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("request", lambda r: r.url.startswith("http") and "//127.0.0.1:" not in r.url and faults.append(r.url))
        page.goto(address)
        yield page
        assert not faults

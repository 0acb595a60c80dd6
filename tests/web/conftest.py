"""A real Chromium. A test fails if a page logs an error."""

import re
import secrets

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.processes import need

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    """Per module, because Playwright's event loop must not outlive the browser tests."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=need("chromium"), args=["--disable-gpu"])


@pytest.fixture
def console_errors():
    """What pages logged. A test that expects an error checks it and clears the list."""
    errors = []
    yield errors
    assert errors == []


@pytest.fixture
def refusals(console_errors):
    """Takes the failed requests out of the log, and returns their statuses or network errors."""

    def take():
        found = [re.search(r"status of (\d+)|net::(\w+)", error) for error in console_errors]
        assert all(found), console_errors
        console_errors.clear()
        return [each[1] or each[2] for each in found]

    return take


@pytest.fixture
def open_page(browser, console_errors):
    """Opens a tab on a server, in a browser profile of its own. Options are Playwright's."""
    contexts = []

    def note(message):
        if message.type == "error":
            console_errors.append(f"{message.text} {message.location['url']}")

    def open_(server, **options):
        options = {"viewport": {"width": 1360, "height": 860}, **options}
        contexts.append(context := browser.new_context(base_url=server.url, **options))
        context.on("console", note)
        context.on("weberror", lambda error: console_errors.append(str(error.error)))
        return context.new_page()

    yield open_
    for context in contexts:
        context.close()


@pytest.fixture
def page(server, open_page):
    return open_page(server)


@pytest.fixture
def name():
    return f"user-{secrets.token_hex(4)}"


@pytest.fixture
def user_page(server, open_page, name):
    """A tab of a new user who is not an admin."""
    return open_page(server, extra_http_headers={"X-Forwarded-Email": name})

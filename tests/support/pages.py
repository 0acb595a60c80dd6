"""Using the pages, and the checks that each must pass."""

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

PHONE = {"width": 390, "height": 780}
# Controls are dimmed until their request ends, or for as long as a question about it is open.
DIMMED = 'body:not(:has(#confirm[open])) :is([aria-busy="true"], .htmx-request)'


def check(page):
    """No serious axe finding and no sideways scrolling: wide and light, then narrow and dark."""
    expect(page.locator(DIMMED)).to_have_count(0)
    wide = page.viewport_size
    for size, scheme in ((wide, "light"), (PHONE, "dark")):
        page.set_viewport_size(size)
        page.emulate_media(color_scheme=scheme)
        found = Axe().run(page, options={"resultTypes": ["violations"], "preload": False})
        serious = [
            (each["id"], node["html"], node["failureSummary"])
            for each in found.response["violations"]
            if each["impact"] in ("serious", "critical")
            for node in each["nodes"]
        ]
        assert serious == [], serious
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
    page.set_viewport_size(wide)
    page.emulate_media(color_scheme="light")


def visit(page, session):
    page.goto(f"/sessions/{session.id}")


def transcript(page):
    return page.get_by_role("log")


def say(page, text):
    page.get_by_label("Message").fill(text)
    page.get_by_role("button", name="Send").click()
    expect(page.get_by_label("Message")).to_have_value("")


def choose(page, entry):
    """From the session's menu."""
    page.get_by_role("button", name="More actions").click()
    page.locator("#more").get_by_text(entry, exact=True).click()


def slow_down(page, milliseconds):
    """Adds latency to each of the tab's requests."""
    devtools = page.context.new_cdp_session(page)
    devtools.send("Network.enable")
    limits = {"offline": False, "downloadThroughput": -1, "uploadThroughput": -1}
    devtools.send("Network.emulateNetworkConditions", limits | {"latency": milliseconds})


def freeze(page):
    """Stops the tab's refreshes until its next POST, so that it shows an old state."""
    page.evaluate("""async () => {
      const real = fetch;
      let thaw;
      const thawed = new Promise((resolve) => (thaw = resolve));
      window.fetch = async (url, options = {}) => {
        if (options.method === "POST") return real(url, options).finally(thaw);
        const response = await real(url, options);
        await thawed;
        return response;
      };
    }""")


def click_again(button):
    """A deliberate second click, which does not count as half of a double-click."""
    button.press("Enter")

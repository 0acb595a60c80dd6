"""The API's schema can be browsed and tried with nothing but this server."""

from playwright.sync_api import expect

from tests.support.waiting import until


def test_a_route_is_read_and_tried(page, server):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto("/docs")

    route = page.get_by_text("Read who you are")
    # With this many routes, only those near the viewport are rendered.
    until(lambda: page.mouse.wheel(0, 400) or route.count())
    route.click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()

    expect(page.locator(".live-responses-table")).to_contain_text('"user_id": "local"')
    assert [url for url in asked if not url.startswith((server.url, "data:"))] == []

from playwright.sync_api import expect

from tests.support.pages import check


def test_an_unknown_address_is_a_page_for_a_browser_and_json_for_others(page, api, console_errors):
    response = page.goto("/nowhere")

    assert response.status == 404
    assert "default-src 'self'" in response.headers["content-security-policy"]
    expect(page.get_by_role("heading")).to_have_text("Not found")
    check(page)
    assert "404" in console_errors.pop()
    assert api.get("/nowhere").json()["error"]["code"] == "not_found"
    assert api.get("/v1/nowhere", headers={"Accept": "text/html"}).json()["error"]

    page.get_by_role("link", name="Back to sessions").click()
    expect(page.get_by_role("link", name="Sessions")).to_have_attribute("aria-current", "true")

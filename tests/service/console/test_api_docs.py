"""The page at /docs loads nothing from another site, and sends requests with the reader's key."""

import pytest
from playwright.sync_api import expect


@pytest.fixture
def server(serve_shop):
    with serve_shop("sqlite", KNI_API_KEY="secret") as running:
        yield running


def test_a_request_can_be_tried_with_a_key(page):
    # The `page` fixture fails the test on a foreign request or a breach of the policy.
    policy = page.goto("/docs").headers["content-security-policy"]
    assert policy.startswith("default-src 'self';")
    page.get_by_role("button", name="Authorize").first.click()
    page.get_by_label("auth-bearer-value").fill("secret")
    page.get_by_role("button", name="Apply credentials").click()
    page.get_by_role("button", name="Close").last.click()

    page.locator('[data-path="/score"]').click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    reply = page.locator(".live-responses-table .response")
    expect(reply.locator(".response-col_status")).to_have_text("200")
    expect(reply).to_contain_text('"scores"')
    assert page.context.storage_state() == {"cookies": [], "origins": []}

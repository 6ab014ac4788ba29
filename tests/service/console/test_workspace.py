"""The console in Chromium, against a real server."""

from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from support.processes import kni_server
from support.training import read_csv, train, write_csv

MARKUP = '<img src=x onerror="throw 1"><b>&amp;'
AWKWARD_ID = f"a/../b?c=%2F#d+{MARKUP}שלום 猫"


@pytest.fixture(scope="module")
def server(shop, tmp_path_factory):
    # The log has no times, or trending would move the scores between two requests.
    folder = tmp_path_factory.mktemp("console")
    pairs = [(row["user"], row["item"]) for row in read_csv(shop.clicks)]
    log = write_csv(folder / "log.csv", "user,item", pairs)
    bundle = train(folder / "bundle", log, items=shop.items, dim=32)
    with kni_server(bundle.path, "--device", "cpu") as running:
        yield running


def open_as(page, user=None):
    page.goto(f"/#{urlencode({'user': user})}" if user else "/")
    expect(page.locator(".arithmetic")).to_be_visible()


def pick(page, box, text):
    page.get_by_role("combobox", name=box).fill(text)
    page.get_by_role("option").first.click()


def add_filter(page, text):
    page.get_by_label("Add a filter").fill(text)
    page.keyboard.press("Enter")


def record(server, user, items):
    events = [{"user": user, "item": item} for item in items]
    server.json("POST", "/events", json={"events": events})


def expect_list(page, server, **request):
    """The page shows what the API answers to the request."""
    [result] = server.json("POST", "/recommend", json={"requests": [request]})["results"]
    items = result["items"]
    expect(page.locator(".ranked .name")).to_have_text([item["title"] for item in items])
    expect(page.locator(".ranked .score")).to_have_text([f"{item['score']:.1%}" for item in items])
    return items


def number(text):
    return float(text.replace("\N{MINUS SIGN}", "-"))


def cell_total(page):
    titles = page.locator(".heat-map tbody td").evaluate_all("all => all.map(td => td.title)")
    return sum(map(number, titles))


def test_a_visitors_likes_change_the_list_and_store_nothing(page, server):
    paths = []
    page.on("request", lambda request: paths.append(request.url.removeprefix(server.url)))
    open_as(page)
    expect(page.get_by_text("No likes yet")).to_be_visible()
    expect(page.get_by_text("Ranked by popularity")).to_be_visible()

    pick(page, "Find an item", "p239")
    expect_list(page, server, history=["p239"])
    expect(page.locator(".ranked .move").first).to_be_visible()
    expect(page.locator(".node.liked")).to_have_count(1)

    page.get_by_role("button", name="Remove").click()
    expect(page.locator("#source")).to_have_text("popular")
    assert "/events" not in paths


def test_a_users_like_writes_one_event_and_says_so(page, server):
    open_as(page)
    expect(page.get_by_text("writes a real event")).to_be_hidden()
    pick(page, "Find a user", "u17")
    expect(page.get_by_text("writes a real event")).to_be_visible()
    first, *_ = expect_list(page, server, user="u17")
    total = server.json("GET", "/users/u17")["total"]

    page.get_by_role("button", name="Like").first.dblclick(delay=100)
    expect(page.locator(".history .name").first).to_have_text(first["title"])
    expect(page.locator("#toast")).to_contain_text("Event written")
    expect_list(page, server, user="u17")
    assert server.json("GET", "/users/u17")["total"] == total + 1

    page.go_back()
    expect(page.get_by_role("heading", name="Visitor")).to_be_visible()


def test_why_draws_the_paths_and_a_matrix_that_adds_up_to_the_logit(page, server):
    record(server, "camper", [f"p{n}" for n in range(1, 26)])
    open_as(page, "camper")
    item = expect_list(page, server, user="camper")[1]
    explanation = server.json("GET", "/explain", params={"user": "camper", "item": item["item"]})

    page.get_by_role("button", name="Why").nth(1).click()
    expect(page.locator(".node.target")).to_contain_text(item["title"])
    expect(page.locator(".node.liked")).to_contain_text(
        [r["title"] for r in explanation["reasons"]]
    )
    shared = {fact["value"] for reason in explanation["reasons"] for fact in reason["shared"]}
    assert shared & set(page.locator(".node.fact :last-child").all_text_contents())

    expect(page.locator("#recommendations .footnote")).to_contain_text("not a click rate")
    *terms, logit = map(number, page.locator(".arithmetic dd").all_text_contents()[:4])
    assert logit == pytest.approx(explanation["logit"], abs=0.001)
    assert sum(terms) == pytest.approx(logit, abs=0.003)
    expect(page.locator(".heat-map tbody th").last).to_contain_text("others")
    assert cell_total(page) == pytest.approx(terms[0], abs=0.002)

    page.get_by_role("button", name="Show all").click()
    expect(page.locator(".heat-map tbody tr")).to_have_count(len(explanation["rows"]))
    assert cell_total(page) == pytest.approx(terms[0], abs=0.002)


def test_filters_and_diversity_shape_the_list(page, server):
    open_as(page, "u2")
    add_filter(page, "colour:red")
    expect(page.get_by_role("alert")).to_contain_text("the known ones are: brand, category")
    expect(page.get_by_role("alert")).not_to_contain_text("requests.0")
    page.get_by_role("button", name="Remove the filter").click()

    add_filter(page, "-category:Coffee")
    page.get_by_label("Diversity").fill("0.8")
    expect_list(page, server, user="u2", filter=["-category:Coffee"], diversity=0.8)

    add_filter(page, "price:..1")
    expect(page.get_by_text("Nothing to recommend")).to_be_visible()
    expect(page.get_by_text("Nothing to explain")).to_be_visible()


def test_the_keyboard_is_enough(page, server):
    open_as(page)
    page.get_by_role("combobox", name="Find a user").focus()
    page.keyboard.type("u30")
    expect(page.get_by_role("option").first).to_have_text("u30")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    first, *_ = expect_list(page, server, user="u300")

    page.get_by_label("Diversity").focus()
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".ranked .name").first).not_to_have_text(first["title"])
    expect(page.get_by_role("button", name="Like").first).to_be_focused()


def test_titles_and_ids_stay_text_and_fit_a_phone(page, server):
    attributes = {"category": ["Camping"], MARKUP: [MARKUP]}
    titled = {"item": AWKWARD_ID, "title": MARKUP + "W" * 300, "attributes": attributes}
    untitled = {"item": f"untitled {AWKWARD_ID}", "attributes": attributes}
    server.json("POST", "/items", json={"items": [titled, untitled]})
    page.set_viewport_size({"width": 340, "height": 700})
    open_as(page)

    pick(page, "Find a user", AWKWARD_ID)
    expect(page.locator("#person-name bdi")).to_have_text(AWKWARD_ID)
    expect(page.get_by_text("A new user")).to_be_visible()
    pick(page, "Find an item", "WWW")
    expect(page.locator(".history .name")).to_have_text(titled["title"])
    expect(page.locator(".history .detail")).to_have_text(AWKWARD_ID)
    add_filter(page, f"{MARKUP}:{MARKUP}")
    expect(page.locator(".ranked .name")).to_have_text([untitled["item"]])

    page.get_by_role("button", name="Why").click()
    expect(page.locator(".node.target")).to_contain_text(untitled["item"])
    expect(page.locator(".node.target")).to_be_in_viewport()
    expect(page.locator(".heat-map tbody")).to_contain_text(titled["title"])
    expect(page.locator("main img, main b, #toast *")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") == 340


def test_a_long_history_shows_its_latest_part(page, server):
    items = [f"bulk-{n}" for n in range(520)]
    server.json("POST", "/items", json={"items": [{"item": i, "title": i} for i in items]})
    record(server, "collector", items)
    open_as(page, "collector")
    expect(page.locator(".history li")).to_have_count(500)
    expect(page.get_by_text("The latest 500 of 520 items")).to_be_visible()


def test_a_late_reply_does_not_replace_a_newer_one(page, server):
    held = []
    page.route("**/users/u3?*", lambda route: held.append(route))
    open_as(page, "u3")
    expect(page.locator("#history")).to_have_attribute("aria-busy", "true")
    open_as(page, "nobody")
    expect(page.get_by_text("A new user")).to_be_visible()

    with page.expect_event("requestfinished", lambda request: "/users/u3" in request.url):
        held[0].continue_()
    add_filter(page, "price:..1")
    expect(page.get_by_text("Nothing to recommend")).to_be_visible()
    expect(page.get_by_text("A new user")).to_be_visible()


def test_failures_are_shown_and_can_be_retried(page, server):
    page.route("**/recommend", lambda route: route.fulfill(status=502, body="<h1>"), times=1)
    page.route("**/events", lambda route: route.abort())
    page.goto("/#user=u4")
    expect(page.get_by_role("alert")).to_contain_text("status 502")
    page.get_by_role("button", name="Try again").click()
    expect(page.locator(".arithmetic")).to_be_visible()

    page.get_by_role("button", name="Like").first.click()
    expect(page.locator("#toast")).to_contain_text("not confirmed: the server did not answer")


def test_colours_follow_the_system(page):
    open_as(page)
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).not_to_have_css("background-color", light)

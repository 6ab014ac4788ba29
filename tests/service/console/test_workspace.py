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


def add_rule(page, kind, text):
    page.get_by_role("radio", name=kind).check()
    page.locator("#rule-search input").fill(text)
    page.keyboard.press("Enter")
    expect(page.locator("#rules li").last).to_contain_text(text)


def sent_events(page):
    """The events that the page goes on to post."""
    events = []

    def note(request):
        if request.url.endswith("/events"):
            events.extend(request.post_data_json["events"])

    page.on("request", note)
    return events


def add_filter(page, text):
    add_rule(page, "Filter", text)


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

    expect(page.locator("#recommendations .meaning")).to_contain_text("not a click rate")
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
    expect(page.locator(".ranked li").first).to_be_focused()


def test_rules_and_the_cart_shape_the_list_and_its_explanation(page, server):
    open_as(page, "u5")
    add_rule(page, "Boost", "category:Coffee*3")
    add_rule(page, "Boost", "category:Coffee*50")
    add_rule(page, "At most", "brand:3")
    page.get_by_role("radio", name="Pin").check()
    pick(page, "Add a pin", "p77")
    pick(page, "Add to the cart", "p120")
    request = {"boost": ["category:Coffee*50"], "at_most": ["brand:3"], "pin": ["p77"]}
    first, *_ = expect_list(page, server, user="u5", cart=["p120"], **request)
    assert first["item"] == "p77"
    expect(page.locator(".ranked li").first).to_contain_text("pinned")
    expect(page.locator("#why header .tag")).to_have_text(f"{first['score']:.1%}")
    expect(page.locator(".made-by code")).to_have_text(server.json("GET", "/readyz")["release"])

    page.get_by_role("button", name="from the cart").click()
    expect_list(page, server, user="u5", **request)


def test_filters_and_rules_suggest_values(page, server):
    open_as(page, "u6")
    options = page.get_by_role("option")
    page.get_by_role("combobox", name="Add a filter").fill("-cof")
    expect(options.locator(".wraps")).to_have_text(["-category:Coffee"])
    page.keyboard.press("Enter")
    expect_list(page, server, user="u6", filter=["-category:Coffee"])

    for kind, typed, suggested in [
        ("Boost", "category:cam*4", ["category:Camping*4", "category:cam*4"]),
        ("At most", "cat", ["category:2"]),
    ]:
        page.get_by_role("radio", name=kind).check()
        page.locator("#rule-search input").fill(typed)
        expect(options.locator(".wraps")).to_have_text(suggested)
    page.get_by_role("radio", name="Context").check()
    page.get_by_role("combobox", name="Add context").click()
    expect(page.get_by_text("train with --context")).to_be_visible()


@pytest.mark.parametrize("waits", [False, True])
def test_enter_likes_the_exact_title(page, server, waits):
    titles = ["Aliens", "Alien Nation", "Alien"]
    server.json("POST", "/items", json={"items": [{"item": t * 2, "title": t} for t in titles]})
    open_as(page)
    page.get_by_role("combobox", name="Find an item to like").fill("Alien")
    if waits:
        expect(page.get_by_role("option")).to_have_count(3)
    page.keyboard.press("Enter")
    expect(page.locator(".history .name")).to_have_text(["Alien"])


@pytest.mark.parametrize("control", ["button", "search"])
def test_a_held_or_repeated_enter_writes_one_event(page, server, control):
    open_as(page, f"presser of a {control}")
    events, held = sent_events(page), []
    page.route("**/events", lambda route: held.append(route), times=1)
    if control == "button":
        page.get_by_role("button", name="Like").first.focus()
    else:
        page.get_by_role("combobox", name="Find an item to like").fill("p12")
        expect(page.get_by_role("option").first).to_be_visible()
    with page.expect_request("**/events"):
        page.keyboard.down("Enter")
    expect(page.locator(".like[aria-disabled=true]")).to_have_count(10)
    expect(page.locator("#toast")).to_contain_text("Saving")
    page.locator(".like").nth(3).dispatch_event("click")
    held[0].continue_()
    expect(page.locator(".like[aria-disabled=true]")).to_have_count(0)

    for _ in range(8):
        page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    for _ in range(3):
        page.keyboard.press("Enter", delay=50)
    add_filter(page, "price:..1")
    expect(page.get_by_text("Nothing to recommend")).to_be_visible()
    assert len(events) == 1


def test_a_like_whose_reply_was_lost_is_stored_once(page, server):
    open_as(page, "retrier")
    events = sent_events(page)
    page.route("**/events", lambda route: (route.fetch(), route.abort()), times=1)
    for outcome in ("not confirmed", "Event written"):
        page.get_by_role("button", name="Like").first.click()
        expect(page.locator("#toast")).to_contain_text(outcome)
    assert events[0] == events[1]
    assert server.json("POST", "/events", json={"events": events[:1]})["duplicates"] == 1


@pytest.mark.parametrize(("width", "height"), [(1280, 600), (1000, 1200)])
def test_asking_why_moves_no_other_like_under_the_pointer(page, width, height):
    page.set_viewport_size({"width": width, "height": height})
    open_as(page, "u7")
    row = page.locator(".ranked li").last
    row.scroll_into_view_if_needed()
    before = row.locator(".like").bounding_box()
    row.get_by_role("button", name="Why").click()
    expect(page.locator(".node.target")).to_contain_text(row.locator(".name").text_content())
    expect(page.locator(".node.target")).to_be_in_viewport()
    if width >= 1280:
        assert row.locator(".like").bounding_box() == before
    else:
        expect(page.locator(".ranked")).not_to_be_in_viewport()


@pytest.mark.parametrize("width", [1280, 375])
def test_no_title_and_no_column_is_cut(page, server, width):
    title = "Dr. Strangelove or: How I Learned to Stop Worrying and Love the Bomb (1963)"
    facts = {"category": ["Camping"], "brand": ["Metro-Goldwyn-Mayer"], "long": ["yes"]}
    films = [{"item": f"film{n}", "title": title, "attributes": facts} for n in range(2)]
    server.json("POST", "/items", json={"items": films})
    record(server, "cineast", ["p1", "p2", "p3", "film0"])
    page.set_viewport_size({"width": width, "height": 800})
    open_as(page, "cineast")
    add_filter(page, "long:yes")
    expect(page.locator(".node.target")).to_contain_text(title)
    cut = page.locator(".workspace .clipped:visible, .heat-map").evaluate_all(
        """all => all
            .filter(e => e.scrollWidth > e.clientWidth || e.scrollHeight > e.clientHeight + 2)
            .map(e => e.parentNode.outerHTML)"""
    )
    assert cut == []
    # A usual attribute's name must fit a column, or it breaks in the middle of the word.
    lines = page.locator(".heat-map thead th .detail").first.evaluate(
        """caption => {
            caption.textContent = "manufacturer";
            const range = document.createRange();
            range.selectNodeContents(caption);
            return range.getClientRects().length;
        }"""
    )
    assert lines == 1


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


def test_a_history_shows_types_counts_and_times(page, server):
    kinds = ["view", "view", "purchase"]
    events = [
        {"user": "buyer", "item": "p9", "event": kind, "timestamp": f"2025-06-1{day}T12:00:00Z"}
        for day, kind in enumerate(kinds)
    ]
    server.json("POST", "/events", json={"events": events})
    open_as(page, "buyer")
    shown = page.locator(".history .activity")
    expect(shown).to_contain_text("purchase, view \N{MULTIPLICATION SIGN}2")
    expect(shown).to_contain_text("2025")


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

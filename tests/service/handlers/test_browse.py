"""Finding items, users and values of attributes."""

from collections import Counter

import pytest

from kni.offline.evaluation.replay import scratch_engine
from kni.service.catalogue import titles
from kni.service.requests import FindItems
from support.client import items_of, listed, put, send
from support.stored import change

TITLES = [
    "Aliens (1986)",
    "Alien 3",
    "Alienation of the Alien",
    "Alien (1979)",
    "Amélie",
    "Spider-Man",
    "Spider-Man 2",
    "Godfather: Part II, The",
    "Godfather, The (1972)",
    "Schindler's List",
    "Søren's Straße",
    "C++ Primer",
    "C Primer",
    "千と千尋の神隠し",
]


@pytest.fixture(scope="module")
def films(shop_bundle):
    with pytest.MonkeyPatch.context() as patch, scratch_engine(shop_bundle, "cpu") as engine:
        patch.setattr(titles, "_ITEMS_PER_BLOCK", 7)
        engine.store.change_items([change(f"film-{n}", title) for n, title in enumerate(TITLES)])
        yield engine


def titles_for(engine, text):
    return [entry["title"] for entry in engine.ask([FindItems(text, 50)])[0]["items"]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Alien", ["Alien (1979)", "Alien 3", "Alienation of the Alien", "Aliens (1986)"]),
        ("  aliens ", ["Aliens (1986)"]),
        ("1979 alien", ["Alien (1979)"]),
        ("AMELIE", ["Amélie"]),
        ("ame\u0301lie", ["Amélie"]),
        ("spiderman", ["Spider-Man", "Spider-Man 2"]),
        ("man   spider", ["Spider-Man", "Spider-Man 2"]),
        ("the godfather", ["Godfather, The (1972)", "Godfather: Part II, The"]),
        ("schindlers", ["Schindler's List"]),
        ("strasse sorens", ["Søren's Straße"]),
        ("c++", ["C++ Primer"]),
        ("神隠し", ["千と千尋の神隠し"]),
        ("film-1", ["Alien 3", "C Primer", "千と千尋の神隠し", "C++ Primer", "Søren's Straße"]),
        ("?!\0", []),
    ],
)
def test_the_closest_title_comes_first(films, text, expected):
    assert titles_for(films, text) == expected


def test_search_follows_new_titles_and_hides(films):
    films.store.change_items([change("p1", "Zulu"), change("p2", "Zulu Dawn")])
    assert titles_for(films, "zulu") == ["Zulu", "Zulu Dawn"]
    films.store.change_items(
        [change("p1", hidden=True), change("p2", "Dawn"), change("z", "Zulus")]
    )
    assert (titles_for(films, "zulu"), "Zulu" in titles_for(films, "p1")) == (["Zulus"], False)


@pytest.mark.parametrize("text", ["", "pro"])
def test_items_come_in_pages(still, text):
    def page(**params):
        return still.json("GET", "/items", params={"q": text} | params)

    whole = page(limit=1000)
    pages = [page(limit=25, offset=offset) for offset in range(0, 275, 25)]
    assert [entry for own in pages for entry in own["items"]] == whole["items"]
    assert {own["total"] for own in pages} == {len(whole["items"])}
    assert 25 < whole["total"] <= 240


@pytest.mark.parametrize("start", ["", "u1", "nobody"])
def test_users_come_in_pages(still, clicked, start):
    expected, found, after = sorted(user for user in clicked if user.startswith(start)), [], ""
    while after is not None:
        reply = still.json("GET", "/users", params={"q": start, "limit": 100, "after": after})
        found, after = found + reply["users"], reply["next"]
    assert found == expected
    assert (
        still.json("GET", "/users", params={"q": start, "offset": 30})["users"] == expected[30:50]
    )


def test_a_history_has_times_types_and_counts(live):
    steps = [("p1", "view"), ("p2", "Wishlist"), ("p1", "View"), ("p3", None), ("p1", "buy")]
    send(
        live,
        *(
            {"user": "browser", "item": item, "event": kind, "timestamp": f"2026-03-01T14:00:0{n}Z"}
            for n, (item, kind) in enumerate(steps)
        ),
    )
    reply = live.json("GET", "/users/browser")
    assert [(e["item"], e["time"], e["count"], e["events"]) for e in reply["items"]] == [
        ("p1", "2026-03-01T14:00:04Z", 3, {"purchase": 1, "view": 2}),
        ("p3", "2026-03-01T14:00:03Z", 1, {}),
        ("p2", "2026-03-01T14:00:01Z", 1, {"wishlist": 1}),
    ]
    page = live.json("GET", "/users/browser?limit=1&offset=1")
    assert (items_of(page), page["total"]) == (["p3"], 3)


def attributes(server, **params):
    reply = server.json("GET", "/attributes", params=params)
    return {attribute.pop("name"): attribute for attribute in reply["attributes"]}


def test_every_suggested_value_is_a_filter_with_that_many_items(still, products):
    found = attributes(still, limit=3)
    assert list(found) == ["brand", "category", "price", "style"]
    for name, attribute in found.items():
        commonest = Counter(row[name] for row in products.values()).most_common(3)
        assert [entry["items"] for entry in attribute["values"]] == [n for _, n in commonest]
        for entry in attribute["values"]:
            passing = listed(still, "stranger", k=1000, filter=f"{name}:{entry['value']}")
            assert len(passing) == entry["items"]
    prices = [float(row["price"]) for row in products.values()]
    assert (found["price"]["range"], found["brand"]["range"]) == ([min(prices), max(prices)], None)


def test_values_are_found_by_any_part_of_a_filter(still):
    for text in "coff", "Category:COF", "category: fee":
        [(name, attribute)] = attributes(still, q=text).items()
        assert (name, [entry["value"] for entry in attribute["values"]]) == ("category", ["Coffee"])
    assert attributes(still, q="categ") == {"category": attributes(still)["category"]}
    assert attributes(still, q="style:coff") == {}


def test_values_follow_the_catalogue(live):
    for number, finish in enumerate(["Matt", "matt", "Matt", "Gloss"]):
        put(live, f"finished{number}", attributes={"finish": finish}, hidden=finish == "Gloss")
    assert attributes(live, q="finish")["finish"]["values"] == [{"value": "Matt", "items": 3}]
    for number in range(4):
        live.json("DELETE", f"/items/finished{number}/changes")
    assert attributes(live, q="finish") == {}

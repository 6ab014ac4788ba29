"""Finding items, users and values of attributes."""

from collections import Counter

from support.client import listed, put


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

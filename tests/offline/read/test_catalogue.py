import random
from collections import Counter

import pytest

from kni.offline.read.attributes import graph_attributes


@pytest.mark.parametrize(
    "text",
    [
        'movieId,title,genre\na,"Up: 1|2, A",Comedy|Drama\nb,,\n',
        "a::Up: 1|2, A::Comedy|Drama\nb::::\n",
        "Name;genre;ID\nUp: 1|2, A;Comedy | Drama;a\n;;b\n",
        "item\ttitle\tgenre\na\tUp: 1|2, A\tComedy\na\t\tDrama\nb\t\t\n",
        "item\ttitle\tgenre\na\tUp: 1|2, A\t['Comedy', 'Drama']\nb\t\t[]\n",
        '{"sku": "a", "title": "Up: 1|2, A", "genre": ["Comedy", "Drama"]}\n{"sku": "b"}\n',
    ],
)
def test_ways_to_write_items(text, read, rows):
    catalogue = read(items=text).catalogue
    assert catalogue.titles == {"a": "Up: 1|2, A", "b": None}
    assert rows(catalogue.attributes) == [("a", "genre", "Comedy"), ("a", "genre", "Drama")]


def test_a_list_of_ids(read, rows):
    catalogue = read(items="Product ID\na\n\nb\nTotal\n").catalogue
    assert catalogue.titles == {"a": None, "b": None}
    assert rows(graph_attributes(catalogue)) == []


def test_movielens_100k_items(read, rows):
    flags = "|".join("0001110000000000000")
    catalogue = read(items=f"a|Time|01-Jan-1995||http://x/Time|{flags}\n").catalogue
    assert catalogue.titles == {"a": "Time"}
    genres = [value for _, name, value in rows(catalogue.attributes) if name == "genre"]
    assert genres == ["Animation", "Children's", "Comedy"]


def test_the_item_flag_applies_where_its_column_is(read):
    log = "user,Ware\nu,a\n"
    assert read(log, items="Ware,isbn\na,1\n", item_column="Ware").catalogue.titles == {"a": None}
    assert read(log, items="item\na\n", item_column="Ware").catalogue.titles == {"a": None}


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (["12,50", "1.200,00 €"], ["12.50", "1200.00"]),
        (["$1,200.50", "n/a", "3"], ["1200.50", "3"]),
        (["\uff11.5", "#DIV/0!"], ["1.5"]),
        (["Zoe\u0308\xa0A"], ["Zoë A"]),
        (["1 200,5", "7"], ["1200.5", "7"]),
        (["01234", "1.234"], ["01234", "1.234"]),
        (["1.2.3", "1,5"], ["1.2.3", "1,5"]),
        (["NA", "EU", "[new]"], ["NA", "EU", "[new]"]),
    ],
)
def test_numbers_are_spelled_for_float(written, meant, read, rows):
    text = "item\tx\n" + "".join(f"{i}\t{x}\n" for i, x in zip("abc", written, strict=False))
    assert [value for *_, value in rows(read(items=text).catalogue.attributes)] == meant


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item;price\na;5\nb;1,200\n", "line 3, column 'price': '1,200' may have decimals or"),
        ("item;price\na;1.200\n", "'1.200' may have decimals or thousands"),
        ("item,title\nA,Hat\n", "lists none of the items in the interactions: it has 'A'"),
        ("title,year\nHat,1990\n", "say which it is with --items-key"),
    ],
)
def test_bad_items(text, message, read, refusal):
    assert message in refusal(read, items=text)


def test_numbers_and_unique_values_do_not_flood_the_graph(read, rows):
    prices = random.Random(0).sample(range(1, 201), 200)
    lines = [f"i{n},{price},http://x/{n},{n % 50},{n % 3}\n" for n, price in enumerate(prices)]
    catalogue = read("u,i0\n", items="item,price,url,brandId,size\n" + "".join(lines)).catalogue
    assert len(rows(catalogue.attributes)) == 800
    graph = graph_attributes(catalogue)
    facts = rows(graph)
    assert graph.relation.values == ["brandId", "price", "size"]
    sizes = Counter((name, value) for _, name, value in facts)
    assert Counter(name for name, _ in sizes) == {"brandId": 50, "price": 10, "size": 3}
    assert sizes["price", "1 to 20"] == 20
    for item, _, span in (fact for fact in facts if fact[1] == "price"):
        low, high = map(int, span.split(" to "))
        assert low <= prices[int(item[1:])] <= high

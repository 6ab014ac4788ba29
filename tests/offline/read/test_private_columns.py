"""Nothing about users or single orders becomes a title or an attribute, since those are public."""

import random

import pytest


@pytest.fixture(scope="module")
def orders():
    rng, lines = random.Random(0), []
    for order in range(150):
        user = rng.randrange(1, 41)
        lines += (
            {
                "item": item,
                "title": f"Product {item}",
                "tags": f"t{item % 3}|t{item % 5 + 3}",
                "size": item % 7 + 1,
                "price": item * (0.9 if rng.random() < 0.05 else 1),
                "who": user,
                "person": f"Person {user}",
                "contact": f"p{user}@example.com",
                "land": "FR" if user % 8 == 0 else "UK",
                "ref": f"#{order}",
                "day": f"2026-01-{order // 6 + 1:02}",
                "n": rng.choice([1, 1, 1, 2, 3]),
            }
            for item in rng.sample(range(1, 31), rng.randrange(1, 4))
        )
    return lines


def csv(lines, columns):
    """`columns` is a list such as `item,Kunde=who`, in which a column may get another name."""
    names = [column.split("=") for column in columns.split(",")]
    rows = [[name[0] for name in names], *([line[name[-1]] for name in names] for line in lines)]
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


ABOUT_ITEMS = "item,title,tags,size,price"
DETAILS = "person,land,ref,day,n"


@pytest.mark.parametrize(
    "key",
    [
        "customer=who",
        "Kunde=who",
        "contact",
        "Order No=ref",
        "Billing Name=person",
        "ship_to=person",
    ],
)
def test_a_file_of_orders_gives_only_what_describes_items(key, orders, read, rows):
    dataset = read(
        csv(orders, "user=who,item"), items=csv(orders, f"{ABOUT_ITEMS},{key},{DETAILS}")
    )
    assert dataset.catalogue.attributes.relation.values == ["price", "size", "tags"]
    assert dataset.catalogue.titles["7"] == "Product 7"
    assert {("7", "tags", "t1"), ("7", "tags", "t5")} <= set(rows(dataset.catalogue.attributes))
    [note] = [line for line in dataset.describe() if "left out" in line]
    assert all(repr(name) in note for name in [key.split("=")[0], *DETAILS.split(",")])


def test_the_log_itself_as_the_items_file(orders, read):
    text = csv(orders, "Kunde=who,item,name=person,size")
    catalogue = read(text, items=text, user_column="Kunde").catalogue
    assert catalogue.attributes.relation.values == ["size"]
    assert set(catalogue.titles.values()) == {None}


def test_a_log_without_a_header_as_the_items_file(orders, read):
    text = csv(orders, "who,item").partition("\n")[2]
    assert set(read(text, items=text).catalogue.titles.values()) == {None}


@pytest.mark.parametrize("cell", ["u{}|u{}", '"[""u{}"", ""u{}""]"'])
def test_a_list_of_buyers_in_one_cell(cell, read):
    log = "user,item\n" + "".join(f"u{n},i{n}\n" for n in range(6))
    items = "item,fans,kind\n" + "".join(f"i{n},{cell.format(n, n + 1)},k{n}\n" for n in range(5))
    assert read(log, items=items).catalogue.attributes.relation.values == ["kind"]


def test_an_owner_is_left_out_of_a_catalogue_with_what_describes_them(read):
    log = "user,item\n" + "".join(f"u{n},i{n}\n" for n in range(6))
    lines = (f"i{n},u{n % 3},Person {n % 3},k{n % 2}\n" for n in range(12))
    catalogue = read(log, items="item,seller,called,kind\n" + "".join(lines)).catalogue
    assert catalogue.attributes.relation.values == ["kind"]


def test_attributes_that_only_look_like_users_stay(orders, read, rows):
    names = "user_rating,customer_reviews,reader,order,min_order_qty,shipping_weight,brand"
    lines = (
        f"{item},{','.join([str(item % 9 + 1)] * 7)},s{item % 9}@example.com,{actor}\n"
        for item in range(1, 31)
        for actor in (item, item + 1, item + 5)
    )
    text = f"item,{names},support,actor\n" + "".join(lines)
    attributes = read(csv(orders, "user=who,item"), items=text).catalogue.attributes
    assert attributes.relation.values == sorted([*names.split(","), "actor"])
    assert [v for *fact, v in rows(attributes) if fact == ["1", "actor"]] == ["1", "2", "6"]

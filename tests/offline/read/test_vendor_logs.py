"""Logs in the layouts that shops and analytics products export."""

import csv
import io
import json

import duckdb
import pytest

from kni.offline.read import ReadOptions, read_interactions, summarise

MARCH_1 = 1772323200


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def ga4(name, visitor, *items, **more):
    listed = [{"item_id": item, "item_name": "x", "quantity": n} for item, n in items]
    parameters = [{"key": "page", "value": {"string_value": "/"}}]
    times = {"event_date": "20260301", "event_timestamp": (MARCH_1 + 5) * 10**6}
    event = {"event_name": name, "event_params": parameters, "user_pseudo_id": visitor}
    return times | event | {"user_id": None, "ecommerce": None, "items": listed} | more


GA4 = [
    ga4("session_start", "1.1"),
    ga4("view_item", "1.1", ("a", None)),
    ga4("view_promotion", "1.1", ("(not set)", None)),
    ga4("add_payment_info", "2.2", ("b", 2)),
    ga4("purchase", "2.2", ("b", 2), ("c", 1), user_id="m", ecommerce={"transaction_id": "T"}),
]


@pytest.mark.parametrize("form", ["json", "parquet", "csv of json", "pandas"])
def test_google_analytics(form, write, rows):
    path = write("events.json", lines(*GA4))
    if form == "parquet":
        duckdb.sql("FROM 'events.json'").write_parquet(path := "events.parquet")
    elif form != "json":
        spell, text = repr if form == "pandas" else json.dumps, io.StringIO()
        cells = [[spell(v) if isinstance(v, list | dict) else v for v in e.values()] for e in GA4]
        csv.writer(text).writerows([GA4[0], *cells])
        path = write("events.csv", text.getvalue())
    found = read_interactions([path])
    assert rows(found) == [("1.1", "a"), ("2.2", "b"), ("m", "b"), ("m", "c")]
    assert found.quantity.tolist() == [1, 2, 2, 1]
    assert (found.basket > 0).tolist() == [False, False, True, True]
    assert set(found.time) == {MARCH_1 + 5}


@pytest.mark.parametrize(
    ("flag", "items"),
    [(None, "123"), ("properties.sku", "abc"), ("properties.products.sku", "bc")],
)
def test_segment(flag, items, read, rows):
    call = {"anonymousId": "x", "timestamp": "2026-03-01T00:00:00Z", "type": "track"}
    bought = [{"product_id": 2, "sku": "b", "quantity": 3}, {"product_id": 3, "sku": "c"}]
    viewed = {"product_id": 1, "sku": "a", "label": "Sale", "rating": 1.5}
    text = lines(
        *[call | {"type": "identify", "userId": "u", "traits": {"product_id": 9}}] * 250,
        call | {"event": "Product Viewed", "properties": viewed},
        call | {"event": "Order Completed", "properties": {"order_id": 7, "products": bought}},
    )
    dataset = read(text, item_column=flag)
    assert rows(dataset.interactions) == [("x", item) for item in items]
    assert dataset.interactions.quantity.tolist()[-2:] == [3, 1]
    assert dataset.interactions.positive.all()
    assert summarise(dataset.interactions).baskets == 1
    assert f"skipped: {253 - len(items)} with no item" in dataset.describe()[0]


AMPLITUDE = {"amplitude_id": 5, "device_id": "d", "event_time": "2026-03-01 00:00:00.000000"}
MIXPANEL = {"time": MARCH_1, "distinct_id": "d", "$insert_id": "1", "product_id": "a"}
EXPORTS = {
    "Amplitude": lines(
        AMPLITUDE | {"event_type": "session_start", "user_properties": {"product_id": "z"}},
        AMPLITUDE | {"event_type": "Viewed Product", "event_properties": {"Product ID": "a"}},
        AMPLITUDE | {"event_type": "buy", "user_id": "u", "event_properties": {"products": ["b"]}},
    ),
    "Mixpanel": lines(
        {"event": "Product Viewed", "properties": MIXPANEL},
        {"event": "Purchase", "properties": MIXPANEL | {"$user_id": "u", "product_id": "b"}},
    ),
    "Shopify's API": lines(
        *(
            {"id": 1, "email": "d", "created_at": "2026-02-28T19:00:00-05:00", "customer": customer}
            | {"line_items": [{"id": 8, "product_id": item, "variant_id": 4, "quantity": 1}]}
            for customer, item in [(None, "a"), ({"id": "u", "created_at": "2020-01-01"}, "b")]
        )
    ),
    "Stripe's invoices": lines(
        *(
            {"id": "in_1", "customer": user, "customer_email": "d", "created": MARCH_1}
            | {"lines": {"data": [{"id": "il_1", "price": {"id": "p", "product": item}}]}}
            for user, item in [(None, "a"), ("u", "b")]
        )
    ),
    "Stripe's payments": (
        "Created (UTC),Date Created,Customer ID,Customer Email,sku (metadata)\n"
        "2026-03-01 00:00,2026-03-01 01:00,,d,a\n2026-03-01 00:00,2026-03-01 01:00,u,e,b\n"
    ),
    "Magento": (
        "item_id,order_id,customer_id,customer_email,created_at,product_id,sku,qty_ordered\n"
        "71,5,NULL,d,2026-03-01 00:00:00,a,A-1,1.0000\n72,6,u,e,2026-03-01 00:00:00,b,B-1,2.0000\n"
    ),
    "WooCommerce": (
        "Order Number,Order Date,Customer User ID,Email (Billing),SKU,Item Name,Quantity\n"
        "5,2026-03-01 00:00,0,d,a,Hat,1\n6,2026-03-01 00:00,u,e,b,Mug,1\n"
    ),
    "Square": (
        "Date,Time,Item,Qty,SKU,Transaction ID,Event Type,Customer ID,Customer Name\n"
        "2026-03-01,00:00:00,Tea,1.0,a,T1,Payment,d,Dee\n"
        "2026-03-01,12:00 AM,Bun,1.0,b,T2,Payment,u,\n"
        "2026-03-01,09:30:00,Custom Amount,1.0,,T2,Payment,u,\n"
    ),
    "flattened JSON": (
        "properties.time,properties.distinct_id,properties.product_id\n"
        f"{MARCH_1},d,a\n{MARCH_1},u,b\n"
    ),
}


@pytest.mark.parametrize("product", EXPORTS)
def test_other_products(product, read, rows):
    found = read(EXPORTS[product]).interactions
    assert rows(found) == [("d", "a"), ("u", "b")]
    assert found.time.tolist() == [MARCH_1] * 2


def test_an_orders_first_line_speaks_for_the_others(read, rows):
    text = "Name,Email,Created at,Lineitem sku\n#1001,e,2026-03-01,a\n#1001,,,b\n"
    found = read(text).interactions
    assert (rows(found), found.time.tolist()) == ([("e", "a"), ("e", "b")], [MARCH_1] * 2)


def test_a_rows_own_item_wins_over_its_list(read, rows):
    text = lines({"user": "u", "item": "a", "items": ["a", "b"]}, {"user": "v", "items": ["c", 1]})
    assert rows(read(text).interactions) == [("u", "a"), ("v", "c"), ("v", "1")]


def test_a_bad_element_is_placed_by_its_line(read, refusal):
    text = lines(GA4[4], GA4[0], ga4("purchase", "1.1", ("a", 1), ("b", "many")))
    assert "line 3, column 'items.quantity': 'many'" in refusal(read, text)


@pytest.mark.parametrize(
    "cells",
    [
        ["N1-0 N2-1", "N2-1 N3-0"],
        ["a|b", "b|c"],
        ["a, b", "a", "b"],
        ["1;2;3", "4;5"],
        ["[a, b]"],
        ["A,B", "C,D"],
        ["P1 P2", "P3"],
    ],
)
def test_a_list_is_no_item(cells, read, refusal):
    assert "is a list" in refusal(read, "user\titem\n" + "".join(f"u\t{c}\n" for c in cells))


@pytest.mark.parametrize(
    "ids",
    [
        ["Blur", "Pulp", "Blur Pulp"],
        ["1|7", "1|8", "2|7"],
        ["Tyler, The Creator", "[unknown]"],
        ["Smith, Jo", "Brown, Al"],
        ["1,200", "7"],
        [f"{shop}|{product}" for shop in range(5) for product in range(5)],
    ],
)
def test_names_and_two_part_keys_are_no_lists(ids, read):
    text = "user\titem\n" + "".join(f"u\t{item}\n" for item in ids)
    assert read(text).interactions.item.values == sorted(ids)


@pytest.mark.parametrize("separator", "\t|,;")
def test_two_stray_quotes_swallow_no_rows(separator, read, rows):
    text = 'user,item,title\nu,a,"Open\nv,b,Middle\nw,c,Mix 12"\n'.replace(",", separator)
    assert rows(read(text).interactions) == [("u", "a"), ("v", "b"), ("w", "c")]


def test_stray_quotes_among_true_ones_raise_a_warning(read):
    text = 'user,item,title\nx,d,"A, B"\nu,a,"Open\nv,b,Middle\nw,c,Mix 12"\n'
    assert "seems to hold whole rows" in read(text).warnings[0]
    assert not read('user,item,note\nu,a,"Two\nlines, long, and true"\n').warnings


@pytest.mark.parametrize(
    ("header", "cells", "seconds"),
    [
        ("t_dat,birth_date,ean", "2026-03-01,1990-01-01,1700000000", 0),
        ("when", "1 Mar 2026 00:01", 60),
        ("seen_at", MARCH_1 + 9, 9),
        ("date,event_time", "2026-02-27,2026-03-01 00:00:07", 7),
        ("date,time", "2026-03-01,1:30 PM", 13.5 * 3600),
    ],
)
def test_the_column_of_times(header, cells, seconds, read):
    assert read(f"user,item,{header}\nu,a,{cells}\n").interactions.time[0] == MARCH_1 + seconds


def test_a_row_of_totals_hides_no_column(read):
    text = "t_dat,Name,user,item\n2026-03-01,#1001,u,a\n2026-03-01,#1001,u,b\nTotal,2 lines,,\n"
    found = read(text).interactions
    assert (found.time[0], found.basket.all()) == (MARCH_1, True)


def test_several_unnamed_columns_of_dates_raise_a_warning(read):
    dataset = read("user,item,paid,sent\nu,a,2026-03-01,2026-03-02\n")
    assert "'paid', 'sent' hold dates, and none is used" in dataset.warnings[0]


@pytest.mark.parametrize("name", ["date", "created_at", "t_dat", None])
@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_folders_date_comes_last(name, suffix, write):
    own = f", '2026-03-01 00:00:09' AS {name}" if name else ""
    path = write(f"log/date=2026-03-01/part.{suffix}", "")
    duckdb.execute(f"COPY (SELECT 'u' AS user, 'a' AS item {own}) TO '{path}'")
    assert read_interactions(["log"]).time[0] == MARCH_1 + (9 if name else 0)


def test_flags_leave_nothing_to_guess_without_a_header(write):
    options = ReadOptions(user_column="1", item_column="3")
    found = read_interactions([write("log.tsv", "u\tx-1\ta\t2\nv\t\tb\t5\n")], options)
    assert (found.item.values, found.positive.all(), found.rated.any()) == (["a", "b"], True, False)


def test_lists_and_removals_are_skipped_unless_labelled(read, rows):
    names = "view_item_list", "view_promotion", "select_item", "remove_from_cart"
    text = lines(*(ga4(name, "1.1", (item, 1)) for name, item in zip(names, "abcd", strict=True)))
    found = read(text).interactions
    assert (rows(found), found.event_labels["viewitemlist"]) == ([("1.1", "c")], False)
    labels = {"view_item_list": False, "select_item": True}
    assert read(text, event_labels=labels).interactions.positive.tolist() == [False, True]
    labelled = read("user,item,event,label\nu,a,view_item_list,0\nu,b,view_item_list,1\n")
    assert labelled.interactions.positive.tolist() == [False, True]


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("Financial Status", "paid", "voided"),
        ("status", "wc-completed", "wc-failed"),
        ("Order Status", "Processing", "Cancelled"),
        ("Cancelled at", "NULL", "2026-03-01"),
        ("is_canceled", "false", "true"),
    ],
)
def test_a_cancelled_order_is_no_purchase(name, good, bad, read):
    text = f"order_id,user,item,{name}\n1,u,a,{good}\n1,u,b,\n2,u,,{bad}\n2,u,c,\n3,v,d,{bad}\n"
    dataset = read(text)
    assert dataset.interactions.item.values == ["a", "b"]
    assert f"2 cancelled or failed by column '{name}'" in dataset.notes[0]
    assert read(text, status_column="none").interactions.item.values == list("abcd")


def test_a_status_spares_other_lines_returns_and_ratings(read):
    text = "order_id,user,item,qty,x\n1,u,a,1,sent\n1,u,b,1,cancelled\n2,u,a,-1,cancelled\n"
    assert read(text, status_column="x").interactions.quantity.tolist() == [1, -1]
    assert read("user,item,rating,status\nu,a,5,failed\n").interactions.positive.all()


def test_a_till_is_no_customer(read, rows):
    dataset = read(
        "Name,Email,Device ID,Accepts Marketing,Lineitem sku,Lineitem quantity\n"
        "#1001,e,7,yes,a,1\n#1001,e,,,b,1\n#1002,,7,no,c,1\n"
    )
    assert rows(dataset.interactions.without_guests()) == [("e", "a"), ("e", "b")]
    assert not dataset.warnings


def test_an_orders_customer_is_not_its_member_of_staff(read, rows, refusal):
    order = {"id": 5, "customer": {"id": "u"}, "line_items": [{"sku": "a"}, {"sku": "b"}]}
    found = read(lines(order | {"user_id": None})).interactions
    assert (rows(found), summarise(found).baskets) == ([("u", "a"), ("u", "b")], 1)
    assert "--user-column" in refusal(read, lines(order | {"user_id": "staff"}))


def test_items_without_codes_are_known_by_name(read):
    text = "user,Item #,Item Name,SKU\nu,1,Tea,\nu,2,Bun,\n"
    assert read(text).interactions.item.values == ["Bun", "Tea"]
    dataset = read(f"{text}v,1,Jam,j\n")
    assert dataset.interactions.item.values == ["j"]
    assert "add --item-column 'Item Name'" in dataset.warnings[0]


def test_day_numbers_under_an_unusual_name_raise_a_warning(read):
    [warning] = read("user,item,t_dat,zip,price\nu,a,46082,46082,12\n").warnings
    assert "'t_dat' may hold a spreadsheet's day numbers" in warning


def test_sparks_empty_parts_are_passed_over(write, rows):
    write("log/part-00000.csv", "")
    write("log/part-00001.csv", "user,item\nu,a\n")
    assert rows(read_interactions(["log"])) == [("u", "a")]


def test_unread_ratings_and_times_raise_a_warning(read):
    rating, time = read("7,8,5,881250949\n", user_column="1", item_column="2").warnings
    assert (rating[-17:], time[-15:]) == ("--rating-column 3", "--time-column 4")

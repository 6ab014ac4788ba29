"""Items files in the layouts that shops export."""

import json

import pytest

from kni.offline.read import read_dataset
from kni.offline.read.attributes import assess_attributes

SHOPIFY = """\
Handle,Title,Vendor,Tags,Option1 Name,Option1 Value,Variant SKU,Variant Barcode,Image Src,Status
cap,Cap,Acme,"sun, cotton",Size,S,a,123,1.jpg,active
cap,,,,,L,b,,,
cap,,,,,,,,2.jpg,
old,Old mug,Tinco,,Title,Default Title,c,,,archived
old,,,,,,d,,,
"""
WOOCOMMERCE = r"""ID,Type,SKU,Name,Published,Description,Categories,Parent
10,variable,,Cap,1,Light,"Hats, Sun\, sea",
11,variation,a,Cap - S,1,,,id:10
12,variable,MUG,Mug,-1,,Kitchen,
13,variation,b,Mug - Red,1,,,MUG
14,simple,c,Pen,0,,,
"""


@pytest.fixture
def facts(rows):
    def facts(catalogue, item):
        return {f"{name}:{v}" for owner, name, v in rows(catalogue.attributes) if owner == item}

    return facts


def test_untitled_variants_take_their_products_row(read, facts):
    dataset = read(items=SHOPIFY)
    assert dataset.catalogue.titles == {"a": "Cap", "b": "Cap", "c": "Old mug", "d": "Old mug"}
    shared = {"Handle:cap", "Vendor:Acme", "Tags:sun", "Tags:cotton", "Status:active"}
    assert facts(dataset.catalogue, "b") == shared | {"Size:L"}
    assert dataset.catalogue.hidden == {"c", "d"}
    assert "(skipped: 1 with no item)" in "\n".join(dataset.notes)
    assert not read(items=SHOPIFY, hidden_column="none").catalogue.hidden


def test_variants_take_from_the_parent_that_they_name(read, facts):
    catalogue = read(items=WOOCOMMERCE).catalogue
    assert (catalogue.titles["a"], catalogue.descriptions) == ("Cap - S", {"a": "Light"})
    assert {"Categories:Hats", "Categories:Sun, sea"} <= facts(catalogue, "a")
    assert "Categories:Kitchen" in facts(catalogue, "b")
    assert catalogue.hidden == {"MUG", "b", "c"}


@pytest.mark.parametrize(
    ("item", "flag"), [("11", None), ("a", None), ("Cap - S", None), ("11", "1"), ("a", "sku")]
)
def test_the_key_is_the_column_that_matches_the_log(item, flag, read):
    catalogue = read(f"user,item\nu,{item}\n", items=WOOCOMMERCE, items_key=flag).catalogue
    assert catalogue.titles[item] == "Cap - S"


def test_a_number_that_happens_to_match_is_no_key(read, refusal):
    log, items = "user,item\nu,1\nu,2\n", "sku,stock\nx,1\ny,2\n"
    assert "--items-key" in refusal(read, log, items=items)
    assert list(read(log, items=items, items_key="stock").catalogue.titles) == ["1", "2"]


@pytest.mark.parametrize(
    ("name", "shown", "hidden"),
    [
        ("product_online", "1", "2"),
        ("Archived", "N", "Y"),
        ("is_active", "TRUE", "FALSE"),
        ("Visibility in catalog", "search", "hidden"),
        ("Status", "active", "unlisted"),
        ("post_status", "publish", "draft"),
    ],
)
def test_ways_to_hide_an_item(name, shown, hidden, read):
    items = f"sku,{name}\na,{shown}\nb,{hidden}\nb,\nc,\nd,{hidden}\nd,{shown}\n"
    assert read(items=items).catalogue.hidden == {"b"}


def test_a_change_shows_what_the_file_hides_until_it_is_undone(write):
    changes = [{"item": "c"}, {"item": "d"}, {"item": "d", "reset": True}]
    lines = [{"type": "kni-export", "version": 2}]
    lines += ({"type": "item", "hidden": False, "received": n} | c for n, c in enumerate(changes))
    files = [write("log.csv", "u,a\n"), write("export", "\n".join(map(json.dumps, lines)))]
    assert read_dataset(files, items=write("items.csv", SHOPIFY)).catalogue.hidden == {"d"}


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [
        ("genre", ["Action, Comedy"], ["Action", "Comedy"]),
        ("x", ["red, blue", "blue", "blue,green"], ["blue", "green", "red"]),
        ("x", ["a;b", "b;c, d"], ["a", "b", "c, d"]),
        ("brand", ["Acme, Inc.", "Tinco, Inc.", "Acme"], ["Acme", "Acme, Inc.", "Tinco, Inc."]),
        ("tags", ["Home, Garden|Tools"], ["Home, Garden", "Tools"]),
        ("x", ["1,5", "5,1", "5"], ["1.5", "5", "5.1"]),
    ],
)
def test_commas_separate_values_only_in_lists(name, cells, values, read):
    lines = (f"{item}\t{cell}\n" for item, cell in zip("abc", cells, strict=False))
    assert read(items=f"item\t{name}\n" + "".join(lines)).catalogue.attributes.tail.values == values


def test_properties_have_their_latest_values(write, facts):
    header = "timestamp,itemid,property,value\n"
    write(
        "items/1.csv",
        f"{header}9,a,size,L\n1,a,name,Cap\n1,a,owner,e@example.com\n2,b,status,draft",
    )
    write("items/2.csv", f"{header}5,a,size,S\n1,a,tags,x\n1,a,tags,y\n1,a,sale,1\n2,a,sale,\n")
    catalogue = read_dataset([write("log.csv", "u,a\n")], items="items").catalogue
    assert facts(catalogue, "a") == {"size:L", "tags:x", "tags:y"}
    assert (catalogue.titles, catalogue.hidden) == ({"a": "Cap", "b": None}, {"b"})


def test_a_flag_names_the_variants_within_a_product(read, facts):
    product = {"id": 1, "title": "Cap", "tags": ["x"], "variants": [{"sku": "a"}, {"sku": "b"}]}
    catalogue = read(items=json.dumps(product), items_key="variants.sku").catalogue
    assert catalogue.titles == {"a": "Cap", "b": "Cap"}
    assert facts(catalogue, "b") == {"id:1", "tags:x"}


def test_a_shops_own_figures_are_no_attributes(read, facts):
    secret = "Cost per item,unitCost,cost,Margin %,purchase_price,Meta: _sales,Download 1 URL"
    public = "Price,Shipping cost,Costume,Stock"
    catalogue = read(items=f"sku,{secret},{public}\na{',1' * 11}\n").catalogue
    assert facts(catalogue, "a") == {f"{name}:1" for name in public.split(",")}


@pytest.mark.parametrize(
    ("items", "kept"),
    [
        ("sku,cost\na,3\n", "cost:3"),
        ("sku,property,value\na,price,3\na,cost,2\n", "price:3"),
        ('{"sku": "a", "price": 3, "variants": [{"size": "S", "cost": 2}]}', "price:3"),
    ],
)
def test_a_cost_is_public_only_as_the_price(items, kept, read, facts):
    assert facts(read(items=items).catalogue, "a") == {kept}


def test_an_apostrophe_that_guards_a_number_is_no_part_of_the_key(read):
    items = "Handle,Title,Variant SKU,Published\ncap,Cap,'007,1\nmug,Mug,'008,'-1\n"
    catalogue = read("user,item\nu,007\n", items=items).catalogue
    assert (catalogue.titles, catalogue.hidden) == ({"007": "Cap", "008": "Mug"}, {"008"})
    assert read("user,item\nu,'71\n", items="item,x\n'71,y\n").catalogue.titles == {"'71": None}


def test_lists_of_whole_numbers_are_codes(read):
    cells = (f"{n},{n}|{n + 1}|{n + 2},{n}|{n + 50},{n}\n" for n in range(40))
    dataset = read("user,item\nu,1\n", items="item,topics,price,pages\n" + "".join(cells))
    uses = {column.name: column.use for column in assess_attributes(dataset.catalogue)}
    assert uses == {"topics": "kept", "price": "binned", "pages": "binned"}


def test_a_key_and_a_value_beside_a_title_are_attributes(read, facts):
    catalogue = read(items="item,title,key,value\na,Song,D,3\nb,Air,C,4\n").catalogue
    assert facts(catalogue, "a") == {"key:D", "value:3"}

"""The fields that --context names, and the ones that the summary suggests."""

import json
import random

import duckdb
import numpy as np
import pytest

from kni.offline.read import ReadOptions, read_dataset, read_interactions
from kni.offline.read.parsed import Column


def cells(feature):
    if isinstance(feature, Column):
        return [feature.values[code] for code in feature.codes]
    assert feature.dtype == np.float64
    return [None if np.isnan(number) else number for number in feature.tolist()]


def context(rows):
    return {name: cells(feature) for name, feature in rows.context.items()}


def json_lines(*lines):
    return "".join(json.dumps(line) + "\n" for line in lines)


def export(*contexts, more=()):
    events = [
        {"type": "event", "user": f"u{n % 7}", "item": f"i{n % 5}", "label": 1}
        | {"id": str(n), "timestamp": n + 1, "received": n + 1, "context": fields}
        for n, fields in enumerate(contexts)
    ]
    return json_lines({"type": "kni-export", "version": 2}, *events, *more)


def test_fields_keep_the_flags_names_and_order(read):
    log = "user,item,Device Type,slot\nu,a, Phone ,1\nu,,tv,x\nv,b,,2.5\nw,b,TV,\n"
    found = read(log, context=("SLOT", "device_type"))
    assert list(context(found.interactions).items()) == [
        ("SLOT", [1, 2.5, None]),
        ("device_type", ["Phone", "", "TV"]),
    ]
    assert found.describe()[-2:] == [
        "Context 'SLOT': numeric, 2 values from 1 to 2.5; 33.3% missing",
        "Context 'device_type': categorical, 2 values; 33.3% missing",
    ]
    kept = found.interactions.where(np.array([False, True, True]))
    assert context(kept) == {"SLOT": [2.5, None], "device_type": ["", "TV"]}


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["0,5", "2"], [0.5, 2]),
        (["1.200,50 €", "3"], [1200.5, 3]),
        (["NA", "3", "\\N", "nan"], [None, 3, None, None]),
        (["NA", "EU"], ["NA", "EU"]),
        (["TRUE", "False"], ["true", "false"]),
        (["1", "inf"], ["1", "inf"]),
        (["1_2", "3"], ["1_2", "3"]),
        (["17.4.1", "17.5"], ["17.4.1", "17.5"]),
        (["", ""], [None, None]),
    ],
)
def test_values_as_a_spreadsheet_saves_them(read, written, expected):
    log = "\ufeffReport\r\n\r\nuser;item;x\r\n" + "".join(f"u;a;{x}\r\n" for x in written)
    assert context(read(log, context=("x",)).interactions) == {"x": expected}


def test_an_ambiguous_number_is_refused(read, refusal):
    assert "'1.200' may have decimals" in refusal(read, "user;item;x\nu;a;1.200\n", context=("x",))


def test_logs_and_exports_mix(write):
    erasure = {"type": "erasure", "user": "u1", "received": 9}
    live = export({"slot": 2, "type": "true", "a/'b": "top"}, {"slot": "x"}, None, more=[erasure])
    files = [write("a.csv", "user,item,slot,a/'b\nu,a,1,7\n"), write("b.jsonl", live)]
    files.append(write("c.csv", "user,item\nu,a\n"))
    assert context(read_interactions(files, ReadOptions(context=("slot", "type", "a/'b")))) == {
        "slot": [1, 2, None, None],
        "type": ["", "true", "", ""],
        "a/'b": ["7", "top", "", ""],
    }


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_fields_within_objects(write, suffix):
    line = {"user": "u", "item": "a", "context": {"new": True, "slot": 3}, "page": {"kind": "home"}}
    write("log.jsonl", json_lines(line, {"user": "v", "item": "a"}))
    duckdb.sql("COPY (FROM 'log.jsonl') TO 'log.parquet'")
    options = ReadOptions(context=("new", "context.slot", "page.kind"))
    assert context(read_interactions([f"log.{suffix}"], options)) == {
        "new": ["true", ""],
        "context.slot": [3, None],
        "page.kind": ["home", ""],
    }


def test_a_field_that_no_file_has(read, refusal):
    log = "user,item,page\nu,a,home\n"
    assert refusal(read, log, context=("page", "devise")) == (
        "no file has 'devise' for --context; the columns are 'user', 'item', 'page'"
    )
    found = read(log, context=("page", "devise"), context_optional=True).interactions
    assert list(found.context) == ["page"]
    valid = read_interactions(["log.csv"], ReadOptions(context=("devise",), context_optional=True))
    assert valid.context == {}


def test_context_takes_no_other_role(read):
    log = "user,item,type,count,basket\nu,a,view,-2,1\nu,b,purchase,3,1\n"
    found = read(log, context=("type", "count", "basket"))
    rows = found.interactions
    assert (rows.event.values, list(rows.quantity), list(rows.basket)) == ([""], [1, 1], [0, 0])
    assert "not used" not in found.notes[0]
    assert "add --event-column type" in found.warnings[0]
    both = read(log, context=("count",), quantity_column="count").interactions
    assert list(both.quantity) == cells(both.context["count"]) == [-2, 3]


def test_without_a_header_a_field_is_a_number(read):
    found = read("1,7,1,phone\n2,8,0,tv\n", context=("4",)).interactions
    assert (context(found), list(found.positive)) == ({"4": ["phone", "tv"]}, [True, False])


@pytest.mark.parametrize("name", ["user", "item", "label", "rating"])
def test_what_is_predicted_is_not_context(read, refusal, name):
    message = refusal(read, "user,item,label,rating\nu,a,1,5\n", context=(name,))
    assert f"is the {name}, so it cannot be context" in message


def impressions(feedback="label"):
    rng = random.Random(0)
    lines = [f"user,item,{feedback},impression,Device Type,slot,title,price,day,site,dwell"]
    for n in range(2000):
        item, label = rng.randrange(20), rng.random() < 0.2
        price = item + (rng.random() < 0.03) / 2
        row = [n // 40, item, int(label), n // 20, rng.choice("ab"), n % 20, f"Hat {item}", price]
        row += [f"2026-03-0{n % 3 + 1}", "shop", label * rng.randrange(5)]
        lines.append(",".join(map(str, row)))
    return "\n".join(lines)


def hints(dataset):
    return [line for line in dataset.describe() if "look like context" in line]


def test_only_columns_like_context_are_suggested(read):
    assert hints(read(impressions())) == [
        "Unused columns that look like context: Device Type, slot. "
        "To learn from them, add --context 'Device Type,slot'"
    ]
    [hint] = hints(read(impressions(), context=("slot",)))
    assert hint.endswith("Device Type. To learn from them, use --context 'slot,Device Type'")
    assert not hints(read(impressions("quantity")))


def test_exported_context_is_suggested(write):
    live = export(*({"device": "ab"[n % 2], "request": f"r{n}"} for n in range(100)))
    [hint] = hints(read_dataset([write("export.jsonl", live)]))
    assert hint.endswith("add --context device")

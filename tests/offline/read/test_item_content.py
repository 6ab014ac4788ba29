"""Descriptions and ready-made vectors are the items' content, and no attributes."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kni.offline.read import read_dataset

VECTORS = np.random.default_rng(0).normal(size=(3, 12)).round(4).astype(np.float32)


def test_descriptions_are_joined_and_kept_raw(read):
    dataset = read(
        items="sku,Title,Body (HTML),Short description\na,Hat,<p>Warm</p>,Wool\nb,Mug,,\n"
    )
    assert dataset.catalogue.descriptions == {"a": "<p>Warm</p>\nWool"}
    assert dataset.catalogue.attributes.relation.values == []
    assert "1 with a description" in "\n".join(dataset.describe())


def test_the_flag_chooses_the_descriptions(read):
    items = "sku,name,Text,Notes,summary\na,Hat,Warm,Wool,x\n"
    chosen = read(items=items, description_column="notes,3").catalogue
    assert chosen.descriptions == {"a": "Wool\nWarm"}
    assert chosen.attributes.relation.values == ["summary"]
    assert read(items=items, description_column="none").catalogue.descriptions == {}


def test_a_description_serves_as_the_title(read):
    items = f"StockCode,Description\na,RED MUG\nb,<p>Tin</p> {'x' * 300}\n"
    assert read(items=items).catalogue.titles == {"a": "RED MUG", "b": "Tin " + "x" * 196}
    assert read(items=items, title_column="none").catalogue.titles == {"a": None, "b": None}


def test_what_users_wrote_is_no_description(read):
    reviews = "user,item,summary\n" + "".join(f"u{n % 4},i{n % 3},by {n % 4}\n" for n in range(12))
    catalogue = read(reviews, items=reviews).catalogue
    assert (catalogue.descriptions, set(catalogue.titles.values())) == ({}, {None})


@pytest.mark.parametrize("form", ["list", "numpy", "braces", "json", "parquet"])
def test_ways_to_write_vectors(form, write, tmp_path):
    rows = [("none", None), ("b", VECTORS[2]), ("a", VECTORS[0]), ("b", VECTORS[1])]
    records = [{"item": i, "emb": None if v is None else v.tolist()} for i, v in rows]
    path = str(tmp_path / "items")
    if form == "parquet":
        pq.write_table(pa.Table.from_pylist(records), path)
    elif form == "json":
        path = write("items", "\n".join(map(json.dumps, records)))
    else:
        spell = {
            "list": lambda v: v.tolist(),
            "numpy": str,
            "braces": lambda v: "{" + ",".join(map(str, v)) + "}",
        }[form]
        lines = (f'{i},"{"" if v is None else spell(v)}"\n' for i, v in rows)
        path = write("items", "item,emb\n" + "".join(lines))
    dataset = read_dataset([write("log.csv", "u,a\n")], items=path)
    column = dataset.catalogue.vectors["emb"]
    assert (column.items, column.values.dtype) == (["b", "a"], np.float32)
    np.testing.assert_array_equal(column.values, VECTORS[[1, 0]])
    assert dataset.catalogue.attributes.relation.values == []
    assert "2 with a vector of 12 numbers in 'emb'" in "\n".join(dataset.describe())


@pytest.mark.parametrize("numbers", [[0.5, 0.25], list(range(9)), [n / 2 for n in range(12, 22)]])
def test_other_lists_of_numbers_are_attributes(numbers, read):
    catalogue = read(items=f'item,x\na,"{numbers}"\n').catalogue
    assert (catalogue.vectors, len(catalogue.attributes.tail.values)) == ({}, len(numbers))


@pytest.mark.parametrize(
    ("last", "message"),
    [([0.1] * 9, "is not a list of 12 numbers"), ([0.1] * 11 + [float("nan")], "holds NaN")],
)
def test_a_bad_vector_is_placed(last, message, read, refusal):
    items = f'item,x\na,"{VECTORS[0].tolist()}"\nb,\nc,"{last}"\n'
    assert f"line 4, column 'x': the cell {message}" in refusal(read, items=items)


def test_changes_apply_to_descriptions_and_vectors(write):
    listed = (f'{i},Old,"{v.tolist()}"\n' for i, v in zip("abc", VECTORS, strict=True))
    changes = [
        {"item": "a", "description": "First", "vector": [2] * 12},
        {"item": "a", "description": "Second", "vector": [1, 2], "novel": 1},
        {"item": "a", "description": None},
        {"item": "b", "description": "Undone", "vector": [3] * 12},
        {"item": "b", "reset": True},
        {"item": "c", "description": "Stale", "in_file": True, "file_description": "Older"},
        {"item": "new", "description": "New", "vector": [4] * 12},
    ]
    lines = [{"type": "kni-export", "version": 2}]
    lines += ({"type": "item", "received": at, **change} for at, change in enumerate(changes))
    files = [write("log.csv", "u,a\n"), write("export", "\n".join(map(json.dumps, lines)))]
    items = write("items.csv", "item,description,x\n" + "".join(listed))
    catalogue = read_dataset(files, items=items).catalogue
    assert catalogue.descriptions == {"a": "Second", "b": "Old", "c": "Old", "new": "New"}
    assert catalogue.unchanged.descriptions == dict.fromkeys("abc", "Old")
    assert catalogue.vectors["x"].items == ["a", "b", "c", "new"]
    np.testing.assert_array_equal(catalogue.vectors["x"].values, [[2] * 12, *VECTORS[1:], [4] * 12])

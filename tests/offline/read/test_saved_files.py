"""One table, saved the ways people save it."""

import json
from dataclasses import asdict
from pathlib import Path

import pytest

from kni.offline.read import read_interactions, summarise

INPUTS = Path(__file__).parent / "inputs"
SAVED = sorted(path.name for path in INPUTS.glob("[a-z]*.*") if path.name != "expected.json")


@pytest.fixture(scope="module")
def facts(rows):
    def facts(found):
        return set(zip(rows(found), found.positive, found.time, strict=True))

    return facts


@pytest.fixture(scope="module")
def clean(facts):
    return facts(read_interactions([str(INPUTS / "clean.csv")]))


@pytest.mark.parametrize("name", SAVED)
def test_every_form_gives_the_same_rows(name, facts, clean):
    found = read_interactions([str(INPUTS / name)])
    expected = json.loads((INPUTS / "expected.json").read_text())
    assert asdict(summarise(found)).items() >= expected.items()
    assert facts(found) == clean
    assert (("李雷", "i4"), True, 1772373600) in clean


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("empty.csv", "empty.csv is empty"),
        ("header-only.csv", "header-only.csv has a header but no rows"),
        ("no-item-column.csv", "'user', 'rating', 'timestamp'; say which it is with --item-column"),
        ("two-item-columns.csv", "'product_id' and 'movie_id' could each be the item column"),
        ("word-for-a-rating.csv", "line 41, column 'rating': 'great' is not a rating"),
    ],
)
def test_refusals_name_the_cause(name, message, refusal):
    assert message in refusal(read_interactions, [str(INPUTS / "refuse" / name)])

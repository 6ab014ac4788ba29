import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kni.common.errors import InputError
from kni.service.catalogue import attribute_index as column
from kni.service.catalogue.attributes import Attributes
from kni.service.requests import Similar
from kni.store.bundle.items import Attribute

YEARS = [*map(str, range(1988, 1998)), "unknown", "n.d."]
LONG = ["9007199254740992", "9007199254740993"]


def trained(values_by_item):
    """Attributes with the one column x."""
    values = sorted({value for own in values_by_item for value in own})
    rows = [(item, values.index(value)) for item, own in enumerate(values_by_item) for value in own]
    items, codes = np.array(rows, np.int32).reshape(-1, 2).T
    return Attributes({"x": Attribute(values, np.full(len(values), -1, np.int32), items, codes)})


def matches(values, *filters):
    allowed = trained([[value] for value in values]).matching(filters, len(values))
    return [value for value, kept in zip(values, allowed, strict=True) if kept]


@pytest.mark.parametrize(
    ("wanted", "same", "others"),
    [
        ("10", ["10", "10.00", "+10", " 10.", "1e+1", "010.0", "010"], ["100", "1", "1 0"]),
        ("0.5", [".50", "0.5", "5e-1"], ["5", "-0.5"]),
        ("true", ["1", "TRUE", "1.0"], ["0", "false", "11"]),
        ("0", ["False", "-0.0", "0", "00"], ["0E1234"]),
        ("comedy", ["Comedy", " COMEDY\t"], ["Comedy-drama"]),
        ("128gb", ["128 GB", "128\N{NO-BREAK SPACE}gb"], ["12 8 GB"]),
        ("zoë", ["ZOE\u0308"], ["zoe"]),
        ("1000..", ["1,200.50", "$1200", "1200 €"], ["$999.99", "1,2,3"]),
        ("7", ["07", "7"], ["70", "0.7"]),
        ("12E3", ["12e3"], ["12000", "120E2"]),
        (LONG[1], LONG[1:], LONG[:1]),
        (f"{LONG[1]}..", LONG[1:], LONG[:1]),
        ("7..9", ["07", "9.0", "8"], ["9.0000000000000000001", "x"]),
        (" .. 2", ["2", "-3"], ["nan", "-inf", "1_0"]),
        ("a..b", ["a..b"], ["1", "2"]),
        ("Unknown", ["unknown"], YEARS[:10]),
        ("XXL", [], ["38", "40", "S", "M"]),
    ],
)
def test_which_values_match(wanted, same, others):
    assert matches(same + others, f"x:{wanted}") == same
    assert matches(same + others, f"-x:{wanted}") == others


@pytest.mark.parametrize(
    "text", ["1990-1995", "abc", ">1990", "1995..1990", "1990..abc", "0...1995", "1..2..3", ""]
)
def test_stray_words_do_not_excuse_a_malformed_range(text):
    with pytest.raises(InputError, match="takes a number or a range"):
        matches(YEARS, f"x:{text}")


def test_one_item_spelled_differently_does_not_hide_the_rest():
    attributes = trained([["10.00"]] * 111)
    for price in ("10", "10.00"):
        attributes = attributes.replaced({"x": {0: [price]}})
        assert attributes.matching(["x:10"], 111).sum() == 111


_TEXTS = ["10", "10.00", "010", "7", "1", "true", "a", "A ", "b", "1..8", "1-8", ""]
_VALUES = st.lists(st.sampled_from(_TEXTS), max_size=2, unique=True)


@settings(max_examples=150)
@given(
    first=st.lists(_VALUES, min_size=5, max_size=5),
    steps=st.lists(st.dictionaries(st.integers(0, 4), _VALUES), min_size=1, max_size=6),
    max_recent=st.integers(0, 5),
)
def test_a_filter_depends_only_on_the_catalogue_as_it_is(first, steps, max_recent):
    def outcome(attributes, text):
        try:
            return attributes.matching([f"x:{text}"], 5).tolist()
        except InputError as error:
            return str(error)

    attributes, now = trained(first), dict(enumerate(first))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(column, "_MAX_RECENT", max_recent)
        for step in steps:
            attributes, now = attributes.replaced({"x": step}), now | step
            fresh = trained(list(now.values()))
            for text in [*_TEXTS, "..9", "9..1", "c"]:
                assert outcome(attributes, text) == outcome(fresh, text)


def test_values_that_no_item_has_are_dropped():
    attributes = trained([["0"]] * 200)
    for hour in range(5):
        attributes = attributes.replaced({"x": {n: [f"{hour}.{n}"] for n in range(200)}})
    assert len(attributes._current["x"]._settled.attribute.values) == 200


def test_a_new_item_is_placed_whatever_the_spelling(site):
    site.release(
        {"a1": {"genre": "Sci Fi", "discs": "2.0"}, "a2": {"genre": "sci fi", "discs": "2"}}
    )
    site.put("new", genre="SCIFI")
    site.put("newer", discs="2.00")
    [reply] = site.ask(Similar("new", 20))
    similarity = {entry["item"]: entry["similarity"] for entry in reply["items"]}
    assert similarity["newer"] == pytest.approx(1)

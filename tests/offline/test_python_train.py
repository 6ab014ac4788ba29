"""`kni.train`"""

import pandas
import pyarrow
import pytest

import kni
from kni.store.bundle.folder import HELD_BACK, Bundle

QUICK = {"dim": 8, "epochs": 1, "order": False, "device": "cpu"}


def answers(bundle):
    with kni.Recommender.open(bundle) as recommender:
        return recommender.recommend_many(["u1", "u2"], filters=["price:10..90"])


def test_tables_give_the_model_that_their_files_do(shop, tmp_path):
    expected = answers(kni.train(shop.clicks, items=str(shop.items), out=tmp_path / "a", **QUICK))
    clicks = (
        pandas.read_csv(shop.clicks).rename(columns={"user": "who"}).astype({"item": "category"})
    )
    clicks["timestamp"] = pandas.to_datetime(clicks["timestamp"], unit="s", utc=True)
    clicks.index = clicks.index[::-1] * 3
    parts = [clicks[:100], pyarrow.Table.from_pandas(clicks[100:], preserve_index=False)]
    items = pandas.read_csv(shop.items, index_col="item")
    options = {"user_column": "who", "note": "From a notebook"} | QUICK
    bundle = kni.train(parts, items=items, out=str(tmp_path / "b"), **options)
    assert answers(bundle) == expected
    assert all(entry.title for entry in expected[0])
    assert Bundle.open(bundle).manifest.note == "From a notebook"


def test_ids_may_be_floats_or_of_mixed_types(tmp_path):
    rows = [(n % 20, [1, "two", 3, "007"][(n + n // 20) % 4]) for n in range(40)] + [(None, 1)]
    bundle = kni.train(
        pandas.DataFrame(rows, columns=["user", "item"]), out=tmp_path / "b", **QUICK
    )
    with kni.Recommender.open(bundle) as recommender:
        listed = recommender.recommend(7, include_seen=True)
    assert (listed.source, {e.item for e in listed}) == ("personal", {"1", "two", "3", "007"})


def test_the_last_hours_are_held_back(tmp_path):
    rows = [(f"u{n % 20}", f"i{n % 7}", 1_700_000_000 + 3600 * n) for n in range(100)]
    log = pandas.DataFrame(rows, columns=["user", "item", "timestamp"])
    bundle = kni.train(log, out=tmp_path / "b", hold_back=3, **QUICK)
    held = pandas.read_json(bundle / HELD_BACK, lines=True)
    assert list(held["user"]) == ["u17", "u18", "u19"]


def test_the_text_model_reaches_training(shop, tmp_path):
    (empty := tmp_path / "encoder").mkdir()
    with pytest.raises(kni.KniError, match=r"^text_model: .*encoder"):
        kni.train(shop.clicks, items=shop.items, text_model=empty, out=tmp_path / "b", **QUICK)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (42, {}, "interactions: must be a path or a DataFrame"),
        (pandas.Series([1, 2]), {}, "this Series cannot be read"),
        (
            pandas.DataFrame({"user": [1], "colour": ["red"]}),
            {},
            "^table 1 of `interactions` has no item column.* with `item_column`",
        ),
        ("absent.csv", {"hold_back": -1}, "^hold_back: .* greater than or equal to 0"),
        ("absent.csv", {"hold_back": "a day"}, "^hold_back: .* number"),
        ("absent.csv", {"tune": float("nan")}, "^tune: .* finite"),
        ("absent.csv", {"device": "gpu"}, "^device: .* 'cuda'"),
        ("absent.csv", {}, "absent.csv"),
        ("absent.csv", {"dimm": 8}, "dimm: kni has no such setting"),
    ],
)
def test_a_mistake_is_a_kni_error(data, options, message, tmp_path):
    with pytest.raises(kni.KniError, match=message):
        kni.train(data, out=tmp_path / "bundle", **options)
    assert list(tmp_path.iterdir()) == []

"""What `kni train` promises of its bundle, whatever the data."""

import json
from typing import NamedTuple

import pytest
import torch

from kni import KniError, Recommender
from kni.offline.export.onnx import export_head
from kni.store.bundle.folder import Bundle
from kni.store.bundle.items import ItemSide
from support.processes import kni, refusal
from support.training import read_csv, train, write_csv


def seen_lists(bundle):
    users, items = bundle.users(), ItemSide.load(bundle.path / "items").ids
    return {
        (user, items[item])
        for row, user in enumerate(users.ids)
        for item in users.entries["item"][users.starts[row] : users.starts[row + 1]]
    }


@pytest.mark.parametrize("model", ["kni", "kni-paper"])
def test_the_seed_decides_the_model(shop, tmp_path, model):
    first, again, other = (
        train(
            tmp_path / name, shop.clicks, items=shop.items, model=model, dim=8, epochs=2, seed=seed
        )
        for name, seed in (("first", 3), ("again", 3), ("other", 4))
    )
    assert first.manifest.checksums == again.manifest.checksums != other.manifest.checksums


def test_rows_that_training_holds_out_are_served(shop, shop_bundle):
    assert seen_lists(shop_bundle) == {(row["user"], row["item"]) for row in read_csv(shop.clicks)}


def test_rows_given_as_validation_are_not(shop, tmp_path):
    pairs = [(row["user"], row["item"]) for row in read_csv(shop.clicks)]
    log = write_csv(tmp_path / "log.csv", "user,item", pairs[500:])
    valid = write_csv(tmp_path / "valid.csv", "user,item", pairs[:500])
    bundle = train(tmp_path / "bundle", log, valid=valid, dim=8, epochs=2)
    assert seen_lists(bundle) == set(pairs[500:])


def test_it_beats_popularity_on_the_shop(shop_bundle):
    metrics = shop_bundle.manifest.metrics
    assert metrics["model"]["ndcg@10"] > 2 * metrics["popularity"]["ndcg@10"]


def test_an_impression_may_come_back_and_a_low_rating_may_not(shop, tmp_path):
    shown = write_csv(tmp_path / "shown.csv", "user,item,label", [("x", "p1", 0), ("x", "p2", 1)])
    rated = write_csv(tmp_path / "rated.csv", "user,item,rating", [("x", "p3", 1), ("x", "p4", 5)])
    bundle = train(tmp_path / "bundle", shop.clicks, shown, rated, dim=8, epochs=2)
    with Recommender.open(bundle.path) as recommender:
        listed = {entry.item for entry in recommender.recommend("x", 1000)}
    assert listed & {"p1", "p2", "p3", "p4"} == {"p1"}


TINY = {
    "five rows": [("a", "x"), ("a", "y"), ("b", "x"), ("b", "z"), ("c", "y")],
    "one user": [("a", f"i{n}") for n in range(30)],
    "an item that everybody clicked": [
        (f"u{n}", i) for n in range(40) for i in ("all", f"i{n % 7}")
    ],
    "everybody clicked everything": [(f"u{n}", i) for n in range(9) for i in "xyz"],
}


@pytest.mark.parametrize("model", ["kni", "kni-paper"])
@pytest.mark.parametrize("pairs", TINY.values(), ids=TINY)
def test_tiny_and_lopsided_logs_train(tmp_path, pairs, model):
    items = sorted({item for _, item in pairs})
    log = write_csv(tmp_path / "log.csv", "user,item", pairs)
    kg = write_csv(tmp_path / "kg.csv", "head,relation,tail", [(i, "is", "thing") for i in items])
    bundle = train(tmp_path / "bundle", log, kg=kg, model=model, epochs=3)
    with Recommender.open(bundle.path) as recommender:
        listed = recommender.recommend(pairs[0][0], 100, include_seen=True)
    assert sorted(entry.item for entry in listed) == items
    assert all(0 < entry.score < 1 for entry in listed)


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        ([("a", "x", 1), ("b", "x", 1)], "only one item"),
        ([("a", "x", 1), ("b", "y", 1)], "no user likes two items"),
        ([("a", "x", 0), ("a", "y", 0)], "nothing to learn from"),
    ],
)
def test_logs_with_nothing_to_learn_are_refused(tmp_path, rows, reason):
    with pytest.raises(KniError, match=reason):
        train(tmp_path / "bundle", write_csv(tmp_path / "log.csv", "user,item,label", rows))
    assert not (tmp_path / "bundle").exists()


def test_a_bundle_replaces_a_bundle_and_nothing_else(shop, tmp_path):
    out = tmp_path / "bundle"
    train(out, shop.clicks, dim=8, epochs=1)
    train(out, shop.clicks, dim=4, epochs=1)
    assert Bundle.open(out).manifest.settings["dim"] == 4
    (out / "notes.txt").write_text("mine")
    with pytest.raises(KniError, match="something other than a bundle"):
        train(out, shop.clicks)
    assert (out / "notes.txt").read_text() == "mine"


class Output(NamedTuple):
    query: torch.Tensor


class Logarithm(torch.nn.Module):
    def forward(self, user_embedding):
        return Output(user_embedding.log())


class Branching(torch.nn.Module):
    def forward(self, user_embedding):
        return Output(user_embedding if user_embedding.sum() > 0 else user_embedding + 1)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize(
    ("head", "reason"), [(Logarithm(), "not all finite"), (Branching(), "disagree")]
)
def test_export_refuses_a_head_that_it_cannot_vouch_for(head, reason):
    with pytest.raises(KniError, match=reason):
        export_head(
            head, [{"user_embedding": torch.ones(2, 3)}, {"user_embedding": -torch.ones(1, 3)}]
        )


def test_from_the_command_line_with_a_config_file(shop, tmp_path):
    rows = [(row["user"], row["item"]) for row in read_csv(shop.clicks)]
    log = write_csv(tmp_path / "log.csv", "user,item", rows[:-600])
    test = write_csv(tmp_path / "test.csv", "user,item", rows[-600:])
    (tmp_path / "settings.toml").write_text("dim = 64\nseed = 5\n")
    out = tmp_path / "bundle"
    said = kni("train", log, "--out", out, "--config", tmp_path / "settings.toml", "--dim", 16)
    assert "Epoch 1/" in said.stderr
    assert "popularity" in said.stderr
    settings = Bundle.open(out).manifest.settings
    assert (settings["dim"], settings["seed"]) == (16, 5)

    assert "held-out rows" in refusal("evaluate", out, log)
    found = json.loads(kni("evaluate", out, test, "--json", "-k", 5).stdout)
    wanted = {}
    for user, item in rows[-600:]:
        wanted.setdefault(user, set()).add(item)
    with Recommender.open(out) as recommender:
        recalls = [
            len(items & {entry.item for entry in recommender.recommend(user, 5)}) / len(items)
            for user, items in wanted.items()
            if user in {user for user, _ in rows[:-600]}
        ]
    assert found["recall@5"] == pytest.approx(sum(recalls) / len(recalls))
    assert set(found) == {f"{name}@5" for name in ("precision", "recall", "f1", "ndcg", "coverage")}


def test_a_wrong_setting_is_named(shop, tmp_path):
    (tmp_path / "settings.toml").write_text("dims = 64\n")
    line = refusal("train", shop.clicks, "--out", "b", "--config", "settings.toml", cwd=tmp_path)
    assert "dims: kni has no such setting; it has dim," in line

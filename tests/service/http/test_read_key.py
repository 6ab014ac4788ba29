"""The read key gets the reasons for a score, and nothing else of a user's history."""

import re

import numpy as np
import pytest

from support.processes import kni_server
from support.training import train


@pytest.fixture(scope="module", params=["kni", "kgat"])
def explain(request, shop, shop_bundle, tmp_path_factory):
    bundle = shop_bundle
    if request.param == "kgat":
        out = tmp_path_factory.mktemp("bundles") / "kgat"
        bundle = train(out, shop.clicks, items=shop.items, model="kgat", epochs=1)
    with kni_server(bundle.path, KNI_API_KEY="full", KNI_READ_KEY="read") as server:
        yield lambda key, **params: server.json(
            "GET", "/explain", params=params, headers={"Authorization": f"Bearer {key}"}
        )


def items_named(value):
    return set(re.findall(r"'(p\d+)'", repr(value)))


@pytest.mark.parametrize("history", [[], ["p7", "p200"]])
def test_the_stored_history_is_merged_into_one_row(explain, clicked, history):
    for user in sorted(clicked, key=lambda user: -len(clicked[user]))[:5]:
        full, read = (
            explain(key, user=user, item="p1", history=history) for key in ("full", "read")
        )
        disclosed = {"p1", *history, *items_named(full["reasons"])}
        assert items_named(full) - disclosed
        assert items_named(read) == disclosed
        assert [row.get("item") for row in read["rows"]] == [*history[::-1], None]
        assert read["paths"] == [path for path in full["paths"] if path["item"] in disclosed]
        assert len(read["contributions"]) == len(read["rows"])
        for field in full.keys() - {"rows", "contributions", "paths"}:
            assert read[field] == full[field]
        total = np.sum(read["contributions"]) + sum(read["bias"].values())
        assert total == pytest.approx(read["logit"], abs=1e-4)


def test_a_visitor_sees_all_of_the_history_that_they_sent(explain):
    request = {"item": "p1", "history": [f"p{number}" for number in range(2, 20)]}
    assert explain("read", **request) == explain("full", **request)


def test_a_user_with_no_likes_has_no_rows(explain):
    assert explain("read", user="nobody", item="p1")["rows"] == []

"""`kni recommend` and `kni audience`."""

import pyarrow
import pyarrow.parquet
import pytest
from typer.testing import CliRunner

from kni import KniError, Recommender
from kni.cli.main import app
from kni.offline.evaluation.replay import scratch_engine
from kni.service import bundle_engine
from kni.service.requests import Recommend
from kni.service.store_engine import engine_on
from kni.store.store import Store
from support.stored import DAY, change, event
from support.training import read_csv


@pytest.fixture
def job(tmp_path, monkeypatch):
    """Runs a command in this process, and gives the rows that it wrote and what it said."""
    monkeypatch.delenv("KNI_STORE", raising=False)

    def run(*words):
        out = tmp_path / "out.csv"
        done = CliRunner().invoke(
            app, [*map(str, words), "--out", str(out)], catch_exceptions=False
        )
        assert done.exit_code == 0, done.output
        return read_csv(out), done.output

    return run


@pytest.fixture
def store(new_store, shop_bundle):
    url, _ = new_store("sqlite")
    with Store(url) as opened:
        opened.releases.publish(shop_bundle)
        opened.url = url
        yield opened


def lists_of(rows):
    lists = {}
    for row in rows:
        lists.setdefault(row["user"], []).append((row["item"], float(row["score"])))
    return lists


def test_a_job_gives_the_lists_that_a_request_does(job, shop_bundle):
    options = {
        "filter": ["price:10..", "-style:Pro"],
        "exclude": ["p3", "typo"],
        "boost": ["category:Music*3"],
        "pin": ["p3", "p10"],
        "at_most": ["category:2"],
    }
    flags = [f"--{name.replace('_', '-')}={v}" for name, values in options.items() for v in values]
    rows, said = job("recommend", shop_bundle.path, *flags, "--diversity=0.3", "--include-seen")
    lists = lists_of(rows)
    assert len(lists) == 600
    assert "--exclude has no effect on what is unknown: 'typo'" in said
    with scratch_engine(shop_bundle, "cpu") as engine:
        for user in list(lists)[::20]:
            [reply] = engine.ask([Recommend(user, diversity=0.3, include_seen=True, **options)])
            assert lists[user] == [(entry["item"], entry["score"]) for entry in reply["items"]]


def test_a_job_follows_the_stock_and_the_canary(job, store, other_bundle, tmp_path):
    store.releases.publish(other_bundle, canary_percent=50, force=True)
    store.change_items([change(f"p{n}", attributes={"in_stock": ["true"]}) for n in (1, 99, 200)])
    users = [f"u{n}" for n in range(1, 40)] + ["stranger"]
    (tmp_path / "users.txt").write_text("\n".join(users))
    flags = "--store", store.url, "--for", tmp_path / "users.txt", "--filter", "in_stock:true"
    rows, said = job("recommend", *flags, "--include-seen")
    with engine_on(store, "cpu") as engine:
        replies = engine.ask(
            [Recommend(u, filter=["in_stock:1"], include_seen=True) for u in users]
        )
    assert len({reply["release"] for reply in replies}) == 2
    assert lists_of(rows) == {
        r["user"]: [(e["item"], e["score"]) for e in r["items"]] for r in replies
    }
    assert {row["item"] for row in rows} == {"p1", "p99", "p200"}
    assert "went to 1 user with" in said
    assert "Fewer than 10 items were eligible for 40 users" in said


@pytest.mark.parametrize(
    "text",
    [
        "u9\n007\nu2\n",
        "\ufeffuser\r\nu9\r\n\r\n007\r\nu9\r\n u2 \r\n",
        "recipient\nu9\n007\nu2",
        "name;Customer ID\nAnn;u9\nBo;007\nCy;\nDi;u2\n",
        '{"user": "u9"}\n{"user": "007"}\n{"user": "u2"}\n',
        None,
    ],
)
def test_the_users_may_be_listed_in_any_usual_way(job, shop_bundle, tmp_path, text):
    users, file = ["u9", "007", "u2"], tmp_path / "users"
    if text is None:
        pyarrow.parquet.write_table(pyarrow.table({"age": [1, 2, 3], "user_id": users}), file)
    else:
        file.write_bytes(text.encode())
    rows, _ = job("recommend", shop_bundle.path, "--for", file, "-k", 1)
    assert [row["user"] for row in rows] == users


def test_a_first_id_is_not_taken_for_a_header(job, store, tmp_path):
    store.events.add([event("ann", "p1")])
    (tmp_path / "users").write_text("ann\nu1\nu2\n")
    rows, _ = job("recommend", "--store", store.url, "--for", tmp_path / "users", "-k", 1)
    assert [row["user"] for row in rows] == ["ann", "u1", "u2"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["recommend", "--filter=colour:red"], "filter: no item has the attribute 'colour'"),
        (["recommend", "--at-most=category"], "such as category:2"),
        (["recommend", "--for=absent.csv"], "absent.csv"),
        (["audience", "typo"], "'typo' is unknown or hidden"),
    ],
)
def test_a_mistake_writes_no_file(job, shop_bundle, tmp_path, words, message):
    with pytest.raises(KniError, match=message):
        job(*words, shop_bundle.path)
    assert list(tmp_path.iterdir()) == []


def test_an_audience_is_ranked_by_odds_and_recent_likes(job, shop, shop_bundle, monkeypatch):
    clicks, likes = read_csv(shop.clicks), {}
    for row in clicks:
        weight = 2 ** ((float(row["timestamp"]) - float(clicks[0]["timestamp"])) / (30 * DAY))
        likes[row["user"]] = likes.get(row["user"], 0) + weight
    with Recommender.open(shop_bundle.path) as recommender:
        scores = {user: recommender.score(user, ["p7"])[0] for user in likes}
    priorities = {user: p / (1 - p) * likes[user] for user, p in scores.items()}
    fans = {row["user"] for row in clicks if row["item"] == "p7"}
    expected = sorted(likes.keys() - fans, key=lambda user: -priorities[user])[:20]

    monkeypatch.setattr(bundle_engine, "USERS_PER_PAGE", 35)
    rows, _ = job("audience", "p7", shop_bundle.path, "--top", 20)
    assert [(r["user"], float(r["score"])) for r in rows] == [(u, scores[u]) for u in expected]
    shares = [priorities[user] / priorities[expected[0]] for user in expected]
    assert [float(row["priority"]) for row in rows] == pytest.approx(shares, rel=1e-4)
    assert len(job("audience", "p7", shop_bundle.path)[0]) == 600 - len(fans) < 600
    assert len(job("audience", "p7", shop_bundle.path, "--include-seen")[0]) == 600


def test_an_audience_has_new_users_and_no_erased_ones(job, store):
    [first], _ = job("audience", "p7", "--store", store.url, "--top", 1)
    store.erase(first["user"])
    store.events.add([event("new", "p6"), event("new", "p8"), event("idle", "p8", label=0)])
    users = [row["user"] for row in job("audience", "p7", "--store", store.url)[0]]
    assert users[0] == "new"
    assert not {first["user"], "idle"} & set(users)

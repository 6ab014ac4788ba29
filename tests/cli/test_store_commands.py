"""`kni publish`, `kni releases` and `kni events`, as an operator runs them."""

import json
import signal
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from kni.cli import main
from kni.store.releases import registry as releases
from kni.store.store import Store
from support.processes import environment, eventually, free_port, kni, kni_server, refusal
from support.stored import (
    DAY,
    event,
    lines_of,
    losing_to_popularity,
    stored_releases,
    with_manifest,
)

# `kni publish`, sent a signal between its last write and the move of the pointer.
KILLED_PUBLISHER = """
import os
from kni.cli.main import main
from kni.store.backends.redis import RedisBackend
put = RedisBackend.put
RedisBackend.put = lambda *arguments: (put(*arguments), os.kill(os.getpid(), {number}))
main()
"""


@pytest.fixture
def place(new_store):
    return new_store("redis")


@pytest.fixture
def store(place):
    with Store(*place) as opened:
        yield opened


@pytest.fixture
def env(place):
    return {"KNI_STORE": place[0], "KNI_NAMESPACE": place[1]}


@pytest.fixture
def live(store, shop_bundle):
    return store.releases.publish(shop_bundle).id


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Runs a command in this process, in an empty folder, and returns its status and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(main.signal, "signal", lambda *_: None)
    for name in ("KNI_STORE", "KNI_NAMESPACE"):
        monkeypatch.delenv(name, raising=False)

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["kni", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main.main()
        return ended.value.code, capsys.readouterr().err

    return command


def killed_publisher(bundle, env, number):
    script = KILLED_PUBLISHER.format(number=int(number))
    command = [sys.executable, "-c", script, "publish", bundle.path]
    return subprocess.run(command, env=environment(**env), check=False).returncode


def listed(env):
    return {
        row["release"]: row for row in json.loads(kni("releases", "list", "--json", **env).stdout)
    }


def test_a_canary_from_publishing_to_pruning(store, env, live, other_bundle):
    said = kni("publish", other_bundle.path, "--canary", "10", **env).stdout
    canary = store.releases.pointer().canary
    assert said == f"{canary} is the canary for 10% of users.\n"
    _, *rows, _, verdict = kni("releases", "list", **env).stdout.splitlines()
    assert verdict.startswith("It is too early to tell")
    assert [row.split()[:3] for row in rows] == [[canary, "canary", "10%"], [live, "live", "90%"]]
    assert kni("releases", "rollback", **env).stdout == f"{live} is live.\n"
    assert kni("releases", "promote", canary, **env).stdout == f"{canary} is live.\n"
    assert kni("releases", "prune", "--keep", "1", **env).stdout == f"Deleted {live}.\n"


def test_bad_bundles_leave_the_store_as_it_was(store, env, live, shop_bundle, tmp_path):
    loser = losing_to_popularity(shop_bundle, tmp_path / "loser")
    newer = with_manifest(shop_bundle, tmp_path / "newer", format=99)
    damaged = with_manifest(shop_bundle, tmp_path / "damaged")
    (damaged.path / "users/entries.npy").write_bytes(b"")
    assert "--force" in refusal("publish", loser.path, **env)
    assert "upgrade kni" in refusal("publish", newer.path, "--force", **env)
    assert "damaged" in refusal("publish", damaged.path, "--force", **env)
    assert (store.releases.pointer().live, stored_releases(store)) == (live, {live})
    kni("publish", loser.path, "--force", **env)
    assert store.releases.pointer().live != live


def test_what_a_killed_publisher_left_is_pruned(store, env, live, shop_bundle, monkeypatch):
    assert killed_publisher(shop_bundle, env, signal.SIGKILL) == -signal.SIGKILL
    [leftover] = stored_releases(store) - {live}
    assert store.releases.pointer().releases == [live]
    assert store.releases.prune(3) == []  # It may only be slow.
    monkeypatch.setattr(releases, "_ABANDONED_AFTER_SECONDS", 0)
    assert store.releases.prune(3) == [leftover]
    assert stored_releases(store) == {live}


def test_a_lost_release_is_listed_as_damaged(store, env, live):
    store.releases[live].delete()
    assert listed(env)[live]["model"] == "(damaged)"


def test_a_store_that_is_down_is_one_line_without_the_password():
    line = refusal("releases", "list", "--store", f"redis://:s3cret@127.0.0.1:{free_port()}")
    assert "Connection refused" in line
    assert "s3cret" not in line


def test_every_interface_shows_the_same_experiment(store, place, env, live, other_bundle):
    assert "kni publish --canary" in refusal("releases", "compare", **env)
    canary = store.releases.publish(other_bundle, canary_percent=50).id
    with Store(place[0], f"{place[1]}.neighbour") as neighbour:
        neighbour.releases.publish(other_bundle, keep=1)
    with kni_server(**env) as server:
        asked = {"requests": [{"user": f"u{number}"} for number in range(1, 201)]}
        results = server.json("POST", "/recommend", json=asked)["results"]
        shown = {name: [r for r in results if r["release"] == name] for name in (live, canary)}
        # None of these three is part of the experiment, and the last is not counted at all.
        others = [
            server.json("POST", "/recommend", json={"requests": [{}]})["results"][0],
            server.json("GET", "/similar/p1"),
            server.json("GET", "/recommend/u1", headers={"X-Kni-Count": "false"}),
        ]
        events = [
            {"user": r.get("user") or "v", "item": "p1", "request_id": r["request_id"], "event": e}
            for r in shown[live][:50] + shown[canary][:5] + others
            for e in ("view", "purchase")
        ]
        server.json("POST", "/events", json={"events": events})
        eventually(lambda: store.releases[live].usage().clicks == 52)
        eventually(lambda: server.json("GET", "/release")["canary"]["clicks"])
        served, metrics = server.json("GET", "/release"), server.http.get("/metrics").text
    assert store.releases[live].usage().replies == len(shown[live]) + 2

    rows, compared = listed(env), json.loads(kni("releases", "compare", "--json", **env).stdout)
    assert rows.keys() == {live, canary}
    assert compared == served["comparison"] | {"running": True}
    assert compared["conversion"]["purchase"] == compared["click_rate"]
    for role, name, clicks in (("live", live, 50), ("canary", canary, 5)):
        lists = len(shown[name])
        assert rows[name]["click_rate"] == compared["click_rate"][role] == clicks / lists
        assert (served[role]["replies"], served[role]["clicks"]) == (lists, clicks)
        assert f'kni_click_rate{{release="{name}",role="{role}"}} {clicks / lists}' in metrics
    high = compared["click_rate"]["lift_interval"][1]
    assert f'kni_canary_lift{{bound="high",release="{canary}"}} {high}' in metrics
    assert f'{{release="{live}",source="similar"}} 1.0' in metrics

    store.releases.rollback()
    text = kni("releases", "compare", **env).stdout
    assert "This canary has ended." in text
    assert f"{compared['click_rate']['lift']:+.1%}" in text
    assert text.endswith("behind in click rate, purchase conversion and view conversion.\n")


def test_export_and_archive(store, env, tmp_path):
    store.events.add([event("a", "old", age=3 * DAY), event("a", "new")])
    yesterday = f"{datetime.now(UTC) - timedelta(days=1):%Y-%m-%d}"
    recent = kni("events", "export", "--since", yesterday, **env).stdout
    assert [line["item"] for line in lines_of(recent)] == ["new"]
    said = kni("events", "archive", tmp_path / "archive", "--retention-days", "2", **env).stdout
    assert ".jsonl: 2. Events trimmed: 0.\nSome events past the retention were kept" in said
    kni("events", "export", "--since", yesterday, "--out", tmp_path / "rest.jsonl", **env)
    assert (tmp_path / "rest.jsonl").read_text() == recent


def test_a_terminated_publisher_cleans_up(store, env, live, shop_bundle):
    assert killed_publisher(shop_bundle, env, signal.SIGTERM) == 143
    assert (stored_releases(store), store.releases.pointer().drafts) == ({live}, {})


def test_publishing_names_the_store(run, own_redis, shop_bundle):
    own_redis.client.config_set("requirepass", "s3cret")
    url = own_redis.url.replace("//", "//:s3cret@")
    said = run("publish", shop_bundle.path, f"--store={url}", "--namespace", "shop")
    assert said == (0, f"Published to {own_redis.url}, namespace shop.\n")


def test_a_bundle_that_a_server_could_not_load_is_refused(run, shop_bundle, tmp_path):
    checksums = dict(shop_bundle.manifest.checksums)
    del checksums["items/vectors.npy"]
    bundle = with_manifest(shop_bundle, tmp_path / "bundle", checksums=checksums)
    assert "a server could not load" in run("publish", bundle.path)[1]
    assert "nothing was archived" in run("events", "archive", "archive")[1]


@pytest.mark.parametrize(
    "command",
    [
        *(f"releases {name}" for name in ("list", "rollback", "promote", "prune")),
        *("events export", "events archive folder", "recommend --out top.csv"),
    ],
)
def test_reading_creates_no_store(run, command, tmp_path):
    status, said = run(*command.split())
    assert (status, list(tmp_path.iterdir())) == (1, [])
    assert "there is no store at" in said


@pytest.mark.parametrize(
    "command",
    ["publish {}", "serve {}", "events archive {}", "events export --out={}", "releases list {}"],
)
def test_a_store_url_in_the_wrong_place_is_not_echoed(run, command, tmp_path):
    status, said = run(*command.format("redis://:s3cret@127.0.0.1:1/0").split())
    assert (status, list(tmp_path.iterdir())) == (1, [])
    assert "after --store" in said
    assert "s3cret" not in said


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["publish", "other://me:s3cret@host?password=s3cret"], "me:***@host?password=***"),
        (["--store=rediss://:s3cret@127.0.0.1:1?ssl_ca_certs=/nope"], "ssl_ca_certs file /nope"),
        (["--store=redis://:s3cret@127.0.0.1:1?socket_timeout=3"], "no option socket_timeout"),
        (["--store=redis://:s3cret@127.0.0.1:1?timeout=x"], "timeout must be a number"),
        (["--store=redis://:s3cret@"], "redis://[user:password@]host"),
    ],
)
def test_errors_about_urls_are_clear_and_hide_passwords(run, arguments, expected):
    _, said = run(*(arguments if len(arguments) > 1 else ["releases", "list", *arguments]))
    assert expected in said
    assert "s3cret" not in said

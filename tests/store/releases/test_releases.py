"""Publishing, promoting, rolling back and pruning."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from kni.common.errors import InputError, UnavailableError
from kni.service.requests import Recommend, Score
from kni.service.store_engine import engine_on
from kni.store.formats import user_tag
from kni.store.releases import registry as releases
from kni.store.releases.release import release_entries
from kni.store.store import Store
from support.stored import event, keys, losing_to_popularity, stored_releases

USERS = [f"u{number}" for number in range(1, 601)]


@pytest.fixture
def publish(store, shop_bundle):
    return lambda **options: store.releases.publish(shop_bundle, **options).id


@pytest.fixture
def half_way(monkeypatch):
    """Has the next publisher do something once it has written every user's record."""

    def arrange(action):
        def entries(bundle):
            monkeypatch.setattr(releases, "release_entries", release_entries)
            *most, last = release_entries(bundle)
            yield from most
            yield "padding", bytes(1 << 20)  # Fills the batch, which is then written.
            action()
            yield last

        monkeypatch.setattr(releases, "release_entries", entries)

    return arrange


def test_the_pointer_moves_last(store, publish, half_way):
    first, seen = publish(), []
    half_way(lambda: seen.append((store.releases.pointer(), stored_releases(store))))
    second = publish()
    [(pointer, stored)] = seen
    assert (pointer.live, pointer.releases, stored) == (first, [first], {first, second})
    assert store.releases.pointer().live == second


def test_an_interrupted_publisher_cleans_up_after_itself(store, publish, half_way):
    def interrupt():
        raise KeyboardInterrupt

    live = publish()
    before = store.releases.pointer()
    half_way(interrupt)
    with pytest.raises(KeyboardInterrupt):
        publish()
    assert (store.releases.pointer(), stored_releases(store)) == (before, {live})


def test_a_release_that_lost_a_key_on_the_way_never_goes_live(store, publish, half_way):
    def lose_a_key():
        [draft] = store.releases.pointer().drafts
        store._backend.delete([store.releases[draft].user_key(user_tag("u1"))])

    live = publish()
    half_way(lose_a_key)
    with pytest.raises(UnavailableError, match="publish again"):
        publish()
    assert (store.releases.pointer().live, stored_releases(store)) == (live, {live})


def test_a_publisher_that_was_given_up_for_dead_never_goes_live(
    store, publish, half_way, monkeypatch
):
    live = publish()
    monkeypatch.setattr(releases, "_ABANDONED_AFTER_SECONDS", -1)
    half_way(lambda: store.releases.prune(3))
    with pytest.raises(UnavailableError, match="again"):
        publish()
    assert (store.releases.pointer().live, stored_releases(store)) == (live, {live})


def test_two_publishers_at_once_both_make_whole_releases(store, place, shop_bundle, monkeypatch):
    both_writing = threading.Barrier(2, timeout=60)

    def entries(bundle):
        both_writing.wait()
        yield from release_entries(bundle)

    def publish(_):
        with Store(*place) as own:
            return own.releases.publish(shop_bundle, keep=2).id

    monkeypatch.setattr(releases, "release_entries", entries)
    with ThreadPoolExecutor(2) as threads:
        names = list(threads.map(publish, range(2)))
    pointer = store.releases.pointer()
    assert {pointer.live, *pointer.were_live} == set(names)
    for name in names:
        assert all(user.trained for user in store.read(store.releases[name], USERS)[1])


def test_only_a_first_or_forced_release_may_lose_to_popularity(store, shop_bundle, tmp_path):
    loser = losing_to_popularity(shop_bundle, tmp_path / "loser")
    first = store.releases.publish(loser).id
    for percent in (None, 10):
        with pytest.raises(InputError, match="--force"):
            store.releases.publish(loser, canary_percent=percent)
    assert stored_releases(store) == {first}
    assert store.releases.publish(loser, force=True).id == store.releases.pointer().live


def test_a_canary_serves_a_stable_share_of_users(store, publish):
    with pytest.raises(InputError, match="needs a live release"):
        publish(canary_percent=25)
    live, canary = publish(), publish(canary_percent=25)

    def canary_users():
        with engine_on(store, "cpu") as engine:
            replies = engine.ask([Recommend(user, 1) for user in USERS])
        return [reply["user"] for reply in replies if reply["release"] == canary]

    chosen = canary_users()
    assert 0.15 < len(chosen) / len(USERS) < 0.35
    assert canary_users() == chosen
    with engine_on(store, "cpu") as engine:
        one, several = engine.ask([Score(chosen[:1], ["p1"]), Score(chosen[:2], ["p1", "p1"])])
    assert (one["release"], several["release"]) == (canary, live)


def test_promote_and_rollback(store, publish):
    def serving(pointer):
        return pointer.live, pointer.canary

    first, second, canary = publish(), publish(), publish(canary_percent=5)
    assert serving(store.releases.promote()) == (canary, None)
    assert serving(store.releases.rollback()) == (second, None)
    assert serving(store.releases.rollback()) == (first, None)
    with pytest.raises(InputError, match="no earlier release"):
        store.releases.rollback()
    with pytest.raises(InputError, match="no canary"):
        store.releases.promote()
    with pytest.raises(InputError, match="no release 'typo'"):
        store.releases.promote("typo")
    assert serving(store.releases.promote(second)) == (second, None)
    publish(canary_percent=5)
    assert serving(store.releases.rollback()) == (second, None)
    publish(canary_percent=5)
    assert serving(store.releases.promote(second)) == (second, None)
    assert serving(store.releases.rollback()) == (first, None)


def test_a_lost_release_cannot_be_returned_to(store, publish):
    lost, live = publish(), publish()
    store.releases[lost].delete()
    for move in (store.releases.rollback, lambda: store.releases.promote(lost)):
        with pytest.raises(UnavailableError, match=lost):
            move()
    assert store.releases.pointer().live == live


def test_pruning_spares_what_serves_or_is_held(store, publish, monkeypatch):
    monkeypatch.setattr(releases, "_UNUSED_AFTER_SECONDS", 3600)
    held = publish()
    store.releases[held].add_usage(0, 0, held=True)
    names = [publish(keep=2) for _ in range(3)]
    assert stored_releases(store) == {held, *names[1:]}
    canary = publish(canary_percent=5, keep=1)
    assert stored_releases(store) == {held, names[-1], canary}
    monkeypatch.setattr(releases, "_UNUSED_AFTER_SECONDS", -1)
    assert store.releases.prune(1) == [held]
    store.releases[held].add_usage(1, 1, held=True)
    assert stored_releases(store) == {names[-1], canary}


def test_serving_a_bundle_again_publishes_only_if_it_must(store, shop_bundle):
    first, _ = store.releases.ensure_live(shop_bundle)
    again, outcome = store.releases.ensure_live(shop_bundle)
    assert (again.id, outcome) == (first.id, "already live")
    first.delete()
    assert store.releases.ensure_live(shop_bundle)[0].is_present()


def test_serving_a_bundle_again_does_not_undo_a_rollback(new_store, shop_bundle, other_bundle):
    with Store(*new_store("sqlite")) as store:
        first = store.releases.publish(shop_bundle)
        store.releases.publish(other_bundle, force=True)
        store.releases.rollback()
        live, outcome = store.releases.ensure_live(other_bundle)
        assert (live.id, outcome) == (first.id, "rolled back")
        store.releases.publish(other_bundle, force=True)
        assert store.releases.ensure_live(shop_bundle)[1] == "published"  # Merely superseded.


def test_an_erasure_holds_for_releases_past_and_future(store, publish):
    names = [publish(), publish()]
    store.events.add([event("u1", "p1")])
    store.erase("u1")
    assert not [key for key in keys(store, "release:") if user_tag("u1") in key]
    for name in (*names, publish()):
        erased, other = store.read(store.releases[name], ["u1", "u2"])[1]
        assert (erased.known, other.known) == (False, True)

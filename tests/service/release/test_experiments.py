"""What an experiment counts, and whether its verdicts can be trusted."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kni.service.release.attribution import Origin, parse_request_id
from kni.service.store_engine import engine_on
from kni.store.releases.comparison import comparison_of
from kni.store.releases.experiment import MAX_EVENT_TYPES
from kni.store.store import Store
from support.stored import keys, with_manifest
from support.traffic import TRAINED, echo, result, show, simulate

USERS = [f"u{number}" for number in range(1, 101)]
on_both_stores = pytest.mark.parametrize("store", ["sqlite", "redis"], indirect=True)


@pytest.fixture(scope="module")
def bundle(shop_bundle, tmp_path_factory):
    return with_manifest(shop_bundle, tmp_path_factory.mktemp("fixed") / "shop", created=TRAINED)


@pytest.fixture
def store(request, new_store, bundle):
    with Store(*new_store(getattr(request, "param", "sqlite"))) as opened:
        opened.releases.publish(bundle)
        opened.releases.publish(bundle, canary_percent=50)
        yield opened


@pytest.fixture
def engine(store):
    with engine_on(store, "cpu") as opened:
        yield opened


def totals(comparison):
    sides = comparison.live, comparison.canary
    return sum(side.lists for side in sides), sum(side.clicks for side in sides)


def test_equal_releases_have_a_winner_about_one_time_in_twenty(engine):
    verdicts = [simulate(engine, seed, users=400, rate=0.06).verdict for seed in range(200)]
    assert verdicts.count("too_early") <= 2
    assert 4 <= sum(verdict.startswith("canary") for verdict in verdicts) <= 17


@pytest.mark.parametrize(("lift", "verdict"), [(0.5, "canary_better"), (-0.4, "canary_worse")])
def test_a_real_difference_is_found(engine, lift, verdict):
    comparison = simulate(engine, 0, users=3000, lift=lift)
    assert comparison.verdict == verdict
    for rates in comparison.click_rate, *comparison.conversion.values():
        assert rates.lift_interval[0] < lift < rates.lift_interval[1]
    assert list(comparison.conversion) == ["cart", "purchase", "view"]


@on_both_stores
def test_a_list_is_clicked_once_whichever_workers_hear_of_it(store, engine):
    with engine_on(store, "cpu") as other:
        release, request_id = show(engine, "u1")
        show(other, "u1")
        other.record([echo("u1", request_id, "impression"), echo("u1", request_id, label=0)])
        assert totals(result(engine, other)) == (2, 0)

        view = echo("u1", request_id, "view", event_id="retried")
        other.record([view])
        engine.record([view, echo("u1", request_id, "Product Viewed", "p2")])
        assert totals(result(engine, other)) == (2, 1)

        # The purchase comes much later, and is sent twice without an id.
        engine.record([echo("u1", None, item=f"p{number}") for number in range(100)])
        for worker in engine, other:
            worker.record([echo("u1", request_id, kind) for kind in ("add_to_cart", "buy")])
            comparison = result(engine, other)
            assert totals(comparison) == (2, 1)
    role = "live" if release == comparison.live.release else "canary"
    rates = {kind: getattr(rates, role) for kind, rates in comparison.conversion.items()}
    assert rates == {"view": 0.5, "cart": 0.5, "purchase": 0.5}
    assert store.releases[release].usage().clicks == 1


@on_both_stores
def test_workers_that_flush_together_lose_nothing(store):
    def work(worker):
        with engine_on(store, "cpu") as engine:
            for user in USERS[worker::4]:
                engine.record([echo(user, show(engine, user)[1])])
                engine.flush_usage()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert totals(comparison_of(store.releases, store.releases.pointer().canary)) == (100, 100)


def test_only_users_lists_from_while_both_served_are_compared(store, engine, bundle):
    store.releases.rollback()
    engine.refresh()
    before = [echo(user, show(engine, user)[1]) for user in USERS]
    store.releases.publish(bundle, canary_percent=50)
    engine.refresh()
    anonymous = echo("visitor", show(engine, None)[1])
    # The live release answers for a canary that is damaged.
    live = engine.loaded.release.id
    users = [user for user in USERS if show(engine, user)[0] != live]
    stand_in = echo(users[0], engine.count_list(live, users[0], "token"))
    engine.record([*before, anonymous, stand_in])

    comparison = result(engine)
    assert (comparison.canary.lists, *totals(comparison)) == (len(users), 100, 0)
    assert store.releases[live].usage().clicks == 102


def test_a_server_that_fell_back_from_the_live_release_counts_for_neither(store, bundle):
    lost = store.releases.publish(bundle)
    store.releases.publish(bundle, canary_percent=50)
    lost.delete()
    with engine_on(store, "cpu") as engine:
        assert len({show(engine, user)[0] for user in USERS}) == 2
        assert totals(result(engine)) == (0, 0)


def test_a_larger_share_keeps_the_users_and_starts_a_new_experiment(store, engine, bundle):
    first = engine.active.canary.release.id
    shown = {user: show(engine, user) for user in USERS}
    engine.flush_usage()
    second = store.releases.publish(bundle, canary_percent=80).id
    engine.refresh()
    engine.record([echo(user, request_id) for user, (_, request_id) in shown.items()])
    assert all(show(engine, user)[0] == second for user in USERS if shown[user][0] == first)
    assert totals(result(engine))[1] == 0
    assert totals(comparison_of(store.releases, first)) == (100, 100)


@pytest.mark.parametrize("ending", ["promote", "rollback"])
def test_an_ended_experiment_takes_late_clicks_and_no_more_lists(store, engine, ending):
    canary = engine.active.canary.release.id
    late = [echo(user, show(engine, user)[1], "purchase") for user in USERS]
    engine.flush_usage()
    getattr(store.releases, ending)()
    engine.refresh()
    engine.record(late + [echo(user, show(engine, user)[1]) for user in USERS])
    engine.flush_usage()
    comparison = comparison_of(store.releases, canary)
    assert totals(comparison) == (100, 100)
    assert comparison.click_rate.lift == 0


def test_storage_is_bounded_and_names_no_user(store, engine):
    before, canary = keys(store), engine.active.canary.release
    ids = [show(engine, f"someone{number}")[1] for number in range(5000)]
    engine.flush_usage()
    assert keys(store) - before == {canary.prefix + "experiment"}

    engine.record([echo("someone0", ids[0], f"\x1b{number}") for number in range(50)])
    assert [name[0] for name in result(engine).conversion] == ["?"] * MAX_EVENT_TYPES
    [stored] = store._backend.get([canary.prefix + "experiment"])
    assert len(stored) < 8000
    assert b"someone" not in stored

    canary.delete()
    store.releases.rollback()
    engine.record([echo("someone1", ids[1])])
    engine.flush_usage()
    assert not keys(store, canary.prefix)


def test_made_up_ids_count_nothing_and_store_nothing(store, engine):
    live, canary = (sync.release.id for sync in engine.active.syncs)
    made_up = ["x", "made.up", f"{live}.t.1.nothing.5", f"nothing.t.1.{canary}.5", f"{live}.t.٣"]
    before = keys(store, "release:")
    engine.record([echo("u1", request_id) for request_id in made_up])
    assert totals(result(engine)) == (0, 0)
    assert (keys(store, "release:"), store.releases[live].usage().clicks) == (before, 0)


@given(st.sampled_from([Origin("a-1"), Origin("a-1", "b-2", 127)]), st.integers(0, 2**33))
def test_an_id_gives_back_its_origin(origin, moment):
    assert parse_request_id(origin.request_id("5b1e-7", moment)) == (origin, moment)

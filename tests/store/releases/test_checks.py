"""A bundle from a truncated log must not replace the live release by accident."""

import pytest

from kni.common.errors import InputError
from kni.store.archive import export_to_file
from kni.store.store import Store
from support.stored import DAY, event, with_manifest
from support.training import read_csv, train, write_csv


@pytest.fixture
def releases(new_store, shop_bundle):
    with Store(*new_store("redis")) as store:
        store.releases.publish(shop_bundle)
        yield store.releases


def trained_on(shop, folder, keep, *exports, prefix=""):
    rows = [(r["user"], prefix + r["item"], int(r["timestamp"])) for r in read_csv(shop.clicks)]
    log = write_csv(folder / "log.csv", "user,item,timestamp", filter(keep, rows))
    bundle = train(folder / "trained", log, *exports, dim=8, epochs=2)
    # Such a small model may lose to popularity, which is refused for a reason of its own.
    return with_manifest(bundle, folder / "bundle", metrics={})


@pytest.mark.parametrize(
    ("keep", "reason"),
    [
        (lambda row: int(row[0][1:]) % 5 == 0, "120 users where the live release has 600"),
        (lambda row: row[2] % 5 < 2, "likes where the live release has"),
        (lambda row: row[2] < 1_767_225_600 - 7 * DAY, "ends on 2025-12-24 .* before the live"),
    ],
    ids=["fewer users", "fewer rows", "ends earlier"],
)
def test_a_truncated_log_needs_force(releases, shop, tmp_path, keep, reason):
    bundle, before = trained_on(shop, tmp_path, keep), releases.pointer()
    for canary in (None, 10):
        with pytest.raises(InputError, match=f"truncated log.*{reason}.*--force"):
            releases.publish(bundle, canary_percent=canary)
    assert releases.pointer() == before
    assert releases.publish(bundle, force=True).id == releases.pointer().live


def test_another_catalogue_is_not_compared(releases, shop, tmp_path):
    bundle = trained_on(shop, tmp_path, lambda row: row[2] % 5 == 0, prefix="other-")
    assert releases.publish(bundle).id == releases.pointer().live


def test_a_live_release_whose_log_ran_into_the_future_blocks_nothing(
    releases, shop_bundle, tmp_path
):
    serving = shop_bundle.manifest.serving.model_copy(update={"trained_until": 3.2e9})
    releases.publish(with_manifest(shop_bundle, tmp_path / "future", serving=serving, data_ends={}))
    assert releases.publish(shop_bundle).id == releases.pointer().live


def test_fresh_events_do_not_hide_the_end_of_a_truncated_log(releases, new_store, shop, tmp_path):
    with Store(*new_store("sqlite")) as store:
        store.events.add([event("visitor", "p1")])
        export_to_file(store, export := tmp_path / "events.jsonl")
    bundle = trained_on(shop, tmp_path, lambda row: row[2] < 1_767_225_600 - 7 * DAY, export)
    with pytest.raises(InputError, match="ends on 2025-12-24"):
        releases.publish(bundle)


def test_erasing_the_last_users_to_click_does_not_look_like_truncation(
    releases, new_store, shop, tmp_path
):
    with Store(*new_store("sqlite")) as store:
        for row in read_csv(shop.clicks)[-20:]:
            store.erase(row["user"])
        export_to_file(store, export := tmp_path / "events.jsonl")
    bundle = trained_on(shop, tmp_path, lambda _: True, export)
    assert bundle.manifest.cutoff < 1_767_225_600 - 3600
    assert releases.publish(bundle).id == releases.pointer().live

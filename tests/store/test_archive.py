"""The folder of exports, and what may be trimmed once it is there."""

import time
from datetime import UTC, datetime

import pytest

from kni.common.errors import InputError, UnavailableError
from kni.offline.read import read_dataset
from kni.store.archive import archive
from kni.store.bundle.folder import Bundle
from kni.store.store import Store
from support.stored import DAY, change, event, exported, keys, lines_of


def items_in(file, kind="event"):
    return sorted(line["item"] for line in lines_of(file.read_bytes(), kind))


def next_archive(store, folder, retention_days=None):
    time.sleep(0.002)  # Files are named by the millisecond.
    return archive(store, folder, retention_days)


def trained_now(bundle, until=None):
    """The bundle as if it were just trained, on data that goes up to a time."""
    serving = bundle.manifest.serving.model_copy(update={"trained_until": until or time.time()})
    fields = {"created": datetime.now(UTC), "serving": serving}
    return Bundle(bundle.path, bundle.manifest.model_copy(update=fields))


def test_each_run_adds_what_is_new_and_training_counts_it_once(store, tmp_path):
    store.events.add([event("a", "old", age=DAY), event("a", "recent"), event("b", "erased")])
    first = next_archive(store, tmp_path)
    # Stamped before the first run, and stored after it.
    store.events.add([event("a", "late", age=5), event("c", "new")])
    store.erase("b")
    second = next_archive(store, tmp_path)
    assert items_in(first.file) == ["erased", "old", "recent"]
    assert items_in(second.file) == ["late", "new", "recent"]
    assert len(read_dataset([str(tmp_path)]).interactions.time) == 4


def test_retention_trims_only_what_is_old(store, shop_bundle, tmp_path):
    store.events.add([event("a", "old", age=3 * DAY), event("a", "recent", age=DAY)])
    next_archive(store, tmp_path)
    store.releases.publish(trained_now(shop_bundle))
    assert next_archive(store, tmp_path).trimmed == 0
    assert next_archive(store, tmp_path, 2).trimmed == 1
    store.events.add([event("a", "in flight")])
    done = next_archive(store, tmp_path, 0)
    assert (done.trimmed, done.held_back) == (1, False)
    assert [line["item"] for line in exported(store)] == ["in flight"]


def test_only_what_every_kept_release_learned_is_trimmed(new_store, shop_bundle, tmp_path):
    def trim():
        done = next_archive(store, tmp_path / "archive", 1)
        return done.trimmed, done.held_back

    with Store(*new_store("sqlite")) as store:
        store.events.add([event("a", "older", age=5 * DAY), event("b", "old", age=3 * DAY)])
        store.releases.publish(trained_now(shop_bundle))
        assert (trim(), trim()) == ((0, True), (0, True))  # Trained before any archive.
        store.releases.publish(trained_now(shop_bundle, time.time() - 4 * DAY), force=True)
        assert trim() == (0, True)  # A rollback would return to the first release.
        store.releases.prune(keep=1)
        assert trim() == (1, True)
        store.releases.publish(trained_now(shop_bundle), canary_percent=10)
        assert trim() == (0, True)
        store.releases.promote()
        assert trim() == (0, True)
        store.releases.prune(keep=1)
        assert trim() == (1, False)


def test_a_restored_store_is_exported_whole(store, backend, shop_bundle, tmp_path):
    store.events.add([event("a", "archived", age=4 * DAY)])
    next_archive(store, tmp_path)
    store.events.add([event("b", "only in the backup", age=3 * DAY)])
    names = list(keys(store))
    backup = list(zip(names, backend.get(names), strict=True))
    backend.delete(names)
    store.releases.publish(shop_bundle)
    next_archive(store, tmp_path, 1)
    store.releases.publish(trained_now(shop_bundle))
    backend.put(backup)
    done = next_archive(store, tmp_path, 1)
    assert items_in(done.file) == ["archived", "only in the backup"]
    assert (done.trimmed, done.held_back) == (0, True)


def test_so_is_another_store(new_store, tmp_path):
    for item in ("first", "second"):
        with Store(*new_store("sqlite")) as store:
            store.events.add([event("a", item, age=3 * DAY)])
            assert items_in(next_archive(store, tmp_path, 1).file) == [item]


def test_an_empty_store_leaves_a_folder_that_a_first_training_reads(new_store, shop, tmp_path):
    with Store(*new_store("sqlite")) as store:
        assert archive(store, tmp_path, 1).file is None
        assert not keys(store)
    assert len(read_dataset([str(shop.clicks), str(tmp_path)]).interactions.time)


def test_a_failed_export_trims_nothing_and_leaves_no_file(store, tmp_path, monkeypatch):
    def fail(*_):
        raise UnavailableError("down")

    store.events.add([event("a", "old", age=3 * DAY)])
    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", fail)
        with pytest.raises(UnavailableError):
            archive(store, tmp_path, 1)
    assert list(tmp_path.iterdir()) == []
    assert items_in(archive(store, tmp_path, 1).file) == ["old"]


def test_the_folder_of_another_namespace_is_refused(store, place, tmp_path):
    with Store(place[0], f"{place[1]}-1") as other:
        other.events.add([event("a", "theirs")])
        archive(other, tmp_path)
    with pytest.raises(InputError, match=f"archive of the namespace '{place[1]}-1'"):
        archive(store, tmp_path, 1)


def test_archiving_compacts_the_catalogue(store, tmp_path):
    store.change_items([change("p1", title="First"), change("p1", "Second", hidden=True)])
    assert items_in(archive(store, tmp_path).file, "item") == ["p1", "p1"]
    [line] = exported(store, "item")
    assert (line["title"], line["hidden"]) == ("Second", True)

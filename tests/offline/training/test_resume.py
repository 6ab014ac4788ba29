"""An interrupted run leaves no half-written bundle, and the next one ends as if it were whole."""

import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch

from kni.offline.read import ReadOptions
from kni.offline.read.workspace import open_workspace
from kni.offline.training.checkpoint import clear_killed_exports
from kni.store.bundle.folder import Bundle
from support.processes import environment
from support.training import train

SETTINGS = {"dim": 8, "epochs": 6}

# `kni train`, which saves after every epoch and sends itself a signal at a chosen call.
INTERRUPTED = """
import itertools, os, pkgutil, signal, sys
from kni.cli.main import main
from kni.offline.training import checkpoint

checkpoint._MIN_SECONDS_BETWEEN = checkpoint._WORK_PER_SAVE = 0
number, module, name, fatal_call = (sys.argv.pop(1) for _ in range(4))
owner, calls = pkgutil.resolve_name(module), itertools.count(1)
original = getattr(owner, name)

def interrupting(*arguments):
    if next(calls) == int(fatal_call):
        os.kill(os.getpid(), int(number))
    return original(*arguments)

setattr(owner, name, interrupting)
signal.signal(signal.SIGINT, signal.default_int_handler)
main()
"""


def interrupt(shop, out, number, module, name, call):
    flags = [f"--{setting}={value}" for setting, value in SETTINGS.items()]
    arguments = [int(number), module, name, call, "train", shop.clicks, "--out", out, *flags]
    return subprocess.run(
        [sys.executable, "-c", INTERRUPTED, *map(str, arguments), "--device=cpu"],
        capture_output=True,
        text=True,
        env=environment(OMP_NUM_THREADS=str(torch.get_num_threads())),
        timeout=300,
        check=False,
    )


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture(scope="module")
def whole(shop, tmp_path_factory):
    return train(tmp_path_factory.mktemp("whole") / "bundle", shop.clicks, **SETTINGS)


@pytest.fixture(scope="module")
def killed_in_epoch_4(shop, tmp_path_factory):
    folder = tmp_path_factory.mktemp("killed")
    done = interrupt(
        shop, folder / "bundle", signal.SIGKILL, "kni.offline.training.fit", "_train_epoch", 4
    )
    assert done.returncode == -signal.SIGKILL
    assert names(folder) == ["bundle.checkpoint"]
    return folder / "bundle.checkpoint"


@pytest.fixture
def checkpoint(killed_in_epoch_4, tmp_path):
    return Path(shutil.copy(killed_in_epoch_4, tmp_path))


def test_a_killed_run_resumes_to_the_same_bundle(shop, whole, checkpoint, tmp_path, capsys):
    bundle = train(tmp_path / "bundle", shop.clicks, **SETTINGS)
    said = capsys.readouterr().err
    assert "Resuming after epoch 3." in said
    assert "Epoch 3/" not in said.partition("Training again")[0]
    assert bundle.manifest.checksums == whole.manifest.checksums
    assert names(tmp_path) == ["bundle"]


DAMAGE = {
    "empty": lambda data: b"",
    "cut short": lambda data: data[: len(data) // 2],
    "overwritten inside": lambda data: data[:5000] + b"\x01" * 256 + data[5256:],
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_checkpoint_is_passed_over(shop, whole, checkpoint, tmp_path, capsys, damage):
    checkpoint.write_bytes(damage(checkpoint.read_bytes()))
    bundle = train(tmp_path / "bundle", shop.clicks, **SETTINGS)
    assert "is damaged, so training starts afresh" in capsys.readouterr().err
    assert bundle.manifest.checksums == whole.manifest.checksums
    assert names(tmp_path) == ["bundle"]


def test_so_is_one_of_other_settings(shop, checkpoint, tmp_path, capsys):
    train(tmp_path / "bundle", shop.clicks, **SETTINGS, seed=1)
    said = capsys.readouterr().err
    assert "is of other data or settings" in said
    assert "Epoch 1/" in said


def test_a_killed_export_spares_the_old_bundle_and_is_cleared_up(shop, whole, tmp_path):
    out = tmp_path / "bundle"
    old = train(out, shop.clicks, dim=4, epochs=1)
    interrupt(shop, out, signal.SIGKILL, "kni.store.bundle.users:UserSide", "save", 1)
    assert names(tmp_path)[0].startswith(".bundle-")
    assert Bundle.open(out).manifest == old.manifest

    assert train(out, shop.clicks, **SETTINGS).manifest.checksums == whole.manifest.checksums
    assert names(tmp_path) == ["bundle"]


def test_clearing_up_restores_a_bundle_that_was_moved_away_and_spares_all_else(whole, tmp_path):
    others = [".bundle-2-abcd1234/draft", ".bundle-my_notes/notes"]
    for folder in (*others, ".bundle-abcd1234/draft"):
        (tmp_path / folder).mkdir(parents=True)
    shutil.copytree(whole.path, tmp_path / ".bundle-abcd1234/replaced")
    clear_killed_exports(tmp_path / "bundle")
    assert names(tmp_path) == [".bundle-2-abcd1234", ".bundle-my_notes", "bundle"]
    assert Bundle.open(tmp_path / "bundle").manifest == whole.manifest


def test_ctrl_c_gives_no_traceback_and_keeps_the_checkpoint(shop, tmp_path):
    out = tmp_path / "bundle"
    done = interrupt(shop, out, signal.SIGINT, "kni.store.bundle.users:UserSide", "save", 1)
    assert done.returncode == 130
    assert "Traceback" not in done.stderr
    assert names(tmp_path) == ["bundle.checkpoint"]


def test_ctrl_c_during_a_query_is_still_an_interruption():
    def endless_read():
        with open_workspace(ReadOptions()) as space:
            # With more threads, closing would wait for them to finish the query.
            space.db.execute("SET threads = 1")
            threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
            space.db.execute("SELECT sum(hash(range)) FROM range(10_000_000_000)").fetchall()

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            endless_read()
    finally:
        signal.signal(signal.SIGINT, handler)


def test_the_seed_decides_the_model_with_two_threads(shop, tmp_path):
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        first, again = (
            train(tmp_path / name, shop.clicks, items=shop.items, dim=64, epochs=1)
            for name in ("first", "again")
        )
    finally:
        torch.set_num_threads(threads)
    assert first.manifest.checksums == again.manifest.checksums

"""A real sentence encoder, in training and for the items that are added later."""

import huggingface_hub
import numpy as np
import pytest

from kni.common.errors import InputError
from kni.offline.data.text_model import TextModelFiles
from kni.offline.evaluation.replay import scratch_engine
from kni.offline.job import Inputs, run_training
from kni.offline.progress import Progress
from kni.offline.training.train import TrainConfig
from kni.service.release.text_encoding import TextEncoding
from kni.service.requests import Similar
from kni.service.text_model import TextModel
from support import bookshop
from support.bookshop import topic_of
from support.client import items_of, put
from support.processes import eventually, kni_server
from support.stored import change

TEXT_MODEL = "Xenova/all-MiniLM-L6-v2"


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return bookshop.write_log(tmp_path_factory.mktemp("books"))


def kinds_like(engine, item):
    return set(map(topic_of, items_of(engine.ask([Similar(item, 5)])[0])))


@pytest.fixture(scope="module", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        cache = tmp_path_factory.mktemp("assets")
        patch.setattr(huggingface_hub, "cached_assets_path", lambda *_: cache)
        yield


@pytest.fixture(scope="module")
def bundle(log, tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoded")
    items = bookshop.write_books(folder, "title", bookshop.title)
    inputs = Inputs([str(log)], items=str(items), text_model=TEXT_MODEL)
    config = TrainConfig.of("kni", {"dim": 16, "text": True})
    return run_training(inputs, config, folder / "bundle", "cpu")


@pytest.fixture
def encoded(monkeypatch):
    texts, encode = [], TextModel.encode
    monkeypatch.setattr(TextModel, "encode", lambda m, new: texts.extend(new) or encode(m, new))
    return texts


def test_a_folder_serves_too_and_only_new_texts_are_encoded(tmp_path, encoded):
    named = TextModelFiles.find(TEXT_MODEL)
    (tmp_path / "model.onnx").write_bytes(named.graph)
    (tmp_path / "tokenizer.json").write_bytes(named.tokenizer)
    local, quiet = TextModelFiles.find(str(tmp_path)), Progress(quiet=True)
    first = named.encode(["a kitten", "tax law"], quiet)
    encoded.clear()
    cat, law, kitten = local.encode(["cats", "tax law", "a kitten"], quiet)
    assert encoded == ["cats"]
    assert np.array_equal([kitten, law], first)
    assert cat @ kitten > cat @ law + 0.2


def test_a_folder_without_a_model_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"text_model.*found no .*model\.onnx"):
        TextModelFiles.find(str(tmp_path))


def test_a_new_item_is_encoded_once_for_each_text(bundle, encoded):
    with scratch_engine(bundle, "cpu") as engine:
        workers = [TextEncoding(engine.store) for _ in range(2)]
        for title, kinds in ("Pasta recipes", {"food"}), ("Boats and ships", {"sea"}):
            engine.store.change_items([change("new", title=title)])
            assert kinds_like(engine, "new") == set()
            for worker in workers:
                worker.catch_up(engine.active.syncs)
            assert kinds_like(engine, "new") == kinds
        engine.store.change_items([change("new", title="Boats and ships", hidden=False)])
        engine.store.catalogue.compact()
        engine.refresh()
        workers[0].catch_up(engine.active.syncs)
    assert encoded == ["Pasta recipes", "Boats and ships"]


def test_a_server_encodes_in_the_background(bundle, new_store):
    url, namespace = new_store("redis")
    env = {"KNI_STORE": url, "KNI_NAMESPACE": namespace, "KNI_WORKERS": "2"}
    with kni_server(bundle.path, **env) as server:
        put(server, "new", title="No. 1", description="<p>Pasta <b>recipes</b></p>")
        eventually(lambda: items_of(server.json("GET", "/similar/new?k=5")))
        assert set(map(topic_of, items_of(server.json("GET", "/similar/new?k=5")))) == {"food"}

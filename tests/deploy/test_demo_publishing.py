"""`kni demo --publish-to`. test_pods.py runs it whole, as the chart's job."""

from kni.cli import demo
from kni.store.bundle.folder import Bundle
from kni.store.store import Store
from support.processes import kni, refusal


def test_a_release_that_arrives_during_training_stays_live(new_store, shop_bundle, monkeypatch):
    url, namespace = new_store("redis")
    bundle = Bundle.open(shop_bundle.path)
    with Store(url, namespace) as store:

        def train_while_another_publishes(*_):
            store.releases.publish(bundle)
            return bundle

        monkeypatch.setattr(demo, "_train", train_while_another_publishes)
        demo.demo(publish_to=url, namespace=namespace)
        assert len(store.releases.pointer().releases) == 1


def test_only_the_store_that_is_named_is_opened(new_store, shop_bundle, tmp_path):
    url, namespace = new_store("sqlite")
    with Store(url, namespace) as store:
        store.releases.publish(Bundle.open(shop_bundle.path))
    own = f"sqlite:///{tmp_path}/own.db"
    assert "live already" in kni("demo", "--publish-to", url, KNI_STORE=own).stdout
    assert "must be a URL" in refusal("demo", "--publish-to", "", KNI_STORE=own)
    assert not list(tmp_path.iterdir())

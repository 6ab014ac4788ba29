import tempfile
from contextlib import contextmanager

from kni.service.store_engine import engine_on
from kni.store.store import Store


@contextmanager
def engine_for(bundle, device="auto"):
    """An engine on a temporary store that holds this bundle and nothing else."""
    with (
        tempfile.TemporaryDirectory(prefix="kni-") as scratch,
        Store(f"sqlite:///{scratch}/store.db") as store,
    ):
        store.releases.publish(bundle)
        with engine_on(store, device) as engine:
            yield engine

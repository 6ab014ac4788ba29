"""The console handles keys, a server that is not ready, and changing releases."""

import shutil

import pytest
from playwright.sync_api import expect

from kni.store.bundle.folder import MANIFEST, Bundle
from kni.store.store import Store
from support.processes import kni_server

API_KEY = "clé-ключ-of-the-test"
READ_KEY = "read-key-of-the-test"
NOTE = "A <b>synthetic</b> shop."


@pytest.fixture
def store_url(tmp_path):
    return f"sqlite:///{tmp_path}/store.db"


@pytest.fixture
def server(store_url):
    """A server with keys and, so far, no release."""
    keys = {"KNI_API_KEY": API_KEY, "KNI_READ_KEY": READ_KEY}
    with kni_server("--store", store_url, "--device", "cpu", until="/healthz", **keys) as running:
        yield running


def publish(store_url, bundle, **options):
    with Store(store_url, "default") as store:
        return store.releases.publish(bundle, **options).id


def altered(bundle, folder, **fields):
    shutil.copytree(bundle.path, folder)
    (folder / MANIFEST).write_text(bundle.manifest.model_copy(update=fields).model_dump_json())
    return Bundle.open(folder)


def give_key(page, key):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def test_each_key_opens_what_it_should(page, store_url, shop_bundle):
    publish(store_url, shop_bundle)
    page.goto("/#user=u1")
    expect(page.get_by_label("API key")).to_be_focused()
    expect(page.get_by_role("alert")).to_be_hidden()
    give_key(page, "wrong")
    expect(page.get_by_role("alert")).to_have_text("The server refused that key.")

    give_key(page, READ_KEY)
    expect(page.locator(".ranked li")).to_have_count(10)
    expect(page.get_by_role("alert")).to_contain_text("the read key")
    expect(page.locator(".node.liked").first).to_be_visible()
    expect(page.locator(".heat-map tbody th")).to_have_text(["The whole history"])
    page.get_by_role("button", name="Like").first.click()
    expect(page.locator("#toast")).to_contain_text("the read key")

    page.get_by_role("button", name="Use another key").click()
    give_key(page, API_KEY)
    expect(page.get_by_role("list", name="History")).to_be_visible()
    page.reload()
    expect(page.get_by_role("list", name="History")).to_be_visible()
    assert page.context.storage_state() == {"cookies": [], "origins": []}

    page.get_by_role("button", name="Forget key").click()
    expect(page.get_by_label("API key")).to_be_visible()
    expect(page.locator(".history li")).to_have_count(0)


def test_the_page_follows_the_server_unasked(page, server, store_url, shop_bundle, tmp_path):
    page.goto("/")
    give_key(page, READ_KEY)
    expect(page.get_by_role("heading", name="Not ready")).to_be_visible()

    live_id = publish(store_url, altered(shop_bundle, tmp_path / "live", note=NOTE))
    unmeasured = altered(shop_bundle, tmp_path / "canary", metrics={})
    canary_id = publish(store_url, unmeasured, canary_percent=12.5)
    live, canary = (page.get_by_role("region", name=name) for name in ("Live release", "Canary"))
    expect(page.locator("#note")).to_have_text(NOTE)
    expect(canary).to_contain_text(f"{canary_id}12.5% of users")
    expect(canary).to_contain_text("Unmeasured")
    expect(live).to_contain_text(f"{live_id}87.5% of users")
    ndcgs = [f"{values['ndcg@10']:.3f}" for values in shop_bundle.manifest.metrics.values()]
    expect(live.locator("tbody td:first-of-type")).to_have_text(ndcgs)
    expect(page.locator(".ranked li")).to_have_count(10)

    server.process.terminate()
    expect(page.locator("#status")).to_have_text("No connection")
    expect(page.locator(".ranked")).to_be_visible()

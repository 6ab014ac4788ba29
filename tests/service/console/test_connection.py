"""The console handles keys, a server that is not ready, and changing releases."""

import shutil

import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from kni.store.bundle.folder import MANIFEST, Bundle
from kni.store.store import Store
from support.processes import eventually, kni_server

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
    expect(page.locator("#access")).to_have_text("Read key")
    expect(page.get_by_text("can neither read their history")).to_be_visible()
    expect(page.locator(".node.liked").first).to_be_visible()
    expect(page.locator(".heat-map tbody th")).to_have_text(["The whole history"])
    expect(page.get_by_role("button", name="Like")).to_have_count(0)
    expect(page.get_by_role("combobox", name="Find an item to like")).to_have_count(0)
    page.get_by_role("combobox", name="Find a user").fill("u2")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="User u2")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)

    page.get_by_role("button", name="Forget key").click()
    give_key(page, API_KEY)
    expect(page.locator("#access")).to_have_text("Full key")
    expect(page.get_by_role("button", name="Like")).to_have_count(10)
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


def test_context_and_the_experiment_s_result(page, server, store_url, ranker_bundle):
    publish(store_url, ranker_bundle)
    canary = publish(store_url, ranker_bundle, canary_percent=50, force=True)
    server.http.headers["Authorization"] = f"Bearer {READ_KEY}"
    eventually(lambda: server.http.get("/readyz").json().get("canary"))
    asked = {"requests": [{"user": f"u{number}", "k": 1} for number in range(200)]}
    lists = server.json("POST", "/recommend", json=asked)["results"]
    clicked = lists[:20] + [reply for reply in lists if reply["release"] == canary]
    events = [
        {"user": r["user"], "item": "i1", "event": "<b>", "request_id": r["request_id"]}
        for r in clicked
    ]
    full = {"Authorization": f"Bearer {API_KEY}".encode()}
    server.json("POST", "/events", json={"events": events}, headers=full)

    user = clicked[-1]["user"]
    page.goto(f"/#user={user}")
    give_key(page, READ_KEY)
    expect(page.locator(".made-by")).to_have_text(f"Made by the canary {canary}")
    page.get_by_role("radio", name="Context").check()
    page.get_by_role("combobox", name="Add context").fill("pho")
    with page.expect_response("**/recommend") as answer:
        page.get_by_role("option", name="device:phone").click()
    assert answer.value.request.post_data_json["requests"][0]["context"] == {"device": "phone"}
    with page.expect_request(lambda request: "context=device%3Aphone" in request.url):
        page.get_by_role("button", name="Why").nth(1).click()

    experiment = page.get_by_role("region", name="Experiment")
    eventually(lambda: server.json("GET", "/release")["canary"]["clicks"])
    assert server.json("GET", "/release")["comparison"] is None
    expect(experiment).to_be_hidden()
    page.get_by_role("button", name="Forget key").click()
    give_key(page, API_KEY)
    expect(experiment).to_contain_text("The canary is better")
    expect(experiment.locator("tbody th")).to_have_text(["any click", "<b>"])
    rates = server.json("GET", "/release", headers=full)["comparison"]["click_rate"]
    low, high = rates["lift_interval"]
    expect(experiment.locator("tbody tr").first.locator("td")).to_have_text(
        [f"{rates['live']:.2%}", "100.00%", f"{rates['lift']:+.1%}", f"{low:+.1%} to {high:+.1%}"]
    )
    # The console's own lists are in no count.
    metrics = text_string_to_metric_families(server.http.get("/metrics").text)
    [served] = (family.samples for family in metrics if family.name == "kni_recommendations")
    assert sum(sample.value for sample in served) == len(lists)

"""The lowest versions that pyproject.toml allows can serve.

uv keeps the downloads in its cache, so only the first run needs the network.
"""

import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import httpx
import pytest
from uv import find_uv_bin

from support.client import error, listed, put, score, send
from support.processes import kni_server

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def oldest_python(tmp_path_factory):
    """An interpreter that has this checkout and the oldest serving dependencies, and no more."""
    folder = tmp_path_factory.mktemp("floors")
    python = folder / "bin" / "python"
    # The CPU build of ONNX Runtime has the same versions, at a fifteenth of the size.
    requirements = subprocess.check_output(
        [sys.executable, "scripts/requirements.py", "--cpu-runtime"], cwd=ROOT
    )
    subprocess.run(
        [find_uv_bin(), "venv", "--quiet", "--python", sys.executable, folder], check=True
    )
    install = "pip install --resolution lowest-direct --only-binary :all: --requirements -"
    subprocess.run(
        [find_uv_bin(), *install.split(), "--python", python], input=requirements, check=True
    )
    [packages] = folder.glob("lib/*/site-packages")
    (packages / "kni").symlink_to(ROOT)
    (packages / "kni.dist-info").mkdir()
    (packages / "kni.dist-info" / "METADATA").write_text(f"Name: kni\nVersion: {version('kni')}\n")
    return python


def test_the_oldest_dependencies_serve_as_the_newest_do(oldest_python, new_store, shop_bundle):
    def visit(python, **env):
        url, namespace = new_store("redis")
        env |= {"KNI_STORE": url, "KNI_NAMESPACE": namespace, "KNI_API_KEY": "secret"}
        command = python, "-m", "kni", "serve"
        with kni_server(shop_bundle.path, "--device", "cpu", command=command, **env) as server:
            return list(exercise(server))

    # Only a large catalogue has an index, so this release would never load FAISS.
    subprocess.run([oldest_python, "-I", "-c", "import kni.service.search.ann"], check=True)
    oldest = visit(oldest_python, PYTHONPATH="", KNI_HOST="::", KNI_WORKERS="2")
    assert oldest == visit(sys.executable)


def exercise(server):
    """Use every kind of route, and yield what must not depend on the versions."""
    http = server.http
    error(http.get("/recommend/u1"), 401)
    upgrade = {"Connection": "Upgrade", "Upgrade": "h2c"}
    http.headers = httpx.Headers({"Authorization": "Bearer secret"} | upgrade)
    yield listed(server, "u1", filter="category:Coffee", exclude=["p1", "p2"])
    yield [round(value, 2) for value in score(server, "u1", ["p1", 7])["scores"]]
    yield len(score(server, "u1", ["p" * 100] * 5000)["scores"])
    results = server.json("POST", "/recommend", json={"requests": [{"k": 200}] * 20})["results"]
    yield [len(result["items"]) for result in results]
    yield [entry["item"] for entry in server.json("GET", "/similar/p1?k=3")["items"]]
    yield server.json("GET", "/explain?user=u1&item=p1")["rows"]
    yield put(server, "a/new item", title="New", attributes={"price": 5, "brand": ["Acme"]})
    yield server.json("GET", "/items/a%2Fnew item")
    yield send(server, {"user": "newcomer", "item": "a/new item", "id": 1, "timestamp": 1e9})
    yield server.json("GET", "/users/newcomer")
    yield server.json("DELETE", "/users/newcomer")
    yield server.json("GET", "/users?q=u59")
    yield server.json("GET", "/release")["live"]["counts"]
    yield error(http.get("/similar/p1?kk=1"))["field"]
    yield error(http.post("/events", json={"events": [{"user": "u1"}]}))["field"]
    yield error(http.post("/score", content=b"{", headers={"Content-Type": "application/json"}))
    yield sorted(server.json("GET", "/openapi.json")["paths"])
    for page in ("/", "/docs", "/console/swagger-ui/swagger-ui-bundle.js", "/metrics"):
        assert http.get(page).status_code == 200
    assert "Traceback" not in server.log.read_text()

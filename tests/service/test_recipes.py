"""Runs the examples in docs/recipes.md and docs/python.md, as they stand on those pages."""

import asyncio
import json
import re
import shlex
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from kni import AsyncClient
from support.client import items_of
from support.processes import KNI, environment
from support.training import read_csv

DOCS = Path(__file__).parents[2] / "docs"
SOLD_OUT = "p2"
COMMANDS = f"""
kni() {{ {shlex.join(KNI)} "$@" >&2; }}
curl() {{ command curl -sSf --noproxy "*" "$@"; }}
"""


def examples(page, language):
    """The blocks of code under each heading."""
    sections = re.split(r"^## (.*)$", (DOCS / page).read_text(encoding="utf-8"), flags=re.M)[1:]
    blocks = (re.findall(rf"```{language}\n(.*?)```", text, re.S) for text in sections[1::2])
    return {heading: own for heading, own in zip(sections[::2], blocks, strict=True) if own}


@pytest.fixture(scope="module")
def server(serve_shop):
    with serve_shop("sqlite") as running:
        yield running


def test_the_recipes_do_what_the_page_says(server, products, clicked, tmp_path):
    def run(block):
        script = f"{COMMANDS}\n{block.replace('localhost:8000', server.url)}"
        output = subprocess.check_output(
            ["bash", "-ec", script], cwd=tmp_path, env=environment(**server.env)
        )
        reply = json.loads(output or "{}")
        return reply.get("results", [reply])[0]

    def most_of_a_category(items):
        return max(Counter(products[item]["category"] for item in items).values())

    replies = {name: list(map(run, own)) for name, own in examples("recipes.md", "sh").items()}
    assert replies["Stock"] == [{"changed": 1}]
    [home] = map(items_of, replies["Home page"])
    assert (home[0], len(home), most_of_a_category(home)) == ("p100", 8, 2)
    similar, together = map(items_of, replies["Product page"])
    assert [len({*own} - {"p1", SOLD_OUT}) for own in (similar, together)] == [4, 4]
    [additions] = map(items_of, replies["Cart"])
    assert [float(products[item]["price"]) <= 30 for item in additions] == [True] * 3
    [again] = map(items_of, replies["Buy again"])
    assert set() < set(again) <= clicked["u1"]
    ad, impression = replies["Ad slot"]
    assert (items_of(ad) in (["p40"], ["p80"], ["p120"]), impression["accepted"]) == (True, 1)
    assert replies["Logging in"][1]["moved"] == 1
    assert server.json("GET", "/users/u1")["items"][0]["item"] == "p200"
    weekly = read_csv(tmp_path / "weekly.csv")
    for user in "u1", "u2", "u3":
        own = [row["item"] for row in weekly if row["user"] == user]
        assert (len({*own} - {SOLD_OUT}), most_of_a_category(own)) == (6, 2)
    assert len({row["user"] for row in read_csv(tmp_path / "launch.csv")}) == 50


def test_the_python_examples_run(server, shop, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("orders.csv").write_text("".join(shop.clicks.read_text().splitlines(True)[:600]))
    shutil.copy(shop.items, "products.csv")
    names = {}
    for blocks in examples("python.md", "python").values():
        exec("\n".join(blocks).replace("http://localhost:8000", server.url), names)
    assert server.json("GET", "/users/u1")["items"][0]["item"] == names["best"][0].item
    assert len(capsys.readouterr().out.splitlines()) == 5 + 2

    async def home_page():
        async with AsyncClient(server.url) as client:
            return await names["home_page"](client, "u1")

    assert len(asyncio.run(home_page())) == 10

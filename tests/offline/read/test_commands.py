import json
import subprocess
import sys
from dataclasses import fields

import pytest
import typer
from typer.testing import CliRunner

from kni.cli.inspect import inspect
from kni.cli.prepare import prepare
from kni.offline.read import ReadOptions


@pytest.fixture
def run():
    app = typer.Typer()
    app.command()(inspect)
    app.command()(prepare)

    def run(line):
        return CliRunner().invoke(app, line, catch_exceptions=False, env={"COLUMNS": "200"}).output

    return run


def test_flags_reach_the_reader(run, write):
    write("log.csv", "who,item,event,date\nu,a,buy,01/03/2026\nu,b,ad,02/03/2026\n")
    flags = "--user-column who --date-order day-first --event-labels 'buy=1, *=skip'"
    assert json.loads(run(f"inspect log.csv --json {flags}")) == {
        "users": 1,
        "items": 1,
        "pairs": 1,
        "positives": 1,
        "guest_rows": 0,
        "first_time": "2026-03-01T00:00:00Z",
        "last_time": "2026-03-01T00:00:00Z",
        "types": {"buy": 1},
        "baskets": 0,
        "returns": 0,
    }
    assert "log.csv: 1 row (skipped: 1 of a skipped event type)" in run(f"inspect log.csv {flags}")


def test_context_and_users_reach_the_reader(run, write, refusal):
    write("log.csv", "user,item,page,slot\nu,a,home,1\n")
    write("users.csv", "user,age\nu,30\nv,40\n")
    text = run("inspect log.csv --context 'slot, page' --users users.csv")
    assert "Context 'page': categorical, 1 value" in text
    assert "User attribute 'age': numeric" in text
    assert "names no column" in refusal(run, "inspect log.csv --context ,")


def test_a_bad_mapping_is_refused(run, refusal):
    assert "cannot use 'buy=yes'" in refusal(run, "inspect log.csv --event-labels buy=yes")


def test_every_option_has_a_flag(run):
    text = run("inspect --help")
    names = {option.name for option in fields(ReadOptions)} - {"context_optional"}
    assert all(name.replace("_", "-") in text for name in names)


def test_prepare_writes_three_files(run, write, tmp_path):
    write("log.csv", "".join(f"u{n % 2},i{n}\n" for n in range(50)))
    assert "Wrote 60 rows to" in run("prepare log.csv --out splits --seed 3")
    assert (tmp_path / "splits" / "test.csv").read_text().startswith("user,item,label\n")


def test_the_commands_import_nothing_heavy():
    code = "import sys, kni.cli.inspect, kni.cli.prepare; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"duckdb", "numpy"} & set(modules)

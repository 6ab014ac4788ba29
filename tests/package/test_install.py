"""kni works once installed away from the checkout, from a wheel and from a git URL."""

import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from support.client import recommend
from support.processes import eventually, kni_server

ROOT = Path(__file__).parents[2]
PACKAGES = ("cli", "common", "model", "offline", "service", "store")


def run(*command, cwd=None):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the working tree, without what git ignores."""
    folder = tmp_path_factory.mktemp("source")
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "All", "--no-gpg-sign"]):
        run(*git, *step, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, source)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file_of_the_packages_and_no_other(source, wheel):
    files = (file for package in PACKAGES for file in (source / package).rglob("*"))
    expected = {file.relative_to(source).as_posix() for file in files if file.is_file()}
    held = {name[4:] for name in zipfile.ZipFile(wheel).namelist() if name.startswith("kni/")}
    assert held == expected | {"__init__.py", "__main__.py", "py.typed"}


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_runs_from_an_install(origin, source, wheel, tmp_path):
    home = tmp_path / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", home)
    python = home / "bin" / "python"
    # Libraries are borrowed. The editable kni is not: its hook is a .pth file, which this skips.
    site = run(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))").strip()
    Path(site, "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    wanted = wheel if origin == "wheel" else f"git+{source.as_uri()}"
    options = ["--no-deps", "--no-build-isolation", "--ignore-installed", "--no-cache-dir"]
    run(python, "-m", "pip", "install", *options, wanted, cwd=tmp_path)
    assert run(python, "-c", "import kni; print(kni.__file__)", cwd=tmp_path).startswith(site)

    with kni_server(command=[home / "bin" / "kni", "demo"]) as server:
        reply = recommend(server, "u1")
        assert (reply["source"], len(reply["items"])) == ("personal", 10)
        assert server.http.get("/").headers["content-type"].startswith("text/html")
        eventually(lambda: f"curl '{server.url}/recommend/u1?k=5'" in server.log.read_text())
        assert "synthetic" in server.log.read_text()

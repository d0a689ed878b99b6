"""What imports what, and LEAP as someone installs it who has no clone."""

import ast
import json
import os
import runpy
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from itertools import combinations
from pathlib import Path

import pandas as pd
from fake_endpoint import FakeEndpoint
from packaging.requirements import Requirement

from leap_paper.datasets.tickets import tickets

ROOT = Path(__file__).parents[2]
PACKAGES = {
    "leap_core": ROOT,
    "leap_app": ROOT,
    "leap_paper": ROOT / "book" / "src",
    "proofs": ROOT,
}
EXTRAS = {"IPython", "distributed", "myst_nb", "papermill", "sacrebleu", "seaborn"}


def imported(nodes):
    """The top-level packages that these statements import."""
    names = [each.name for node in nodes if isinstance(node, ast.Import) for each in node.names]
    names += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    return {name.partition(".")[0] for name in names}


def importers(package, of):
    paths = (PACKAGES[package] / package).rglob("*.py")
    trees = {path: ast.parse(path.read_text()) for path in paths}
    return [path.name for path, tree in trees.items() if of in imported(list(ast.walk(tree)))]


def test_imports_run_one_way():
    """The front door alone leads the other way, and only when one of its names is used."""
    backwards = {(low, high): importers(low, of=high) for low, high in combinations(PACKAGES, 2)}
    assert {pair: names for pair, names in backwards.items() if names} == {
        ("leap_core", "leap_app"): ["__init__.py"]
    }


def test_the_core_parses_no_argument_or_table_and_speaks_no_http():
    assert not [n for n in ("typer", "openai", "pandas", "csv") if importers("leap_core", of=n)]


def test_typer_is_new_enough_for_current_click():
    """With click 8.5, typer 0.15 crashes in --help, and 0.16 and 0.17 skip required options."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = {each.name: each.specifier for each in map(Requirement, project["dependencies"])}
    assert "0.17.5" not in declared["typer"] and "0.18.0" in declared["typer"]


def test_the_speed_chapter_imports_without_the_resource_module(monkeypatch):
    """Windows lacks it, and `leap verify` and `leap bench` import this chapter."""
    import leap_paper.chapters.speed.suite  # noqa: F401  (so that only our own code runs again)

    monkeypatch.setitem(sys.modules, "resource", None)
    for path in (PACKAGES["leap_paper"] / "leap_paper/chapters/speed").glob("*.py"):
        assert runpy.run_path(path)


def test_no_module_opens_with_an_import_that_windows_lacks():
    posix_only = {"resource", "fcntl", "pwd", "grp", "termios"}
    paths = [path for name, parent in PACKAGES.items() for path in (parent / name).rglob("*.py")]
    assert not [path for path in paths if posix_only & imported(ast.parse(path.read_text()).body)]


def committed_copy(folder):
    """A repository of the files as they are now, whether or not this checkout is one."""
    for name in ("leap_core", "leap_app", "book/src", "proofs"):
        shutil.copytree(ROOT / name, folder / name)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]):
        subprocess.run([*git, *step], cwd=folder, capture_output=True, check=True)
    return f"git+{folder.as_uri()}"


def test_installed_from_a_git_url_it_tunes_predicts_and_checks_the_proofs(tmp_path, tiny):
    """pip builds the wheel from the URL, so this holds the wheel too."""

    def run(*command):
        """What it prints, and the packages that it loads."""
        environment = os.environ | {
            "PYTHONPATH": str(ROOT / "tests" / "startup"),
            "PYTHONPROFILEIMPORTTIME": "1",
        }
        done = subprocess.run(
            list(map(str, command)), cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr[-3000:]
        modules = [line.rpartition("|")[2].strip() for line in done.stderr.splitlines()]
        return done.stdout, {module.partition(".")[0] for module in modules}

    venv.create(tmp_path / "env", symlinks=True)
    python = tmp_path / "env" / "bin" / "python"
    # The dependencies are borrowed. A folder named in a .pth file has its own .pth files ignored,
    # so the editable install of the checkout stays out of sight.
    packages = next((tmp_path / "env" / "lib").glob("python*/site-packages"))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib") + os.linesep)
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--no-compile"]
    url = committed_copy(tmp_path / "source")
    run(python, "-m", "pip", "install", "--ignore-installed", *offline, url)
    for name, parent in PACKAGES.items():
        ours, theirs = (
            {path.relative_to(root) for path in (root / name).rglob("*.py")}
            for root in (parent, packages)
        )
        assert ours == theirs

    printed, loaded = run(python, "-c", "import leap_core; print(leap_core.__file__)")
    assert str(packages) in printed and not loaded & {"leap_paper", "proofs"}

    pd.DataFrame(tickets(60)).to_csv(tmp_path / "rows.csv", index=False)
    pd.DataFrame({"text": ["first é", "second", "first é"]}).to_excel(tmp_path / "new.xlsx")
    leap = python.with_name("leap")
    with FakeEndpoint(lambda p: "late delivery" if "first é" in p else "double charge") as server:
        printed, loaded = run(
            *[leap, "tune", "rows.csv", "--input", "text", "--label", "topic"],
            *["--out", "out", "--hints", "written", "--edge", tiny(), "--budget", 60],
            *["--cloud", server.model, "--base-url", server.url],
        )
        everything = ["--base-url", server.url, "--cloud-share", 1]
        predicted, _ = run(leap, "predict", "out", "new.xlsx", *everything)
    answers = [json.loads(line)["answer"] for line in predicted.splitlines()]
    assert answers == ["late delivery", "double charge", "late delivery"]
    assert "TF-IDF" in printed and "leap_core" in loaded
    assert not loaded & {"leap_paper", "proofs", *EXTRAS}

    assert "reproduce" in run(leap, "--help")[0]
    printed, loaded = run(python, "-m", "proofs", "--json", "--chapter", "examples")
    assert json.loads(printed) and "proofs" in loaded and not loaded & EXTRAS

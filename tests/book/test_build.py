"""The strict build, with no model, data set or network, and its pages in a real browser."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from leap_paper.datasets.catalogue import DATASETS
from leap_paper.report.display import NO_COMMENTARY

ROOT = Path(__file__).parents[2]
FAULTS = Path(__file__).with_name("page_faults.js").read_text()
PHONE, DESK = {"width": 390, "height": 800}, {"width": 1280, "height": 800}
BROWSER = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)


@pytest.fixture(scope="module")
def site(tmp_path_factory, offline):
    out, empty = tmp_path_factory.mktemp("book"), tmp_path_factory.mktemp("empty")
    builder = Path(sys.executable).with_name("jupyter-book")
    command = [builder, "build", "book/", "-W", "--keep-going", "--path-output", out]
    environment = offline | dict.fromkeys(("LEAP_CACHE_DIR", "LEAP_RUNS_DIR"), str(empty))
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    assert not [*empty.iterdir(), *Path(offline["HF_HOME"]).iterdir()]
    return out / "_build" / "html"


def pages(site):
    sources = [
        *ROOT.glob("book/*.md"),
        *ROOT.glob("book/*.ipynb"),
        *ROOT.glob("book/proofs/*.ipynb"),
    ]
    return [site / source.relative_to(ROOT / "book").with_suffix(".html") for source in sources]


def test_every_source_has_a_page(site):
    assert [page for page in pages(site) if not page.exists()] == []
    assert len(pages(site)) <= 26


def test_the_commentary_was_written_for_the_committed_records(site):
    """If it fails, check that page's commentary against its tables, and give it the new mark."""
    notes = {page.name: re.findall(f"{NO_COMMENTARY}.*", page.read_text()) for page in pages(site)}
    assert {name: found for name, found in notes.items() if found} == {}


def test_each_data_set_has_an_anchor_and_its_command(site):
    for name, data in DATASETS.items():
        page = (site / f"{data.experiment.replace('nlu', 'understanding')}.html").read_text()
        anchor = re.sub("[^a-z0-9]", "-", data.title.lower())
        section = page.partition(f' id="{anchor}">')[2].partition("<table")[0]
        assert f"-p dataset {name} -p seeds " in re.sub("<.*?>", "", section)


@pytest.fixture(scope="module")
def tab():
    if not BROWSER:
        pytest.skip("needs Chromium")
    remote = []

    def refuse(route):
        remote.append(route.request.url)
        route.abort()

    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=BROWSER).new_page()
        tab.route(lambda url: url.startswith("http"), refuse)
        yield tab
    assert not remote


def visit(tab, page):
    tab.set_viewport_size(PHONE)
    tab.goto(page.as_uri())
    tab.wait_for_function("document.documentElement.dataset.fitted")


def test_every_page_reads_on_a_phone_and_in_the_dark(site, tab):
    faults, formulas, figures = [], 0, 0
    tab.on("pageerror", lambda error: faults.append(f"{tab.url}: {error}"))
    for page in pages(site):
        visit(tab, page)
        formulas += tab.locator("div.math mjx-container").count()
        figures += tab.locator(".cell_output img").count()
        faults += [f"{page.stem}, phone: {fault}" for fault in tab.evaluate(FAULTS)]
        tab.set_viewport_size(DESK)
        tab.evaluate("document.documentElement.dataset.theme = 'dark'")
        faults += [f"{page.stem}, desk: {fault}" for fault in tab.evaluate(FAULTS)]
    assert not faults, "\n".join(faults)
    assert formulas and figures


@pytest.mark.parametrize(
    ("query", "target"),
    [
        ("privacy", "privacy.html"),
        ("Excel", "files.html"),
        ("Eq. 24", "proofs/verdicts.html#eq-24"),
        ("Table 1", "decomposition.html#table-1"),
        ("Table 2", "tools.html#table-2"),
        ("Table 4", "dialogue.html#table-4"),
        ("Table 6", "understanding.html#table-6"),
        ("Figure 2", "routing.html#figure-2"),
    ],
)
def test_search_leads_to_the_right_place(site, tab, query, target):
    tab.goto(f"{(site / 'search.html').as_uri()}?q={query}")
    assert tab.locator("ul.search a").first.get_attribute("href").startswith(target)


def test_the_browser_sees_each_fault(site, tab):
    visit(tab, site / "method.html")
    tab.add_style_tag(
        content="""
        div.math mjx-math { min-width: 500px }
        article p { min-width: 500px }
        article td, article th { position: static !important }
        article img { max-width: 150px !important }
        article table { min-width: 500px }
        .scroll-notice { display: none }
        """
    )
    faults = " ".join(tab.evaluate(FAULTS))
    expected = (
        "clipped maths",
        "overflow",
        "row names scroll away",
        "hidden columns",
        "small text",
    )
    for fault in expected:
        assert fault in faults

"""The strict build, with no model, data set or network, and its pages in a real browser."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parents[2]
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


@pytest.mark.skipif(not BROWSER, reason="needs Chromium")
def test_maths_and_captioned_images_render_offline(site):
    remote, formulas, figures = [], 0, 0

    def refuse(route):
        remote.append(route.request.url)
        route.abort()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER)
        tab = browser.new_page(viewport={"width": 390, "height": 800})
        tab.route(lambda url: url.startswith("http"), refuse)
        for page in pages(site):
            tab.goto(page.as_uri())
            if count := tab.locator(".math").count():
                tab.wait_for_function("!document.querySelector('.math:not(:has(mjx-container))')")
                formulas += count
            assert tab.locator("mjx-merror").count() == 0, page.name
            assert tab.evaluate("[...document.images].every(image => image.naturalWidth)"), (
                page.name
            )
            drawn = tab.locator(".cell_output img").count()
            figures += drawn
            assert tab.locator(".cell_output figure:has(img):has(figcaption)").count() == drawn
            assert tab.evaluate("document.documentElement.scrollWidth") <= 390, page.name
    assert formulas and figures and not remote

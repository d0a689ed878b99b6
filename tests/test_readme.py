import re
from pathlib import Path
from statistics import fmean

from leap_paper.chapters.paper_map import verdict_table
from leap_paper.chapters.strong import taught
from leap_paper.chapters.zocp import tables as solver_tables
from leap_paper.records.store import book_records, committed_records

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text()


def test_its_verdicts_are_the_committed_ones():
    table = verdict_table(book_records(), "book/")
    assert f"\n\n{table}\n\n" in README, f"Put this table in the README:\n{table}"


def test_its_other_figures_are_the_committed_ones():
    piles = committed_records(["teaching"])
    isear = taught.by_pile(piles)["isear"]
    run, cloud = taught.run_at(isear), taught.percent(each["cloud"] for each in isear)
    black_boxes = [r for r in committed_records(["zocp"]) if "black_box" in r.settings]
    said = [
        taught.finding(piles),
        f"LEAP scores {taught.percent(run['pile'])} in {fmean(run['calls']):,.0f} calls",
        f"its cloud {cloud} in {isear[0]['rows'][1]:,}.",
        solver_tables.black_box_finding(black_boxes),
    ]
    assert all(said) and [each for each in said if each not in README] == []


def test_its_figure_is_drawn_from_the_committed_records():
    mark = taught.mark(committed_records(["teaching"]))
    assert mark in (ROOT / "book/_static/teaching.svg").read_text(), "run taught.save_figure"


def test_its_links_lead_to_files():
    targets = re.findall(r"\]\(([^)#]+)", README)
    assert targets and [target for target in targets if not (ROOT / target).exists()] == []

import re
from pathlib import Path

from leap_paper.chapters.benchmark import figures, findings
from leap_paper.chapters.paper_map import verdict_table
from leap_paper.chapters.zocp import tables as solver_tables
from leap_paper.records.store import book_records, committed_records

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text()


def test_its_verdicts_are_the_committed_ones():
    table = verdict_table(book_records(), "book/")
    assert f"\n\n{table}\n\n" in README, f"Put this table in the README:\n{table}"


def test_its_other_figures_are_the_committed_ones():
    benchmark = committed_records(["benchmark"])
    black_boxes = [r for r in committed_records(["zocp"]) if "black_box" in r.settings]
    sentences = [
        findings.overall(benchmark),
        findings.worst_set(benchmark),
        findings.banking77(benchmark),
        solver_tables.black_box_finding(black_boxes),
    ]
    assert all(sentences)
    assert [sentence for sentence in sentences if sentence not in README] == []


def test_its_figure_is_drawn_from_the_committed_records():
    fingerprint = figures.fingerprint(committed_records(["benchmark"]))
    drawing = (ROOT / "book/_static/banking77.svg").read_text()
    assert fingerprint in drawing, "Run figures.save_readme_figure."


def test_its_links_lead_to_files():
    targets = re.findall(r"\]\(([^)#]+)", README)
    assert targets and [target for target in targets if not (ROOT / target).exists()] == []

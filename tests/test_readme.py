import re
from pathlib import Path

from leap_paper.chapters.selected.tables import headline, of_the_book
from leap_paper.records.store import committed_records

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text()


def test_its_scores_are_the_committed_ones():
    recorded = headline(
        record
        for record in of_the_book(committed_records(["selected"]))
        if record.settings["rows_a_label"] in (None, 3)
    )
    table = re.search(r"^\| Set \|.*?\n\n", README, re.MULTILINE | re.DOTALL)[0]
    header, _, *lines = (
        re.findall(r"\| ([^|]*?) (?=\|)", line) for line in table.splitlines()[:-1]
    )
    assert [name.lower() for name in header] == list(recorded.columns)
    assert lines == recorded.to_numpy().tolist()


def test_its_links_lead_to_files():
    targets = re.findall(r"\]\(([^)#]+)", README)
    assert targets and [target for target in targets if not (ROOT / target).exists()] == []

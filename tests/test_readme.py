import re
from pathlib import Path

from leap_paper.chapters.selected.tables import headline, of_the_book
from leap_paper.chapters.strong.tables import recorded
from leap_paper.records.store import committed_records

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text()


def test_its_scores_are_the_committed_ones():
    found = headline(
        record
        for record in of_the_book(committed_records(["selected"]))
        if record.settings["rows_a_label"] in (None, 3)
    )
    table = re.search(r"^\| Set \|.*?\n\n", README, re.MULTILINE | re.DOTALL)[0]
    header, _, *lines = (
        re.findall(r"\| ([^|]*?) (?=\|)", line) for line in table.splitlines()[:-1]
    )
    assert [name.lower() for name in header] == list(found.columns)
    assert lines == found.to_numpy().tolist()


def test_its_scores_with_a_strong_cloud_are_the_committed_ones():
    banking, isear = recorded(committed_records(["strong"])).to_dict("records")
    said = [
        "LEAP scores {LEAP} with {calls for 100 rows} calls".format_map(banking),
        "GPT-4 alone scores {cloud alone}, and LEAP's local half {edge alone}.".format_map(banking),
        "it scores {LEAP} and stays below its cloud's {cloud alone}.".format_map(isear),
    ]
    assert [each for each in said if each not in README] == []


def test_its_links_lead_to_files():
    targets = re.findall(r"\]\(([^)#]+)", README)
    assert targets and [target for target in targets if not (ROOT / target).exists()] == []

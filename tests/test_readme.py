import re
from pathlib import Path

from leap_paper.records.store import committed_dir, records_in
from leap_paper.report.across_sets import sets

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text()


def test_its_scores_are_the_committed_ones():
    main = [r for r in records_in(committed_dir()) if r.settings.get("variant") == "main"]
    recorded = sets([record for record in main if record.experiment in ("nlu", "tools")])
    table = re.search(r"^\| Set \|.*?\n\n", README, re.MULTILINE | re.DOTALL)[0]
    header, _, *lines = (
        re.findall(r"\| `?([^|`]*?)`? (?=\|)", line) for line in table.splitlines()[:-1]
    )
    assert {line[0] for line in lines} == set(recorded)
    for title, _, seeds, *cells in lines:
        own = recorded[title]
        assert int(seeds) == len(own["sandwich"].records)
        assert cells == [f"{own[m].score:.1f}" if m in own else "–" for m in header[3:]]


def test_its_links_lead_to_files():
    targets = re.findall(r"\]\(([^)#]+)", README)
    assert targets and [target for target in targets if not (ROOT / target).exists()] == []

import re
from pathlib import Path

from leap_core.experiments.store import committed_dir, records_in

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text()


def test_its_scores_are_the_committed_ones():
    recorded = {
        (r.settings["method"], r.settings["dataset"]): r.results["metrics"]["accuracy"]
        for r in records_in(committed_dir())
        if r.settings.get("variant") == "main"
    }
    lines = re.findall(r"^\| `([\w-]+)`:[^|]*\|([^|]*)\|([^|]*)\|$", README, re.MULTILINE)
    printed = {
        (method, dataset): cell.strip()
        for method, *cells in lines
        for dataset, cell in zip(("sst2", "float_comparison"), cells, strict=True)
        if cell.strip()
    }
    assert printed and printed == {key: f"{100 * recorded[key]:.1f}" for key in printed}


def test_its_links_lead_to_files():
    targets = re.findall(r"\]\(([^)#]+)", README)
    assert targets and [target for target in targets if not (ROOT / target).exists()] == []

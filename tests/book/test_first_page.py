from dataclasses import replace

from leap_paper.chapters.paper_map import ITEMS, main_records, verdict_table
from leap_paper.records import store
from leap_paper.records.record import Record
from leap_paper.records.spending import core_minutes
from proofs.overview import equation_lines, spans


def record(dataset, seed, variant="main", method="sandwich"):
    settings = {"dataset": dataset, "seed": seed, "variant": variant, "method": method}
    return Record("nlu", 1, settings, {}, {}, {"seconds": 600})


def test_the_map_counts_only_what_its_chapter_shows():
    shown = [record("sst2", 0), record("sst2", 1)]
    others = [record("wic", 0, "other"), replace(record("mrpc", 0), experiment="tools")]
    assert main_records(shown + others, "nlu") == shown


def test_the_map_gives_no_verdict_without_records():
    rows = verdict_table(store.committed_records(["dialogue_table"])).splitlines()[2:]
    assert [row.partition("]")[0] for row in rows if "not run" not in row] == ["| [Table 4"]
    assert len(rows) == len(ITEMS)


def test_a_run_that_the_ledger_served_is_not_shown_as_free():
    results = {"usage": {"prompt_tokens": 90_000}, "seconds_by_part": {}}
    served = replace(
        record("sst2", 0), results=results, provenance={"seconds": 0, "cpu_seconds": 0}
    )
    assert core_minutes(served) == 5


def test_every_equation_is_on_the_map_once_under_its_worst_verdict():
    verdicts = [
        (number, verdict)
        for line in equation_lines()
        for verdict, listed in (part.split(": ") for part in line[4].split("; "))
        for ends in (span.split("–") for span in listed.split(", "))
        for number in range(int(ends[0]), int(ends[-1]) + 1)
    ]
    assert sorted(number for number, _ in verdicts) == [*range(1, 17), *range(18, 45)]
    assert (43, "false") in verdicts  # its other finding holds


def test_spans():
    assert spans([22, 18, 20, 21, 30, 31]) == "18, 20–22, 30–31"

"""The table of verdicts on the first page and in the README, and how to rerun each of its rows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from leap_paper.chapters import claims, edge_sizes
from leap_paper.chapters.reply_tables import gpt4_report
from leap_paper.chapters.routing import recorded
from leap_paper.chapters.routing.experiment import DELAY_MS
from leap_paper.chapters.routing.sweep import Sweep
from leap_paper.chapters.understanding import written
from leap_paper.records.record import Record
from leap_paper.records.spending import core_minutes
from leap_paper.report.scores import by_method

_VERDICT_HEADER = ("In the paper", "The claim", "Our verdict", "Effect (95% interval)")
_RERUN_HEADER = ("In the paper", "Command", "Time on one core")


@dataclass(frozen=True)
class Item:
    """A table, figure or statement of the paper that we test."""

    title: str
    page: str  # relative to the book, with the anchor of the section that has the verdict
    experiment: str  # the folder of its records
    judge: Callable[[Sequence[Record]], list[claims.Claim]]
    judged_with: tuple[str, ...] = ()  # further experiments that the verdict needs
    other_experiments: tuple[str, ...] = ()  # on the same page, and so in the time to rerun it

    @property
    def chapter(self) -> str:
        """The name by which `leap reproduce` knows the page."""
        return self.page.partition(".ipynb")[0]

    def records(self, all_records: Sequence[Record]) -> list[Record]:
        """The records that the verdict rests on."""
        if self.experiment == "nlu":  # the two sizes of edge model are two variants
            return [
                record
                for record in all_records
                if record.experiment == "nlu" and edge_sizes.is_compared(record)
            ]
        experiments = (self.experiment, *self.judged_with)
        return [record for name in experiments for record in main_records(all_records, name)]


def main_records(records: Sequence[Record], experiment: str) -> list[Record]:
    """The experiment's records with the default settings, which its own chapter shows."""
    return [
        record
        for record in records
        if (record.experiment, record.settings.get("variant")) == (experiment, "main")
    ]


def sweep_of(routing: Sequence[Record]) -> Sweep:
    results = by_method(routing)
    return Sweep(results["router"].records, results["latency"].records[0], DELAY_MS / 1000)


def _routing_claims(records: Sequence[Record]) -> list[claims.Claim]:
    timed = main_records(records, "routing")
    return claims.routing(recorded.sweeps_of(records), sweep_of(timed) if timed else None)


ITEMS = (
    Item(
        "Table 1",
        "decomposition.ipynb#table-1-decomposition",
        "decomposition",
        claims.decomposition,
        other_experiments=("step_size",),
    ),
    Item("Table 2", "tools.ipynb#table-2-tool-use", "notes", claims.tool_use),
    Item("Table 3", "tools.ipynb#table-3-latency", "standalone", claims.latency),
    Item(
        "Table 4",
        "dialogue.ipynb#table-4-dialogue",
        "dialogue_table",
        claims.dialogue,
        other_experiments=("dialogue",),
    ),
    Item(
        "Table 5, written hints",
        "understanding.ipynb#table-5-understanding",
        "understanding",
        lambda records: claims.understanding(written.over_the_baselines(records)),
    ),
    Item(
        "Table 5, recorded GPT-4",
        "gpt4.ipynb#against-a-fixed-prompt-table-5",
        "gpt4",
        claims.understanding_with_gpt4,
    ),
    Item(
        "Table 6, written hints",
        "understanding.ipynb#table-6-ablation",
        "understanding",
        lambda records: claims.ablation(written.with_its_ablations(records)),
    ),
    Item(
        "Table 6, recorded GPT-4",
        "gpt4.ipynb#against-its-parts-table-6",
        "gpt4",
        claims.ablation_with_gpt4,
    ),
    Item(
        "Model size, written hints",
        "understanding.ipynb#a-larger-edge-model",
        "nlu",
        lambda records: [claims.edge_size(edge_sizes.gains(records))],
    ),
    Item(
        "Model size, recorded GPT-4",
        "gpt4.ipynb#a-larger-edge-model",
        "gpt4_larger_edge",
        lambda records: [claims.edge_size(gpt4_report.size_gains(records))],
        judged_with=("gpt4",),
    ),
    Item(
        "Figure 2",
        "routing.ipynb#figure-2-routing",
        "routing",
        _routing_claims,
        judged_with=("benchmark", "routing_seeds"),
    ),
    Item("Eq. 44", "proofs/rank.ipynb", "rank", claims.rate),
)


def verdict_table(records: Sequence[Record], book: str = "") -> str:
    """A Markdown table with one row for each claim. Its links start with the path `book`."""
    rows = []
    for item in ITEMS:
        link = f"[{item.title}]({book}{item.page})"
        item_records = item.records(records)
        if not item_records:
            rows.append((link, "–", "not run", "–"))
            continue
        for claim in item.judge(item_records):
            sentence = claim.gist[0].upper() + claim.gist[1:]
            rows.append((link, sentence, f"**{claim.verdict}**", claim.effect or "–"))
    return as_markdown(_VERDICT_HEADER, rows)


def rerun_table(records: Sequence[Record]) -> str:
    """A Markdown table with the command and the run time of each chapter that has a verdict."""
    rows = []
    for chapter in dict.fromkeys(item.chapter for item in ITEMS):
        items = [item for item in ITEMS if item.chapter == chapter]
        experiments = set()
        for item in items:
            experiments |= {item.experiment, *item.judged_with, *item.other_experiments}
        chapter_records = [record for record in records if record.experiment in experiments]
        titles = "; ".join(item.title for item in items)
        rows.append((titles, f"`leap reproduce {chapter}`", core_time(chapter_records)))
    return as_markdown(_RERUN_HEADER, rows)


def core_time(records: Sequence[Record]) -> str:
    """The estimated time to make the records again on one core."""
    minutes = sum(map(core_minutes, records))
    return f"{minutes / 60:.1f} h" if minutes >= 60 else f"{minutes:.0f} min"


def as_markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rule = ["---"] * len(header)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))

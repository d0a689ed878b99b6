"""The first page's map: where each table and figure of the paper is rerun, and with what result."""

from collections.abc import Callable, Iterable, Sequence

from leap_paper.chapters import claims, standalone
from leap_paper.chapters.routing.experiment import DELAY_MS
from leap_paper.chapters.routing.sweep import Sweep
from leap_paper.chapters.understanding import written
from leap_paper.chapters.understanding.experiment import LOCAL, WRITTEN
from leap_paper.records.record import Record
from leap_paper.records.spending import core_minutes
from leap_paper.report import wording
from leap_paper.report.scores import by_dataset, by_method

HEAD = ("In the paper", "Its claim, at our scale", "Command", "Run time")
_Judge = Callable[[Sequence[Record]], list[claims.Claim]]
_CHAPTER_OF = {standalone.EXPERIMENT: "tools"}


def main_records(records: Sequence[Record], experiment: str) -> list[Record]:
    """Those that the experiment's own chapter shows."""
    return [
        record
        for record in records
        if (record.experiment, record.settings.get("variant")) == (experiment, "main")
    ]


def experiment_lines(records: Sequence[Record]) -> list[tuple[str, ...]]:
    items: list[tuple[str, str, str, _Judge]] = [
        ("Table 1", "decomposition", "decomposition", claims.decomposition),
        ("Table 2", "tool use", "tools", claims.tool_use),
        ("Table 3", "latency", standalone.EXPERIMENT, claims.latency),
        ("Table 4", "dialogue", "dialogue", claims.dialogue),
        ("Table 5", "understanding", "understanding", _understanding),
        ("Table 6", "ablation", "understanding", _ablation),
        ("Figure 2", "routing", "routing", lambda own: claims.routing(sweep_of(own))),
    ]
    lines: list[tuple[str, ...]] = []
    for item, subject, experiment, judge in items:
        chapter = _CHAPTER_OF.get(experiment, experiment)
        anchor = f"{item} {subject}".lower().replace(" ", "-")
        link = f"[{item}, {subject}]({chapter}.ipynb#{anchor})"
        own = main_records(records, experiment)
        if not own:
            lines.append((link, "not run", "–", "–"))
            continue
        verdict = f"{_findings(judge(own))} ({wording.seeds(_repeats(own, item))})"
        shared = {"Table 3": "with Table 2", "Table 6": "with Table 5"}
        whole = [r for r in records if _chapter_of(r) == chapter]
        time = shared.get(item) or core_time(whole)
        lines.append((link, verdict, f"`leap reproduce {chapter}`", time))
    return lines + _reply_table_lines(records)


def sweep_of(routing: Sequence[Record]) -> Sweep:
    ran = by_method(routing)
    return Sweep(ran["router"].records, ran["latency"].records[0], DELAY_MS / 1000)


def core_time(records: Sequence[Record]) -> str:
    minutes = sum(map(core_minutes, records))
    return f"{minutes / 60:.1f} h" if minutes >= 60 else f"{minutes:.0f} min"


def as_markdown(head: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in (head, ["---"] * len(head), *lines))


def _reply_table_lines(records: Sequence[Record]) -> list[tuple[str, ...]]:
    """The studies on reply tables, in which one record holds all the seeds."""
    items: list[tuple[str, str, _Judge]] = [
        ("Tables 5 and 6, with GPT-4", "gpt4", _with_gpt4),
        ("Eq. 44, the rate", "proofs/rank", claims.rate),
    ]
    lines: list[tuple[str, ...]] = []
    for title, chapter, judge in items:
        link = f"[{title}]({chapter}.ipynb)"
        runs = main_records(records, chapter.removeprefix("proofs/"))
        if not runs:
            lines.append((link, "not run", "–", "–"))
            continue
        seeds = wording.counted(len(runs[0].settings["seeds"]), "seed")
        verdict = f"{_findings(judge(runs))} ({seeds})"
        # These wait for no cloud, so their CPU time is their time.
        minutes = sum(record.provenance["cpu_seconds"] for record in runs) / 60
        lines.append((link, verdict, f"`leap reproduce {chapter}`", f"{minutes:.0f} min"))
    return lines


def _findings(judged: Sequence[claims.Claim]) -> str:
    return " ".join(f"That {claim.gist}: {claim.finding}." for claim in judged)


def _with_gpt4(records: Sequence[Record]) -> list[claims.Claim]:
    return claims.understanding_with_gpt4(records) + claims.ablation_with_gpt4(records)


def _chapter_of(record: Record) -> str:
    if record.experiment == "nlu" and record.settings["method"] in LOCAL:
        return "understanding"
    return _CHAPTER_OF.get(record.experiment, record.experiment)


def _understanding(records: Sequence[Record]) -> list[claims.Claim]:
    return claims.understanding(written.over_the_baselines(records))


def _ablation(records: Sequence[Record]) -> list[claims.Claim]:
    return claims.ablation(written.with_its_ablations(records))


def _repeats(records: Sequence[Record], item: str) -> Iterable[list[Record]]:
    """Of the runs that the verdict rests on."""
    method = {"Table 5": WRITTEN, "Table 6": "hint-only"}.get(item)
    own = [record for record in records if record.settings["method"] == method]
    return by_dataset(own or records).values()

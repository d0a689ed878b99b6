"""The chapter's jobs: a method on one of the paper's understanding sets, for one seed."""

from dataclasses import replace
from typing import Any

from leap_app.defaults import DEFAULT_ENCODER, SELECTING_CLOUD
from leap_paper.baselines import methods as baselines
from leap_paper.chapters.understanding.baselines import with_a_fallback
from leap_paper.chapters.understanding.sandwich import SelectedRun
from leap_paper.datasets.catalogue import DATASETS, IN_DEPTH
from leap_paper.harness import grid
from leap_paper.harness.parameters import choices, seed_list, switch
from leap_paper.harness.run import Run
from leap_paper.records.job import Job

EXPERIMENT = "understanding"
SETS = [name for name, data in DATASETS.items() if data.experiment == "nlu"]
WRITTEN = "sandwich-written"  # the paper's method, as its records name it
SELECTED = "sandwich"  # and our default form
LOCAL = ("edge-only", "majority")
ABLATIONS = ("untuned", "hint-only", "adapter-only", "alternating")  # of the paper's method
PAPER_METHODS = {name: with_a_fallback(baselines.METHODS[name]) for name in baselines.PROMPTS}
PAPER_METHODS |= {name: baselines.METHODS[name] for name in (*LOCAL, *ABLATIONS)}
PAPER_METHODS[WRITTEN] = replace(baselines.METHODS["sandwich"], name=WRITTEN)
_RECORDED = {"selected": SELECTED, "written": WRITTEN}  # by the notebook's names for them
METHODS = (*_RECORDED, *(name for name in PAPER_METHODS if name != WRITTEN))
STUDIES = ("tables", "edge_size", "tickets")
_REPEATED = ("icl", "edge-only")  # at laptop scale, on the sets with short texts
# Unless it is named, the default form runs only on the sets that cost least, since every change to
# it outdates its records.
_DEFAULT_FORM_SETS = ("copa", "wic")


def jobs(
    dataset: object = "all",
    methods: object = None,
    scale: str = "laptop",
    seeds: object = None,
    encoder: str | None = None,
    examples: object = False,
    **shared: Any,
) -> list[Job]:
    """Seed 0 of everything comes first. `shared` are as for `grid.plan`."""
    sets = [DATASETS[name] for name in choices("dataset", dataset, SETS)]
    names = [_RECORDED.get(name, name) for name in choices("method", methods or "all", METHODS)]
    is_named = (methods or "all") != "all"
    setup, changes = grid.checked(scale, shared, sets)
    setup = replace(setup, usual_cloud=SELECTING_CLOUD)
    shows_examples = switch("examples", examples)

    def job(run: Run, name: str) -> Job:
        if name in LOCAL:  # these have no cloud, so `compare` shares their records, in `nlu`
            return replace(run, method=PAPER_METHODS[name]).job()
        run = replace(run, data=replace(run.data, cloud=SELECTING_CLOUD, experiment=EXPERIMENT))
        if name == SELECTED:
            return SelectedRun(run, encoder or DEFAULT_ENCODER, shows_examples).job()
        return replace(run, method=PAPER_METHODS[name]).job()

    planned = [
        (Run(data, PAPER_METHODS["manual"], seed, setup, **changes), name)
        for data in sets
        for name in names
        if is_named or _is_in_the_book(name, data.name)
        for seed in seed_list(seeds, scale, data.seeds if name in _REPEATED else 1)
    ]
    planned.sort(key=lambda run_and_name: run_and_name[0].seed)
    return [job(run, name) for run, name in planned]


def _is_in_the_book(method: str, dataset: str) -> bool:
    if method == SELECTED:
        return dataset in _DEFAULT_FORM_SETS
    return method not in ABLATIONS or dataset in IN_DEPTH


def studies(study: object, dataset: object, *others: object) -> list[str]:
    """The parts of the chapter to run.

    Unless `study` names them, that is all of them, or the tables alone if `dataset` or any of the
    `others` is set. Those parameters are about the tables, and the other studies are costly.
    """
    if study is not None:
        return choices("study", study, STUDIES)
    is_narrowed = dataset != "all" or any(value is not None for value in others)
    return ["tables"] if is_narrowed else list(STUDIES)

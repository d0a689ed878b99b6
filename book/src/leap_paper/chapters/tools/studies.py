"""From the parameters of the notebook on tool use to the jobs of its four studies."""

from typing import Any

from leap_paper.chapters.tools import experiment, latency
from leap_paper.chapters.tools.cloud import CLOUD
from leap_paper.chapters.tools.sets import SETS
from leap_paper.datasets.catalogue import DATASETS
from leap_paper.harness import grid
from leap_paper.harness.parameters import choices
from leap_paper.records.job import Job
from leap_paper.records.record import Record

STUDIES = ("notes", "latency", "written", "lora")
WRITTEN_EXPERIMENT = "tools"
LORA_PROMPT = "note_to_cloud"  # of `float_arithmetic.DATASET`; it labels the records of that study
_WRITTEN_SETS = [name for name, data in DATASETS.items() if data.experiment == WRITTEN_EXPERIMENT]
_WRITTEN_METHODS = "manual,edge-only,sandwich"  # those that the chapter shows
# With no `study`, any other value of one of these asks for the runs with written hints.
_TRAINING_DEFAULTS = {
    "edge": None,
    "budget": None,
    "rounds": None,
    "learning_rate": None,
    "estimator": "two_point",
    "signal": "text",
    "edge_prompt": "default",
}


def jobs(
    study: object = None,
    dataset: object = "all",
    methods: object = "all",
    scale: str = "laptop",
    seeds: object = None,
    radius: object = None,
    pairs: object = None,
    **shared: Any,
) -> list[Job]:
    """`shared` are the notebook's other parameters: those of `Setup`, and of training."""
    training = {name: shared.get(name, usual) for name, usual in _TRAINING_DEFAULTS.items()}
    setup_fields = {name: value for name, value in shared.items() if name not in training}
    setup, _ = grid.checked(scale, setup_fields, [DATASETS[name] for name in _WRITTEN_SETS])
    if study is None:
        study = "all" if methods == "all" and training == _TRAINING_DEFAULTS else "written"
    studies = choices("study", study, STUDIES)

    valid_names = [*_WRITTEN_SETS] if "written" in studies else []
    if studies != ["written"]:
        valid_names = list(dict.fromkeys([*SETS, *valid_names]))
    names = choices("dataset", dataset, valid_names)
    note_sets = [name for name in names if name in SETS]
    written_sets = [name for name in names if name in _WRITTEN_SETS]

    planned = []
    if "notes" in studies and note_sets:
        planned += experiment.jobs(
            setup,
            "all" if dataset == "all" else note_sets,
            seeds,
            radius,
            training["learning_rate"],
            pairs,
            training["rounds"],
            training["estimator"],
        )
    if "latency" in studies and "float_arithmetic" in names:
        planned.append(latency.job(setup))
    if "written" in studies and written_sets:
        shown = _WRITTEN_METHODS if methods == "all" else methods
        runs = grid.plan(WRITTEN_EXPERIMENT, written_sets, shown, scale, seeds, **shared)
        planned += [run.job() for run in runs]
    if "lora" in studies and "float_arithmetic" in names:
        planned += _lora_jobs(scale, seeds, shared)
    return planned


def is_lora_run(record: Record) -> bool:
    """Whether the record is of the study `lora`."""
    return record.experiment == WRITTEN_EXPERIMENT and LORA_PROMPT in record.settings["variant"]


def _lora_jobs(scale: str, seeds: object, shared: dict[str, Any]) -> list[Job]:
    """The paper's own form on Float-Arithmetic, around the same cloud as the notes."""
    cloud = shared.get("cloud") or (None if scale == "smoke" else CLOUD)
    settings = shared | {"cloud": cloud, "edge_prompt": LORA_PROMPT}
    seeds = 0 if seeds is None else seeds
    runs = grid.plan(WRITTEN_EXPERIMENT, "float_arithmetic", "sandwich", scale, seeds, **settings)
    return [run.job() for run in runs]

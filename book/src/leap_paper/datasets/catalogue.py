"""The data sets of the book. A new one is one entry here."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from leap_core.agent.recipe import Recipe
from leap_core.models.names import DEFAULT_CLOUD, DEFAULT_EDGE
from leap_core.tasks.task import Row, Splits, Task
from leap_paper.datasets import (
    ape210k,
    character_counting,
    float_arithmetic,
    float_comparison,
    invented,
    multiple_choice,
    reading,
    sst2,
    yes_no,
)
from leap_paper.datasets.public import PublicSet
from leap_paper.datasets.row_lists import listed

Splitter = Callable[[int, int, int, int], Splits]  # seed, then training, selection and test rows
Sizes = tuple[int, int, int]

# The sets that get every ablation, variant and peer. They were named before their test runs.
IN_DEPTH = ("sst2", "copa", "mrpc", "tweets_hate")

# The least training that counts as a run of the sandwich: 5 rounds and 30 steps.
_LEAN = Recipe(rounds=5, pairs=12, batch=8, y_batch=4, cut_rows=2, adapter_rate=2e-4)
_CALLING = Recipe(
    rounds=6, pairs=16, cut_rows=4, lower_steps=6, batch=12, adapter_rate=6e-4, damping=2e-2
)


@dataclass(frozen=True)
class Dataset:
    name: str
    title: str
    task: Task
    laptop: Sizes
    paper: Sizes
    examples: list[Row]  # invented, so that a record may hold their traces
    public: PublicSet | None = None
    generated: Splitter | None = None
    same_rows: bool = True  # whether a reader can get the very rows of the committed records
    longest: int | None = None  # at laptop scale, longer rows are only tested on
    seeds: int = 3  # at laptop scale
    recipe: Recipe = _LEAN
    budget: int = 1500
    shots: int = 4  # examples in the prompt of `icl`
    first_note: str = "Let's solve the problem."  # where `opro` and `gepa` start
    caller: str = ""  # the few-shot prompt of `manual+tool`
    cloud: str = DEFAULT_CLOUD
    edge: str = DEFAULT_EDGE
    edge_prompts: dict[str, Task] = field(default_factory=dict)  # besides the task's "default"

    @property
    def experiment(self) -> str:
        """The notebook that shows it."""
        return "tools" if self.task.kind == "tool" else "nlu"

    def template_of(self, task: Task) -> str:
        """The hint stands beside the question in a "note", and replaces text in a "rewrite"."""
        sent = all(f"{{{name}}}" in task.cloud_template for name in self.examples[0].fields)
        return "note" if sent else "rewrite"

    def splitter(self, scale: str) -> Splitter:
        if self.generated:
            return self.generated
        assert self.public
        if scale == "smoke":
            shaped = partial(invented.shaped, self.task, list(self.examples[0].fields))
            return invented.reviews if self.public is sst2.SST2 else shaped
        if scale == "paper":
            return self.public.splits
        rows = listed(self.public.source.name)
        return partial(self.public.splits, listed=rows, longest=self.longest)


def _public(title: str, public: PublicSet, laptop: Sizes, **others: Any) -> Dataset:
    others.setdefault("paper", (500, laptop[1], 50))
    others.setdefault("examples", invented.SAMPLES.get(public.source.name))
    return Dataset(public.source.name, title, public.task, laptop, public=public, **others)


_yes_no_note = partial(_public, first_note=yes_no.FIRST_NOTE)
_long_text = partial(_public, seeds=1, shots=2)  # each run takes too long to repeat on two cores
_long_yes_no = partial(_long_text, first_note=yes_no.FIRST_NOTE)


def _generated(title: str, module: Any, examples: list[Row], **others: Any) -> Dataset:
    sizes = (400, 60, 100)
    return Dataset(
        title.lower().replace("-", "_"), title, module.TASK, sizes, sizes, examples,
        generated=module.splits, caller=module.CALLER, **others,
    )  # fmt: skip


DATASETS = {
    "sst2": _public(
        "SST-2",
        sst2.SST2,
        (500, 200, 500),
        recipe=Recipe(steps=8, adapter_rate=2e-4),
        examples=invented.REVIEWS,
        edge_prompts=sst2.OTHER_EDGE_PROMPTS,
    ),
    "mrpc": _yes_no_note("MRPC", yes_no.MRPC, (400, 100, 200), same_rows=False, shots=2),
    "tweets_hate": _public("Tweets_Hate", yes_no.TWEETS_HATE, (300, 200, 500), same_rows=False),
    "wiki_toxic": _long_text(
        "Wiki_Toxic", yes_no.WIKI_TOXIC, (300, 200, 500), same_rows=False, longest=500
    ),
    "felm": _long_yes_no("FELM", yes_no.FELM, (200, 100, 200), same_rows=False, longest=700),
    "boolq": _long_yes_no("BoolQ", yes_no.BOOLQ, (400, 100, 200), longest=500),
    "wic": _yes_no_note("WiC", yes_no.WIC, (400, 100, 200)),
    # The whole training split has 400 rows.
    "copa": _public("COPA", multiple_choice.COPA, (300, 100, 100), paper=(300, 100, 50)),
    "swag": _long_text("SWAG", multiple_choice.SWAG, (250, 100, 100)),
    "squad": _long_text("SQuAD", reading.SQUAD, (300, 100, 200), longest=650),
    "drop": _long_text("DROP", reading.DROP, (300, 100, 200), same_rows=False, longest=800),
    "ape210k": _long_text(
        "APE-210K",
        ape210k.APE210K,
        (300, 40, 200),
        paper=(1000, 100, 200),
        same_rows=False,
        longest=36,
        recipe=replace(_CALLING, rounds=5, pairs=4, cut_rows=1, lower_steps=4, batch=6, y_batch=2),
        caller=float_arithmetic.CALLER,
        # T5's tokeniser has no Chinese. These two work on bytes.
        cloud="HuggingFaceTB/SmolLM2-135M-Instruct",
        edge="distilbert/distilgpt2",
    ),
    "float_arithmetic": _generated(
        "Float-Arithmetic",
        float_arithmetic,
        invented.SUMS,
        recipe=replace(_CALLING, pairs=8, cut_rows=2, y_batch=4),
    ),
    "float_comparison": _generated(
        "Float-Comparison", float_comparison, invented.COMPARISONS, recipe=_CALLING
    ),
    "character_counting": _generated(
        "Character-Counting",
        character_counting,
        invented.COUNTS,
        recipe=replace(_CALLING, pairs=8, cut_rows=2, y_batch=4),
    ),
}

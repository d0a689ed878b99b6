"""Building the edge for selected hints, on an English or a multilingual encoder."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from leap_app import defaults
from leap_app.progress import say
from leap_app.tuning.plan import Plan
from leap_core.errors import Unavailable
from leap_core.metrics import overall
from leap_core.models.embeddings import Embedder
from leap_core.models.language_model import LanguageModel
from leap_core.models.loading import model_folder
from leap_core.sandwich import LabelledTrace
from leap_core.selected.edge import LearningEdge
from leap_core.selected.label_edge import LabelEdge
from leap_core.selected.option_edge import OptionEdge
from leap_core.selected.writing_edge import WritingEdge
from leap_core.task import Row, Task

# So many rows, and so many words of each, are enough to tell the language.
_SAMPLED_ROWS = 1000
_SAMPLED_WORDS = 50
# A row counts as foreign if the English vocabulary lacks this share of its words.
_UNKNOWN_WORD_SHARE = 0.4
# From this share of foreign rows on, the multilingual encoder is tried. English sets, film reviews
# and tweets among them, stay under a tenth.
_FOREIGN_ROW_SHARE = 0.15
_WORD = re.compile(r"[^\W\d_]+")  # a run of letters, in any script


@dataclass(frozen=True)
class EdgeChoice:
    """An edge on one encoder. It has yet to be fitted on all the labelled examples."""

    encoder: str  # the model's name
    edge: LearningEdge
    out_of_fold: list[LabelledTrace]  # empty if the examples are too few to validate on
    reason: str = ""  # for the summary; empty if no other encoder was considered


def make_edge(task: Task, embed: Embedder, examples: bool, writer: Path | None) -> LearningEdge:
    """Return an unfitted edge of the kind that the task needs.

    `examples` says whether it may keep labelled texts to show in hints. `writer` is the folder of
    a language model if the answers are free text or calculations, and None for a choice.
    """
    if writer:
        return WritingEdge(task, embed, examples, LanguageModel(writer, embed.device))
    if task.classifies:
        return LabelEdge(task, embed, examples)
    return OptionEdge(task, embed, examples)


def choose_edge(plan: Plan, device: torch.device, embed: Embedder | None) -> EdgeChoice:
    """Build and cross-validate the edge. `embed` is the plan's encoder, if it is already loaded.

    If the user named no encoder and many rows do not look English, the multilingual encoder is
    tried too, and the one with the better out-of-fold score is kept.
    """
    embed = embed or Embedder(model_folder(plan.encoder), device)
    rows = plan.splits.training if plan.can_validate or not plan.to_learn else plan.to_learn
    if not (plan.settings.get("chooses_encoder") and _should_try_multilingual(embed, rows)):
        return _cross_validate(plan, plan.encoder, embed)

    name = defaults.MULTILINGUAL_ENCODER
    multilingual = _cross_validate(plan, name, Embedder(model_folder(name), device))
    # Where answers are generated, the encoder only retrieves examples, and no score depends on it.
    if plan.can_validate and plan.task.kind == "choice":
        choice = _better_of(plan.task, _cross_validate(plan, plan.encoder, embed), multilingual)
    else:
        reason = f"The encoder is {name}, because many rows do not look English."
        choice = replace(multilingual, reason=reason)
    say(choice.reason)
    return choice


def _cross_validate(plan: Plan, encoder: str, embed: Embedder) -> EdgeChoice:
    """Build an edge on this encoder, and get its out-of-fold predictions if the examples allow."""
    writer = None if plan.task.kind == "choice" else model_folder(plan.edge)
    edge = make_edge(plan.task, embed, plan.options.examples, writer)
    if not plan.can_validate:
        return EdgeChoice(encoder, edge, [])
    out_of_fold = edge.predict_out_of_fold(plan.splits.training, plan.options.seed)
    return EdgeChoice(encoder, edge, out_of_fold)


def _better_of(task: Task, first: EdgeChoice, second: EdgeChoice) -> EdgeChoice:
    """Return the one with the higher out-of-fold score, or the first in a tie."""

    def score(choice: EdgeChoice) -> float:
        examples = [example for _, example in choice.out_of_fold]
        predictions = [trace.answer for trace, _ in choice.out_of_fold]
        return overall(task, examples, predictions)

    winner, loser = sorted([first, second], key=score, reverse=True)
    reason = (
        f"The encoder is {winner.encoder}, which scored {score(winner):.1%} on cross-validated "
        f"rows, against {score(loser):.1%} for {loser.encoder}."
    )
    return replace(winner, reason=reason)


def _should_try_multilingual(english: Embedder, rows: Sequence[Row]) -> bool:
    """Whether many rows look foreign, and the multilingual encoder could then be downloaded."""
    sample = rows[:_SAMPLED_ROWS]
    foreign_share = sum(_looks_foreign(english, row.text) for row in sample) / len(sample)
    if foreign_share < _FOREIGN_ROW_SHARE:
        return False
    say(f"{foreign_share:.0%} of the rows do not look English, so a multilingual encoder is tried.")
    try:
        model_folder(defaults.MULTILINGUAL_ENCODER)
    except Unavailable as error:
        say(f"Warning: the English encoder stays, and may answer badly. {error}")
        return False
    return True


def _looks_foreign(english: Embedder, text: str) -> bool:
    """Whether many of the text's words are not whole tokens of the English vocabulary."""
    words = _WORD.findall(text)[:_SAMPLED_WORDS]
    if not words:
        return False
    tokens_by_word = english.tokenizer(words, add_special_tokens=False).input_ids
    unknown_token = english.tokenizer.unk_token_id
    unknown_words = sum(len(tokens) != 1 or tokens[0] == unknown_token for tokens in tokens_by_word)
    return unknown_words >= _UNKNOWN_WORD_SHARE * len(words)

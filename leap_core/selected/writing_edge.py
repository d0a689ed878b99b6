"""The edge for free-text answers and tool calls: generate candidates, and rerank them.

A fine-tuned language model writes a few *drafts* by beam search. Drafts that give the same answer
are merged, and a small softmax head, fitted on held-out rows, turns their log-likelihoods into
probabilities. "None of these" is always candidate 0.
"""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from tqdm import trange
from transformers import GenerationConfig

from leap_core.formulas import numbers_in
from leap_core.models.devices import Batcher, by_length, mixed_precision, repeatable
from leap_core.models.embeddings import Embedder
from leap_core.models.language_model import Ids, LanguageModel
from leap_core.sandwich import LabelledTrace, Opinion, Trace
from leap_core.seeds import derive_seed
from leap_core.selected import softmax
from leap_core.selected.edge import (
    LearningEdge,
    Library,
    Stored,
    choose_answers,
    correct_candidate,
    labelled_traces,
)
from leap_core.selected.folds import folds
from leap_core.task import Filler, Row, Task
from leap_core.tools import answer_of

EPOCHS = 4  # in each call of `fit`
STEPS = (20, 300)  # the fewest and the most optimiser steps that those epochs are rounded to
_BATCH_ROWS = 12
_BATCH_TOKENS = 1024  # in one forward pass; a batch with more accumulates its gradient
_LEARNING_RATE = 5e-4  # of AdamW, falling linearly to 0
_BEAMS = 5
_FEWEST_FOLDS = 3  # so that at most a third of the rows is held out
_MOST_HELD_OUT = 300  # rows, which is plenty for the head's five weights
# The head's features are a constant 1, the answer's log-likelihood, and the three flags of
# `_warning_signs`. The prior gives each weight a starting value and a lower bound.
_PRIOR = softmax.Prior(
    (1.0, 0.5, 0.0, 0.0, 0.0), (softmax.FREE, softmax.MIN_MAIN_WEIGHT, *[softmax.FREE] * 3)
)
# A floor on the logit of an answer that the cloud proposes. Without it the model would rule out
# any text that it did not think of itself, however right.
_LOWEST_PROPOSAL_LOGIT = -4.0

# For one row, each candidate answer with the texts that give it: "2 + 3" and "3 + 2" both give 5.
Drafts = dict[str | None, list[str]]


class WritingEdge(LearningEdge):
    def __init__(self, task: Task, embed: Embedder, examples: bool, model: LanguageModel) -> None:
        super().__init__(task, embed, examples, _PRIOR)
        self.model = model
        self._batcher = Batcher(_BATCH_TOKENS, model.device)

    def predict_out_of_fold(self, rows: Sequence[Row], seed: int) -> list[LabelledTrace]:
        """Fine-tune on all folds but one, fit the head on that one, and return its predictions.

        Only one fold is predicted, because a language model for each would cost too much.
        """
        fold_count = max(_FEWEST_FOLDS, math.ceil(len(rows) / _MOST_HELD_OUT))
        fold = folds(self.task, rows, fold_count, seed)[0]
        held_out = [rows[position] for position in fold]
        training = [row for position, row in enumerate(rows) if position not in fold]
        self.fit(training, derive_seed(seed, "part"))

        drafts = self._write_drafts(held_out)
        features = self._features(held_out, drafts)
        correct_candidates = [
            correct_candidate(self.task, row, [None, *row_drafts])
            for row, row_drafts in zip(held_out, drafts, strict=True)
        ]
        cases = softmax.Cases.of(features, correct_candidates, [1.0] * len(held_out))
        self.weights = softmax.fit(cases, _PRIOR)
        return labelled_traces(held_out, self._opinions(held_out, drafts, features))

    def fit(self, rows: Sequence[Row], seed: int) -> None:
        """Fine-tune the whole language model, from its present weights, and index the examples."""
        self.library = Library([], torch.zeros(0))
        if self.examples:
            vectors = self.embed([row.text for row in rows]).to(self.embed.device)
            self.library = Library(rows, vectors)

        steps = _training_steps(len(rows))
        module = self.model.module.requires_grad_()
        optimizer = torch.optim.AdamW(module.parameters(), _LEARNING_RATE, fused=True)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, steps)
        batches = _shuffled_batches(rows, seed)
        for _ in trange(steps, desc="Training the edge model", disable=None, leave=False):
            self._compute_gradient(next(batches))
            torch.nn.utils.clip_grad_norm_(module.parameters(), 1.0)
            optimizer.step()
            schedule.step()
        module.requires_grad_(False).zero_grad()

    def opinions(self, rows: Sequence[Row]) -> list[Opinion]:
        """Predict each row's answer, with the probabilities of all its candidates."""
        drafts = self._write_drafts(rows)
        return self._opinions(rows, drafts, self._features(rows, drafts))

    def widened(self, traces: Sequence[Trace], proposals: Sequence[Sequence[str]]) -> list[Opinion]:
        """Add the texts that the cloud proposed to each row's candidates, and renormalise."""
        new_drafts: list[Drafts] = []
        for trace, texts in zip(traces, proposals, strict=True):
            proposed: Drafts = {}
            for text in texts:
                answer = answer_of(self.task, text)
                if answer not in trace.opinion.answers:
                    proposed[answer] = [text]
            new_drafts.append(proposed)
        features = self._features([trace.row for trace in traces], new_drafts)

        opinions = []
        for trace, row_drafts, row_features in zip(traces, new_drafts, features, strict=True):
            opinion = trace.opinion
            logits = (row_features[1:] @ self.weights).clamp(min=_LOWEST_PROPOSAL_LOGIT)
            # "None of these" has a logit of 0, so its log-probability is minus the log-normaliser.
            new_logprobs = logits + opinion.logprobs[0]
            logprobs = torch.cat([opinion.logprobs, new_logprobs]).log_softmax(dim=0)
            answers = [*opinion.answers, *row_drafts]
            opinions.append(replace(opinion, answers=answers, logprobs=logprobs))
        return opinions

    def stored(self) -> Stored:
        """Return the edge's state, with the language model's weights under the prefix `model.`."""
        plain, tensors = super().stored()
        parameters = self.model.module.named_parameters()
        return plain, tensors | {f"model.{name}": weight for name, weight in parameters}

    def restore(self, metadata: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        """Load what `stored` returned."""
        super().restore(metadata, tensors)
        for name, weight in self.model.module.named_parameters():
            weight.data = tensors[f"model.{name}"].to(weight, copy=True)

    @torch.enable_grad()
    def _compute_gradient(self, rows: Sequence[Row]) -> None:
        """Set the model's gradients to those of the mean negative log-likelihood of the labels."""
        prompts = self._prompts(rows)
        targets = [self._target(row.call or row.answer) for row in rows]

        def accumulate(most_tokens: int) -> None:
            self.model.module.zero_grad()  # here, since this runs again if memory runs out
            for positions in by_length(prompts, most_tokens):
                part_prompts = [prompts[i] for i in positions]
                part_targets = [targets[i] for i in positions]
                with mixed_precision(self.model.device):
                    loss = -self.model.log_likelihood(part_prompts, part_targets).sum() / len(rows)
                loss.backward()

        with repeatable(self.model.device):
            self._batcher.fitting(accumulate)

    def _write_drafts(self, rows: Sequence[Row]) -> list[Drafts]:
        """Run beam search for each row, and group the distinct texts by the answer they give."""
        prompts = self._prompts(rows)

        def search(positions: list[int]) -> list[list[str]]:
            return self._beam_search([prompts[i] for i in positions])

        drafts = []
        for texts in self._batcher.map(prompts, search):
            row_drafts: Drafts = {}
            for text in dict.fromkeys(texts):
                answer = answer_of(self.task, text)
                if answer:
                    row_drafts.setdefault(answer, []).append(text)
            drafts.append(row_drafts)
        return drafts

    def _beam_search(self, prompts: list[Ids]) -> list[list[str]]:
        """Return `_BEAMS` texts for each prompt, the likeliest first."""
        tokens = self.model.tokens
        module = self.model.module
        ids, mask = self.model.pad(prompts, left=tokens.causal)
        # Replaced whole, so that no option from the model's own files applies.
        module.generation_config = GenerationConfig(
            num_beams=_BEAMS,
            num_return_sequences=_BEAMS,
            length_penalty=0.0,
            max_new_tokens=self.task.answer_tokens,
            eos_token_id=sorted(tokens.ends),
            pad_token_id=tokens.end,
            decoder_start_token_id=getattr(module.config, "decoder_start_token_id", None),
        )
        sequences = module.generate(input_ids=ids, attention_mask=mask).tolist()
        # A causal model's output opens with its prompt, and a decoder's with its start token.
        reply_start = ids.shape[1] if tokens.causal else 1
        texts = [tokens.text(sequence[reply_start:]) for sequence in sequences]
        return [texts[start : start + _BEAMS] for start in range(0, len(texts), _BEAMS)]

    @torch.no_grad()
    def _features(self, rows: Sequence[Row], drafts: list[Drafts]) -> list[Tensor]:
        """Return the head's features for each row, shape (1 + answers, 5).

        Line 0, for "none of these", is all zeros.
        """
        prompts = []
        targets = []
        for prompt, row_drafts in zip(self._prompts(rows), drafts, strict=True):
            for texts in row_drafts.values():
                prompts += [prompt] * len(texts)
                targets += [self._target(text) for text in texts]

        def score_batch(positions: list[int]) -> list[float]:
            batch_prompts = [prompts[i] for i in positions]
            batch_targets = [targets[i] for i in positions]
            return self.model.log_likelihood(batch_prompts, batch_targets).tolist()

        log_likelihoods = iter(self._batcher.map(prompts, score_batch))  # in the order above
        features = []
        for row, row_drafts in zip(rows, drafts, strict=True):
            lines = [[0.0] * len(_PRIOR.start)]
            for answer, texts in row_drafts.items():
                of_texts = torch.tensor([next(log_likelihoods) for _ in texts])
                of_answer = float(of_texts.logsumexp(0))
                lines.append([1.0, of_answer, *self._warning_signs(row, str(answer), texts[0])])
            features.append(self.weights.new_tensor(lines))
        return features

    def _warning_signs(self, row: Row, answer: str, formula: str) -> list[float]:
        """Flag a calculation that is negative, is fractional, or uses a number not in the row."""
        if self.task.kind != "tool":
            return [0.0, 0.0, 0.0]
        is_negative = answer.startswith("-")
        is_fractional = "." in answer
        invents_a_number = not set(numbers_in(formula)) <= set(numbers_in(row.text))
        return [float(is_negative), float(is_fractional), float(invents_a_number)]

    def _opinions(
        self, rows: Sequence[Row], drafts: list[Drafts], features: list[Tensor]
    ) -> list[Opinion]:
        """Apply the head, and attach what a hint may show: the best draft and similar examples."""
        neighbours: list[list[Row]] = [[] for _ in rows]
        if self.library.rows:
            vectors = self.embed.encode([row.text for row in rows])
            neighbours = self.library.nearest(vectors @ self.library.vectors.T)

        opinions = []
        for row_drafts, row_features, examples in zip(drafts, features, neighbours, strict=True):
            answers = [None, *row_drafts]
            logprobs = (row_features @ self.weights).log_softmax(dim=0)
            ((answer, confidence),) = choose_answers([answers], logprobs[None], {})
            shown_drafts = []
            if answer:
                draft = row_drafts[answer][0]
                shown_drafts = [f"{draft} = {answer}" if self.task.kind == "tool" else draft]
            opinions.append(
                Opinion(answer, confidence, answers, logprobs, shown_drafts, [examples])
            )
        return opinions

    def _prompts(self, rows: Sequence[Row]) -> list[Ids]:
        """Tokenise each row's prompt for the edge model, with its fields shortened to fit."""
        tokens = self.model.tokens
        fill = Filler(tokens.fits)
        return [tokens.prompt(fill(self.task.adapter_template, row.fields)) for row in rows]

    def _target(self, text: str) -> Ids:
        return self.model.tokens.target(text, most=self.task.answer_tokens)


def _training_steps(row_count: int) -> int:
    """`EPOCHS` epochs, kept within `STEPS`, but never less than one whole epoch."""
    fewest, most = STEPS
    steps = min(max(EPOCHS * row_count // _BATCH_ROWS, fewest), most)
    return max(steps, math.ceil(row_count / _BATCH_ROWS))


def _shuffled_batches(rows: Sequence[Row], seed: int) -> Iterator[list[Row]]:
    """Yield batches without end, shuffling anew for each epoch. A batch may span two epochs."""
    generator = random.Random(seed)
    queue: list[Row] = []
    while True:
        if len(queue) < _BATCH_ROWS:
            queue += generator.sample(rows, len(rows))
        yield queue[:_BATCH_ROWS]
        queue = queue[_BATCH_ROWS:]

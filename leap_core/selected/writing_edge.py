"""The edge of free text and tool calls: a fine-tuned language model, and a head on its drafts."""

import math
import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from tqdm import trange
from transformers import GenerationConfig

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
    conclusions,
    folds,
    rehearsed,
    truth_of,
)
from leap_core.task import Filler, Row, Task
from leap_core.tools import answer_of, numbers_in

EPOCHS = 4  # before the rehearsal, and again on all the rows
STEPS = (20, 300)  # the fewest and the most, each time
_BATCH = 12
_RATE = 5e-4
_DRAFTS = 5
_MOST_HELD_OUT = 300
# Of 1, the draft's log-likelihood, and for a calculation: a negative result, a fraction, and a
# number that the row does not hold. "None of these" scores 0.
_PRIOR = softmax.Prior(
    (1.0, 0.5, 0.0, 0.0, 0.0), (softmax.FREE, softmax.FAINT, *[softmax.FREE] * 3)
)
# The model finds any text unlikely that it did not think of, however right.
_LEAST_SCORE = -4.0

Drafts = dict[str | None, list[str]]  # the texts that give each answer


class WritingEdge(LearningEdge):
    def __init__(self, task: Task, embed: Embedder, examples: bool, model: LanguageModel) -> None:
        super().__init__(task, embed, examples, _PRIOR)
        self.model, self._batcher = model, Batcher(1024, model.device)

    def predict_out_of_fold(self, rows: Sequence[Row], seed: int) -> list[LabelledTrace]:
        """One part is held out: a model for every fold would cost several times as much."""
        fold = folds(self.task, rows, max(3, math.ceil(len(rows) / _MOST_HELD_OUT)), seed)[0]
        self.fit([row for i, row in enumerate(rows) if i not in fold], derive_seed(seed, "part"))
        held = [rows[i] for i in fold]
        drafts, scores = self._drafts(held)
        truths = [
            truth_of(self.task, row, [None, *own]) for row, own in zip(held, drafts, strict=True)
        ]
        cases = softmax.Cases.of(scores, truths, [1.0] * len(held))
        self.weights = softmax.fit(cases, _PRIOR)
        return rehearsed(held, self._opinions(held, drafts, scores))

    def fit(self, rows: Sequence[Row], seed: int) -> None:
        """It goes on from the weights that it has."""
        self.library = Library([], torch.zeros(0))
        if self.examples:
            vectors = self.embed([row.text for row in rows]).to(self.embed.device)
            self.library = Library(rows, vectors)
        steps = min(max(EPOCHS * len(rows) // _BATCH, STEPS[0]), STEPS[1])
        steps = max(steps, math.ceil(len(rows) / _BATCH))  # every row is learnt from
        module, generator = self.model.module.requires_grad_(), random.Random(seed)
        optimizer = torch.optim.AdamW(module.parameters(), _RATE, fused=True)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, steps)
        waiting: list[Row] = []
        for _ in trange(steps, desc="Training the edge model", disable=None, leave=False):
            waiting += generator.sample(rows, len(rows)) if len(waiting) < _BATCH else []
            batch, waiting = waiting[:_BATCH], waiting[_BATCH:]
            self._backward(batch)
            torch.nn.utils.clip_grad_norm_(module.parameters(), 1.0)
            optimizer.step()
            schedule.step()
        module.requires_grad_(False).zero_grad()

    def opinions(self, rows: Sequence[Row]) -> list[Opinion]:
        return self._opinions(rows, *self._drafts(rows))

    def widened(self, traces: Sequence[Trace], proposals: Sequence[Sequence[str]]) -> list[Opinion]:
        opinions, widened = [trace.opinion for trace in traces], []
        new = [
            {a: [text] for text in own if (a := answer_of(self.task, text)) not in opinion.answers}
            for opinion, own in zip(opinions, proposals, strict=True)
        ]
        scores = self._scores([trace.row for trace in traces], new)
        for opinion, answers, own in zip(opinions, new, scores, strict=True):
            added = (own[1:] @ self.weights).clamp(min=_LEAST_SCORE) + opinion.logprobs[0]
            logprobs = torch.cat([opinion.logprobs, added]).log_softmax(dim=0)
            widened.append(
                replace(opinion, answers=[*opinion.answers, *answers], logprobs=logprobs)
            )
        return widened

    def stored(self) -> Stored:
        plain, tensors = super().stored()
        return plain, tensors | {f"model.{k}": v for k, v in self.model.module.named_parameters()}

    def restore(self, plain: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        super().restore(plain, tensors)
        for name, weight in self.model.module.named_parameters():
            weight.data = tensors[f"model.{name}"].to(weight, copy=True)

    @torch.enable_grad()
    def _backward(self, rows: Sequence[Row]) -> None:
        prompts, targets = self._prompts(rows), [self._target(r.call or r.answer) for r in rows]

        def accumulate(most_tokens: int) -> None:
            self.model.module.zero_grad()
            for part in by_length(prompts, most_tokens):
                own = [prompts[i] for i in part], [targets[i] for i in part]
                with mixed_precision(self.model.device):
                    loss = -self.model.log_likelihood(*own).sum() / len(rows)
                loss.backward()

        with repeatable(self.model.device):
            self._batcher.fitting(accumulate)

    def _drafts(self, rows: Sequence[Row]) -> tuple[list[Drafts], list[Tensor]]:
        """Each row's drafts, and their scores."""
        prompts = self._prompts(rows)
        beams = self._batcher.map(prompts, lambda batch: self._beams([prompts[i] for i in batch]))
        drafts: list[Drafts] = [{} for _ in rows]
        for own, texts in zip(drafts, beams, strict=True):
            for text in dict.fromkeys(texts):
                if answer := answer_of(self.task, text):
                    own.setdefault(answer, []).append(text)
        return drafts, self._scores(rows, drafts)

    def _beams(self, prompts: list[Ids]) -> list[list[str]]:
        tokens, module = self.model.tokens, self.model.module
        ids, mask = self.model.pad(prompts, left=tokens.causal)
        module.generation_config = GenerationConfig(
            num_beams=_DRAFTS,
            num_return_sequences=_DRAFTS,
            length_penalty=0.0,
            max_new_tokens=self.task.answer_tokens,
            eos_token_id=sorted(tokens.ends),
            pad_token_id=tokens.end,
            decoder_start_token_id=getattr(module.config, "decoder_start_token_id", None),
        )
        written = module.generate(input_ids=ids, attention_mask=mask).tolist()
        texts = [tokens.text(own[ids.shape[1] if tokens.causal else 1 :]) for own in written]
        return [texts[start : start + _DRAFTS] for start in range(0, len(texts), _DRAFTS)]

    @torch.no_grad()
    def _scores(self, rows: Sequence[Row], drafts: list[Drafts]) -> list[Tensor]:
        """For each row, shape (1 + answers, weights). The first line is that of no answer."""
        pairs = [
            (prompt, self._target(text))
            for prompt, own in zip(self._prompts(rows), drafts, strict=True)
            for texts in own.values()
            for text in texts
        ]

        def likelihoods(batch: list[int]) -> list[float]:
            return self.model.log_likelihood(*zip(*(pairs[i] for i in batch), strict=True)).tolist()

        logliks = iter(self._batcher.map([prompt for prompt, _ in pairs], likelihoods))
        found = []
        for row, own in zip(rows, drafts, strict=True):
            lines = [[0.0] * len(_PRIOR.start)]
            for answer, texts in own.items():
                together = float(torch.tensor([next(logliks) for _ in texts]).logsumexp(0))
                lines.append([1.0, together, *self._oddities(row, str(answer), texts[0])])
            found.append(self.weights.new_tensor(lines))
        return found

    def _oddities(self, row: Row, answer: str, text: str) -> list[float]:
        if self.task.kind != "tool":
            return [0.0, 0.0, 0.0]
        is_foreign = not set(numbers_in(text)) <= set(numbers_in(row.text))
        return [answer.startswith("-"), "." in answer, is_foreign]

    def _opinions(
        self, rows: Sequence[Row], drafts: list[Drafts], scores: list[Tensor]
    ) -> list[Opinion]:
        solved: list[list[Row]] = [[] for _ in rows]
        if self.library.rows:
            vectors = self.embed.encode([row.text for row in rows])
            solved = self.library.nearest(vectors @ self.library.vectors.T)
        opinions = []
        for own, score, near in zip(drafts, scores, solved, strict=True):
            answers, logprobs = [None, *own], (score @ self.weights).log_softmax(dim=0)
            ((answer, confidence),) = conclusions([answers], logprobs[None], {})
            draft = own[answer][0] if answer else ""
            shown = f"{draft} = {answer}" if self.task.kind == "tool" else draft
            opinions.append(
                Opinion(answer, confidence, answers, logprobs, [shown] * bool(draft), [near])
            )
        return opinions

    def _prompts(self, rows: Sequence[Row]) -> list[Ids]:
        tokens = self.model.tokens
        fill = Filler(tokens.fits)
        return [tokens.prompt(fill(self.task.adapter_template, row.fields)) for row in rows]

    def _target(self, text: str) -> Ids:
        return self.model.tokens.target(text, most=self.task.answer_tokens)

"""The adapter for recorded labels: a logistic model of the edge's opinion and the cloud's reply."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from leap_core.sandwich import LabelledTrace, Trace
from leap_core.selected import softmax
from leap_core.selected.logit_adapter import LogitAdapter
from leap_paper.chapters.reply_tables.table import ReplyTable

_REPLY_LOGIT = 2.0  # where the reply's weight starts: an untrained adapter passes the reply on


class StackingAdapter(LogitAdapter):
    """Multinomial logistic regression, stacked on an edge classifier (Wolpert 1992).

    A label's logit sums four terms: the edge's log-probability, whether the cloud named the label,
    a confusion matrix of replies and labels, and another such matrix for the prompt that was used.

    Args:
        table: its rows all have the same candidates, and its replies are labels or empty.
        edge_logprobs: shape (rows, labels), out-of-fold on the rows that the adapter trains on.
        penalty: the strength of the L2 penalty towards the starting weights, in rows.
    """

    def __init__(self, table: ReplyTable, edge_logprobs: Tensor, penalty: float) -> None:
        super().__init__(table.task)
        self._edge_logprobs = edge_logprobs.double()
        self._row_numbers = {row.text: number for number, row in enumerate(table.rows)}
        self._prompts = table.candidates[0]
        self._replies = [*self.task.labels, None]
        matrix_size = len(self.task.labels) * len(self._replies)
        start = [0.0, _REPLY_LOGIT] + [0.0] * matrix_size * (1 + len(self._prompts))
        self.start = self._edge_logprobs.new_tensor(start)
        self.prior = softmax.Prior(start, [softmax.FREE] * len(start), penalty)

    def conclude(self, traces: Sequence[Trace], y: Tensor) -> list[Trace]:
        confidences, best = (self._features(traces) @ y).softmax(dim=1).max(dim=1)
        return [
            replace(trace, answer=self.task.labels[label], confidence=confidence)
            for trace, label, confidence in zip(
                traces, best.tolist(), confidences.tolist(), strict=True
            )
        ]

    def seen(self, trace: Trace) -> object:
        return trace.hint.text, trace.read

    def cases(self, examples: Sequence[LabelledTrace]) -> softmax.Cases:
        features = self._features([trace for trace, _ in examples])
        truths = [self.task.labels.index(truth.answer) for _, truth in examples]
        is_present = features.new_ones(features.shape[:2], dtype=torch.bool)
        row_weights = features.new_ones(len(examples))
        return softmax.Cases(features, is_present, self._index(truths), row_weights)

    def _features(self, traces: Sequence[Trace]) -> Tensor:
        """Return shape (rows, labels, weights)."""
        edge = self._edge_logprobs[self._index([self._row_numbers[t.row.text] for t in traces])]
        reply_numbers = self._index([self._replies.index(trace.read) for trace in traces])
        prompt_numbers = self._index([self._prompts.index(trace.hint.text) for trace in traces])
        replies = one_hot(reply_numbers, len(self._replies)).to(edge)
        prompts = one_hot(prompt_numbers, len(self._prompts)).to(edge)

        replies_by_prompt = (prompts[:, :, None] * replies[:, None, :]).flatten(1)
        indicators = torch.cat([replies, replies_by_prompt], dim=1)
        # Each label has its own copy of the indicators' weights.
        identity = torch.eye(edge.shape[1]).to(edge)
        confusions = (identity[None, :, :, None] * indicators[:, None, None, :]).flatten(2)
        return torch.cat([edge[..., None], replies[:, :-1, None], confusions], dim=2)

    def _index(self, numbers: list[int]) -> Tensor:
        return torch.tensor(numbers, device=self._edge_logprobs.device)

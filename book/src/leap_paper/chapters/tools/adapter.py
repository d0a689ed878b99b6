"""The adapter of Table 2: it runs the cloud's tool call, and weighs the result against the edge."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from leap_core.metrics import score
from leap_core.sandwich import Adapter, LabelledTrace, Trace
from leap_core.selected import softmax
from leap_core.selected.logit_adapter import LogitAdapter
from leap_core.task import Task
from leap_paper.chapters.tools.reading import Reader, called_answer

_LEAST_LOGPROB = -4.6  # a probability of 1%, for an answer that the edge did not think of
# The weights of the edge's log-probability, of being the cloud's answer, and of that answer coming
# from a call. The last adds to the second: if calls had a weight apart, an adapter fitted on
# replies with no call would distrust them, and the hinter would stay with such replies.
# At the start, the cloud makes its answer 20 times as likely. The prior is worth less than one row,
# since there are few rows to outweigh it.
_PRIOR = softmax.Prior([1.0, 3.0, 0.0], floor=[softmax.MIN_MAIN_WEIGHT, 0.0, 0.0], precision=0.3)


class ProseReader(Adapter):
    """Has no weights and no tool. The answer is the number that the reply states."""

    def __init__(self, task: Task, read: Reader) -> None:
        super().__init__(task)
        self._read = read

    def hear(self, traces: Sequence[Trace]) -> list[Trace]:
        return [replace(trace, read=self._answer_in(trace)) for trace in traces]

    def _answer_in(self, trace: Trace) -> str | None:
        return self._read(trace.row.text, trace.reply.text)


class ToolReader(ProseReader):
    """Has no weights. The answer is the result of the reply's call, or else the stated number."""

    def _answer_in(self, trace: Trace) -> str | None:
        return called_answer(trace.reply.text) or super()._answer_in(trace)


class ToolAdapter(ToolReader, LogitAdapter):
    """A conditional logit model that picks among the edge's answers and the cloud's answer."""

    prior = _PRIOR

    def __init__(self, task: Task, read: Reader, device: torch.device) -> None:
        super().__init__(task, read)
        self.start = torch.tensor(_PRIOR.start, dtype=torch.float64, device=device)

    def conclude(self, traces: Sequence[Trace], y: Tensor) -> list[Trace]:
        concluded = []
        for trace in traces:
            answers = self._answers(trace)
            probabilities = (self._features(trace) @ y).softmax(dim=0).tolist()
            # The last probability has no answer, so `zip` drops it.
            confidence, answer = max(zip(probabilities, answers, strict=False), default=(0.0, None))
            concluded.append(replace(trace, answer=answer, confidence=confidence))
        return concluded

    def seen(self, trace: Trace) -> object:
        return trace.read, called_answer(trace.reply.text)

    def _answers(self, trace: Trace) -> list[str]:
        """The distinct answers of the edge and the cloud."""
        return [answer for answer in dict.fromkeys([*trace.opinion.answers, trace.read]) if answer]

    def _features(self, trace: Trace) -> Tensor:
        """Return shape (answers + 1, weights). The last line is for an answer that neither gave.

        That line has no weight of its own. With one, a wrong reply could have a lower loss than a
        correct reply which contradicts the edge, and the hinter would learn to get wrong replies.
        """
        edge = dict(zip(trace.opinion.answers, trace.opinion.logprobs.tolist(), strict=True))
        has_call = called_answer(trace.reply.text) is not None
        lines = []
        for answer in self._answers(trace):
            logprob = max(edge.get(answer, _LEAST_LOGPROB), _LEAST_LOGPROB)
            is_clouds = answer == trace.read
            lines.append([logprob, is_clouds, is_clouds and has_call])
        return self.start.new_tensor([*lines, [_LEAST_LOGPROB, 0.0, 0.0]])

    def cases(self, examples: Sequence[LabelledTrace]) -> softmax.Cases:
        truths = []
        for trace, truth in examples:
            scores = [score(self.task, truth, answer) for answer in self._answers(trace)]
            truths.append([*scores, 1.0].index(1.0))
        features = [self._features(trace) for trace, _ in examples]
        return softmax.Cases.of(features, truths, [1.0] * len(examples))

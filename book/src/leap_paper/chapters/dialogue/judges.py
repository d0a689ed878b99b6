"""Which of two replies is closer to the true one: 1 for ours, 0 for theirs, ½ for a tie."""

import re
from collections.abc import Sequence

from sacrebleu.metrics import CHRF

from leap_core.cloud.interface import Request
from leap_core.cloud.meter import Meter
from leap_core.task import fill

_PROMPT = """\
A support agent really replied: {truth}

Reply A: {a}

Reply B: {b}

Which reply is closer to the real one? Answer with only the letter A or B."""


def by_scores(ours: Sequence[float], theirs: Sequence[float]) -> list[float]:
    return [0.5 if a == b else float(a > b) for a, b in zip(ours, theirs, strict=True)]


def by_llm(
    meter: Meter, truths: Sequence[str], ours: Sequence[str], theirs: Sequence[str]
) -> list[float]:
    """Asked in both orders. A win needs both verdicts, so a taste for one place gives ties."""

    def verdicts(firsts: Sequence[str], seconds: Sequence[str]) -> list[str]:
        cases = list(zip(truths, firsts, seconds, strict=True))
        prompts = {
            i: fill(_PROMPT, {"truth": t, "a": a, "b": b})
            for i, (t, a, b) in enumerate(cases)
            if a != b
        }
        replies = meter.ask([Request(prompt, 8) for prompt in prompts.values()])
        letters = {i: re.search(r"\b[AB]\b", r.text) for i, r in zip(prompts, replies, strict=True)}
        return [found[0] if (found := letters.get(i)) else "" for i in range(len(cases))]

    both = zip(verdicts(ours, theirs), verdicts(theirs, ours), strict=True)
    return [{("A", "B"): 1.0, ("B", "A"): 0.0}.get(pair, 0.5) for pair in both]


def chrf(replies: Sequence[str], truths: Sequence[str]) -> list[float]:
    metric = CHRF()
    pairs = zip(replies, truths, strict=True)
    return [metric.sentence_score(reply, [truth]).score / 100 for reply, truth in pairs]

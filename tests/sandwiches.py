"""Sandwiches of tiny models around a cloud whose rule is known."""

from dataclasses import replace
from pathlib import Path

import torch

from leap_core.cloud.interface import Reply
from leap_core.cloud.ledger import Ledger
from leap_core.cloud.meter import Meter
from leap_core.sandwich import LabelledTrace, Opinion, Trace
from leap_core.written.fit import assemble
from leap_paper.datasets import invented, sst2
from leap_paper.recipes import RERUN_RECIPE

CPU = torch.device("cpu")
SPLITS = invented.reviews(0, 64, 24, 24)
SMALL = replace(
    RERUN_RECIPE, rounds=3, steps=2, pairs=8, lower_steps=2, batch=4, y_batch=4, cut_rows=4
)


def by_parity(prompt):
    return "Great" if sum(prompt.encode()) % 2 else "Terrible"


class RuleCloud:
    remote = False

    def __init__(self, rule=by_parity):
        self.rule, self.prompts, self.identity = rule, [], {"backend": "rule"}

    def fits(self, prompt):
        return True

    def complete(self, requests):
        # All at once, because the ledger waits for the disk after each delivery.
        self.prompts += [request.prompt for request in requests]
        yield {
            position: Reply(self.rule(request.prompt), prompt_tokens=3, reply_tokens=1)
            for position, request in enumerate(requests)
        }


def build(edge, ledger, cloud=None, budget=None, adapter=True, task=sst2.TASK, device=CPU):
    meter, folder = Meter(cloud or RuleCloud(), Ledger(ledger), budget), Path(edge)
    return assemble(task, meter, device, SMALL, folder, folder if adapter else None)


def replied(rows, text="Great"):
    return [LabelledTrace(Trace(row, reply=Reply(text)), row) for row in rows]


def judged(row, read, answers, logprobs):
    """A trace on which the adapter has these log-probabilities."""
    answer, own = answers[logprobs.index(max(logprobs))], torch.tensor(logprobs).double()
    confidence = float(own.max().exp()) if answer else 0.0
    return Trace(row, read=read, adapter_opinion=Opinion(answer, confidence, answers, own))

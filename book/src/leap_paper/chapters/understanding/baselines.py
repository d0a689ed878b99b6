"""The paper's four baselines, with a fallback for unreadable replies as `leap tune` has one."""

from dataclasses import replace

from leap_paper.baselines.methods import Method
from leap_paper.baselines.prompting import Commonest
from leap_paper.baselines.trial import Outcome, Trial


def with_a_fallback(method: Method) -> Method:
    """The same method, which gives the majority answer where it cannot read a reply."""

    def tune(trial: Trial) -> Outcome:
        if not method.searches:  # a fixed prompt chooses nothing, so it needs no validation set
            trial = replace(trial, splits=replace(trial.splits, selection=[]))
        outcome = method.tune(trial)
        return replace(outcome, sandwich=replace(outcome.sandwich, adapter=Commonest(trial)))

    return replace(
        method, tune=tune, settings=lambda data: method.settings(data) | {"fallback": "commonest"}
    )

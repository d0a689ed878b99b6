"""The paper's four baselines, with a fallback for unreadable replies as `leap tune` has one."""

from collections import Counter
from dataclasses import dataclass, replace

from leap_core.agent.adapter import Opinion
from leap_core.agent.blend import Blend
from leap_core.tasks.readers import read_reply
from leap_core.tasks.task import Row, Task
from leap_paper.baselines.methods import Method
from leap_paper.baselines.trial import Outcome, Trial


def with_a_fallback(method: Method) -> Method:
    def tune(trial: Trial) -> Outcome:
        commonest = Counter(map(trial.task.spoken, trial.training)).most_common(1)[0][0]
        if not method.searches:  # a fixed prompt chooses nothing, so it pays for no selection row
            trial = replace(trial, splits=replace(trial.splits, selection=[]))
        outcome = method.tune(trial)
        return replace(outcome, state=replace(outcome.state, blend=_Fallback(reply=commonest)))

    return replace(
        method, tune=tune, settings=lambda data: method.settings(data) | {"fallback": "commonest"}
    )


@dataclass(frozen=True)
class _Fallback(Blend):
    reply: str = ""

    def answer(self, task: Task, row: Row, read: str | None, opinion: Opinion | None) -> str | None:
        return read_reply(task, row, self.reply) if read is None else read

"""The job that runs `leap tune` on one of the paper's sets, with the rows that its rivals get."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leap_app.defaults import DEFAULT_EDGE, DEFAULT_ENCODER
from leap_app.options import Options
from leap_core.metrics import overall
from leap_core.selected.fit import METHOD_VERSION
from leap_core.selected.hints import MOST_EXAMPLES, Listing, Selector
from leap_core.selected.sizes import MOST_CALLS
from leap_paper.chapters.understanding.as_a_user import LABEL_WORDS, UsersTable
from leap_paper.harness.controlled import tune_and_test
from leap_paper.harness.measures import row_scores
from leap_paper.harness.run import Run
from leap_paper.records.job import Calls, Job

# With at most four options the shortlist holds them all, so it tells nothing of the edge's.
_WITHOUT_THE_EDGE = {"plain": (Listing, []), "lettered": (Selector, [0, -MOST_EXAMPLES, 0, 0, 0])}


@dataclass(frozen=True)
class SelectedRun:
    rival: Run  # whose set, seed, rows, cloud, edge and budget it shares
    encoder: str = DEFAULT_ENCODER
    examples: bool = False

    def job(self) -> Job:
        rival, data, (_, _, test) = self.rival, self.rival.data, self.rival.sizes
        choices = self._models | {"budget": rival.most_calls, "examples": self.examples}
        usual = {"encoder": DEFAULT_ENCODER, "edge": DEFAULT_EDGE, "examples": False}
        usual |= {"budget": data.budget}
        settings = {
            "dataset": data.name,
            "method": "sandwich",
            "seed": rival.seed,
            "hints": "selected",
            "rows": dict(zip(("training", "selection", "test"), rival.sizes, strict=True)),
            "labels": list(LABEL_WORDS.get(data.name, data.task.labels)),
            "task": {"metric": data.task.metric},
        }
        return rival.setup.job(
            data.experiment,
            METHOD_VERSION,
            settings | choices,
            self._compute,
            rival.setup.inputs(lambda: rival.splits.fingerprint, **self._models),
            # A test row may also be sent with the untuned selector.
            Calls(min(rival.most_calls, MOST_CALLS), (2 + len(_WITHOUT_THE_EDGE)) * test),
            {name: value for name, value in choices.items() if value != usual[name]},
            {"dataset": data.name, "methods": "sandwich"},
        )

    @property
    def _models(self) -> dict[str, str]:
        writes = self.rival.task.kind != "choice"
        return {"encoder": self.encoder} | (
            {"edge": self.rival.edge or DEFAULT_EDGE} if writes else {}
        )

    def _compute(self) -> dict[str, Any]:
        print(self.job().name, flush=True)
        rival, setup, splits = self.rival, self.rival.setup, self.rival.splits
        table, models = UsersTable(rival.data.name, rival.task), self._models
        options = Options(
            cloud=setup.cloud or setup.model(setup.usual_cloud, "cloud"),
            base_url=setup.base_url,
            hints="selected",
            encoder=setup.model(self.encoder),
            edge=setup.model(models["edge"]) if "edge" in models else None,
            examples=self.examples,
            seed=rival.seed,
            budget=rival.most_calls,
        )

        def scored(given: Sequence[str | None]) -> dict[str, Any]:
            answers, task = table.in_the_papers_words(given), rival.task
            metrics = {task.metric: overall(task, splits.test, answers)}
            return {"metrics": metrics, **row_scores(task, splits.test, answers)}

        # It cross-validates, so it learns from the rows on which its rivals select.
        plan = table.plan(splits.training + splits.selection, options)
        test = table.unsolved(splits.test)
        sandwich, traces, results = tune_and_test(plan, test, scored, setup, rival.most_calls)
        task, fits = sandwich.task, sandwich.hinter.fill.fits
        for name, (hinter, x) in _WITHOUT_THE_EDGE.items():
            control = replace(sandwich, hinter=hinter(task, fits), x=np.array(x))
            results["controls"][name] = scored([t.read for t in control.ask(control.hint(traces))])
        return results | {"test_hashes": [row.hash for row in splits.test]}

"""The job that runs `leap tune` on one of the paper's sets, with the baselines' rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leap_app.defaults import DEFAULT_EDGE, DEFAULT_ENCODER
from leap_app.options import Options
from leap_core.metrics import overall
from leap_core.selected.hints import MOST_EXAMPLES, Listing, Selector
from leap_core.selected.sizes import MOST_CALLS
from leap_paper.chapters.understanding.as_a_user import LABEL_WORDS, UsersTable
from leap_paper.harness.controlled import tune_and_test
from leap_paper.harness.measures import row_scores
from leap_paper.harness.run import Run
from leap_paper.records import versions
from leap_paper.records.job import Calls, Job

# The hinter and the x of each control whose prompt does not depend on the edge. With at most four
# options the shortlist holds them all, so it reveals nothing of the edge's prediction.
_WITHOUT_THE_EDGE = {"plain": (Listing, []), "lettered": (Selector, [0, -MOST_EXAMPLES, 0, 0, 0])}


@dataclass(frozen=True)
class SelectedRun:
    """One run of the sandwich with selected hints, matched to a baseline's run."""

    baseline: Run  # whose set, seed, rows, cloud, edge and budget it shares
    encoder: str = DEFAULT_ENCODER
    examples: bool = False

    def job(self) -> Job:
        """Return the job that tunes and tests this sandwich."""
        baseline = self.baseline
        data = baseline.data
        test_size = baseline.sizes[-1]
        choices = self._models | {"budget": baseline.most_calls, "examples": self.examples}
        defaults = {"encoder": DEFAULT_ENCODER, "edge": DEFAULT_EDGE, "examples": False}
        defaults |= {"budget": data.budget}
        settings = {
            "dataset": data.name,
            "method": "sandwich",
            "seed": baseline.seed,
            "hints": "selected",
            "rows": dict(zip(("training", "selection", "test"), baseline.sizes, strict=True)),
            "labels": list(LABEL_WORDS.get(data.name, data.task.labels)),
            "task": {"metric": data.task.metric},
        }
        return baseline.setup.job(
            data.experiment,
            versions.SELECTED,
            settings | choices,
            self._compute,
            baseline.setup.inputs(lambda: baseline.splits.fingerprint, **self._models),
            # A test row may also be sent with the untuned selector.
            Calls(min(baseline.most_calls, MOST_CALLS), (2 + len(_WITHOUT_THE_EDGE)) * test_size),
            {name: value for name, value in choices.items() if value != defaults[name]},
            {"dataset": data.name, "methods": "sandwich"},
        )

    @property
    def _models(self) -> dict[str, str]:
        """The local models by role. Only a task whose answers are generated needs an edge model."""
        models = {"encoder": self.encoder}
        if self.baseline.task.kind != "choice":
            models["edge"] = self.baseline.edge or DEFAULT_EDGE
        return models

    def _compute(self) -> dict[str, Any]:
        print(self.job().name, flush=True)
        baseline = self.baseline
        setup = baseline.setup
        splits = baseline.splits
        table = UsersTable(baseline.data.name, baseline.task)
        models = self._models
        options = Options(
            cloud=setup.cloud or setup.model(setup.usual_cloud, "cloud"),
            base_url=setup.base_url,
            hints="selected",
            encoder=setup.model(self.encoder),
            edge=setup.model(models["edge"]) if "edge" in models else None,
            examples=self.examples,
            seed=baseline.seed,
            budget=baseline.most_calls,
        )

        def scored(predictions: Sequence[str | None]) -> dict[str, Any]:
            answers = table.in_the_papers_words(predictions)
            task = baseline.task
            metrics = {task.metric: overall(task, splits.test, answers)}
            return {"metrics": metrics, **row_scores(task, splits.test, answers)}

        # `leap tune` cross-validates, so it also trains on the baselines' validation set.
        plan = table.plan(splits.training + splits.selection, options)
        test = table.unlabelled(splits.test)
        sandwich, traces, results = tune_and_test(plan, test, scored, setup, baseline.most_calls)
        fits = sandwich.hinter.fill.fits
        for name, (hinter_class, x) in _WITHOUT_THE_EDGE.items():
            control = replace(sandwich, hinter=hinter_class(sandwich.task, fits), x=np.array(x))
            replied = control.ask(control.hint(traces))
            results["controls"][name] = scored([trace.read for trace in replied])
        return results | {"test_hashes": [row.hash for row in splits.test]}

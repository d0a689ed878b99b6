"""Selected hints as a scikit-learn classifier."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from leap_app.defaults import DEFAULT_BUDGET
from leap_app.endpoint.connect import connect_for_tuning
from leap_app.files import label_key
from leap_app.files.class_labels import ClassIndex
from leap_app.files.records import eager_frame, is_frame
from leap_app.options import CloudOptions, Options
from leap_app.serving.server import Server
from leap_app.serving.tuned import unlabelled_rows
from leap_app.targets import Targets, encode_targets
from leap_app.tuning import fit_pool, fit_selected
from leap_app.tuning.plan import Plan, make_plan
from leap_app.tuning.run import warn
from leap_core.cloud.function import CloudFunction, as_function_cloud
from leap_core.cloud.ledger import Ledger
from leap_core.cloud.meter import Meter
from leap_core.errors import InputError
from leap_core.models.devices import resolve_device
from leap_core.sandwich import Trace
from leap_core.selected.head import fitting


class SandwichClassifier(ClassifierMixin, BaseEstimator):
    """A sandwich with selected hints, for `cross_val_score`, `Pipeline` and the like.

    The arguments are those of `tune`. `budget` is for each `fit`, which keeps no rows or calls back
    for a comparison and writes no folder. Predicting makes at most two calls a row.

    `label_names` is what the cloud is shown for each of `classes_`, in that order. It is needed
    where `y` holds numbers, as it does inside `VotingClassifier` and `cross_val_predict`.

    Rows whose `y` is -1, None, NaN or "" form the unlabelled pool, as in `sklearn.semi_supervised`.
    -1 is a class only if `label_names` counts it, if other labels are negative too, or if there is
    just one other number, as with -1 and +1.

    Attributes:
        transduction_: the label of each row of `X`: the one given, or the one found.
        classes_: the labels, sorted, and of the type that `y` had.
        form_: what answers: `"edge"`, `"cloud"` or `"sandwich"`.
        reason_: why tuning chose that form.
        calls_: the calls that tuning made, with those that the ledger had already.
    """

    def __init__(
        self,
        *,
        cloud: str | CloudFunction | None = None,
        base_url: str | None = None,
        encoder: str | None = None,
        template: str | None = None,
        metric: str | None = None,
        examples: bool = True,
        label_names: Sequence[str] | None = None,
        budget: int = DEFAULT_BUDGET,
        seed: int = 0,
        ledger: str | os.PathLike[str] | None = None,
        device: str = "auto",
        concurrency: int | None = None,
        reply_tokens: int | None = None,
        extra_body: Mapping[str, Any] | None = None,
    ) -> None:
        self.cloud, self.base_url, self.encoder = cloud, base_url, encoder
        self.template, self.metric, self.examples = template, metric, examples
        self.label_names = label_names
        self.budget, self.seed, self.ledger, self.device = budget, seed, ledger, device
        self.concurrency, self.reply_tokens, self.extra_body = concurrency, reply_tokens, extra_body

    def fit(self, X: Any, y: Any) -> Self:
        """Tune on `X`, which is texts or a table of them, and on their labels `y`."""
        table = _table(X)
        targets = encode_targets(y, self.label_names)
        plan = self._plan(table, targets)
        options, inputs, classes = plan.options, plan.inputs, targets.classes
        numbers = {label_key(name): number for number, name in enumerate(targets.names)}
        device = resolve_device(self.device)
        warn(plan, "Give their names with `label_names`.")
        cloud = connect_for_tuning(plan, device)
        meter = Meter(cloud, Ledger(self.ledger), options.budget)
        trained = fit_selected.train(plan, meter, device)

        plain, tensors = trained.edge.stored()
        # As arrays, so that a pickle made with a GPU opens without one.
        self._stored = plain, {name: each.detach().cpu().numpy() for name, each in tensors.items()}
        self._manifest, self._home = trained.manifest, Path.cwd()
        self._numbers = {each: numbers[label_key(each)] for each in plan.task.labels}
        self._by_name = _has_names(X)
        self.__dict__.pop("feature_names_in_", None)
        if self._by_name:
            self.feature_names_in_ = np.array(inputs, dtype=object)
        self.__dict__.pop("_server", None)
        self.classes_, self.n_features_in_, self.calls_ = classes, len(inputs), meter.paid_calls
        self.form_, self.reason_ = trained.policy.served, trained.manifest["report"]["reason"]
        found = np.zeros(len(table), dtype=int)
        found[~targets.is_unlabelled] = targets.class_indices
        if trained.teacher:
            commonest = next(iter(plan.label_counts))  # for a blank row
            answers = (t.answer or commonest for t in fit_pool.answers(plan, trained.teacher))
            found[targets.is_unlabelled] = [self._numbers[answer] for answer in answers]
        self.transduction_ = classes[found]
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The label of each row."""
        numbers = [self._numbers[str(t.answer or t.opinion.answer)] for t in self._traces(X)]
        return self.classes_[np.array(numbers, dtype=int)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's chance of each of `classes_`. A row unlike all solved ones gets even chances.

        `predict` can give another label than the likeliest: macro-F1 favours rare labels, and under
        the form `"cloud"` the cloud's answer stands.
        """
        traces, weights = self._traces(X), self._stored[0]["label_weights"]
        probabilities = np.zeros((len(traces), len(self.classes_)))
        for own, trace in zip(probabilities, traces, strict=True):
            own[list(self._numbers.values())] = (
                (trace.weighed or trace.opinion).logprobs.exp().tolist()
            )
        for label, number in self._numbers.items():
            probabilities[:, number] /= weights.get(label, 1.0)
        fits = np.array([[fitting(trace)] for trace in traces]).reshape(-1, 1)
        return fits * probabilities / probabilities.sum(axis=1, keepdims=True) + (1 - fits) / len(
            self.classes_
        )

    def set_params(self, **params: Any) -> Self:
        """A new `base_url`, `ledger`, `device` or `concurrency` needs no new `fit`."""
        self.__dict__.pop("_server", None)
        return super().set_params(**params)

    def __getstate__(self) -> dict[str, Any]:
        return {name: each for name, each in super().__getstate__().items() if name != "_server"}

    def _plan(self, table: pd.DataFrame, targets: Targets) -> Plan:
        """Check the rows and the parameters as `tune` does, before any model loads."""
        if len(table) != len(targets.is_unlabelled):
            raise InputError(f"X has {len(table)} rows, and y has {len(targets.is_unlabelled)}.")
        inputs = list(table.columns)
        label_column = "label"
        while label_column in map(label_key, inputs):
            label_column += " 2"
        # A `ClassIndex` is taken as it is, even if its name is "-1". A data frame would make it a
        # plain number again, unless its column has the type `object`.
        labels = [ClassIndex(int(index), targets.names) for index in targets.class_indices]
        labelled = table[~targets.is_unlabelled].reset_index(drop=True)
        labelled[label_column] = pd.Series(labels, dtype=object)
        pool = table[targets.is_unlabelled] if targets.is_unlabelled.any() else None
        options = Options.among(self.get_params() | {"hints": "selected", "kind": "classification"})
        plan = make_plan(labelled, inputs, label_column, options, compare=False, unlabelled=pool)
        if set(map(label_key, plan.task.labels)) != set(map(label_key, targets.names)):
            raise InputError("Some labels are empty or are lists. Give `label_names` in words.")
        return plan

    def _traces(self, X: Any) -> list[Trace]:
        check_is_fitted(self)
        table, inputs = _table(X), self._manifest["inputs"]
        if not (self._by_name and _has_names(X)):
            if table.shape[1] != len(inputs):
                raise InputError(f"X has {table.shape[1]} columns, and `fit` had {len(inputs)}.")
            table = table.set_axis(inputs, axis=1)
        return list(self._server.traces(unlabelled_rows(table, inputs)))

    @cached_property
    def _server(self) -> Server:
        plain, arrays = self._stored
        stored = plain, {name: torch.tensor(each) for name, each in arrays.items()}
        ways = self.base_url, self.ledger, resolve_device(self.device), self.concurrency
        server = Server(self._home / "classifier", self._manifest, *ways, stored)
        server.use_transport(CloudOptions(extra_body=self.extra_body).transport_fields)
        if callable(self.cloud):
            server.cloud_function = as_function_cloud(self.cloud)
        return server


def _table(X: Any) -> pd.DataFrame:
    if _has_names(X):
        return X if isinstance(X, pd.DataFrame) else eager_frame(X).to_pandas()
    cells = np.asarray(X, dtype=object)
    is_matrix = (
        cells.ndim == 2 and cells.size and all(isinstance(each, Real) for each in cells.flat)
    )
    if is_matrix or cells.ndim not in (1, 2):
        raise InputError("X must be a list of texts, or a table of them. LEAP needs no vectoriser.")
    cells = cells[:, None] if cells.ndim == 1 else cells
    names = [f"text {number + 1}" for number in range(cells.shape[1])]
    return pd.DataFrame(cells, columns=["text"] if len(names) == 1 else names)


def _has_names(X: Any) -> bool:
    if isinstance(X, pd.DataFrame):
        return all(isinstance(name, str) for name in X.columns)
    return is_frame(X)

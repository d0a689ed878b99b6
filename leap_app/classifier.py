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
from leap_app.files import cell_text, label_key
from leap_app.files.class_labels import ClassIndex
from leap_app.files.records import eager_frame, is_frame
from leap_app.options import CloudOptions, Options
from leap_app.serving.server import Server
from leap_app.serving.tuned import unlabelled_rows
from leap_app.targets import Targets, encode_targets
from leap_app.tuning import fit_selected, pool_answers
from leap_app.tuning.plan import Plan, make_plan
from leap_app.tuning.run import warn
from leap_core.cloud.function import CloudFunction, as_function_cloud
from leap_core.cloud.ledger import Ledger
from leap_core.cloud.meter import Meter
from leap_core.errors import InputError
from leap_core.models.devices import resolve_device
from leap_core.sandwich import Trace
from leap_core.selected.head import in_scope_probability
from leap_core.selected.observations import Observation, row_key


class SandwichClassifier(ClassifierMixin, BaseEstimator):
    """A sandwich with selected hints, for `cross_val_score`, `Pipeline` and the like.

    The arguments are those of `tune`. Each `fit` has the whole `budget`. It holds out no test set,
    runs no baselines and writes no folder. Predicting makes at most two calls a row.

    `label_names` is what the cloud is shown for each of `classes_`, in that order. It is needed
    where `y` holds numbers, as it does inside `VotingClassifier` and `cross_val_predict`.

    Rows whose `y` is -1, None, NaN or "" form the unlabelled pool, as in `sklearn.semi_supervised`.
    -1 is a class only if `label_names` counts it, if other labels are negative too, or if there is
    just one other number, as with -1 and +1.

    Attributes:
        classes_: the labels, sorted, and of the type that `y` had.
        transduction_: the label of each row of `X`: the given one, or else the predicted one.
        replies_: the class that the cloud named for each row of `X`, or None. Given to the next
            `fit` as `replies`, they save asking about those rows again.
        form_: `"edge"` if no new row will be sent to the cloud, and otherwise `"sandwich"`.
        reason_: why, in a sentence.
        calls_: the calls that tuning made, including those that the ledger answered.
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
        self.cloud = cloud
        self.base_url = base_url
        self.encoder = encoder
        self.template = template
        self.metric = metric
        self.examples = examples
        self.label_names = label_names
        self.budget = budget
        self.seed = seed
        self.ledger = ledger
        self.device = device
        self.concurrency = concurrency
        self.reply_tokens = reply_tokens
        self.extra_body = extra_body

    def fit(self, X: Any, y: Any, replies: Any = None) -> Self:
        """Tune on `X`, which is n texts or a table of n rows, and on their n labels `y`.

        `replies` has an LLM's earlier answer to each row, or None where there is none. An answer
        is one of the classes, or a text that names one. Such rows are not asked about.
        """
        table = _as_table(X)
        targets = encode_targets(y, self.label_names)
        plan = self._plan(table, targets, replies)
        device = resolve_device(self.device)
        warn(plan, "Give their names with `label_names`.")
        meter = Meter(connect_for_tuning(plan, device), Ledger(self.ledger), plan.options.budget)
        trained = fit_selected.train(plan, meter, device)

        self._drop_server()
        self._manifest = trained.manifest
        self._working_directory = Path.cwd()  # a local model's path may be relative to it
        self._edge_state, tensors = trained.edge.stored()
        # As NumPy arrays, so that a pickle made with a GPU opens without one.
        self._edge_arrays = {name: value.detach().cpu().numpy() for name, value in tensors.items()}
        # The task has its own order and spelling of the labels, which this dictionary keeps.
        index_of_key = {label_key(name): index for index, name in enumerate(targets.names)}
        self._class_index = {label: index_of_key[label_key(label)] for label in plan.task.labels}

        self.classes_ = targets.classes
        self.n_features_in_ = len(plan.inputs)
        self.__dict__.pop("feature_names_in_", None)  # of an earlier fit
        if _has_column_names(X):
            self.feature_names_in_ = np.array(plan.inputs, dtype=object)
        self.calls_ = meter.paid_calls
        self.form_ = trained.fit.policy.served
        self.reason_ = trained.manifest["report"]["reason"]

        class_indices = np.zeros(len(table), dtype=int)
        class_indices[~targets.is_unlabelled] = targets.class_indices
        if plan.pool:
            commonest_label = next(iter(plan.label_counts))  # for a blank row, which has no answer
            class_indices[targets.is_unlabelled] = [
                self._class_index[trace.answer or commonest_label]
                for trace in pool_answers.traces(plan, trained.fit)
            ]
        self.transduction_ = self.classes_[class_indices]
        self.replies_ = self._replies_by_row(table, trained.fit.observations)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the label of each row, shape (n,). A blank row gets the edge's best guess."""
        labels = [str(trace.answer or trace.opinion.answer) for trace in self._traces(X)]
        class_indices = np.array([self._class_index[label] for label in labels], dtype=int)
        return self.classes_[class_indices]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each row's probability of each of `classes_`, shape (n, classes).

        An out-of-distribution row is shrunk towards the uniform distribution. `predict` can give
        another label than the most probable: macro-F1 favours rare labels, and for an
        out-of-distribution row the cloud's answer stands.
        """
        traces = self._traces(X)
        class_count = len(self.classes_)
        columns = list(self._class_index.values())  # in the task's order of the labels
        probabilities = np.zeros((len(traces), class_count))
        for row, trace in enumerate(traces):
            opinion = trace.adapter_opinion or trace.opinion  # the adapter's, if the row was sent
            probabilities[row, columns] = opinion.logprobs.exp().tolist()
        # Training for macro-F1 weights the classes, which inflates the rare ones. Undo that.
        class_weights = self._edge_state["label_weights"]
        for label, column in self._class_index.items():
            probabilities[:, column] /= class_weights.get(label, 1.0)
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        in_scope = [in_scope_probability(trace.opinion, bool(trace.second)) for trace in traces]
        shrinkage = np.array(in_scope).reshape(-1, 1)
        return shrinkage * probabilities + (1 - shrinkage) / class_count

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A new `base_url`, `ledger`, `device` or `concurrency` needs no `fit`."""
        self._drop_server()
        return super().set_params(**params)

    def __getstate__(self) -> dict[str, Any]:
        """Leave the loaded models and the connection, with its API key, out of a pickle."""
        return {name: value for name, value in super().__getstate__().items() if name != "_server"}

    def _plan(self, table: pd.DataFrame, targets: Targets, replies: Any) -> Plan:
        """Check the rows and the parameters as `tune` does, before any model loads."""
        if len(table) != len(targets.is_unlabelled):
            raise InputError(f"X has {len(table)} rows, and y has {len(targets.is_unlabelled)}.")
        inputs = list(table.columns)
        label_column = _unused_name("label", inputs)
        replies_column = None
        reply_texts = _reply_texts(replies, targets)
        if any(reply_texts):
            replies_column = _unused_name("replies", inputs)
            table = table.assign(**{replies_column: reply_texts})
        # A `ClassIndex` is taken as it is, even if its name is "-1". A data frame would make it a
        # plain number again, unless its column has the type `object`.
        labels = [ClassIndex(int(index), targets.names) for index in targets.class_indices]
        labelled = table[~targets.is_unlabelled].reset_index(drop=True)
        labelled[label_column] = pd.Series(labels, dtype=object)
        pool = table[targets.is_unlabelled] if targets.is_unlabelled.any() else None
        options = Options.among(self.get_params() | {"hints": "selected", "kind": "classification"})
        plan = make_plan(
            labelled,
            inputs,
            label_column,
            options,
            compare=False,
            unlabelled=pool,
            replies=replies_column,
        )
        if set(map(label_key, plan.task.labels)) != set(map(label_key, targets.names)):
            raise InputError("Some labels are empty or are lists. Give `label_names` in words.")
        return plan

    def _replies_by_row(
        self, table: pd.DataFrame, observations: Mapping[str, Observation]
    ) -> np.ndarray:
        """Return the class that the cloud named for each row of the table, or None."""
        replies = np.full(len(table), None, dtype=object)
        for position, row in enumerate(unlabelled_rows(table, self._manifest["inputs"])):
            observation = observations.get(row_key(row))
            if observation and observation.answer is not None:
                replies[position] = self.classes_[self._class_index[observation.answer]]
        return replies

    def _traces(self, X: Any) -> list[Trace]:
        """Run the rows. Columns are matched by name if `X` has names and had them in `fit`."""
        check_is_fitted(self)
        table = _as_table(X)
        inputs = self._manifest["inputs"]
        matches_by_name = hasattr(self, "feature_names_in_") and _has_column_names(X)
        if not matches_by_name:
            if table.shape[1] != len(inputs):
                raise InputError(f"X has {table.shape[1]} columns, and `fit` had {len(inputs)}.")
            table = table.set_axis(inputs, axis=1)
        return list(self._server.traces(unlabelled_rows(table, inputs)))

    @cached_property
    def _server(self) -> Server:
        """The models and the connection, made at the first prediction from what `fit` kept."""
        tensors = {name: torch.tensor(array) for name, array in self._edge_arrays.items()}
        server = Server(
            self._working_directory / "classifier",  # a stand-in: the edge is given below
            self._manifest,
            self.base_url,
            self.ledger,
            resolve_device(self.device),
            self.concurrency,
            (self._edge_state, tensors),
        )
        server.use_transport(CloudOptions(extra_body=self.extra_body).transport_fields)
        if callable(self.cloud):
            server.cloud_function = as_function_cloud(self.cloud)
        return server

    def _drop_server(self) -> None:
        """Clear the cached `_server`, so that the next prediction makes it anew."""
        self.__dict__.pop("_server", None)


def _as_table(X: Any) -> pd.DataFrame:
    """Return `X` as a pandas frame. Unnamed columns become "text", or "text 1", "text 2", ..."""
    if _has_column_names(X):
        return X if isinstance(X, pd.DataFrame) else eager_frame(X).to_pandas()
    cells = np.asarray(X, dtype=object)
    if cells.ndim not in (1, 2) or _is_feature_matrix(cells):
        raise InputError("X must be a list of texts, or a table of them. LEAP needs no vectoriser.")
    if cells.ndim == 1:
        cells = cells[:, None]
    column_count = cells.shape[1]
    if column_count == 1:
        return pd.DataFrame(cells, columns=["text"])
    return pd.DataFrame(cells, columns=[f"text {index + 1}" for index in range(column_count)])


def _unused_name(name: str, columns: Sequence[str]) -> str:
    while name in map(label_key, columns):
        name += " 2"
    return name


def _reply_texts(replies: Any, targets: Targets) -> list[str]:
    """Return each row's reply as text, with a class replaced by its name. "" is no reply."""
    if replies is None:
        return []
    cells = np.asarray(replies, dtype=object)
    row_count = len(targets.is_unlabelled)
    if cells.shape != (row_count,):
        raise InputError(f"`replies` must have one item for each of the {row_count} rows.")
    name_of_class = dict(zip(map(cell_text, targets.classes), targets.names, strict=True))
    name_of_class.setdefault("-1", "")  # as in `y`
    return [name_of_class.get(text, text) for text in map(cell_text, cells)]


def _is_feature_matrix(cells: np.ndarray) -> bool:
    """Return whether the cells are a table of numbers only, as a vectoriser would give."""
    return cells.ndim == 2 and cells.size > 0 and all(isinstance(cell, Real) for cell in cells.flat)


def _has_column_names(X: Any) -> bool:
    if isinstance(X, pd.DataFrame):  # whose columns may be mere numbers
        return all(isinstance(name, str) for name in X.columns)
    return is_frame(X)

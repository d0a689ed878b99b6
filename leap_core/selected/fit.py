"""Tuning with selected hints, from labelled examples, an unlabelled pool, or both.

1. A sample of the examples is sent with the edge's out-of-fold predictions, and a better hint is
   searched for on them (search.py).
2. The pool's rows are sent while a call is worth its price (asking.py). Their posteriors answer
   the pool (pool.py), and are distilled into the edge (distillation.py).
3. The examples' replies decide how a new row's reply is weighed, and if it is bought (routing.py).

No test row is read, and no row that has a reply is sent again, except with other hints by a search
that the budget had cut short.
"""

import random
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any

from torch import Tensor

from leap_core.cloud.meter import Meter
from leap_core.sandwich import LabelledTrace, Opinion, Trace
from leap_core.seeds import derive_seed
from leap_core.selected import sizes
from leap_core.selected.asking import (
    answer,
    ask_within_budget,
    calls_left,
    observation_of,
    query_pool,
    recalled,
    replay,
    worth_a_call,
)
from leap_core.selected.distillation import distil
from leap_core.selected.edge import LearningEdge, choose_answers
from leap_core.selected.head import Head, in_scope_probability
from leap_core.selected.label_edge import LabelEdge
from leap_core.selected.observations import Observation, row_key
from leap_core.selected.pool import PoolModel
from leap_core.selected.routing import Policy, Routing, fit_routing, routed
from leap_core.selected.search import START, Search, uncertain
from leap_core.selected.trials import TrialRunner
from leap_core.storage import digest
from leap_core.task import Row

__all__ = ["METHOD_VERSION", "Fit", "Policy", "answer", "fit"]

METHOD_VERSION = 5  # raise it with any change that would alter a run with selected hints


@dataclass(frozen=True)
class Fit:
    """The result of `fit`, besides the edge, which it has fitted in place."""

    policy: Policy
    reason: str  # for the policy, in a sentence or two for the user
    out_of_fold: list[LabelledTrace]  # the final edge's predictions for examples that it never saw
    # Some of those, answered as new rows would be. Each has `read` if it has a reply, sent or not.
    validated: list[LabelledTrace]
    observations: dict[str, Observation]  # those that were given, and those that were bought
    routing_scores: list[float]  # of a sample of unseen rows
    cloud_accuracy: float | None  # as estimated; None without any reply
    curve: list[dict[str, Any]]  # of the search for a hint
    untuned: Policy  # the policy for the starting hint, as a control
    untuned_edge: LearningEdge  # and its edge, which differs in the reply model alone
    out_of_budget: bool
    chosen_x: list[float] | None  # the policy's x, unless a later run should still search for one
    pool: list[Trace] = field(default_factory=list)  # an answered trace for each row
    pool_probabilities: Tensor | None = None  # (pool, labels): the posteriors
    label_values: list[float] = field(default_factory=list)  # of a person's label for each row


@dataclass
class _SentExamples:
    """The labelled examples that this run sent, by the `id` of their rows."""

    x: list[float]
    heard: dict[int, Trace] = field(default_factory=dict)  # with the hint x
    heard_at_start: dict[int, Trace] = field(default_factory=dict)  # with the starting hint
    searched_on: set[int] = field(default_factory=set)  # these can no longer validate x
    curve: list[dict[str, Any]] = field(default_factory=list)
    out_of_budget: bool = False
    is_search_complete: bool = False  # it had enough rows, and enough budget


def fit(
    edge: LearningEdge,
    examples: Sequence[Row],
    out_of_fold: list[LabelledTrace],
    meter: Meter | None,
    seed: int,
    pool: Sequence[Row] = (),
    pool_vectors: Tensor | None = None,
    observations: Mapping[str, Observation] = MappingProxyType({}),
    x: list[float] | None = None,
    hand_picked: Collection[str] = (),
) -> Fit:
    """Fit `edge` in place, and decide how new rows are answered. It never exceeds the budget.

    Args:
        out_of_fold: from `edge.predict_out_of_fold`; empty if the examples are too few for that.
        meter: with None no call is made, and the policy sends no row.
        pool: distinct unlabelled rows of a classification, with `pool_vectors` (pool, width).
        observations: the replies that are already bought, by `row_key`. They may name only the
            task's labels.
        x: the hint of an earlier run. With it there is no search. Without it, the search also uses
            the examples whose prompts `meter` has already counted, and so continues an earlier one.
        hand_picked: the `row_key`s of examples that were labelled because they were doubtful.
            They are learnt from, but would bias an estimate of the cloud's accuracy, so they are
            not sent and their replies are not read.
    """
    edge.reply_model = None
    unread = {key: reply for key, reply in observations.items() if key in hand_picked}
    observations = {key: reply for key, reply in observations.items() if key not in hand_picked}
    random_examples = [row for row in out_of_fold if row_key(row.truth) not in hand_picked]
    sample = _sample(random_examples, seed, has_pool=bool(pool))
    sent = _SentExamples(START if x is None else x)
    if meter:
        unasked = [row for row in sample if row_key(row.truth) not in observations]
        asked = [row for row in sample if row_key(row.truth) in observations]
        sent = _send_examples(edge, meter, unasked, asked, out_of_fold, seed, x, bool(pool))
    if edge.task.classifies:
        observations |= {row_key(trace.row): observation_of(trace) for trace in sent.heard.values()}
    edge.fit(examples, seed)

    model = None
    pool_results: dict[str, Any] = {}
    unseen = [trace for trace, _ in out_of_fold]
    out_of_budget = sent.out_of_budget
    if pool:
        assert isinstance(edge, LabelEdge) and pool_vectors is not None
        model = PoolModel(edge, examples, pool, pool_vectors, seed, bool(out_of_fold))
        model.update(observations)
        sent_pool = {}
        if meter:
            sandwich = TrialRunner(edge, meter).sandwich(sent.x)
            sent_pool = query_pool(model, sandwich, observations, seed)
        has_no_budget = calls_left(meter) < 2  # a row may take two calls
        out_of_budget |= has_no_budget and (meter is None or bool(worth_a_call(model)))
        pool_results = _answer_pool(model, sent_pool, observations)
        out_of_fold, opinions = distil(model, seed)
        unseen = [Trace(Row({}), opinion) for opinion in opinions]
    elif not out_of_fold:  # no row is unseen, so the examples must show the range of the scores
        unseen = list(map(Trace.of, examples, edge.look(examples)))

    heard = _with_replies(out_of_fold, sent.heard, observations)
    routing = _route(edge, heard, model)
    untuned = routing
    if sent.heard_at_start:
        untuned = _route(edge, _with_replies(out_of_fold, sent.heard_at_start, {}), model)
    edge.reply_model = routing.reply_model
    out_of_fold = _valued(edge, out_of_fold)

    if meter is None:
        routing = replace(routing, threshold=0.0)
    if routing.threshold:
        validating = {id(row.truth) for row in sample} - sent.searched_on
        validated = [row for row in routing.validated if id(row.truth) in validating]
    else:
        with_reply = {id(row.truth): routed(row, 0.0) for row in routing.validated}
        validated = [with_reply.get(id(row.truth), row) for row in out_of_fold]
        validated = [row for row in validated if row_key(row.truth) not in hand_picked]

    cloud_accuracy = _cloud_accuracy(heard, model)
    is_x_chosen = x is not None or sent.x != START or sent.is_search_complete
    return Fit(
        policy=routing.policy(edge, sent.x),
        reason=_reason(routing, cloud_accuracy, len(heard), has_cloud=meter is not None),
        out_of_fold=out_of_fold,
        validated=validated,
        observations=observations | unread,
        routing_scores=[trace.opinion.routing_score for trace in edge.valued(unseen)],
        cloud_accuracy=cloud_accuracy,
        curve=sent.curve,
        untuned=untuned.policy(edge, START if sent.heard_at_start else sent.x),
        untuned_edge=edge.with_reply_model(untuned.reply_model),
        out_of_budget=out_of_budget,
        chosen_x=sent.x if is_x_chosen else None,
        **pool_results,
    )


def _sample(out_of_fold: list[LabelledTrace], seed: int, has_pool: bool) -> list[LabelledTrace]:
    """Draw the examples to send. The order is by hash, so that added examples displace few."""
    count = sizes.MOST_TRIAL_ROWS_WITH_POOL if has_pool else sizes.MOST_TRIAL_ROWS
    return sorted(out_of_fold, key=lambda row: digest([seed, row.truth.identity]))[:count]


def _send_examples(
    edge: LearningEdge,
    meter: Meter,
    rows: list[LabelledTrace],
    asked: list[LabelledTrace],
    out_of_fold: list[LabelledTrace],
    seed: int,
    x: list[float] | None,
    has_pool: bool,
) -> _SentExamples:
    """Send `rows`, a part of `out_of_fold`, and search for a hint on them unless `x` is given.

    The rows in `asked` already have a reply. Those whose prompts cost nothing join the search.
    """
    runner = TrialRunner(edge, meter)

    def send(rows: list[LabelledTrace], x: list[float]) -> dict[int, Trace]:
        heard = ask_within_budget(runner.sandwich(x), [trace for trace, _ in rows])
        return {id(row.truth): trace for row, trace in zip(rows, heard, strict=False)}

    continues = meter.paid_calls > 0
    # A pool gets at least half of the budget, and the search half of the rest.
    is_limited = meter.budget is not None
    allowance = int(calls_left(meter)) // (2 if has_pool else 1) if is_limited else None
    affordable = rows if allowance is None else rows[: (allowance + 1) // 2]
    with meter.within(None if allowance is None else meter.paid_calls + allowance):
        sent = _SentExamples(START if x is None else x)
        sent.heard = send(affordable, sent.x)
        sent.out_of_budget = len(sent.heard) < len(rows)
        if x is None and continues:
            replayed = replay(runner.sandwich(START), [trace for trace, _ in asked])
            free_rows = [row for row in asked if row.trace in replayed]
            sent.heard |= {id(row.truth): replayed[row.trace] for row in free_rows}
            affordable = free_rows + affordable
        if x is not None or not sent.heard:
            return sent

        shuffled = random.Random(derive_seed(seed, "pool")).sample(out_of_fold, len(out_of_fold))
        search_rows = uncertain([row for row in shuffled if id(row.truth) in sent.heard])
        search = Search(runner, seed)
        sent.x = search.run(search_rows, validation={trace for trace, _ in shuffled[1::2]})
        sent.curve = search.curve
        sent.out_of_budget |= search.out_of_budget
        can_probe = len(search_rows) >= 2 * sizes.PROBE  # half of the rows only validate
        sent.is_search_complete = can_probe and not sent.out_of_budget
        if sent.x != START:
            sent.heard_at_start = sent.heard
            sent.searched_on = {id(row.truth) for row in shuffled[::2]}
            tried = runner.trial(search_rows, sent.x).heard  # the search has paid for these
            sent.heard = {id(row.truth): t for row, t in zip(search_rows, tried, strict=True)}
            sent.heard |= send(
                [row for row in affordable if id(row.truth) not in sent.heard], sent.x
            )
    return sent


def _with_replies(
    out_of_fold: list[LabelledTrace],
    heard: Mapping[int, Trace],
    observations: Mapping[str, Observation],
) -> list[LabelledTrace]:
    """The examples that have a reply, from this run or a stored one, with their latest opinions."""
    rows = []
    for trace, truth in out_of_fold:
        if id(truth) in heard:
            rows.append(LabelledTrace(replace(heard[id(truth)], opinion=trace.opinion), truth))
        elif observation := observations.get(row_key(truth)):
            rows.append(LabelledTrace(recalled(trace, observation), truth))
    return rows


def _route(edge: LearningEdge, heard: list[LabelledTrace], model: PoolModel | None) -> Routing:
    """Fit the routing on whatever replies there are. Without any, no row is sent."""
    if model and (heard or model.has_reply[model.pool].any()):
        held_out_ids = [id(model.rows[index]) for index in model.held_out.tolist()]
        importance_by_id = dict(zip(held_out_ids, model.importance.tolist(), strict=True))
        importance = [importance_by_id[id(truth)] for _, truth in heard]
        return fit_routing(edge, heard, importance, [model.stand_in_replies()])
    if heard:
        return fit_routing(edge, heard, [1.0] * len(heard))
    return Routing(None, Head(edge).start, threshold=0.0, validated=[], loss=0.0)


def _valued(edge: LearningEdge, rows: list[LabelledTrace]) -> list[LabelledTrace]:
    traces = edge.valued([trace for trace, _ in rows])
    return [LabelledTrace(trace, row.truth) for trace, row in zip(traces, rows, strict=True)]


def _answer_pool(
    model: PoolModel, sent: Mapping[int, Trace], observations: Mapping[str, Observation]
) -> dict[str, Any]:
    """The fields of `Fit` that are about the pool."""
    edge = model.edge
    labels = edge.task.labels
    posteriors = model.posteriors()
    logprobs = edge.with_class_weights(posteriors.log())
    choices = choose_answers([labels] * len(logprobs), logprobs, edge.label_weights)
    rows = model.rows[model.pool]
    keys = model.keys[model.pool]

    traces = []
    for position, row_logprobs in enumerate(logprobs.unbind()):
        label, probability = choices[position]
        familiarity = model.familiarity[position]
        is_ood = model.is_ood[position]
        opinion = Opinion(
            label, probability, labels, row_logprobs, familiarity=familiarity, is_ood=is_ood
        )
        observation = observations.get(keys[position], Observation(None))
        confidence = probability * in_scope_probability(opinion, observation.declined)
        trace = sent.get(position) or Trace(rows[position], read=observation.answer)
        traces.append(
            replace(
                trace, opinion=opinion, adapter_opinion=None, answer=label, confidence=confidence
            )
        )
    label_values = model.label_values().tolist()
    return {"pool": traces, "pool_probabilities": posteriors, "label_values": label_values}


def _cloud_accuracy(heard: list[LabelledTrace], model: PoolModel | None) -> float | None:
    """The reply model's estimate for the pool, or else the share of right replies to examples.

    The examples' share also replaces an estimate that stand-ins, which are easy rows, may flatter.
    """
    if model and model.has_reply.any() and not (heard and len(model.stand_ins())):
        return model.reply_model.accuracy(model.logprobs(model.pool))
    if not heard:
        return None
    return sum(trace.read == truth.answer for trace, truth in heard) / len(heard)


def _reason(routing: Routing, cloud_accuracy: float | None, examples: int, has_cloud: bool) -> str:
    if not has_cloud or cloud_accuracy is None:
        return "No call was made."
    if examples:
        basis = f"from {examples} labelled examples"
    else:
        basis = "only from how often it agrees with the edge"
    estimate = f"The cloud's accuracy is estimated at {cloud_accuracy:.0%}, {basis}."
    if not routing.threshold:
        return f"{estimate} No row is expected to gain enough from it to repay a call."
    return (
        f"{estimate} A row is sent if a reply is expected to add at least "
        f"{100 * sizes.CALL_PRICE:.0f} points to its chance of being right."
    )

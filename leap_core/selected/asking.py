"""Sending rows to the cloud within a budget, and never sending one that already has a reply."""

import random
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from string import ascii_uppercase

import torch

from leap_core.cloud.interface import Reply, Request
from leap_core.cloud.meter import BudgetExhausted, Meter
from leap_core.sandwich import Hint, Sandwich, Trace
from leap_core.seeds import derive_seed
from leap_core.selected.head import Head, has_logprobs
from leap_core.selected.label_edge import chunks
from leap_core.selected.observations import Observation, row_key
from leap_core.selected.pool import PoolModel
from leap_core.selected.sizes import (
    HALFWAY_REPLIES,
    MOST_TRIAL_ROWS_WITH_POOL,
    POOL_PRICES,
    SMALLEST_BATCH,
)

_BATCH_SHARE = 0.25  # of the rows that are worth a call; their replies make many others needless


def calls_left(meter: Meter | None) -> float:
    """How many more calls the budget allows. It may be infinite."""
    if meter is None:
        return 0
    return torch.inf if meter.budget is None else max(0, meter.budget - meter.paid_calls)


def ask_within_budget(sandwich: Sandwich, traces: Sequence[Trace]) -> list[Trace]:
    """Send as many of the first traces as the budget pays for, and return those with replies."""
    heard: list[Trace] = []
    while len(heard) < len(traces):
        # A row may need a second call, so only this many are sure to be paid for.
        affordable = int(min(len(traces), calls_left(sandwich.meter) / sandwich.hinter.most_calls))
        if not affordable:
            break
        heard += sandwich.ask(sandwich.hint(traces[len(heard) : len(heard) + affordable]))
    return heard


def replay(sandwich: Sandwich, traces: Sequence[Trace]) -> dict[Trace, Trace]:
    """Map each trace whose very prompt the run has paid for to itself with the reply.

    It makes no call, and uses none of the budget.
    """
    assert sandwich.meter is not None
    heard = {}
    for trace in traces:
        with sandwich.meter.replaying(), suppress(BudgetExhausted):
            (heard[trace],) = sandwich.ask(sandwich.hint([trace]))
    return heard


def observation_of(trace: Trace) -> Observation:
    """Keep of a sent row's trace what a later run needs."""
    logprobs = trace.reply.logprobs if has_logprobs(trace) else None
    return Observation(trace.read, trace.second is not None, trace.hint.offered, logprobs)


def recalled(trace: Trace, observation: Observation) -> Trace:
    """Fill a trace in from a stored observation, as if it had been sent. See `Head.reweigh`."""
    logprobs = tuple(observation.logprobs or ())
    request = Request("", 0, options=tuple(ascii_uppercase[: len(logprobs)]))
    reply = Reply(observation.answer or "", logprobs or None)
    return replace(
        trace,
        hint=Hint("", request, offered=tuple(observation.offered)),
        reply=reply,
        second=reply if observation.declined else None,
        is_sent=True,
        read=observation.answer,
    )


def answer(
    sandwich: Sandwich, traces: Sequence[Trace], observations: Mapping[str, Observation]
) -> tuple[list[Trace], dict[str, Observation]]:
    """Route the edge's traces as `sandwich.route` does, but use a stored reply where there is one.

    Returns the final traces, and the observations together with any new ones.
    """
    head = sandwich.adapter
    assert isinstance(head, Head)
    to_send = [trace for trace in traces if sandwich.sends(trace)]
    known = [trace for trace in to_send if row_key(trace.row) in observations]
    unknown = [trace for trace in to_send if row_key(trace.row) not in observations]
    stored = head.reweigh([recalled(trace, observations[row_key(trace.row)]) for trace in known])
    sent = sandwich.send(unknown) if unknown else []
    final = dict(zip(known + unknown, sandwich.conclude(stored) + sent, strict=True))

    all_observations = dict(observations)
    if sandwich.task.classifies:
        all_observations |= {row_key(trace.row): observation_of(trace) for trace in sent}
    return [final.get(trace, trace) for trace in traces], all_observations


def query_pool(
    model: PoolModel,
    sandwich: Sandwich,
    observations: dict[str, Observation],
    seed: int,
) -> dict[int, Trace]:
    """Active learning: ask about the rows whose call is worth most, until none is worth its price.

    It adds the replies to `observations` and to `model`, and returns the sent rows' traces by
    their position in the pool.
    """
    sent: dict[int, Trace] = {}

    def ask(positions: list[int]) -> int:
        heard = ask_within_budget(sandwich, _pool_traces(model, positions))
        sent.update(zip(positions, heard, strict=False))
        observations.update({row_key(trace.row): observation_of(trace) for trace in heard})
        if heard:
            model.update(observations)
        return len(heard)

    # If the examples have not tested the cloud enough, the rows that the edge is surest of do so.
    stand_ins = model.stand_ins()
    has_reply = model.has_reply[stand_ins]
    missing = MOST_TRIAL_ROWS_WITH_POOL - int(has_reply.sum())
    missing = int(min(missing, calls_left(sandwich.meter) / 2))
    if missing > 0:
        unasked = (stand_ins[~has_reply] - len(model.examples)).tolist()
        random.Random(derive_seed(seed, "stand-ins")).shuffle(unasked)
        ask(unasked[:missing])

    while True:
        candidates = worth_a_call(model)
        wanted = min(len(candidates), calls_left(sandwich.meter))
        batch_size = max(SMALLEST_BATCH, int(_BATCH_SHARE * wanted))
        if ask(candidates[:batch_size]) < SMALLEST_BATCH:
            return sent


def worth_a_call(model: PoolModel) -> list[int]:
    """The positions of the pool's rows whose call is worth its price, the most valuable first."""
    replies = int(model.has_reply[model.pool].sum())
    lowest, highest = POOL_PRICES
    price = lowest + (highest - lowest) * replies / (replies + HALFWAY_REPLIES)
    values, positions = model.call_values().sort(descending=True, stable=True)
    return positions[values > price].tolist()


def _pool_traces(model: PoolModel, positions: list[int]) -> list[Trace]:
    """Start traces for rows of the pool. Their shortlists come from the propagated beliefs."""
    edge = model.edge
    traces: list[Trace] = []
    for part in chunks(positions):
        indices = model.labels.new_tensor(part) + len(model.examples)
        rows = [model.rows[index] for index in indices.tolist()]
        logprobs = edge.with_class_weights(model.logprobs(indices)).double()
        opinions = edge.opinions_of(edge.scorer, rows, model.vectors[indices], logprobs)
        traces += map(Trace.of, rows, opinions)
    return traces

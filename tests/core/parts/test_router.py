import math

import numpy as np
from sandwiches import judged

from leap_core.task import Row
from leap_core.written.router import Router, fit_router


def neediest(needs, count):
    return np.argsort(-needs, kind="stable")[:count].tolist()


def sure(probability, text="same", answer="a"):
    return judged(Row({"text": text}), None, [answer], [math.log(probability)])


def test_with_no_evidence_the_most_doubted_rows_go():
    traces = [sure(0.9), sure(0.4), sure(1, answer=None), sure(0.7)]
    assert neediest(Router().needs(traces), 2) == [2, 1]


def test_it_learns_that_the_cloud_helps_long_rows():
    probabilities, long = np.random.default_rng(0).uniform(0.3, 1, 80), list(range(1, 40, 2))
    traces = [sure(each, "x" * (400 if i % 2 else 20)) for i, each in enumerate(probabilities)]
    router = fit_router(traces[:40], [i % 2 for i in range(40)])
    assert sorted(neediest(router.needs(traces[40:]), 20)) == long
    assert sorted(neediest(Router().needs(traces[40:]), 20)) != long


def test_chance_never_makes_it_send_the_surest_rows_first():
    traces = [sure(each) for each in np.linspace(0.1, 1, 8)]
    for seed in range(40):
        router = fit_router(traces, np.random.default_rng(seed).integers(-1, 2, 8).tolist())
        assert (np.diff(router.needs(traces)) <= 1e-12).all()

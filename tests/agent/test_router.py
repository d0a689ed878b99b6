import math

import numpy as np

from leap_core.agent.adapter import Opinion
from leap_core.agent.router import Router, fit_router, neediest
from leap_core.tasks.task import Row


def sure(probability):
    return Opinion("a", "a", [math.log(probability)])


def test_with_no_evidence_the_most_doubted_rows_go():
    opinions = [sure(0.9), sure(0.4), Opinion("?", None, [0.0]), sure(0.7)]
    needs = Router().needs([Row({"text": "same"})] * 4, opinions)
    assert neediest(needs, 2).tolist() == [False, True, True, False]


def test_it_learns_that_the_cloud_helps_long_rows():
    generator = np.random.default_rng(0)
    rows = [Row({"text": "x" * (400 if i % 2 else 20)}) for i in range(80)]
    opinions = [sure(each) for each in generator.uniform(0.3, 1, 80)]
    long = [i % 2 == 1 for i in range(80)]
    router = fit_router(rows[:40], opinions[:40], long[:40])
    assert neediest(router.needs(rows[40:], opinions[40:]), 20).tolist() == long[40:]
    assert neediest(Router().needs(rows[40:], opinions[40:]), 20).tolist() != long[40:]


def test_it_learns_from_a_further_sign():
    rows, opinions = [Row({"text": "same"})] * 30, [sure(0.8)] * 30
    dissent = [i % 3 == 2 for i in range(30)]
    router = fit_router(rows, opinions, dissent, dissent)
    assert neediest(router.needs(rows, opinions, dissent[::-1]), 10).tolist() == dissent[::-1]


def test_chance_never_makes_it_send_the_surest_rows_first():
    rows = [Row({"text": "same"})] * 8
    for seed in range(40):
        generator = np.random.default_rng(seed)
        opinions = [sure(each) for each in np.linspace(0.1, 1, 8)]
        router = fit_router(rows, opinions, generator.integers(-1, 2, 8).tolist())
        assert (np.diff(router.needs(rows, opinions)) <= 1e-12).all()

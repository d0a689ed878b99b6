"""The figure for Theorem A."""

import matplotlib.pyplot as plt
import numpy as np

from proofs import derived
from proofs.figures.marks import formula
from proofs.loop.problem import Loop, Quadratic
from proofs.parameters import Parameters


def distance_against_rounds(run: Parameters, rounds: int = 30) -> None:
    _, axes = plt.subplots()
    problem = Quadratic.random(2, 3, 2.0, 0.5, run.generator("loop figure"))
    for series, (cap, name) in enumerate({2: "Two cuts", 1: "One cut", 4: "Four cuts"}.items()):
        seen = list(Loop(problem, cap, 1.0).solver(10, -problem.a, run.seed).watch(rounds))
        formula(axes, range(rounds), [each.before.distance for each in seen], series, label=name)
    kept = derived.loop_factor(Loop(problem, 2, 1.0).sigma) ** np.arange(rounds)
    bound = derived.squared_distance(kept * seen[0].before.V) ** 0.5
    formula(axes, range(rounds), bound, 4, ls="--", label="Theorem A")
    axes.set(yscale="log", xlabel="round", ylabel=r"$\|w - w^*\|$")
    axes.legend(loc="lower left")

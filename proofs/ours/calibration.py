"""The promise of `leap calibrate`, on a population whose true accuracy is known at every point."""

import numpy as np

from leap_core import promise
from leap_core.sandwich import ALWAYS
from leap_core.seeds import derive_seed
from proofs.comparison import sampled, worst
from proofs.finding import Finding
from proofs.parameters import Parameters

_POPULATION, _TRIALS = 4000, 200
# Rows, and the accuracy asked for. The last is out of reach unless rows are left unanswered.
_CASES = ((40, 0.75), (300, 0.85), (1500, 0.95))


def coverage(run: Parameters) -> Finding:
    generator = np.random.default_rng(derive_seed(run.seed, "promise"))
    routing_score = generator.uniform(0.4, 1, _POPULATION)
    probabilities = np.stack([routing_score, (2 + routing_score) / 3])
    # The confidences are too high, which the promise must not depend on.
    whole = promise.Outcomes(
        routing_score, generator.random(probabilities.shape) < probabilities, probabilities**0.7
    )

    def is_broken(rows: int, accuracy: float) -> bool | None:
        at = generator.integers(_POPULATION, size=rows)
        sample = promise.Outcomes(*(each[..., at] for each in whole))
        point = promise.cheapest(sample, accuracy, promise.chains(accuracy, ALWAYS, 0.8, [0.4, 1]))
        if point is None:
            return None
        right, answered = whole.tally(point)
        return right < accuracy * answered

    found = [[is_broken(*case) for _ in range(_TRIALS)] for case in _CASES]
    made = sum(each is not None for own in found for each in own)
    return Finding(
        None,
        "A promised accuracy is missed in at most 5% of calibrations, at any number of rows",
        worst(sampled(list(map(bool, own)), "≤", 0.05) for own in found),
        f"the share that is missed; {made} of {len(_CASES) * _TRIALS} calibrations made a promise",
    )

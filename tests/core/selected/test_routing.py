"""Which rows a fitted head sends, given what its replies gained on the examples."""

import numpy as np
import pytest

from leap_core.selected.routing import break_even_confidence

CONFIDENCES = np.random.default_rng(0).uniform(0.2, 1.0, 200)


@pytest.mark.parametrize("accuracy", [0.3, 0.6, 0.95, 1.0])
def test_the_accuracy_of_a_second_opinion_is_recovered_from_its_gain(accuracy):
    gain = np.maximum(0, accuracy - CONFIDENCES).sum()
    assert break_even_confidence(CONFIDENCES, gain) == pytest.approx(accuracy)


def test_a_gain_of_one_point_goes_to_the_most_doubtful_rows():
    """Spread over all rows it would repay no call."""
    gains = break_even_confidence(CONFIDENCES, 0.01 * len(CONFIDENCES)) - CONFIDENCES
    assert gains.max() > 0.1 and (gains > 0).mean() < 0.2


def test_without_a_gain_no_row_is_expected_to_gain():
    assert break_even_confidence(CONFIDENCES, 0.0) == CONFIDENCES.min()

import numpy as np
import pytest

from leap_app.serving.repeats import TuningTexts


def traffic(count, seed):
    """Zipf's law: a few texts are very common, and most occur once."""
    return [str(rank) for rank in np.random.default_rng(seed).zipf(1.3, count)]


POOL = traffic(3000, 0)
TUNING = TuningTexts({"labelled"}, POOL)


@pytest.mark.parametrize("seed", range(1, 6))
def test_a_fresh_sample_keeps_its_common_texts(seed):
    texts = traffic(1000, seed)
    assert np.mean([text in TUNING for text in texts]) > 0.8
    assert TUNING.copied_from_tuning(texts).mean() < 0.06
    assert not TUNING.copied_within_file(texts, 85).any()


def test_a_sample_of_the_pool_itself_is_all_copies():
    assert TUNING.copied_from_tuning(POOL[:500]).all()


def test_a_labelled_example_is_a_copy_even_if_the_pool_holds_it_too():
    tuning = TuningTexts({"a", "b"}, ["a", "c", "c", "d", "e"])
    assert tuning.copied_from_tuning(["a", "b", "c", "f"]).tolist() == [True, True, False, False]


def test_a_duplicated_pool_does_not_show_that_texts_recur():
    texts = [str(number) for number in range(100)]
    assert TuningTexts(set(), texts * 2).copied_from_tuning(texts).all()


@pytest.mark.parametrize(
    ("texts", "distinct"),
    [
        ([f"new {n}" for n in range(12)] * 25, 12),
        ([f"new {n}" for n in range(200)] * 2 + ["one more"], 201),
        ([f"new {n}" for n in range(12) for _ in range(20 + n)], 12),
    ],
)
def test_copies_within_a_file_leave_its_distinct_texts(texts, distinct):
    assert (~TUNING.copied_within_file(texts, 85)).sum() == distinct


def test_a_few_texts_count_in_full_where_the_pool_shows_that_they_recur():
    texts = [str(rank) for rank in range(1, 6) for _ in range(100 // rank)]
    assert not TUNING.copied_within_file(texts, 85).any()

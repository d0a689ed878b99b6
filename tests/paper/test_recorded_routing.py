"""Figure 2 from the benchmark's per-row records."""

import pytest

from leap_paper.chapters import claims
from leap_paper.chapters.routing import further_seeds, recorded
from leap_paper.chapters.routing.sweep import Sweep
from leap_paper.records.record import Record


def record(seed, rows):
    """The edge is wrong on every fourth row, and the router knows of half of those."""
    per_row = {
        "row": [str(row) for row in rows],
        "routing_score": [0.0 if row % 8 == 0 else 1.0 - row % 2 / 2 for row in rows],
        "edge_right": [int(row % 4 != 0) for row in rows],
        "right_if_sent": [1] * len(rows),
        "cloud_right": [row % 2 for row in rows],
    }
    settings = {"variant": "main", "method": "leap", "dataset": "finance", "seed": seed}
    return Record("benchmark", 1, settings, {}, {"without_pool": {"per_row": per_row}}, {})


def test_the_lowest_scores_are_sent_first():
    (sweep,) = recorded.sweeps_of([record(0, range(80))]).values()
    assert [recorded.accuracy(sweep.routed(share)) for share in (0, 1 / 8, 1)] == [75, 87.5, 100]
    effects = {name: gap.points for name, gap in sweep.differences(0.25).items()}
    assert effects == {
        recorded.ALL_SENT: -12.5,
        recorded.CLOUD_ALONE: 37.5,
        recorded.AT_RANDOM: 6.25,
    }


def test_rows_that_seeds_share_do_not_narrow_the_interval():
    def width(*records):
        effect = recorded.pooled(recorded.sweeps_of(records), recorded.ALL_SENT)
        return effect.high - effect.low

    one_seed = width(record(0, range(160)))
    same_rows = width(*(record(seed, range(160)) for seed in range(4)))
    new_rows = width(*(record(seed, range(160 * seed, 160 * seed + 160)) for seed in range(4)))
    assert same_rows == pytest.approx(one_seed, rel=0.15)
    assert new_rows < 0.8 * one_seed


def test_the_verdict_is_the_worse_of_the_two_baselines():
    (claim,) = claims.routing(recorded.sweeps_of([record(0, range(400))]), None)
    assert claim.verdict == "does not hold" and claim.effect.endswith(recorded.ALL_SENT)


@pytest.mark.parametrize(("edge_seconds", "verdict"), [(1, "holds"), (9, "does not hold")])
def test_routing_must_also_be_faster(edge_seconds, verdict):
    no_loss = recorded.sweeps_of([record(0, [row for row in range(400) if row % 8 != 4])])
    rows = {"edge": [1] * 5, "cloud": [1] * 5, "set": [0] * 5, "learned": [0] * 5}
    seconds = {"seconds": {"edge": [edge_seconds], "cloud": [10]}}
    run, latency = (Record("routing", 1, {}, {}, results, {}) for results in (rows, seconds))
    assert claims.routing(no_loss, Sweep([run], latency, delay=0))[0].verdict == verdict


def test_further_seeds_join_the_benchmarks_and_none_counts_twice():
    runs = [record(seed, range(80 * seed, 80 * seed + 80)) for seed in range(3)]
    per_row = [run.results["without_pool"]["per_row"] for run in runs[1:]]
    results = {"seeds": [1, 2], "per_row": per_row}
    further = Record(further_seeds.EXPERIMENT, 1, {"dataset": "finance"}, {}, results, {})
    (sweep,) = recorded.sweeps_of([*runs[:2], further]).values()
    assert (sweep.seed_count, len(sweep.row_ids)) == (3, 240)

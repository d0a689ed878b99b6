from dataclasses import replace

import numpy as np
import pytest
from sandwiches import judged
from sklearn.metrics import f1_score

from leap_core.metrics import overall
from leap_core.task import Row
from leap_core.written.blend import fit_blend
from leap_paper.chapters import claims, edge_sizes
from leap_paper.datasets.yes_no import TWEETS_HATE
from leap_paper.records.record import Record
from leap_paper.report import across_sets, tables
from leap_paper.report.scores import Result, among, by_method, versus_best

TASK = TWEETS_HATE.task


def made(method, right, selection=0.5, seed=0, metric="accuracy", variant="main", **results):
    """A record of WiC whose first `right` rows of 100 are right."""
    settings = {"dataset": "wic", "method": method, "variant": variant, "seed": seed}
    results |= {"test_scores": scores(right), "best_round": 0, "curve": [{"selection": selection}]}
    return Record("nlu", 1, settings | {"task": {"metric": metric}}, {}, results, {})


def scores(right):
    return [1.0] * right + [0.0] * (100 - right)


def sandwich(right, hints, replies):
    controls = {"shuffled_hints": hints, "shuffled_replies": replies}
    controls = {name: {"test_scores": scores(count)} for name, count in controls.items()}
    return made("sandwich", right, controls=controls, metrics={})


@pytest.mark.parametrize("seed", range(3))
def test_macro_f1_is_scikit_learns_and_its_interval_is_a_plain_bootstraps(seed):
    generator = np.random.default_rng(seed)
    truths = (generator.random(300) < 0.15).astype(int)
    given = np.where(generator.random(300) < 0.7, truths, generator.integers(-1, 2, 300))

    def f1(rows):
        return f1_score(truths[rows], given[rows], labels=[0, 1], average="macro")

    rows = [Row({}, TASK.labels[truth]) for truth in truths]
    answers = [None if place < 0 else TASK.labels[place] for place in given]
    result = Result([made("icl", 0, metric="macro_f1", test_truths=truths, test_given=given)])
    assert overall(TASK, rows, answers) == pytest.approx(f1(slice(None)))
    assert result.score == pytest.approx(100 * f1(slice(None)))
    plain = [100 * f1(generator.integers(300, size=300)) for _ in range(300)]
    assert result.interval == pytest.approx(np.quantile(plain, [0.025, 0.975]), abs=1.5)


def test_a_blend_names_a_rare_label_that_is_never_the_likelier():
    rows = [Row({}, "yes" if i < 4 else "no") for i in range(40)]
    logprobs = {"yes": [-0.1, -2.0], "no": [-0.1, -4.0]}
    traces = [judged(row, "no", ["no", "yes"], logprobs[row.answer]) for row in rows]
    blend = fit_blend(TASK, rows, traces)
    answers = [blend.verdict(TASK, trace)[0] for trace in traces]
    assert overall(TASK, rows, answers) == 1


def test_a_difference_is_from_the_best_baseline_and_shows_both_scores():
    records = [sandwich(70, 70, 70), made("manual", 50, selection=0.9), made("icl", 90)]
    (gap,) = across_sets.gaps(records, ["manual", "icl"]).values()
    assert gap.baseline == "icl"
    assert gap.worked_out.startswith("▼ -20.0") and gap.worked_out.endswith("70.0 against 90.0")


@pytest.mark.parametrize(
    ("hints", "replies", "credit"),
    [(80, 80, "neither"), (79, 50, "cloud"), (50, 50, "hint and cloud"), (95, 95, "neither")],
)
def test_a_part_is_credited_only_if_its_control_loses(hints, replies, credit):
    assert across_sets.controls_table([sandwich(80, hints, replies)])["credit to"][0] == credit


def test_results_meet_on_the_seeds_that_both_have():
    three = Result([made("sandwich", right, seed=i) for i, right in enumerate((60, 70, 95))])
    two = Result([made("icl", 50, seed=i) for i in range(2)])
    assert three.minus(two).points == pytest.approx(15)
    assert three.minus(Result([made("manual", 50)])).points == pytest.approx(25)


def test_a_baseline_that_learns_is_compared_on_its_own_seeds():
    ours = Result([made("sandwich", right, seed=i) for i, right in enumerate((60, 80))])
    baselines = by_method([made("icl", 55, selection=0.9), made("opro", 58), made("manual", 50)])
    found = versus_best(ours, baselines)
    assert (found.baseline, found.points) == ("opro", 2) and found.compared == pytest.approx(
        (60, 58)
    )
    assert versus_best(ours, among(baselines, ["manual"])).points == 20  # no seed changes it


def test_a_table_of_scores_has_a_dash_where_a_method_was_not_run():
    copa = made("icl", 40)
    copa.settings["dataset"] = "copa"
    records = [sandwich(70, 70, 70), made("icl", 50), made("icl", 60, seed=1), copa]
    table = across_sets.overview_table(records, ["sandwich", "opro", "icl"])
    assert table.map(str).to_dict("list") == {
        "set": ["WiC", "COPA"],
        "metric": ["accuracy"] * 2,
        "sandwich": ["70.0", "–"],
        "icl": ["55.0", "40.0"],
        "seeds": ["1", "1"],
    }
    assert across_sets.ablation_table(records).empty


def test_runs_of_one_machine_share_a_line_that_still_owns_up_to_a_modified_tree():
    def run(day, gpu=None):
        hardware = {"gpu": gpu, "threads": 1, "cpu": "Xeon"}
        origin = {"date": f"2026-12-0{day}", "commit": str(day) * 40, "modified": day == 2}
        origin |= {"hardware": hardware, "seconds": 90}
        return replace(made("icl", 50, seed=day), provenance=origin)

    table = tables.origins_table([run(3), run(1), run(2), run(4), run(5, gpu="H100")])
    assert table[["dates", "commits", "runs", "minutes"]].to_numpy().tolist() == [
        ["2026-12-01 to 2026-12-04", "4, named in the records (some modified)", 4, 6.0],
        ["2026-12-05", "5555555", "icl", 1.5],
    ]


@pytest.mark.parametrize(
    ("right", "verdict"), [(90, "holds"), (61, "cannot tell"), (30, "does not hold")]
)
def test_whether_a_larger_edge_does_better(right, verdict):
    records = [made("sandwich", right, variant="larger"), made("sandwich", 60)]
    assert edge_sizes.table(records)["larger edge, %"].tolist() == [f"{right}.0"]
    assert claims.edge_size(edge_sizes.gains(records)).verdict == verdict

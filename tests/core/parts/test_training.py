from dataclasses import replace

import pytest
import torch
from sandwiches import SMALL, SPLITS, RuleCloud, build

from leap_core import InputError
from leap_core.solver import gaussian, sphere, two_point
from leap_core.task import Row
from leap_core.training import Trainer


@pytest.fixture
def ledger(tmp_path):
    return tmp_path / "ledger.sqlite"


def trained(sandwich, recipe=SMALL, splits=SPLITS, seed=0):
    trainer = Trainer(sandwich, splits, recipe, seed)
    trainer.train()
    return trainer


@pytest.mark.parametrize("estimator", ["two_point", "sampled"])
def test_a_cold_and_a_warm_ledger_give_identical_weights(tiny, ledger, estimator):
    recipe, before = replace(SMALL, estimator=estimator, rounds=20), torch.get_rng_state()
    cold, warm = (trained(build(tiny(), ledger, budget=110), recipe) for _ in range(2))
    assert torch.equal(cold.solver.x, warm.solver.x) and cold.solver.x.any()
    assert torch.equal(cold.solver.y, warm.solver.y) and cold.curve == warm.curve
    meter = cold.sandwich.meter
    assert cold.out_of_budget and meter.sent == meter.paid_calls <= 110
    assert len(set(meter.cloud.prompts)) == meter.sent and warm.sandwich.meter.sent == 0
    assert torch.equal(before, torch.get_rng_state())


def test_the_seed_matters_and_the_test_rows_do_not(tiny, ledger):
    first = trained(build(tiny(), ledger))
    blind = trained(build(tiny(), ledger), splits=replace(SPLITS, test=None))
    other = trained(build(tiny(), ledger), seed=1)
    assert torch.equal(first.solver.x, blind.solver.x)
    assert not torch.equal(first.solver.x, other.solver.x)


@pytest.mark.parametrize("causal", [False, True], ids=["t5", "llama"])
@pytest.mark.parametrize("estimator", ["two_point", "sampled"])
def test_hints_learn_what_the_cloud_rewards(tiny, ledger, estimator, causal):
    def wants_a_word(prompt):
        # A word that the untrained model writes now and then, or there is nothing to reward.
        return "Great" if ("negative" if causal else "positive") in prompt else "Terrible"

    parts = {name: [Row(r.fields, "positive") for r in rows] for name, rows in vars(SPLITS).items()}
    sandwich = build(tiny(causal=causal), ledger, RuleCloud(wants_a_word), adapter=False)
    recipe = replace(SMALL, estimator=estimator, steps=15, pairs=32, hint_rate=0.15, differing=0.95)
    curve = trained(sandwich, recipe, replace(SPLITS, **parts)).curve
    assert curve[0].selection < 0.5 and curve[-1].selection > 0.85


def test_equal_pairs_are_never_sent(tiny, ledger):
    trainer = Trainer(build(tiny(), ledger), SPLITS, SMALL, 0)
    problem, solver, generator = trainer.problem, trainer.solver, torch.Generator().manual_seed(0)
    batch, directions = problem.draw(generator), sphere(8, solver.x, generator)
    still = problem.paired_losses(batch, solver.x, 1e-9 * directions, solver.y, [])
    assert not still.any() and trainer.sandwich.meter.paid_calls == 0
    assert problem.radius > SMALL.radius
    moved = problem.paired_losses(batch, solver.x, directions, solver.y, [])
    assert (moved[..., 0] != moved[..., 1]).any()


def test_the_untuned_start_is_kept_when_nothing_beats_it(tiny, ledger):
    rows = [Row(row.fields, "positive") for row in SPLITS.selection]
    sandwich = build(tiny(), ledger, RuleCloud(lambda _: "Great"))
    trainer = trained(sandwich, splits=replace(SPLITS, selection=rows))
    assert trainer.best_round == 0 and trainer.best is sandwich
    assert not sandwich.weights[0].any() and len(trainer.curve) == 4


def test_the_cut_holds_y_near_the_lower_solution(tiny, ledger):
    recipe = replace(SMALL, rounds=6, steps=4, y_rate=1e-5, adapter_rate=1e-6)
    held, loose = (trained(build(tiny(), ledger), replace(recipe, pull=p)) for p in (0.5, 1e-9))
    assert held.curve[-1].distance < loose.curve[-1].distance / 2
    assert any(point.multipliers and point.multipliers[0] > 0 for point in held.curve)


def test_missing_log_probabilities_stop_the_run_at_once(tiny, ledger):
    sandwich = build(tiny(), ledger)
    sandwich.hinter.options = ("Terrible", "Great")
    with pytest.raises(InputError, match="no log-probabilities"):
        trained(sandwich, replace(SMALL, signal="logprobs"))


def test_ones_own_estimator_takes_the_place_of_ours(tiny, ledger):
    def rewritten(problem, batch, x, y, cuts, generator):
        directions, radius = gaussian(problem.recipe.pairs, x, generator), problem.radius
        pairs = problem.paired_losses(batch, x, radius * directions, y, cuts)
        return two_point(directions, pairs, radius)

    recipe = replace(SMALL, rounds=1, estimator="mine")
    with pytest.raises(InputError, match="Unknown estimator 'mine'"):
        Trainer(build(tiny(), ledger), SPLITS, recipe, 0)
    own = Trainer(build(tiny(), ledger), SPLITS, recipe, 0, rewritten)
    own.train()
    ours = replace(recipe, estimator="two_point")
    assert torch.equal(
        own.solver.x, trained(build(tiny(), ledger), replace(ours, gaussian=True)).solver.x
    )
    assert not torch.equal(own.solver.x, trained(build(tiny(), ledger), ours).solver.x)

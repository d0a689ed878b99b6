import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from planted_table import planted

from leap_core.errors import InputError
from leap_core.problem import Batch, Recipe, SandwichProblem
from leap_paper.chapters import claims
from leap_paper.chapters.reply_tables import rank, rank_report, smoothed_loss
from leap_paper.chapters.reply_tables.squad import SquadTable
from leap_paper.chapters.reply_tables.wide_hinter import WideFeatures, WideProblem
from leap_paper.harness.setup import Setup
from leap_paper.records.record import Record

CPU = torch.device("cpu")
N = 14


def normal(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def data(most_candidates=4):
    table, features = planted()
    kept = {
        name: [cells[:most_candidates] for cells in getattr(table, name)]
        for name in ("candidates", "replies")
    }
    table = replace(table, **kept)
    is_cell = ~table.hinter(features[:, :most_candidates]).is_padding[..., None]
    features = features[:, :most_candidates].float() * is_cell
    sentence_axes = normal(120, most_candidates, 3, seed=1) * is_cell
    return SquadTable(table, {}, [], features, normal(120, 4, seed=2), sentence_axes, "")


def dense(features):
    return torch.stack([features.scores(unit) for unit in torch.eye(features.n)], dim=2)


@pytest.mark.parametrize("decay", [0, 1])
def test_the_features_have_the_stated_spectrum_and_their_products_agree(decay):
    features = WideFeatures(data(), N, decay, CPU)
    matrix, values = dense(features), normal(120, 4)
    spectrum = torch.arange(1.0, N + 1) ** -decay
    variances = matrix[~features.is_padding].square().mean(dim=0)
    torch.testing.assert_close(variances, spectrum / spectrum.sum())
    torch.testing.assert_close(features.gram(), matrix @ matrix.mT)
    pulled = torch.einsum("rk,rkn->n", values, matrix) / 120
    torch.testing.assert_close(features.pulled_back(values), pulled)


def test_the_shortcut_gives_the_solver_what_the_sandwich_would():
    squad = data()
    features, table = WideFeatures(squad, N, 0.5, CPU), squad.table
    examples = table.examples(range(120))
    sandwich = table.sandwich(table.hinter(dense(features)))
    whole = SandwichProblem(sandwich, examples, [], Recipe(), table.errors)
    x, offsets, no_y = normal(N), normal(120, N, seed=1), torch.Tensor()
    slow = whole.paired_losses(Batch(examples, []), x, offsets, no_y, []).diff()
    fast = WideProblem(features, 120).paired_losses(torch.arange(120), x, offsets, no_y, []).diff()
    assert fast.any() and fast.tolist() == slow.tolist()


def test_the_geometry_matches_the_closed_form_for_two_candidates(monkeypatch):
    """The chance of the second candidate is then the normal distribution function of a margin."""
    monkeypatch.setattr(smoothed_loss, "_DRAWS", 2**15)
    features, x, radius = WideFeatures(data(2), N, 1, CPU), normal(N), 0.7
    gaps = dense(features).diff(dim=1)[:, 0]
    units = gaps / gaps.norm(dim=1, keepdim=True)
    margins = units @ x / radius
    density = (-margins.square() / 2).exp() / math.sqrt(2 * math.pi)
    slopes = features.losses.diff()[:, 0] * density / radius
    curvatures = (-margins * slopes / radius).clamp(min=0)
    eigenvalues = torch.linalg.eigvalsh((units.T * curvatures) @ units / 120)

    measured = smoothed_loss.geometry(features, x, radius)
    assert measured.smoothness == pytest.approx(float(eigenvalues[-1]), rel=0.01)
    assert measured.rank == pytest.approx(float(eigenvalues.sum() / eigenvalues[-1]), rel=0.01)
    assert measured.row_gradient_square == pytest.approx(float(slopes.square().mean()), rel=0.01)
    torch.testing.assert_close(measured.gradient, slopes @ units / 120, atol=2e-3, rtol=0)


def test_the_variance_matches_the_closed_form_at_the_start():
    """At x = 0 the two ends of every pair pick different candidates, and E‖z‖² = n."""
    features, x = WideFeatures(data(2), N, 0, CPU), torch.zeros(N)
    gradient = smoothed_loss.geometry(features, x, 1).gradient
    expected = N * features.losses.diff().square().mean() / 4 - gradient.square().sum()
    variance = smoothed_loss.estimator_variance(features, x, gradient)
    assert variance == pytest.approx(float(expected), rel=0.05)


def test_a_run_stops_at_half_of_the_headroom_or_at_its_limit():
    features = WideFeatures(data(), N, 0, CPU)
    passage = rank.first_passage(features, 0.1, seed=0, most_pairs=1000)
    assert 0 < passage.pairs < 1000
    assert features.mean_loss(passage.x) <= features.mean_loss(torch.zeros(N)) / 2
    features.losses = features.losses.roll(3, dims=0)  # the same sizes, with no signal
    assert rank.first_passage(features, 0.1, seed=0, most_pairs=200).pairs == 200


def records(power_of_n, most_pairs=math.inf):
    generator, made = np.random.default_rng(0), []
    for decay in (0, 0.5, 1):
        for n in (100, 1000, 10000):
            effective_rank = float(np.sum(np.arange(1.0, n + 1) ** -decay))
            pairs = n**power_of_n * rank_report.gamma(n, effective_rank)
            noisy = (pairs * generator.lognormal(0, 0.3, 20)).clip(max=most_pairs).tolist()
            results = {"rank": effective_rank, "pairs": noisy}
            settings = {"weights": n, "decay": decay, "most_pairs": most_pairs}
            made.append(Record("rank", 1, settings, {}, results, {}))
    return made


@pytest.mark.parametrize(
    ("power", "verdict"), [(0, "holds"), (0.4, "smaller than claimed"), (1.2, "does not hold")]
)
def test_the_fit_recovers_a_planted_law_and_the_verdict_follows_it(power, verdict):
    of_n, of_rank = rank_report.exponents(records(power))
    assert of_n.low < power < of_n.high and of_rank.low < 1 < of_rank.high
    assert claims.rate(records(power))[0].verdict == verdict


def test_a_stopped_line_counts_only_if_its_lower_bound_contradicts_the_others():
    stopped = records(0, most_pairs=500)
    finished = [record for record in stopped if not rank_report.is_stopped(record)]
    assert len(finished) < len(stopped)
    assert rank_report.exponents(stopped) == rank_report.exponents(finished)
    stopped[-1].results["pairs"] = [500, 500]  # the most weights, at a small rank
    assert rank_report.exponents(stopped)[0].points > 0.2


def test_one_spectrum_decides_nothing():
    assert claims.rate(records(0)[:3])[0].verdict == "cannot tell"


def test_wrong_parameters_are_named():
    with pytest.raises(InputError, match="decays"):
        rank.jobs(Setup(), decays="-1")
    with pytest.raises(InputError, match="from 5 to 16"):
        WideFeatures(data(), 17, 0, CPU)

import pytest

from proofs.comparison import MOST_TESTS
from proofs.parameters import Parameters
from proofs.suite import CHAPTERS, name_of, run_check

H, SLIP, NEEDS, F = "holds", "corrected", "conditional", "false"

# The book's prose describes these verdicts, so a change here means a change there.
EXPECTED = {
    18: [H, NEEDS, NEEDS, NEEDS], 19: [NEEDS, SLIP], 20: [H, H], 21: [H], 22: [H],
    23: [SLIP, NEEDS], 24: [SLIP, H, NEEDS], 25: [SLIP], 26: [SLIP], 27: [NEEDS], 28: [SLIP],
    29: [H], 30: [H], 31: [H, SLIP], 32: [NEEDS], 33: [NEEDS], 34: [NEEDS], 35: [NEEDS],
    36: [NEEDS], 37: [H], 38: [H], 39: [SLIP, NEEDS], 40: [SLIP], 41: [F], 42: [F],
    43: [H, F], 44: [SLIP, F],
}  # fmt: skip


@pytest.mark.parametrize("equation", range(18, 45))
def test_every_equation_has_its_verdicts(findings, equation):
    verdicts = [each.verdict for each in findings.values() if each.equation == equation]
    assert verdicts == EXPECTED[equation]


def test_our_statements_and_repairs_hold(findings):
    assert [name for name, each in findings.items() if each.is_our_error] == []


def test_no_verdict_on_the_paper_rests_on_sampling(findings):
    on_paper = [each for each in findings.values() if each.equation]
    assert {each.comparison.method for each in on_paper} == {"exact"}
    assert {each.repair.comparison.method for each in on_paper if each.repair} == {"exact"}


def test_counterexamples_are_rational(findings):
    refuted = [each for each in findings.values() if each.verdict in (NEEDS, F)]
    assert refuted
    for each in refuted:
        assert each.example
        assert each.comparison.claimed.is_Rational and each.comparison.measured.is_Rational


def test_the_false_alarm_rate_covers_every_sampled_mean(findings):
    assert 0 < sum(each.comparison.tests for each in findings.values()) <= MOST_TESTS


@pytest.mark.parametrize(
    "run",
    [
        Parameters(n=1, d=1, batch=1, samples=1_000, seed=1),
        Parameters(n=2, d=9, batch=7, samples=1_000, seed=2),
        Parameters(n=40, d=1, batch=2, samples=1_000, seed=2**63 - 1),
    ],
    ids=["smallest", "more directions than dimensions", "few directions"],
)
def test_our_statements_hold_at_other_seeds_and_sizes(run):
    ours = [c for chapter in CHAPTERS.values() for c in chapter if name_of(c).startswith("ours")]
    assert [name_of(check) for check in ours if run_check(check, run).verdict != H] == []

import posixpath
import re
from inspect import signature

import nbformat
import pytest

from leap_paper.harness.notebooks import book_notebooks
from proofs.comparison import MOST_TESTS
from proofs.notebook import derivation, verdict_table
from proofs.ours import theorem, variance
from proofs.parameters import LORA_SIZE, Parameters
from proofs.suite import CHAPTERS, name_of

H, SLIP, NEEDS, F = "holds", "corrected", "conditional", "false"

# The book's prose describes these verdicts, so a change here means a change there.
EXPECTED = {
    1: [H], 2: [H], 3: [NEEDS], 4: [H], 5: [H], 6: [NEEDS], 7: [H], 8: [SLIP], 9: [H], 10: [H],
    11: [H], 12: [H], 13: [SLIP], 14: [H], 15: [H], 16: [H],
    18: [H, NEEDS, NEEDS, NEEDS], 19: [NEEDS, SLIP], 20: [H, H], 21: [H], 22: [H],
    23: [SLIP, NEEDS], 24: [SLIP, H], 25: [SLIP], 26: [SLIP], 27: [H], 28: [SLIP],
    29: [H], 30: [H], 31: [H, H], 32: [H], 33: [F], 34: [F], 35: [F], 36: [F], 37: [H], 38: [H],
    39: [SLIP, NEEDS], 40: [SLIP], 41: [F], 42: [F], 43: [F], 44: [NEEDS, SLIP, F],
}  # fmt: skip


@pytest.mark.parametrize("equation", EXPECTED)
def test_every_equation_has_its_verdicts(findings, equation):
    verdicts = [each.verdict for each in findings.values() if each.equation == equation]
    assert verdicts == EXPECTED[equation]


def test_our_statements_and_repairs_hold(findings):
    assert [name for name, each in findings.items() if each.is_our_error] == []


def test_every_verdict_links_to_a_section_that_exists(findings):
    for link in {derivation(name) for name in findings}:
        page, section = link.split("#")
        cells = nbformat.read(book_notebooks()[posixpath.normpath(f"proofs/{page}")], 4).cells
        headings = re.findall(r"^## (.*)", "\n".join(cell.source for cell in cells), re.MULTILINE)
        assert section in [re.sub(r"\W+", "-", heading.lower()) for heading in headings]


@pytest.mark.parametrize(("equation", "verdict"), [(44, F), (18, NEEDS), (39, NEEDS), (24, SLIP)])
def test_an_equations_link_lands_on_its_worst_finding(findings, equation, verdict):
    html = verdict_table(findings, anchors=True).data
    assert re.findall(f'<tr id="eq-{equation}">.*?<b [^>]*>(\\w+)</b>', html) == [verdict]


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


@pytest.mark.long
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
    sized = [c for chapter in CHAPTERS.values() for c in chapter if signature(c).parameters]
    assert [name_of(check) for check in sized if check(run).verdict != H] == []


def test_the_checks_of_the_second_moment_and_of_a_step_take_a_whole_lora():
    run = Parameters(n=LORA_SIZE, d=1, batch=1, samples=1_000)
    assert [check(run).verdict for check in (variance.second_moment, theorem.mean_step)] == [H, H]

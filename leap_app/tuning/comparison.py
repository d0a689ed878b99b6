"""How much of the budget the final comparison with the baselines may spend, and on what."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from leap_app import defaults

if TYPE_CHECKING:
    from leap_app.tuning.plan import Plan

# The comparison improves no answer, so it gets at most this share of the budget.
_SHARE_OF_BUDGET = 0.5
_SHARE_OF_BUDGET_WITH_POOL = 0.2  # less, since a pool has a use for every call


@dataclass(frozen=True)
class Comparison:
    """The methods that make calls on the test set. Cross-validated scores need no call."""

    rows: int = 0  # the first so many of the test set
    has_plain: bool = False  # whether the plain prompt is among the baselines
    has_few_shot: bool = False
    may_follow_up: bool = False  # whether the cloud may decline a shortlist, and be asked again
    has_template: bool = False

    @property
    def served_calls(self) -> int:
        """The most calls of the tuned sandwich."""
        # With the default template a follow-up is the plain baseline's prompt, and so is free.
        is_follow_up_free = self.has_plain and not self.has_template
        return 2 * self.rows if self.may_follow_up and not is_follow_up_free else self.rows

    @property
    def calls(self) -> int:
        """The most calls of all methods."""
        return self.served_calls + self.rows * sum([self.has_plain, self.has_few_shot])


def plan_comparison(plan: "Plan") -> Comparison:
    """Choose the largest comparison that can tell methods apart and that the budget allows.

    The few-shot baseline goes first, then the plain one, and then rows of a test set that LEAP
    split off. The user's own test set is always scored whole.
    """
    if not plan.makes_calls:
        return Comparison()
    served_only = Comparison(
        len(plan.splits.test), may_follow_up=plan.widens, has_template=bool(plan.options.template)
    )
    with_plain = replace(served_only, has_plain=True)
    with_both = replace(with_plain, has_few_shot=plan.options.examples and not plan.pool)
    if plan.hints == "written":
        return served_only if plan.is_rewrite else with_both  # baselines would send the rows' text

    share = _SHARE_OF_BUDGET_WITH_POOL if plan.pool else _SHARE_OF_BUDGET
    unspent = plan.options.budget - plan.spent_on_training
    allowance = max(0, min(int(share * plan.options.budget), unspent))
    can_inform = served_only.rows >= defaults.FEWEST_ROWS_FOR_A_VERDICT
    if can_inform and (plan.has_own_test or not plan.pool):
        for comparison in (with_both, with_plain):
            if comparison.calls <= allowance:
                return comparison
    if plan.has_own_test or served_only.calls <= allowance:
        return served_only
    affordable_rows = served_only.rows * allowance // served_only.calls
    if affordable_rows < defaults.FEWEST_ROWS_FOR_A_VERDICT:
        return Comparison()
    return replace(served_only, rows=affordable_rows)

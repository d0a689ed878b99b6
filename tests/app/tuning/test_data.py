"""How `tune` sorts its tables into labelled examples and a pool, and what it says about them."""

from leap_app.options import Options
from leap_app.tuning.plan import make_plan


def examples(labels, count=36):
    return [{"text": f"ticket {n}", "team": labels[n % len(labels)]} for n in range(count)]


def plan_of(data, options=None, **tables):
    return make_plan(data, "text", "team", options or Options(), **tables)


TICKETS = examples(["billing", "tech"])


def test_conflicting_labels_are_counted_and_located():
    repeats = [("TICKET  0", "tech"), ("ticket 0", "sales"), ("ticket 1", "billing")]
    harmless = [("ticket 2", "Billing"), ("", "tech"), ("", "billing")]
    added = [{"text": text, "team": team} for text, team in repeats + harmless]
    (warning,) = plan_of(TICKETS + added).warnings
    assert "conflict for 2 of the texts" in warning
    assert "record 1 has 'billing', and record 37 has the same text with 'tech'" in warning
    assert plan_of(TICKETS + added[3:]).warnings == []

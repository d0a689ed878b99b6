from contextlib import suppress
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leap_core.tools import ToolError, run_call

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)


@pytest.mark.parametrize(
    ("call", "result"),
    [
        ("Answer:[Compare(58.4, 58.10)]", "58.4"),
        ("Compare( -1.5 , -1.25 )", "-1.25"),
        ("Compare(0.1, 0.10000000000000000001)", "0.10000000000000000001"),
        ("[Count(Kiwifruit,'i')]", "3"),
        ("so Calculate(0.1 + 0.2) is it", "0.3"),
        ("Calculate(9.10 × 2.5 + 1.23 − 9.8)", "14.18"),
        ("Calculate((1,200 - 0200) * 15%)", "150"),
        ("Calculate(-2^3 / 3)", "-2.6666666667"),
        ("Calculate(5 - 5)", "0"),
    ],
)
def test_calls(call, result):
    assert run_call(call) == result


@pytest.mark.parametrize(
    "call",
    [
        "58.4",
        "Compare(1, 2",
        "Compare(1, 2, 3)",
        "Compare(nan, 1)",
        "Count(word, ab)",
        "Calculate()",
        "Calculate(())",
        "Calculate(...)",
        "Calculate(1/0)",
        "Calculate(0^-1)",
        "Calculate(2^0.5)",
        "Calculate(9^9^9)",
        "Calculate(2(3))",
        "Calculate(len('a'))",
        "Calculate(" + "(" * 220 + "1" + ")" * 220 + ")",
        "Calculate(" + "1+" * 400 + "1)",
    ],
)
def test_all_else_is_refused(call):
    with pytest.raises(ToolError):
        run_call(call)


@seeded
@given(*[st.integers(-(10**6), 10**6)] * 3)
def test_calculate_is_exact(a, b, c):
    result = run_call(f"Calculate(({a / 100:.2f}) * ({b / 100:.2f}) - ({c}))")
    assert Fraction(result) == Fraction(a * b, 10**4) - c


@seeded
@given(st.text("0123456789.+-*/^%(), ", max_size=14))
def test_any_expression_gives_a_number_or_a_tool_error(expression):
    with suppress(ToolError):
        assert Fraction(run_call(f"Calculate({expression})")).denominator <= 10**10

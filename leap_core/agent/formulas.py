"""Finding the calculation behind an answer: in a reply's working, or among a row's numbers."""

import re
from itertools import permutations, product

from leap_core.agent.tools import ToolError, calculate, numbers_in

_NUMBER = r"\d+(?:\.\d+)?"
# A unit may follow a number, as in "8 sacks * 35 oranges / sack = 280".
_UNIT = re.compile(r"(?<=\d) ?[a-z]{2,}+(?:[ /]{1,3}[a-z]{2,}+){0,5}(?= ?[-+*/×÷=])", re.I)
_STEP = re.compile(rf"([(\d][\d.()+\-*/ ]{{0,200}})=\s*(-?{_NUMBER})")
_MOST_NUMBERS = 6


def working(reply: str) -> list[str]:
    """A call for each step of a reply, with earlier steps in place of the results that it claims.

    A model that picks the right operations often gets their results wrong.
    """
    plain = re.sub(r"(?<=\d),(?=\d{3})|\$", "", _UNIT.sub(" ", reply))
    plain = re.sub(r"(?<=\d)\s*[x×]\s*(?=\d)", " * ", plain).replace("÷", "/")
    claimed: dict[str, str] = {}
    calls = []
    for formula, result in _STEP.findall(plain):
        formula = formula.rpartition(". ")[2].strip()
        whole = re.sub(_NUMBER, lambda number: claimed.get(number[0], number[0]), formula)
        if re.search(r"[\d)]\s*[-+*/]", formula) and _value(whole):
            claimed[result] = f"({whole})"
            calls.append(f"Calculate({whole})")
    return calls


def call_for(label: str, text: str) -> str | None:
    """The call that teaches a row whose label is a formula or a number; None if it is neither.

    For a number it is the shortest formula of the text's numbers that gives it, if there is one.
    """
    formula = re.sub(r"(?<=\d)\.0+(?!\d)", "", " ".join(label.split()))
    formula = formula.replace("( ", "(").replace(" )", ")")
    if formula.startswith("(") and _value(formula[1:-1]):
        formula = formula[1:-1]
    if (value := _value(formula)) is None:
        return None
    if re.fullmatch(rf"-?{_NUMBER}", formula.replace(",", "")):
        formula = next((each for each in _formulas(text) if _value(each) == value), value)
    return f"Calculate({formula})"


def _formulas(text: str) -> list[str]:
    numbers = numbers_in(text)[:_MOST_NUMBERS]
    pairs = [f"{a} {sign} {b}" for (a, b), sign in product(permutations(numbers, 2), "+-*/")]
    triples = product(permutations(numbers, 3), product("+-*/", repeat=2))
    return pairs + [f"({a} {first} {b}) {second} {c}" for (a, b, c), (first, second) in triples]


def _value(formula: str) -> str | None:
    try:
        return calculate(formula)
    except ToolError:
        return None

"""Find the calculator call behind a worked solution, or behind a label that is only a number."""

import re
from itertools import permutations, product

from leap_core.tools import ToolError, calculate

_UNSIGNED = r"\d+(?:\.\d+)?"
# A unit may follow a number, as in "8 sacks * 35 oranges / sack = 280".
_UNIT = re.compile(r"(?<=\d) ?[a-z]{2,}+(?:[ /]{1,3}[a-z]{2,}+){0,5}(?= ?[-+*/×÷=])", re.I)
# One step of a solution: a formula, "=", and the result that the text claims.
_STEP = re.compile(rf"([(\d][\d.()+\-*/ ]{{0,200}})=\s*(-?{_UNSIGNED})")
_MOST_NUMBERS = 6  # of a question; the formulas to try grow with the cube of this


def numbers_in(text: str) -> list[str]:
    """The unsigned numbers in a text, without their thousands separators."""
    return [number.replace(",", "") for number in re.findall(r"\d+(?:,\d{3})*(?:\.\d+)?", text)]


def working(reply: str) -> list[str]:
    """Turn each step of a worked solution into a call that does not trust its arithmetic.

    A model often picks the right operations and gets their results wrong. So a claimed result is
    replaced by its formula wherever it is used again: "3 * 4 = 13, so 13 + 1 = 14" gives
    Calculate(3 * 4) and Calculate((3 * 4) + 1).
    """
    text = _UNIT.sub(" ", reply)
    text = re.sub(r"(?<=\d),(?=\d{3})|\$", "", text)  # $1,000 → 1000
    text = re.sub(r"(?<=\d)\s*[x×]\s*(?=\d)", " * ", text).replace("÷", "/")
    formula_by_result: dict[str, str] = {}

    def expand(number: re.Match[str]) -> str:
        return formula_by_result.get(number[0], number[0])

    calls = []
    for formula, claimed_result in _STEP.findall(text):
        formula = formula.rpartition(". ")[2].strip()  # drop a number that ended the last sentence
        expanded = re.sub(_UNSIGNED, expand, formula)
        has_operator = re.search(r"[\d)]\s*[-+*/]", formula)
        if has_operator and _result(expanded):
            formula_by_result[claimed_result] = f"({expanded})"
            calls.append(f"Calculate({expanded})")
    return calls


def call_for(label: str, question: str) -> str | None:
    """The call that a model should learn to write for this label; None if it is not arithmetic.

    A label that is a formula is used as it is. For a plain number, the first formula of two or
    three of the question's numbers that gives it is used, or the number itself if none does.
    """
    formula = " ".join(label.split())
    formula = re.sub(r"(?<=\d)\.0+(?!\d)", "", formula)  # 5.0 → 5
    formula = formula.replace("( ", "(").replace(" )", ")")
    if formula.startswith("(") and _result(formula[1:-1]):
        formula = formula[1:-1]
    value = _result(formula)
    if value is None:
        return None
    if re.fullmatch(rf"-?{_UNSIGNED}", formula.replace(",", "")):
        matching = (candidate for candidate in _formulas(question) if _result(candidate) == value)
        formula = next(matching, value)
    return f"Calculate({formula})"


def _formulas(question: str) -> list[str]:
    """Every formula "a + b", and then every "(a + b) + c", over the numbers and four operators."""
    numbers = numbers_in(question)[:_MOST_NUMBERS]
    pairs = product(permutations(numbers, 2), "+-*/")
    triples = product(permutations(numbers, 3), product("+-*/", repeat=2))
    one_step = [f"{a} {operator} {b}" for (a, b), operator in pairs]
    two_steps = [f"({a} {first} {b}) {second} {c}" for (a, b, c), (first, second) in triples]
    return one_step + two_steps


def _result(formula: str) -> str | None:
    """The formula's value, or None if it has none."""
    try:
        return calculate(formula)
    except ToolError:
        return None

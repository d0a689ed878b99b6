"""Exact tools, and finding the calculation behind an answer.

A call is parsed and never executed, and its size is bounded.
"""

import ast
import operator
import re
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from itertools import permutations, product

from leap_core.task import Task

LONGEST_CALL = 500
_MOST_BITS = 2000
_DECIMALS = 10
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)"
_CALL = re.compile(r"\b(Calculate|Compare|Count)\s*\(")
_OPERATIONS: dict[type, Callable[[Fraction, Fraction], Fraction]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


class ToolError(ValueError):
    """The text holds no call that a tool can answer."""


def answer_of(task: Task, text: str) -> str | None:
    """What a model's text comes to: the text itself, or in a task with a tool its call's result."""
    try:
        return (run_call(text) if task.kind == "tool" else text) or None
    except ToolError:
        return None


def numbers_in(text: str) -> list[str]:
    return [each.replace(",", "") for each in re.findall(r"\d+(?:,\d{3})*(?:\.\d+)?", text)]


def run_call(text: str) -> str:
    """Run the first call in `text`, such as `Answer:[Compare(58.4, 58.10)]`."""
    opening = _CALL.search(text)
    if not opening:
        raise ToolError("There is no call to Calculate, Compare or Count.")
    tool = {"Calculate": calculate, "Compare": compare, "Count": count}[opening[1]]
    depth, rest = 1, text[opening.end() :][:LONGEST_CALL]
    for position, character in enumerate(rest):
        depth += {"(": 1, ")": -1}.get(character, 0)
        if depth == 0:
            return tool(rest[:position])
    raise ToolError(f"The call does not close within {LONGEST_CALL} characters.")


def compare(arguments: str) -> str:
    """The larger of two numbers, as it was written."""
    match = re.fullmatch(rf"\s*({_NUMBER})\s*,\s*({_NUMBER})\s*", arguments, re.ASCII)
    if not match:
        raise ToolError("Compare takes two numbers.")
    return max(match.groups(), key=Decimal)


def count(arguments: str) -> str:
    """How often a character occurs in a word, in either case."""
    word, _, character = (part.strip().strip("'\"") for part in arguments.rpartition(","))
    if not word or len(character) != 1:
        raise ToolError("Count takes a word and one character.")
    return str(word.lower().count(character.lower()))


def calculate(expression: str) -> str:
    """+, −, *, /, whole powers and percentages, in exact fractions; shown to ten decimals."""
    source = expression.translate({ord("×"): "*", ord("÷"): "/", ord("−"): "-", ord("^"): "**"})
    source = re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", source)
    source = re.sub(r"([\d.]+)%", r"(\1/100)", " ".join(source.split()))
    source = re.sub(r"(?<![\d.])0+(?=\d)", "", source)
    if len(expression) > LONGEST_CALL or not re.fullmatch(r"[0-9.+\-*/() ]+", source):
        raise ToolError("Calculate takes a short expression of numbers and + - * / ^ % ( ).")
    try:
        scaled = round(_value(ast.parse(source, mode="eval").body, source) * 10**_DECIMALS)
    except (SyntaxError, ZeroDivisionError, RecursionError) as error:
        raise ToolError(f"The expression has no value ({type(error).__name__}).") from error
    whole, part = divmod(abs(scaled), 10**_DECIMALS)
    return f"{'-' * (scaled < 0)}{whole}.{part:0{_DECIMALS}d}".rstrip("0").rstrip(".")


def _value(node: ast.expr, source: str) -> Fraction:
    match node:
        case ast.Constant(value=int() | float()):
            return Fraction(source[node.col_offset : node.end_col_offset])
        case ast.UnaryOp(op=ast.USub() | ast.UAdd()):
            return _value(node.operand, source) * (-1 if isinstance(node.op, ast.USub) else 1)
        case ast.BinOp(op=ast.Pow()):
            base, power = _value(node.left, source), _value(node.right, source)
            if power.denominator != 1 or _bits(base) * abs(power) > _MOST_BITS:
                raise ToolError("A power must be whole, and its result of bounded size.")
            return base ** int(power)
        case ast.BinOp() if type(node.op) in _OPERATIONS:
            value = _OPERATIONS[type(node.op)](
                _value(node.left, source), _value(node.right, source)
            )
            if _bits(value) > _MOST_BITS:
                raise ToolError("The result is too large.")
            return value
    raise ToolError("The expression is not arithmetic.")


def _bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


_UNSIGNED = r"\d+(?:\.\d+)?"
# A unit may follow a number, as in "8 sacks * 35 oranges / sack = 280".
_UNIT = re.compile(r"(?<=\d) ?[a-z]{2,}+(?:[ /]{1,3}[a-z]{2,}+){0,5}(?= ?[-+*/×÷=])", re.I)
_STEP = re.compile(rf"([(\d][\d.()+\-*/ ]{{0,200}})=\s*(-?{_UNSIGNED})")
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
        whole = re.sub(_UNSIGNED, lambda number: claimed.get(number[0], number[0]), formula)
        if re.search(r"[\d)]\s*[-+*/]", formula) and _result(whole):
            claimed[result] = f"({whole})"
            calls.append(f"Calculate({whole})")
    return calls


def call_for(label: str, text: str) -> str | None:
    """The call that teaches a row whose label is a formula or a number; None if it is neither.

    For a number it is the shortest formula of the text's numbers that gives it, if there is one.
    """
    formula = re.sub(r"(?<=\d)\.0+(?!\d)", "", " ".join(label.split()))
    formula = formula.replace("( ", "(").replace(" )", ")")
    if formula.startswith("(") and _result(formula[1:-1]):
        formula = formula[1:-1]
    if (value := _result(formula)) is None:
        return None
    if re.fullmatch(rf"-?{_UNSIGNED}", formula.replace(",", "")):
        formula = next((each for each in _formulas(text) if _result(each) == value), value)
    return f"Calculate({formula})"


def _formulas(text: str) -> list[str]:
    numbers = numbers_in(text)[:_MOST_NUMBERS]
    pairs = [f"{a} {sign} {b}" for (a, b), sign in product(permutations(numbers, 2), "+-*/")]
    triples = product(permutations(numbers, 3), product("+-*/", repeat=2))
    return pairs + [f"({a} {first} {b}) {second} {c}" for (a, b, c), (first, second) in triples]


def _result(formula: str) -> str | None:
    try:
        return calculate(formula)
    except ToolError:
        return None

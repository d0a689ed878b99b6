"""The paper's three tools, which a model calls in text: Calculate, Compare and Count.

A call comes from a model, so it is parsed and never run as code, and its size is bounded.
"""

import ast
import operator
import re
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction

from leap_core.task import Task

LONGEST_CALL = 500  # characters; far more than any word problem needs
_MOST_BITS = 2000  # in any intermediate result, so that a call such as 9^9^9 cannot hang
_DECIMALS = 10  # of a result, well beyond the four to which answers are compared
_ASCII_OPERATORS = str.maketrans({"×": "*", "÷": "/", "−": "-", "^": "**"})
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
    """The answer in a model's output: the text itself, or in a tool task its call's result."""
    if task.kind != "tool":
        return text or None
    try:
        return run_call(text)
    except ToolError:
        return None


def run_call(text: str) -> str:
    """Run the first call in `text`, such as `Answer:[Compare(58.4, 58.10)]`."""
    opening = _CALL.search(text)
    if not opening:
        raise ToolError("There is no call to Calculate, Compare or Count.")
    tool = {"Calculate": calculate, "Compare": compare, "Count": count}[opening[1]]
    rest = text[opening.end() :][:LONGEST_CALL]
    open_brackets = 1
    for position, character in enumerate(rest):
        if character == "(":
            open_brackets += 1
        elif character == ")":
            open_brackets -= 1
        if open_brackets == 0:
            return tool(rest[:position])
    raise ToolError(f"The call does not close within {LONGEST_CALL} characters.")


def compare(arguments: str) -> str:
    """The larger of two numbers such as "58.4, 58.10", as it was written."""
    match = re.fullmatch(rf"\s*({_NUMBER})\s*,\s*({_NUMBER})\s*", arguments, re.ASCII)
    if not match:
        raise ToolError("Compare takes two numbers.")
    return max(match.groups(), key=Decimal)


def count(arguments: str) -> str:
    """How often a character occurs in a word, ignoring case: "banana, a" gives "3"."""
    word, _, character = (part.strip().strip("'\"") for part in arguments.rpartition(","))
    if not word or len(character) != 1:
        raise ToolError("Count takes a word and one character.")
    return str(word.lower().count(character.lower()))


def calculate(expression: str) -> str:
    """Evaluate +, −, *, /, whole powers and percentages exactly, and round to ten decimals."""
    source = _as_python(expression)
    if len(expression) > LONGEST_CALL or not re.fullmatch(r"[0-9.+\-*/() ]+", source):
        raise ToolError("Calculate takes a short expression of numbers and + - * / ^ % ( ).")
    try:
        value = _evaluate(ast.parse(source, mode="eval").body, source)
    except (SyntaxError, ZeroDivisionError, RecursionError) as error:
        raise ToolError(f"The expression has no value ({type(error).__name__}).") from error
    return _as_decimal(value)


def _as_python(expression: str) -> str:
    """Rewrite everyday arithmetic in Python's syntax."""
    source = expression.translate(_ASCII_OPERATORS)
    source = re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", source)  # 1,000 → 1000
    source = " ".join(source.split())
    source = re.sub(r"([\d.]+)%", r"(\1/100)", source)  # 5% → (5/100)
    return re.sub(r"(?<![\d.])0+(?=\d)", "", source)  # 007 → 7


def _as_decimal(value: Fraction) -> str:
    """Round to `_DECIMALS` places, and write the result with no trailing zeros."""
    scaled = round(value * 10**_DECIMALS)
    sign = "-" if scaled < 0 else ""
    whole, decimals = divmod(abs(scaled), 10**_DECIMALS)
    return f"{sign}{whole}.{decimals:0{_DECIMALS}d}".rstrip("0").rstrip(".")


def _evaluate(node: ast.expr, source: str) -> Fraction:
    """The exact value of one node of the parsed `source`. Anything but arithmetic is refused."""
    match node:
        case ast.Constant(value=int() | float()):
            # From the digits as written, since the parsed float is already rounded.
            return Fraction(source[node.col_offset : node.end_col_offset])
        case ast.UnaryOp(op=ast.USub() | ast.UAdd()):
            operand = _evaluate(node.operand, source)
            return -operand if isinstance(node.op, ast.USub) else operand
        case ast.BinOp(op=ast.Pow()):
            base = _evaluate(node.left, source)
            power = _evaluate(node.right, source)
            if power.denominator != 1 or _bits(base) * abs(power) > _MOST_BITS:
                raise ToolError("A power must be whole, and its result of bounded size.")
            return base ** int(power)
        case ast.BinOp() if type(node.op) in _OPERATIONS:
            left = _evaluate(node.left, source)
            right = _evaluate(node.right, source)
            value = _OPERATIONS[type(node.op)](left, right)
            if _bits(value) > _MOST_BITS:
                raise ToolError("The result is too large.")
            return value
    raise ToolError("The expression is not arithmetic.")


def _bits(value: Fraction) -> int:
    """The size of a fraction: the bit length of its numerator or, if longer, denominator."""
    return max(value.numerator.bit_length(), value.denominator.bit_length())

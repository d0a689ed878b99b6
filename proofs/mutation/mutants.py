"""Make each single change to a constant or an operator, and apply it to the imported module."""

import ast
import inspect
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

from leap_app.serving import attempts
from leap_core import guarantee, solver
from proofs import derived, moments, printed

# The modules to mutate, and in each the names to mutate, or None for all. What is left out of the
# last two is no formula of the guarantee: its grids, its forecast of rows, and its bookkeeping.
TARGETS: dict[ModuleType, tuple[str, ...] | None] = {
    printed: None,
    derived: None,
    moments: None,
    solver: None,
    guarantee: (
        "RISK",
        "_SPENT_SHARE",
        "Outcomes",
        "fixed_sequences",
        "certify_in_order",
        "is_certified",
        "risk_in_hand",
        "p_value",
        "fewest_rows",
    ),
    attempts: ("_FIRST_SERIES_SHARE", "Attempt.risk"),
}
_SWAPS: dict[type, tuple[str, str]] = {
    ast.Add: ("+", "-"),
    ast.Sub: ("-", "+"),
    ast.Mult: ("*", "/"),
    ast.Div: ("/", "*"),
    ast.Lt: ("<", ">"),
    ast.Gt: (">", "<"),
    ast.LtE: ("<", ">"),
    ast.GtE: (">", "<"),
}
Edit = tuple[int, int, str]  # the start and the end in the source's bytes, and the new text


@dataclass(frozen=True)
class Mutant:
    name: str  # where it is and the changed line, which does not move when other lines do
    module: ModuleType
    # The first lines of the statements that feel the change. Empty if that is unknown, as for a
    # dataclass's default.
    lines: frozenset[int]
    source: str  # of the whole module


def all_mutants() -> list[Mutant]:
    return [mutant for module, names in TARGETS.items() for mutant in mutants_of(module, names)]


def mutants_of(module: ModuleType, names: tuple[str, ...] | None = None) -> Iterator[Mutant]:
    """Yield one mutant for each number, sign, arithmetic operator and inequality in `names`."""
    source = inspect.getsource(module).encode()
    seen: Counter[str] = Counter()
    tree = ast.parse(source)
    for scope, definition in definitions(tree):
        if names and scope not in names and scope.partition(".")[0] not in names:
            continue
        for start, end, text in sorted(_edits(definition, source)):
            changed = source[:start] + text.encode() + source[end:]
            line_number = 1 + source.count(b"\n", 0, start)
            line = changed.splitlines()[line_number - 1].decode()
            name = f"{module.__name__}.{scope}: {line.partition('  #')[0].strip()}"
            seen[name] += 1
            suffix = f" ({seen[name]})" if seen[name] > 1 else ""
            if isinstance(definition, ast.FunctionDef):
                affected = [line_number]
            else:
                affected = [
                    node.lineno
                    for node in ast.walk(tree)
                    if isinstance(node, ast.Name) and node.id == scope
                ]
            yield Mutant(name + suffix, module, _statements_at(tree, affected), changed.decode())


def blocks(tree: ast.Module) -> Iterator[list[ast.stmt]]:
    """Yield each list of statements inside a function: its body, and those of its branches."""
    for _, definition in definitions(tree):
        for node in list(ast.walk(definition)):
            if isinstance(node, ast.stmt):
                yield from (getattr(node, field, []) for field in ("body", "orelse"))


def _statements_at(tree: ast.Module, line_numbers: list[int]) -> frozenset[int]:
    """Return the first line of each statement in a function that is innermost at one of these."""
    spans = [(node.lineno, node.end_lineno or 0) for block in blocks(tree) for node in block]
    first_lines = set()
    for number in line_numbers:
        if around := [first for first, last in spans if first <= number <= last]:
            first_lines.add(max(around))
    return frozenset(first_lines)


def definitions(parent: ast.Module | ast.ClassDef) -> Iterator[tuple[str, ast.stmt]]:
    """Yield each function, method, constant and field, with its qualified name."""
    for node in parent.body:
        if isinstance(node, ast.ClassDef):
            yield from ((f"{node.name}.{name}", member) for name, member in definitions(node))
        elif isinstance(node, ast.FunctionDef):
            yield node.name, node
        elif isinstance(node, ast.Assign):
            yield ast.unparse(node.targets[0]), node
        elif isinstance(node, ast.AnnAssign):
            yield ast.unparse(node.target), node


def _edits(definition: ast.stmt, source: bytes) -> Iterator[Edit]:
    line_starts = [0, *(match.end() for match in re.finditer(b"\n", source))]

    def start(node: Any) -> int:
        return line_starts[node.lineno - 1] + node.col_offset

    def end(node: Any) -> int:
        return line_starts[node.end_lineno - 1] + node.end_col_offset

    def swap(operator: ast.AST, left: ast.AST) -> Iterator[Edit]:
        if type(operator) in _SWAPS:
            old, new = _SWAPS[type(operator)]
            position = source.index(old.encode(), end(left))
            yield position, position + 1, new

    for node in ast.walk(definition):
        if isinstance(node, ast.Constant) and type(node.value) in (int, float):
            yield start(node), end(node), repr(_changed_number(node.value))
        elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            yield start(node), start(node) + 1, "+"
        elif isinstance(node, ast.BinOp):
            yield from swap(node.op, node.left)
        elif isinstance(node, ast.AugAssign):
            yield from swap(node.op, node.target)
        elif isinstance(node, ast.Compare):
            for operator, left in zip(node.ops, [node.left, *node.comparators], strict=False):
                yield from swap(operator, left)


def _changed_number(value: Any) -> float:
    """Add 1 to a whole number. Halve a fraction, which then stays in its range."""
    return value + 1 if value == int(value) else value / 2


def transplant(module: ModuleType, source: str | ast.Module, **extra_globals: Any) -> None:
    """Make the imported `module` behave as `source` would. It cannot be undone.

    Each function keeps its identity and gets new code, so the change also reaches modules that
    imported it by name. That is far cheaper than importing everything again.
    """
    namespace = {"__name__": module.__name__, **extra_globals}
    exec(compile(source, inspect.getfile(module), "exec"), namespace)  # noqa: S102
    vars(module).update(extra_globals)
    for name, new in namespace.items():
        old = getattr(module, name, None)
        if isinstance(new, int | float | dict) and not name.startswith("__"):
            setattr(module, name, new)
        elif isinstance(new, type) and new is not old:
            for member, value in vars(new).items():
                _replace_code(vars(old).get(member), value)
        else:
            _replace_code(old, new)


def _replace_code(old: Any, new: Any) -> None:
    if isinstance(new, property):
        old, new = old.fget, new.fget
    if isinstance(new, FunctionType):
        old.__code__ = new.__code__
        old.__defaults__ = new.__defaults__  # a dataclass keeps its defaults on `__init__`

"""Translating a user's `--template` into the placeholders that `leap_core.task.fill` expands."""

import re
from collections.abc import Mapping

from leap_app.files import label_key
from leap_core.errors import InputError

# `{{name}}`, `{name}`, or the paper's `[NAME]`.
_USER_PLACEHOLDER = re.compile(
    r"\{\{(?P<double>[^{}\n]+)\}\}|\{(?P<single>[^{}\n]+)\}|\[(?P<square>[^\[\]\n]+)\]"
)
_HINT_NAMES = ("hint", "optimized_info")  # the second is the paper's
_HINT_WITH_INTRODUCTION = re.compile(
    r"(?:\b(?:note|hint|info)\s*:)?[ ]*\{hint\}\.?\n?", re.IGNORECASE
)
_INPUT_PLACEHOLDER = re.compile(r"\{input\d+\}")
_ANY_PLACEHOLDER = re.compile(r"\{(input\d+|hint|reply|examples)(!q)?\}")


def parse_template(template: str, field_of_column: Mapping[str, str]) -> str:
    """Rewrite a user's placeholders, which name columns, as `{input1}`, `{input2}` or `{hint}`.

    Other text in braces or brackets, such as a JSON example, stays. A lone unknown name in braces
    is taken for a typing mistake, and refused.
    """
    field_of_key = dict.fromkeys(_HINT_NAMES, "hint")
    field_of_key |= {label_key(column): name for column, name in field_of_column.items()}

    def translate(match: re.Match[str]) -> str:
        name = match["double"] or match["single"] or match["square"]
        if label_key(name) in field_of_key:
            return placeholder(field_of_key[label_key(name)])
        if not match["square"] and name.strip().isidentifier():
            valid = ", ".join(map(placeholder, [*field_of_column, "hint"]))
            raise InputError(f"The template has {match[0]}, which is none of: {valid}.")
        return match[0]

    parsed = _USER_PLACEHOLDER.sub(translate, template)
    if not any(placeholder(name) in parsed for name in field_of_key.values()):
        example = placeholder(next(iter(field_of_column)))
        raise InputError(f"The template must hold {{hint}} or a column, such as {example}.")
    return parsed


def with_and_without_hint(template: str, row_template: str) -> tuple[str, str]:
    """Return two versions of a parsed template: one with `{hint}`, and the baseline without.

    If the template shows no input, the baseline has `row_template` in the hint's place.
    """
    if "{hint}" not in template:
        return template + "\nNote: {hint}", template
    if _INPUT_PLACEHOLDER.search(template):
        return template, _HINT_WITH_INTRODUCTION.sub("", template)
    return template, template.replace("{hint}", row_template)


def placeholder(name: str) -> str:
    return "{" + name + "}"


def escape(text: str) -> str:
    """Double the braces of anything in a label or a column's name that looks like a placeholder."""
    return _ANY_PLACEHOLDER.sub(r"{\g<0>}", text)

"""Hugging Face `ClassLabel` columns, which store each label as its index in a list of names."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from leap_app.files.header import Record


class ClassIndex(int):
    """An index that knows its class. As an input or a kept column it is still the plain number."""

    name: str | None  # None for -1, which marks an unlabelled row

    def __new__(cls, index: int, names: list[str]) -> Self:
        self = super().__new__(cls, index)
        self.name = names[index] if index >= 0 else None
        return self


def attach_class_names(records: Iterable[Record], features: Any) -> Iterator[Record]:
    """Make each value of a `ClassLabel` column a `ClassIndex`.

    `features` is the attribute of that name of a `datasets.Dataset`, or its JSON form.
    """
    if not isinstance(features, Mapping):
        features = {}
    class_names = {column: _class_names(feature) for column, feature in features.items()}
    if not any(class_names.values()):
        yield from records
        return
    for record in records:
        pairs = zip(record.names, record.values, strict=False)
        values = [_as_index(value, class_names.get(column)) for column, value in pairs]
        yield record._replace(values=values)


def has_class_names(value: object) -> bool:
    """Return whether a cell's value is a `ClassIndex` or a list with one."""
    items = value if isinstance(value, list) else [value]
    return any(isinstance(item, ClassIndex) for item in items)


def with_class_names(value: object) -> object:
    """Replace a `ClassIndex`, or each one in a list, by its name."""
    if isinstance(value, list):
        return [item.name if isinstance(item, ClassIndex) else item for item in value]
    return value.name if isinstance(value, ClassIndex) else value


def _class_names(feature: Any) -> list[str] | None:
    """Return the names of a `ClassLabel` or of a list of them, and None for any other feature."""
    if isinstance(feature, list) and len(feature) == 1:
        return _class_names(feature[0])
    fields = feature if isinstance(feature, Mapping) else getattr(feature, "__dict__", {})
    if "feature" in fields:
        return _class_names(fields["feature"])
    names = fields.get("names")
    are_names = isinstance(names, list) and all(isinstance(name, str) for name in names)
    return names if are_names else None


def _as_index(value: Any, names: list[str] | None) -> Any:
    """Wrap a valid index into `names`, or each one in a list. Other values stay as they are."""
    if not names:
        return value
    if isinstance(value, list):
        return [_as_index(item, names) for item in value]
    if type(value) is int and -1 <= value < len(names):
        return ClassIndex(value, names)
    return value

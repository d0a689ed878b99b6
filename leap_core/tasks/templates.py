"""Filling templates. A value is only ever text: braces inside it mean nothing."""

import re
from collections.abc import Callable, Mapping, Sequence


def fill(template: str, values: Mapping[str, str]) -> str:
    """Replace `{name}` for each name in `values`, in one pass. `{{name}}` gives `{name}`.

    `{name!q}` gives the value in quotation marks.
    """
    names = "|".join(map(re.escape, values)) or "(?!)"
    pattern = rf"\{{(\{{(?:{names})(?:!q)?\}})\}}|\{{({names})(!q)?\}}"

    def replaced(match: re.Match[str]) -> str:
        return match[1] or (_quoted(values[match[2]]) if match[3] else values[match[2]])

    return re.sub(pattern, replaced, template)


def _quoted(text: str) -> str:
    """It cannot close its own quotation, or start a line as the prompt's own lines do."""
    return '"' + "\n  ".join(text.replace('"', "'").splitlines()) + '"'


class Filler:
    """Fills templates for one model, and counts the prompts that it had to shorten."""

    def __init__(self, fits: Callable[[str], bool]) -> None:
        self.fits = fits
        self._shortened: set[int] = set()

    @property
    def shortened(self) -> int:
        return len(self._shortened)

    def forget(self) -> None:
        self._shortened.clear()

    def __call__(self, template: str, values: Mapping[str, str], kept: Sequence[str] = ()) -> str:
        """Too long a prompt loses the ends of its longest values, but for those that are `kept`."""
        whole = fill(template, values)
        if self.fits(whole):
            return whole
        self._shortened.add(hash(whole))

        def capped(length: int) -> str:
            return fill(template, {k: v if k in kept else v[:length] for k, v in values.items()})

        fitting, too_long = 0, max(map(len, values.values()))
        while too_long - fitting > 1:
            middle = (fitting + too_long) // 2
            fitting, too_long = (
                (middle, too_long) if self.fits(capped(middle)) else (fitting, middle)
            )
        return capped(fitting)

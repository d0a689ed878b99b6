"""A cloud that replays recorded replies."""

import re

from leap_core.selected.hints import spoken
from leap_core.task import fill
from leap_paper.datasets.labelled import Table

_QUOTED_TEXT = re.compile(r'^Text: ("[^"]*")', re.MULTILINE)
_OPTION = re.compile(r"^([A-Z]\.|-) (.*)$", re.MULTILINE)


class Replay:
    """A function from a prompt to the recorded reply to the row that the prompt asks about.

    It reads no hint. It gives its label's letter if the prompt has one, and otherwise the label's
    name, even where the prompt's shortlist lacks that label.

    Attributes:
        calls: the prompts that it has answered.
        off_shortlist: those whose shortlist lacked the reply. A live model could decline such a
            shortlist, which would cost a second call.
    """

    def __init__(self, rows: Table) -> None:
        self._reply_by_text = {_as_quoted(row["text"]): spoken(row["reply"]) for row in rows}
        self.calls = 0
        self.off_shortlist = 0

    def __call__(self, prompt: str) -> str:
        self.calls += 1
        quoted_text = _QUOTED_TEXT.findall(prompt)[-1]  # the earlier ones are labelled examples
        reply = self._reply_by_text[_without_spaces(quoted_text)]
        marker_by_option = {option: marker for marker, option in _OPTION.findall(prompt)}
        if reply in marker_by_option:
            marker = marker_by_option[reply]
            return reply if marker == "-" else marker.removesuffix(".")
        if marker_by_option:
            self.off_shortlist += 1
        return reply


def _as_quoted(text: str) -> str:
    return _without_spaces(fill("{text!q}", {"text": text}))


def _without_spaces(text: str) -> str:
    """Reading a table trims a cell, and a prompt indents its lines."""
    return "".join(text.split())

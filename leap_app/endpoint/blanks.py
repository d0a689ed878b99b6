"""Tell an occasional reply without text from a server or a setting that gives only those.

A *blank* reply has no text and was not filtered: it is empty, or reasoning used up its limit. A few
are an outcome of their rows, and are stored. Many mean a fault, and must stay out of the ledger, so
each blank is held back until a later call shows that the server still answers.
"""

from leap_core.cloud.interface import Reply

FEWEST_BLANKS = 3  # this many stop a run, if they are also more than a third of its replies
MOST_BLANKS_IN_A_ROW = 10  # this many stop it, however well it began


def is_blank(reply: Reply) -> bool:
    return not reply.text and reply.outcome != "filtered"


class BlankCount:
    """The blank and the answered replies of one endpoint, over all its batches."""

    def __init__(self) -> None:
        self.answered = 0
        self._blank = 0
        self._in_a_row = 0

    def add(self, answered: int, blank: int) -> bool:
        """Count replies that arrived together, and say whether the blanks are now too many."""
        self.answered += answered
        self._blank += blank
        self._in_a_row = 0 if answered else self._in_a_row + blank
        if self._in_a_row >= MOST_BLANKS_IN_A_ROW:
            self._in_a_row = 0  # a caller that goes on after the stop starts afresh
            return True
        is_over_a_third = self._blank > self.answered // 2
        return blank > 0 and self._blank >= FEWEST_BLANKS and is_over_a_third


class HeldBlanks:
    """The blank replies of one batch that are not yet handed over, by position in the batch."""

    def __init__(self) -> None:
        self.replies: dict[int, Reply] = {}
        self._next_call: dict[int, int] = {}  # the first call to start after each one arrived

    def hold(self, blanks: dict[int, Reply], calls_started: int) -> None:
        """Calls start in order of position, so the next to start is number `calls_started`."""
        self.replies |= blanks
        self._next_call |= dict.fromkeys(blanks, calls_started)

    def release(self, answered_position: int) -> dict[int, Reply]:
        """Remove and return the blanks that arrived before this answered call had started."""
        released = [
            position for position in self.replies if self._next_call[position] <= answered_position
        ]
        return {position: self.replies.pop(position) for position in released}

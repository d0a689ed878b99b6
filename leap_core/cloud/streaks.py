"""Notice a server that still responds, but has stopped answering its prompts.

Such a server sends the same reply, or unreadable ones, many times in a row. So does a healthy one
on a file that is sorted by label, or on a task with one dominant class. No count tells the two
apart, so a streak only triggers a test. Where it can, the test resends *controls*: earlier requests
that got another, readable reply. `Meter` deletes the replies of a streak that fails.
"""

import os
import threading
from collections import deque
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, runtime_checkable

from leap_core.cloud.interface import CloudError, Reply, Request
from leap_core.reading import unwrapped

# Replies in a streak before it is tested. Two balanced labels give such a streak by chance about
# once in a million replies. Each test that passes doubles the length for that reply, up to the
# second number, so that a dominant class costs few extra calls.
FIRST_TEST_AFTER = 20
LONGEST_UNTESTED = 160
_ALLOW_VARIABLE = "LEAP_ALLOW_STREAKS"
# Replies arrive out of order, so one slow, healthy reply can split an outage into two streaks.
# This many replies before a failed streak are therefore searched for more like it.
_LOOK_BACK = 2 * FIRST_TEST_AFTER
_CONTROLS = 3  # a model that samples may change its answer to one prompt, but hardly to three
_UNRELATED_REQUEST = Request("What colour is a ripe banana? Answer in one word.", max_tokens=64)


class BrokenServer(CloudError):
    """A streak of replies has failed its test."""


@runtime_checkable
class Recheckable(Protocol):
    """A cloud whose streaks are tested."""

    def recheck(self, request: Request) -> str | None:
        """Send one request outside the ledger, and return the reply's text; None if that fails."""


@dataclass(frozen=True)
class Exchange:
    """A request and its reply, with their key in the ledger."""

    key: str
    request: Request
    reply: Reply

    @cached_property
    def is_readable(self) -> bool:
        return _gives_answer(self.request, self.reply.text)


class StreakWatch:
    """Follows one cloud's replies in their order of arrival. Threads may share it."""

    def __init__(self, cloud: Recheckable) -> None:
        self._cloud = cloud
        self._lock = threading.Lock()
        self._streak: list[Exchange] = []  # the latest replies, all equal or all unreadable
        self._before_streak: deque[Exchange] = deque(maxlen=_LOOK_BACK)
        self._controls: dict[str, Request] = {}  # recent readable replies, each with its request
        self._test_after: dict[str, int] = {}  # by reply, once a streak of it has passed a test

    def remember(self, exchange: Exchange) -> None:
        """Keep a stored reply's request as a control, if the reply is readable."""
        with self._lock:
            self._add_control(exchange)

    def observe(self, exchange: Exchange) -> None:
        """Add a new reply. Test a long streak, and raise `BrokenServer` if it fails."""
        # A content filter blocks some rows whatever the server's health.
        if exchange.reply.outcome == "filtered" or os.environ.get(_ALLOW_VARIABLE) == "1":
            return
        with self._lock:
            self._add_control(exchange)
            if self._streak and not _are_alike(self._streak[-1], exchange):
                self._before_streak.extend(self._streak)
                self._streak = []
            self._streak.append(exchange)
            text = exchange.reply.text
            test_after = self._test_after.get(text, FIRST_TEST_AFTER)
            if len(self._streak) % test_after != 0:
                return
            is_broken = self._test()
            if is_broken:
                raise BrokenServer(self._explanation())
            if is_broken is False:  # it passed; None means that the test could not be run
                self._streak = []
                self._test_after[text] = min(2 * test_after, LONGEST_UNTESTED)

    def take_suspects(self, only_unreadable: bool) -> list[str]:
        """End the current streak, and return the keys of its replies and of recent ones like it.

        The caller deletes them from the ledger. It sets `only_unreadable` when the streak has not
        failed a test, and a streak of readable replies then gives no keys.
        """
        with self._lock:
            streak = self._streak
            recent = [*self._before_streak, *streak]
            self._streak = []
            self._before_streak.clear()
        if not streak or (only_unreadable and streak[-1].is_readable):
            return []
        return [exchange.key for exchange in recent if _are_alike(exchange, streak[-1])]

    def _add_control(self, exchange: Exchange) -> None:
        if not exchange.is_readable:
            return
        self._controls.pop(exchange.reply.text, None)  # so that it moves to the end
        self._controls[exchange.reply.text] = exchange.request
        if len(self._controls) > _CONTROLS + 1:  # the streak's own reply takes one place
            oldest = next(iter(self._controls))
            del self._controls[oldest]

    def _test(self) -> bool | None:
        """Whether the server is broken; None if a call failed, so that nothing is known.

        A control is an earlier request whose reply was readable and differed from the streak's.
        One that still gets such a reply shows that the server is healthy.
        """
        last = self._streak[-1]
        controls = [request for text, request in self._controls.items() if text != last.reply.text]
        for control in controls[-_CONTROLS:]:
            text = self._cloud.recheck(control)
            if text is None:
                return None
            if text != last.reply.text and _gives_answer(control, text):
                return False
        # No control recovered. Unreadable replies are then a fault if some were readable before,
        # or if each of them ran out of tokens.
        if not last.is_readable and (controls or self._is_all_truncated()):
            return True
        if any(exchange.reply.text != last.reply.text for exchange in self._streak):
            return False  # a weak model: never readable so far, but it does react to the prompt
        if not controls and _is_named_in_prompt(last):
            # A model fine-tuned to give only labels would wrongly fail the next check.
            return False
        # The last check: a broken server gives the same reply to a question on another subject.
        text = self._cloud.recheck(_UNRELATED_REQUEST)
        if text is None:
            return None
        if last.reply.outcome == "truncated":
            return text.startswith(last.reply.text)  # the two requests have different limits
        return unwrapped(text) == unwrapped(last.reply.text)

    def _is_all_truncated(self) -> bool:
        return all(exchange.reply.outcome == "truncated" for exchange in self._streak)

    def _explanation(self) -> str:
        last = self._streak[-1]
        sample = repr(last.reply.text[:60])
        if last.is_readable:
            fault = f"were all {sample}, as was its reply to an unrelated question"
            advice = "Check the server, then run the same command again."
        elif self._is_all_truncated():
            fault = f"reached their limit with no answer, as in {sample}"
            advice = "If the model reasons first, raise `reply_tokens`, as in --reply-tokens 4000."
        else:
            fault = f"gave no answer, as in {sample}"
            advice = "Check the server, then run the same command again."
        return (
            f"The cloud's last {len(self._streak)} replies {fault}. They are not kept in the "
            f"ledger, and any answers already given from them are unreliable. {advice} "
            f"To accept such replies, set {_ALLOW_VARIABLE}=1."
        )


def _gives_answer(request: Request, text: str) -> bool:
    """Whether the text is not empty, and passes the request's own check if it has one."""
    if not text:
        return False
    return request.is_readable is None or request.is_readable(text)


def _are_alike(first: Exchange, second: Exchange) -> bool:
    if first.reply.text == second.reply.text:
        return True
    return not first.is_readable and not second.is_readable


def _is_named_in_prompt(exchange: Exchange) -> bool:
    """Whether the reply's text occurs in the request, as a label that it offers would.

    A single character, such as the "A" of a multiple choice, occurs in any prompt and is ignored.
    """
    text = exchange.reply.text
    request = exchange.request
    is_offered = text in request.choices or text.casefold() in request.prompt.casefold()
    return is_offered and len(text) > 1

"""The meter: every call to the cloud goes through it, to be cached, counted and limited."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace

from leap_core.cloud.interface import Cloud, CloudError, Reply, Request
from leap_core.cloud.ledger import Ledger, MemoryLedger, ServedModel, request_key
from leap_core.cloud.streaks import BrokenServer, Exchange, Recheckable, StreakWatch
from leap_core.errors import LeapError
from leap_core.reading import without_reasoning
from leap_core.storage import digest


class Stopwatch:
    """Adds up the wall-clock seconds of each named part of a run."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def timing(self, part: str) -> Iterator[None]:
        """Add the duration of the block to `seconds[part]`."""
        start = time.perf_counter()
        try:
            yield
        finally:
            elapsed = time.perf_counter() - start
            self.seconds[part] = self.seconds.get(part, 0.0) + elapsed


class BudgetExhausted(LeapError):
    """The next batch would exceed the budget. None of it was sent."""


class ModelChanged(LeapError):
    """The server names another model than before. It is raised once for each change and ledger."""


class Meter:
    """Answers requests from the ledger, or else from the cloud, and keeps one run's account.

    There are two limits. `budget` counts the run's distinct requests, whether or not the ledger
    had their replies, so that tuning stops at the same point with a cold or a warm ledger.
    `most_sent` counts only the requests that go out, and is for predicting, whose results do not
    depend on where it stops.

    Args:
        ledger: with none, replies are kept in memory.
        tuned_on: the `served_model` of the run that tuned the parts which will read the replies.

    Attributes:
        asked: the ledger keys of the run's distinct requests.
        usage: their token counts, and how many had each outcome.
        sent: how many requests went out to the cloud.
        on_calls: is told the number of calls so far, as for a progress bar.
        waiting: a context that is entered while a remote cloud is waited for, so that the caller
            can release a lock meanwhile.
    """

    def __init__(
        self,
        cloud: Cloud,
        ledger: Ledger | MemoryLedger | None = None,
        budget: int | None = None,
        tuned_on: str | None = None,
    ) -> None:
        self.cloud = cloud
        self.ledger = MemoryLedger() if ledger is None else ledger
        self.asked: set[str] = set()
        self.usage: Counter[str] = Counter()
        self.sent = 0
        self.most_sent: int | None = None
        self.stopwatch = Stopwatch()
        self.on_calls: Callable[[int], None] = lambda calls: None
        self.waiting: Callable[[], AbstractContextManager[None]] = nullcontext
        self._budget = budget
        self._tuned_on = tuned_on
        self._accepted_model: str | None = None  # the name that last passed `_check_model`
        self._streak_watch = StreakWatch(cloud) if isinstance(cloud, Recheckable) else None

    @property
    def budget(self) -> int | None:
        """The most distinct requests. Only `within` and `reserving` change it, for a block."""
        return self._budget

    @property
    def paid_calls(self) -> int:
        """The distinct requests so far, which is what the run would cost with an empty ledger."""
        return len(self.asked)

    @property
    def served_model(self) -> str | None:
        """The name that the server last gave its model, in this run or else in the ledger."""
        if self._accepted_model:
            return self._accepted_model
        history = self.ledger.served(self._cloud_key)
        return history[-1].name if history else None

    @contextmanager
    def within(self, calls: int | None) -> Iterator[None]:
        """Lower the budget to `calls` for the block. It counts the calls before the block too."""
        outer_budget = self._budget
        if calls is not None:
            self._budget = calls if outer_budget is None else min(outer_budget, calls)
        try:
            yield
        finally:
            self._budget = outer_budget

    def reserving(self, calls: int) -> AbstractContextManager[None]:
        """Keep `calls` of the budget back for what follows the block."""
        return self.within(None if self.budget is None else self.budget - calls)

    @contextmanager
    def replaying(self) -> Iterator[None]:
        """Allow in the block only requests that the run has counted and that the ledger answers."""
        outer_most_sent = self.most_sent
        self.most_sent = self.sent
        try:
            with self.within(self.paid_calls):
                yield
        finally:
            self.most_sent = outer_most_sent

    def apart(self, most_sent: int | None) -> "Meter":
        """A meter on the same cloud and ledger with an empty account, as for another thread."""
        meter = Meter(self.cloud, self.ledger, budget=None, tuned_on=self._tuned_on)
        meter.most_sent = most_sent
        meter._streak_watch = self._streak_watch
        return meter

    def ask(self, requests: Sequence[Request]) -> list[Reply]:
        """Return a reply to each request, in order, with any reasoning cut from its text.

        Raises `BudgetExhausted`, before any call, if the whole batch does not fit in a limit.
        """
        if not requests:
            return []
        keys = [request_key(self.cloud.identity, request) for request in requests]
        distinct = dict(zip(keys, requests, strict=True))
        new_keys = [key for key in distinct if key not in self.asked]
        if new_keys and self.budget is not None and self.paid_calls + len(new_keys) > self.budget:
            raise BudgetExhausted(
                f"{len(new_keys)} more calls would pass the budget of {self.budget}, "
                f"of which {self.paid_calls} are used."
            )

        replies = self._stored_replies(distinct)
        missing = {key: request for key, request in distinct.items() if key not in replies}
        if missing:
            with self.stopwatch.timing("cloud"), self._access_to_cloud(missing):
                replies |= self._send(missing)
            # If another run stored its reply first, that one stands.
            replies |= self.ledger.look_up(missing)
        if self.ledger.archive:
            self.ledger.archive.collect(self.cloud.identity, distinct, replies)

        for key in new_keys:
            self._count(key, distinct[key], replies[key])
        self.on_calls(self.paid_calls)
        return [replace(replies[key], text=without_reasoning(replies[key].text)) for key in keys]

    @property
    def _cloud_key(self) -> str:
        return digest(self.cloud.identity)

    def _stored_replies(self, requests: dict[str, Request]) -> dict[str, Reply]:
        """The replies that the ledger has for these requests, by key."""
        replies = self.ledger.look_up(requests)
        # An earlier release may have stored them under another identity of the same cloud.
        former_identity = getattr(self.cloud, "former_identity", None)
        if former_identity:
            current_keys = {request_key(former_identity, requests[key]): key for key in requests}
            for former_key, reply in self.ledger.look_up(current_keys).items():
                replies[current_keys[former_key]] = reply
        if self.ledger.archive:
            replies |= self.ledger.archive.look_up(requests)
        # A run for another folder may have bought them from a later model.
        if replies and self._tuned_on and self.served_model != self._tuned_on:
            self._check_model(self.served_model)
        if self._streak_watch:
            for key, reply in replies.items():
                self._streak_watch.remember(Exchange(key, requests[key], reply))
        return replies

    @contextmanager
    def _access_to_cloud(self, requests: dict[str, Request]) -> Iterator[None]:
        """Keep other runs from paying for the same requests, and clean up if the cloud fails."""
        if not self.cloud.remote:
            yield
            return
        with self.waiting(), self.ledger.exclusive(self._cloud_key, requests.keys()):
            try:
                yield
            except CloudError as error:
                # Delete a streak that failed its test, or unreadable replies just before an outage.
                if self._streak_watch:
                    only_unreadable = not isinstance(error, BrokenServer)
                    self.ledger.forget(self._streak_watch.take_suspects(only_unreadable))
                raise

    def _send(self, requests: dict[str, Request]) -> dict[str, Reply]:
        """Get the replies from the cloud, and store each as it arrives."""
        replies = self.ledger.look_up(requests)  # another run may have stored some while we waited
        keys = [key for key in requests if key not in replies]
        if self.most_sent is not None and self.sent + len(keys) > self.most_sent:
            raise BudgetExhausted(f"The budget of {self.most_sent} calls is used up.")
        for arrived in self.cloud.complete([requests[key] for key in keys]):
            self.sent += len(arrived)
            for reply in arrived.values():
                self._check_model(reply.model)  # before storing, so that no two models are mixed
            batch = {keys[position]: reply for position, reply in arrived.items()}
            self.ledger.store(batch)
            self._watch_for_streaks(requests, batch)
            replies |= batch
            self.on_calls(self.paid_calls + len(replies))
        return replies

    def _watch_for_streaks(self, requests: dict[str, Request], batch: dict[str, Reply]) -> None:
        """Show new replies to the streak watch, which raises `BrokenServer` if it finds a fault."""
        if self._streak_watch is None:
            return
        keys = list(batch)
        for position, key in enumerate(keys):
            try:
                self._streak_watch.observe(Exchange(key, requests[key], batch[key]))
            except BrokenServer:
                self.ledger.forget(keys[position:])  # the rest came from the same server
                raise

    def _check_model(self, model: str | None) -> None:
        """Raise `ModelChanged` if the server's model is new to the ledger or to the tuned folder.

        The name is recorded first, so the same command passes when it is run again.
        """
        if model is None or model == self._accepted_model:
            return
        history = self.ledger.served(self._cloud_key)
        current = ServedModel(in_place_of=self._tuned_on or model, name=model)
        previous_model = None
        if current.in_place_of != model and current not in history:
            previous_model = self._tuned_on
        elif history and all(served.name != model for served in history):
            previous_model = history[-1].name
        self.ledger.note_served(self._cloud_key, current)
        if previous_model:
            raise ModelChanged(
                f"The server now names its model {model!r}, but stored replies or the tuned folder "
                f"come from {previous_model!r}. To go on with both as one model, run the same "
                "command again. To start afresh with the new one, tune into a new folder with a "
                "new `ledger` (--ledger)."
            )
        self._accepted_model = model

    def _count(self, key: str, request: Request, reply: Reply) -> None:
        """Enter a request that is new to this run in its account."""
        self.asked.add(key)
        self.usage["prompt_tokens"] += reply.prompt_tokens
        self.usage["reply_tokens"] += reply.reply_tokens
        self.usage["unknown_tokens"] += reply.unknown_tokens
        self.usage["shortened"] += int(reply.shortened)
        self.usage[reply.outcome] += 1
        if request.is_readable:
            text = without_reasoning(reply.text)
            is_unreadable = bool(text) and not request.is_readable(text)
            self.usage["unreadable"] += int(is_unreadable)

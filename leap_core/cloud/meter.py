"""One run's account of calls and time."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace

from leap_core.cloud.interface import Cloud, CloudError, Reply, Request
from leap_core.cloud.ledger import Ledger, MemoryLedger, request_key
from leap_core.cloud.streaks import BrokenServer, Exchange, Recheckable, StreakWatch
from leap_core.errors import LeapError
from leap_core.reading import without_reasoning
from leap_core.storage import digest


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def timing(self, part: str) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[part] = self.seconds.get(part, 0.0) + time.perf_counter() - started


class BudgetExhausted(LeapError):
    """The next batch would pass the budget. None of it was sent."""


class ModelChanged(LeapError):
    """The server names another model than it did. A ledger tells of each change once."""


class Meter:
    """Counts a run's distinct requests, whether or not the ledger had them.

    A cold and a warm ledger therefore stop a run at the same place. `sent` counts apart the
    requests that really went out. `tuned_on` is the `served_model` of the run that tuned whatever
    reads the replies. With no `ledger`, replies are kept in memory.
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
        self._budget = budget
        self._tuned_on = tuned_on
        self._watch = StreakWatch(cloud) if isinstance(cloud, Recheckable) else None
        self._checked: str | None = None  # the served model that last passed `_check_model`
        self.asked: set[str] = set()
        self.usage: Counter[str] = Counter()  # tokens and outcomes of the distinct requests
        self.sent = 0
        self.stopwatch = Stopwatch()
        self.most_sent: int | None = None  # a limit on spending, where no result depends on it
        self.on_calls: Callable[[int], None] = lambda calls: None  # told the calls so far
        self.waiting: Callable[[], AbstractContextManager[None]] = nullcontext  # for a server

    @property
    def budget(self) -> int | None:
        """The most calls. Only `within` and `reserving` change it, and only for a block."""
        return self._budget

    @property
    def paid_calls(self) -> int:
        return len(self.asked)

    @property
    def served_model(self) -> str | None:
        """What the server last named its model, in this run or in the ledger."""
        served = self.ledger.served(self._cloud_key)
        return self._checked or (served[-1][1] if served else None)

    @property
    def _cloud_key(self) -> str:
        return digest(self.cloud.identity)

    @contextmanager
    def within(self, calls: int | None) -> Iterator[None]:
        """In the block, the run's calls may come to `calls`, if the budget allows so many."""
        whole = self._budget
        self._budget = min((each for each in (whole, calls) if each is not None), default=None)
        try:
            yield
        finally:
            self._budget = whole

    def reserving(self, calls: int) -> AbstractContextManager[None]:
        """Keep `calls` of the budget back for what follows the block."""
        return self.within(None if self.budget is None else self.budget - calls)

    def apart(self, most_sent: int | None) -> "Meter":
        """The same cloud and ledger on a new account, as for another thread."""
        meter = Meter(self.cloud, self.ledger, None, self._tuned_on)
        meter.most_sent = most_sent
        meter._watch = self._watch
        return meter

    def ask(self, requests: Sequence[Request]) -> list[Reply]:
        if not requests:
            return []
        keys = [request_key(self.cloud.identity, request) for request in requests]
        distinct = dict(zip(keys, requests, strict=True))
        new = [key for key in distinct if key not in self.asked]
        if new and self.budget is not None and self.paid_calls + len(new) > self.budget:
            raise BudgetExhausted(
                f"{len(new)} more calls would pass the budget of {self.budget}, "
                f"of which {self.paid_calls} are used."
            )
        replies = self.ledger.look_up(distinct) | self._under_former_keys(distinct)
        if replies and self._tuned_on and (model := self.served_model) != self._tuned_on:
            self._check_model(model)  # another folder may have bought these from a later model
        if self._watch:
            for key, reply in replies.items():
                self._watch.remember(Exchange(key, distinct[key], reply))
        if missing := {key: request for key, request in distinct.items() if key not in replies}:
            with self.stopwatch.timing("cloud"), self._discarding_faulty_replies():
                replies |= self._send(missing)
            replies |= self.ledger.look_up(missing)  # another run's reply may have come first
        for key in new:
            self._count(key, distinct[key], replies[key])
        self.on_calls(self.paid_calls)
        return [replace(replies[key], text=without_reasoning(replies[key].text)) for key in keys]

    def _under_former_keys(self, requests: dict[str, Request]) -> dict[str, Reply]:
        """Replies that an earlier release stored under the cloud's `former_identity`, if any."""
        identity = getattr(self.cloud, "former_identity", None)
        if identity is None:
            return {}
        current_keys = {request_key(identity, request): key for key, request in requests.items()}
        stored = self.ledger.look_up(current_keys)
        return {current_keys[former_key]: reply for former_key, reply in stored.items()}

    def _send(self, requests: dict[str, Request]) -> dict[str, Reply]:
        with ExitStack() as stack:
            if self.cloud.remote:
                stack.enter_context(self.waiting())
                stack.enter_context(self.ledger.turn(self._cloud_key, requests.keys()))
            replies = self.ledger.look_up(requests)  # these arrived meanwhile
            keys = [key for key in requests if key not in replies]
            if self.most_sent is not None and self.sent + len(keys) > self.most_sent:
                raise BudgetExhausted(f"The budget of {self.most_sent} calls is used up.")
            for arrived in self.cloud.complete([requests[key] for key in keys]):
                self.sent += len(arrived)
                for reply in arrived.values():
                    self._check_model(reply.model)  # before storing: a stop mixes no replies
                batch = {keys[position]: reply for position, reply in arrived.items()}
                self.ledger.store(batch)
                self._watch_for_streaks(requests, batch)
                replies |= batch
                self.on_calls(self.paid_calls + len(replies))
        return replies

    def _watch_for_streaks(self, requests: dict[str, Request], batch: dict[str, Reply]) -> None:
        if self._watch is None:
            return
        keys = list(batch)
        for position, key in enumerate(keys):
            try:
                self._watch.observe(Exchange(key, requests[key], batch[key]))
            except BrokenServer:
                self.ledger.forget(keys[position:])  # the rest came from the same server
                raise

    @contextmanager
    def _discarding_faulty_replies(self) -> Iterator[None]:
        """When the cloud fails, delete the streak that showed it, or unreadable ones before it."""
        try:
            yield
        except CloudError as error:
            if self._watch:
                only_unreadable = not isinstance(error, BrokenServer)
                self.ledger.forget(self._watch.take_suspects(only_unreadable))
            raise

    def _check_model(self, model: str | None) -> None:
        if model is None or model == self._checked:
            return
        served = self.ledger.served(self._cloud_key)
        names = [name for _, name in served]
        was = names[-1] if names and model not in names else None
        if self._tuned_on not in (None, model) and (self._tuned_on, model) not in served:
            was = self._tuned_on
        self.ledger.note_served(self._cloud_key, self._tuned_on or model, model)
        if was:
            raise ModelChanged(
                f"The server now names its model {model!r}, but stored replies or the tuned folder "
                f"come from {was!r}. To go on with both as one model, run the same command again. "
                "To start afresh with the new one, tune into a new folder with a new `ledger` "
                "(--ledger)."
            )
        self._checked = model

    def _count(self, key: str, request: Request, reply: Reply) -> None:
        self.asked.add(key)
        if request.is_readable:
            text = without_reasoning(reply.text)
            is_unreadable = bool(text) and not request.is_readable(text)
            self.usage["unreadable"] += int(is_unreadable)
        self.usage.update(
            {
                "prompt_tokens": reply.prompt_tokens,
                "reply_tokens": reply.reply_tokens,
                "unknown_tokens": reply.unknown_tokens,
                "shortened": int(reply.shortened),
                reply.outcome: 1,
            }
        )

"""Any OpenAI-compatible chat server as the cloud."""

import json
import logging
import queue
import threading
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from leap_app.endpoint.connection import Connection, normalise_url
from leap_app.endpoint.fields import DECODING, Fields
from leap_app.endpoint.responses import at, encodable, read_reply, was_cut
from leap_app.options import CloudOptions
from leap_core.cloud.interface import LONGEST_PROMPT, CloudError, Reply, Request
from leap_core.errors import InputError

CONCURRENCY = 4
SHORTEST_PROMPT = 400  # characters; with fewer, the instruction would go too
SPEECHLESS_REPLIES = 3  # so many stop a run, if they are more than a third of its replies
SPEECHLESS_IN_A_ROW = 10  # so many stop it however well it began
OMISSION = "\n[…]\n"

_REMEDY = (
    "spends its reply limit on reasoning, and gives no answer. Make room with `reply_tokens`, and "
    "keep reasoning short with `extra_body`, as in --reply-tokens 4000 --extra-body "
    """'{"reasoning_effort": "low"}'. Only some models can turn it off, with the effort "none" """
    """or with '{"enable_thinking": false}'."""
)
_Result = Reply | BaseException | None  # None: stopped because another call failed
_log = logging.getLogger(__name__)


class Endpoint:
    """A chat model behind `base_url`. Nothing is sent until `complete` is iterated."""

    remote = True

    def __init__(self, model: str, base_url: str, options: CloudOptions | None = None) -> None:
        if not isinstance(model, str) or not model.strip():
            raise InputError("Name the endpoint's model.")
        options = options or CloudOptions()
        self.model, self.base_url = model.strip(), normalise_url(base_url)
        self.concurrency = options.concurrency or CONCURRENCY  # in flight or not yet handed over
        self.identity = {
            "backend": "endpoint",
            "url": self.base_url,
            "model": self.model,
            "decoding": json.dumps(DECODING, sort_keys=True),
        }
        if options.reply_tokens:
            self.identity["reply_tokens"] = str(options.reply_tokens)
        if options.reply_fields:
            self.identity["extra_body"] = json.dumps(options.reply_fields, sort_keys=True)
        # Ledgers of earlier releases hold replies under keys that include the transport fields.
        self.former_identity: dict[str, str] | None = None
        if options.transport_fields:
            whole_body = json.dumps(options.reply_fields | options.transport_fields, sort_keys=True)
            self.former_identity = self.identity | {"extra_body": whole_body}
        is_flex = options.transport_fields.get("service_tier") == "flex"
        self._connection = Connection(self.base_url, self.model, self.concurrency, is_flex)
        self._fields = Fields(self.model, options, self._connection.key.is_for_openai)
        # Calls that an earlier `complete` abandoned hold their place until they end.
        self._places = threading.Semaphore(self.concurrency)
        self._has_cut = False
        self._spoken = self._speechless = 0  # replies; the latter hold no answer
        self._speechless_streak = 0

    @property
    def retries(self) -> int:
        return self._connection.retries

    def fits(self, prompt: str) -> bool:
        return len(prompt) <= LONGEST_PROMPT

    def complete(self, requests: Sequence[Request]) -> Generator[dict[int, Reply], None, None]:
        """Yield replies by position as they arrive; after a failure, those still in flight too."""
        stop = threading.Event()
        held: dict[int, Reply] = {}  # speechless replies, until a later call gets an answer
        next_call: dict[int, int] = {}  # the first to start after each of them came
        try:
            for replies, started in self._arrivals(requests, stop):
                spoken = {i: r for i, r in replies.items() if r.text or r.outcome == "filtered"}
                speechless = {i: reply for i, reply in replies.items() if i not in spoken}
                held |= speechless
                next_call |= dict.fromkeys(speechless, started)
                streak = 0 if spoken else self._speechless_streak + len(speechless)
                self._speechless_streak = streak
                self._spoken += len(spoken)
                self._speechless += len(speechless)
                most = max(SPEECHLESS_REPLIES, self._spoken // 2 + 1)
                if (speechless and self._speechless >= most) or streak >= SPEECHLESS_IN_A_ROW:
                    stop.set()
                if spoken:
                    last = -1 if stop.is_set() else max(spoken)
                    yield spoken | {i: held.pop(i) for i in list(held) if next_call[i] <= last}
            if stop.is_set() or (held and not self._spoken):
                self._speechless_streak = 0
                raise self._no_answer(held)
        finally:
            stop.set()
        if held:
            yield held

    def recheck(self, request: Request) -> str | None:
        """Send one request, with no retry, to test a streak. It counts among the `retries`."""
        try:
            reply = self._ask(request, threading.Event(), is_recheck=True)
        except CloudError:
            return None
        return reply.text if reply else None

    def _arrivals(
        self, requests: Sequence[Request], stop: threading.Event
    ) -> Iterator[tuple[dict[int, Reply], int]]:
        """The replies that came meanwhile, and how many calls have started. A failure ends it."""
        waiting = deque(enumerate(requests))
        finished: queue.SimpleQueue[tuple[int, _Result]] = queue.SimpleQueue()

        def call(position: int, request: Request) -> None:
            with self._places:
                try:
                    finished.put((position, self._ask(request, stop)))
                except BaseException as error:
                    stop.set()
                    finished.put((position, error))

        failures: list[BaseException] = []
        in_flight = 0
        while True:
            # The first call goes alone: a wrong key or a refused field then costs one attempt.
            width = self.concurrency if self._spoken else 1
            while waiting and in_flight < width and not stop.is_set():
                # Daemons, unlike a pool's threads, do not hold up the exit after Ctrl-C.
                arguments = waiting.popleft()
                threading.Thread(None, call, "leap-endpoint", arguments, daemon=True).start()
                in_flight += 1
            if not in_flight:
                break
            results = _take_all(finished)
            in_flight -= len(results)
            failures += [each for each in results.values() if isinstance(each, BaseException)]
            replies = {i: each for i, each in results.items() if isinstance(each, Reply)}
            yield replies, len(requests) - len(waiting)
        if failures:
            raise failures[0]

    def _ask(
        self, request: Request, stop: threading.Event, is_recheck: bool = False
    ) -> Reply | None:
        """Each turn of the loop sends another body: fewer fields, or a shorter prompt."""
        prompt = whole = encodable(request.prompt)
        while True:
            body, shortened = self._fields.body(request, prompt), prompt != whole
            if (response := self._connection.post(body, prompt, stop, is_recheck)) is None:
                return None
            if response.status < 300 and (reply := read_reply(response.body, request)):
                if self._fields.blames_schema(body, reply):
                    continue
                key, named = self._connection.key, at(response.body, "model")
                model = key.quote(named)[:200] if isinstance(named, str) else None
                shortened |= self._notice_cut(prompt, reply.prompt_tokens)
                text = key.hide(reply.text)
                return replace(reply, text=text, shortened=shortened, model=model or None)
            if response.is_filter:
                return Reply("", outcome="filtered", shortened=shortened)
            if response.is_truncation:
                return Reply("", outcome="truncated", shortened=shortened)
            if response.is_too_long and len(prompt) >= 2 * SHORTEST_PROMPT:
                kept = len(prompt) // 4  # instructions stand at a prompt's ends
                prompt = whole[:kept] + OMISSION + whole[-kept:]
            elif response.is_too_long or not self._fields.give_way(request, body, response):
                raise CloudError(self._connection.explain(response))

    def _notice_cut(self, prompt: str, counted: int) -> bool:
        if (is_cut := was_cut(prompt, counted)) and not self._has_cut:
            self._has_cut = True
            message = "%s read only %d tokens of a longer prompt. Give its model a longer context."
            _log.warning(message, self.base_url, counted)
        return is_cut

    def _no_answer(self, replies: dict[int, Reply]) -> CloudError:
        if any(reply.outcome == "truncated" for reply in replies.values()):
            return CloudError(f"{self.model} {_REMEDY}")
        return CloudError(
            f"{self.model} at {self.base_url} sends empty replies, which were not stored. "
            "Check the server and its chat template, then run the same command again."
        )


def _take_all(finished: "queue.SimpleQueue[tuple[int, _Result]]") -> dict[int, _Result]:
    results: list[tuple[int, _Result]] = []
    while not results or not finished.empty():
        # An endless wait misses a Ctrl-C that the system delivers to another thread.
        with suppress(queue.Empty):
            results.append(finished.get(timeout=0.2))
    return dict(results)

"""Any OpenAI-compatible chat server as the cloud."""

import json
import logging
import queue
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from leap_app.endpoint.address import normalise_url
from leap_app.endpoint.blanks import BlankCount, HeldBlanks, is_blank
from leap_app.endpoint.completions import (
    parse_completion,
    was_cut_by_server,
    without_lone_surrogates,
)
from leap_app.endpoint.connection import Connection
from leap_app.endpoint.fields import DECODING, Fields
from leap_app.endpoint.responses import Response, get_path
from leap_app.options import CloudOptions
from leap_core.cloud.interface import LONGEST_PROMPT, CloudError, Reply, Request
from leap_core.errors import InputError

CONCURRENCY = 4  # the default; low enough for the rate limits of a new account
SHORTEST_PROMPT = 400  # characters; with fewer, shortening would cut the instruction too
OMISSION = "\n[…]\n"  # stands for the middle of a shortened prompt

_LONGEST_MODEL_NAME = 200  # characters; the name is stored and printed
_POLL_SECONDS = 0.2  # an endless wait misses a Ctrl-C that the system delivers to another thread
_REASONING_ADVICE = (
    "spends its reply limit on reasoning, and gives no answer. Make room with `reply_tokens`, and "
    "keep reasoning short with `extra_body`, as in --reply-tokens 4000 --extra-body "
    """'{"reasoning_effort": "low"}'. Only some models can turn it off, with the effort "none" """
    """or with '{"enable_thinking": false}'."""
)
_CallResult = Reply | BaseException | None  # None if the call was stopped before it got a reply
_log = logging.getLogger(__name__)


class Endpoint:
    """A chat model behind `base_url`, called from several threads. It implements `Cloud`.

    Attributes:
        concurrency: the most calls that are in flight or waiting to be handed over.
        identity: all that decides a reply besides the request. It enters the ledger's keys.
        former_identity: what earlier releases used instead, if that differs.
    """

    remote = True

    def __init__(self, model: str, base_url: str, options: CloudOptions | None = None) -> None:
        if not isinstance(model, str) or not model.strip():
            raise InputError("Name the endpoint's model.")
        options = options or CloudOptions()
        self.model = model.strip()
        self.base_url = normalise_url(base_url)
        self.concurrency = options.concurrency or CONCURRENCY
        self.identity = _identity(self.model, self.base_url, options)
        self.former_identity: dict[str, str] | None = None
        if options.transport_fields:
            whole_body = json.dumps(options.reply_fields | options.transport_fields, sort_keys=True)
            self.former_identity = self.identity | {"extra_body": whole_body}

        is_flex = options.transport_fields.get("service_tier") == "flex"
        self._connection = Connection(self.base_url, self.model, self.concurrency, is_flex)
        self._fields = Fields(self.model, options, self._connection.key.is_for_openai)
        # Shared by all batches, since calls of an abandoned batch stay in flight until they end.
        self._call_slots = threading.Semaphore(self.concurrency)
        self._blank_count = BlankCount()
        self._has_warned_of_cut = False

    @property
    def retries(self) -> int:
        """The attempts that repeated a failed one, or that rechecked the server."""
        return self._connection.retries

    def fits(self, prompt: str) -> bool:
        return len(prompt) <= LONGEST_PROMPT

    def complete(self, requests: Sequence[Request]) -> Generator[dict[int, Reply], None, None]:
        """Yield replies by their position in `requests`, as they arrive.

        After a failure no new call starts. The replies still in flight are yielded, and then
        `CloudError` is raised. Too many blank replies count as a failure, and are never yielded.
        """
        stop = threading.Event()
        held = HeldBlanks()
        try:
            for replies, calls_started in self._run_calls(requests, stop):
                blanks = {index: reply for index, reply in replies.items() if is_blank(reply)}
                answered = {index: reply for index, reply in replies.items() if index not in blanks}
                held.hold(blanks, calls_started)
                has_too_many_blanks = self._blank_count.add(len(answered), len(blanks))
                if has_too_many_blanks:
                    stop.set()
                if answered:
                    released = {} if stop.is_set() else held.release(max(answered))
                    yield answered | released
            has_only_blanks = held.replies and not self._blank_count.answered
            if stop.is_set() or has_only_blanks:
                raise self._blank_replies_error(held.replies.values())
        finally:
            stop.set()  # also if the caller abandons this generator
        if held.replies:
            yield held.replies

    def recheck(self, request: Request) -> str | None:
        """Send one request with no retry, to test a streak. Return its text; None if it fails."""
        try:
            reply = self._ask(request, threading.Event(), is_recheck=True)
        except CloudError:
            return None
        return reply.text if reply else None

    def _run_calls(
        self, requests: Sequence[Request], stop: threading.Event
    ) -> Iterator[tuple[dict[int, Reply], int]]:
        """Keep calls in flight until all are done or `stop` is set, then raise the first failure.

        Yields the replies that have arrived since the last yield, and the number of calls started.
        """
        unsent = deque(enumerate(requests))
        finished: queue.SimpleQueue[tuple[int, _CallResult]] = queue.SimpleQueue()

        def call(position: int, request: Request) -> None:
            with self._call_slots:
                try:
                    finished.put((position, self._ask(request, stop)))
                except BaseException as error:
                    stop.set()
                    finished.put((position, error))

        failures: list[BaseException] = []
        in_flight = 0
        while True:
            # Calls go singly until one is answered, so a wrong key or field costs one attempt.
            most_in_flight = self.concurrency if self._blank_count.answered else 1
            while unsent and in_flight < most_in_flight and not stop.is_set():
                # Daemons, unlike a pool's threads, do not hold up the exit after Ctrl-C.
                thread = threading.Thread(
                    target=call, args=unsent.popleft(), name="leap-endpoint", daemon=True
                )
                thread.start()
                in_flight += 1
            if not in_flight:
                break
            replies = {}
            for position, result in _wait_and_drain(finished):
                in_flight -= 1
                if isinstance(result, BaseException):
                    failures.append(result)
                elif result is not None:
                    replies[position] = result
            yield replies, len(requests) - len(unsent)
        if failures:
            raise failures[0]

    def _ask(
        self, request: Request, stop: threading.Event, is_recheck: bool = False
    ) -> Reply | None:
        """Get the reply to one request, or None once `stop` is set.

        If the server refuses it, it is sent again with fewer fields or a shorter prompt.
        """
        whole_prompt = without_lone_surrogates(request.prompt)
        prompt = whole_prompt
        while True:
            body = self._fields.body(request, prompt)
            response = self._connection.post(body, prompt, stop, is_recheck)
            if response is None:
                return None
            was_shortened = prompt != whole_prompt
            reply = parse_completion(response.body, request) if response.is_success else None
            if reply is not None:
                if self._fields.drop_schema_if_empty(body, reply):
                    continue
                return self._finish_reply(reply, response, prompt, was_shortened)
            if response.is_filtered:
                return Reply("", outcome="filtered", shortened=was_shortened)
            if response.is_truncation:
                return Reply("", outcome="truncated", shortened=was_shortened)
            if response.is_prompt_too_long:
                if len(prompt) < 2 * SHORTEST_PROMPT:
                    raise CloudError(self._connection.explain(response))
                # Halve it by cutting out the middle, since instructions stand at the ends.
                end_length = len(prompt) // 4
                prompt = whole_prompt[:end_length] + OMISSION + whole_prompt[-end_length:]
            elif not self._fields.adapt(request, body, response):
                raise CloudError(self._connection.explain(response))

    def _finish_reply(
        self, reply: Reply, response: Response, prompt: str, was_shortened: bool
    ) -> Reply:
        """Hide any echo of the key, add the model's name, and mark a prompt that was cut."""
        key = self._connection.key
        model = get_path(response.body, "model")
        model_name = key.sanitise(model)[:_LONGEST_MODEL_NAME] if isinstance(model, str) else ""
        was_cut = was_cut_by_server(prompt, reply.prompt_tokens)
        if was_cut and not self._has_warned_of_cut:
            self._has_warned_of_cut = True
            message = "%s read only %d tokens of a longer prompt. Give its model a longer context."
            _log.warning(message, self.base_url, reply.prompt_tokens)
        return replace(
            reply,
            text=key.hide(reply.text),
            shortened=was_shortened or was_cut,
            model=model_name or None,
        )

    def _blank_replies_error(self, blanks: Iterable[Reply]) -> CloudError:
        if any(reply.outcome == "truncated" for reply in blanks):
            return CloudError(f"{self.model} {_REASONING_ADVICE}")
        return CloudError(
            f"{self.model} at {self.base_url} sends empty replies, which were not stored. "
            "Check the server and its chat template, then run the same command again."
        )


def _identity(model: str, base_url: str, options: CloudOptions) -> dict[str, str]:
    """An option that is not set is left out, so that keys in older ledgers still match."""
    identity = {
        "backend": "endpoint",
        "url": base_url,
        "model": model,
        "decoding": json.dumps(DECODING, sort_keys=True),
    }
    if options.reply_tokens:
        identity["reply_tokens"] = str(options.reply_tokens)
    if options.reply_fields:
        identity["extra_body"] = json.dumps(options.reply_fields, sort_keys=True)
    return identity


def _wait_and_drain(
    finished: queue.SimpleQueue[tuple[int, _CallResult]],
) -> list[tuple[int, _CallResult]]:
    """Wait for one result, and return it with all others that are already in the queue."""
    results: list[tuple[int, _CallResult]] = []
    while not results or not finished.empty():
        with suppress(queue.Empty):
            results.append(finished.get(timeout=_POLL_SECONDS))
    return results

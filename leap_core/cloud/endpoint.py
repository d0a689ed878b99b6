"""Any OpenAI-compatible chat server as the cloud."""

import json
import logging
import math
import queue
import sys
import threading
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Self

import openai

from leap_core.cloud.endpoint_access import Key, normalise_url
from leap_core.cloud.endpoint_fields import DECODING, Fields
from leap_core.cloud.endpoint_http import Exchange, MeteredHttp, is_unreachable
from leap_core.cloud.endpoint_replies import at, encodable, read_reply, was_cut
from leap_core.cloud.interface import CloudError, CloudOptions, Reply, Request
from leap_core.errors import InputError

CONCURRENCY = 4
TIMEOUT_SECONDS = 120.0
CONNECT_SECONDS = 10.0
LONGEST_PROMPT = 12_000  # characters, about 3,000 tokens: one stray cell cannot run up a bill
SHORTEST_PROMPT = 400  # characters; with fewer, the instruction would go too
SPEECHLESS_REPLIES = 3  # so many stop a run, if they are more than a third of its replies
SPEECHLESS_IN_A_ROW = 10  # so many stop it however well it began
OMISSION = "\n[…]\n"

_REMEDY = (
    "spends its reply limit on reasoning, and gives no answer. Turn reasoning down with "
    """`extra_body`, as in --extra-body '{"reasoning_effort": "none"}' or """
    """'{"enable_thinking": false}', or raise `reply_tokens`, as in --reply-tokens 4000."""
)
_Result = Reply | BaseException | None  # None: stopped because another call failed
_log = logging.getLogger(__name__)


class Endpoint:
    """A chat model behind `base_url`. Nothing is sent until `complete` is iterated.

    Args:
        model: the model's name on that server.
        base_url: the address that `/chat/completions` is added to.
        options: its concurrency is the most calls that are in flight or not yet handed over.
        timeout: seconds of silence after which an attempt has failed.
        retry_allowance: the most retries of attempts that may be billed, in this object's life;
            by default 6 for each place in flight, and one more for every 10 replies.
    """

    remote = True

    def __init__(
        self,
        model: str,
        base_url: str,
        options: CloudOptions | None = None,
        *,
        timeout: float = TIMEOUT_SECONDS,
        retry_allowance: int | None = None,
    ) -> None:
        _check_settings(model, timeout, retry_allowance)
        options = options or CloudOptions()
        self.model, self.base_url = model.strip(), normalise_url(base_url)
        self.concurrency, self.timeout = options.concurrency or CONCURRENCY, timeout
        self.identity = {
            "backend": "endpoint",
            "url": self.base_url,
            "model": self.model,
            "decoding": json.dumps(DECODING, sort_keys=True),
        }
        if options.reply_tokens:
            self.identity["reply_tokens"] = str(options.reply_tokens)
        if options.extra_body:
            self.identity["extra_body"] = json.dumps({**options.extra_body}, sort_keys=True)
        self._key = Key(self.base_url)
        self._fields = Fields(self.model, options)
        self._http = MeteredHttp(self.base_url, self._key, self.concurrency, retry_allowance)
        address, _, version = self.base_url.partition("?api-version=")
        self._client = openai.OpenAI(
            api_key=self._key.reveal(),
            default_query={"api-version": version} if version else None,
            base_url=address,
            timeout=openai.Timeout(timeout, connect=min(timeout, CONNECT_SECONDS)),
            max_retries=sys.maxsize,  # the HTTP layer ends them
            http_client=self._http,
        )
        # Calls that an earlier `complete` abandoned hold their place until they end.
        self._places = threading.Semaphore(self.concurrency)
        self._failure_lock = threading.Lock()
        self._has_cut = False
        self._spoken = self._speechless = 0  # replies; the latter hold no answer

    @property
    def attempts(self) -> int:
        """HTTP requests so far, whatever came of them."""
        return self._http.attempts

    @property
    def retries(self) -> int:
        """Those attempts that repeated a failed one."""
        return self._http.retries

    @property
    def retry_allowance(self) -> int:
        return self._http.retry_allowance

    def fits(self, prompt: str) -> bool:
        return len(prompt) <= LONGEST_PROMPT

    def complete(self, requests: Sequence[Request]) -> Generator[dict[int, Reply], None, None]:
        """Yield replies by position as they arrive; after a failure, those still in flight too."""
        waiting = deque(enumerate(requests))
        finished: queue.SimpleQueue[tuple[int, _Result]] = queue.SimpleQueue()
        stop = threading.Event()
        failure: BaseException | None = None
        held: dict[int, Reply] = {}  # speechless replies, until a later call gets an answer
        next_call: dict[int, int] = {}  # the first to start after each of them came
        unyielded = streak = 0
        try:
            while True:
                # The first call goes alone: a wrong key or a refused field then costs one attempt.
                width = self.concurrency if self._spoken else 1
                while waiting and unyielded < width and not stop.is_set():
                    # Daemons, unlike a pool's threads, do not hold up the exit after Ctrl-C.
                    call = (*waiting.popleft(), stop, finished)
                    threading.Thread(None, self._work, "leap-endpoint", call, daemon=True).start()
                    unyielded += 1
                if not unyielded:
                    break
                results = _take_all(finished)
                unyielded -= len(results)
                errors = (error for error in results.values() if isinstance(error, BaseException))
                failure = failure or next(errors, None)
                replies = {i: r for i, r in results.items() if isinstance(r, Reply)}
                speechless = {
                    i: r for i, r in replies.items() if not r.text and r.outcome != "filtered"
                }
                spoken = {i: reply for i, reply in replies.items() if i not in speechless}
                held |= speechless
                next_call |= dict.fromkeys(speechless, len(requests) - len(waiting))
                streak = 0 if spoken else streak + len(speechless)
                self._spoken += len(spoken)
                self._speechless += len(speechless)
                most = max(SPEECHLESS_REPLIES, self._spoken // 2 + 1)
                if (speechless and self._speechless >= most) or streak >= SPEECHLESS_IN_A_ROW:
                    failure = failure or self._no_answer(held)
                    stop.set()
                elif spoken and not failure:
                    last = max(spoken)
                    spoken |= {i: held.pop(i) for i in list(held) if next_call[i] <= last}
                if spoken:
                    yield spoken
        finally:
            stop.set()
        if failure or (held and not self._spoken):
            raise failure or self._no_answer(held)
        if held:
            yield held

    def close(self) -> None:
        self._client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Endpoint({self.model!r}, {self.base_url!r})"

    def _work(
        self,
        position: int,
        request: Request,
        stop: threading.Event,
        finished: "queue.SimpleQueue[tuple[int, _Result]]",
    ) -> None:
        result: _Result
        with self._places:
            try:
                result = self._ask(request, stop)
            except BaseException as error:
                with self._failure_lock:
                    # Only the first failure is the cause; the others were cut short by it.
                    result = None if stop.is_set() else error
                    stop.set()
        finished.put((position, result))

    def _ask(self, request: Request, stop: threading.Event) -> Reply | None:
        """Each turn of the loop sends another body: fewer fields, or a shorter prompt."""
        prompt = whole = encodable(request.prompt)
        while True:
            body = self._fields.body(request, prompt)
            exchange = self._post(body, prompt, stop)
            refusal, shortened = exchange.failure, prompt != whole
            if refusal is None:
                return None
            if isinstance(refusal, Exception):
                raise self._failure(self._explain_silence(refusal), exchange)
            if refusal.status < 300 and (reply := read_reply(exchange.content, request)):
                if self._fields.blames_schema(body, reply):
                    continue
                shortened |= self._notice_cut(prompt, reply.prompt_tokens)
                named = at(exchange.content, "model")
                model = self._key.quote(named)[:200] if isinstance(named, str) else None
                text = self._key.hide(reply.text)
                return replace(reply, text=text, shortened=shortened, model=model or None)
            if refusal.is_filter:
                return Reply("", outcome="filtered", shortened=shortened)
            if refusal.is_truncation:
                return Reply("", outcome="truncated", shortened=shortened)
            if refusal.is_too_long and len(prompt) >= 2 * SHORTEST_PROMPT:
                kept = len(prompt) // 4  # instructions stand at a prompt's ends
                prompt = whole[:kept] + OMISSION + whole[-kept:]
            elif refusal.is_too_long or not self._fields.give_way(body, refusal):
                raise self._failure(refusal.explain(self.base_url, self.model, self._key), exchange)

    def _notice_cut(self, prompt: str, counted: int) -> bool:
        if (is_cut := was_cut(prompt, counted)) and not self._has_cut:
            self._has_cut = True
            message = "%s read only %d tokens of a longer prompt. Give its model a longer context."
            _log.warning(message, self.base_url, counted)
        return is_cut

    def _post(self, body: dict[str, object], prompt: str, stop: threading.Event) -> Exchange:
        exchange = self._http.begin(stop, prompt)
        # The exchange holds what happened. The client's errors quote the server, which may
        # quote the key, so none of them may become the context of ours.
        try:
            self._client.post("/chat/completions", body=body, cast_to=bytes)
        except Exception:
            if exchange.failure is None and not stop.is_set():
                raise
        return exchange

    def _no_answer(self, replies: dict[int, Reply]) -> CloudError:
        if any(reply.outcome == "truncated" for reply in replies.values()):
            return CloudError(f"{self.model} {_REMEDY}")
        return CloudError(
            f"{self.model} at {self.base_url} sends empty replies, which were not stored. "
            "Check the server and its chat template, then run the same command again."
        )

    def _explain_silence(self, error: Exception) -> str:
        kind = type(error).__name__
        detail = self._key.quote(str(error))[:200] or kind
        if is_unreachable(error):
            return f"Cannot connect to {self.base_url} ({detail}). Check the URL and the server."
        if "Timeout" in kind:
            return f"{self.base_url} timed out: it sent nothing for {self.timeout:g} s."
        return f"The connection to {self.base_url} was cut before the reply ended ({detail})."

    def _failure(self, line: str, exchange: Exchange) -> CloudError:
        if exchange.out_of_allowance:
            line += f" The allowance of {self.retry_allowance} retries is spent."
        elif exchange.attempts > 1:
            line += f" Tried {exchange.attempts} times."
        return CloudError(line)


def _take_all(finished: "queue.SimpleQueue[tuple[int, _Result]]") -> dict[int, _Result]:
    results: list[tuple[int, _Result]] = []
    while not results or not finished.empty():
        # An endless wait misses a Ctrl-C that the system delivers to another thread.
        with suppress(queue.Empty):
            results.append(finished.get(timeout=0.2))
    return dict(results)


def _check_settings(model: str, timeout: float, allowance: int | None) -> None:
    if not isinstance(model, str) or not model.strip():
        raise InputError("Name the endpoint's model.")
    if not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
        raise InputError(f"timeout must be a positive number of seconds, not {timeout!r}.")
    if allowance is not None and (not isinstance(allowance, int) or allowance < 0):
        raise InputError(f"retry_allowance must be a whole number from 0 up, not {allowance!r}.")

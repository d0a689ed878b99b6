"""A chat server on loopback that answers and fails to order.

with FakeEndpoint(str.upper, faults=[rate_limit(), None, hiccup()]) as server:
    Endpoint(server.model, server.url)
"""

import json
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PATIENCE = 120  # seconds; reached only when a test is about to fail
SOON = {"retry-after-ms": "1"}  # spares a test the client's back-off


@dataclass
class Response:
    status: int
    body: object
    headers: dict = field(default_factory=dict)
    delivery: str = "whole"  # or "half", "nothing", "never"


@dataclass
class Received:
    path: str
    headers: dict
    body: dict

    @property
    def prompt(self):
        return self.body["messages"][-1]["content"]


def completion(text, finish="stop", top_logprobs=None, usage=(7, 2)):
    """`top_logprobs` maps the candidates for the first token to their log-probabilities."""
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": finish}
    choice["logprobs"] = None
    if top_logprobs:
        listed = [{"token": token, "logprob": value} for token, value in top_logprobs.items()]
        best = max(listed, key=lambda candidate: candidate["logprob"])
        choice["logprobs"] = {"content": [{**best, "top_logprobs": listed}]}
    body = {"object": "chat.completion", "choices": [choice]}
    if usage:
        body["usage"] = {"prompt_tokens": usage[0], "completion_tokens": usage[1]}
    return Response(200, body)


def error(status, message, code=None, headers=None):
    return Response(status, {"error": {"message": message, "code": code}}, headers or {})


def rate_limit(retry_after=0.001):
    headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
    return error(429, "Rate limit reached. See billing.", "rate_limit_exceeded", headers)


def no_quota():
    message = "You exceeded your current quota, please check your plan and billing details."
    return error(429, message, "insufficient_quota", SOON)


def hiccup(status=503):
    return error(status, "The server is overloaded.", headers=SOON)


def outage():
    """One that is announced to last longer than any run waits."""
    return error(503, "Down for maintenance.", headers={"Retry-After": "3600"})


def time_out():
    return Response(200, "", delivery="never")


def cut_connection(midway=True):
    return Response(200, completion("lost").body, delivery="half" if midway else "nothing")


def null_content(finish="stop"):
    return completion(None, finish)


def filter_400():
    return error(400, "Input data may contain inappropriate content.", "data_inspection_failed")


class FakeEndpoint:
    """`answer` maps a prompt to its reply: a text or a Response. It runs on the server's threads.

    `faults` are used up in order, one for each request: a Response, or None for the usual answer.
    `rule` maps a request's JSON to a Response or None, for each request that meets no fault.
    Any key passes unless `key` is given; any other model than `model` is unknown.
    Completions name their model `served`, if that is set.
    All of these can be changed while the server runs.
    """

    def __init__(self, answer=str.upper, faults=(), *, rule=None, key=None, model="fake-model"):
        self.answer, self.faults, self.rule = answer, deque(faults), rule
        self.key, self.model, self.served = key, model, None
        self.requests = []  # every one that arrived
        self.answered = []  # the prompts that reached `answer`
        self.most_at_once = 0
        self._at_once = 0
        self._changed = threading.Condition()
        self._closing = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.fake = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    @property
    def prompts(self):
        return [request.prompt for request in self.requests]

    def wait_for_requests(self, count):
        with self._changed:
            assert self._changed.wait_for(lambda: len(self.requests) >= count, PATIENCE)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def _respond(self, request):
        with self._changed:
            self.requests.append(request)
            fault = self.faults.popleft() if self.faults else None
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
            self._changed.notify_all()
        try:
            response = fault or self._usual_response(request)
            if response.delivery == "never":
                self._closing.wait(PATIENCE)
            return response
        finally:
            with self._changed:
                self._at_once -= 1

    def _usual_response(self, request):
        key = request.headers.get("authorization", "").removeprefix("Bearer ")
        if request.path.partition("?")[0] != "/v1/chat/completions":
            return Response(404, {"detail": "Not Found"})
        if self.key not in (None, key):
            return error(401, f"Incorrect API key provided: {key}.", "invalid_api_key")
        if (model := request.body["model"]) != self.model:
            return error(404, f"The model `{model}` does not exist.", "model_not_found")
        if self.rule and (response := self.rule(request.body)):
            return response
        reply = self.answer(request.prompt)
        self.answered.append(request.prompt)
        if isinstance(reply, Response):
            return reply
        response = completion(reply, usage=(len(request.prompt.split()), len(reply.split())))
        if self.served is not None:
            response.body["model"] = self.served
        return response


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        if len(sent := self.rfile.read(length)) < length:
            return  # the client was killed
        headers = {name.lower(): value for name, value in self.headers.items()}
        response = self.server.fake._respond(Received(self.path, headers, json.loads(sent)))
        if response.delivery in ("nothing", "never"):
            return
        is_text = isinstance(response.body, str)
        content = (response.body if is_text else json.dumps(response.body)).encode()
        with suppress(ConnectionError):
            self.send_response(response.status)
            self.send_header("Content-Type", "text/html" if is_text else "application/json")
            self.send_header("Content-Length", str(len(content)))
            for name, value in response.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content[:10] if response.delivery == "half" else content)

    def do_CONNECT(self):
        """As a proxy it opens no tunnel, and says so with a terminal escape."""
        self.send_response(403, "No \x1b[2J tunnel")
        self.end_headers()

    def log_message(self, *arguments):
        pass

"""A Python function as the cloud."""

import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from types import MethodType
from typing import ClassVar

from leap_core.cloud.interface import LONGEST_PROMPT, CloudError, Reply, Request
from leap_core.errors import InputError

CloudFunction = Callable[[str], str]  # from a prompt to its reply


class FunctionCloud:
    """Wraps `function(prompt: str) -> str` as a cloud. It is called with one prompt at a time.

    The ledger stores replies under `name`. Nothing about a function shows whether it still answers
    as it did: it may read a global, a file or a client's settings. So the default name is random,
    and replies are shared only between clouds that are given the same name.

    The one exception resumes a stopped run. After a function has failed, the next unnamed wrapper
    of that very function object takes over the name, and so the replies already paid for.
    """

    remote = True  # the function may call a paid service
    _last_stopped: ClassVar["FunctionCloud | None"] = None

    def __init__(self, function: CloudFunction, name: str | None = None) -> None:
        if not callable(function):
            raise InputError(f"The cloud must be a function of a prompt, not {function!r}.")
        if name is not None and not (isinstance(name, str) and name.strip()):
            raise InputError(f"The `name` of a FunctionCloud must be a text, not {name!r}.")
        self.function = function
        # A notebook's autoreload edits a function in place, by replacing its code.
        self._code = getattr(function, "__code__", None)
        self.is_named = name is not None
        self.name = name or self._resumed_name() or _random_name(function)
        self.identity = {"backend": "function", "name": self.name}

    def __call__(self, prompt: str) -> str:
        return self.function(prompt)

    def __repr__(self) -> str:
        return f"FunctionCloud({_function_name(self.function)}, name={self.name!r})"

    def fits(self, prompt: str) -> bool:
        return len(prompt) <= LONGEST_PROMPT

    def complete(self, requests: Sequence[Request]) -> Iterator[dict[int, Reply]]:
        """Yield each reply before the next call, so that a failure loses none."""
        for position, request in enumerate(requests):
            try:
                text = self._call(request.prompt)
            except (CloudError, KeyboardInterrupt):
                FunctionCloud._last_stopped = self
                raise
            yield {position: Reply(text, outcome="complete" if text.strip() else "empty")}

    def _call(self, prompt: str) -> str:
        """The function's reply, or a `CloudError` that says how to go on."""
        advice = f"The ledger keeps its earlier replies. To go on from them, use {self!r}."
        try:
            text = self.function(prompt)
        except Exception as error:
            raise CloudError(f"The cloud function raised {error!r}. {advice}") from error
        if not isinstance(text, str):
            returned = type(text).__name__
            raise CloudError(f"The cloud function must return a str, not {returned}. {advice}")
        return text

    def _resumed_name(self) -> str | None:
        """The random name under which this same function last failed. It is handed on once."""
        stopped = FunctionCloud._last_stopped
        if stopped is None or stopped.is_named:
            return None
        if not _is_same_object(stopped.function, self.function) or stopped._code is not self._code:
            return None
        FunctionCloud._last_stopped = None
        return stopped.name


def as_function_cloud(function: CloudFunction) -> FunctionCloud:
    """Wrap a plain function. A `FunctionCloud` is returned as it is, and so keeps its name."""
    return function if isinstance(function, FunctionCloud) else FunctionCloud(function)


def _is_same_object(first: CloudFunction, second: CloudFunction) -> bool:
    """Python makes a new bound method at each access, so those are compared by their parts."""
    if isinstance(first, MethodType):
        return first == second
    return first is second


def _function_name(function: CloudFunction) -> str:
    """Its name without marks, since it becomes part of a record's file name."""
    return re.sub(r"\W", "", getattr(function, "__name__", "function"))


def _random_name(function: CloudFunction) -> str:
    return f"{_function_name(function)}-{uuid.uuid4().hex[:12]}"

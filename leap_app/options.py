"""The options of a tuning run, and their checks. `leap --help` imports this, so it stays light."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from leap_app.defaults import DEFAULT_BUDGET
from leap_core.cloud.function import CloudFunction, FunctionCloud, as_function_cloud
from leap_core.errors import InputError, check_choice, whole_number

# Fields of a request that LEAP must control, to send its prompt and read one whole reply.
_RESERVED_FIELDS = ("model", "messages", "stream", "n", "max_tokens", "max_completion_tokens")
# Fields of a request that affect its price, speed or logging, but not its reply.
TRANSPORT_FIELDS = (
    "service_tier",
    "store",
    "metadata",
    "user",
    "safety_identifier",
    "prompt_cache_key",
    "prompt_cache_retention",
)
_VALID_VALUES = {
    "hints": ("selected", "written"),
    "kind": ("classification", "multiple-choice", "text"),
    "metric": ("accuracy", "macro-f1", "token-f1"),
    "tool": ("calculator",),
    "format": ("jsonl", "csv"),
}


@dataclass(frozen=True)
class CloudOptions:
    """How the cloud is called. None leaves the default."""

    concurrency: int | None = None  # the most calls in flight to an endpoint
    reply_tokens: int | None = None  # the limit on each reply, in place of the task's own
    extra_body: Mapping[str, Any] | None = (
        None  # further JSON fields of each request to an endpoint
    )

    def __post_init__(self) -> None:
        for name in ("concurrency", "reply_tokens"):
            value = getattr(self, name)
            if value is not None:
                self._normalise(name, whole_number(name, value, least=1))
        if self.extra_body is not None:
            _check_extra_body(self.extra_body)

    @property
    def reply_fields(self) -> dict[str, Any]:
        """The fields of `extra_body` that may change a reply. They enter keys and folders."""
        body = self.extra_body or {}
        return {name: value for name, value in body.items() if name not in TRANSPORT_FIELDS}

    @property
    def transport_fields(self) -> dict[str, Any]:
        """The other fields of `extra_body`. They are stored nowhere."""
        body = self.extra_body or {}
        return {name: value for name, value in body.items() if name in TRANSPORT_FIELDS}

    def with_transport(self, extra_body: Mapping[str, Any] | None) -> Self:
        """Add the transport fields of `extra_body` to the options that a folder was tuned with.

        Its other fields must be those of the tuning, since the head was fitted on their replies.
        """
        given = CloudOptions(extra_body=extra_body)
        if given.reply_fields and given.reply_fields != self.reply_fields:
            raise InputError(
                "The fields that change replies stay as they were tuned. Here `extra_body` "
                f"(--extra-body) can only set {', '.join(TRANSPORT_FIELDS)}."
            )
        if not given.transport_fields:
            return self
        return replace(self, extra_body={**(self.extra_body or {}), **given.transport_fields})

    def _normalise(self, name: str, value: object) -> None:
        """Replace a field with its checked form, which a frozen dataclass otherwise forbids."""
        object.__setattr__(self, name, value)


@dataclass(frozen=True, kw_only=True)
class Options(CloudOptions):
    """The flags of `leap tune`, checked. None leaves the default, or a choice from the data."""

    template: str | None = None
    cloud: str | CloudFunction | None = None  # a function is stored as a `FunctionCloud`
    base_url: str | None = None
    edge: str | None = None
    budget: int = DEFAULT_BUDGET
    seed: int = 0
    hints: str | None = None
    kind: str | None = None
    metric: str | None = None
    encoder: str | None = None
    tool: str | None = None
    examples: bool = True
    keep: Sequence[str] = ()  # columns to copy to the pool's answers and to the review sheet
    format: str = "jsonl"  # of the pool's answers

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """Build the options from a function's arguments, ignoring those that are no option."""
        option_names = {field.name for field in fields(cls)}
        return cls(**{name: value for name, value in arguments.items() if name in option_names})

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("budget", "seed"):
            self._normalise(name, whole_number(name, getattr(self, name)))
        for name, valid_values in _VALID_VALUES.items():
            value = getattr(self, name)
            if value is not None:
                hyphenated = str(value).lower().replace("_", "-").replace(" ", "-")
                self._normalise(name, check_choice(name, hyphenated, valid_values))
        self._normalise(
            "keep", (self.keep,) if isinstance(self.keep, str) else tuple(self.keep or ())
        )
        if self.tool and self.kind:
            raise InputError("Give `tool` or `kind`, not both: a tool's answers are numbers.")
        check_endpoint(self.cloud, self.base_url, self)
        if callable(self.cloud):
            self._normalise("cloud", as_function_cloud(self.cloud))

    @property
    def cloud_function(self) -> FunctionCloud | None:
        """The cloud, if it is a Python function."""
        return self.cloud if isinstance(self.cloud, FunctionCloud) else None

    @property
    def has_local_cloud(self) -> bool:
        """Whether the cloud is a model on this machine, and not an endpoint or a function."""
        return not self.base_url and self.cloud_function is None


def check_device_name(name: str) -> str:
    """Refuse a name that is no device's. Only torch can tell whether this machine has it."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise InputError(f"Unknown device {name!r}. Valid choices: auto, cpu, cuda, cuda:N.")
    return name


def check_endpoint(
    model: str | CloudFunction | None, base_url: str | None, options: CloudOptions
) -> None:
    """Refuse options that do not suit the kind of cloud: local model, endpoint or function."""
    if callable(model) and (base_url or options.reply_tokens or options.extra_body):
        raise InputError(
            "A cloud function gets the prompt alone, so `base_url`, `reply_tokens` and "
            "`extra_body` do not apply. Set them inside the function."
        )
    if base_url and not model:
        raise InputError("An endpoint needs its model's name too: give `cloud` (--cloud).")
    if options.extra_body and not base_url:
        raise InputError("`extra_body` (--extra-body) is for an endpoint: name its base URL too.")


def _check_extra_body(extra_body: Mapping[str, Any]) -> None:
    """Refuse all but a JSON object that leaves the reserved fields alone."""
    try:
        json.dumps({**extra_body}, allow_nan=False, sort_keys=True)
    except (TypeError, ValueError):
        example = '{"reasoning_effort": "low"}'
        raise InputError(f"extra_body must be a JSON object, such as {example}.") from None
    for name in _RESERVED_FIELDS:
        if name in extra_body:
            advice = " Use `reply_tokens` (--reply-tokens)." if name.startswith("max_") else ""
            raise InputError(f"extra_body may not set {name!r}.{advice}")

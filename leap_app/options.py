"""What a user may choose about a tuning run. This module stays free of heavy imports."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from leap_app.defaults import DEFAULT_BUDGET
from leap_core.cloud.function import CloudFunction, FunctionCloud, as_function_cloud
from leap_core.errors import InputError, check_choice, whole_number

_OWN_FIELDS = ("model", "messages", "stream", "n", "max_tokens", "max_completion_tokens")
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
_CHOICES = {
    "hints": ("selected", "written"),
    "kind": ("classification", "multiple-choice", "text"),
    "metric": ("accuracy", "macro-f1", "token-f1"),
    "tool": ("calculator",),
}


@dataclass(frozen=True)
class CloudOptions:
    """What a user may set besides the model. None leaves the usual value."""

    concurrency: int | None = None  # calls in flight
    reply_tokens: int | None = None  # in place of each request's own limit
    extra_body: Mapping[str, Any] | None = None  # further fields of each request

    def __post_init__(self) -> None:
        for name in ("concurrency", "reply_tokens"):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, whole_number(name, value, least=1))
        if self.extra_body is None:
            return
        try:
            json.dumps({**self.extra_body}, allow_nan=False, sort_keys=True)
        except (TypeError, ValueError):
            example = '{"reasoning_effort": "low"}'
            raise InputError(f"extra_body must be a JSON object, such as {example}.") from None
        if own := next((name for name in _OWN_FIELDS if name in self.extra_body), None):
            advice = " Use `reply_tokens` (--reply-tokens)." * own.startswith("max_")
            raise InputError(f"extra_body may not set {own!r}.{advice}")

    @property
    def reply_fields(self) -> dict[str, Any]:
        """The fields of `extra_body` that may change a reply, as ledger keys and folders hold."""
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


@dataclass(frozen=True, kw_only=True)
class Options(CloudOptions):
    """The flags of `leap tune`. None leaves the choice to the rows, or to the default."""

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

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """From those of a function's arguments that are options."""
        return cls(**{f.name: arguments[f.name] for f in fields(cls) if f.name in arguments})

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("budget", "seed"):
            object.__setattr__(self, name, whole_number(name, getattr(self, name)))
        for name, valid in _CHOICES.items():
            if (value := getattr(self, name)) is not None:
                spelt = str(value).lower().replace("_", "-").replace(" ", "-")
                object.__setattr__(self, name, check_choice(name, spelt, valid))
        if self.tool and self.kind:
            raise InputError("Give `tool` or `kind`, not both: a tool's answers are numbers.")
        check_endpoint(self.cloud, self.base_url, self)
        if callable(self.cloud):
            object.__setattr__(self, "cloud", as_function_cloud(self.cloud))

    @property
    def cloud_function(self) -> FunctionCloud | None:
        """The cloud, if it is a Python function."""
        return self.cloud if isinstance(self.cloud, FunctionCloud) else None

    @property
    def has_local_cloud(self) -> bool:
        """Whether the cloud is a model on this machine, and not an endpoint or a function."""
        return not self.base_url and self.cloud_function is None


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

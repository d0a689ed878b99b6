"""Tokens without a tokeniser, and what they cost."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass

import regex

from leap_app.endpoint.fields import Fields
from leap_app.options import Options
from leap_core.cloud.interface import Request
from leap_core.errors import InputError

# Prompts are full of marks and line breaks, each a token, so a count of characters falls short.
_TOKEN = regex.compile(r"\p{Latin}{1,7}|\d{1,2}|\S|\n")
_CHAT_TEMPLATE_TOKENS = 12  # that a server adds around each prompt


def tokens_in(text: str) -> int:
    return len(_TOKEN.findall(text))


def request_tokens(request: Request, options: Options) -> tuple[int, int]:
    """Estimate a request's prompt tokens, and return them with the limit on its reply.

    An endpoint also bills for its chat template and for the JSON schema.
    """
    prompt_tokens = tokens_in(request.prompt)
    if not options.base_url:
        return prompt_tokens, options.reply_tokens or request.max_tokens
    body = Fields("", options, is_openai=False).body(request, request.prompt)
    prompt_tokens += _CHAT_TEMPLATE_TOKENS
    if "response_format" in body:
        prompt_tokens += tokens_in(json.dumps(body["response_format"], ensure_ascii=False))
    return prompt_tokens, body["max_tokens"]


@dataclass(frozen=True)
class Price:
    """Of a million tokens, in the user's own currency."""

    prompt: float
    reply: float

    @classmethod
    def parsed(cls, text: str | None) -> "Price | None":
        """From `IN,OUT`, or from one number for both."""
        if text is None:
            return None
        try:
            numbers = [float(part) for part in text.split(",")]
        except ValueError:
            numbers = []
        if len(numbers) not in (1, 2) or not all(0 <= each < math.inf for each in numbers):
            raise InputError(
                "--price is that of a million prompt tokens and a million reply tokens, such as "
                f"0.15,0.6, and not {text!r}."
            )
        return cls(numbers[0], numbers[-1])

    def of(self, prompt_tokens: float, reply_tokens: float) -> float:
        return round((self.prompt * prompt_tokens + self.reply * reply_tokens) / 1e6, 6)

    def of_usage(self, usage: Mapping[str, int]) -> str:
        prompts, replies = usage.get("prompt_tokens", 0), usage.get("reply_tokens", 0)
        if not prompts:
            return "Cost: unknown, because the cloud counted no tokens."
        return (
            f"Cost: {self.of(prompts, replies):.4f}, for {prompts:,} prompt tokens and "
            f"{replies:,} reply tokens, with those that the ledger had already."
        )

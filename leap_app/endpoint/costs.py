"""Estimate token counts without a tokeniser, and put a price on them."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass

import regex

from leap_app.endpoint.fields import Fields
from leap_app.options import Options
from leap_core.cloud.interface import Request
from leap_core.errors import InputError

# One token is up to 7 Latin letters, up to 2 digits, any other sign, or a line break. The usual
# "4 characters a token" falls short, because prompts are full of punctuation and line breaks.
_TOKEN = regex.compile(r"\p{Latin}{1,7}|\d{1,2}|\S|\n")
_CHAT_TEMPLATE_TOKENS = 12  # that a server adds around each prompt


def tokens_in(text: str) -> int:
    """Estimate the number of tokens in `text`."""
    return len(_TOKEN.findall(text))


def request_tokens(request: Request, options: Options) -> tuple[int, int]:
    """Estimate a request's prompt tokens, and return them with the limit on its reply.

    An endpoint also bills for its chat template and for the JSON schema.
    """
    prompt_tokens = tokens_in(request.prompt)
    if not options.base_url:
        return prompt_tokens, options.reply_tokens or request.max_tokens
    body = Fields(model="", options=options, is_openai=False).body(request, request.prompt)
    prompt_tokens += _CHAT_TEMPLATE_TOKENS
    if "response_format" in body:
        prompt_tokens += tokens_in(json.dumps(body["response_format"], ensure_ascii=False))
    return prompt_tokens, body["max_tokens"]


@dataclass(frozen=True)
class Price:
    """The prices of a million prompt tokens and of a million reply tokens, in any currency."""

    prompt: float
    reply: float

    @classmethod
    def parsed(cls, text: str | None) -> "Price | None":
        """Parse `--price`, which is "IN,OUT" or one number for both. None gives None."""
        if text is None:
            return None
        try:
            prices = [float(part) for part in text.split(",")]
        except ValueError:
            prices = []
        if len(prices) not in (1, 2) or not all(0 <= price < math.inf for price in prices):
            raise InputError(
                "--price is that of a million prompt tokens and a million reply tokens, such as "
                f"0.15,0.6, and not {text!r}."
            )
        return cls(prompt=prices[0], reply=prices[-1])

    def of(self, prompt_tokens: float, reply_tokens: float) -> float:
        """The cost of so many tokens, to six decimals."""
        cost = (self.prompt * prompt_tokens + self.reply * reply_tokens) / 1e6
        return round(cost, 6)

    def of_usage(self, usage: Mapping[str, int]) -> str:
        """A sentence with the cost of a run, from its `Meter.usage`."""
        prompt_tokens = usage.get("prompt_tokens", 0)
        reply_tokens = usage.get("reply_tokens", 0)
        if not prompt_tokens:
            return "Cost: unknown, because the cloud counted no tokens."
        return (
            f"Cost: {self.of(prompt_tokens, reply_tokens):.4f}, for {prompt_tokens:,} prompt "
            f"tokens and {reply_tokens:,} reply tokens, with those that the ledger had already."
        )

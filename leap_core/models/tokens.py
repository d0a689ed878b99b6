"""Text to token ids and back, with one interface for encoder-decoder and causal models."""

import re
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Any

from transformers import AutoConfig, AutoTokenizer
from transformers.utils import logging

from leap_core.models.loading import loading_from

_MOST_PROMPT_TOKENS = 512  # the input length that T5 was trained with; it also bounds the cost
_ROOM_FOR_OUTPUT = 64  # tokens of a causal model's context that are kept for the reply
# A text with more characters than this for each allowed token is too long, without tokenising it.
_MOST_CHARACTERS_PER_TOKEN = 20
_CALL_FOR_TODAY = re.compile(r"""strftime_now\(\s*["'](.*?)["']\s*\)""")  # in a chat template
_FIXED_DAY = date(2024, 7, 26)  # the default in Llama 3.1's template


class Tokens:
    """A model's tokeniser, with its chat template, its end tokens and its limit on prompts.

    Attributes:
        family: the `model_type` of the model's configuration.
        causal: whether the model is decoder-only.
        end: the token that closes a training target.
        limit: the most tokens in a prompt.
    """

    def __init__(self, folder: Path) -> None:
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        with loading_from(folder):
            config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
            self.tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            self.family: str = config.model_type
            self.causal = not config.is_encoder_decoder
            is_chat_model = self.causal and self.tokenizer.chat_template
            self._chat_template: str = self.tokenizer.get_chat_template() if is_chat_model else ""
            self._chat_options = {
                "chat_template": _with_fixed_date(self._chat_template),
                "enable_thinking": False,  # a reply of a few tokens leaves no room for it
            }
            self.end = self._end_of_turn()
        self._other_ends = {self.tokenizer.eos_token_id} - {self.end}
        self.limit = _prompt_limit(config)

    @property
    def ends(self) -> set[int]:
        """The tokens that stop a reply: the end of a chat turn, and the end of the sequence."""
        return {self.end, *self._other_ends}

    @property
    def chats_as_released(self) -> bool:
        """Whether `chat_as_released` would change nothing for this model."""
        has_thinking = "enable_thinking" in self._chat_template
        has_date = _CALL_FOR_TODAY.search(self._chat_template)
        return not (has_thinking or has_date or self._other_ends)

    def chat_as_released(self) -> None:
        """Use the unchanged chat template, and only the end-of-sequence token.

        Folders of the first release were tuned so, and their weights expect those prompts.
        """
        self.end = self.tokenizer.eos_token_id
        self._other_ends = set()
        self._chat_options = {}

    def fits(self, text: str) -> bool:
        """Whether `text` as a prompt, with any chat template around it, is within `limit`."""
        if len(text) >= _MOST_CHARACTERS_PER_TOKEN * self.limit:
            return False
        return len(self._whole_prompt(text)) <= self.limit

    def prompt(self, text: str) -> list[int]:
        """Tokenise a prompt. If it is over `limit`, its middle is cut out.

        That is a last resort: callers first shorten the prompt's fields until it `fits`.
        """
        ids = self._whole_prompt(text)
        if len(ids) <= self.limit:
            return ids
        half = self.limit // 2
        return ids[:half] + ids[-half:]

    def target(self, text: str, closed: bool = True, most: int = 0) -> list[int]:
        """Tokenise a reply, cut to the larger of `most` and `_ROOM_FOR_OUTPUT` tokens.

        If `closed`, or if the text is empty, the end token follows. Otherwise the result is the
        opening of a reply.
        """
        most_text_tokens = max(most, _ROOM_FOR_OUTPUT) - 1
        ids = self.tokenizer(text, add_special_tokens=False).input_ids[:most_text_tokens]
        return [*ids, self.end] if closed or not ids else ids

    def text(self, ids: Sequence[int]) -> str:
        """Decode a reply, without its end token and other special tokens."""
        if ids and ids[-1] in self.ends:
            ids = ids[:-1]  # an end of turn is not always marked as special
        return self.tokenizer.decode(ids, skip_special_tokens=True).strip()

    def unknown(self, ids: list[int]) -> int:
        """Count the tokens that stand for characters which the tokeniser lacks."""
        unknown_id = self.tokenizer.unk_token_id
        # Causal models' byte-level tokenisers know every character, and reuse this id for a
        # control token.
        if self.causal or unknown_id is None:
            return 0
        return ids.count(unknown_id)

    def _whole_prompt(self, text: str) -> list[int]:
        if not self.causal:
            return self.tokenizer(text).input_ids
        if not self._chat_template:
            return self.tokenizer(text + "\n").input_ids
        return self.tokenizer(self._chat(text), add_special_tokens=False).input_ids

    def _end_of_turn(self) -> int:
        """Find the token that the chat template puts after a reply.

        For Gemma and Phi that is not the end-of-sequence token, which is the fallback.
        """
        after_reply = ""
        if self._chat_template:
            _, _, after_reply = self._chat("question", "REPLY").partition("REPLY")
        added_tokens = self.tokenizer.get_added_vocab()
        matches = [token for token in added_tokens if after_reply.lstrip().startswith(token)]
        if not matches:
            return self.tokenizer.eos_token_id
        return added_tokens[max(matches, key=len)]

    def _chat(self, question: str, reply: str | None = None) -> str:
        """Apply the chat template. Without a `reply`, the text ends where the reply would start."""
        messages = [{"role": "user", "content": question}]
        if reply is not None:
            messages.append({"role": "assistant", "content": reply})
        return self.tokenizer.apply_chat_template(
            messages, add_generation_prompt=reply is None, tokenize=False, **self._chat_options
        )


def _with_fixed_date(chat_template: str) -> str:
    """Replace today's date by a constant, so that prompts and ledger keys never change."""
    return _CALL_FOR_TODAY.sub(lambda call: repr(_FIXED_DAY.strftime(call[1])), chat_template)


def _prompt_limit(config: Any) -> int:
    """The most tokens in a prompt. A causal model's context must also hold the reply."""
    if config.is_encoder_decoder:
        return _MOST_PROMPT_TOKENS
    context_length = getattr(config.get_text_config(), "max_position_embeddings", 0)
    if not context_length:
        return _MOST_PROMPT_TOKENS
    return min(_MOST_PROMPT_TOKENS, context_length - _ROOM_FOR_OUTPUT)

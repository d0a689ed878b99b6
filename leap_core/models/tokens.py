"""Text to tokens and back, the same way for encoder-decoder and causal models."""

import re
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from transformers import AutoConfig, AutoTokenizer
from transformers.utils import logging

from leap_core.models.loading import loading_from

_LONGEST_PROMPT = 512
_ROOM_FOR_OUTPUT = 64
_TODAY = re.compile(r"""strftime_now\(\s*["'](.*?)["']\s*\)""")
_FIXED_DAY = date(2024, 7, 26)  # what Llama 3.1's template says, so that prompts never change


class Tokens:
    def __init__(self, folder: Path) -> None:
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        with loading_from(folder):
            config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
            self.tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            self.family: str = config.model_type
            self.causal = not config.is_encoder_decoder
            chats = self.causal and self.tokenizer.chat_template
            self._template: str = self.tokenizer.get_chat_template() if chats else ""
            self._chat_options = {
                "chat_template": _TODAY.sub(
                    lambda m: repr(_FIXED_DAY.strftime(m[1])), self._template
                ),
                "enable_thinking": False,  # a few tokens leave no room for it
            }
            self.end = self._end_of_turn()
        self._other_ends = {self.tokenizer.eos_token_id} - {self.end}
        self.limit = _LONGEST_PROMPT
        if self.causal and (
            most := getattr(config.get_text_config(), "max_position_embeddings", 0)
        ):
            self.limit = min(self.limit, most - _ROOM_FOR_OUTPUT)

    @property
    def ends(self) -> set[int]:
        """The tokens that stop a reply. `end` is the one that closes a target."""
        return {self.end, *self._other_ends}

    @property
    def chats_as_released(self) -> bool:
        """Whether the first release, which knew no chat option or end of turn, did the same."""
        has_options = "enable_thinking" in self._template or _TODAY.search(self._template)
        return not has_options and not self._other_ends

    def chat_as_released(self) -> None:
        """For weights that the first release tuned, which must keep the prompts that they know."""
        self.end, self._other_ends, self._chat_options = self.tokenizer.eos_token_id, set(), {}

    def fits(self, text: str) -> bool:
        return len(text) < 20 * self.limit and len(self._whole_prompt(text)) <= self.limit

    def prompt(self, text: str) -> list[int]:
        """Callers shorten a prompt's fields until it fits; failing that, its middle goes."""
        ids = self._whole_prompt(text)
        half = self.limit // 2
        return ids if len(ids) <= self.limit else ids[:half] + ids[-half:]

    def target(self, text: str, closed: bool = True, most: int = 0) -> list[int]:
        """The tokens of a reply: a whole one if `closed`, otherwise its opening."""
        room = max(most, _ROOM_FOR_OUTPUT) - 1
        ids = self.tokenizer(text, add_special_tokens=False).input_ids[:room]
        return [*ids, self.end] if closed or not ids else ids

    def text(self, ids: Sequence[int]) -> str:
        ids = ids[:-1] if ids and ids[-1] in self.ends else ids
        return self.tokenizer.decode(ids, skip_special_tokens=True).strip()

    def unknown(self, ids: list[int]) -> int:
        unknown = self.tokenizer.unk_token_id
        # Byte-level tokenisers know every character, and reuse this slot for a control token.
        return 0 if self.causal or unknown is None else ids.count(unknown)

    def _whole_prompt(self, text: str) -> list[int]:
        if not self.causal:
            return self.tokenizer(text).input_ids
        if not self._template:
            return self.tokenizer(text + "\n").input_ids
        return self.tokenizer(self._chat(text), add_special_tokens=False).input_ids

    def _end_of_turn(self) -> int:
        """What the chat template puts after a reply: for Gemma and Phi, not the usual end."""
        after = self._chat("question", "REPLY").partition("REPLY")[2] if self._template else ""
        added = self.tokenizer.get_added_vocab()
        closing = [token for token in added if after.lstrip().startswith(token)]
        return added[max(closing, key=len)] if closing else self.tokenizer.eos_token_id

    def _chat(self, *turns: str) -> str:
        roles = zip(("user", "assistant"), turns, strict=False)
        return self.tokenizer.apply_chat_template(
            [{"role": role, "content": text} for role, text in roles],
            add_generation_prompt=len(turns) == 1,
            tokenize=False,
            **self._chat_options,
        )

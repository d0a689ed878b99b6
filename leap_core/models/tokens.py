"""Text to tokens and back, the same way for encoder-decoder and causal models."""

from collections.abc import Sequence
from pathlib import Path

from transformers import AutoConfig, AutoTokenizer
from transformers.utils import logging

_LONGEST_PROMPT = 512
_ROOM_FOR_OUTPUT = 64


class Tokens:
    def __init__(self, folder: Path) -> None:
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        self.tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        self.family: str = config.model_type
        self.causal = not config.is_encoder_decoder
        self.end: int = self.tokenizer.eos_token_id
        positions = getattr(config, "max_position_embeddings", None) if self.causal else None
        self.limit = (
            min(_LONGEST_PROMPT, positions - _ROOM_FOR_OUTPUT) if positions else _LONGEST_PROMPT
        )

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
        return self.tokenizer.decode(ids, skip_special_tokens=True).strip()

    def unknown(self, ids: list[int]) -> int:
        unknown = self.tokenizer.unk_token_id
        # Byte-level tokenisers know every character, and reuse this slot for a control token.
        return 0 if self.causal or unknown is None else ids.count(unknown)

    def _whole_prompt(self, text: str) -> list[int]:
        if not self.causal:
            return self.tokenizer(text).input_ids
        if not self.tokenizer.chat_template:
            return self.tokenizer(text + "\n").input_ids
        chat = self.tokenizer.apply_chat_template(
            [{"role": "user", "content": text}], add_generation_prompt=True, tokenize=False
        )
        return self.tokenizer(chat, add_special_tokens=False).input_ids

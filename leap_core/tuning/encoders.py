"""The sentence encoder for a user's rows, where the user has named none."""

import re
from collections.abc import Sequence

from leap_core.agent.selected.library import text_of
from leap_core.errors import Unavailable
from leap_core.models import names
from leap_core.models.embeddings import Embedder
from leap_core.models.loading import model_folder
from leap_core.tasks.task import Row
from leap_core.tuning.progress import say

_SAMPLED_ROWS, _SAMPLED_WORDS = 1000, 50
_UNKNOWN_WORDS = 0.4  # of a row's words, from which on it is hardly English
_FOREIGN_ROWS = 0.15  # English sets, film reviews and tweets among them, stay under a tenth


def second_encoder(english: Embedder, rows: Sequence[Row]) -> str | None:
    """The multilingual one, fetched only if the English one lacks many of the rows' words."""
    sample = rows[:_SAMPLED_ROWS]
    foreign = sum(_is_foreign(english, text_of(row)) for row in sample) / len(sample)
    if foreign < _FOREIGN_ROWS:
        return None
    say(f"{foreign:.0%} of the rows do not look English, so a multilingual encoder is tried.")
    try:
        model_folder(names.MULTILINGUAL_ENCODER)
    except Unavailable as error:
        say(f"Warning: the English encoder stays, and may answer badly. {error}")
        return None
    return names.MULTILINGUAL_ENCODER


def _is_foreign(english: Embedder, text: str) -> bool:
    if not (words := re.findall(r"[^\W\d_]+", text)[:_SAMPLED_WORDS]):
        return False
    pieces = english.tokenizer(words, add_special_tokens=False).input_ids
    unknown = sum(len(own) != 1 or own[0] == english.tokenizer.unk_token_id for own in pieces)
    return unknown >= _UNKNOWN_WORDS * len(words)

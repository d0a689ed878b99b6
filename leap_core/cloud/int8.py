"""Run a T5 in int8 on the CPU, with CTranslate2."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from leap_core.cloud.smoothquant import smooth
from leap_core.errors import InputError
from leap_core.models.language_model import Ids
from leap_core.models.loading import loading_from, model_folder, model_revision
from leap_core.models.tokens import Tokens
from leap_core.storage import build_once, cache_dir, file_checksum

INT8 = "smoothed-int8"  # enters the ledger's keys: change it if the conversion changes
_WEIGHTS_FILE = "model.bin"
_CHECKSUM_FILE = "model.sha256"


class QuantisedT5:
    """An `Engine` of `LocalCloud`. The model is converted on first use, and kept in the cache."""

    def __init__(self, model: str, tokens: Tokens) -> None:
        import ctranslate2

        self.tokenizer = tokens.tokenizer
        folder = cache_dir() / "ctranslate2" / f"{model_revision(model)}-{INT8}"
        build_once(folder, lambda target: self._convert(model_folder(model), target))
        try:
            _verify_weights(folder)
            self.translator = ctranslate2.Translator(
                str(folder), compute_type="int8", intra_threads=torch.get_num_threads()
            )
        except (OSError, RuntimeError, ValueError) as error:
            raise InputError(f"{folder} is damaged. Delete it, and it is made again.") from error

    def write(self, prompts: Sequence[Ids], most: int) -> list[Ids]:
        """Decode a reply of at most `most` tokens to each prompt, greedily."""
        results = self.translator.translate_batch(
            self._token_strings(prompts),
            beam_size=1,
            min_decoding_length=0,
            max_decoding_length=most,
            return_end_token=True,
        )
        return [self.tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]

    def log_likelihood(self, prompts: Sequence[Ids], targets: Sequence[Ids]) -> torch.Tensor:
        """The log-probability that each prompt's reply starts with its target: (prompts,)."""
        results = self.translator.score_batch(
            self._token_strings(prompts), self._token_strings(targets)
        )
        # CTranslate2 appends an end token to every target, and scores that too.
        return torch.tensor([sum(result.log_probs[:-1]) for result in results])

    def opening(self, prompts: Sequence[Ids]) -> torch.Tensor:
        """The log-probability of each token as a reply's first: (prompts, vocabulary)."""
        results = self.translator.translate_batch(
            self._token_strings(prompts),
            beam_size=1,
            max_decoding_length=1,
            return_logits_vocab=True,
        )
        # The two indices are the only hypothesis and its only step.
        logits = np.array([result.logits[0][0] for result in results])
        return torch.from_numpy(logits).log_softmax(-1)

    def _convert(self, source: Path, target: Path) -> None:
        """Smooth the model in `source`, quantise it, and write it to `target` with a checksum."""
        from ctranslate2.converters import TransformersConverter

        tokenizer = self.tokenizer

        class SmoothingConverter(TransformersConverter):
            def load_model(self, *arguments: Any, **options: Any) -> Any:
                with loading_from(source):
                    model = super().load_model(*arguments, **options)
                smooth(model, tokenizer)
                return model

        SmoothingConverter(str(source)).convert(str(target), quantization="int8")
        (target / _CHECKSUM_FILE).write_text(file_checksum(target / _WEIGHTS_FILE))

    def _token_strings(self, sequences: Sequence[Ids]) -> list[list[str]]:
        """CTranslate2 takes tokens as text, and not as ids."""
        return [self.tokenizer.convert_ids_to_tokens(ids) for ids in sequences]


def _verify_weights(folder: Path) -> None:
    """Raise `ValueError` if the weights differ from their checksum. An old cache has none."""
    checksum_file = folder / _CHECKSUM_FILE
    if not checksum_file.exists():
        return
    if checksum_file.read_text() != file_checksum(folder / _WEIGHTS_FILE):
        raise ValueError("The weights differ from their checksum.")

"""A local model that plays the cloud. It gives out text and log-probabilities, and nothing else."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch

from leap_core.cloud.interface import Reply, Request
from leap_core.cloud.smoothing import smooth
from leap_core.errors import InputError
from leap_core.models.batching import Batcher, by_length
from leap_core.models.language_model import Ids, LanguageModel, frozen_precision, precision_name
from leap_core.models.loading import loading_from, model_folder, model_revision
from leap_core.models.tokens import Tokens
from leap_core.storage import build_once, cache_dir, file_checksum

_BATCH_TOKENS = 2048
_CHECKSUM = "model.sha256"
_INT8 = "smoothed-int8"  # names replies in the ledger: change it if the conversion changes


class Engine(Protocol):
    def write(self, prompts: Sequence[Ids], most: int) -> list[Ids]: ...

    def log_likelihood(self, prompts: Sequence[Ids], targets: Sequence[Ids]) -> torch.Tensor: ...

    def opening(self, prompts: Sequence[Ids]) -> torch.Tensor:
        """The log-probability of every token as the first of each reply."""


class LocalCloud:
    """Greedy decoding: CTranslate2 int8 for a T5 on the CPU, and transformers otherwise."""

    remote = False

    def __init__(self, model: str, device: torch.device, precision: str | None = None) -> None:
        """A T5 that must be "int8" runs on the CPU. By default the device's quickest is taken."""
        self.model, self.tokens = model, Tokens(model_folder(model))
        precision = precision or ("int8" if device.type == "cpu" else "bfloat16")
        quantised = precision == "int8" and self.tokens.family == "t5"
        self.device = torch.device("cpu") if quantised else device
        self.dtype = torch.float32 if precision == "float32" else frozen_precision(self.device)
        self.batcher = Batcher(_BATCH_TOKENS, self.device)
        self.identity = {
            "revision": model_revision(model),
            "backend": "ctranslate2" if quantised else "transformers",
            "precision": _INT8 if quantised else precision_name(self.dtype),
            "device": self.device.type,
        }
        if not self.tokens.chats_as_released:
            self.identity["chat"] = "2"  # so that the ledger's replies to other prompts stay unused

    def fits(self, prompt: str) -> bool:
        return self.tokens.fits(prompt)

    def complete(self, requests: Sequence[Request]) -> Iterator[dict[int, Reply]]:
        kinds = [(request.max_tokens, self._is_one_token(request)) for request in requests]
        order = sorted(range(len(requests)), key=kinds.__getitem__)
        for _, group in groupby(order, key=kinds.__getitem__):
            positions = list(group)
            prompts = [self.tokens.prompt(requests[i].prompt) for i in positions]
            for batch in by_length(prompts, self.batcher.most_tokens):
                chosen = [positions[i] for i in batch]
                replies = self._fitted([requests[i] for i in chosen], [prompts[i] for i in batch])
                yield dict(zip(chosen, replies, strict=True))

    def _fitted(self, requests: list[Request], prompts: list[Ids]) -> list[Reply]:
        return self.batcher.map(
            prompts,
            lambda part: self._answer([requests[i] for i in part], [prompts[i] for i in part]),
        )

    @cached_property
    def _engine(self) -> Engine:
        """Loaded on the first call, so that a run served by the ledger never loads it."""
        if self.identity["backend"] == "ctranslate2":
            return QuantisedT5(self.model, self.tokens)
        return LanguageModel(model_folder(self.model), self.device, self.dtype)

    @torch.no_grad()
    def _answer(self, requests: list[Request], prompts: list[Ids]) -> list[Reply]:
        if all(map(self._is_one_token, requests)):
            return self._chosen(requests, prompts)
        written = self._engine.write(prompts, requests[0].max_tokens)
        pairs = [
            (prompt, self.tokens.target(option, closed=False))
            for request, prompt in zip(requests, prompts, strict=True)
            for option in request.options
        ]
        asked, openings = [prompt for prompt, _ in pairs], [opening for _, opening in pairs]
        scores = iter(self._engine.log_likelihood(asked, openings).tolist() if pairs else [])
        return [
            self._reply(request, prompt, ids, [next(scores) for _ in request.options])
            for request, prompt, ids in zip(requests, prompts, written, strict=True)
        ]

    def _is_one_token(self, request: Request) -> bool:
        """Whether the reply must be one of the options, each of which is a single token."""
        is_forced = bool(request.choices) and request.choices == request.options
        return is_forced and all(len(self.tokens.target(each)) == 2 for each in request.choices)

    def _chosen(self, requests: list[Request], prompts: list[Ids]) -> list[Reply]:
        """One pass gives the reply and all its log-probabilities; scoring takes one an option."""
        replies = []
        openings = self._engine.opening(prompts)
        for request, prompt, opening in zip(requests, prompts, openings, strict=True):
            allowed = [self.tokens.target(choice) for choice in request.choices]
            scores = opening[[ids[0] for ids in allowed]]
            best = allowed[int(scores.argmax())]
            replies.append(self._reply(request, prompt, best, scores.tolist()))
        return replies

    def _reply(self, request: Request, prompt: Ids, ids: Ids, logprobs: list[float]) -> Reply:
        return Reply(
            text=self.tokens.text(ids),
            logprobs=tuple(logprobs) or None,
            outcome="complete" if self.tokens.ends & {*ids[-1:]} else "truncated",
            prompt_tokens=len(prompt),
            reply_tokens=len(ids),
            unknown_tokens=self.tokens.unknown(prompt),
            shortened=not self.tokens.fits(request.prompt),
        )


class QuantisedT5:
    """A T5 converted once, into the cache folder, to CTranslate2's int8 format."""

    def __init__(self, model: str, tokens: Tokens) -> None:
        import ctranslate2

        self.tokenizer = tokens.tokenizer
        folder = cache_dir() / "ctranslate2" / f"{model_revision(model)}-{_INT8}"
        build_once(folder, lambda partial: self._convert(model_folder(model), partial))
        weights, checksum = folder / "model.bin", folder / _CHECKSUM
        try:
            # The first release wrote no checksum.
            if checksum.exists() and checksum.read_text() != file_checksum(weights):
                raise ValueError("The weights differ from their checksum.")
            self.translator = ctranslate2.Translator(
                str(folder), compute_type="int8", intra_threads=torch.get_num_threads()
            )
        except (OSError, RuntimeError, ValueError) as error:
            raise InputError(f"{folder} is damaged. Delete it, and it is made again.") from error

    def write(self, prompts: Sequence[Ids], most: int) -> list[Ids]:
        results = self.translator.translate_batch(
            self._spelt(prompts),
            beam_size=1,
            min_decoding_length=0,
            max_decoding_length=most,
            return_end_token=True,
        )
        return [self.tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]

    def log_likelihood(self, prompts: Sequence[Ids], targets: Sequence[Ids]) -> torch.Tensor:
        results = self.translator.score_batch(self._spelt(prompts), self._spelt(targets))
        # CTranslate2 appends an end token to every target, and scores that too.
        return torch.tensor([sum(result.log_probs[:-1]) for result in results])

    def opening(self, prompts: Sequence[Ids]) -> torch.Tensor:
        results = self.translator.translate_batch(
            self._spelt(prompts), beam_size=1, max_decoding_length=1, return_logits_vocab=True
        )
        return torch.from_numpy(np.array([each.logits[0][0] for each in results])).log_softmax(-1)

    def _convert(self, source: Path, target: Path) -> None:
        from ctranslate2.converters import TransformersConverter

        tokenizer = self.tokenizer

        class Smoothing(TransformersConverter):
            def load_model(self, *arguments: Any, **options: Any) -> Any:
                with loading_from(source):
                    model = super().load_model(*arguments, **options)
                smooth(model, tokenizer)
                return model

        Smoothing(str(source)).convert(str(target), quantization="int8")
        (target / _CHECKSUM).write_text(file_checksum(target / "model.bin"))

    def _spelt(self, rows: Sequence[Ids]) -> list[list[str]]:
        return [self.tokenizer.convert_ids_to_tokens(row) for row in rows]

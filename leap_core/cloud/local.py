"""A local model that plays the cloud. It gives out text and log-probabilities, and nothing else."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import Protocol

import torch

from leap_core.cloud.int8 import INT8, QuantisedT5
from leap_core.cloud.interface import Reply, Request
from leap_core.models.devices import Batcher, by_length, frozen_precision, precision_name
from leap_core.models.language_model import Ids, LanguageModel
from leap_core.models.loading import model_folder, model_revision
from leap_core.models.tokens import Tokens

_BATCH_TOKENS = 2048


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
            "precision": INT8 if quantised else precision_name(self.dtype),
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

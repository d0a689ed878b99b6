"""A local model that plays the cloud. It gives out text and log-probabilities, and nothing else."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Protocol

import torch

from leap_core.cloud.int8 import INT8, QuantisedT5
from leap_core.cloud.interface import Reply, Request
from leap_core.models.devices import Batcher, by_length, frozen_precision, precision_name
from leap_core.models.language_model import Ids, LanguageModel
from leap_core.models.loading import model_folder, model_revision
from leap_core.models.tokens import Tokens

_BATCH_TOKENS = 2048  # small, since the ledger stores replies only as each batch ends


class Engine(Protocol):
    """What runs the model. Prompts, targets and replies are lists of token ids."""

    def write(self, prompts: Sequence[Ids], most: int) -> list[Ids]:
        """Decode a reply of at most `most` tokens to each prompt, greedily."""

    def log_likelihood(self, prompts: Sequence[Ids], targets: Sequence[Ids]) -> torch.Tensor:
        """The log-probability that each prompt's reply starts with its target: (prompts,)."""

    def opening(self, prompts: Sequence[Ids]) -> torch.Tensor:
        """The log-probability of each token as a reply's first: (prompts, vocabulary)."""


class LocalCloud:
    """A Hugging Face model as the cloud, with greedy decoding. It implements `Cloud`.

    Args:
        model: its name on the Hub, or its folder.
        precision: "int8", "float32" or "bfloat16"; by default the quickest on `device`. Only a T5
            can run in int8, which it does in CTranslate2 on the CPU, whatever `device` is. Any
            other model runs in transformers.
    """

    remote = False

    def __init__(self, model: str, device: torch.device, precision: str | None = None) -> None:
        self.model = model
        self.tokens = Tokens(model_folder(model))
        if precision is None:
            precision = "int8" if device.type == "cpu" else "bfloat16"
        self._is_quantised = precision == "int8" and self.tokens.family == "t5"
        self.device = torch.device("cpu") if self._is_quantised else device
        self.dtype = torch.float32 if precision == "float32" else frozen_precision(self.device)
        self.batcher = Batcher(_BATCH_TOKENS, self.device)
        self.identity = {
            "revision": model_revision(model),
            "backend": "ctranslate2" if self._is_quantised else "transformers",
            "precision": INT8 if self._is_quantised else precision_name(self.dtype),
            "device": self.device.type,
        }
        if not self.tokens.chats_as_released:
            # The first release applied this chat template differently: do not reuse its replies.
            self.identity["chat"] = "2"

    def fits(self, prompt: str) -> bool:
        return self.tokens.fits(prompt)

    def complete(self, requests: Sequence[Request]) -> Iterator[dict[int, Reply]]:
        """Yield replies by position, a batch at a time.

        A batch holds prompts of similar length, with one reply limit and one way of decoding.
        """
        groups: dict[tuple[int, bool], list[int]] = defaultdict(list)
        for position, request in enumerate(requests):
            groups[request.max_tokens, self._is_one_token_choice(request)].append(position)
        for _, positions in sorted(groups.items()):
            prompts = [self.tokens.prompt(requests[position].prompt) for position in positions]
            for batch in by_length(prompts, self.batcher.most_tokens):
                batch_positions = [positions[index] for index in batch]
                batch_requests = [requests[position] for position in batch_positions]
                batch_prompts = [prompts[index] for index in batch]
                replies = self._answer_within_memory(batch_requests, batch_prompts)
                yield dict(zip(batch_positions, replies, strict=True))

    @cached_property
    def _engine(self) -> Engine:
        """Loaded on the first call, so that a run served by the ledger never loads it."""
        if self._is_quantised:
            return QuantisedT5(self.model, self.tokens)
        return LanguageModel(model_folder(self.model), self.device, self.dtype)

    def _is_one_token_choice(self, request: Request) -> bool:
        """Whether the reply must be one of the options, each of which is a single token."""
        if not request.choices or request.choices != request.options:
            return False
        # A target ends with the end-of-sequence token, so one token has length 2.
        return all(len(self.tokens.target(choice)) == 2 for choice in request.choices)

    def _answer_within_memory(self, requests: list[Request], prompts: list[Ids]) -> list[Reply]:
        """Answer a batch, in smaller parts if the device runs out of memory."""

        @torch.no_grad()
        def answer(indices: Sequence[int]) -> list[Reply]:
            part_requests = [requests[index] for index in indices]
            part_prompts = [prompts[index] for index in indices]
            if all(self._is_one_token_choice(request) for request in part_requests):
                return self._choose(part_requests, part_prompts)
            return self._generate(part_requests, part_prompts)

        return self.batcher.map(prompts, answer)

    def _choose(self, requests: list[Request], prompts: list[Ids]) -> list[Reply]:
        """Pick the likeliest choice. One forward pass gives all the log-probabilities."""
        first_token_logprobs = self._engine.opening(prompts)
        replies = []
        for request, prompt, logprobs in zip(requests, prompts, first_token_logprobs, strict=True):
            targets = [self.tokens.target(choice) for choice in request.choices]
            choice_logprobs = logprobs[[target[0] for target in targets]]
            best = targets[int(choice_logprobs.argmax())]
            replies.append(self._reply(request, prompt, best, choice_logprobs.tolist()))
        return replies

    def _generate(self, requests: list[Request], prompts: list[Ids]) -> list[Reply]:
        """Decode each reply, and score each option as the start of one."""
        generated = self._engine.write(prompts, requests[0].max_tokens)
        repeated_prompts = []
        option_targets = []
        for request, prompt in zip(requests, prompts, strict=True):
            for option in request.options:
                repeated_prompts.append(prompt)
                option_targets.append(self.tokens.target(option, closed=False))
        all_logprobs = []
        if option_targets:
            all_logprobs = self._engine.log_likelihood(repeated_prompts, option_targets).tolist()

        remaining_logprobs = iter(all_logprobs)
        replies = []
        for request, prompt, reply_ids in zip(requests, prompts, generated, strict=True):
            logprobs = list(islice(remaining_logprobs, len(request.options)))
            replies.append(self._reply(request, prompt, reply_ids, logprobs))
        return replies

    def _reply(self, request: Request, prompt: Ids, reply_ids: Ids, logprobs: list[float]) -> Reply:
        has_ended = bool(reply_ids) and reply_ids[-1] in self.tokens.ends
        return Reply(
            text=self.tokens.text(reply_ids),
            logprobs=tuple(logprobs) or None,
            outcome="complete" if has_ended else "truncated",
            prompt_tokens=len(prompt),
            reply_tokens=len(reply_ids),
            unknown_tokens=self.tokens.unknown(prompt),
            shortened=not self.tokens.fits(request.prompt),
        )

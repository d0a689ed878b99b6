"""A local model that plays the cloud. It gives out text and log-probabilities, and nothing else."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Protocol, cast

import torch

from leap_core.cloud.chat_int8 import ROTATED_INT8, QuantisedChatModel, can_quantise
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
        precision: by default the quickest on `device`. "int8" applies to a T5 and "rotated-int8"
            to a chat model, and both run on the CPU, whatever `device` is. A model to which the
            precision does not apply runs in "float32", or on a GPU in "bfloat16".
    """

    remote = False

    def __init__(self, model: str, device: torch.device, precision: str | None = None) -> None:
        self.model = model
        self.tokens = Tokens(model_folder(model))
        if precision is None and device.type == "cpu":
            precision = ROTATED_INT8 if self.tokens.causal else "int8"
        self._is_int8_t5 = precision == "int8" and self.tokens.family == "t5"
        self._is_int8_chat = precision == ROTATED_INT8 and can_quantise(model_folder(model))
        self.device = torch.device("cpu") if self._is_int8_t5 or self._is_int8_chat else device
        self.dtype = torch.float32 if precision == "float32" else frozen_precision(self.device)
        self.batcher = Batcher(_BATCH_TOKENS, self.device)
        self.identity = {
            "revision": model_revision(model),
            "backend": "transformers",
            "precision": precision_name(self.dtype),
            "device": self.device.type,
        }
        if self._is_int8_t5:
            self.identity |= {"backend": "ctranslate2", "precision": INT8}
        if self._is_int8_chat:
            self.identity["precision"] = ROTATED_INT8
        if not self.tokens.chats_as_released:
            # The first release applied this chat template differently: do not reuse its replies.
            self.identity["chat"] = "2"

    def fits(self, prompt: str) -> bool:
        return self.tokens.fits(prompt)

    def complete(self, requests: Sequence[Request]) -> Iterator[dict[int, Reply]]:
        """Yield replies by position, a batch at a time.

        A batch holds prompts of similar length, with one reply limit and one way of decoding. A
        chat model in int8 batches plain requests by itself, and each is yielded when it ends.
        """
        streamed: dict[int, Request] = {}
        groups: dict[tuple[int, bool], list[int]] = defaultdict(list)
        for position, request in enumerate(requests):
            if self._is_int8_chat and not request.options:
                streamed[position] = request
            else:
                groups[request.max_tokens, self._is_one_token_choice(request)].append(position)
        if streamed:
            yield from self._stream(streamed)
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
        if self._is_int8_t5:
            return QuantisedT5(self.model, self.tokens)
        if self._is_int8_chat:
            return QuantisedChatModel(model_folder(self.model))
        return LanguageModel(model_folder(self.model), self.device, self.dtype)

    def _stream(self, requests_by_position: dict[int, Request]) -> Iterator[dict[int, Reply]]:
        """Answer requests that have no options by continuous batching, whatever their limits."""
        positions = list(requests_by_position)
        requests = list(requests_by_position.values())
        prompts = [self.tokens.prompt(request.prompt) for request in requests]
        limits = [request.max_tokens for request in requests]
        for finished in cast(QuantisedChatModel, self._engine).stream(prompts, limits):
            yield {
                positions[index]: self._reply(requests[index], prompts[index], reply_ids, [])
                for index, reply_ids in finished.items()
            }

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

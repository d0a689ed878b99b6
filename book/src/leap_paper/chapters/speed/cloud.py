"""The local cloud against transformers' own `generate` in float32."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from leap_core.cloud.interface import Request
from leap_core.cloud.local import LocalCloud
from leap_core.metrics import score
from leap_core.models.loading import model_folder
from leap_core.reading import read_reply
from leap_core.task import Row, fill
from leap_paper.chapters.speed.gauges import median_ratio, side_by_side
from leap_paper.datasets.sst2 import TASK

_TIMED_PROMPTS = 96
_BATCH = 32


def cloud_speed(model: str, rows: list[Row], device: torch.device, repeats: int) -> dict[str, Any]:
    """Compare the local cloud with `generate`: accuracy on all rows, and time on the first ones."""
    prompts = [fill(TASK.manual_template, row.fields) for row in rows]
    cloud = LocalCloud(model, device)
    reference = _Generate(model, device)
    timed = prompts[:_TIMED_PROMPTS]
    replies = {"ours": _ask(cloud, prompts), "generate": reference.by_length(prompts)}
    works = {
        "ours": lambda: _ask(cloud, timed),
        "generate": lambda: reference.in_order(timed),
        "generate_sorted": lambda: reference.by_length(timed),
    }
    seconds = side_by_side(works, repeats, device)
    unbatched_replies = [_ask(cloud, [prompt])[0] for prompt in timed]
    lengths = [len(cloud.tokens.prompt(prompt)) for prompt in timed]
    return {
        "speedup": median_ratio(seconds["generate"], seconds["ours"]),
        "speedup_over_sorted": median_ratio(seconds["generate_sorted"], seconds["ours"]),
        "backend": f"{cloud.identity['backend']} {cloud.identity['precision']}",
        "accuracy": {name: _accuracy(rows, texts) for name, texts in replies.items()},
        "rows": len(rows),
        "equal_replies": sum(a == b for a, b in zip(*replies.values(), strict=True)),
        "timed_prompts": len(timed),
        "prompt_tokens": [min(lengths), max(lengths)],
        "changed_by_the_batch": sum(
            a != b for a, b in zip(unbatched_replies, replies["ours"], strict=False)
        ),
        "seconds": seconds,
    }


def _ask(cloud: LocalCloud, prompts: Sequence[str]) -> list[str]:
    batches = cloud.complete([Request(prompt, TASK.reply_tokens) for prompt in prompts])
    texts = {position: reply.text for batch in batches for position, reply in batch.items()}
    return [texts[position] for position in range(len(prompts))]


def _accuracy(rows: Sequence[Row], texts: Sequence[str]) -> float:
    pairs = zip(rows, texts, strict=True)
    return fmean(score(TASK, row, read_reply(TASK, row, text)) for row, text in pairs)


class _Generate:
    """The baseline: greedy decoding with transformers' `generate`, in float32."""

    def __init__(self, model: str, device: torch.device) -> None:
        folder = model_folder(model)
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.model = AutoModelForSeq2SeqLM.from_pretrained(folder, dtype=torch.float32).to(device)

    def in_order(self, prompts: list[str]) -> list[str]:
        """Return the replies, batching the prompts in the order given."""
        texts = []
        for start in range(0, len(prompts), _BATCH):
            inputs = self.tokenizer(
                prompts[start : start + _BATCH],
                padding=True,
                return_tensors="pt",
                return_token_type_ids=False,
            )
            output_ids = self.model.generate(
                **inputs.to(self.model.device), max_new_tokens=TASK.reply_tokens, do_sample=False
            )
            texts += self.tokenizer.batch_decode(output_ids, skip_special_tokens=True)
        return [text.strip() for text in texts]

    def by_length(self, prompts: list[str]) -> list[str]:
        """Return the replies, batching prompts of similar length to save padding."""
        ordered = sorted(prompts, key=lambda prompt: len(self.tokenizer(prompt).input_ids))
        replies = dict(zip(ordered, self.in_order(ordered), strict=True))
        return [replies[prompt] for prompt in prompts]

from pathlib import Path

import pytest
import torch
from sandwiches import CPU

from leap_core import InputError
from leap_core.models.devices import resolve_device
from leap_core.models.language_model import LanguageModel

TEXTS = ["the film is dull", "the music was a delight , and the story moving", "a mess"]


@pytest.fixture(params=[False, True], ids=["t5", "llama"])
def model(request, tiny):
    return LanguageModel(Path(tiny(causal=request.param)), CPU)


def test_a_padded_batch_writes_what_transformers_writes_row_by_row(model):
    prompts = [model.tokens.prompt(text) for text in TEXTS]
    for prompt, written in zip(prompts, model.write(prompts, 6), strict=True):
        reference = model.module.generate(torch.tensor([prompt]), max_new_tokens=6, do_sample=False)
        assert written == reference[0, len(prompt) if model.tokens.causal else 1 :].tolist()


def test_likelihoods_match_the_loss_of_transformers(model):
    prompts = [model.tokens.prompt(text) for text in TEXTS]
    targets = [model.tokens.target(text) for text in ("Great", "a clever story", "x")]
    scores = model.log_likelihood(prompts, targets)
    for prompt, target, score in zip(prompts, targets, scores, strict=True):
        causal = model.tokens.causal
        ids, labels = (
            (prompt + target, [-100] * len(prompt) + target) if causal else (prompt, target)
        )
        loss = model.module(input_ids=torch.tensor([ids]), labels=torch.tensor([labels])).loss
        assert float(score) == pytest.approx(-float(loss) * len(target), rel=1e-4)


@pytest.mark.parametrize("name", ["gpu", "cuda:x", "cuda:99"])
def test_a_wrong_device_is_named(name):
    with pytest.raises(InputError, match=name):
        resolve_device(name)

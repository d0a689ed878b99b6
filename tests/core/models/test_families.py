from dataclasses import replace
from datetime import datetime

import pytest
import torch
from families import END_OF_TEXT, END_OF_TURN, FAMILIES, write_family
from peft import PeftModel
from sandwiches import CPU, SMALL, SPLITS, build, replied

from leap_app.storage.weights import load_lora, save_adapter, save_lora
from leap_core.cloud.interface import Request
from leap_core.cloud.local import LocalCloud
from leap_core.models.language_model import LanguageModel
from leap_core.models.tokens import Tokens
from leap_core.sandwich import Hinter
from leap_core.training import Trainer
from leap_core.written.adapter import LanguageAdapter
from leap_core.written.blend import Blend
from leap_core.written.hints import HintWriter
from leap_paper.datasets import sst2

ROWS = SPLITS.upper[:4]
TASK = replace(sst2.TASK, hint_template="{sentence}", adapter_template="{reply} {sentence}")


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {name: write_family(name, tmp_path_factory.mktemp("family")) for name in FAMILIES}


@pytest.mark.parametrize("name", FAMILIES)
def test_batched_hints_are_those_of_plain_peft(folders, name, tmp_path):
    writer, fresh = (HintWriter(folders[name], Hinter(TASK), CPU, rank=4) for _ in range(2))
    writer.calibrate(SPLITS.upper)
    x = torch.randn(writer.lora.zeros().shape, generator=torch.Generator().manual_seed(0))
    ours = writer.write_ids(ROWS, x)
    assert ours != writer.write_ids(ROWS, 0 * x)
    save_lora(tmp_path / "lora", writer, x, name)
    assert fresh.write_ids(ROWS, load_lora(tmp_path / "lora", fresh)) == ours

    model = PeftModel.from_pretrained(fresh.model.module, tmp_path / "lora")
    scores = writer.log_likelihood(ROWS, ours, x)
    for prompt, hint, score in zip(writer.prompts(ROWS), ours, scores, strict=True):
        logits = model(input_ids=torch.tensor([prompt + hint])).logits[0, len(prompt) - 1 : -1]
        best = logits.log_softmax(-1).max(-1)
        assert best.indices.tolist() == hint
        assert float(score) == pytest.approx(float(best.values.sum()), abs=1e-3)


@pytest.mark.parametrize("name", FAMILIES)
def test_it_tunes_and_its_adapter_is_saved_whole(folders, name, tmp_path):
    sandwich = build(folders[name], tmp_path / "ledger", task=TASK)
    recipe = replace(SMALL, rounds=2, steps=1, pairs=4, lower_steps=1, max_cuts=2, gaussian=True)
    trainer = Trainer(sandwich, replace(SPLITS, upper=SPLITS.upper[:8], selection=ROWS), recipe, 0)
    trainer.train()
    examples, y = replied(ROWS), trainer.solver.y
    save_adapter(tmp_path / "adapter", sandwich.adapter, y)
    loaded = LanguageAdapter(tmp_path / "adapter", TASK, CPU, Blend())
    assert trainer.solver.x.any() and not torch.equal(y, sandwich.adapter.start)
    torch.testing.assert_close(
        loaded.losses(examples, loaded.start), sandwich.adapter.losses(examples, y)
    )


def prompt_text(tokens):
    return tokens.tokenizer.decode(tokens.prompt("Why?"))


def test_qwen3_is_asked_not_to_think(folders):
    assert prompt_text(Tokens(folders["qwen3"])).endswith("assistant\n<think></think>")


def test_llamas_prompt_does_not_hold_todays_date(folders):
    assert prompt_text(Tokens(folders["llama3"])).startswith("Today Date: 26 Jul 2024")


@pytest.mark.parametrize("name", ["gemma3", "phi3", "qwen2"])
@pytest.mark.parametrize("end", [END_OF_TURN, END_OF_TEXT])
def test_a_reply_stops_at_the_end_of_its_turn_or_of_the_text(folders, name, end):
    model = LanguageModel(folders[name], CPU)
    number, prompt = model.tokens.tokenizer.convert_tokens_to_ids(end), model.tokens.prompt("Why?")

    def favour_the_end(module, inputs, logits):
        logits[..., number] += 1000

    model.module.get_output_embeddings().register_forward_hook(favour_the_end)
    assert model.write([prompt], 5) == [[number]]
    assert model.tokens.tokenizer.decode(model.tokens.target("a")) == "a" + END_OF_TURN
    cloud = LocalCloud(str(folders[name]), CPU, "float32")
    cloud._engine = model
    (replies,) = cloud.complete([Request("Why?", 5)])
    assert (replies[0].text, replies[0].outcome) == ("", "complete")


def test_only_clouds_whose_replies_changed_get_new_keys_in_the_ledger(folders):
    kept = [name for name, f in folders.items() if "chat" not in LocalCloud(str(f), CPU).identity]
    assert kept == ["gpt2", "qwen2.5", "phi2"]


def test_weights_of_the_first_release_keep_their_prompts_and_targets(folders):
    qwen3, llama, phi = (Tokens(folders[name]) for name in ("qwen3", "llama3", "phi3"))
    for tokens in (qwen3, llama, phi):
        tokens.chat_as_released()
    assert "<think>" not in prompt_text(qwen3) and str(datetime.now().year) in prompt_text(llama)
    assert phi.tokenizer.decode(phi.target("a")) == "a" + END_OF_TEXT and len(phi.ends) == 1

"""An encoder's vectors are those that its makers meant."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from sandwiches import CPU
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense
from transformers import AutoModel, AutoTokenizer

from leap_core import InputError
from leap_core.models.embeddings import DEFAULT_EMBEDDER, Embedder
from leap_core.models.loading import model_folder, model_revision

pytestmark = pytest.mark.real_model
TEXTS = [
    "My parcel is late.",
    " ".join(f"Day {n} passed with no word from you." for n in range(40)),
]


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(model_folder(DEFAULT_EMBEDDER), tmp_path / "encoder")


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def rewrite(folder, change):
    weights = change({k: v.clone() for k, v in load_file(folder / "model.safetensors").items()})
    (folder / "model.safetensors").unlink()
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


def first_token(folder):
    modes = {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}
    edit(folder / "1_Pooling" / "config.json", **modes)


def dense_layer(folder):
    (folder / "2_Dense").mkdir()
    Dense(384, 128).save(str(folder / "2_Dense"))
    modules = json.loads((folder / "modules.json").read_text())
    modules[2] |= {"path": "2_Dense", "type": "sentence_transformers.models.Dense"}
    (folder / "modules.json").write_text(json.dumps(modules))


def prompted(folder):
    prompts = {"default_prompt_name": "sort", "prompts": {"sort": "classification: "}}
    edit(folder / "config_sentence_transformers.json", **prompts)


def shorter(folder):
    edit(folder / "sentence_bert_config.json", max_seq_length=128)


@torch.no_grad()
def plain_means(folder):
    inputs = AutoTokenizer.from_pretrained(folder)(
        TEXTS, truncation=True, max_length=256, padding=True, return_tensors="pt"
    )
    states = AutoModel.from_pretrained(folder)(**inputs)[0]
    return torch.nn.functional.normalize((states * inputs["attention_mask"][..., None]).sum(1))


@pytest.mark.parametrize("change", [first_token, dense_layer, prompted, shorter])
def test_the_models_own_settings_count_but_not_for_a_stored_folder(folder, change):
    means = plain_means(folder)
    change(folder)
    theirs = SentenceTransformer(str(folder), local_files_only=True).encode(
        TEXTS, convert_to_tensor=True, normalize_embeddings=True
    )
    assert theirs.shape != means.shape or not torch.allclose(theirs, means, atol=1e-3)
    assert torch.allclose(Embedder(folder, CPU)(TEXTS), theirs, atol=1e-5)
    assert torch.allclose(Embedder(folder, CPU, mean_of=256)(TEXTS), means, atol=1e-5)


def test_a_text_past_the_last_position_is_shortened(folder):
    name = "embeddings.position_embeddings.weight"
    rewrite(folder, lambda weights: weights | {name: weights[name][:128].clone()})
    edit(folder / "config.json", max_position_embeddings=128)
    embed = Embedder(folder, CPU)
    assert embed(TEXTS).shape == (2, 384) and list(map(embed.fits, TEXTS)) == [True, False]
    # Each mark is a token, and so is each of the three letters in a Korean syllable.
    assert embed.fits("!" * 126) and not embed.fits("!" * 127) and not embed.fits("한 " * 50)


def test_half_precision_weights_run_in_float32(folder):
    rewrite(folder, lambda weights: {name: each.bfloat16() for name, each in weights.items()})
    edit(folder / "config.json", dtype="bfloat16")
    assert {each.dtype for each in Embedder(folder, CPU).model.parameters()} == {torch.float32}


def test_missing_weights_are_refused(folder):
    rewrite(folder, lambda weights: {f"other.{name}": each for name, each in weights.items()})
    with pytest.raises(InputError, match="its safetensors lack"):
        Embedder(folder, CPU)


def test_another_pooling_is_another_revision(folder, tmp_path):
    first_token(other := shutil.copytree(folder, tmp_path / "other"))
    assert model_revision(str(folder)) != model_revision(str(other))

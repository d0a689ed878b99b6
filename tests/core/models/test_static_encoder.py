"""A static encoder, which averages word vectors, works like any other sentence encoder."""

import json
import shutil

import pytest
import torch
from released import surroundings
from sandwiches import CPU
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import StaticEmbedding
from tokenizers import Tokenizer, models, pre_tokenizers

import leap_core
from leap_core.models.embeddings import Embedder
from leap_core.models.loading import model_folder

WORDS = ["[UNK]", "late", "parcel", "refund", "invoice"]
ROWS = [
    {"text": f"{text} {number}", "label": label}
    for number in range(20)
    for label, text in {"shipping": "late parcel", "billing": "refund invoice"}.items()
]


def write_encoder(folder, dtype=torch.float32):
    vocabulary = {word: number for number, word in enumerate(WORDS)}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    module = StaticEmbedding(tokenizer, embedding_weights=torch.eye(len(WORDS), dtype=dtype))
    SentenceTransformer(modules=[module], device="cpu").save(str(folder), create_model_card=False)
    return folder


@pytest.mark.parametrize("config", [None, {"model_type": "model2vec", "hidden_dim": 5}])
def test_a_vector_is_the_mean_over_the_whole_text(tmp_path, config):
    write_encoder(tmp_path, torch.float16)
    if config:
        (tmp_path / "config.json").write_text(json.dumps(config))
    embed, long_text = Embedder(model_folder(str(tmp_path)), CPU), "late " * 900 + "parcel " * 1200
    assert torch.allclose(embed([long_text, ""]), torch.tensor([[0, 0.6, 0.8, 0, 0], [0] * 5]))
    assert embed.fits(long_text)
    assert embed.count_unspellable(["late parcel", "late train", "late parcel"] * 400) == 400


def test_it_is_found_in_the_hub_cache_with_its_module_in_a_subfolder(tmp_path):
    home = tmp_path / "hub" / "models--some--static"
    folder = write_encoder(home / "snapshots" / ("1" * 40))
    (home / "refs").mkdir()
    (home / "refs" / "main").write_text(folder.name)
    (module := folder / "0_StaticEmbedding").mkdir()
    for name in ("model.safetensors", "tokenizer.json"):
        shutil.move(folder / name, module)
    (listed,) = json.loads((folder / "modules.json").read_text())
    (folder / "modules.json").write_text(json.dumps([listed | {"path": module.name}]))
    with surroundings(tmp_path):
        assert Embedder(model_folder("some/static"), CPU)(["refund"]).argmax() == 3
    (module / "model.safetensors").unlink()
    with surroundings(tmp_path), pytest.raises(leap_core.LeapError, match="cannot be downloaded"):
        model_folder("some/static")


def test_it_tunes_and_is_found_again_from_its_relative_path(tmp_path, monkeypatch):
    write_encoder(tmp_path / "static")
    monkeypatch.chdir(tmp_path)
    options = {"unlabelled": ["late", "refund"], "budget": 0, "cloud": str.upper}
    leap_core.tune(ROWS, "text", "label", "out", encoder="static", **options)
    monkeypatch.chdir(tmp_path.parent)
    answers = leap_core.load(tmp_path / "out").predict(["parcel", "invoice"], edge_only=True)
    assert answers == ["shipping", "billing"]

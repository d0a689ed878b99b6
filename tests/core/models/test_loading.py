import json
import shutil

import pytest
import torch
from families import write_family
from released import surroundings
from sandwiches import CPU

from leap_core import InputError, LeapError
from leap_core.cloud.interface import Request
from leap_core.cloud.local import LocalCloud
from leap_core.models.language_model import LanguageModel
from leap_core.models.loading import model_folder, model_revision


def ask(folder):
    return list(LocalCloud(str(folder), CPU).complete([Request("a mess", 2)]))


@pytest.mark.parametrize("stem", ["model-", "model.safetensors-"])
def test_shards_are_found_by_their_index(tmp_path, stem):
    home = tmp_path / "hub" / "models--some--model"
    folder = write_family("qwen3", home / "snapshots" / ("1" * 40), max_shard_size="30KB")
    (home / "refs").mkdir()
    (home / "refs" / "main").write_text(folder.name)
    index = folder / "model.safetensors.index.json"
    index.write_text(index.read_text().replace('"model-', f'"{stem}'))
    shards = [s.rename(folder / s.name.replace("model-", stem)) for s in folder.glob("model-*")]
    with surroundings(tmp_path):
        sharded = LanguageModel(model_folder("some/model"), CPU).module.parameters()
    whole = LanguageModel(write_family("qwen3", tmp_path / "whole"), CPU).module.parameters()
    assert len(shards) > 1 and all(map(torch.equal, sharded, whole))
    shards[0].unlink()
    with surroundings(tmp_path), pytest.raises(LeapError, match="cannot be downloaded"):
        model_folder("some/model")


@pytest.mark.parametrize("causal", [False, True], ids=["t5", "llama"])
@pytest.mark.parametrize("name", ["tokenizer.json", "config.json", "model.safetensors"])
def test_a_damaged_file_of_a_model_is_named(tiny, tmp_path, name, causal):
    path = shutil.copytree(tiny(causal=causal), tmp_path / "model") / name
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match=f"{name} is damaged"):
        ask(path.parent)


def test_a_tokenizer_that_is_json_but_no_tokenizer_gets_one_line(tiny, tmp_path):
    path = shutil.copytree(tiny(), tmp_path / "model") / "tokenizer.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"model": 3}))
    with pytest.raises(InputError, match=r"^The model in .* cannot be loaded: .*$"):
        LanguageModel(path.parent, CPU)


def test_a_lost_weight_is_not_replaced_by_random_numbers(tiny, tmp_path):
    path = shutil.copytree(tiny(causal=True), tmp_path / "model") / "model.safetensors"
    path.write_bytes(path.read_bytes().replace(b"0.mlp.up_proj", b"0.mlp.up_pros"))
    with pytest.raises(InputError, match=r"lack model\.layers\.0\.mlp\.up_proj"):
        LanguageModel(path.parent, CPU)


def test_a_damaged_converted_model_is_made_again_once_deleted(tiny, tmp_path, monkeypatch):
    folder = tiny()
    monkeypatch.setenv("LEAP_CACHE_DIR", str(tmp_path))
    replies = ask(folder)
    (path,) = tmp_path.glob("ctranslate2/*/model.bin")
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match=f"{path.parent.name} is damaged. Delete it"):
        ask(folder)
    shutil.rmtree(path.parent)
    assert ask(folder) == replies


def test_one_relative_name_may_be_two_models(tiny, tmp_path, monkeypatch):
    revisions = set()
    for role in ("edge", "cloud"):
        monkeypatch.chdir(shutil.copytree(tiny(role), tmp_path / role / "model").parent)
        revisions.add(model_revision("./model"))
    assert len(revisions) == 2

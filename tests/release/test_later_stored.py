"""What commit 709b345 stored opens whole, and gives the same answers without a new call."""

import json

import pytest
from released import LATER_RUNS, PREDICTIONS, URL, later_cloud, mark, tune_later
from safetensors.torch import load_file, save_file

import leap_core
from leap_app.storage.migrate import PLAN_VERSION
from leap_core.storage import file_checksum

FINISHED = [name for name in LATER_RUNS if name != "stopped"]


def read(samples, *path):
    return json.loads(samples.joinpath("709b345", *path).read_text())


@pytest.mark.parametrize("name", FINISHED)
def test_a_folder_gives_the_same_lines_from_the_ledger(samples, server, name):
    home, new = samples / "709b345", LATER_RUNS[name][0][-4:]
    tuned = leap_core.load(home / name, base_url=URL, ledger=home / "ledger.sqlite")
    is_inverted = read(samples, name, "leap.json").get("policy", {"y": [0]})["y"][0] < 0
    assert is_inverted == (name == "options")
    for way, options in PREDICTIONS.items():
        lines = tuned.stream(new, show_hints=True, **options)
        if (name, way) == ("calculator", "share"):  # its edge doubts all four rows alike
            assert {line["route"] for line in lines} == {"edge"}
            continue
        for line, released in zip(lines, read(samples, "answers.json")[name][way], strict=True):
            was = pytest.approx(released.pop("confidence"), abs=2e-4)
            is_mended = is_inverted and line["route"] == "cloud"
            if name in ("labels", "no_examples"):  # scaled by how near the row is to solved ones
                assert 0 < line["confidence"] < was.expected
            else:
                assert (line["confidence"] == was) != is_mended
            assert {key: line[key] for key in released} == released
    assert not server.requests


@pytest.mark.parametrize("name", FINISHED)
def test_the_same_command_finds_a_run_finished(samples, server, name):
    manifest = read(samples, name, "leap.json")
    tuned = tune_later(samples, name)
    assert tuned.report == manifest["report"] and tuned.report["reason"] in tuned.summary()
    assert read(samples, name, "leap.json") == manifest and not server.requests


@pytest.mark.parametrize(
    ("name", "changes"), [("stopped", {}), ("written", {"budget": 260}), ("no_examples", {})]
)
def test_an_unfinished_run_goes_on_with_todays_method(samples, server, name, changes):
    server.answer = later_cloud
    (samples / "709b345" / name / "edge" / "rows.json").unlink(missing_ok=True)  # to be repaired
    tuned, bought = tune_later(samples, name, **changes), read(samples, "answers.json")["bought"]
    assert not set(map(mark, server.answered)) & set(bought)
    assert any('ext: "' in prompt for prompt in server.prompts)
    assert read(samples, name, "leap.json")["settings"]["plan"] == PLAN_VERSION
    assert tuned.predict(LATER_RUNS[name][0][-4:])


@pytest.mark.parametrize("name", ["labels", "no_examples"])
@pytest.mark.parametrize(
    ("weights", "is_inverted"), [([-0.3, -0.1, 0, 0, 0], True), ([0.9, 0.2, -0.05, -0.1, 0], False)]
)
def test_a_stored_edge_is_repaired_only_if_it_is_inverted(
    samples, server, name, weights, is_inverted
):
    folder = samples / "709b345" / name
    path = folder / "edge" / "weights.safetensors"
    tensors = {key: tensor.clone() for key, tensor in load_file(path).items()}
    save_file(tensors | {"weights": tensors["weights"].new_tensor(weights)}, path)
    manifest = read(samples, name, "leap.json")
    manifest["files"]["edge/weights.safetensors"] = file_checksum(path)
    del manifest["checksum"]
    (folder / "leap.json").write_text(json.dumps(manifest))
    tuned = leap_core.load(folder)
    rows = [row for row in LATER_RUNS[name][0] if row["text"].startswith(row["label"])]
    assert tuned.predict(rows, edge_only=True) == [row["label"] for row in rows]
    assert (tuned._server.sandwich().edge.weights.tolist() != weights) == is_inverted

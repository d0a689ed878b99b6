"""Damage gets one line that names the file, and following that line costs no call."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from released import NEW_ROWS, RUNS, URL, surroundings

import leap_core
from leap_app import defaults
from leap_app.storage import layout
from leap_app.storage.folder import is_whole, read_manifest
from leap_core import InputError

SAMPLES = Path(__file__).parents[2] / "release" / "samples"
FILES = [
    "hint_writer/adapter_model.safetensors",
    "adapter/model.safetensors",
    "adapter/tokenizer.json",
    "edge_only/config.json",
    "edge_only/tokenizer_config.json",
]


def flip_a_bit(path, at=-8):
    content = bytearray(path.read_bytes())
    content[at] ^= 1
    path.write_bytes(content)


def cut_short(path):
    path.write_bytes(path.read_bytes()[:100])


def alter_the_budget(path):
    flip_a_bit(path, path.read_bytes().index(b"200", path.read_bytes().index(b"budget")))


def tune(home, name="new", **changes):
    options = RUNS["endpoint"] | {"hints": "written", "ledger": home / "ledger.sqlite"}
    return leap_core.tune(home / "rows.csv", "text", "mood", home / name, **options | changes)


def predictions(home, name):
    tuned = leap_core.load(home / name, base_url=URL, ledger=home / "ledger.sqlite")
    return tuned.predict(NEW_ROWS, cloud_share=0.5)


def assert_names(path, action):
    with pytest.raises(InputError) as refusal:
        action()
    assert str(refusal.value).startswith(f"{path} is damaged") and "\n" not in str(refusal.value)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """The released samples, and a new folder that its budget left with a checkpoint."""
    home = shutil.copytree(SAMPLES, tmp_path_factory.mktemp("damage") / "samples")
    with surroundings(home) as server, pytest.MonkeyPatch.context() as patch:
        for name, value in {"rounds": 3, "steps": 2, "lower_steps": 1}.items():
            patch.setitem(defaults.RECIPE, name, value)
        assert tune(home).report["out_of_budget"]
        yield home, server


@pytest.fixture
def home(original, tmp_path):
    original[1].requests.clear()
    return shutil.copytree(original[0], tmp_path / "samples")


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    ("folder", "harm"),
    [
        *(("new", harm) for harm in (flip_a_bit, cut_short, Path.unlink)),
        *(("endpoint", harm) for harm in (cut_short, Path.unlink)),  # which has no checksums
    ],
)
def test_a_damaged_file_is_named_before_any_call(original, home, folder, harm, name):
    harm(path := home / folder / name)
    assert_names(path, lambda: predictions(home, folder))
    assert not original[1].requests


@pytest.mark.parametrize("name", ["adapter/model.safetensors", "edge_only/tokenizer.json"])
def test_the_same_command_mends_a_folder_from_the_ledger(original, home, name):
    flip_a_bit(home / "new" / name)
    tune(home)
    assert (home / "new" / name).read_bytes() == (original[0] / "new" / name).read_bytes()
    assert not original[1].requests


@pytest.mark.parametrize("harm", [flip_a_bit, cut_short, alter_the_budget])
def test_a_damaged_checkpoint_is_no_dead_end(original, home, harm):
    (home / "new" / layout.MANIFEST).unlink()
    harm(path := home / "new" / layout.CHECKPOINT)
    assert_names(path, lambda: tune(home))
    path.unlink()
    tune(home)
    files = [read_manifest(each / "new")["files"] for each in (home, original[0])]
    assert files[0] == files[1] and not original[1].requests


@pytest.mark.parametrize("harm", [cut_short, alter_the_budget])
def test_a_damaged_manifest_is_named(home, harm):
    harm(path := home / "new" / layout.MANIFEST)
    assert_names(path, lambda: leap_core.load(home / "new"))


def test_every_file_has_the_permissions_of_the_manifest(original):
    folder = original[0] / "new"
    files = [folder / layout.CHECKPOINT, *folder.glob("*/*")]
    assert {path.stat().st_mode for path in files} == {(folder / layout.MANIFEST).stat().st_mode}


def test_a_folder_that_was_tuned_again_since_loading_is_not_called_damaged(home):
    loaded = leap_core.load(home / "endpoint", base_url=URL, ledger=home / "ledger.sqlite")
    shutil.copytree(home / "new", home / "endpoint", dirs_exist_ok=True)
    with pytest.raises(InputError, match="tuned again after it was loaded"):
        loaded.predict(NEW_ROWS)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_loaded_written_hints_map_no_file_of_their_folder(home):
    loaded = leap_core.load(home / "new", base_url=URL, ledger=home / "ledger.sqlite")
    loaded.predict(NEW_ROWS, cloud_share=0.5)
    assert str(home / "new") not in Path("/proc/self/maps").read_text()


def test_other_files_in_a_folder_are_no_damage(home):
    (home / "new" / "adapter" / "notes.json").write_text("mine")
    assert is_whole(home / "new")


@pytest.mark.parametrize("key", ["task", "winner", "blend", "router"])
def test_an_entry_of_the_wrong_shape_is_named(home, key):
    manifest = json.loads((path := home / "new" / layout.MANIFEST).read_text()) | {key: [1]}
    del manifest["checksum"]
    path.write_text(json.dumps(manifest))
    assert_names(path, lambda: predictions(home, "new"))


def test_a_folder_holds_no_full_path_that_was_not_given(home, monkeypatch):
    shutil.copytree(next(home.glob("hub/*small/snapshots/*")), home / "models" / "mine")
    monkeypatch.chdir(home)
    tune(Path(), "relative", edge="models/mine", budget=60)
    files = [path for path in (home / "relative").rglob("*") if path.is_file()]
    assert [path for path in files if home.parent.name.encode() in path.read_bytes()] == []
    monkeypatch.chdir(home.parent)
    moved = home.rename(home.parent / "moved")
    assert len(predictions(moved, "relative")) == len(NEW_ROWS)
    (moved / "relative").rename(home.parent / "apart")
    with pytest.raises(InputError, match=r"needs the model in \./models/mine"):
        predictions(home.parent, "apart")


def test_the_winner_is_chosen_on_the_selection_rows(original):
    manifest = json.loads((original[0] / "new" / layout.MANIFEST).read_text())
    scores, report = manifest["selection"], manifest["report"]
    assert scores["sandwich"] == report["curve"][report["best_round"]]["selection"]
    assert (manifest["winner"] == "edge") == (scores["edge only"] >= scores["sandwich"])

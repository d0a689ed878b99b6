"""`leap export`, from a tuned folder to the manual's example in an environment of its own."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from types import SimpleNamespace

import nbformat
import pandas as pd
import pytest
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Pooling, StaticEmbedding, Transformer
from shipping import leap, things
from tokenizers import Tokenizer

import leap_core
from leap_app.defaults import DEFAULT_ENCODER, MULTILINGUAL_ENCODER
from leap_app.export import ngrams, run
from leap_app.export.agreement import ExportedModel
from leap_core.models.embeddings import DEFAULT_EMBEDDER
from leap_paper.datasets.tickets import tickets

ROOT = Path(__file__).parents[3]
SAMPLES = ROOT / "tests" / "release" / "samples"
INPUTS = ["subject", "text"]


def two_columns(count, seed):
    rows = things(count, plain=0.7, seed=seed)
    return [row | {"subject": f"about {row['label'][:3]}"} for row in rows]


# The first label is rarer than the others, so that macro-F1 gives the classes different weights.
LABELLED = [row for n, row in enumerate(two_columns(60, seed=0)) if n % 4 or n < 24]
NEW = two_columns(30, seed=1)


def tune(rows, inputs, label, folder, encoder, **options):
    """Tune with no call, which needs a pool."""
    pool = [{column: f"{row[column]} too" for column in inputs} for row in rows[:8]]
    options |= {"unlabelled": pool, "encoder": encoder, "cloud": str.upper, "budget": 0}
    return leap_core.tune(rows, inputs, label, folder, **options)


def read_files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def exported(tiny, tmp_path_factory):
    """A tuned folder, and its export with the default options."""
    home = tmp_path_factory.mktemp("export")
    tuned = tune(LABELLED, INPUTS, "label", home / "tuned", tiny(), metric="macro-f1")
    pd.DataFrame(NEW + LABELLED[:1]).to_csv(home / "new.csv", index=False)
    status, printed, _ = leap(
        "export", home / "tuned", "--out", home / "exported", "--rows", home / "new.csv"
    )
    assert status == 0
    return SimpleNamespace(
        home=home, folder=home / "tuned", out=home / "exported", tuned=tuned, printed=printed
    )


def test_unrounded_and_with_all_ngrams_it_answers_as_the_folder(exported, tmp_path, monkeypatch):
    monkeypatch.setattr(ngrams, "_filled_by_one_text", lambda idf, is_used: idf < 0)
    report = leap_core.export(exported.folder, tmp_path, quantise=False)
    assert report["agreement"]["made_up"] and report["agreement"]["same_answer"] > 0.98
    model = ExportedModel(read_files(tmp_path))
    labels = json.loads((tmp_path / "labels.json").read_text())
    rows = [*NEW, {"subject": "about yel", "text": "yellow www " * 900}]
    for row, line in zip(rows, exported.tuned.stream(rows, edge_only=True), strict=True):
        answer, confidence = model(f"{row['subject']} {row['text']}")
        assert labels[answer] == line["answer"]
        assert confidence == pytest.approx(line["confidence"], abs=0.002)
    assert model("")[1] == model(" \n")[1] == 0


def test_it_prints_the_true_agreement(exported):
    model = ExportedModel(read_files(exported.out))
    labels = json.loads((exported.out / "labels.json").read_text())
    rows = NEW + LABELLED[:1]
    answers = [labels[model(f"{row['subject']} {row['text']}")[0]] for row in rows]
    is_same = pd.Series(answers) == exported.tuned.predict(rows, edge_only=True)
    assert is_same.mean() > 0.8
    assert f"on {is_same.mean():.1%} of 31 rows" in exported.printed
    assert "Tuning saw 1 of these rows" in exported.printed
    assert "'subject', 'text', joined by spaces" in exported.printed


def test_a_wrong_export_is_seen_to_disagree(exported, tmp_path, monkeypatch):
    model = (exported.out / "model.onnx").read_bytes()
    monkeypatch.setattr("leap_app.export.graph.convert", lambda *arguments: model)
    next_labels = [row["label"] for row in LABELLED[1:] + LABELLED[:1]]
    relabelled = [row | {"label": label} for row, label in zip(LABELLED, next_labels, strict=True)]
    encoder = json.loads((exported.folder / "leap.json").read_text())["models"]["encoder"]
    tune(relabelled, INPUTS, "label", tmp_path / "other", encoder, examples=False)
    report = leap_core.export(tmp_path / "other", tmp_path / "out", rows=NEW)
    assert report["agreement"]["same_answer"] < 0.5 and "That is low" in run.summary(report, "out")
    # This folder holds no text to make rows from.
    assert leap_core.export(tmp_path / "other", tmp_path / "out")["agreement"]["rows"] == 200


def test_the_manuals_example_runs_without_torch_or_leap(exported):
    cells = nbformat.read(ROOT / "book" / "predict.ipynb", 4).cells
    blocks = re.findall(r"```python\n(.*?)```", "\n".join(c.source for c in cells), re.DOTALL)
    (code,) = [block for block in blocks if "onnxruntime" in block]
    assert len(list(filter(None, code.splitlines()))) <= 10

    environment = exported.home / "env"
    venv.create(environment, symlinks=True)
    packages = next((environment / "lib").glob("python*/site-packages"))
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if re.fullmatch(r"(onnxruntime|tokenizers|numpy)(\.libs)?", path.name):
            (packages / path.name).symlink_to(path)

    def python(program):
        command = [environment / "bin" / "python", "-I", "-c", program]
        return subprocess.run(command, cwd=exported.home, capture_output=True, text=True)

    assert python("import torch").returncode and python("import leap_core").returncode
    text = re.search(r'text = "(.*)"', code)[1]
    done = python(code.replace(text, f"{NEW[3]['subject']} {NEW[3]['text']}"))
    assert not done.stderr
    assert done.stdout.rsplit(maxsplit=1)[0] == exported.tuned.predict([NEW[3]], edge_only=True)[0]


def test_it_holds_no_text_and_no_path(exported):
    files = read_files(exported.out)
    assert files.keys() == {"model.onnx", "tokenizer.json", "labels.json", "export.json"}
    secrets = [row["text"][-8:] for row in LABELLED + NEW]
    secrets += [str(ROOT), sys.prefix, str(exported.home.parent)]
    content = b"".join(files.values())
    assert [secret for secret in secrets if secret.encode() in content] == []


@pytest.mark.parametrize("name", ["model.onnx", "tokenizer.json", "labels.json", "export.json"])
@pytest.mark.parametrize("beside_an_export", [True, False])
def test_it_replaces_no_file_of_the_users(exported, tmp_path, name, beside_an_export):
    if beside_an_export:
        shutil.copytree(exported.out, tmp_path, dirs_exist_ok=True)
    (tmp_path / name).write_text('{"files": {"mine": "too"}}')
    before = read_files(tmp_path)
    status, _, errors = leap("export", exported.folder, "--out", tmp_path)
    assert status == 2 and "was not written by `leap export`" in errors
    assert read_files(tmp_path) == before


def test_it_replaces_its_own_files_and_leaves_others(exported, tmp_path, monkeypatch):
    shutil.copytree(exported.out, tmp_path, dirs_exist_ok=True)
    (tmp_path / "serve.py").write_text("mine")
    before = read_files(tmp_path)
    monkeypatch.setattr("leap_app.export.graph.convert", lambda *arguments: before["model.onnx"])

    def full_disk(path):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr("leap_app.export.folder.flush_to_disk", full_disk)
        leap_core.export(exported.folder, tmp_path, rows=NEW[:2])
    assert read_files(tmp_path) == before

    leap_core.export(exported.folder, tmp_path, rows=NEW[:2])
    after = read_files(tmp_path)
    assert after.keys() == before.keys() and after["serve.py"] == b"mine"
    assert json.loads(after["export.json"])["agreement"]["rows"] == 2


def test_a_wrong_folder_or_file_is_named(exported, tmp_path):
    (tmp_path / "other.csv").write_text("body\nhello\n")
    (tmp_path / "blank.csv").write_text("subject,text,id\n,,1\n")
    out = tmp_path / "out"
    for arguments, cause in [
        ((SAMPLES / "709b345" / "options", "--out", out), "multiple choice"),
        ((SAMPLES / "709b345" / "text", "--out", out), "free text"),
        ((SAMPLES / "709b345" / "calculator", "--out", out), "calculations"),
        ((SAMPLES / "local", "--out", out), "written hints"),
        ((tmp_path, "--out", out), "not a tuned sandwich"),
        ((exported.folder, "--out", exported.folder), "is a tuned folder"),
        ((exported.folder, "--out", exported.folder / "edge"), "inside the tuned folder"),
        ((exported.folder, "--out", tmp_path / "other.csv"), "is a file"),
        ((exported.folder, "--out", out, "--rows", tmp_path / "other.csv"), "'subject'"),
        ((exported.folder, "--out", out, "--rows", tmp_path / "blank.csv"), "any text"),
    ]:
        status, _, errors = leap("export", *arguments)
        assert status == 2 and cause in errors and not out.exists()


def test_onnx_runtimes_telemetry_is_off_before_it_is_loaded():
    program = "import os, sys, leap_app.export; print(os.environ['ORT_DISABLE_TELEMETRY'])"
    environment = {name: value for name, value in os.environ.items() if "ORT_DIS" not in name}
    command = [sys.executable, "-c", f"{program}; print('onnxruntime' in sys.modules)"]
    assert subprocess.check_output(command, env=environment, text=True).split() == ["1", "False"]


def test_a_missing_extra_is_named(exported, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    status, _, errors = leap("export", exported.folder, "--out", tmp_path)
    assert status == 1 and "onnxscript" in errors and ".[export]" in errors


@pytest.mark.long
@pytest.mark.parametrize("kind", ["static", "prefix", "unpooled prefix"])
def test_other_kinds_of_encoder(tiny, tmp_path, monkeypatch, kind):
    # Dropping the n-grams of single texts can flip a near tie, and is not the encoder's doing.
    monkeypatch.setattr(ngrams, "_filled_by_one_text", lambda idf, is_used: idf < 0)
    if kind == "static":
        tokenizer = Tokenizer.from_file(f"{tiny()}/tokenizer.json")
        encoder = SentenceTransformer(modules=[StaticEmbedding(tokenizer, embedding_dim=16)])
    else:
        modules = [Transformer(tiny()), Pooling(32, "mean", include_prompt=kind == "prefix")]
        prompts = {"query": "query: "}
        encoder = SentenceTransformer(modules=modules, prompts=prompts, default_prompt_name="query")
    encoder.save(str(tmp_path / "encoder"))
    tune(LABELLED, INPUTS, "label", tmp_path / "tuned", str(tmp_path / "encoder"))
    if kind == "unpooled prefix":  # its pooling branches on a tensor's values
        status, _, errors = leap("export", tmp_path / "tuned", "--out", tmp_path / "out")
        assert status == 1 and "cannot convert" in errors and not (tmp_path / "out").exists()
        return
    report = leap_core.export(tmp_path / "tuned", tmp_path / "out", rows=NEW, quantise=False)
    assert report["agreement"]["same_answer"] == 1
    assert report["agreement"]["mean_confidence_gap"] < 0.002


@pytest.mark.long
@pytest.mark.real_model
@pytest.mark.parametrize("encoder", [DEFAULT_EMBEDDER, DEFAULT_ENCODER, MULTILINGUAL_ENCODER])
def test_real_encoders_keep_their_answers_in_int8(tmp_path, encoder):
    rows = tickets(140)
    tune(rows[:60], ["text"], "topic", tmp_path / "tuned", encoder)
    report = leap_core.export(tmp_path / "tuned", tmp_path / "out", rows=rows[60:])
    assert report["agreement"]["same_answer"] > 0.9

"""On few rows that tell nothing, no fitted weight may turn evidence around."""

import json
import zlib

import numpy as np
import pytest
from safetensors.torch import load_file, save_file
from shipping import on, things

import leap_core
from leap_core.storage import file_checksum


def test_small_draws_without_a_signal_keep_their_solved_rows_and_are_unsure(server, tiny, tmp_path):
    server.answer = lambda prompt: "AB"[zlib.crc32(prompt.encode()) % 2]
    fresh, confidences = [row["text"] for row in things(20, seed=99)], []
    for seed in range(12):
        rows = things(32, ["up", "down"], seed=seed)
        texts = [row["text"] for row in rows]
        options = on(server, tiny, tmp_path) | {"seed": seed, "budget": 27}
        leap_core.tune(
            rows, "text", "label", tmp_path / str(seed), test=things(1, ["up"], seed=98), **options
        )
        tuned = leap_core.load(tmp_path / str(seed))
        right = np.equal(tuned.predict(texts, edge_only=True), [row["label"] for row in rows])
        assert right.mean() > 0.6
        assert (
            min(json.loads((tmp_path / str(seed) / "leap.json").read_text())["policy"]["y"][:6])
            >= 0
        )
        confidences += [line["confidence"] for line in tuned.stream(fresh, edge_only=True)]
    assert np.mean(confidences) < 0.65


@pytest.mark.parametrize("examples", [True, False])
@pytest.mark.parametrize(
    ("weights", "is_mended"), [([-0.3, -0.1, 0, 0, 0], True), ([0.9, 0.2, -0.05, -0.1, 0], False)]
)
def test_a_stored_edge_is_mended_only_if_it_is_inverted(
    server, tiny, tmp_path, weights, is_mended, examples
):
    rows, out = things(40, ["up", "down"], plain=1), tmp_path / "out"
    leap_core.tune(
        rows, "text", "label", out, budget=60, examples=examples, **on(server, tiny, tmp_path)
    )
    tensors = load_file(path := out / "edge" / "weights.safetensors")
    save_file(
        {k: v.clone() for k, v in tensors.items()}
        | {"weights": tensors["weights"].new_tensor(weights)},
        path,
    )
    manifest = json.loads((out / "leap.json").read_text())
    manifest["files"]["edge/weights.safetensors"] = file_checksum(path)
    del manifest["checksum"]
    (out / "leap.json").write_text(json.dumps(manifest))
    tuned = leap_core.load(out)
    assert tuned.predict(rows, edge_only=True) == [row["label"] for row in rows]
    assert (tuned._server.sandwich().edge.weights.tolist() != weights) == is_mended

"""On few rows that tell nothing, no fitted weight may turn evidence around."""

import json
import zlib

import numpy as np
from shipping import on, things

import leap_core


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

"""Replies that give no answer are counted, and a server that breaks midway stops the run."""

from fake_endpoint import FakeEndpoint
from shipping import asked, knowing, on, things

import leap_core

SORRY = "Sorry, the service is overloaded."


def test_the_summary_counts_unreadable_replies(tiny, tmp_path):
    rows = things(40)
    right, refused = knowing(rows), {row["text"] for row in rows[::5]}
    with FakeEndpoint(lambda p: SORRY if asked(p) in refused else right(p)) as server:
        options = on(server, tiny, tmp_path)
        tuned = leap_core.tune(rows, "text", "label", tmp_path / "out", budget=100, **options)
    count = sum(asked(prompt) in refused for prompt in server.prompts)
    assert count > 0 and f"0 empty, {count} unreadable." in tuned.summary()

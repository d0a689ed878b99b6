"""With no encoder named, rows get the one that reads them. The English one here is the smaller."""

import json
import shutil

import pytest

import leap_core
from leap_app import defaults
from leap_core.models.embeddings import DEFAULT_EMBEDDER
from leap_core.models.loading import model_folder
from leap_paper.datasets.tickets import tickets

pytestmark = pytest.mark.real_model
# No word recurs within a label, so only an encoder that knows German can learn them.
GERMAN = {
    "Tier": "Hund Katze Pferd Kuh Schwein Ziege Schaf Maus Hirsch Kaninchen Eichhörnchen Affe",
    "Essen": "Brot Käse Suppe Kuchen Wurst Nudeln Kartoffeln Zwiebel Apfel Reis Sahne Gemüse",
    "Fahrzeug": "Zug Lastwagen Fahrrad Flugzeug Schiff Motorrad Straßenbahn Hubschrauber Wagen "
    "Roller Fähre Traktor",
}
ROWS = [{"text": word, "topic": label} for label, own in GERMAN.items() for word in own.split()]


@pytest.fixture
def tune(server, tmp_path, monkeypatch):
    monkeypatch.setattr(defaults, "DEFAULT_ENCODER", DEFAULT_EMBEDDER)
    options = {"cloud": server.model, "base_url": server.url, "budget": 60}
    return lambda rows: leap_core.tune(rows, "text", "topic", tmp_path / "out", **options)


def encoder(tmp_path):
    return json.loads((tmp_path / "out" / "leap.json").read_text())["models"]["encoder"]


def test_german_rows_get_the_multilingual_encoder(tune, tmp_path):
    tuned = tune(ROWS)
    assert encoder(tmp_path) == defaults.MULTILINGUAL_ENCODER
    assert defaults.MULTILINGUAL_ENCODER in tuned.summary()
    assert tuned.predict(["Löwe", "Schokolade", "Eisenbahn"], edge_only=True) == list(GERMAN)


def test_the_english_encoder_stays_if_it_scores_better(tune, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(defaults, "MULTILINGUAL_ENCODER", tiny())
    animals = ["dog", "cat", "horse", "cow", "pig", "goat", "sheep", "mouse"] * 2
    foods = ["bread", "cheese", "soup", "cake", "rice", "apple", "pasta", "pie"] * 2
    words = enumerate(animals + foods)
    rows = [
        {"text": f"{word} xq{'z' * n}", "topic": "pet" if n < 16 else "meal"} for n, word in words
    ]
    assert (
        "cross-validated" in tune(rows).report["encoder"] and encoder(tmp_path) == DEFAULT_EMBEDDER
    )


def test_the_second_encoder_is_fetched_only_with_reason(tune, tmp_path, monkeypatch, capsys):
    asked = []

    def unavailable(name):
        if name == DEFAULT_EMBEDDER:
            return model_folder(name)
        asked.append(name)
        raise leap_core.errors.Unavailable("No network.")

    monkeypatch.setattr("leap_app.tuning.choose_edge.model_folder", unavailable)
    tune(tickets(40))
    assert not asked
    shutil.rmtree(tmp_path / "out")
    tune(ROWS)
    assert asked and "the English encoder stays" in capsys.readouterr().err

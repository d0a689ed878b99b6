"""How accurate the answers to an unlabelled pool are, with a real encoder and through `tune`."""

import json
import random
import re
from statistics import fmean

import pytest
from fake_endpoint import FakeEndpoint
from shipping import knowing, things

import leap_core
from leap_paper.datasets.tickets import tickets

pytestmark = pytest.mark.real_model

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
TOPIC_OF = {ticket["text"]: ticket["topic"] for ticket in tickets(400)}
TICKETS = [{"text": text, "label": topic} for text, topic in TOPIC_OF.items()]
LABELS = sorted(set(TOPIC_OF.values()))


@pytest.fixture
def tune(tmp_path_factory):
    """Returns the tuned model and the lines of its answers.jsonl. The pool's labels stay hidden."""

    def run(labelled, pool, cloud=None, home=None, **options):
        home = home or tmp_path_factory.mktemp("pool")
        options = {"encoder": ENCODER, "ledger": home / "ledger"} | options
        texts = [row["text"] for row in pool]
        with FakeEndpoint(cloud or knowing([])) as server:
            options |= {"cloud": server.model, "base_url": server.url}
            if labelled:
                tuned = leap_core.tune(
                    labelled, "text", "label", home / "out", unlabelled=texts, **options
                )
            else:
                rows = [{"text": text} for text in texts]
                tuned = leap_core.tune(rows, "text", None, home / "out", **options)
        lines = (home / "out" / "answers.jsonl").read_text().splitlines()
        return tuned, [json.loads(line) for line in lines]

    return run


def accuracy(lines, rows):
    return fmean(line["answer"] == row["label"] for line, row in zip(lines, rows, strict=True))


def split(rows, per_label, labels=LABELS):
    """The first examples of each of these labels, and the other rows as the pool."""
    labelled = []
    for label in labels:
        labelled += [row for row in rows if row["label"] == label][:per_label]
    return labelled, [row for row in rows if row not in labelled]


FEW, _OTHERS = split(TICKETS, per_label=3)
POOL = _OTHERS[:200]


def test_label_propagation_gains_with_no_calls(tune):
    """With propagation switched off, 85% of these rows are right, and with it 96%."""
    labelled, pool = split(TICKETS, per_label=4)
    tuned, lines = tune(labelled, pool, budget=0)
    assert tuned.report["calls"] == 0
    assert accuracy(lines, pool) > 0.91


def fallible(rows, share_right, seed):
    """A cloud with one fixed belief for each row. It declines a shortlist that lacks its belief."""
    generator = random.Random(seed)
    labels = sorted({row["label"] for row in rows})
    beliefs = []
    for row in rows:
        wrong = generator.choice([label for label in labels if label != row["label"]])
        beliefs.append(row if generator.random() < share_right else row | {"label": wrong})
    believed = knowing(beliefs)

    def answer(prompt):
        reply = believed(prompt)
        way_out = re.search(r"^([A-Z])\. none of these$", prompt, re.MULTILINE)
        return way_out[1] if way_out and len(reply) > 1 else reply

    return answer


@pytest.mark.parametrize("seed", [0, pytest.param(4, marks=pytest.mark.long)])
def test_a_mediocre_cloud_is_not_clearly_worse_than_no_calls(tune, seed):
    """If its second answers outvoted whole clusters, these two draws would get 66%."""
    _, lines = tune(FEW, POOL, fallible(TICKETS, share_right=0.6, seed=seed))
    assert any(line["route"] == "cloud" for line in lines)
    assert accuracy(lines, POOL) > 0.86  # with no calls it is 0.925, give or take 0.02


def test_a_cloud_that_the_examples_reject_is_not_paid_for_the_pool(tune):
    guessing = fallible(TICKETS, share_right=1 / len(LABELS), seed=0)
    tuned, lines = tune(FEW, POOL, guessing)
    assert tuned.report["form"] == "edge" and tuned.report["pile"]["asked"] == 0
    assert accuracy(lines, POOL) > 0.9


def test_examples_of_only_two_labels_do_no_harm(tune):
    labelled, others = split(TICKETS, per_label=10, labels=["damaged item", "password reset"])
    pool = others[:200]
    _, from_names = tune([], pool, labels=LABELS, budget=0)
    _, with_examples = tune(labelled, pool, labels=LABELS, budget=0)
    assert accuracy(with_examples, pool) >= accuracy(from_names, pool)


def test_a_sent_rows_confidence_is_its_chance_of_being_right(tune, tiny):
    """Only the cloud can know these rows, and it is right on 70% of them."""
    labelled = things(48, plain=0.7, seed=1)
    pool = things(200, plain=0.3, seed=5)
    cloud = fallible(labelled + pool, share_right=0.7, seed=1)
    _, lines = tune(labelled, pool, cloud, encoder=tiny())
    sent = [number for number, line in enumerate(lines) if line["route"] == "cloud"]
    share_right = accuracy([lines[number] for number in sent], [pool[number] for number in sent])
    confidences = [lines[number]["confidence"] for number in sent]
    assert len(sent) > 100 and fmean(confidences) == pytest.approx(share_right, abs=0.08)
    assert fmean(confidence >= 0.9 for confidence in confidences) < 0.1

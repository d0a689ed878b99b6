"""Long markup does not hide a message from the edge, and other text is left alone."""

import pytest
from sandwiches import CPU

from leap_app.options import Options
from leap_app.tuning.plan import make_plan
from leap_core.models.embeddings import DEFAULT_EMBEDDER, Embedder
from leap_core.models.loading import model_folder
from leap_core.models.markup import visible_text
from leap_core.selected.label_edge import LabelEdge

STYLE = "".join(f"td.c{n} {{padding: {n}px; border: 1px solid #ccc}}\n" for n in range(60))
LINK = f'<a href="https://example.org/?id={"x7" * 60}">'
TOPICS = {
    "food": ["bread", "cheese", "soup", "cake", "rice", "pasta", "pie", "salad"],
    "pets": ["dog", "cat", "hamster", "parrot", "rabbit", "puppy", "kitten", "goldfish"],
}


def mail(message, kind="note"):
    return f'<html class="{kind}"><head><STYLE>{STYLE}</STYLE></head><p>{message}</p></html>'


@pytest.mark.parametrize(
    ("text", "visible"),
    [
        (mail("Fish &amp; chips,<br>please"), "Fish & chips, please"),
        (f"<div><!--[if mso]>{STYLE}<![endif]-->Hello</div>", "Hello"),
        (f"<script>if (a < b) go(); {STYLE}</script><p>Hello</p>", "Hello"),
        (f"{LINK}Unsubscribe</a> if 1 < 2", "Unsubscribe if 1 < 2"),
        (f'<?xml version="1.0"?><m id="{"7" * 99}"><![CDATA[It broke]]></m>', "It broke"),
        (f"<p>Hello</p><style>{STYLE}", "Hello"),  # cut off midway
    ],
)
def test_long_markup_goes(text, visible):
    assert visible_text(text) == visible


@pytest.mark.parametrize(
    "text",
    [
        "Why is <div>this</div>  not centred?",
        f"If a<b then {'it follows that ' * 10} c>d, says Ann <ann@example.org>",
        f"{LINK}</a>",  # there is nothing else to read
    ],
)
def test_other_text_stays(text):
    assert visible_text(text) == text


@pytest.fixture(scope="module")
def embed():
    return Embedder(model_folder(DEFAULT_EMBEDDER), CPU)


def fitted_edge(embed, rows):
    """The edge, and its out-of-fold accuracy."""
    plan = make_plan(rows, "text", "label", Options(), compare=False)
    edge = LabelEdge(plan.task, embed, examples=True)
    out_of_fold = edge.predict_out_of_fold(plan.splits.training, seed=0)
    edge.fit(plan.splits.training, seed=0)
    return edge, sum(trace.answer == row.answer for trace, row in out_of_fold) / len(out_of_fold)


@pytest.mark.real_model
def test_the_edge_reads_the_message_behind_a_style_sheet(embed):
    rows = [
        {"text": mail(f"{opening} {word}"), "label": label}
        for label, words in TOPICS.items()
        for word in words
        for opening in ("I love my", "Where is the")
    ]
    edge, accuracy = fitted_edge(embed, rows)
    assert accuracy > 0.9 and embed.fits(rows[0]["text"])
    assert edge.scorer.ngrams.scores([mail("cheese"), mail("kitten")]).argmax(1).tolist() == [0, 1]


@pytest.mark.real_model
def test_a_label_that_only_the_markup_shows_is_still_learnt(embed):
    words = TOPICS["food"] + TOPICS["pets"]
    kinds = ["newsletter bulk campaign", "personal reply"]
    rows = [
        {"text": f'<p class="{kind}">{LINK}{word} {n}</a></p>', "label": kind}
        for n, (kind, word) in enumerate((kind, word) for word in words * 3 for kind in kinds)
    ]
    assert fitted_edge(embed, rows)[1] > 0.9

"""The cloud without an edge, and local models without a cloud. All get the sandwich's rows."""

from functools import lru_cache
from tempfile import TemporaryDirectory
from typing import Any

import torch
from sklearn.linear_model import LogisticRegression

from leap_core.cloud.interface import Request
from leap_core.formulas import working
from leap_core.models.devices import mixed_precision
from leap_core.models.embeddings import Embedder
from leap_core.models.loading import model_folder
from leap_core.reading import read_choice, read_reply
from leap_core.sandwich import Trace
from leap_core.selected.hints import Listing, example, spoken
from leap_core.task import Row, Task, fill
from leap_core.tools import answer_of
from leap_paper.chapters.selected.case import Case

SHOTS = {"choice": 8, "tool": 3}
SETFIT_ITERATIONS = 5  # pairs of each kind for every row


def manual(case: Case) -> dict[str, Any]:
    """The plain prompt. For a choice it lists every label."""
    task, meter = case.plan.task, case.setup.meter()
    hints = Listing(task, meter.cloud.fits)([Trace(row) for row in case.plan.splits.test], None)
    replies = meter.ask([hint.request for hint in hints])
    return _read(case, [reply.text for reply in replies]) | {"test_calls": meter.paid_calls}


def nearest(case: Case) -> dict[str, Any]:
    """The nearest solved rows, the very nearest last. It answers where a reply names no label."""
    plan, meter, embed = case.plan, case.setup.meter(), _embedder(case)
    task, rows = plan.task, plan.splits.test
    similarity = (
        embed([row.text for row in rows]) @ embed([row.text for row in plan.splits.training]).T
    )
    near = [
        [plan.splits.training[i] for i in own] for own in similarity.topk(SHOTS[task.kind]).indices
    ]
    requests = [
        Request(_with_examples(task, row, solved), task.reply_tokens)
        for row, solved in zip(rows, near, strict=True)
    ]
    replies = [reply.text for reply in meter.ask(requests)]
    spares = [own[0].answer for own in near] if task.labels else None
    return _read(case, replies, spares) | {"test_calls": meter.paid_calls}


def regression(case: Case) -> dict[str, Any]:
    """Logistic regression on the encoder's vectors, with each label's name as one more row."""
    embed, (texts, labels) = _embedder(case), _with_names(case)
    model = LogisticRegression(C=100, max_iter=300).fit(embed(texts).numpy(), labels)
    vectors = embed([row.text for row in case.plan.splits.test]).numpy()
    return case.scored(model.predict(vectors).tolist())


def setfit(case: Case) -> dict[str, Any]:
    """SetFit itself (Tunstall et al., 2022), which fine-tunes the same encoder on pairs of rows."""
    encoder, (texts, labels) = case.plan.encoder, _with_names(case)
    model = fitted_setfit(encoder, case.setup.place, texts, labels, SETFIT_ITERATIONS, case.seed)
    answers = model.predict([row.text for row in case.plan.splits.test], use_labels=False)
    return case.scored([str(answer) for answer in answers])


def fitted_setfit(
    encoder: str, device: torch.device, texts: list[str], labels: list[str], pairs: int, seed: int
) -> Any:
    """`pairs` of each kind for every row. One epoch, batches of 16 and a rate of 2e-5."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    model = SetFitModel.from_pretrained(
        str(model_folder(encoder)), head_params={"C": 100, "max_iter": 300}, device=str(device)
    )
    with TemporaryDirectory() as scratch:
        arguments = TrainingArguments(
            output_dir=scratch,
            num_iterations=pairs,
            seed=seed,
            save_strategy="no",
            report_to="none",
            show_progress_bar=False,
        )
        rows = Dataset.from_dict({"text": texts, "label": labels})
        trainer = Trainer(model=model, args=arguments, train_dataset=rows)
        with mixed_precision(device):
            trainer.train_embeddings(texts, labels)
        trainer.train_classifier(texts, labels)
    return model


def _with_names(case: Case) -> tuple[list[str], list[str]]:
    rows, labels = case.plan.splits.training, list(case.plan.task.labels)
    return [*(row.text for row in rows), *map(spoken, labels)], [
        row.answer for row in rows
    ] + labels


def _with_examples(task: Task, row: Row, solved: list[Row]) -> str:
    shown = "".join(example(task, each) for each in reversed(solved))
    if task.labels:
        return f"{shown}{fill(task.hint_template, row.fields)}\nLabel:"
    return shown + fill(task.manual_template, row.fields)


def _read(case: Case, replies: list[str], spares: list[str] | None = None) -> dict[str, Any]:
    """As the sandwich reads them. With a tool, its result on a reply's working is the answer."""
    task, rows = case.plan.task, case.plan.splits.test
    if task.labels:
        names = {spoken(label): label for label in task.labels}
        read = [read_choice(reply, names) for reply in replies]
        return case.scored([a or b for a, b in zip(read, spares or read, strict=True)])
    pairs = zip(rows, replies, strict=True)
    stated = [answer_of(task, f"Calculate({read_reply(task, *pair)})") for pair in pairs]
    controls = {
        name: case.scored(
            [
                answer_of(task, steps[step]) if (steps := working(reply)) else own
                for reply, own in zip(replies, stated, strict=True)
            ]
        )
        for name, step in (("whole_working", -1), ("first_step", 0))
    }
    return case.scored(stated) | {"controls": controls}


def _embedder(case: Case) -> Embedder:
    return _loaded(case.plan.encoder, case.setup.place)


@lru_cache(maxsize=1)
def _loaded(name: str, device: torch.device) -> Embedder:
    """Kept between jobs, with the vectors of the test rows that they share."""
    return Embedder(model_folder(name), device)

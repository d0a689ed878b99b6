"""The cloud-only and local-only baselines, on the same training and test rows as the sandwich."""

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

SHOTS = {"choice": 8, "tool": 3}  # examples in a few-shot prompt, by the kind of task
SETFIT_ITERATIONS = 5  # positive pairs, and as many negative ones, for every row


def manual(case: Case) -> dict[str, Any]:
    """Score the cloud with the plain prompt, which lists every label if the task has labels."""
    task = case.plan.task
    meter = case.setup.meter()
    hinter = Listing(task, meter.cloud.fits)
    hints = hinter([Trace(row) for row in case.plan.splits.test], None)
    replies = meter.ask([hint.request for hint in hints])
    scores = _score_replies(case, [reply.text for reply in replies])
    return scores | {"test_calls": meter.paid_calls}


def nearest(case: Case) -> dict[str, Any]:
    """Score the cloud with a few-shot prompt of each row's nearest labelled examples.

    Where a reply names no label, the answer is the label of the nearest example.
    """
    task = case.plan.task
    training_rows = case.plan.splits.training
    test_rows = case.plan.splits.test
    meter = case.setup.meter()
    embed = _embedder(case)
    test_vectors = embed([row.text for row in test_rows])
    training_vectors = embed([row.text for row in training_rows])
    similarity = test_vectors @ training_vectors.T
    nearest_indices = similarity.topk(SHOTS[task.kind]).indices
    neighbours = [[training_rows[i] for i in indices] for indices in nearest_indices]
    requests = [
        Request(_few_shot_prompt(task, row, examples), task.reply_tokens)
        for row, examples in zip(test_rows, neighbours, strict=True)
    ]
    replies = [reply.text for reply in meter.ask(requests)]
    fallbacks = [examples[0].answer for examples in neighbours] if task.labels else None
    return _score_replies(case, replies, fallbacks) | {"test_calls": meter.paid_calls}


def regression(case: Case) -> dict[str, Any]:
    """Score logistic regression on the embeddings, with each label's name as one more example."""
    embed = _embedder(case)
    texts, labels = _training_set_with_label_names(case)
    model = LogisticRegression(C=100, max_iter=300).fit(embed(texts).numpy(), labels)
    test_vectors = embed([row.text for row in case.plan.splits.test]).numpy()
    return case.scored(model.predict(test_vectors).tolist())


def setfit(case: Case) -> dict[str, Any]:
    """Score SetFit (Tunstall et al., 2022), which fine-tunes the same encoder on pairs of rows."""
    encoder = case.plan.encoder
    texts, labels = _training_set_with_label_names(case)
    model = fitted_setfit(encoder, case.setup.place, texts, labels, SETFIT_ITERATIONS, case.seed)
    answers = model.predict([row.text for row in case.plan.splits.test], use_labels=False)
    return case.scored([str(answer) for answer in answers])


def fitted_setfit(
    encoder: str, device: torch.device, texts: list[str], labels: list[str], pairs: int, seed: int
) -> Any:
    """Train a SetFit model on `pairs` positive and `pairs` negative pairs for every row.

    It trains for one epoch, with batches of 16 and a learning rate of 2e-5.
    """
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


def _training_set_with_label_names(case: Case) -> tuple[list[str], list[str]]:
    """Return the training texts and their labels, followed by each label's name as an example."""
    rows = case.plan.splits.training
    task_labels = list(case.plan.task.labels)
    texts = [row.text for row in rows] + [spoken(label) for label in task_labels]
    labels = [row.answer for row in rows] + task_labels
    return texts, labels


def _few_shot_prompt(task: Task, row: Row, neighbours: list[Row]) -> str:
    """Show the neighbours in reverse, so that the nearest comes last, next to the row."""
    examples = "".join(example(task, neighbour) for neighbour in reversed(neighbours))
    if task.labels:
        return f"{examples}{fill(task.hint_template, row.fields)}\nLabel:"
    return examples + fill(task.manual_template, row.fields)


def _score_replies(
    case: Case, replies: list[str], fallbacks: list[str] | None = None
) -> dict[str, Any]:
    """Parse the replies as the sandwich does, and score them.

    With a tool, two controls replace a reply's stated answer by the tool's result on the last or
    the first step of its working.
    """
    task = case.plan.task
    if task.labels:
        label_by_name = {spoken(label): label for label in task.labels}
        answers = [read_choice(reply, label_by_name) for reply in replies]
        if fallbacks:
            answers = [
                answer or fallback for answer, fallback in zip(answers, fallbacks, strict=True)
            ]
        return case.scored(answers)

    stated_answers = [
        answer_of(task, f"Calculate({read_reply(task, row, reply)})")
        for row, reply in zip(case.plan.splits.test, replies, strict=True)
    ]
    controls = {}
    for name, step_index in (("whole_working", -1), ("first_step", 0)):
        recalculated = []
        for reply, stated_answer in zip(replies, stated_answers, strict=True):
            steps = working(reply)
            recalculated.append(answer_of(task, steps[step_index]) if steps else stated_answer)
        controls[name] = case.scored(recalculated)
    return case.scored(stated_answers) | {"controls": controls}


def _embedder(case: Case) -> Embedder:
    return _cached_embedder(case.plan.encoder, case.setup.place)


@lru_cache(maxsize=1)
def _cached_embedder(name: str, device: torch.device) -> Embedder:
    """Keep the encoder between jobs, with its embeddings of the test rows that they share."""
    return Embedder(model_folder(name), device)

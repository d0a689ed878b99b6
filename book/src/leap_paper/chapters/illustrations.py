"""The method page's examples: a row through every stage, and a picture of each step."""

from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.patches import Circle
from torch import Tensor
from torch.nn.functional import one_hot

from leap_app.options import Options
from leap_app.tuning.plan import make_plan
from leap_app.tuning.prompts import field_names
from leap_core.sandwich import Opinion, Trace
from leap_core.selected.hints import KNOBS, Selector
from leap_core.selected.propagation import ClassPrior, Graph, Propagation
from leap_core.selected.reply_model import Replies, ReplyModel
from leap_core.selected.sizes import CALL_PRICE
from leap_core.solver import Settings, Solver
from leap_core.task import Row, Task, fill
from leap_paper.datasets.catalogue import DATASETS
from leap_paper.datasets.tickets import tickets
from leap_paper.records.record import Record
from leap_paper.report.plots import PALETTE

_WISH = torch.tensor([2.6, 1.3], dtype=torch.float64)  # where F is least
_CURVATURE = torch.tensor([0.12, 1.0], dtype=torch.float64)
_REACH = 0.7  # √ε


def stages_table(record: Record, example: int = 0) -> pd.DataFrame:
    """One of the data set's invented rows, as the record holds it before and after tuning."""
    task = Task(**record.settings["task"])
    row = DATASETS[record.settings["dataset"]].examples[example]

    def stages(trace: dict[str, Any]) -> dict[str, str]:
        return {
            "question": trace["question"],
            "hint": trace["hint"] or "–",
            "prompt": fill(task.cloud_template, {**row.fields, "hint": trace["hint"]}),
            "reply": trace["reply"] or "–",
            "adapter": trace["adapter"] or "(passes the reply on)",
            "answer": trace["answer"] or "–",
            "right answer": trace["truth"],
        }

    before, after = (stages(record.results[when][example]) for when in ("before", "after"))
    return pd.DataFrame(
        {"stage": stage, "before tuning": before[stage], "after tuning": after[stage]}
        for stage in before
    )


def selected_prompt(**turned: float) -> str:
    """What the selector sends for a generated ticket, given a shortlist of three labels.

    `turned` moves knobs from 0, by the first word that tells each from the others.
    """
    asked, *labelled = rows = tickets(120)
    task = make_plan(rows, "text", "topic", Options()).task
    field = field_names(["text"])["text"]
    labels = list(dict.fromkeys(row["topic"] for row in rows))[:3]
    examples = [
        [Row({field: row["text"]}, label) for row in labelled if row["topic"] == label]
        for label in labels
    ]
    x = [sum(step for word, step in turned.items() if word in knob) for knob in KNOBS]
    trace = Trace(
        Row({field: asked["text"]}), Opinion(None, 0, candidates=labels, examples=examples)
    )
    return Selector(task)([trace], np.array(x))[0].request.prompt


class _Plane:
    """y has two numbers, x stands still, and the lower solution φ is the origin."""

    radius = 1.0

    def begin_round(self, x: Tensor, generator: torch.Generator) -> None:
        pass

    def draw(self, generator: torch.Generator) -> None:
        pass

    def lower_solve(self, y0: Tensor, tilt: Tensor | None) -> Tensor:
        return torch.zeros_like(y0)

    def upper_gradient(self, batch: None, x: Tensor, y: Tensor) -> Tensor:
        return _CURVATURE * (y - _WISH)


def cuts_closing_in(shown: Sequence[int] = (1, 2, 8)) -> None:
    """The real solver's cuts and its y, after each of the rounds that are `shown`."""
    settings = Settings(
        directions=1, steps=200, tilt=1.0, tolerance=_REACH**2, penalty=8.0, train_x=False
    )
    problem: Any = _Plane()
    solver, path = Solver(problem, torch.zeros(1), _WISH, settings, seed=0), [_WISH]
    figure, axes = plt.subplots(1, len(shown), figsize=(8, 3.3))
    for axis, rounds in zip(axes, shown, strict=True):
        while solver.rounds < rounds:
            solver.run_round()
            path.append(solver.y)
        _draw_plane(axis, [cut.normal.numpy() for cut in solver.cuts], torch.stack(path).numpy())
        axis.set_title(f"after round {rounds}", size="medium")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    plt.show()


def _draw_plane(axis: Axes, normals: Sequence[np.ndarray], path: np.ndarray) -> None:
    across, up = (-1.3, 3.0), (-1.3, 2.3)
    grid = np.stack(np.meshgrid(np.linspace(*across, 60), np.linspace(*up, 60)), axis=-1)
    upper = np.sqrt((grid - _WISH.numpy()) ** 2 @ _CURVATURE.numpy())
    axis.contour(*grid.transpose(2, 0, 1), upper, levels=7, colors="0.75", linewidths=0.6)
    axis.add_patch(Circle((0, 0), _REACH, color=PALETTE[2], alpha=0.35, lw=0, label="allowed"))
    for number, normal in enumerate(normals):
        edge = _REACH * normal + np.outer([-9, 9], [-normal[1], normal[0]])
        beyond = np.vstack([edge, edge[::-1] + 9 * normal])
        axis.fill(*beyond.T, color=PALETTE[1], alpha=0.1, lw=0)
        axis.plot(*edge.T, color=PALETTE[1], lw=1.2, label=None if number else "cut")
    axis.plot(*path.T, "o-", color=PALETTE[0], ms=4, lw=1, label="path of y")
    axis.plot(*path[0], "k*", ms=11, label="least F")
    axis.plot(0, 0, "k+")
    axis.annotate("φ", (0, 0), (-12, -12), textcoords="offset points")
    axis.set(xlim=across, ylim=up, xticks=[], yticks=[], aspect="equal")


def propagation() -> None:
    """The shipped label propagation on two bands of points, from an edge that errs on a fifth."""
    generator = torch.Generator().manual_seed(0)
    count = 150  # points in each band
    angles = torch.linspace(0, torch.pi, count).repeat(2)
    sides = torch.tensor([1.0, -1.0]).repeat_interleave(count)
    points = torch.stack([angles.cos() - sides / 2, sides * (angles.sin() - 0.2)], dim=1)
    points += 0.05 * torch.randn(points.shape, generator=generator)
    examples = [count // 2, count + count // 2]
    points = torch.cat([points[examples], points])
    sides = torch.cat([sides[examples], sides])

    # Random Fourier features give a similarity that falls with distance, as an encoder's does.
    phases = points @ (3 * torch.randn(2, 64, generator=generator))
    graph = Graph(torch.cat([phases.cos(), phases.sin()], dim=1) / 8)
    logits = sides + 1.3 * torch.randn(len(points), generator=generator)
    edge_probs = torch.stack([logits, -logits], dim=1).softmax(dim=1)
    labels = torch.arange(2)
    class_prior = ClassPrior(torch.full([2], 0.5), strength=0.0)
    run = Propagation(graph, edge_probs, labels, labels, slice(2, None), class_prior)
    for _ in range(12):
        run.sweep(lambda run: run.logits)

    stages = {"The edge alone": edge_probs, "After propagation": run.beliefs}
    _, axes = plt.subplots(1, 2, sharey=True, figsize=(7, 2.6))
    for axis, (title, beliefs) in zip(axes, stages.items(), strict=True):
        axis.scatter(*points[2:].T, s=12, c=[PALETTE[i] for i in beliefs[2:].argmax(dim=1)])
        axis.scatter(*points[:2].T, s=160, marker="*", c=PALETTE[:2], edgecolors="black")
        axis.set(title=title, xticks=[], yticks=[])
    plt.show()


def posteriors() -> None:
    """What a reply makes of the probability of the label that it names."""
    _, axis = plt.subplots(figsize=(6, 3.2))
    for style, model, logprobs, replies in _simulated_clouds():
        evidence = model.evidence(logprobs) * one_hot(replies, logprobs.shape[1])
        before = logprobs.exp().gather(1, replies[:, None])
        after = (logprobs + evidence).softmax(dim=1).gather(1, replies[:, None])
        axis.plot(before, after, ".", **style)
    axis.set(xlabel="Probability of the cloud's answer before its reply", ylabel="After its reply")
    axis.legend(title="The cloud is", markerscale=3)
    plt.show()


def call_values() -> None:
    """The value of a call against the edge's confidence, and the price of a call."""
    _, axis = plt.subplots(figsize=(6, 3.2))
    for style, model, logprobs, _ in _simulated_clouds():
        values = model.call_values(logprobs, torch.ones(logprobs.shape[1]))
        axis.plot(logprobs.exp().amax(dim=1), values, ".", **style)
    axis.axhline(CALL_PRICE, color="black", linestyle="--")
    axis.set(xlabel="The edge's confidence", ylabel="Value of a call, V")
    axis.legend(title="The cloud is", markerscale=3)
    plt.show()


def _simulated_clouds() -> Iterator[tuple[dict[str, Any], ReplyModel, Tensor, Tensor]]:
    """For three clouds that err at random: plot style, the fitted model, log p and the replies."""
    generator = torch.Generator().manual_seed(0)
    truths = torch.arange(1000) % 4
    scores = 1.5 * one_hot(truths) + torch.randn(len(truths), 4, generator=generator)
    logprobs = (1.5 * scores).log_softmax(dim=1)
    for accuracy, colour in zip((0.95, 0.6, 0.25), PALETTE, strict=False):
        shifts = torch.tensor([accuracy, *[(1 - accuracy) / 3] * 3])
        replies = (truths + shifts.multinomial(len(truths), True, generator=generator)) % 4
        data = Replies.of(logprobs, replies, replies == truths, torch.ones(len(truths)))
        style = {"ms": 3, "color": colour, "label": f"right on {accuracy:.0%}"}
        yield style, ReplyModel.fit(data), logprobs, replies

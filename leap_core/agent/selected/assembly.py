"""The edge that suits a task."""

from collections.abc import Mapping
from pathlib import Path

import torch

from leap_core.agent.selected.edge import Edge
from leap_core.agent.selected.label_edge import LabelEdge
from leap_core.agent.selected.option_edge import OptionEdge
from leap_core.agent.selected.writing_edge import WritingEdge
from leap_core.models.embeddings import Embedder
from leap_core.models.language_model import LanguageModel
from leap_core.tasks.task import Task


def make_edge(
    task: Task, folders: Mapping[str, Path], device: torch.device, examples: bool
) -> Edge:
    """`folders` has the "encoder" and, where answers are written, the "edge" language model."""
    embed = Embedder(folders["encoder"], device)
    if task.kind != "choice":
        return WritingEdge(task, embed, examples, LanguageModel(folders["edge"], device))
    return (OptionEdge if task.option_fields else LabelEdge)(task, embed, examples)

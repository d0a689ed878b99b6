"""The edge that suits a task."""

from pathlib import Path

from leap_core.agent.selected.edge import Edge
from leap_core.agent.selected.label_edge import LabelEdge
from leap_core.agent.selected.option_edge import OptionEdge
from leap_core.agent.selected.writing_edge import WritingEdge
from leap_core.models.embeddings import Embedder
from leap_core.models.language_model import LanguageModel
from leap_core.tasks.task import Task


def make_edge(task: Task, embed: Embedder, examples: bool, writer: Path | None) -> Edge:
    """`writer` is the folder of the language model, which is needed where answers are written."""
    if writer:
        return WritingEdge(task, embed, examples, LanguageModel(writer, embed.device))
    return (OptionEdge if task.option_fields else LabelEdge)(task, embed, examples)

"""Compare a chat model in int8 and in float32, on prompts of Table 2.

python -m leap_paper.chapters.tools.engines [--model NAME] [--rows N]
"""

import time

import torch
import typer

from leap_core.cloud.chat_int8 import ROTATED_INT8
from leap_core.cloud.interface import Request
from leap_core.cloud.local import LocalCloud
from leap_core.cloud.meter import Meter
from leap_core.metrics import score
from leap_core.sandwich import Hinter
from leap_paper.chapters.tools.cloud import CLOUD
from leap_paper.chapters.tools.reading import called_answer
from leap_paper.chapters.tools.sets import NO_NOTE, PAPERS_NOTE, SETS, TASK


def main(model: str = CLOUD, rows: int = 8) -> None:
    """Print each precision's CPU time and correct answers, with no note and with Table 9's."""
    tool_set = SETS["float_arithmetic"]
    questions = tool_set.rows(0, rows, 0).tuning
    hinter = Hinter(TASK)
    for precision in (ROTATED_INT8, "float32"):
        meter = Meter(LocalCloud(model, torch.device("cpu"), precision))
        meter.ask([Request("Hello", max_tokens=1)])  # loads the model
        for note in (NO_NOTE, PAPERS_NOTE):
            requests = [hinter.noted(row, tool_set.notes[note]).request for row in questions]
            started = time.process_time()
            replies = meter.ask(requests)
            seconds = time.process_time() - started
            correct = 0.0
            for row, reply in zip(questions, replies, strict=True):
                answer = called_answer(reply.text) or tool_set.read(row.text, reply.text)
                correct += score(TASK, row, answer)
            tokens = sum(reply.reply_tokens for reply in replies)
            print(
                f"{precision}, {note}: {seconds:.1f} CPU seconds, {tokens} reply tokens, "
                f"{correct:.0f} of {rows} correct",
                flush=True,
            )


if __name__ == "__main__":
    typer.run(main)

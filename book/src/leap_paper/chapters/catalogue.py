"""The jobs behind every committed record, which `leap verify` draws from. A chapter is one line."""

from collections.abc import Callable

from leap_paper.chapters import cut_check, edge_sizes, ticket_case
from leap_paper.chapters.benchmark import experiment as benchmark
from leap_paper.chapters.decomposition import experiment as decomposition
from leap_paper.chapters.decomposition import step_size
from leap_paper.chapters.dialogue import experiment as dialogue
from leap_paper.chapters.dialogue import reply_table as dialogue_table
from leap_paper.chapters.reply_tables import gpt4, learning, rank
from leap_paper.chapters.routing import experiment as routing
from leap_paper.chapters.routing import recorded as recorded_routing
from leap_paper.chapters.selected import experiment as selected
from leap_paper.chapters.smoothness import experiment as smoothness
from leap_paper.chapters.speed import export_accuracy, export_speed, suite
from leap_paper.chapters.tools import studies as tools
from leap_paper.chapters.understanding import experiment as understanding
from leap_paper.chapters.zocp import against_printed, black_box, momentum, real_hints, smooth
from leap_paper.harness import grid
from leap_paper.harness.setup import Setup
from leap_paper.records.job import Job

CHAPTERS: dict[str, Callable[[Setup], list[Job]]] = {
    "tools": lambda setup: tools.jobs(device=setup.device),
    "selected": selected.book_jobs,
    "strong": benchmark.jobs,
    "understanding": lambda setup: understanding.jobs(device=setup.device),
    "edge sizes": edge_sizes.jobs,
    "gpt4": gpt4.jobs,
    "learning": lambda setup: [learning.job(setup)],
    "proofs/rank": rank.jobs,
    "dialogue": lambda setup: [dialogue_table.job(setup), *dialogue.jobs(setup)],
    "decomposition": lambda setup: [*decomposition.jobs(setup), *step_size.jobs(setup)],
    "routing": lambda setup: [
        *recorded_routing.jobs(setup),
        *routing.jobs(setup),
        routing.latency_job(setup),
    ],
    "speed": suite.book_jobs,
    "export": lambda setup: [*export_accuracy.jobs(setup.scale), export_speed.job(setup.scale)],
    # The runs that the pages on speed and on the method take apart.
    "sst2": lambda setup: [
        run.job()
        for run in grid.plan("nlu", "sst2", "hint-only,sandwich", seeds=0, device=setup.device)
    ],
    "method": lambda setup: cut_check.jobs(setup.scale),
    "tickets": lambda setup: ticket_case.jobs(setup.scale),
    "proofs/index": lambda setup: smoothness.jobs(setup.scale),
    "proofs/theorems": lambda setup: [real_hints.job()],
    "zocp": lambda setup: [
        *black_box.jobs(setup.scale),
        *against_printed.jobs(setup.scale),
        *smooth.jobs(setup.scale),
        *momentum.jobs(setup.scale),
    ],
}


def book_jobs(device: str = "auto") -> list[Job]:
    jobs = [job for chapter in CHAPTERS.values() for job in chapter(Setup(device=device))]
    return list({(job.experiment, job.name): job for job in jobs}.values())

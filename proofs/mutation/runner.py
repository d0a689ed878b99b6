"""Run the checks on a mutant, in a forked process, until one of them changes its verdict."""

import ast
import inspect
import multiprocessing
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from proofs.mutation.mutants import TARGETS, Mutant, blocks, transplant
from proofs.parameters import Parameters
from proofs.suite import CHAPTERS, name_of, run_check

T = TypeVar("T")

CHECKS = {name_of(check): check for checks in CHAPTERS.values() for check in checks}
_CPU_SECONDS = 60  # for one check on one mutant; the slowest needs about 4


@dataclass(frozen=True)
class Baseline:
    """What one check does on the sound code."""

    check: str
    verdict: str
    seconds: float
    statements: frozenset[tuple[str, int]]  # the module and first line of each one that it runs

    def covers(self, mutant: Mutant) -> bool:
        lines = {line for module, line in self.statements if module == mutant.module.__name__}
        return bool(lines & mutant.lines if mutant.lines else lines)


def in_fork(function: Callable[..., T], *arguments: Any) -> T:
    """Call `function` in a copy of this process, so that what it changes does not last."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=lambda: sender.send(function(*arguments)))
    process.start()
    sender.close()  # so that `recv` raises if the copy dies, and does not wait for ever
    try:
        return receiver.recv()
    finally:
        process.join()


def warm_up() -> None:
    """Do once the slow imports that torch and SymPy put off, or every fork would repeat them."""
    torch.set_num_threads(1)
    for name in ("loop.shipped.tolerance_loosens_the_cuts", "curved.checks.constants"):
        run_check(CHECKS[name], Parameters())


def measure_baselines(names: list[str]) -> list[Baseline]:
    """Run the named checks on the sound code, and return them fastest first. Call it in a fork.

    The code is transplanted as a mutant's is, so this also shows that transplanting breaks nothing.
    """
    statements: set[tuple[str, int]] = set()
    for module in TARGETS:
        tree = ast.parse(inspect.getsource(module))
        for block in list(blocks(tree)):
            traced: list[ast.stmt] = []
            for statement in block:
                traced += ast.parse(f"_ran.add({module.__name__, statement.lineno})").body
                traced.append(statement)
            block[:] = traced
        transplant(module, tree, _ran=statements)

    baselines = []
    for name in names:
        statements.clear()
        started = time.process_time()
        finding = run_check(CHECKS[name], Parameters())  # new, so that it shares no cached runs
        if finding.is_our_error:
            raise RuntimeError(f"The check {name} fails without any mutation.")
        seconds = time.process_time() - started
        baselines.append(Baseline(name, finding.verdict, seconds, frozenset(statements)))
    return sorted(baselines, key=lambda baseline: baseline.seconds)


def try_mutant(mutant: Mutant, baselines: list[Baseline]) -> tuple[str, str | None]:
    """Return the outcome, and the check that caught the mutant. Call it in a fork.

    The outcome is "verdict" if a verdict changed, "error" if a check raised or did not end, and
    otherwise "survived".
    """
    signal.signal(signal.SIGVTALRM, _time_out)
    transplant(mutant.module, mutant.source)
    run = Parameters()
    for baseline in baselines:
        if not baseline.covers(mutant):
            continue
        check = CHECKS[baseline.check]
        signal.setitimer(signal.ITIMER_VIRTUAL, _CPU_SECONDS)
        try:
            finding = check(run) if inspect.signature(check).parameters else check()
        except Exception:
            return "error", baseline.check
        if finding.verdict != baseline.verdict or finding.is_our_error:
            return "verdict", baseline.check
    return "survived", None


def _time_out(*_: object) -> None:
    raise TimeoutError

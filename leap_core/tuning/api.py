"""`tune`: from labelled rows to a folder that `load` opens."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from leap_core.cloud.ledger import Ledger
from leap_core.models.loading import resolve_device
from leap_core.tuning import folder as layout
from leap_core.tuning import written
from leap_core.tuning.defaults import DEFAULT_BUDGET
from leap_core.tuning.plan import Plan, Table, make_plan
from leap_core.tuning.tuned import Tuned, load


def tune(
    data: Table,
    inputs: str | Sequence[str],
    label: str,
    out: str | os.PathLike[str],
    *,
    template: str | None = None,
    cloud: str | None = None,
    base_url: str | None = None,
    edge: str | None = None,
    budget: int = DEFAULT_BUDGET,
    ledger: str | os.PathLike[str] | None = None,
    seed: int = 0,
    test: Table | None = None,
    device: str = "auto",
) -> Tuned:
    """Tune a sandwich, compare it with four rivals on held-out rows, and save it in `out`.

    `data` and `test` are files, DataFrames or lists of mappings. The other arguments are the flags
    of `leap tune`. The same call resumes a stopped run, and a larger `budget` continues one.
    """
    plan = make_plan(data, inputs, label, template, cloud, base_url, edge, budget, seed, test)
    return carry_out(plan, Path(out), ledger, device)


def carry_out(plan: Plan, out: Path, ledger: str | os.PathLike[str] | None, device: str) -> Tuned:
    layout.check_folder(out, plan)
    with layout.writing_to(out):
        layout.check_folder(out, plan)  # another run may have finished in between
        try:
            if not layout.is_finished(out, plan):
                written.tune_and_save(plan, out, Ledger(ledger), resolve_device(device))
        finally:
            shutil.rmtree(out / layout.SCRATCH, ignore_errors=True)
    return load(out, base_url=plan.base_url, ledger=ledger, device=device)

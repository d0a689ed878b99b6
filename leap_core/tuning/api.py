"""`tune`: from labelled rows to a folder that `load` opens."""

import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from leap_core.cloud.ledger import Ledger
from leap_core.models.loading import model_folder, resolve_device
from leap_core.models.tokens import Tokens
from leap_core.tuning import folder as layout
from leap_core.tuning import selected, written
from leap_core.tuning.defaults import DEFAULT_BUDGET
from leap_core.tuning.label_warnings import RENAME, some
from leap_core.tuning.options import Options
from leap_core.tuning.plan import Plan, Table, make_plan
from leap_core.tuning.progress import say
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
    hints: str | None = None,
    kind: str | None = None,
    metric: str | None = None,
    encoder: str | None = None,
    tool: str | None = None,
    examples: bool = True,
    concurrency: int | None = None,
    reply_tokens: int | None = None,
    extra_body: Mapping[str, Any] | None = None,
) -> Tuned:
    """Tune a sandwich, compare it with four rivals on held-out rows, and save it in `out`.

    `data` and `test` are files, DataFrames or lists of mappings. The other arguments are the flags
    of `leap tune`. Prompts hold solved training rows unless `examples` is false.

    The same call resumes a stopped run, and a larger `budget` continues one.
    """
    options = Options(
        template, cloud, base_url, edge, budget, seed, hints, kind, metric, encoder, tool, examples,
        concurrency, reply_tokens, extra_body,
    )  # fmt: skip
    plan = make_plan(data, inputs, label, options, test, layout.earlier_run(Path(out)))
    return carry_out(plan, Path(out), ledger, device)


def carry_out(plan: Plan, out: Path, ledger: str | os.PathLike[str] | None, device: str) -> Tuned:
    layout.check_folder(out, plan)
    with layout.writing_to(out):
        layout.check_folder(out, plan)  # another run may have finished in between
        try:
            if not layout.is_finished(out, plan):
                place = resolve_device(device)
                warn(plan)
                form = selected if plan.hints == "selected" else written
                form.tune_and_save(plan, out, Ledger(ledger), place)
        finally:
            shutil.rmtree(out / layout.SCRATCH, ignore_errors=True)
    concurrency = plan.options.concurrency
    return load(out, base_url=plan.base_url, ledger=ledger, device=device, concurrency=concurrency)


def warn(plan: Plan, for_codes: str = RENAME) -> None:
    """Before any call. `for_codes` is the way on where labels are no words."""
    found = [each.replace(RENAME, for_codes) for each in plan.warnings]
    writers = {plan.settings.get("edge"), None if plan.base_url else plan.cloud}
    for name in sorted(filter(None, writers)):
        tokens = Tokens(model_folder(name))
        if unspelt := [each for each in plan.label_counts if tokens.unknown(tokens.target(each))]:
            found.append(
                f"{name} cannot spell {len(unspelt)} of the labels, such as {some(unspelt)}. "
                "Rename them, or choose a model that knows their characters."
            )
    for warning in found:
        say(f"Warning: {warning}")

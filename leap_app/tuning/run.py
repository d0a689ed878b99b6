"""`tune`: from labelled rows to a folder that `load` opens."""

import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from leap_app.defaults import DEFAULT_BUDGET
from leap_app.endpoint.connect import connect_for_tuning
from leap_app.files import Table
from leap_app.options import Options
from leap_app.progress import say
from leap_app.serving.shares import set_aside_outdated_calibration
from leap_app.serving.tuned import Tuned, load
from leap_app.storage import layout, migrate
from leap_app.storage.answers import replace_answers
from leap_app.storage.folder import commit_folder, writing_to
from leap_app.tuning import fit_selected, fit_written
from leap_app.tuning.label_file import Labels
from leap_app.tuning.label_warnings import RENAME_ADVICE, quote_first
from leap_app.tuning.plan import Plan, make_plan
from leap_app.tuning.resume import check_folder, earlier_run, is_finished
from leap_app.tuning.update import updated
from leap_core.cloud.function import CloudFunction
from leap_core.cloud.ledger import Ledger
from leap_core.cloud.meter import Meter
from leap_core.errors import InputError
from leap_core.models.devices import resolve_device
from leap_core.models.loading import model_folder
from leap_core.models.tokens import Tokens


def tune(
    data: Table,
    inputs: str | Sequence[str],
    label: str | None,
    out: str | os.PathLike[str],
    *,
    unlabelled: Table | None = None,
    labels: Labels | None = None,
    template: str | None = None,
    cloud: str | CloudFunction | None = None,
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
    of `leap tune`. Prompts hold solved training rows unless `examples` is false. `cloud` may be
    a function from a prompt to its reply, or a `FunctionCloud`.

    `unlabelled` is a pile of unsolved rows, which rows with an empty label join. `labels` is a
    file, a list of names, or a mapping from names to descriptions. With it `label` may be None, and
    all of `data` is then the pile.

    The same call resumes a stopped run, and a larger `budget` continues one. With rows added or
    corrected, it updates the folder.
    """
    options = Options.among(locals())
    earlier = earlier_run(Path(out))
    _check_same_function(Path(out), earlier, options)
    plan = make_plan(data, inputs, label, options, test, earlier, True, unlabelled, labels)
    return carry_out(plan, Path(out), ledger, device)


def carry_out(plan: Plan, out: Path, ledger: str | os.PathLike[str] | None, device: str) -> Tuned:
    check_folder(out, plan)
    with writing_to(out):
        check_folder(out, plan)  # another run may have finished in between
        try:
            if not is_finished(out, plan):
                place = resolve_device(device)
                warn(plan)
                if not updated(plan, out, place):
                    tune_and_save(plan, out, Ledger(ledger), place)
        finally:
            shutil.rmtree(out / layout.SCRATCH, ignore_errors=True)
    return load(
        out,
        cloud=plan.options.cloud_function,
        base_url=plan.options.base_url,
        ledger=ledger,
        device=device,
        concurrency=plan.options.concurrency,
        extra_body=plan.options.transport_fields,
    )


def _check_same_function(out: Path, earlier: Mapping[str, Any] | None, options: Options) -> None:
    """Refuse to continue one function's folder with what may be another function."""
    settings = earlier["settings"] if earlier else {}
    function = options.cloud_function
    if function and settings.get("function") and settings["cloud"] != function.name:
        raise InputError(
            f"{out} was tuned with the cloud function named {settings['cloud']!r}. If this one "
            f"answers the same, pass cloud=FunctionCloud(function, name={settings['cloud']!r}). "
            "If not, choose another folder."
        )


def tune_and_save(plan: Plan, out: Path, ledger: Ledger, device: torch.device) -> Meter:
    shutil.rmtree(out / layout.SCRATCH, ignore_errors=True)
    earlier, options = earlier_run(out) or {}, plan.options
    if earlier and migrate.has_earlier_plan(earlier):
        say(
            f"An earlier release began {out}, so it is tuned from the start with today's method. "
            "Replies to prompts that recur come from the ledger."
        )
    cloud = connect_for_tuning(plan, device, earlier.get("cloud_precision"))
    meter = Meter(cloud, ledger, options.budget, earlier.get("served_model"))
    form = fit_selected if plan.hints == "selected" else fit_written
    manifest = form.tune(plan, meter, device, out)
    manifest |= replace_answers(out, earlier, manifest)
    commit_folder(out, manifest)
    set_aside_outdated_calibration(out)
    if not manifest["report"]["out_of_budget"]:
        (out / layout.CHECKPOINT).unlink(missing_ok=True)
    return meter


def warn(plan: Plan, for_codes: str = RENAME_ADVICE) -> None:
    """Before any call. `for_codes` is the way on where labels are no words."""
    found = [each.replace(RENAME_ADVICE, for_codes) for each in plan.warnings]
    writers = {plan.settings.get("edge")}
    if plan.options.has_local_cloud and plan.makes_calls:
        writers.add(plan.cloud)
    for name in sorted(filter(None, writers)):
        tokens = Tokens(model_folder(name))
        if unspelt := [each for each in plan.label_counts if tokens.unknown(tokens.target(each))]:
            found.append(
                f"{name} cannot spell {len(unspelt)} of the labels, such as "
                f"{quote_first(unspelt)}. Rename them, or choose a model that knows their "
                "characters."
            )
    for warning in found:
        say(f"Warning: {warning}")
    function = plan.options.cloud_function
    if function and not function.is_named:
        say(f"To reuse this run's replies in another, give the cloud as {function!r}.")

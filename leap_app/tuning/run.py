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
from leap_app.review.answer_table import write_answer_table
from leap_app.review.filled import read_review
from leap_app.review.sheet import write_sheet
from leap_app.serving.shares import set_aside_outdated_calibration
from leap_app.serving.tuned import Tuned, load
from leap_app.storage import layout, migrate
from leap_app.storage.answers import replace_answers
from leap_app.storage.folder import commit_folder, writing_to
from leap_app.tuning import fit_selected, fit_written
from leap_app.tuning.label_file import Labels
from leap_app.tuning.label_warnings import RENAME_ADVICE, quote_first
from leap_app.tuning.plan import Plan, make_plan
from leap_app.tuning.pool import PoolTables
from leap_app.tuning.resume import (
    check_folder,
    earlier_run,
    has_no_cloud,
    is_finished,
    missing_pool_rows,
)
from leap_app.tuning.update import can_update, update_folder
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
    unlabelled: PoolTables | None = None,
    labels: Labels | None = None,
    replies: str | None = None,
    keep: str | Sequence[str] = (),
    format: str = "jsonl",
    review: Table | None = None,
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
    """Tune a sandwich, compare it with baselines on held-out rows, and save it in `out`.

    The same call resumes a stopped run, and a larger `budget` continues one. With rows added or
    corrected, it updates the folder. The arguments not listed here are the flags of `leap tune`.

    Args:
        data: the labelled rows, as a file, a DataFrame or a list of mappings. Rows with an empty
            label join the unlabelled pool.
        inputs: the input column, or several.
        label: the label column. With `labels` it may be None, and all of `data` is then the pool.
        out: the folder to write.
        unlabelled: a pool of rows to answer and to learn from. A list of paths, of data frames or
            of lists is joined in order, as when a new pool extends a tuned folder.
        labels: the labels' names, as a file, a list, or a mapping from names to descriptions.
        replies: a column with an LLM's earlier answers, which are used as replies at no call.
        review: a filled-in review sheet from outside `out`. Those in it are always read.
        cloud: a model's name, a function from a prompt to its reply, or a `FunctionCloud`.
        test: the test set. By default a fifth of `data`, if that has 500 rows or more.
        examples: whether hints may show labelled examples, and the folder may store their text.
            Tuning asks the cloud about labelled rows in either case.

    Returns:
        The tuned folder, as `load` opens it.
    """
    options = Options.among(locals())
    earlier = earlier_run(Path(out))
    _check_same_function(Path(out), earlier, options)
    plan = make_plan(
        data,
        inputs,
        label,
        options,
        test,
        earlier,
        unlabelled=unlabelled,
        labels=labels,
        replies=replies,
        review=read_review(Path(out), review),
    )
    return carry_out(plan, Path(out), ledger, device)


def carry_out(plan: Plan, out: Path, ledger: str | os.PathLike[str] | None, device: str) -> Tuned:
    """Do whatever `plan` still needs in the folder `out`, which may be nothing, and load it."""
    check_folder(out, plan)  # before the lock, which would create a file there
    with writing_to(out):
        check_folder(out, plan)  # another run may have finished in between
        try:
            needs_tuning = not is_finished(out, plan)
            if needs_tuning:
                torch_device = resolve_device(device)
                warn(plan)
                if can_update(plan, out):
                    update_folder(plan, out, torch_device)
                else:
                    tune_and_save(plan, out, Ledger(ledger), torch_device)
            else:
                for warning in plan.review.warnings:
                    say(f"Warning: {warning}")
            write_answer_table(out, plan, answers_are_new=needs_tuning)
            write_sheet(out, plan)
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
    settings = earlier["settings"] if earlier and not has_no_cloud(earlier) else {}
    function = options.cloud_function
    if function and settings.get("function") and settings["cloud"] != function.name:
        raise InputError(
            f"{out} was tuned with the cloud function named {settings['cloud']!r}. If this one "
            f"answers the same, pass cloud=FunctionCloud(function, name={settings['cloud']!r}). "
            "If not, choose another folder."
        )


def tune_and_save(plan: Plan, out: Path, ledger: Ledger, device: torch.device) -> Meter:
    """Run a whole tuning and commit it to `out`. The meter that is returned has its usage."""
    shutil.rmtree(out / layout.SCRATCH, ignore_errors=True)  # left by a run that was killed
    earlier = earlier_run(out) or {}
    if earlier and migrate.has_earlier_plan(earlier):
        say(
            f"An earlier release began {out}, so it is tuned from the start with today's method. "
            "Replies to prompts that recur come from the ledger."
        )
    if missing_rows := missing_pool_rows(earlier, plan):
        say(
            f"Warning: {missing_rows:,} rows of the earlier pool are not given this time, so the "
            "edge no longer learns from them."
        )
    cloud = connect_for_tuning(plan, device, earlier.get("cloud_precision"))
    meter = Meter(cloud, ledger, plan.options.budget, earlier.get("served_model"))
    fit = fit_selected.tune if plan.hints == "selected" else fit_written.tune
    manifest = fit(plan, meter, device, out)
    if not plan.makes_calls:  # no local cloud was loaded, but the folder may still route to it
        manifest["cloud_precision"] = earlier.get("cloud_precision")
    manifest |= replace_answers(out, earlier, manifest)
    commit_folder(out, manifest)
    set_aside_outdated_calibration(out)
    if not manifest["report"]["out_of_budget"]:  # or a larger budget could go on from it
        (out / layout.CHECKPOINT).unlink(missing_ok=True)
    return meter


def warn(plan: Plan, advice_for_codes: str = RENAME_ADVICE) -> None:
    """Print what the user should know before any call is paid for.

    `advice_for_codes` says what to do about labels that are codes, such as 0 and 1, and not words.
    """
    warnings = [warning.replace(RENAME_ADVICE, advice_for_codes) for warning in plan.warnings]
    for warning in warnings + _spelling_warnings(plan):
        say(f"Warning: {warning}")
    function = plan.options.cloud_function
    if function and not function.is_named:
        say(f"To reuse this run's replies in another, give the cloud as {function!r}.")


def _spelling_warnings(plan: Plan) -> list[str]:
    """A warning for each local language model whose tokeniser lacks a character of some label."""
    models = set()
    if "edge" in plan.settings:
        models.add(plan.edge)
    if plan.options.has_local_cloud and plan.makes_calls:
        models.add(plan.cloud)
    warnings = []
    for name in sorted(models):
        tokens = Tokens(model_folder(name))
        unspellable = [label for label in plan.label_counts if tokens.unknown(tokens.target(label))]
        if unspellable:
            warnings.append(
                f"{name} cannot spell {len(unspellable)} of the labels, such as "
                f"{quote_first(unspellable)}. Rename them, or choose a model that knows their "
                "characters."
            )
    return warnings

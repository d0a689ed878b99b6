"""Saving and restoring a `Trainer` of written hints between two rounds, in one safetensors file.

Each round seeds its own random generators, so the later rounds depend on this state alone, and a
resumed run ends exactly as an unbroken one. The tensors are the solver's: x (the hint writer's
LoRA), y (the adapter's weights), phi (the lower problem's solution) and each cut's normal. All
else is JSON in the file's metadata, which `read_checkpoint_header` reads.
"""

import hashlib
import json
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from safetensors.torch import save_file
from torch import Tensor

from leap_app.storage import layout
from leap_app.storage.documents import damage_error, parse_entry, with_checksum
from leap_app.storage.folder import finish_file, read_checkpoint_header, scratch_folder
from leap_app.storage.weights import load_tensors
from leap_core.solver import Cut, Solver
from leap_core.training import Point, Trainer
from leap_core.written.adapter import LanguageAdapter
from leap_core.written.blend import Blend
from leap_core.written.fit import blended
from leap_core.written.hints import HintWriter

_OPTIMIZER_PREFIX = "moment."  # of the names of the tensors in the state of x's optimiser


def save_checkpoint(folder: Path, trainer: Trainer, header: dict[str, Any]) -> None:
    """Replace the folder's checkpoint atomically. `header` comes from `describe_run`."""
    solver = trainer.solver
    meter = trainer.sandwich.meter
    assert meter and isinstance(trainer.best.adapter, LanguageAdapter)
    tensors, stored_as = _tensors_to_save(trainer)
    header = header | {
        "served_model": meter.served_model,
        "stored_as": stored_as,
        "tensors": _checksums(tensors),
        "solver": {
            "rounds": solver.rounds,
            "steps": solver.steps,
            "cuts": [[cut.multiplier, cut.idle_rounds] for cut in solver.cuts],
        },
        "trainer": {
            "curve": trainer.curve,
            "best_round": trainer.best_round,
            "best_scores": trainer.best_scores,
            "blend": trainer.best.adapter.blend,
        },
        "meter": {"asked": sorted(meter.asked), "usage": meter.usage},
    }
    partial = scratch_folder(folder) / layout.CHECKPOINT
    save_file(tensors, partial, {"leap": json.dumps(with_checksum(header))})
    finish_file(partial)
    partial.replace(folder / layout.CHECKPOINT)


def restore_checkpoint(folder: Path, trainer: Trainer) -> None:
    """Put a new `trainer` into the state of the folder's checkpoint, after verifying that."""
    path = folder / layout.CHECKPOINT
    header = read_checkpoint_header(folder)
    tensors = load_tensors(path)
    if header.get("tensors") != _checksums(tensors):
        raise damage_error(path, "its weights differ from their checksums")
    try:
        _restore_optimizer(trainer.solver, tensors)
        tensors = {name: tensor.to(trainer.solver.x.device) for name, tensor in tensors.items()}
        tensors |= {name: tensors[saved_name] for name, saved_name in header["stored_as"].items()}
        _restore_solver(trainer.solver, header["solver"], tensors)
        _restore_trainer(trainer, header, tensors, path)
    except (LookupError, TypeError) as error:
        raise damage_error(path, f"it lacks a part ({error})") from error


def _tensors_to_save(trainer: Trainer) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Return the tensors by name, and the name under which each of phi, y and best_y is among them.

    Those three are as large as the adapter and often the same tensor, which is then saved once.
    """
    solver = trainer.solver
    writer = trainer.sandwich.hinter
    assert isinstance(writer, HintWriter)
    best_x, best_y = trainer.best.weights
    tensors = {"x": solver.x, "best_x": best_x, "lora_a": writer.lora.a}
    for number, cut in enumerate(solver.cuts):
        tensors[f"normal{number}"] = cut.normal
    for name, tensor in solver.x_optimizer.state.get(solver.x, {}).items():
        tensors[_OPTIMIZER_PREFIX + name] = tensor

    stored_as = {}
    for name, tensor in {"phi": solver.phi, "y": solver.y, "best_y": best_y}.items():
        aliases = [saved_name for saved_name, saved in tensors.items() if saved is tensor]
        stored_as[name] = aliases[0] if aliases else name
        tensors[stored_as[name]] = tensor
    return tensors, stored_as


def _restore_optimizer(solver: Solver, tensors: dict[str, Tensor]) -> None:
    """Restore the state of x's optimiser, which has none before its first step."""
    state = {
        name.removeprefix(_OPTIMIZER_PREFIX): tensor
        for name, tensor in tensors.items()
        if name.startswith(_OPTIMIZER_PREFIX)
    }
    if state:
        # x is the optimiser's only parameter, so its index is 0.
        solver.x_optimizer.load_state_dict(solver.x_optimizer.state_dict() | {"state": {0: state}})


def _restore_solver(solver: Solver, saved: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """Restore the iterates, the counters and the cuts."""
    solver.x.copy_(tensors["x"])  # in place, because the optimiser holds this tensor
    solver.y = tensors["y"]
    solver.phi = tensors["phi"]
    solver.rounds = saved["rounds"]
    solver.steps = saved["steps"]
    solver.cuts = [
        Cut(tensors[f"normal{number}"], multiplier, idle_rounds)
        for number, (multiplier, idle_rounds) in enumerate(saved["cuts"])
    ]


def _restore_trainer(
    trainer: Trainer, header: dict[str, Any], tensors: dict[str, Tensor], path: Path
) -> None:
    """Restore the LoRA's fixed A, the learning curve, the best round, and the calls so far."""
    writer = trainer.sandwich.hinter
    meter = trainer.sandwich.meter
    assert isinstance(writer, HintWriter) and meter
    writer.lora.a = tensors["lora_a"]

    saved = header["trainer"]
    trainer.curve = parse_entry(list[Point], saved, "curve", path)
    trainer.best_round = saved["best_round"]
    trainer.best_scores = saved["best_scores"]
    best = replace(trainer.sandwich, x=tensors["best_x"], y=tensors["best_y"])
    trainer.best = blended(best, parse_entry(Blend, saved, "blend", path))
    trainer.problem.radius = trainer.curve[-1].radius

    meter.asked = set(header["meter"]["asked"])
    meter.usage = Counter(header["meter"]["usage"])


def _checksums(tensors: dict[str, Tensor]) -> dict[str, str]:
    """The SHA-256 of each tensor's bytes."""
    return {
        name: hashlib.sha256(tensor.cpu().contiguous().numpy().data).hexdigest()
        for name, tensor in tensors.items()
    }

"""A trainer's state between two rounds, in one safetensors file.

Every round draws from streams of its own, so this state is all that the later rounds depend on.
"""

import hashlib
import json
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file
from torch import Tensor

from leap_app.storage.folder import (
    CHECKPOINT,
    SCRATCH,
    damaged,
    parsed,
    read_checkpoint_header,
    sealed,
)
from leap_core.solver import Cut
from leap_core.storage import flush_to_disk
from leap_core.training import Point, Trainer
from leap_core.written.adapter import LanguageAdapter
from leap_core.written.blend import Blend
from leap_core.written.fit import blended
from leap_core.written.hints import HintWriter

_MOMENT = "moment."


def save_checkpoint(folder: Path, trainer: Trainer, header: dict[str, Any]) -> None:
    solver, writer, meter = trainer.solver, trainer.sandwich.hinter, trainer.sandwich.meter
    assert isinstance(writer, HintWriter) and meter
    assert isinstance(trainer.best.adapter, LanguageAdapter)
    best_x, best_y = trainer.best.weights
    tensors = {"x": solver.x, "best_x": best_x, "lora_a": writer.lora.a}
    tensors |= {f"normal{i}": cut.normal for i, cut in enumerate(solver.cuts)}
    tensors |= {_MOMENT + k: v for k, v in solver.x_optimizer.state.get(solver.x, {}).items()}
    # These three are often one and the same tensor, and each is as large as the adapter.
    stored_as: dict[str, str] = {}
    for name, tensor in {"phi": solver.phi, "y": solver.y, "best_y": best_y}.items():
        stored_as[name] = next((key for key, kept in tensors.items() if kept is tensor), name)
        tensors.setdefault(stored_as[name], tensor)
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
    partial = folder / SCRATCH / CHECKPOINT
    partial.parent.mkdir(exist_ok=True)
    save_file(tensors, partial, {"leap": json.dumps(sealed(header))})
    flush_to_disk(partial)
    partial.replace(folder / CHECKPOINT)


def restore_checkpoint(folder: Path, trainer: Trainer) -> None:
    header, path = read_checkpoint_header(folder), folder / CHECKPOINT
    # Copied, because rounding depends on how a tensor is aligned in memory.
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    if header.get("tensors") != _checksums(tensors):
        raise damaged(path, "its weights differ from their checksums")
    try:
        _restore(header, tensors, trainer, path)
    except (LookupError, TypeError) as error:
        raise damaged(path, f"it lacks a part ({error})") from error


def _restore(
    header: dict[str, Any], tensors: dict[str, Tensor], trainer: Trainer, path: Path
) -> None:
    solver, writer, meter = trainer.solver, trainer.sandwich.hinter, trainer.sandwich.meter
    assert isinstance(writer, HintWriter) and meter
    moments = {k.removeprefix(_MOMENT): v for k, v in tensors.items() if k.startswith(_MOMENT)}
    tensors = {name: tensor.to(solver.x.device) for name, tensor in tensors.items()}
    tensors |= {name: tensors[key] for name, key in header["stored_as"].items()}

    writer.lora.a = tensors["lora_a"]
    solver.x.copy_(tensors["x"])
    solver.y, solver.phi = tensors["y"], tensors["phi"]
    solver.rounds, solver.steps = header["solver"]["rounds"], header["solver"]["steps"]
    solver.cuts = [
        Cut(tensors[f"normal{i}"], *cut) for i, cut in enumerate(header["solver"]["cuts"])
    ]
    if moments:
        solver.x_optimizer.load_state_dict(
            solver.x_optimizer.state_dict() | {"state": {0: moments}}
        )
    trainer.curve = parsed(list[Point], header["trainer"], "curve", path)
    trainer.best_round = header["trainer"]["best_round"]
    trainer.best_scores = header["trainer"]["best_scores"]
    best = replace(trainer.sandwich, x=tensors["best_x"], y=tensors["best_y"])
    trainer.best = blended(best, parsed(Blend, header["trainer"], "blend", path))
    trainer.problem.radius = trainer.curve[-1].radius
    meter.asked, meter.usage = set(header["meter"]["asked"]), Counter(header["meter"]["usage"])


def _checksums(tensors: dict[str, Tensor]) -> dict[str, str]:
    return {
        name: hashlib.sha256(tensor.cpu().contiguous().numpy().data).hexdigest()
        for name, tensor in tensors.items()
    }

from dataclasses import replace

import torch
from sandwiches import SMALL, SPLITS, build

from leap_app.storage.checkpoint import restore_checkpoint, save_checkpoint
from leap_app.storage.layout import FORMAT_VERSION
from leap_core.training import Trainer

HEADER = {"format_version": FORMAT_VERSION, "settings": {}, "budget": 0, "revisions": {}}


def test_a_checkpoint_with_two_cuts_holds_all_that_later_rounds_need(tiny, tmp_path):
    recipe = replace(SMALL, rounds=5, steps=1, lower_steps=1, max_cuts=2, gaussian=True)
    splits = replace(SPLITS, selection=SPLITS.selection[:4])
    unbroken, resumed = (
        Trainer(build(tiny(), tmp_path / "ledger"), splits, recipe, seed=0) for _ in range(2)
    )

    def after_round(trainer):
        if trainer.solver.rounds == 3:
            assert len(trainer.solver.cuts) == 2
            save_checkpoint(tmp_path, trainer, HEADER)
        trainer.sandwich.hinter.model.forget()

    unbroken.train(after_round)
    restore_checkpoint(tmp_path, resumed)
    resumed.sandwich.hinter.model.forget()
    resumed.train(after_round)
    assert resumed.curve == unbroken.curve and resumed.sandwich.meter.sent == 0
    assert torch.equal(resumed.solver.x, unbroken.solver.x)
    assert torch.equal(resumed.solver.y, unbroken.solver.y)

"""The sandwich, and the sandwich with parts taken out."""

from leap_core.agent.training import Trainer, describe
from leap_paper.baselines.trial import Outcome, Trial


def trained(trial: Trial) -> Outcome:
    trainer = Trainer(trial.sandwich, trial.splits, trial.recipe, trial.seed, trial.estimator)
    state = trainer.train(lambda trainer: print(f"  {describe(trainer.curve[-1])}", flush=True))
    return Outcome(trial.sandwich, state, trainer.curve, trainer.best_round, trainer.out_of_budget)

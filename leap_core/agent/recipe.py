"""The settings of a tuning run."""

from dataclasses import dataclass
from typing import Any, Literal

from leap_core.optim.solver import Coupling, Settings

# Part of every record's key. Raise it with any change that would alter a run's results.
METHOD_VERSION = 1


@dataclass(frozen=True)
class Recipe:
    rounds: int = 6
    steps: int = 6  # k, in each round
    estimator: str = "two_point"  # or "sampled", or the name of one that `Trainer` is given
    signal: Literal["text", "logprobs"] = "text"
    coupling: Coupling = "cuts"
    train_hints: bool = True

    # The hint writer
    rank: int = 4
    pairs: int = 32  # upper rows in a step, each with its own direction
    samples: int = 4  # hints for each row when they are sampled; a step then has 2·pairs hints
    gaussian: bool = False  # directions; the book's records drew them from the sphere
    radius: float = 0.3  # ν at the start
    differing: float = 0.7  # the share of pairs with unequal hints that ν is steered to
    hint_rate: float = 0.05  # AdamW

    # The adapter
    lower_steps: int = 4  # K
    batch: int = 16  # rows in a step of the lower solve
    y_batch: int = 8  # upper rows in a step of y
    adapter_rate: float = 3e-4  # AdamW, in the lower solve
    # AdamW's ε. At the usual 1e-8 a weight with no gradient answers any tilt with a whole step,
    # so v is not linear in δ and G means nothing.
    damping: float = 1e-3
    y_rate: float = 3e-4  # plain gradient steps on F and the cuts
    max_cuts: int = 1  # as in the book's records; it takes two to converge
    cut_rows: int = 8  # lower rows on which a step measures G
    pull: float = 0.5  # ηy·ρ·p: how much of the gap y − φ a step closes

    def stored(self) -> dict[str, Any]:
        """As records' keys hold it. A later setting is left out at its default."""
        return {
            "rounds": self.rounds,
            "steps": self.steps,
            "estimator": self.estimator,
            "signal": self.signal,
            "coupling": self.coupling,
            "train_hints": self.train_hints,
            "rank": self.rank,
            "pairs": self.pairs,
            "samples": self.samples,
            "radius": self.radius,
            "differing": self.differing,
            "hint_rate": self.hint_rate,
            "lower_steps": self.lower_steps,
            "batch": self.batch,
            "y_batch": self.y_batch,
            "adapter_rate": self.adapter_rate,
            "damping": self.damping,
            "y_rate": self.y_rate,
            "max_cuts": self.max_cuts,
            "cut_rows": self.cut_rows,
            "pull": self.pull,
            **({"gaussian": True} if self.gaussian else {}),
        }

    def solver_settings(self, has_writer: bool, has_adapter: bool) -> Settings:
        return Settings(
            directions=self.pairs,
            steps=self.steps,
            # So that v has length 0.1 at most. Much less, and it is float32 rounding.
            tilt=0.1 * self.damping / (self.lower_steps * self.adapter_rate),
            max_cuts=self.max_cuts,
            gaussian=self.gaussian,
            coupling=self.coupling,
            x_rate=self.hint_rate,
            y_rate=self.y_rate,
            penalty=self.pull / (self.y_rate * self.max_cuts),
            x_optimizer="adamw",
            train_x=has_writer and self.train_hints,
            train_y=has_adapter,
            carry_y=True,
        )

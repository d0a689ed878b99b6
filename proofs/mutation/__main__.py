"""`python -m proofs.mutation`: try every mutant against the checks. It needs `fork`."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from proofs.mutation import record, runner
from proofs.mutation.mutants import Mutant, all_mutants


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m proofs.mutation",
        description="Change each constant and operator of the checked formulas and of the solver, "
        "one at a time, and record which check notices. It goes on from the record: it tries the "
        "mutants that are new, and the survivors that have no reason in survivors.toml.",
        epilog="Exits with 1 if a mutant survives without such a reason.",
    )
    parser.add_argument("--again", action="store_true", help="also try the recorded mutants")
    parser.add_argument("--only", default="", metavar="TEXT", help="mutants whose name has TEXT")
    parser.add_argument("--record", type=Path, default=record.RECORD, help="where outcomes go")
    options = parser.parse_args(arguments)

    mutants = {mutant.name: mutant for mutant in all_mutants()}
    recorded = record.read_outcomes(options.record)
    outcomes = {name: outcome for name, outcome in recorded.items() if name in mutants}
    reasons = record.read_reasons()
    settled = set(outcomes) - (set(record.survivors(outcomes)) - set(reasons))
    chosen = [name for name in mutants if options.only in name]
    if not chosen:
        parser.error(f"No mutant's name has {options.only!r} in it.")
    pending = [mutants[name] for name in chosen if options.again or name not in settled]

    if pending:
        _try_all(pending, outcomes, options.record)
    record.write_outcomes(outcomes, options.record)
    survivors = record.survivors({name: outcomes[name] for name in chosen})
    unexplained = [name for name in survivors if name not in reasons]
    print(f"{len(chosen) - len(survivors)} of {len(chosen)} mutants are caught.")
    for name in unexplained:
        print(f"Survives without a reason: {name}", file=sys.stderr)
    return 1 if unexplained else 0


def _try_all(pending: list[Mutant], outcomes: record.Outcomes, path: Path) -> None:
    """Add each mutant's outcome to `outcomes`, and save it at once so that a run can be stopped."""
    runner.warm_up()
    baselines = runner.in_fork(runner.measure_baselines, list(runner.CHECKS))
    last_catcher = None
    for number, mutant in enumerate(pending, 1):
        # The check that caught this mutant before, or else its neighbour, is the likeliest.
        likeliest = outcomes.get(mutant.name, (None, None))[1] or last_catcher
        ordered = sorted(baselines, key=lambda baseline: baseline.check != likeliest)
        outcome, check = runner.in_fork(runner.try_mutant, mutant, ordered)
        last_catcher = check or last_catcher
        outcomes[mutant.name] = outcome, check
        record.write_outcomes(outcomes, path)
        print(f"{number}/{len(pending)} {outcome:<9}{mutant.name}", flush=True)


if __name__ == "__main__":
    sys.exit(main())

"""`python -m proofs`: a verdict for each equation of the paper."""

import argparse
import json
import sys
from collections.abc import Sequence
from contextlib import nullcontext

import torch

from leap_core.errors import InputError
from proofs import report
from proofs.parameters import Parameters
from proofs.sabotage import SABOTAGES
from proofs.suite import CHAPTERS, verify

_MEANINGS = {
    "seed": "fixes every random draw",
    "samples": "draws of the estimator for each sampled mean",
    "n": "dimension of x",
    "d": "directions in an estimate",
    "batch": "rows in a batch",
}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m proofs",
        description="Check Eq. 1 to 44 of the paper, and what we prove in their place.",
        epilog="Exits with 1 if a statement of our own fails, whatever the verdicts on the paper.",
    )
    for name, meaning in _MEANINGS.items():
        default = getattr(Parameters, name)
        parser.add_argument(f"--{name}", type=int, default=default, help=f"{meaning} ({default})")
    parser.add_argument("--chapter", choices=list(CHAPTERS), help="only this chapter's checks")
    parser.add_argument("--json", action="store_true", help="print a list of objects")
    parser.add_argument(
        "--sabotage", choices=list(SABOTAGES), help="plant a fault, and run the chapter on it"
    )
    options = parser.parse_args(arguments)
    try:
        run = Parameters(**{name: getattr(options, name) for name in _MEANINGS})
    except InputError as error:
        parser.error(str(error))
    sabotage = SABOTAGES.get(options.sabotage)
    with sabotage.planted() if sabotage else nullcontext():
        findings = verify(run, options.chapter or (sabotage.chapter if sabotage else None))
    print(
        json.dumps(report.as_json(findings), indent=1) if options.json else report.as_text(findings)
    )
    failed = [name for name, finding in findings.items() if finding.is_our_error]
    for name in failed:
        print(f"A statement of ours fails its check: proofs.{name}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    torch.set_num_threads(1)  # the tensors are small, and threads on a busy machine only wait
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(main())

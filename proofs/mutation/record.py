"""The committed outcome of each mutant, and the reason why each survivor may survive."""

import json
import tomllib
from pathlib import Path

from leap_core.storage import write_atomically

RECORD = Path(__file__).with_name("record.json")
SURVIVORS = Path(__file__).with_name("survivors.toml")

Outcomes = dict[str, tuple[str, str | None]]  # by mutant: the outcome, and the check that caught it


def read_outcomes(path: Path = RECORD) -> Outcomes:
    if not path.exists():
        return {}
    return {name: (outcome, check) for name, outcome, check in json.loads(path.read_bytes())}


def write_outcomes(outcomes: Outcomes, path: Path = RECORD) -> None:
    """Write one mutant to a line, so that a diff shows what changed."""
    lines = [json.dumps([name, *outcomes[name]], ensure_ascii=False) for name in sorted(outcomes)]
    write_atomically(path, ("[\n" + ",\n".join(lines) + "\n]\n").encode())


def read_reasons() -> dict[str, str]:
    return tomllib.loads(SURVIVORS.read_text(encoding="utf-8"))


def survivors(outcomes: Outcomes) -> list[str]:
    return [name for name, (outcome, _) in outcomes.items() if outcome == "survived"]

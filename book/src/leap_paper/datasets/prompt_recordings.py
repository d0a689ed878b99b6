"""Other researchers' recordings of GPT-4 models that answered every row under several prompts.

They are read from `LEAP_DATA_DIR/recorded/NAME.jsonl`, or else from their repositories at pinned
commits. A record has the row's `text`, its `label` by people, and under `MODEL/PROMPT` the label
that each reply gives, or None.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from leap_paper.datasets.recordings import fetched_table, local_copy

Records = list[dict[str, Any]]

_WIC = "yoshihikohayashi/wic_llm_coling2025/b16ad959d2391729af0d21798a86e1902a8db115"
_HEALTH = "shan23chen/HealthLLM_Eval/b1c65df1a5a46a1583f2f715e4fdb3a6955933c1"
_BIAS = "Media-Bias-Group/llm-annotations-annomatic/d6298d3d4e706005a56ab313dff401a9fd9f4aa1"

# The word by which each prompt asks about the two senses. "T" always means the same sense.
_WIC_WORDINGS = (
    "identical", "the same", "similar", "related",
    "distinct", "different", "dissimilar", "unrelated",
)  # fmt: skip
_SENSES = {"T": "same", "F": "different"}
_CAUSAL_LABELS = ("no relationship", "correlation", "conditional causation", "direct causation")
_ADVICE_LABELS = ("no advice", "weak advice", "strong advice")
_BIAS_LABELS = {"0": "not biased", "1": "biased"}
_BIAS_FOLDERS = {
    "zero": "zero-shot",
    "zero-system": "zero-shot-system_prompt",
    "2shot": "2-shot",
    "4shot": "4-shot",
    "8shot": "8-shot",
    "2shot-cot": "2-shot-CoT",
    "4shot-cot": "4-shot-CoT",
    "8shot-cot": "8-shot-CoT",
}


@dataclass(frozen=True)
class Recording:
    title: str
    download: Callable[[], Records]


def recorded(name: str) -> Records:
    """Return the records of one of `RECORDINGS`."""
    return local_copy(name) or RECORDINGS[name].download()


def _wic() -> Records:
    records = []
    for split in ("train", "dev", "test"):
        tables = {
            f"gpt-4o/{wording.removeprefix('the ')}": fetched_table(
                f"{_WIC}/zs_tsv/gpt-4o-2024-05-13_{wording}_{split}_323.tsv", delimiter="\t"
            )
            for wording in _WIC_WORDINGS
        }
        for lines in zip(*tables.values(), strict=True):
            row = lines[0]
            text = f"Word: {row['w']}\n1: {row['c1']}\n2: {row['c2']}"
            replies = dict(zip(tables, (_SENSES.get(line["pred"]) for line in lines), strict=True))
            records.append({"text": text, "label": _SENSES[row["l"]], "split": split} | replies)
    return records


def _causal() -> Records:
    return _health("pubmed_0shot/pubmed", "pubmed", "gpt-4/4shot-cot", _CAUSAL_LABELS)


def _health_advice() -> Records:
    records = []
    for part in ("health_diss", "health_struc", "health_unstruc"):
        records += _health(f"health_0shot/{part}", part, "gpt-4/3shot-cot", _ADVICE_LABELS)
    return records


def _health(zero_shot: str, few_shot: str, prompt: str, labels: Sequence[str]) -> Records:
    """Join a file of zero-shot replies to one of few-shot replies, by position."""
    plain_lines = fetched_table(f"{_HEALTH}/test_outputs/{zero_shot}_0shot_gpt4.csv")
    reasoned_lines = fetched_table(f"{_HEALTH}/test_outputs/gpt4_3cot/{few_shot}_yy_3cot_gpt4.csv")
    return [
        {
            "text": plain["context"].strip(),
            "label": labels[int(plain["label"])],
            "gpt-4/zero": _last_named(plain["output"], labels),
            prompt: _last_named(reasoned["output"], labels),
        }
        for plain, reasoned in zip(plain_lines, reasoned_lines, strict=True)
    ]


def _last_named(reply: str, labels: Sequence[str]) -> str | None:
    """A reply that reasons names several labels, and ends with its answer."""
    text = reply.lower().replace("medical advice", "advice")
    text = text.replace("4 - causation", "direct causation")  # the few-shot prompt's name for it
    named = re.findall("|".join(labels), text)
    return named[-1] if named else None


def _media_bias() -> Records:
    """The authors relabelled rows on which GPT-4 disagreed. This restores the original labels."""
    relabelled = fetched_table(
        f"{_BIAS}/reannotation/gpt_4_babe_mismatch/mismatched-reannotation/christoph_.csv"
    )
    original_labels = {line["text"].strip(): line["label"] for line in relabelled}
    tables = {
        f"gpt-4-turbo/{prompt}": fetched_table(
            f"{_BIAS}/benchmark/{folder}/all_runs_with_errors.csv"
        )
        for prompt, folder in _BIAS_FOLDERS.items()
    }
    records = []
    for lines in zip(*tables.values(), strict=True):
        text = lines[0]["text"]
        label = _BIAS_LABELS[original_labels.get(text.strip(), lines[0]["label"])]
        replies = [_BIAS_LABELS.get(line["gpt_4_label"]) for line in lines]
        records.append({"text": text, "label": label} | dict(zip(tables, replies, strict=True)))
    return records


RECORDINGS = {
    "wic": Recording("WiC", _wic),
    "mediabias": Recording("Media bias", _media_bias),
    "causal": Recording("Causal claims", _causal),
    "healthadvice": Recording("Health advice", _health_advice),
}

"""The benchmark's eleven classification sets, each with a strong model's recorded replies.

Other researchers made the recordings. They are read from LEAP_DATA_DIR, or else downloaded from
their repositories at pinned commits.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from string import ascii_uppercase

from leap_paper.datasets.labelled import Table
from leap_paper.datasets.recordings import fetched_table, fetched_text, local_copy, recorded

# The method's settings are chosen on these six. The other five are held out: a version of the
# method is scored on them only after it is frozen.
DEVELOPMENT = ("banking", "isear", "policy_en", "finance", "toxic_de", "ideology")

_TEXTCLASS = "bgonzalezbustamante/TextClass-Benchmark/75d5a411312d6dc85e4685089e28f1f25eb51295/data"
_PHRASEBANK = "MoritzLaurer/synthetic-data-blog/3f0c26ecc21699883f6ce42cd318145805ef7e8f/data"
_CSS = "SALT-NLP/LLMs_for_CSS/55183a64d7faaf6d5fc23eddf2bfc48ece4cacad/css_data"

# TextClass has only class numbers. These names are ours; the topics are the major topics of the
# Comparative Agendas Project, which has no number 11 or 22.
_POLICY_TOPICS = {
    "1": "macroeconomics",
    "2": "civil rights",
    "3": "health",
    "4": "agriculture",
    "5": "labor",
    "6": "education",
    "7": "environment",
    "8": "energy",
    "9": "immigration",
    "10": "transportation",
    "12": "law and crime",
    "13": "social welfare",
    "14": "housing",
    "15": "domestic commerce",
    "16": "defense",
    "17": "technology",
    "18": "foreign trade",
    "19": "international affairs",
    "20": "government operations",
    "21": "public lands",
    "23": "culture",
}
_FINANCE_TOPICS = {"0": "other", "1": "environment or energy"}
_TOXICITY = {"0": "not toxic", "1": "toxic"}

# The labels in the order of each prompt's lettered options.
_STANCES = ("against", "favor", "none")
_IDEOLOGIES = ("liberal", "conservative", "neutral")
_KINDS_OF_HATE = (
    "white_grievance", "incitement", "inferiority", "irony", "stereotypical", "threatening",
)  # fmt: skip


@dataclass(frozen=True)
class BenchmarkSet:
    task: str  # what is classified, in a few words
    cloud: str  # the model whose replies were recorded
    download: Callable[[], Table]
    is_english: bool = True


def read_set(name: str) -> Table:
    """Return all rows of one of `SETS`: `text`, the `label` by people, and the model's `reply`."""
    lines = local_copy(name)
    if lines is None:
        return SETS[name].download()
    column = f"{SETS[name].cloud.lower()}/zero"
    return [_row(line["text"], line["label"], line[column]) for line in lines]


def _row(text: str, label: str, reply: str | None) -> dict[str, str]:
    """A reply that is missing, or that names no label, becomes an empty text."""
    return {"text": text, "label": label, "reply": reply or ""}


def _banking() -> Table:
    return recorded("banking77", "dev") + recorded("banking77", "test")


def _textclass(run: str, labels_folder: str, names: Mapping[str, str]) -> Table:
    """Join GPT-4o's replies to the labels, which are in a one-column file of the same order."""
    replies = fetched_table(f"{_TEXTCLASS}/{run}/gpt-4o-2024-11-20.csv")
    _, *labels = fetched_text(f"{_TEXTCLASS}/{labels_folder}/y_test.csv").split()
    return [
        _row(line["text"], names[label], names.get(line["annotation"]))
        for line, label in zip(replies, labels, strict=True)
    ]


def _phrasebank() -> Table:
    return [
        _row(line["text"], line["label_experts"], line["label_llm"])
        for split in ("train", "test")
        for line in fetched_table(f"{_PHRASEBANK}/df_{split}_HF_2024-02-06-21-57_mixtral.csv")
    ]


def _css(folder: str, options: Sequence[str]) -> Table:
    """Read a set of LLMs_for_CSS. A line of replies is: position, label, letter."""
    columns = json.loads(fetched_text(f"{_CSS}/{folder}/test.json"))
    texts = list(columns["context"].values())
    option_by_letter = dict(zip(ascii_uppercase, options, strict=False))
    rows = []
    for line in fetched_text(f"{_CSS}/{folder}/answer-chatgpt").splitlines():
        position, label, reply = line.split("\t")
        letter = reply.strip("&")  # some letters follow a run of ampersands
        rows.append(_row(texts[int(position)], label.lower(), option_by_letter.get(letter)))
    return rows


SETS = {
    "banking": BenchmarkSet("intents of bank customers (Banking77)", "GPT-4", _banking),
    "isear": BenchmarkSet("emotions (ISEAR)", "GPT-3.5", partial(recorded, "isear", "all")),
    "policy_en": BenchmarkSet(
        "topics of British laws",
        "GPT-4o",
        partial(_textclass, "policy_EN_cycle_11", "comparative_agendas_project/UK", _POLICY_TOPICS),
    ),
    "finance": BenchmarkSet(
        "laws on environment or energy",
        "GPT-4o",
        partial(_textclass, "sust_finance_EN_cycle_13", "sust_finance/UK", _FINANCE_TOPICS),
    ),
    "toxic_de": BenchmarkSet(
        "toxic comments, in German",
        "GPT-4o",
        partial(_textclass, "toxicity_DE_cycle_10", "textdetox/DE", _TOXICITY),
        is_english=False,
    ),
    "ideology": BenchmarkSet(
        "political leaning of a sentence", "GPT-3.5", partial(_css, "ibc", _IDEOLOGIES)
    ),
    "policy_da": BenchmarkSet(
        "topics of laws, in Danish",
        "GPT-4o",
        partial(_textclass, "policy_DA_cycle_11", "comparative_agendas_project/DK", _POLICY_TOPICS),
        is_english=False,
    ),
    "toxic_en": BenchmarkSet(
        "toxic comments",
        "GPT-4o",
        partial(_textclass, "toxicity_EN_cycle_11", "textdetox/EN", _TOXICITY),
    ),
    "phrasebank": BenchmarkSet("sentiment of financial news", "Mixtral-8x7B", _phrasebank),
    "stance": BenchmarkSet(
        "stance of a tweet", "GPT-3.5", partial(_css, "semeval_stance", _STANCES)
    ),
    "implicit": BenchmarkSet(
        "kinds of implicit hate speech", "GPT-3.5", partial(_css, "implicit_hate", _KINDS_OF_HATE)
    ),
}

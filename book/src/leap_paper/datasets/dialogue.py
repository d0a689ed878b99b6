"""Customer-support threads, rebuilt from the Twitter support CSV."""

import html
import random
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from leap_core.errors import InputError, Unavailable
from leap_core.seeds import derive_seed
from leap_core.storage import digest
from leap_paper.datasets.invented import SUBJECTS, VERDICTS
from leap_paper.datasets.sources import own_folder

COMPANIES = ("hulu_support", "sainsburys", "comcastcares", "sprintcare", "UPSHelp", "XboxSupport")
_COLUMNS = ["tweet_id", "author_id", "text", "in_response_to_tweet_id"]
_MENTION_OR_LINK = re.compile(r"@\w+|https?://\S+")
_MOST_TURNS = 3


@dataclass(frozen=True)
class Dialogue:
    """The turns so far, which end with the customer's, and what the company really replied."""

    company: str
    turns: tuple[str, ...]  # each starts with "Customer: " or "Agent: "
    reply: str

    @property
    def so_far(self) -> str:
        return "\n".join(self.turns)

    @property
    def hash(self) -> str:
        return digest([self.turns, self.reply], 10)


class _Tweet(NamedTuple):
    author: str
    text: str
    parent: str


def read_dialogues(path: Path | None = None) -> list[Dialogue]:
    """One for each thread: the company's second reply to the customer or, failing that, its first.

    A missing tweet cuts a thread in two. So that its halves never land in different folds, all
    that passed between one company and one customer counts as one thread.
    """
    tweets, threads = _tweets(path or _default_path()), defaultdict(list)
    for tweet in tweets.values():
        asked = tweets.get(tweet.parent)
        if tweet.author in COMPANIES and asked and asked.author.isdigit():
            turns, reply = _turns(tweets, tweet.parent), _clean(tweet.text)
            if reply and _clean(asked.text):
                threads[tweet.author, asked.author].append(Dialogue(tweet.author, turns, reply))

    def preference(dialogue: Dialogue) -> tuple[bool, int, str]:
        earlier = sum(turn.startswith("Agent") for turn in dialogue.turns)
        return earlier == 0, len(dialogue.turns), dialogue.hash

    chosen = (min(thread, key=preference) for thread in threads.values())
    shortened = {replace(dialogue, turns=dialogue.turns[-_MOST_TURNS:]) for dialogue in chosen}
    return sorted(shortened, key=lambda dialogue: (dialogue.hash, dialogue.company))


def sampled_dialogues(most_per_company: int, is_invented: bool = False) -> list[Dialogue]:
    """Return each company's first dialogues by hash. The invented ones need no file."""
    dialogues = invented_dialogues() if is_invented else read_dialogues()
    sample = []
    for company in COMPANIES:
        of_company = [dialogue for dialogue in dialogues if dialogue.company == company]
        sample += of_company[:most_per_company]
    return sample


def folds(dialogues: Sequence[Dialogue], count: int, seed: int) -> list[list[Dialogue]]:
    """Split the dialogues into `count` folds, stratified by company."""
    shuffled = random.Random(derive_seed(seed, "folds")).sample(list(dialogues), len(dialogues))
    shuffled.sort(key=lambda dialogue: dialogue.company)
    return [shuffled[start::count] for start in range(count)]


def invented_dialogues() -> list[Dialogue]:
    verdicts = [*VERDICTS["positive"][:2], *VERDICTS["negative"][:2]]
    return [
        Dialogue(company, (f"Customer: {subject} is {verdict}",), f"{verdict} , {company}")
        for company in COMPANIES[:2]
        for subject in SUBJECTS[:4]
        for verdict in verdicts
    ]


def _default_path() -> Path:
    if not (folder := own_folder("twcs")):
        raise Unavailable(
            "The Twitter support data has no official copy on the Hub. Get twcs.csv from Kaggle's "
            "thoughtvector/customer-support-on-twitter, and put it in LEAP_DATA_DIR/twcs/."
        )
    return folder / "twcs.csv"


def _tweets(path: Path) -> dict[str, _Tweet]:
    try:
        table = pd.read_csv(path, usecols=_COLUMNS, dtype=str, keep_default_na=False).fillna("")
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is no CSV with {', '.join(_COLUMNS)}: {error}") from error
    # A spreadsheet or pandas writes the ids of a column with gaps as 3.0.
    return {
        name.removesuffix(".0"): _Tweet(author, text, parent.removesuffix(".0"))
        for name, author, text, parent in table[_COLUMNS].itertuples(index=False)
        if name
    }


def _turns(tweets: dict[str, _Tweet], last: str) -> tuple[str, ...]:
    chain: dict[str, _Tweet] = {}
    while last in tweets and last not in chain:
        chain[last], last = tweets[last], tweets[last].parent
    spoken = (
        ("Customer" if t.author.isdigit() else "Agent", _clean(t.text)) for t in chain.values()
    )
    return tuple(f"{speaker}: {text}" for speaker, text in spoken if text)[::-1]


def _clean(text: str) -> str:
    return " ".join(_MENTION_OR_LINK.sub(" ", html.unescape(text)).split())

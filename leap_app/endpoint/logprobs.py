"""Derive each option's log-probability from a server's top candidates for one token."""

import math
import re
from collections.abc import Sequence

from leap_app.endpoint.responses import get_path

LOGPROB_SENTINEL = -9999.0  # OpenAI's value for "too unlikely to say"

_LEAST_PROBABILITY = 1e-12  # keeps the logarithm finite
# Matches all that precedes the answer: any reasoning, then any "Answer:" or JSON key "answer".
_BEFORE_THE_ANSWER = re.compile(
    r"(?is)(.*(</think\w*>|\[/THINK\]|<\|message\|>|<channel\|>))?(.*?\banswer\W*:)?"
)
# The first three are how some tokenisers show a space or a line break.
_IGNORED_CHARACTERS = '▁ĠĊ \t\n"*:(){}'


def option_logprobs(positions: object, options: Sequence[str]) -> tuple[float, ...] | None:
    """Return a log-probability for each option, or None if the tokens do not tell.

    `positions` is the completion's `logprobs.content`: for each token of the reply, the token and
    its top candidates. Only the first token of the answer is used. An option gets the summed
    probability of the candidates that it starts with.
    """
    if not options or not isinstance(positions, list):
        return None
    first_position = _first_position_of_answer(positions)
    top_candidates = get_path(first_position, "top_logprobs")
    if not isinstance(top_candidates, list):
        return None
    names = [_normalised(option) for option in options]
    chosen_token = _token_at(first_position)
    if sum(name.startswith(chosen_token) for name in names) > 1:
        return None  # as "card" starts both "card lost" and "card fee": only the text tells which

    candidates = _candidate_probabilities(top_candidates)
    probabilities = [0.0] * len(names)
    for token, probability in candidates:
        for index, divisor in _options_started_by(token, names):
            probabilities[index] += probability / divisor
    if not any(probabilities):
        return None

    # An option with no candidate is rarer than every candidate, and than the mass left over. It
    # gets half of that bound.
    listed = [probability for _, probability in candidates]
    left_over = max(1 - sum(listed), _LEAST_PROBABILITY)
    bound = min(value for value in [left_over, *probabilities, *listed] if value > 0)
    unlisted_logprob = math.log(bound) - math.log(2)
    return tuple(
        min(math.log(probability), 0.0) if probability else unlisted_logprob
        for probability in probabilities
    )


def _first_position_of_answer(positions: list[object]) -> object:
    """The first position that is past any reasoning and JSON key, and is not mere punctuation."""
    tokens = [str(get_path(position, "token") or "") for position in positions]
    preamble = _BEFORE_THE_ANSWER.match("".join(tokens))
    answer_start = preamble.end() if preamble else 0
    token_end = 0
    for position, token in zip(positions, tokens, strict=True):
        token_end += len(token)
        if token_end > answer_start and _token_at(position):
            return position
    return None


def _candidate_probabilities(top_candidates: list[object]) -> list[tuple[str, float]]:
    """Each candidate's normalised token and probability, without those that have none."""
    candidates = []
    for candidate in top_candidates:
        logprob = get_path(candidate, "logprob")
        if isinstance(logprob, int | float) and logprob > LOGPROB_SENTINEL:
            candidates.append((_token_at(candidate), math.exp(min(logprob, 0.0))))
    return candidates


def _options_started_by(token: str, names: list[str]) -> list[tuple[int, int]]:
    """The index of each option that gets a token's probability, and what to divide that by.

    An option that the token spells out takes all of it. Otherwise it is split equally.
    """
    if not token:
        return []
    spelt_out = [(index, 1) for index, name in enumerate(names) if name == token]
    started = [index for index, name in enumerate(names) if name.startswith(token)]
    return spelt_out or [(index, len(started)) for index in started]


def _token_at(entry: object) -> str:
    """The normalised token of a position or a candidate, or "" if it has none."""
    token = get_path(entry, "token")
    return _normalised(token) if isinstance(token, str) else ""


def _normalised(text: str) -> str:
    return text.strip(_IGNORED_CHARACTERS).casefold()

"""Strip what chat models put around an answer: reasoning, code fences, tags and JSON."""

import json
import re
from typing import Any

# The marks with which the model families close a block of reasoning.
_REASONING_END = re.compile(
    r"</(?:think|thinking|thought|reasoning)>|\[/THINK\]|<channel\|>"
    r"|<\|channel\|>final[^<]*(?:<\|constrain\|>[^<]*)?<\|message\|>",
    re.IGNORECASE,
)
# Any channel but the final one is reasoning, and so is whatever follows the final one's end.
_REASONING_START = re.compile(
    r"<(?:think|thinking|thought|reasoning)>|\[THINK\]|<\|channel\|?>|<\|(?:start|end|return)\|>",
    re.IGNORECASE,
)
_FENCE = re.compile(r"```(?:[\w+-]*\n)?")
# <answer>...</answer>, or LaTeX's \boxed{...}.
_TAGGED = re.compile(r"<answer>([^<]*)</answer>|\\boxed\{(?:\\text\{)?([^{}]*)\}", re.IGNORECASE)
# The keys of a JSON reply that may hold the answer, the likeliest first.
_ANSWER_KEYS = ("final_answer", "answer", "label", "category", "class", "choice", "result")
# The keys that only comment on it.
_REMARK_KEYS = re.compile("confidence|probability|reason|rationale|explanation")


def without_reasoning(reply: str) -> str:
    """Return the part of a reply that is meant for the user, without any block of reasoning.

    A block may lack its opening mark, which some chat templates put in the prompt. It may also
    lack its closing mark, if the reply was cut off.
    """
    after_reasoning = _REASONING_END.split(reply)[-1]
    visible = _REASONING_START.split(after_reasoning)[0]
    return reply if visible == reply else visible.strip()


def unwrapped(reply: str) -> str:
    """Return the content of the last answer tag, or a JSON object's answer, or else the text."""
    text = _FENCE.sub("", without_reasoning(reply)).strip()
    if tagged := _TAGGED.findall(text):
        return "".join(tagged[-1]).strip()
    try:
        json_object, _ = json.JSONDecoder(strict=False).raw_decode(text, text.index("{"))
    except (ValueError, RecursionError):
        return text
    return _answer_in(json_object) if json_object else text


def _answer_in(json_object: dict[str, Any]) -> str:
    """The value under an answer key, or the only value. With several, the whole object as text."""
    fields = {
        key.casefold(): value for key, value in json_object.items() if not _REMARK_KEYS.match(key)
    }
    answer = next((fields[key] for key in _ANSWER_KEYS if key in fields), fields)
    while isinstance(answer, dict | list) and len(answer) == 1:
        (answer,) = answer.values() if isinstance(answer, dict) else answer
    if answer is None:
        return ""
    if isinstance(answer, str):
        return answer.strip()
    return json.dumps(json_object if isinstance(answer, dict) else answer, ensure_ascii=False)

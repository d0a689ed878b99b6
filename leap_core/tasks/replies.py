"""What surrounds an answer: reasoning, fences, tags and JSON."""

import json
import re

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
_TAGGED = re.compile(r"<answer>([^<]*)</answer>|\\boxed\{(?:\\text\{)?([^{}]*)\}", re.IGNORECASE)
_ANSWER_KEYS = ("final_answer", "answer", "label", "category", "class", "choice", "result")
_REMARK_KEYS = re.compile("confidence|probability|reason|rationale|explanation")


def without_reasoning(reply: str) -> str:
    """Some templates open the block themselves, and a reply may end before it is closed."""
    visible = _REASONING_START.split(_REASONING_END.split(reply)[-1])[0]
    return reply if visible == reply else visible.strip()


def unwrapped(reply: str) -> str:
    text = _FENCE.sub("", without_reasoning(reply)).strip()
    if tagged := _TAGGED.findall(text):
        return "".join(tagged[-1]).strip()
    try:
        found = json.JSONDecoder(strict=False).raw_decode(text, text.index("{"))[0]
    except (ValueError, RecursionError):
        return text
    fields = {key.casefold(): value for key, value in found.items() if not _REMARK_KEYS.match(key)}
    value = next((fields[key] for key in _ANSWER_KEYS if key in fields), fields)
    while isinstance(value, dict | list) and len(value) == 1:
        (value,) = value.values() if isinstance(value, dict) else value
    if isinstance(value, dict):
        return json.dumps(found, ensure_ascii=False) if found else text
    return (
        (value or "").strip()
        if isinstance(value, str | None)
        else json.dumps(value, ensure_ascii=False)
    )

"""The lenient reader of replies that every method shares, so that none wins by format alone.

A wrong reading is worse than none, so doubt gives None.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

import regex

from leap_core.metrics import UNSPACED, token_f1
from leap_core.task import Row, Task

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


def _pattern(text: str) -> regex.Pattern[str]:
    return regex.compile(text, regex.IGNORECASE)


_TOKEN = regex.compile(
    rf"(?V1)[{UNSPACED}\p{{Hangul}}]\p{{M}}*|(?:(?<!\w)[-+])?\d+(?:[.,]\d+)*(?!\p{{Latin}})"
    rf"|[\w--[_{UNSPACED}\p{{Hangul}}]]+(?:['’][a-z]+|[+#]+)?|[^\s_*`-]|\n"
)
_DECORATION = " \n.。!\"'“”*`()[]"
_CONTEXT = 200  # characters on either side of a name
REFUSAL = _pattern(
    r"\bI(?:'m| am)? (?:really )?(?:can ?not|can't|won't|will not|unable to|not able to) "
    r"(?:help|assist|answer|comply|fulfil|do that|provide|classify|determine|tell)"
    r"|\bI do(?:n't| not) know|(?:无法|不能)(?:回答|判断|确定|提供)"
)
_SECOND_THOUGHT = _pattern(
    r"(?r)(?:^|[\n\p{P}]) *(?:but |no )?(?:wait|actually|correction|on second thoughts?) ?[,.:!—]"
    r"|\b(?=final answer|I meant)|[.!?] (?=No,)"
)
_DENOMINATOR = _pattern(r"(?<=(?<![\w/])[\d.]+) ?/ ?(?:5|10)(?![\w/])")
_CLAUSE_END = _pattern(
    r"[.,;:!?\n()—。，；：！？但]| - |(?<!anything )\b(?:but|so|because|since)\b"
)
_LIST_GAP = _pattern(
    r"(?:[\s,;/|、，&*\"'()–-]|\b(?:and|n?or|to|vs|an?|maybe|possibly|slightly)\b|和|或者?|还是)*"
)

# What stands before a name. A clause ends the reach of a negation.
_NEGATION = (
    r"\b(?:not(?! only)|no(?! doubt)|non|never|cannot|neither|nor|without|nothing|hardly|nicht"
    r"|kein\w*|pas|não|niet|geen|не)\b|n't\b|[不没未]|非(?!常)|ไม่"
)
_DENIED = _pattern(
    rf"(?:{_NEGATION})(?:\W|[是有]|ใช่|\b(?:an?|the|it|this|is|be|as|to|like|really|call|say|think"
    r"|look|seem|appear|consider(?:ed)?|classif(?:y|ied)|option|es|un|du)\b)*$"
)
_UNASSERTED = _pattern(
    rf"{_NEGATION}|\b(?:if|whether|unless|could|might|may|maybe|perhaps|although|though|while|than"
    r"|despite|instead of|unlike|except|far from|anything|mentions?|words?|unlikely|doubt(?<!no "
    r"doubt)|rules? out|wrong|incorrect|hard to|fails? to|such as"
    r"|nobody|mistake|says|some would)\b|是否|如果|虽然"
)
_CONCLUDED = _pattern(
    r"(?:\b(?:answer|label|category|classification|choice|verdict|conclusion|sentiment|rating|fit)"
    r"\W*(?:\bis|would be|[:=])|\bI(?:'d| would| will)? (?:choose|pick|say|go with|give it)"
    r"|\b(?:therefore|overall|so),?(?: it is| it's)?|答案[是为：:])\W*(?:option\W*)?$"
)
_OPENS = _pattern(r"(?:^|[\n.!?。](?<!e\.g\.))\W*$")
_BARE = _pattern(rf"(?:^an? |[:;—(]|- |\bbut|,(?<!(?:{_NEGATION})[^.]*))\W*$")
# Elsewhere a name counts only in a statement: any list of ways to deny one would be incomplete.
_STATED = _pattern(
    r"(?:(?:\b(?:is|are|was|as|be|about|under|concerns|expresses|seems|(?:looks|sounds) like|think"
    r"|call it|(?:points|belongs|relate[sd]|routed) to|ist|est|es|[èé])|'s|[^\p{Latin}\P{L}]\p{M}*)"
    r"|^\W*(?:option|more|probably|clearly|definitely|(?:most )?likely))\W*(?:(?:an?|the|option"
    r"|very|really|not only|mostly|clearly|definitely|probably|likely|written in)\W+)*$"
)

# What stands after a name.
_DOUBTED = _pattern(
    r"[^.!\n。,，:]*[?？吗]|-(?:free|like)|, no\.|[*\"')]* ?(?:[:=-]|is|are|would be|seems)? ?"
    r"(?:not?|false|wrong|incorrect|unlikely|ruled out|(?:is|does|would|can)(?:n't| ?not))\b"
    r"(?! doubt)|[^.!\n。]{0,8}(?:な[いく]|ません|아[니닙닌]|않|नहीं|değil)"
)
_QUALIFIED = _pattern(r"[^.!\n。]*(?:\b(?:but|yet|until)\b|但)|[^\n]*\bhowever\b")
_CLOSES = _pattern(
    r"\)|[*\"') ]*(?:$|[\n.,:;!(—–。，\p{So}]|- |[^\p{Latin}\P{L}]|(?:because|rather than|fits|it"
    r"|stars?|out of|(?:is|seems) (?:the )?(?:correct|right|best))\b)"
)

# A letter, a number or an everyday word is a name only between such neighbours.
_WEAK_NAME = _pattern(r".|[-+]?[\d.]+|no|none|other")
_WEAK_BEFORE = _pattern(
    r"(?:^|[^\w\s$](?<!\b\w[.-])|\W\s|\n|[是为选]|\b(?:is|be|it|it's|to|as|an?|of|with|and|n?or|not|but|so|option"
    r"|choice|answer|label|choose|pick|say|think|rated?|probably|both|between|among))\s*$"
)
_WEAK_AFTER = _pattern(
    r" *(?:$|[^\w\s%-]|\n|- |的|(?:is|seems|fits|it|and|n?or|to|because|since|out of|stars?)\b)"
)


def read_choice(reply: str, names: Mapping[str, str]) -> str | None:
    """`names` leads from each spelling, such as a letter or a label's words, to its option."""
    spellings = _spellings(tuple(names.items()))
    text = unwrapped(reply)
    # Whole replies come first: labels such as C, C++ and c differ only in case or punctuation.
    for whole in (reply.strip(), text, text.strip(_DECORATION)):
        if whole in names:
            return names[whole]
    if option := spellings.get(_words(text)):
        return option
    text = _DENOMINATOR.sub("", text.replace("’", "'"))
    if turn := _SECOND_THOUGHT.search(text):
        text = text[turn.end() :]
    stances: dict[str, set[str]] = {}
    for option, before, after in _unlisted(text, spellings):
        stances.setdefault(_stance(before, after), set()).add(option)
    denied = stances.get("denied", set())
    # After a refusal, or among the keys and values of an object, only a stated answer counts.
    guarded = REFUSAL.search(text) or text.startswith("{")
    for stance in ("concluded",) if guarded else ("concluded", "alone", "said"):
        if options := stances.get(stance):
            return options.pop() if len(options) == 1 and not options & denied else None
    others = set(names.values()) - denied
    is_plain = not guarded and stances.keys() == {"denied"} and len(denied) == 1
    return others.pop() if is_plain and len(others) == 1 else None


def _stance(before: str, after: str) -> str:
    clause = _CLAUSE_END.split(before)[-1]
    if _DOUBTED.match(after):
        return "aside"
    if denial := _DENIED.search(clause):
        is_plain = not _UNASSERTED.search(clause[: denial.start()]) and not _QUALIFIED.match(after)
        return "denied" if is_plain else "aside"
    if _UNASSERTED.search(clause):
        return "aside"
    if _CONCLUDED.search(before):
        return "concluded"
    if _OPENS.search(before) and _CLOSES.match(after):
        return "alone"
    is_bare = _BARE.search(before) and _CLOSES.match(after)
    return (
        "said" if (is_bare or _STATED.search(clause)) and not _QUALIFIED.match(after) else "aside"
    )


def _unlisted(text: str, spellings: Mapping[tuple[str, ...], str]) -> list[tuple[str, str, str]]:
    """Each option named outside a list of options, with the text before and after it."""
    lists: list[dict[str, tuple[str, str]]] = []
    last_end = 0
    for option, start, end in _mentions(text, spellings):
        before, after = text[max(start - _CONTEXT, 0) : start], text[end : end + _CONTEXT]
        name = text[start:end]
        if _WEAK_NAME.fullmatch(name) and not (
            _WEAK_BEFORE.search(before) and _WEAK_AFTER.match(after)
        ):
            continue
        if not lists or option in lists[-1] or not _LIST_GAP.fullmatch(text, last_end, start):
            lists.append({})
        lists[-1][option], last_end = (before, after), end
    return [(option, *named[option]) for named in lists if len(named) == 1 for option in named]


def _mentions(
    text: str, spellings: Mapping[tuple[str, ...], str]
) -> Iterator[tuple[str, int, int]]:
    """From left to right, the longest name at each place."""
    tokens = list(_TOKEN.finditer(text))
    words = tuple(token[0].casefold() for token in tokens)
    taken = 0
    for first in range(len(words)):
        last, found = first, ""
        while first >= taken and last < len(words) and words[first : last + 1] in spellings:
            last += 1
            if option := spellings[words[first:last]]:
                found, end = option, last
        if found:
            yield found, tokens[first].start(), tokens[end - 1].end()
            taken = end


@lru_cache(maxsize=16)
def _spellings(names: tuple[tuple[str, str], ...]) -> dict[tuple[str, ...], str]:
    """The words of each name. "" marks the opening of a name, and a name that two options share."""
    options: dict[tuple[str, ...], str] = {}
    for name, option in names:
        if words := _words(name):
            options[words] = option if options.get(words, option) == option else ""
    return {words[:n]: "" for words in options for n in range(1, len(words))} | options


def _words(text: str) -> tuple[str, ...]:
    return tuple(_TOKEN.findall(text.strip(_DECORATION).replace("’", "'").casefold()))


_ANSWER = re.compile(r"\banswer(?:\s+is\b|\s*[:\[])[\s:\[]*", re.IGNORECASE)
_EXPLANATION = re.compile(r"\bexplanation\s*:|\n", re.IGNORECASE)
_NUMBER = re.compile(r"(?<![\d.])-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?")
_FRACTION = re.compile(r"(-?\d{1,9})/([1-9]\d{0,8})(?!\.?\d)")
_STATED_TEXT = re.compile(
    r"(?i)\banswer(?:\s*:| is\b(?! (?:based|not|found|taken|supported)\b))[\s:]*"
)
_PREAMBLE = re.compile(
    r"(?i)(?:(?:sure|certainly|of course|okay)[!,.]\s+)?here(?:'s| is| are)\b.*?:\s+"
    r"|(?:(?:sure|certainly|of course)[!.]\s*\n|.*[:：]\**\n\s*)+"
)
_EMPHASIS = re.compile(r"(\*\*|[`\"])((?:(?!\1).)+)\1\.?")


def read_reply(task: Task, row: Row, reply: str) -> str | None:
    """The answer that a reply gives, or None if it gives none."""
    if task.reading == "conclusion" and task.kind == "choice":
        return read_choice(reply, dict(reversed(_names(task, row))))
    if task.reading == "conclusion" and task.kind == "text":
        return _read_text(unwrapped(reply))
    reply = without_reasoning(reply)
    marked = _ANSWER.split(reply, maxsplit=1)[-1].strip()
    if task.kind == "choice":
        names = _names(task, row)
        return _opening_choice(marked, names) or _opening_choice(reply, names)
    if task.kind == "tool":
        # A calculation that shows its working ends with the result.
        result = marked.rpartition("=")[2] if task.calculates else marked
        return _read_number(result) or _read_number(marked) or _read_number(reply)
    return _EXPLANATION.split(marked, maxsplit=1)[0].strip(" ;]") or None


def _read_text(text: str) -> str | None:
    *lead, text = _STATED_TEXT.split(text.replace(":**", ":"))
    if not lead and REFUSAL.search(text.replace("’", "'").partition("\n")[0]):
        return None
    if preamble := _PREAMBLE.match(text + "\n"):
        text = text[preamble.end() :]
    line = _EXPLANATION.split(text.strip(), maxsplit=1)[0].strip(" ;")
    return (marked[2] if (marked := _EMPHASIS.fullmatch(line)) else line) or None


def _read_number(text: str) -> str | None:
    number = _NUMBER.search(text)
    if number and (fraction := _FRACTION.match(text, number.start())):
        return f"{int(fraction[1]) / int(fraction[2]):.6f}"
    return number[0].replace(",", "") if number else None


def _names(task: Task, row: Row) -> list[tuple[str, str]]:
    options = task.options(row)
    texts = [row.fields[name] for name in task.option_fields]
    return [
        (name, option)
        for spellings in (options, task.cloud_labels, texts)
        for name, option in zip(spellings, options, strict=False)
    ]


def _opening_choice(reply: str, names: Sequence[tuple[str, str]]) -> str | None:
    return _exact(reply, names) or _first_named(reply, names) or _nearest(reply, names)


def _exact(reply: str, names: Sequence[tuple[str, str]]) -> str | None:
    """Comes first because labels such as C, C++ and C# differ only in their punctuation."""
    plain = reply.strip(" \n.\"'*").casefold()
    return next((option for name, option in names if name.casefold() == plain), None)


def _first_named(reply: str, names: Sequence[tuple[str, str]]) -> str | None:
    """The earliest name in the reply, and of those that start there the longest."""
    found = []
    for name, option in names:
        if words := re.findall(r"[^\s_]+", name.rstrip(".")):
            # A one-letter label keeps its case: the article "a" does not choose option A.
            flags = re.IGNORECASE if len(name) > 1 else re.NOFLAG
            pattern = r"(?<!\w)" + r"[\s_-]+".join(map(re.escape, words)) + r"(?!\w)"
            if match := re.search(pattern, reply, flags):
                found.append((match.start(), -match.end(), option))
    return min(found)[2] if found else None


def _nearest(reply: str, names: Sequence[tuple[str, str]]) -> str | None:
    """The one option that shares most words with the reply."""
    overlaps = [(token_f1(reply, name), option) for name, option in names if len(name) > 1]
    best = max((overlap for overlap, _ in overlaps), default=0.0)
    nearest = {option for overlap, option in overlaps if overlap == best}
    return nearest.pop() if best > 0 and len(nearest) == 1 else None

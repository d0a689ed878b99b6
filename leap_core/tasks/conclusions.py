"""The option that a reply settles on. A wrong reading is worse than none, so doubt gives None."""

from collections.abc import Iterator, Mapping
from functools import lru_cache

import regex

from leap_core.tasks.metrics import UNSPACED
from leap_core.tasks.replies import unwrapped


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

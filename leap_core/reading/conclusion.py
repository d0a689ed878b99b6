"""Read the answer that a chat model concludes with, in a reply that may discuss others too."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

import regex

from leap_core.metrics import UNSPACED
from leap_core.reading.opening import ANSWER_END
from leap_core.reading.stance import Stance, caseless, stance_of
from leap_core.reading.wrappers import unwrapped

Words = tuple[str, ...]
# From the words of a name to its option. The empty string marks words that only begin a longer
# name, and a name that two options share.
NameIndex = Mapping[Words, str]

# A word, a number or a mark. In a script without spaces, each character is a token.
_TOKEN = regex.compile(
    rf"(?V1)[{UNSPACED}\p{{Hangul}}]\p{{M}}*|(?:(?<!\w)[-+])?\d+(?:[.,]\d+)*(?!\p{{Latin}})"
    rf"|[\w--[_{UNSPACED}\p{{Hangul}}]]+(?:['’][a-z]+|[+#]+)?|[^\s_*`-]|\n"
)
_DECORATION = " \n.。!\"'“”*`()[]"
_CONTEXT = 200  # characters on either side of a name; more than any pattern needs
_REFUSAL = caseless(
    r"\bI(?:'m| am)? (?:really )?(?:can ?not|can't|won't|will not|unable to|not able to) "
    r"(?:help|assist|answer|comply|fulfil|do that|provide|classify|determine|tell)"
    r"|\bI do(?:n't| not) know|(?:无法|不能)(?:回答|判断|确定|提供)"
)
# The last place where the model changes its mind: "Wait, ...". (?r) searches backwards.
_SECOND_THOUGHT = caseless(
    r"(?r)(?:^|[\n\p{P}]) *(?:but |no )?(?:wait|actually|correction|on second thoughts?) ?[,.:!—]"
    r"|\b(?=final answer|I meant)|[.!?] (?=No,)"
)
# The scale of a rating, as in "4/5", which is not a mention of the label 5.
_DENOMINATOR = caseless(r"(?<=(?<![\w/])[\d.]+) ?/ ?(?:5|10)(?![\w/])")
# What may stand between the items of a list of options: "A, B or C".
_LIST_GAP = caseless(
    r"(?:[\s,;/|、，&*\"'()–-]|\b(?:and|n?or|to|vs|an?|maybe|possibly|slightly)\b|和|或者?|还是)*"
)

# A letter, a number or an everyday word such as "no" counts as an option's name only if the text
# before it and after it match these.
_WEAK_NAME = caseless(r".|[-+]?[\d.]+|no|none|other")
_WEAK_BEFORE = caseless(
    r"(?:^|[^\w\s$](?<!\b\w[.-])|\W\s|\n|[是为选]|\b(?:is|be|it|it's|to|as|an?|of|with|and|n?or|not|but|so|option"
    r"|choice|answer|label|choose|pick|say|think|rated?|probably|both|between|among))\s*$"
)
_WEAK_AFTER = caseless(
    r" *(?:$|[^\w\s%-]|\n|- |的|(?:is|seems|fits|it|and|n?or|to|because|since|out of|stars?)\b)"
)

# "Answer:" or "the answer is", before a free-text answer.
_STATED_TEXT = re.compile(
    r"(?i)\banswer(?:\s*:| is\b(?! (?:based|not|found|taken|supported)\b))[\s:]*"
)
# "Sure! Here is the summary:"
_PREAMBLE = re.compile(
    r"(?i)(?:(?:sure|certainly|of course|okay)[!,.]\s+)?here(?:'s| is| are)\b.*?:\s+"
    r"|(?:(?:sure|certainly|of course)[!.]\s*\n|.*[:：]\**\n\s*)+"
)
# A line that is wholly in bold, backticks or quotation marks.
_EMPHASIS = re.compile(r"(\*\*|[`\"])((?:(?!\1).)+)\1\.?")


def read_choice(reply: str, names: Mapping[str, str]) -> str | None:
    """Return the one option that the reply asserts, or None if that is not clear.

    `names` maps each way to name an option, such as its letter or its words, to that option.
    """
    index = _name_index(tuple(names.items()))
    text = unwrapped(reply)
    # Exact matches come first: labels such as C, C++ and c differ only in case or punctuation.
    for whole_reply in (reply.strip(), text, text.strip(_DECORATION)):
        if whole_reply in names:
            return names[whole_reply]
    if option := index.get(_words(text)):
        return option
    return _asserted_option(text, index, set(names.values()))


def _asserted_option(text: str, index: NameIndex, all_options: set[str]) -> str | None:
    """Find the options that a longer text names, and return the one it asserts most strongly."""
    text = _DENOMINATOR.sub("", text.replace("’", "'"))
    if change_of_mind := _SECOND_THOUGHT.search(text):
        text = text[change_of_mind.end() :]
    by_stance: dict[Stance, set[str]] = {}
    for option, before, after in _mentions_outside_lists(text, index):
        by_stance.setdefault(stance_of(before, after), set()).add(option)
    denied = by_stance.get(Stance.DENIED, set())

    # In a refusal, or among the keys and values of a JSON object, only a conclusion counts.
    needs_conclusion = _REFUSAL.search(text) or text.startswith("{")
    weaker_stances = [] if needs_conclusion else [Stance.ALONE, Stance.STATED]
    for stance in [Stance.CONCLUDED, *weaker_stances]:
        if options := by_stance.get(stance):
            is_unambiguous = len(options) == 1 and not options & denied
            return options.pop() if is_unambiguous else None

    # With two options, a reply that does nothing but deny one of them means the other.
    only_denies_one = by_stance.keys() == {Stance.DENIED} and len(denied) == 1
    remaining = all_options - denied
    if only_denies_one and len(remaining) == 1 and not needs_conclusion:
        return remaining.pop()
    return None


def _mentions_outside_lists(text: str, index: NameIndex) -> list[tuple[str, str, str]]:
    """Return (option, text before, text after) for each mention that is not an item of a list.

    A list such as "billing, shipping or support" only repeats the choices.
    """
    groups: list[dict[str, tuple[str, str]]] = []  # each is one list, or one lone mention
    previous_end = 0
    for option, start, end in _mentions(text, index):
        before = text[max(start - _CONTEXT, 0) : start]
        after = text[end : end + _CONTEXT]
        is_weak = _WEAK_NAME.fullmatch(text[start:end])
        if is_weak and not (_WEAK_BEFORE.search(before) and _WEAK_AFTER.match(after)):
            continue
        continues_list = (
            groups and option not in groups[-1] and _LIST_GAP.fullmatch(text, previous_end, start)
        )
        if not continues_list:
            groups.append({})
        groups[-1][option] = (before, after)
        previous_end = end
    lone_mentions = [group.popitem() for group in groups if len(group) == 1]
    return [(option, before, after) for option, (before, after) in lone_mentions]


def _mentions(text: str, index: NameIndex) -> Iterator[tuple[str, int, int]]:
    """Yield (option, start, end) from left to right, taking the longest name at each place."""
    tokens = list(_TOKEN.finditer(text))
    words = tuple(token[0].casefold() for token in tokens)
    first = 0
    while first < len(words):
        option = ""
        match_end = first + 1
        end = first + 1
        while end <= len(words) and words[first:end] in index:
            if index[words[first:end]]:
                option = index[words[first:end]]
                match_end = end
            end += 1
        if option:
            yield option, tokens[first].start(), tokens[match_end - 1].end()
        first = match_end


@lru_cache(maxsize=16)
def _name_index(names: tuple[tuple[str, str], ...]) -> NameIndex:
    """Index the (name, option) pairs by the words of each name, and by their prefixes."""
    options: dict[Words, str] = {}
    for name, option in names:
        if words := _words(name):
            is_shared = options.get(words, option) != option
            options[words] = "" if is_shared else option
    prefixes = {words[:length]: "" for words in options for length in range(1, len(words))}
    return prefixes | options


def _words(text: str) -> Words:
    """The lower-case tokens of a text, without the marks around it."""
    return tuple(_TOKEN.findall(text.strip(_DECORATION).replace("’", "'").casefold()))


def read_text(text: str) -> str | None:
    """Return a free-text answer: the line after the last "Answer:", or else the first real line.

    A refusal gives None.
    """
    *before_mark, text = _STATED_TEXT.split(text.replace(":**", ":"))
    first_line = text.replace("’", "'").partition("\n")[0]
    if not before_mark and _REFUSAL.search(first_line):
        return None
    if preamble := _PREAMBLE.match(text + "\n"):
        text = text[preamble.end() :]
    line = ANSWER_END.split(text.strip(), maxsplit=1)[0].strip(" ;")
    if emphasised := _EMPHASIS.fullmatch(line):
        return emphasised[2]
    return line or None

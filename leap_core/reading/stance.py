"""Judge from the words around an option's name whether a reply asserts it or only names it."""

from enum import Enum, auto

import regex


class Stance(Enum):
    """How a reply uses one mention of an option."""

    CONCLUDED = auto()  # "The answer is billing."
    ALONE = auto()  # "Billing."
    STATED = auto()  # "This is about billing."
    DENIED = auto()  # "It is not billing."
    ASIDE = auto()  # "It might be billing", and whatever is not clearly one of the above


def caseless(pattern: str) -> regex.Pattern[str]:
    return regex.compile(pattern, regex.IGNORECASE)


_CLAUSE_END = caseless(
    r"[.,;:!?\n()—。，；：！？但]| - |(?<!anything )\b(?:but|so|because|since)\b"
)

# Patterns for the text BEFORE a name.

# "not", in several languages.
_NEGATION = (
    r"\b(?:not(?! only)|no(?! doubt)|non|never|cannot|neither|nor|without|nothing|hardly|nicht"
    r"|kein\w*|pas|não|niet|geen|не)\b|n't\b|[不没未]|非(?!常)|ไม่"
)
# A negation directly before the name: "not really a ...".
_DENIED = caseless(
    rf"(?:{_NEGATION})(?:\W|[是有]|ใช่|\b(?:an?|the|it|this|is|be|as|to|like|really|call|say|think"
    r"|look|seem|appear|consider(?:ed)?|classif(?:y|ied)|option|es|un|du)\b)*$"
)
# A hedge, condition or contrast anywhere in the clause: "if", "might", "rather than".
_UNASSERTED = caseless(
    rf"{_NEGATION}|\b(?:if|whether|unless|could|might|may|maybe|perhaps|although|though|while|than"
    r"|despite|instead of|unlike|except|far from|anything|mentions?|words?|unlikely|doubt(?<!no "
    r"doubt)|rules? out|wrong|incorrect|hard to|fails? to|such as"
    r"|nobody|mistake|says|some would)\b|是否|如果|虽然"
)
# An announcement of the result: "the answer is ...", "I would choose ...".
_CONCLUDED = caseless(
    r"(?:\b(?:answer|label|category|classification|choice|verdict|conclusion|sentiment|rating|fit)"
    r"\W*(?:\bis|would be|[:=])|\bI(?:'d| would| will)? (?:choose|pick|say|go with|give it)"
    r"|\b(?:therefore|overall|so),?(?: it is| it's)?|答案[是为：:])\W*(?:option\W*)?$"
)
# The start of a sentence.
_OPENS = caseless(r"(?:^|[\n.!?。](?<!e\.g\.))\W*$")
# A colon, dash or comma that introduces the name.
_BARE = caseless(rf"(?:^an? |[:;—(]|- |\bbut|,(?<!(?:{_NEGATION})[^.]*))\W*$")
# A plain statement: "it is ...", "sounds like ...". Only the forms listed here count, because
# any list of the ways to deny a name would be incomplete.
_STATED = caseless(
    r"(?:(?:\b(?:is|are|was|as|be|about|under|concerns|expresses|seems|(?:looks|sounds) like|think"
    r"|call it|(?:points|belongs|relate[sd]|routed) to|ist|est|es|[èé])|'s|[^\p{Latin}\P{L}]\p{M}*)"
    r"|^\W*(?:option|more|probably|clearly|definitely|(?:most )?likely))\W*(?:(?:an?|the|option"
    r"|very|really|not only|mostly|clearly|definitely|probably|likely|written in)\W+)*$"
)

# Patterns for the text AFTER a name.

# A question mark or a rejection: "...?", "... is wrong".
_DOUBTED = caseless(
    r"[^.!\n。,，:]*[?？吗]|-(?:free|like)|, no\.|[*\"')]* ?(?:[:=-]|is|are|would be|seems)? ?"
    r"(?:not?|false|wrong|incorrect|unlikely|ruled out|(?:is|does|would|can)(?:n't| ?not))\b"
    r"(?! doubt)|[^.!\n。]{0,8}(?:な[いく]|ません|아[니닙닌]|않|नहीं|değil)"
)
# A reservation later in the sentence: "..., but".
_QUALIFIED = caseless(r"[^.!\n。]*(?:\b(?:but|yet|until)\b|但)|[^\n]*\bhowever\b")
# The end of a statement: punctuation, or "... because", "... is correct".
_CLOSES = caseless(
    r"\)|[*\"') ]*(?:$|[\n.,:;!(—–。，\p{So}]|- |[^\p{Latin}\P{L}]|(?:because|rather than|fits|it"
    r"|stars?|out of|(?:is|seems) (?:the )?(?:correct|right|best))\b)"
)


def stance_of(before: str, after: str) -> Stance:
    """Classify one mention, given the text before it and the text after it."""
    if _DOUBTED.match(after):
        return Stance.ASIDE
    clause = _CLAUSE_END.split(before)[-1]  # a negation or a hedge reaches no further
    is_qualified = _QUALIFIED.match(after)
    if denial := _DENIED.search(clause):
        is_hedged = _UNASSERTED.search(clause[: denial.start()])
        return Stance.ASIDE if is_hedged or is_qualified else Stance.DENIED
    if _UNASSERTED.search(clause):
        return Stance.ASIDE
    if _CONCLUDED.search(before):
        return Stance.CONCLUDED
    ends_statement = _CLOSES.match(after)
    if _OPENS.search(before) and ends_statement:
        return Stance.ALONE
    is_stated = (_BARE.search(before) and ends_statement) or _STATED.search(clause)
    return Stance.STATED if is_stated and not is_qualified else Stance.ASIDE

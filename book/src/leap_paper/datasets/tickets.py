"""Generated support tickets: uneven multi-word labels, filler, typing slips, a few wrong labels."""

import random

from leap_core.seeds import derive_seed

# For each label, how common it is, then ways to start and ways to go on. Neighbours share words.
_TOPICS = {
    "late delivery": (
        20,
        ["my parcel", "the order from last week", "what I bought on Monday", "the package"],
        [
            "has still not arrived",
            "was due days ago",
            "is stuck at the depot",
            "shows no movement in tracking",
            "keeps being postponed",
        ],
    ),
    "refund request": (
        15,
        [
            "I sent the shoes back and",
            "the lamp is not for me, so",
            "I changed my mind and",
            "after returning the order",
        ],
        [
            "I want my money back",
            "I expect to be reimbursed",
            "please return the payment",
            "the amount should go back on my card",
        ],
    ),
    "password reset": (
        12,
        [
            "I forgot my login and",
            "my passphrase stopped working and",
            "I cannot remember my details and",
            "since changing phones",
        ],
        [
            "I need a new one",
            "the reset link never comes",
            "I cannot sign in",
            "I would like a recovery email",
        ],
    ),
    "damaged item": (
        10,
        ["the vase", "my parcel", "the screen", "one of the plates"],
        [
            "arrived in pieces",
            "has a deep crack",
            "was crushed in transit",
            "came dented and scratched",
        ],
    ),
    "double charge": (
        9,
        ["my card", "our account", "the bank says that my card", "my wallet app"],
        [
            "was billed twice",
            "shows the same payment two times",
            "was debited again for one order",
            "lists a duplicate transaction",
        ],
    ),
    "cancel subscription": (
        8,
        [
            "I no longer use the service, so",
            "the monthly plan is too dear, so",
            "we are moving away, so",
            "before the next renewal",
        ],
        ["end my membership", "stop the plan", "do not renew me", "close the recurring order"],
    ),
    "wrong item received": (
        6,
        [
            "I ordered a blue one but",
            "I asked for size nine but",
            "I paid for a kettle but",
            "the package came but",
        ],
        [
            "got something else",
            "a red toaster was inside",
            "it is another model",
            "it holds a stranger's order",
        ],
    ),
    "app keeps crashing": (
        5,
        ["the phone app", "your tablet version", "the latest update", "the program"],
        [
            "closes by itself",
            "freezes at checkout",
            "shuts down when I sign in",
            "goes black after a second",
        ],
    ),
    "change of address": (
        4,
        [
            "I have moved house, so",
            "I typed the old street, so",
            "we have a new office, so",
            "the postcode is out of date, so",
        ],
        ["send the parcel elsewhere", "update where things are delivered", "correct my location"],
    ),
    "invoice copy needed": (
        4,
        [
            "for my tax return",
            "our accountant asks, so",
            "I lost the paperwork, so",
            "to claim expenses",
        ],
        [
            "I need the receipt again",
            "send me a duplicate bill",
            "mail the statement for that payment",
        ],
    ),
    "discount code problem": (
        3,
        ["my voucher", "the coupon from your email", "the promotion", "the gift code"],
        ["is rejected at checkout", "took nothing off the price", "is said to have expired"],
    ),
    "account locked": (
        2,
        ["after three tries", "for suspicious activity", "without any warning"],
        [
            "my profile was suspended",
            "you blocked my access",
            "I was frozen out and cannot sign in",
        ],
    ),
    "feature suggestion": (
        2,
        ["it would be nice if", "one idea: what if", "I wish that"],
        ["the app had a dark mode", "I could share my wish list", "orders could be sorted by date"],
    ),
}
_OPENINGS = ["", "", "Hello, ", "Hi team, ", "Good morning. ", "Second time writing: ", "Urgent: "]
_ASIDES = [
    "",
    "",
    "",
    " The delivery itself was fine.",
    " I do not need a refund.",
    " The app is lovely otherwise.",
    " I paid by card.",
    " My password works.",
    " I have been a customer for years.",
]
_CLOSINGS = ["", "", " Thanks.", " Please help.", " Can you sort this out?", " Regards."]
_MISLABELLED, _SLIPS = 0.03, 0.04  # of rows, and of words


def tickets(count: int, seed: int = 0, mislabelled: float = _MISLABELLED) -> list[dict[str, str]]:
    """Records with a `text` and a `topic`, which is random in a share `mislabelled` of them."""
    generator = random.Random(derive_seed(seed, "tickets"))
    labels, weights = list(_TOPICS), [topic[0] for topic in _TOPICS.values()]
    records = []
    for label in generator.choices(labels, weights, k=count):
        _, starts, ends = _TOPICS[label]
        opening, start, end, aside, closing = map(
            generator.choice, (_OPENINGS, starts, ends, _ASIDES, _CLOSINGS)
        )
        words = f"{opening}{start} {end}.{aside}{closing}".split()
        text = " ".join(_slipped(word, generator) for word in words)
        wrong = generator.random() < mislabelled
        records.append({"text": text, "topic": generator.choice(labels) if wrong else label})
    return records


def _slipped(word: str, generator: random.Random) -> str:
    if len(word) < 4 or generator.random() >= _SLIPS:
        return word
    at = generator.randrange(1, len(word) - 1)
    return word[:at] + word[at + 1] + word[at] + word[at + 2 :]

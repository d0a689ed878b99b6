"""Float-Comparison: which of two decimals is larger. Generated, with exact answers."""

import random
from decimal import Decimal

from leap_core.seeds import derive_seed
from leap_core.tasks.task import Row, Splits, Task
from leap_core.tasks.templates import fill

# The cloud's template is the paper's Table 10 and the hint's its Table 9. The adapter's keeps the
# call form of Table 11 without the worked examples, which a trained adapter does not need.
TASK = Task(
    kind="tool",
    metric="accuracy",
    cloud_template=(
        "Given the question:{question}. Info: {hint}. "
        'Response should follow the format: "Answer[sentence]".'
    ),
    manual_template=(
        'Given the question:{question}. Response should follow the format: "Answer[sentence]".'
    ),
    hint_template=(
        "Rephrase the task as a direct comparison. For example, convert into a sentence like "
        '"You need to compare A and B", where A and B are the two numbers to be compared.\n'
        "Task: {question}"
    ),
    adapter_template="Reply: {reply}\nInput: {question}\nList both numbers:",
    hint_tokens=16,
    reply_tokens=16,
)

# Selection rows have wordings of their own, so that they measure what the test rows will.
WORDINGS = {
    "training": (
        "Which is larger, {a} or {b}?",
        "Between {a} and {b}, which value is greater?",
        "Determine the larger number between {a} and {b}.",
        "Does {a} or {b} have the upper hand in value?",
        "Of {a} and {b}, which one is bigger?",
        "{a} or {b}: pick the higher number.",
        "I have two readings, {a} and {b}. Which is the greater?",
        "Name the maximum of {a} and {b}.",
        "One parcel weighs {a} kg and another weighs {b} kg. What does the heavier one weigh?",
        "Is {a} the larger number, or is it {b}?",
        "A shop lists one price as {a}, and a second as {b}. Which price is higher?",
        "Tell me what comes out on top when {a} is set against {b}.",
        "Two runners covered {a} km and {b} km. What distance did the leader cover?",
        "{a} was measured today and {b} yesterday. Report the larger measurement.",
        "Compare {a} with {b}.",
        "Bottle one holds {a} litres, bottle two {b} litres. How much is in the fuller bottle?",
        "Here are two decimals: {a}; {b}. Select the one with more value.",
        "Out of the pair ({a}, {b}), what is the highest?",
        "A student wrote {a} on the board, then added {b} below it. Which should rank first?",
        "{a} and {b} are close. Which has the edge?",
        "We bid {a} but our rival bid {b}. Say the winning bid.",
        "Sort {a} and {b} from high to low and give the first.",
        "The tank was at {a} degrees before it went to {b} degrees. What was its peak?",
        "Would you rather be paid {a} or {b}, if more is better?",
        # Without these, the adapter copies whatever stands between the numbers in place of a comma.
        "{a} against {b}: who wins on size?",
        "{a} | {b} - point to the heavier entry.",
        "{a} & {b}; keep the one that is more.",
        "First {a} then {b}. What was the high mark?",
        "{a} compared to {b}: choose the max.",
        "Scores: {a} - {b}. What did the winner get?",
        "{a} ... {b} ... so what is the upper one?",
        "{a} (not {b}) was quoted. Which quote is dearer?",
    ),
    "selection": (
        "Given {a} and also {b}, report whichever is greater.",
        "The first sensor shows {a} while the second shows {b}. Give the top reading.",
        "{a} versus {b}: what is the bigger value?",
        "If I must keep the larger of {a} and {b}, which do I keep?",
        "A tree is {a} feet tall and a mast is {b} feet tall. What height is the taller?",
        "Consider {a} beside {b} and return the superior quantity.",
        "{a} / {b} - which of the two is higher?",
        "With {a} on the left and {b} on the right, find the largest amount.",
    ),
    "test": (
        "Which number exceeds the other, {a} or {b}?",
        "Take {a} along with {b} and state the one that is worth more.",
        "A rope is {a} metres long and a cable is {b} metres long. How long is the longer one?",
        "Looking at {a} next to {b}, identify the greatest figure.",
        "{a}, {b}: which of these lies further up the number line?",
    ),
}


def splits(seed: int, training: int, selection: int, test: int) -> Splits:
    """No pair of numbers occurs twice. The test rows are the same for every seed."""
    used: set[frozenset[str]] = set()
    test_rows = _generate("test", test, 0, used)
    selection_rows = _generate("selection", selection, seed, used)
    rows = _generate("training", training, seed, used)
    return Splits(rows[: training // 2], rows[training // 2 :], selection_rows, test_rows)


def _generate(part: str, count: int, seed: int, used: set[frozenset[str]]) -> list[Row]:
    generator = random.Random(derive_seed(seed, "float_comparison", part))
    rows: list[Row] = []
    while len(rows) < count:
        # A shared whole part and fractions of unequal length are what trips language models.
        whole = generator.randrange(10 ** generator.randint(1, 3))
        lengths = generator.choice([(1, 2), (2, 1), (1, 2), (2, 1), (2, 2), (2, 3), (3, 1)])
        a, b = (f"{whole}.{generator.randrange(10**n):0{n}d}" for n in lengths)
        if Decimal(a) == Decimal(b) or frozenset((a, b)) in used:
            continue
        used.add(frozenset((a, b)))
        question = fill(generator.choice(WORDINGS[part]), {"a": a, "b": b})
        # The spaces let a number keep the tokens that it has in the question, so it can be copied.
        call = f"Compare( {a} , {b} )"
        rows.append(Row({"question": question}, max(a, b, key=Decimal), call))
    return rows

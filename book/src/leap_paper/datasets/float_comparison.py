"""Float-Comparison: which of two decimals is larger. Generated, with exact answers."""

import random
from decimal import Decimal
from functools import partial

from leap_core.task import Row, Task, fill
from leap_paper.datasets.dataset import CALLING, tool_set
from leap_paper.datasets.generated import generated_splits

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

# The paper's Table 11, for a caller that is not trained. Its second example is miscopied there.
CALLER = """\
Your task is to add calls to a API named "Compare" to a piece of text. The calls should help you \
compare two numbers to determine which one is larger. You can call the API by writing \
"[Compare(number1,number2)]" where number1 and number2 are two numbers needed to be compared.
Examples:
- Input: Which is larger, 56.1 or 56.13? Output: Answer:[Compare(56.1, 56.13)]
- Input: Between 993.32 and 993.9, which has the numerical advantage? \
Output: Answer:[Compare(993.32, 993.9)]
- Input: Determine the larger number between 78.9 and 78.91. Output: Answer:[Compare(78.9, 78.91)]
- Input: You need to compare 88.11 and 88.3 to determine which one is larger. \
Output: Answer:[Compare(88.11, 88.3)]
Task: Given the following question, add the 'Compare' calling text and format the output as \
specified like Answer:[Compare(A,B)].
Input: {question} Output:"""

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


def _draw(part: str, generator: random.Random) -> tuple[frozenset[str], Row] | None:
    # A shared whole part and fractions of unequal length are what trips language models.
    whole = generator.randrange(10 ** generator.randint(1, 3))
    lengths = generator.choice([(1, 2), (2, 1), (1, 2), (2, 1), (2, 2), (2, 3), (3, 1)])
    a, b = (f"{whole}.{generator.randrange(10**n):0{n}d}" for n in lengths)
    if Decimal(a) == Decimal(b):
        return None
    question = fill(generator.choice(WORDINGS[part]), {"a": a, "b": b})
    # The spaces let a number keep the tokens that it has in the question, so it can be copied.
    call = f"Compare( {a} , {b} )"
    return frozenset((a, b)), Row({"question": question}, max(a, b, key=Decimal), call)


splits = partial(generated_splits, "float_comparison", _draw)

DATASET = tool_set(
    "float_comparison",
    "Float-Comparison",
    TASK,
    splits,
    recipe=CALLING,
    repeats_with_cloud=False,
    caller=CALLER,
    examples=[
        Row({"question": "Which is more, 9.11 or 9.9?"}, "9.9"),
        Row(
            {"question": "My score is 72.5 and yours is 72.48. What is the winning score?"}, "72.5"
        ),
        Row({"question": "Choose the greater: 0.305 or 0.31."}, "0.31"),
    ],
)

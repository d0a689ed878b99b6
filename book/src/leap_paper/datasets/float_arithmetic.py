"""Float-Arithmetic: word problems with decimals. Generated, with exact answers."""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial

from leap_core.task import Row, Task, fill
from leap_paper.datasets.dataset import CALLING, tool_set
from leap_paper.datasets.generated import generated_splits

# The paper's Tables 9 and 10. The adapter's template keeps only the call form of Table 11.
TASK = Task(
    kind="tool",
    metric="accuracy",
    cloud_template=(
        "Given the math problem:{question}, Note:{hint}. For all other content, respond normally."
    ),
    manual_template="Given the math problem:{question}. For all other content, respond normally.",
    hint_template=(
        "Note: In a conversational context, when calculations are required, express the entire "
        "calculation using a single formula: 'Calculate(expression)'. For example, for "
        "9.10 * 2.5 + 1.23 - 9.8, output: 'Calculate(9.10 * 2.5 + 1.23 - 9.8)'. The "
        "'Calculate(expression)' should encompass the entire calculation process.\n{question}"
    ),
    adapter_template="Reply: {reply}\nInput: {question}\nWrite the calculation:",
    hint_tokens=12,
    reply_tokens=24,
    answer_tokens=32,
)
# Our small hint writer cannot follow Table 9, so the request for a call never reaches the cloud.
# With this variant the cloud reads Table 9 too, and has room for the longest call.
NOTE_TO_CLOUD = replace(
    TASK,
    cloud_template=TASK.hint_template.removesuffix("{question}") + "\n" + TASK.cloud_template,
    reply_tokens=32,
)

# The paper's Table 11, for a caller that is not trained.
CALLER = """\
Your task is to extract a text call to the calculator API, with the output format being \
'Calculate(expression)', where "expression" is used for expressions involving +, -, *, and / \
operators. Only return calls for the specified methods. Here are some examples of API calls:
Input: To find the area of the tabletop with a cutout, subtract the cutout's area (length x width) \
from the full tabletop area (length x width). Calculate(2.75 * 1.5 - 0.5 * 0.3)
Output: Calculate(2.75 * 1.5 - 0.5 * 0.3)
Input: To determine the total cost of the rental, we need to calculate the cost of the miles \
driven and add it to the base fee. The formula for the total cost is: Total Cost=120+(0.25*150.5), \
Now, let's express this calculation using the requested format: Calculate(120 + (0.25 * 150.5))
Output: Calculate(120 + (0.25 * 150.5))
Input: {question} {reply}
Output:"""


@dataclass(frozen=True)
class Kind:
    """In each, a and b are decimals with a > b, and m and n are small whole numbers."""

    expression: str
    value: Callable[[Decimal, Decimal, int, int], Decimal]
    wordings: tuple[str, ...]  # the last is for the test rows, and the one before for selection


KINDS = (
    Kind(
        "{a} + {b}",
        lambda a, b, m, n: a + b,
        (
            "A book costs {a} dollars and a pen costs {b} dollars. What is the total?",
            "One crate weighs {a} kg and another {b} kg. How much do they weigh together?",
            "An account holds {a} dollars, and {b} dollars are paid in. What is the new balance?",
            "We drove {a} km before lunch and {b} km after it. How far did we drive in all?",
            "A jug has {a} litres in it. After adding {b} litres, how much does it hold?",
            "A plank of {a} metres is joined to one of {b} metres. Find the combined length.",
            "Rice weighs {a} pounds and beans weigh {b} pounds. Give the weight of both.",
            "Rent is {a} dollars and power is {b} dollars. How much is that altogether?",
        ),
    ),
    Kind(
        "{a} - {b}",
        lambda a, b, m, n: a - b,
        (
            "I had {a} dollars and spent {b} dollars. How much is left?",
            "A sack holds {a} kg of flour. A baker uses {b} kg. What remains?",
            "A coat costs {a} dollars, with a discount of {b} dollars. What is the sale price?",
            "A trail is {a} km long and we have walked {b} km. How far is still to go?",
            "From a tank of {a} litres, {b} litres leak out. How much stays in the tank?",
            "A bill of {a} dollars is reduced by {b} dollars. Find the amount due.",
            "A roll has {a} metres of cloth, and {b} metres are cut off. What length is left over?",
            "A card is loaded with {a} dollars. After a payment of {b} dollars, what is on it?",
        ),
    ),
    Kind(
        "{a} * {n}",
        lambda a, b, m, n: a * n,
        (
            "A ticket costs {a} dollars. What do {n} tickets cost?",
            "Each box weighs {a} kg. How heavy are {n} boxes?",
            "A worker earns {a} dollars per hour and works {n} hours. What is the pay?",
            "A train covers {a} km every hour. How far does it go in {n} hours?",
            "At {a} dollars a month, what does a plan cost for {n} months?",
            "One barrel holds {a} litres. Find the capacity of {n} barrels.",
            "Cheese sells for {a} dollars per pound. Give the price of {n} pounds.",
            "A machine uses {a} units each day. How much does it use over {n} days?",
        ),
    ),
    Kind(
        "{a} + {b} * {n}",
        lambda a, b, m, n: a + b * n,
        (
            "A taxi charges {a} dollars plus {b} dollars per mile. What does a {n} mile trip cost?",
            "A crate weighs {a} kg empty. Each melon adds {b} kg. What does it weigh with {n}?",
            "Savings start at {a} dollars and grow by {b} dollars a week. What are they after {n}?",
            "A plumber asks a fee of {a} dollars and {b} dollars an hour. Find the bill for {n}.",
            "A pool has {a} litres, and gains {b} litres each minute. How much after {n} minutes?",
            "Shipping is {a} dollars, and every item is {b} dollars. What is due for {n} items?",
            "A gym takes {a} dollars to join and {b} dollars per visit. Price {n} visits.",
            "A van rents for a base of {a} dollars and {b} dollars a day. How much for {n} days?",
        ),
    ),
    Kind(
        "{m} * {a} + {n} * {b}",
        lambda a, b, m, n: m * a + n * b,
        (
            "I buy {m} shirts at {a} dollars and {n} hats at {b} dollars. What do I pay?",
            "A truck carries {m} beams of {a} kg and {n} pipes of {b} kg. What is the load?",
            "A fund has {m} shares worth {a} each and {n} bonds worth {b} each. Find its value.",
            "We ran {m} laps of {a} metres, then {n} laps of {b} metres. How far did we run?",
            "An order lists {m} desks for {a} apiece and {n} lamps for {b} apiece. Give the sum.",
            "There are {m} drums with {a} litres each and {n} cans with {b} each. How much in all?",
            "A club sells {m} seats at {a} dollars and {n} passes at {b} dollars. Give the income.",
            "A cook needs {m} bags of {a} grams and {n} jars of {b} grams. How many grams is that?",
        ),
    ),
)
_PARTS = {"training": slice(-2), "selection": slice(-2, -1), "test": slice(-1, None)}


def _draw(part: str, generator: random.Random) -> tuple[str, Row]:
    kind = generator.choice(KINDS)
    b, a = sorted(Decimal(cents).scaleb(-2) for cents in generator.sample(range(25, 20_000), 2))
    m, n = generator.sample(range(2, 30), 2)
    numbers = {"a": str(a), "b": str(b), "m": str(m), "n": str(n)}
    question = fill(generator.choice(kind.wordings[_PARTS[part]]), numbers)
    call = f"Calculate( {fill(kind.expression, numbers)} )"
    return call, Row({"question": question}, str(kind.value(a, b, m, n)), call)


splits = partial(generated_splits, "float_arithmetic", _draw)

DATASET = tool_set(
    "float_arithmetic",
    "Float-Arithmetic",
    TASK,
    splits,
    recipe=replace(CALLING, pairs=8, cut_rows=2, y_batch=4),
    caller=CALLER,
    edge_prompts={"note_to_cloud": NOTE_TO_CLOUD},
    examples=[
        Row(
            {"question": "Soup is 4.35 dollars and bread is 1.80 dollars. What do both cost?"},
            "6.15",
            "Calculate(4.35 + 1.80)",
        ),
        Row(
            {"question": "A tile covers 12.25 square feet. What area do 8 tiles cover?"},
            "98",
            "Calculate(12.25 * 8)",
        ),
    ],
)

"""Character-Counting: how often a letter occurs in a word. Generated, with exact answers."""

import random
import string
from dataclasses import replace
from functools import partial

from leap_core.task import Row, Task, fill
from leap_paper.datasets import float_comparison
from leap_paper.datasets.dataset import CALLING, tool_set
from leap_paper.datasets.generated import generated_splits

# The paper's Tables 9 and 10. The adapter's template keeps only the call form of Table 11.
TASK = Task(
    kind="tool",
    metric="accuracy",
    cloud_template=float_comparison.TASK.cloud_template,
    manual_template=float_comparison.TASK.manual_template,
    hint_template="Let us think step by step.\n{question}",
    adapter_template="Reply: {reply}\nInput: {question}\nName the word and the letter:",
    hint_tokens=10,
    reply_tokens=12,
)

# The paper's Table 11, for a caller that is not trained.
CALLER = """\
Your task is to add calls to a API named "Count" to a piece of text. The calls should help you \
count how many chars in a word. You can call the API by writing "[Count(word,char)]".
Examples:
- Input: how many 'r' in word 'kiwifruit'? Output: Answer:[Count(kiwifruit,r)]
- Input: how many 'a' in word 'apricot'? Output: Answer:[Count(apricot,a)]
- Input: how many 'b' in word 'broccoli'? Output: Answer:[Count(broccoli,b)]
Task: Given the following question, add the 'Count' calling text and format the output as \
specified like Answer:[Count(A,B)].
Input: {question} Output:"""

# As in the paper's example, the word and the letter are always quoted.
WORDINGS = {
    "training": (
        "how many '{letter}' in word '{word}'?",
        "How many times does '{letter}' appear in '{word}'?",
        "Count the letter '{letter}' in '{word}'.",
        "In '{word}', how often do you see '{letter}'?",
        "Take the word '{word}' and count every '{letter}'.",
        "What is the number of '{letter}' characters in '{word}'?",
        "Spell '{word}'. How many '{letter}' did you write?",
        "'{word}' contains '{letter}' how many times?",
        "I wonder how often '{letter}' turns up when I type '{word}'.",
        "Tell me the frequency of '{letter}' within '{word}'.",
        "Look at '{word}': how many of its letters are '{letter}'?",
        "Find each '{letter}' that '{word}' has, and give the total.",
        "Letter '{letter}', word '{word}'. How many matches?",
        "Word '{word}', letter '{letter}'. Give the count.",
        "A child writes '{word}' on the board. How many times is '{letter}' written?",
        "Is there any '{letter}' in '{word}', and if so how many?",
        "Report how many copies of '{letter}' the string '{word}' holds.",
        "'{letter}' occurs in '{word}' how often?",
        "For the term '{word}', tally the character '{letter}'.",
        "Please check '{word}' for '{letter}' and say how many you found.",
    ),
    "selection": (
        "How frequently is '{letter}' used to spell '{word}'?",
        "Go through '{word}' and add up the '{letter}' letters.",
        "The password is '{word}'. State the number of '{letter}' in it.",
        "With '{letter}' as the target, how many hits does '{word}' give?",
        "Scan '{word}' for the symbol '{letter}'; what is the sum?",
        "Give the occurrences of '{letter}' inside '{word}'.",
    ),
    "test": (
        "If I delete every '{letter}' from '{word}', how many letters go?",
        "Someone printed '{word}' on a sign. What number of '{letter}' does it show?",
        "Work out how many instances of '{letter}' are hidden in '{word}'.",
        "Read '{word}' slowly and note each '{letter}'. How many notes are there?",
        "Which number says how often '{word}' uses '{letter}'?",
    ),
}

_ALL_WORDS = """
abandon accessory accordion address afternoon alligator alphabet ambassador anniversary antenna
apartment appetite aquarium armadillo artichoke asparagus assistant attention avalanche avocado
backpack balloon banana barbecue baseball basketball battery beginning bicycle blackberry blizzard
blossom blueberry bookkeeper boomerang bottle breakfast bubble buffalo butterfly cabbage calendar
cannonball caravan carrot caterpillar cauliflower celebrate cellar cemetery challenge channel cheese
cheetah cherry chimpanzee chocolate cinnamon classroom coconut coffee college committee compass
cranberry crocodile cucumber cupboard curriculum daffodil dandelion daughter dessert difference
dinosaur dolphin doorbell dragonfly eggplant electricity elephant elevator embarrass encyclopedia
engineer envelope evergreen excellent experience feather festival fireplace flamingo football forest
freezer furniture giraffe gooseberry gorilla grammar grapefruit grasshopper greenhouse guitar hammer
happiness harmonica hazelnut hedgehog helicopter hippopotamus honeybee hospital hurricane illusion
independence initiative innocent institution jellyfish kangaroo kettle keyboard kindergarten kitten
ladder lavender lemonade lettuce library lighthouse lollipop macaroni magazine mammal mandarin
marmalade marshmallow mathematics mattress message millennium minimum mirror mosquito mountain
mozzarella museum mushroom necessary necklace nectarine newspaper nineteen noodle notebook occasion
octopus opportunity orchestra ostrich papaya parallel parrot passenger peppermint photograph
pineapple pistachio pomegranate popcorn porcupine possession potato professor pumpkin puzzle rabbit
raccoon raspberry reference refrigerator reindeer remember restaurant rhinoceros ribbon saxophone
scissors seventeen shampoo skeleton spaghetti squirrel staircase statistics strawberry submarine
success sunflower tangerine teaspoon telephone television temperature tennis thermometer tomato
tomorrow toothbrush tortoise trumpet tunnel umbrella university vacuum valley vanilla vegetable
village volcano volleyball wallpaper watermelon weekend wheelbarrow whistle wilderness window
woodpecker yesterday zucchini
""".split()  # noqa: SIM905
WORDS = {
    "test": _ALL_WORDS[::5],
    "selection": _ALL_WORDS[1::10],
    "training": [word for i, word in enumerate(_ALL_WORDS) if i % 5 and i % 10 != 1],
}


def _draw(part: str, generator: random.Random) -> tuple[tuple[str, str], Row]:
    word = generator.choice(WORDS[part])
    letter = generator.choice(string.ascii_lowercase if generator.random() < 0.1 else word)
    question = fill(generator.choice(WORDINGS[part]), {"word": word, "letter": letter})
    # With its quotes, each argument keeps the tokens that it has in the question.
    call = f"Count( '{word}' , '{letter}' )"
    return (word, letter), Row({"question": question}, str(word.count(letter)), call)


splits = partial(generated_splits, "character_counting", _draw)

DATASET = tool_set(
    "character_counting",
    "Character-Counting",
    TASK,
    splits,
    recipe=replace(CALLING, pairs=8, cut_rows=2, y_batch=4),
    repeats_with_cloud=False,
    caller=CALLER,
    examples=[
        Row({"question": "How often is 's' found in 'sassafras'?"}, "4"),
        Row({"question": "Count 'e' in 'beekeeper'."}, "5"),
    ],
)

"""How much tuning with selected hints does. A dry run reads this without loading torch."""

FOLDS = 5
MOST_OUT_OF_FOLD = 5000  # rows that are held out in turn; the edge itself learns from all
FIRST_LOOK = 24  # rows that tell whether the plain cloud can be the better half
POOL = (32, 240)  # the fewest and the most rows that are sent while tuning
POOL_BESIDE_A_PILE = 120  # the most, where calls do more good on unsolved rows
BATCH = (24, 200)  # the fewest and the most rows of a pile that are sent before replies spread
PROBE = 8  # rows that tell whether the cloud's answers move with x
RACE = (16, 48)  # rows for the first step of every knob, and for the best of them
FINALISTS = 3  # the best x of a search, which are then tried on the rows that it did not see
ROUNDS, STEPS = 4, 4
PAIRS, CUT_ROWS = 12, 3  # upper and lower rows in a step, each with a direction of its own

# The pool is asked plainly, at the start and for each finalist, and a quarter of it in each round.
# A second question to the cloud is the plain one. Each of five knobs has a step, and two x leap.
_POOLS = (2 + FINALISTS) * POOL[1] + (ROUNDS + 1) * POOL[1] // 4
MOST_CALLS = _POOLS + 5 * RACE[0] + 8 * RACE[1] + ROUNDS * (STEPS + 1) * 3 * (PAIRS + CUT_ROWS)

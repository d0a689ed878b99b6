"""The price of a call, and the sample sizes of tuning with selected hints.

These constants are apart from the code that uses them, so that a dry run can read them without
loading torch.
"""

# A row is sent if the reply is expected to add this much to its chance of being right. So 12 calls
# must correct one answer.
CALL_PRICE = 0.08
# In a pool the price starts lower, because the first replies also teach the edge. It then rises
# towards the second value, because later ones mostly repeat their neighbours'.
POOL_PRICES = (0.04, 0.24)
HALFWAY_REPLIES = 700  # at which it is halfway there

# Cross-validation of the edge
FOLDS = 5
MOST_OUT_OF_FOLD = 5000  # examples that are predicted out of fold; the edge itself learns from all

# Labelled examples that are sent, to learn how far the cloud can be trusted
MOST_TRIAL_ROWS = 240  # which tell its accuracy to within about 5 points
MOST_TRIAL_ROWS_WITH_POOL = 40  # fewer, because a call about the pool also answers a row
SMALLEST_BATCH = 24  # rows of the pool that are sent between two runs of label propagation

# The search for a better hint, whose stages grow in cost (see search.py)
PROBE = 12  # rows that tell whether the cloud's answers depend on x at all
FIRST_RACE = 16  # rows on which one step in each coordinate of x is tried
SECOND_RACE = 48  # rows on which the best of those steps are tried again
FINALISTS = 3  # the best settings, which are then tried on rows that the search did not see

# ZoCP, the last stage of that search
ROUNDS = 4
STEPS = 4  # in each round
PAIRS = 12  # upper rows in a step, each evaluated at two points along its own direction
CUT_ROWS = 3  # lower rows in a step, likewise

# An upper bound on the calls about labelled examples, for the dry run and the progress bar.
_COORDINATES = 5  # of x
# All trial rows are sent with the starting hint, and with each finalist. A follow-up after "none of
# these" is the same prompt for every x, and so at most one further call for a row.
_FULL_TRIAL_CALLS = (2 + FINALISTS) * MOST_TRIAL_ROWS
# A quarter of them is sent before ZoCP's first round and after each.
_ROUND_CALLS = (ROUNDS + 1) * MOST_TRIAL_ROWS // 4
# The second race tries the best step, all helpful steps together, each step again, and ZoCP's x.
_RACE_CALLS = PROBE + _COORDINATES * FIRST_RACE + (_COORDINATES + 3) * SECOND_RACE
# Each row of a step is sent at x and at two points beside it.
_STEP_CALLS = ROUNDS * (STEPS + 1) * 3 * (PAIRS + CUT_ROWS)
MOST_CALLS = _FULL_TRIAL_CALLS + _ROUND_CALLS + _RACE_CALLS + _STEP_CALLS

"""The names of the files in a tuned folder. book/privacy.md says what each of them holds."""

# Of the manifest and of the checkpoint. 4 stores the n-gram model without its training texts.
FORMAT_VERSION = 4

MANIFEST = "leap.json"  # written last, so a folder that has it is complete
CHECKPOINT = "checkpoint.safetensors"  # of written hints, while tuning could still go on
CALIBRATION = "calibration.json"
OUTDATED_CALIBRATION = "calibration-outdated.json"  # set aside by a new tuning; never read
CALIBRATION_ATTEMPTS = "calibration-attempts.json"  # each attempt at an accuracy guarantee
REPLIES = "replies.json"  # the cloud's answer to each row that tuning has asked about
ANSWERS = "answers.jsonl"  # to the unlabelled pool; the user may edit it
OLD_ANSWERS = "answers.old-{}.jsonl"  # numbered from 1; earlier answers that must not be lost
ANSWERS_CSV = "answers.csv"  # the same as a table, with --format csv
OLD_ANSWERS_CSV = "answers.old-{}.csv"

REVIEW = "review.csv"  # the sheet that a person fills in
LATER_REVIEW = "review-{}.csv"  # numbered from 2, because a filled-in sheet is never replaced
PASSED_IN_LABELS = "reviewed.csv"  # the labels of sheets that were given with --review
REVIEW_SHEETS = "review*"  # a pattern for all of these, and for what a spreadsheet saves them as
WRITTEN_FILES = "tables.json"  # the checksums by which an edited table is recognised

# A "part" is a subfolder with one model. These are the parts of written hints.
HINT_WRITER = "hint_writer"
ADAPTER = "adapter"
EDGE_ONLY = "edge_only"
WRITTEN_PARTS = (HINT_WRITER, ADAPTER, EDGE_ONLY)

# The one part of selected hints, and its files.
EDGE = "edge"
ROWS = "rows.json"
TENSORS = "weights.safetensors"

SCRATCH = ".partial"  # where new files are made
STAGED = ".next"  # the scratch folder once it is complete, until its files have been moved in
LOCK = ".writing"

"""The versions of the library's methods, for the keys of the records that run them.

Raise a version with any change that would alter a result. `tests/paper/test_golden.py` fails until
you do. A job's own version joins these through `combined_version`.
"""

from leap_core.selected import fit as selected_fit
from leap_core.written import fit as written_fit
from leap_paper.records.job import combined_version

SOLVER = 1  # of `leap_core.solver`, and of `leap_core.problem`, which poses its problem
WRITTEN = combined_version(written_fit.METHOD_VERSION, SOLVER)  # the paper's form
SELECTED = combined_version(selected_fit.METHOD_VERSION, SOLVER)  # our default form

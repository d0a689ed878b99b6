"""The tables of the appendix's worked examples."""

import pandas as pd

from leap_core.tools import run_call
from proofs.ours.worked_examples import TABLE_8, TABLE_11, call_for


def table_8() -> pd.DataFrame:
    rows = [(each.question, each.call, each.answer, run_call(each.call)) for each in TABLE_8]
    return pd.DataFrame(rows, columns=["Question", "Our call", "Printed", "Our tool"])


def table_11() -> pd.DataFrame:
    rows = [(text, call, run_call(call), run_call(call_for(text))) for text, call in TABLE_11]
    return pd.DataFrame(rows, columns=["Question", "Printed call", "It gives", "Right answer"])

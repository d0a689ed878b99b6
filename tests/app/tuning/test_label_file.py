"""The table of label names and descriptions that `--labels` gives."""

import pandas as pd
import pytest

from leap_app.tuning.label_file import read_labels

DESCRIBED = {"tech": "", "billing": "Invoices, fees"}


@pytest.mark.parametrize(
    "content",
    [
        '{"label": "tech"}\n{"label": "billing", "description": "Invoices, fees"}',
        'label,description\ntech,\nbilling,"Invoices, fees"',
        'Label,Descriptions\ntech,\nbilling,"Invoices,\nfees"',
    ],
)
def test_the_descriptions_that_are_there_are_used(tmp_path, caplog, content):
    (tmp_path / "labels").write_text(content)
    assert read_labels(tmp_path / "labels") == DESCRIBED
    assert not caplog.text


def test_bare_names_and_described_ones_may_be_mixed():
    labels = iter(["tech", {"label": "billing", "description": "Invoices, fees"}])
    assert read_labels(labels) == DESCRIBED


@pytest.mark.parametrize("write", [pd.DataFrame.to_csv, pd.DataFrame.to_parquet])
def test_a_column_that_may_hold_the_descriptions_is_named(tmp_path, caplog, write):
    write(pd.DataFrame({"label": ["a", "b"], "meaning": ["x", "y"]}), tmp_path / "labels")
    assert read_labels(tmp_path / "labels") == {"a": "", "b": ""}
    assert "does not read 'meaning'." in caplog.text

"""The manual's first page shows what its commands really print."""

import re

import pytest
from walkthrough import PAGE, with_real_output


def wording(page):
    """The words without their numbers and the tables' rows, which another processor may change."""
    lines = (line for line in page.splitlines() if not line.startswith("|"))
    return re.findall(r"[A-Za-z]+", " ".join(lines))


@pytest.mark.long
def test_every_command_runs_and_prints_what_the_page_shows(tmp_path):
    """If it fails, run walkthrough.py, and check the page's text against the new output."""
    page = PAGE.read_text("utf-8")
    assert wording(with_real_output(page, tmp_path)) == wording(page)

import pandas as pd
import pytest
from fake_endpoint import FakeEndpoint
from sandwiches import by_parity

from leap_paper.datasets import invented


@pytest.fixture(scope="session")
def reviews(tmp_path_factory):
    """A file of 60 rows: 12 for testing, so 36 calls are reserved."""
    path = tmp_path_factory.mktemp("rows") / "reviews.csv"
    rows = [(r.fields["sentence"], r.answer) for r in invented.reviews(0, 0, 60, 0).selection]
    pd.DataFrame(rows, columns=["text", "mood"]).to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def answer():
    return lambda prompt: "positive" if by_parity(prompt) == "Great" else "negative"


@pytest.fixture
def server(answer):
    with FakeEndpoint(answer) as fake:
        yield fake

"""A Python function as the cloud, wherever Python names one."""

import pytest
from shipping import knowing, things
from sklearn.base import clone

import leap_core
from leap_core import FunctionCloud, InputError, LeapError
from leap_core.cloud.interface import Request
from leap_core.cloud.ledger import Ledger
from leap_core.cloud.meter import Meter
from leap_paper.extending import Row, Task, compare, dataset

ROWS, NEW = things(40), things(8, seed=1)
REQUESTS = [Request(f"prompt {number}", 4) for number in range(6)]
SUFFIX = "old"


def texts(cloud, ledger):
    return [reply.text for reply in Meter(cloud, Ledger(ledger)).ask(REQUESTS)]


class Flaky:
    """Fails on its fourth call, and on no other."""

    def __init__(self, failure):
        self.failure, self.prompts = failure, []

    def ask(self, prompt):
        self.prompts.append(prompt)
        return self.failure() if len(self.prompts) == 4 else prompt.upper()


def test_no_function_gets_the_replies_of_another(tmp_path, monkeypatch):
    def closure(word):
        return lambda prompt: word

    def reads_a_global(prompt):
        return SUFFIX

    ledger = tmp_path / "ledger"
    for function in [lambda _: "one", lambda _: "two", closure("a"), closure("b"), reads_a_global]:
        assert set(texts(FunctionCloud(function), ledger)) == {function("")}
    monkeypatch.setitem(globals(), "SUFFIX", "new")
    assert set(texts(FunctionCloud(reads_a_global), ledger)) == {"new"}


def test_a_name_shares_replies(tmp_path):
    first = texts(FunctionCloud(str.upper, "v1"), tmp_path / "ledger")
    assert texts(FunctionCloud(pytest.fail, "v1"), tmp_path / "ledger") == first
    assert texts(FunctionCloud(str.title, "v2"), tmp_path / "ledger")[0] == "Prompt 0"


@pytest.mark.parametrize(
    ("failure", "message"),
    [(lambda: 1 / 0, "raised ZeroDivisionError"), (lambda: None, "return a str, not NoneType")],
)
def test_a_failure_is_explained_and_loses_no_reply(tmp_path, failure, message):
    flaky, ledger = Flaky(failure), tmp_path / "ledger"
    cloud = FunctionCloud(flaky.ask)
    with pytest.raises(LeapError, match=f"{message}.*name='{cloud.name}'"):
        texts(cloud, ledger)
    assert texts(FunctionCloud(str.title), ledger)[0] == "Prompt 0"
    assert texts(FunctionCloud(flaky.ask), ledger) == [r.prompt.upper() for r in REQUESTS]
    assert len(flaky.prompts) == len(REQUESTS) + 1


def test_a_meter_needs_no_file(tmp_path, monkeypatch):
    monkeypatch.setenv("LEAP_CACHE_DIR", str(tmp_path))
    meter = Meter(FunctionCloud(str.upper))
    assert meter.ask(REQUESTS) == meter.ask(REQUESTS)
    assert meter.sent == len(REQUESTS) and not list(tmp_path.iterdir())


def test_tune_and_load(tiny, tmp_path):
    function, out = knowing(ROWS + NEW), tmp_path / "out"
    options = {"encoder": tiny(), "ledger": tmp_path / "ledger", "budget": 200}
    right = [row["label"] for row in NEW]
    tuned = leap_core.tune(ROWS, "text", "label", out, cloud=function, **options)
    assert tuned.predict(NEW) == leap_core.load(out, cloud=function).predict(NEW) == right
    with pytest.raises(InputError, match=r"load\(folder, cloud=function\)"):
        leap_core.load(out).predict(NEW)
    assert len(leap_core.load(out).predict(NEW, edge_only=True)) == len(NEW)
    with pytest.raises(InputError, match=r"FunctionCloud\(function, name='answer-"):
        leap_core.tune(ROWS, "text", "label", out, cloud=str.upper, **options)
    with pytest.raises(InputError, match="prompt alone"):
        leap_core.tune(ROWS, "text", "label", out, cloud=function, reply_tokens=9)


def test_the_classifier(tiny):
    model = leap_core.SandwichClassifier(cloud=knowing(ROWS + NEW), encoder=tiny(), budget=100)
    model = clone(model).fit([row["text"] for row in ROWS], [row["label"] for row in ROWS])
    assert model.score([row["text"] for row in NEW], [row["label"] for row in NEW]) == 1


def test_compare():
    words = ["yes", "no"]
    rows = [Row({"text": f"{n} {words[n % 2]}"}, words[n % 2]) for n in range(60)]
    task = Task(
        "choice", "accuracy", "{text} {hint}", "{text}", "{text}", "{reply}", 4, 4, 4, words
    )
    data = dataset("echo", task, rows[:50], rows[50:])

    def score(cloud):
        (record,) = compare(data, ["manual"], scale="smoke", cloud=cloud)
        return record.results["metrics"]["accuracy"]

    assert score(lambda prompt: prompt.split()[-1]) == 1
    assert score(lambda prompt: "no" if prompt.endswith("yes") else "yes") == 0

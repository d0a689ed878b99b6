import pytest
from fake_endpoint import FakeEndpoint

from leap_paper.chapters import claims, standalone
from leap_paper.chapters.standalone import CLOUD, EDGE, SANDWICH
from leap_paper.harness import grid
from leap_paper.harness.measures import WITHOUT_CLOUD
from leap_paper.records.record import Record
from leap_paper.report import across_sets


def record(right_alone=80, sandwich_seconds=0.5, base_url=None):
    def scores(right):
        return {"test_scores": [int(row < right) for row in range(100)]}

    settings = {"method": "standalone", "seed": 0, "base_url": base_url}
    seconds = {CLOUD: [0.2, 0.3] * 10, SANDWICH: [sandwich_seconds] * 20, EDGE: [0.1] * 20}
    results = scores(80) | {"controls": {CLOUD: scores(0), EDGE: scores(right_alone)}}
    settings |= {"task": {"metric": "accuracy"}}
    return Record("standalone", 1, settings, {}, results | {"seconds": seconds}, {})


@pytest.mark.parametrize(
    ("right_alone", "verdict"), [(10, "holds"), (60, "smaller than claimed"), (78, "does not hold")]
)
def test_whether_the_edge_needs_its_cloud(right_alone, verdict):
    tuned = record(right_alone)
    tuned.settings.update(dataset="float_arithmetic", method="sandwich", variant="main")
    tuned.results["controls"][WITHOUT_CLOUD] = tuned.results["controls"][EDGE]
    assert claims.tool_use([tuned])[1].verdict == verdict
    table = across_sets.overview_table([tuned], ["sandwich", WITHOUT_CLOUD])
    assert (table["sandwich"][0], table[WITHOUT_CLOUD][0]) == ("80.0", f"{right_alone}.0")


@pytest.mark.parametrize(
    ("seconds", "verdict"), [(0.1, "holds"), (0.25, "cannot tell"), (0.5, "does not hold")]
)
def test_whether_the_sandwich_is_faster(seconds, verdict):
    assert claims.latency([record(sandwich_seconds=seconds)])[0].verdict == verdict


def test_only_a_call_to_a_local_cloud_is_given_a_delay():
    assert standalone.table([record()])["ms a question"].tolist() == ["350", "600", "100"]
    remote = record(base_url="http://127.0.0.1:1")
    assert standalone.table([remote])["ms a question"].tolist() == ["250", "500", "100"]


def test_it_is_run_once_and_only_beside_both_of_its_settings():
    assert len(standalone.jobs(grid.plan("tools", seeds="0,1,2"))) == 1
    assert not standalone.jobs(grid.plan("tools", methods="edge-only,sandwich"))
    assert not standalone.jobs(grid.plan("tools", "character_counting"))


def test_a_timed_question_reaches_the_cloud_whatever_the_ledger_holds():
    with FakeEndpoint(lambda prompt: "1") as server:
        endpoint = {"cloud": server.model, "base_url": server.url}
        (job,) = standalone.jobs(grid.plan("tools", scale="smoke", **endpoint))
        first = job.compute()
        assert len(server.requests) <= job.calls.tuning + job.calls.testing
        server.requests.clear()
        job.compute()
    assert len(server.requests) == 2 * len(first["test_scores"])

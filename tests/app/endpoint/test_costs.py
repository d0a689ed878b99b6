"""The dry run's estimate covers all that an endpoint is sent."""

import json

from fake_endpoint import FakeEndpoint
from shipping import knowing, on, things

import leap_core
from leap_app.endpoint.costs import Price, tokens_in
from leap_app.options import Options
from leap_app.tuning.dry_run import estimate
from leap_app.tuning.plan import make_plan


def test_a_call_is_estimated_with_its_schema(tiny, tmp_path):
    rows, test = things(40), things(30, seed=1)
    with FakeEndpoint(knowing(rows)) as server:
        options = on(server, tiny, tmp_path) | {"budget": 120}
        leap_core.tune(rows, "text", "label", tmp_path / "out", test=test, **options)
    plan = make_plan(rows, "text", "label", Options.among(options), test)

    def estimated(price):
        phase = estimate(plan, price)["phases"]["test_plain_cloud"]
        return phase["estimated_cost"] / phase["most_calls"]

    plain = min((request.body for request in server.requests), key=lambda body: len(str(body)))
    sent = tokens_in(plain["messages"][0]["content"] + json.dumps(plain["response_format"]))
    assert sent <= estimated(Price(prompt=1e6, reply=0)) <= 1.2 * sent
    assert estimated(Price(prompt=0, reply=1e6)) == plain["max_tokens"]

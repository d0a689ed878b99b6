"""Models that reason before they answer, and the options that make them usable."""

import json
import re

import fake_endpoint as fake
import pytest
from fake_endpoint import FakeEndpoint
from sandwiches import CPU

from leap_app.endpoint.connect import connect
from leap_app.options import CloudOptions
from leap_core.cloud.interface import CloudError, Request
from leap_core.cloud.ledger import Ledger, request_key
from leap_core.cloud.meter import Meter
from leap_core.errors import InputError

REQUESTS = [Request(f"q{i}", 8) for i in range(40)]
CHOICE = Request("Which team?", 8, choices=("billing", "shipping", "tech"))
ANALYSIS = "<|channel|>analysis<|message|>The label is billing at first sight."
FINAL = "<|end|><|start|>assistant<|channel|>final"
OWN_FIELD = fake.completion("")
OWN_FIELD.body["choices"][0]["message"]["reasoning_content"] = "The user wants a label."


@pytest.fixture
def meter(tmp_path):
    def meter(server, **options):
        cloud = connect(server.model, server.url, CPU, CloudOptions(**options))
        return Meter(cloud, Ledger(tmp_path / "ledger"))

    return meter


def stored(meter):
    return meter.ledger.look_up(request_key(meter.cloud.identity, each) for each in REQUESTS)


@pytest.mark.parametrize(
    "response",
    [
        fake.null_content("length"),
        fake.completion("<think>\nThe user", "length"),
        fake.completion("Okay, let's see. The user", "length"),
        fake.error(400, "max_tokens or model output limit was reached."),
        OWN_FIELD,
        fake.completion(ANALYSIS, "length"),
        fake.completion(f"<|start|>assistant{ANALYSIS}", "length"),
    ],
)
@pytest.mark.parametrize("count", [1, 40])
def test_empty_replies_stop_the_run_and_stay_out_of_the_ledger(meter, response, count):
    with FakeEndpoint(lambda prompt: response) as server:
        run = meter(server, concurrency=32)
        with pytest.raises(CloudError, match=r"reasoning.*--reply-tokens.*--extra-body"):
            run.ask(REQUESTS[:count])
    assert len(server.requests) == min(count, 3) and not stored(run)


@pytest.mark.parametrize(
    "text",
    [
        f"{ANALYSIS}{FINAL}<|message|>shipping",
        f"{ANALYSIS}{FINAL}<|message|>shipping<|return|>",
        f'{ANALYSIS}{FINAL} <|constrain|>json<|message|>{{"answer": "shipping"}}',
        "<|channel>thought\nIt may be billing.<channel|>shipping",
    ],
)
def test_only_the_final_channel_is_the_answer(meter, text):
    with FakeEndpoint(lambda prompt: text) as server:
        assert meter(server).ask([CHOICE])[0].text == "shipping"


@pytest.mark.parametrize(
    ("reasoning", "finish", "answer"),
    [
        ('{"answer": "shipping"}', "stop", "shipping"),
        ('{"answer": "shipping"}', "length", ""),
        ('I might say {"answer": "billing"}, but', "stop", ""),
    ],
)
def test_a_finished_choice_in_the_reasoning_field_is_the_answer(meter, reasoning, finish, answer):
    response = fake.null_content(finish)
    response.body["choices"][0]["message"]["reasoning_content"] = reasoning
    with FakeEndpoint(faults=[None, response]) as server:
        assert meter(server).ask([REQUESTS[0], CHOICE])[1].text == answer


@pytest.mark.parametrize(
    ("completion", "reasoning", "total"),
    [(5, 800, 905), (805, 800, 905), (5, None, 905), (5, 800, None), (500, 305, 905)],
)
def test_reasoning_tokens_are_counted_once(meter, completion, reasoning, total):
    response = fake.completion("shipping", usage=(100, completion))
    details = {"reasoning_tokens": reasoning}
    response.body["usage"] |= {"total_tokens": total, "completion_tokens_details": details}
    with FakeEndpoint(faults=[response]) as server:
        (run := meter(server)).ask([CHOICE])
    assert (run.usage["prompt_tokens"], run.usage["reply_tokens"]) == (100, 805)


def test_a_model_that_answers_now_and_then_is_stopped_and_its_answers_are_kept(meter):
    with FakeEndpoint(faults=[None] + [fake.null_content("length")] * 39) as server:
        run = meter(server)
        with pytest.raises(CloudError, match="reasoning"):
            run.ask(REQUESTS)
    assert len(server.requests) <= 7 and [reply.text for reply in stored(run).values()] == ["Q0"]


def test_a_few_rows_that_run_out_are_outcomes(meter):
    with FakeEndpoint(faults=([None] * 9 + [fake.null_content("length")]) * 4) as server:
        (run := meter(server)).ask(REQUESTS)
    assert (run.usage["truncated"], len(stored(run)), len(server.requests)) == (4, 40, 40)


def test_options_reach_the_request_and_only_then_the_key(meter):
    extra = {"chat_template_kwargs": {"enable_thinking": False}, "temperature": 0.6, "seed": None}
    with FakeEndpoint() as server:
        for options in ({}, {"concurrency": 9, "extra_body": {}}, {"reply_tokens": 900}):
            meter(server, **options).ask(REQUESTS[:1])
        meter(server, extra_body=extra).ask(REQUESTS[:1])
        meter(server, extra_body=dict(reversed(extra.items()))).ask(REQUESTS[:1])
    plain, longer, extended = (request.body for request in server.requests)
    assert longer == plain | {"max_tokens": 900}
    assert extended | {"seed": None} == plain | extra and "seed" not in extended


def test_a_users_own_field_never_gives_way(meter):
    server = FakeEndpoint(lambda prompt: fake.error(400, "Unsupported: temperature"))
    with server, pytest.raises(CloudError, match="Unsupported: temperature"):
        meter(server, extra_body={"temperature": 2}).ask(REQUESTS)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"concurrency": 0}, "`concurrency` must be a whole number"),
        ({"reply_tokens": "8"}, "`reply_tokens` must be a whole number"),
        ({"reply_tokens": True}, "`reply_tokens` must be a whole number"),
        ({"extra_body": "{}"}, "must be a JSON object"),
        ({"extra_body": {"a": {1}}}, "must be a JSON object"),
        ({"extra_body": {"stream": True}}, "may not set 'stream'"),
        ({"extra_body": {"max_tokens": 9}}, "--reply-tokens"),
        ({"extra_body": {"top_k": 1}}, "is for an endpoint"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(InputError, match=message):
        connect("model", None, CPU, CloudOptions(**options))


def test_a_local_cloud_takes_the_limit_too(tiny):
    usual = connect(tiny("cloud"), None, CPU)
    short = connect(tiny("cloud"), None, CPU, CloudOptions(reply_tokens=1))
    assert short.identity == usual.identity | {"reply_tokens": "1"}
    lengths = [next(cloud.complete(REQUESTS[:1]))[0].reply_tokens for cloud in (short, usual)]
    assert lengths[0] == 1 < lengths[1]


def test_the_first_advice_works_on_a_model_that_must_reason(meter):
    def rule(body):
        if body.get("reasoning_effort") == "none":
            return fake.error(400, "Unsupported value: 'reasoning_effort' does not support 'none'.")
        return body["max_tokens"] < 500 and fake.null_content("length")

    with FakeEndpoint(rule=rule) as server:
        with pytest.raises(CloudError) as stop:
            meter(server).ask(REQUESTS[:1])
        tokens, body = re.search(r"-tokens (\d+) --extra-body '(.*?)'", str(stop.value)).groups()
        advised = meter(server, reply_tokens=int(tokens), extra_body=json.loads(body))
        assert advised.ask(REQUESTS[:1])[0].text == "Q0"
        with pytest.raises(CloudError, match='try "low"'):
            meter(server, extra_body={"reasoning_effort": "none"}).ask(REQUESTS[:1])

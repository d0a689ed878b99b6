"""What a request holds, and the many ways in which servers take it and reply."""

import math

import fake_endpoint as fake
import pytest
from fake_endpoint import FakeEndpoint

from leap_app.endpoint.chat import OMISSION, Endpoint
from leap_core.cloud.interface import CloudError, Request

TOO_LONG = fake.error(400, "'max_tokens' is too large: the maximum context length is 300 tokens.")


def ask(server, request):
    return next(Endpoint(server.model, server.url).complete([request]))[0]


def refusing(**responses):
    return lambda body: next((r for field, r in responses.items() if field in body), None)


def test_a_request_holds_exactly_the_documented_fields():
    with FakeEndpoint() as server:
        ask(server, Request("{x} é \ud83d", 5))
        ask(server, Request("{x} é \ud83d", 5, ("a", "b")))
    plain = {
        "model": server.model,
        "messages": [{"role": "user", "content": "{x} é \ufffd"}],
        "max_tokens": 5,
        "temperature": 0,
        "top_p": 1,
        "presence_penalty": 0,
        "frequency_penalty": 0,
        "seed": 1,
    }
    with_options = {**plain, "logprobs": True, "top_logprobs": 20}
    assert [request.body for request in server.requests] == [plain, with_options]


def test_a_reasoning_model_is_learnt_once_and_the_identity_stays(caplog):
    rule = refusing(
        max_tokens=fake.error(400, "'max_tokens' is not supported. Use 'max_completion_tokens'."),
        temperature=fake.error(400, "'temperature' does not support 0. Only 1 is supported."),
        logprobs=fake.error(403, "You are not allowed to request logprobs from this model"),
    )
    with FakeEndpoint(rule=rule) as server:
        endpoint = Endpoint(server.model, server.url)
        before = dict(endpoint.identity)
        assert sum(map(len, endpoint.complete([Request("hi", 9, ("a",))] * 6))) == 6
    last = server.requests[-1].body
    assert last["max_completion_tokens"] == 9
    assert not {"max_tokens", "temperature", "logprobs", "top_logprobs"} & set(last)
    assert (len(server.requests), endpoint.identity) == (9, before)
    assert caplog.text.count("replies may vary") == 1


@pytest.mark.parametrize(
    ("field", "refusal"),
    [
        ("seed", fake.Response(422, {"detail": "Unexpected fields in the request: {'seed'}"})),
        (
            "seed",
            fake.Response(422, {"detail": [{"loc": ["body", "seed"], "input": "temperature"}]}),
        ),
        ("presence_penalty", fake.error(400, "This model does not support presencePenalty.")),
        ("top_p", fake.error(400, "`temperature` and `top_p` cannot both be specified.")),
    ],
)
def test_only_the_refused_field_is_dropped(field, refusal):
    with FakeEndpoint(rule=refusing(**{field: refusal})) as server:
        assert ask(server, Request("hi", 4)).text == "HI"
    first, second = (set(request.body) for request in server.requests)
    assert first - second == {field}


def test_fields_refused_as_a_server_error_are_dropped_without_a_retry():
    refusal = fake.error(500, "It does not support parameters: ['presence_penalty', 'seed']")
    with FakeEndpoint(rule=refusing(seed=refusal)) as server:
        assert ask(server, Request("hi", 4)).text == "HI"
    first, second = (set(request.body) for request in server.requests)
    assert first - second == {"presence_penalty", "seed"}


def test_an_outage_that_mentions_a_field_drops_nothing():
    fault = fake.error(500, "The worker with seed 1 crashed.", headers=fake.SOON)
    with FakeEndpoint(faults=[fault]) as server:
        ask(server, Request("hi", 4))
    first, second = server.requests
    assert first.body == second.body


def test_fewer_candidates_are_asked_for_where_twenty_are_too_many():
    def rule(body):
        return body["top_logprobs"] > 5 and fake.error(400, "Range of top_logprobs is [0, 5]")

    with FakeEndpoint(rule=rule) as server:
        ask(server, Request("hi", 4, ("a",)))
    assert [request.body["top_logprobs"] for request in server.requests] == [20, 5]


def test_a_server_that_refuses_everything_ends_in_an_error():
    refusal = fake.error(400, "Unsupported: max_tokens, seed, temperature, top_p, top_logprobs")
    with FakeEndpoint(lambda prompt: refusal) as server, pytest.raises(CloudError, match="reject"):
        ask(server, Request("hi", 4, ("a",)))
    assert len(server.requests) == 3


def test_an_echoed_prompt_is_not_taken_for_the_servers_verdict():
    server = FakeEndpoint(lambda prompt: fake.error(400, f"Cannot handle: {prompt}"))
    with server, pytest.raises(CloudError, match="rejected"):
        ask(server, Request("My content filter ignores the temperature.", 4))
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("response", "text", "outcome"),
    [
        (fake.null_content(), "", "empty"),
        (fake.completion(" \n"), "", "empty"),
        (fake.null_content("length"), "", "truncated"),
        (fake.completion("The ans", "length"), "The ans", "truncated"),
        (fake.error(400, "max_tokens or model output limit was reached."), "", "truncated"),
        (fake.completion("Som", "content_filter"), "", "filtered"),
        (fake.completion(None, "content_filter: PROHIBITED_CONTENT"), "", "filtered"),
        (fake.error(400, "Content Exists Risk"), "", "filtered"),
        (
            fake.error(403, 'It requires moderation. Your input was flagged for "hate"'),
            "",
            "filtered",
        ),
        (fake.error(200, "Inappropriate content."), "", "filtered"),
        (fake.Response(400, {"error": {"metadata": {"raw": "content_filter"}}}), "", "filtered"),
        (fake.completion("<think>Or b?</think>\n\na"), "a", "complete"),
        (fake.filter_400(), "", "filtered"),
        (fake.error(400, "The prompt was blocked.", "content_filter"), "", "filtered"),
        (fake.Response(200, {"choices": [{"message": {"refusal": "No."}}]}), "", "filtered"),
        (fake.completion([{"type": "text", "text": "a"}, {"text": "b"}]), "ab", "complete"),
        (fake.completion("a\ud83d", finish=None), "a\ufffd", "complete"),
    ],
)
def test_outcomes_are_not_retried_and_the_run_goes_on(response, text, outcome):
    with FakeEndpoint(faults=[response]) as server:
        batches = Endpoint(server.model, server.url).complete([Request("hi", 4)] * 2)
        replies = {i: reply for batch in batches for i, reply in batch.items()}
    assert (replies[0].text, replies[0].outcome, replies[1].text) == (text, outcome, "HI")
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("usage", "counts"), [((7, 2), (7, 2)), (None, (0, 0)), ((None, "2"), (0, 0))]
)
def test_usage_may_be_missing(usage, counts):
    with FakeEndpoint(faults=[fake.completion("a", usage=usage)]) as server:
        reply = ask(server, Request("hi", 4))
    assert (reply.prompt_tokens, reply.reply_tokens) == counts


def test_a_prompt_too_long_loses_its_middle():
    prompt = "Classify this. " + "word " * 1000 + "Answer with one label."
    with FakeEndpoint(lambda prompt: TOO_LONG if len(prompt) > 1500 else prompt) as server:
        reply = ask(server, Request(prompt, 4))
        assert not ask(server, Request("short", 4)).shortened
    assert reply.shortened
    assert reply.text.startswith("Classify this.")
    assert reply.text.endswith("Answer with one label.")
    assert reply.text.count(OMISSION) == 1
    assert all("max_tokens" in request.body for request in server.requests)


@pytest.mark.parametrize("status", [413, 429])
def test_a_request_over_the_token_rate_blames_the_reply_limit(status):
    words = "Request too large on tokens per minute (TPM): Limit 8000, Requested 8500"
    server = FakeEndpoint(lambda prompt: fake.error(status, words, "rate_limit_exceeded"))
    with server, pytest.raises(CloudError, match=r"tokens a minute.*--reply-tokens"):
        ask(server, Request("word " * 1000, 8000))
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("prompt", "counted", "is_cut"),
    [
        ("包裹晚了三天还没有送到。" * 950, 2048, True),
        ("包裹晚了三天还没有送到。" * 950, 6000, False),
        ("It is late. " * 950, 2048, True),
        ("It is late. " * 950, 3800, False),
        ("It is late. " * 950, 0, False),
    ],
    ids=range(5),
)
def test_a_prompt_that_the_server_cut_silently_is_marked(prompt, counted, is_cut, caplog):
    with FakeEndpoint(lambda _: fake.completion("shipping", usage=(counted, 5))) as server:
        batches = Endpoint(server.model, server.url).complete([Request(prompt, 4)] * 2)
        assert [reply.shortened for batch in batches for reply in batch.values()] == [is_cut] * 2
    assert caplog.text.count("longer context") == is_cut


def test_shortening_stops_before_the_instruction_goes():
    with FakeEndpoint(lambda prompt: TOO_LONG) as server, pytest.raises(CloudError, match="long"):
        ask(server, Request("word " * 1000, 4))
    assert min(map(len, server.prompts)) >= 400


@pytest.mark.parametrize(
    ("options", "candidates", "expected"),
    [
        (("A", "B"), {"B": 0.6, " A": 0.2, "A": 0.1}, (0.3, 0.6)),
        (("negative", "positive"), {"Pos": 0.7, "▁neg": 0.2, "negative": 0.05}, (0.25, 0.7)),
        (("A", "B"), {"A": 0.6, "The": 0.1}, (0.6, 0.05)),
        (("A", "B"), {"A": 0.9, "B": 0}, (0.9, 0.05)),
        (("1", "10", "2"), {"2": 0.6, "1": 0.3, "10": 0.1}, (0.3, 0.1, 0.6)),
        (("card lost", "card fee", "loan"), {"loan": 0.6, "card": 0.4}, (0.2, 0.2, 0.6)),
        (("card lost", "card fee", "loan"), {"card": 0.6, "loan": 0.4}, None),
        (("A", "B"), {"The": 0.9, "Also": 0.1}, None),
        (("A", "B"), {}, None),
        ((), {"A": 0.9}, None),
    ],
)
def test_logprobs_are_mapped_to_options_by_first_token(options, candidates, expected):
    listed = {token: math.log(p) if p else -9999.0 for token, p in candidates.items()}
    with FakeEndpoint(faults=[fake.completion("x", top_logprobs=listed)]) as server:
        logprobs = ask(server, Request("hi", 1, options)).logprobs
    assert (logprobs and tuple(map(math.exp, logprobs))) == (expected and pytest.approx(expected))


CHOICE = Request("hi", 2, ("A", "B"), ("A", "B"))


def test_a_choice_is_asked_for_by_a_schema_and_comes_back_bare():
    with FakeEndpoint(lambda prompt: '{"answer": "B"}') as server:
        assert ask(server, CHOICE).text == "B"
        server.answer = lambda prompt: "I ignore schemas: A"
        assert ask(server, CHOICE).text == "I ignore schemas: A"
    body = server.requests[0].body
    assert body["response_format"]["json_schema"]["schema"]["properties"]["answer"]["enum"] == [
        *"AB"
    ]
    assert body["max_tokens"] == 2 + 16


@pytest.mark.parametrize(
    "refusal",
    [
        fake.error(400, "This response_format type is unavailable now"),
        fake.error(400, "'messages' must contain the word 'json' in some form"),
        fake.error(400, "Cannot compile ['billing', 'tech']"),
        fake.error(501, "Grammars are not implemented."),
        fake.error(404, "No endpoints found that support structured outputs."),
        fake.Response(422, {"detail": "Unsupported fields in the request: {'response_format'}"}),
    ],
)
def test_a_refused_schema_is_not_sent_again(refusal):
    with FakeEndpoint(rule=refusing(response_format=refusal)) as server:
        assert sum(map(len, Endpoint(server.model, server.url).complete([CHOICE] * 3))) == 3
    assert [request.body["max_tokens"] for request in server.requests] == [18, 2, 2, 2]


@pytest.mark.parametrize("first", [[], [CHOICE]])
def test_a_label_with_a_quotation_mark_costs_only_its_own_schema(first):
    def rule(body):
        message = '" is not allowed in string literals for structured outputs (strict=true).'
        return '27"' in str(body.get("response_format")) and fake.error(400, message)

    quoted = Request("hi", 2, choices=('27" monitor', "mouse"))
    with FakeEndpoint(rule=rule) as server:
        endpoint = Endpoint(server.model, server.url)
        for request in [*first, quoted, CHOICE, quoted]:
            assert list(endpoint.complete([request]))
    with_schema = ["response_format" in request.body for request in server.requests]
    assert with_schema[len(first) :] == [True, False, True, False]


def test_a_limit_below_the_servers_least_is_raised():
    refusal = fake.error(400, "Invalid 'max_output_tokens'. Expected a value >= 16, but got 8.")
    with FakeEndpoint(rule=lambda body: body["max_tokens"] < 16 and refusal) as server:
        assert ask(server, Request("hi", 8)).text == "HI"


@pytest.mark.parametrize(
    ("lead", "prefix"),
    [
        (['{"', "answer", '":', ' "'], ""),
        (["{", "\n", ' "', "ans", "wer", '"', ":"], ' "'),
        (['{"', "answer"], '":"'),
        (["<think>", "A", " answer", ":", " A", "?", "</think>", "\n\n"], ""),
        (["A", "</", "think", ">", '{"', "answer", '":"'], ""),
        (["**", "Answer", ":**"], " "),
    ],
)
def test_logprobs_are_found_inside_json_and_after_reasoning(lead, prefix):
    def position(candidates):
        listed = [{"token": token, "logprob": math.log(p)} for token, p in candidates.items()]
        return {**listed[0], "top_logprobs": listed}

    response = fake.completion("".join(lead) + prefix + "B")
    positions = [position({token: 0.9, "A": 0.1}) for token in lead]
    positions.append(position({prefix + "B": 0.7, prefix + "A": 0.2}))
    response.body["choices"][0]["logprobs"] = {"content": positions}
    with FakeEndpoint(faults=[response]) as server:
        assert [*map(math.exp, ask(server, CHOICE).logprobs)] == pytest.approx([0.2, 0.7])

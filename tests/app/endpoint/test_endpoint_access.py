"""Requests go to the named address only, and the key goes nowhere else."""

import logging
import sys
import traceback

import fake_endpoint as fake
import pytest
from fake_endpoint import FakeEndpoint

from leap_app.endpoint.access import KEY_VARIABLES, PLACEHOLDER_KEY, Key
from leap_app.endpoint.address import normalise_url
from leap_app.endpoint.chat import Endpoint
from leap_app.options import CloudOptions
from leap_core.cloud.interface import CloudError, Request
from leap_core.errors import InputError

KEY = "sk-made-up-0123456789"


@pytest.fixture(autouse=True)
def no_key(monkeypatch):
    for variable in (*KEY_VARIABLES, "LEAP_HEADERS"):
        monkeypatch.delenv(variable, raising=False)


def ask(server):
    return next(Endpoint(server.model, server.url).complete([Request("hi", 4)]))[0]


@pytest.mark.parametrize(
    ("variables", "sent"),
    [
        ({}, PLACEHOLDER_KEY),
        ({"OPENAI_API_KEY": "theirs", "LEAP_API_KEY": ""}, PLACEHOLDER_KEY),
        ({"OPENAI_API_KEY": "theirs", "LEAP_API_KEY": " ours\n"}, "ours"),
    ],
)
def test_the_key_comes_from_the_environment(monkeypatch, variables, sent):
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)
    with FakeEndpoint(key=sent) as server:
        assert ask(server).text == "HI"


@pytest.mark.parametrize(
    ("url", "sent"),
    [
        ("https://api.openai.com/v1", KEY),
        ("HTTPS://API.OpenAI.com:443/v1/", KEY),
        ("http://api.openai.com/v1", PLACEHOLDER_KEY),
        ("https://api.openai.com:8443/v1", PLACEHOLDER_KEY),
        ("https://api.openai.com.example/v1", PLACEHOLDER_KEY),
        ("https://proxy.example/api.openai.com/v1", PLACEHOLDER_KEY),
    ],
)
def test_openais_key_is_chosen_for_openais_host_alone(monkeypatch, url, sent):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert Key(url).reveal() == sent
    monkeypatch.setenv("LEAP_API_KEY", "ours")
    assert Key(url).reveal() == "ours"


def test_openais_variables_reach_openais_host_alone(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret-key")
    monkeypatch.setenv("OPENAI_ORG_ID", "secret-org")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "secret-project")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: secret-team\nUser-Agent: secret-agent")
    with FakeEndpoint() as server:
        ask(server)
        host = server.url.removesuffix("/v1")
        monkeypatch.setattr("leap_app.endpoint.access.OPENAI_HOST", host)
        ask(server)
    other, own = (str(request.headers) for request in server.requests)
    assert "secret" not in other
    assert all(f"secret-{name}" in own for name in ("key", "org", "project", "team"))


def test_a_missing_and_a_wrong_key_are_told_apart(monkeypatch):
    with FakeEndpoint(key="right") as server:
        monkeypatch.setenv("OPENAI_API_KEY", "right")
        with pytest.raises(CloudError, match=r"Set LEAP_API_KEY. OPENAI_API_KEY is sent only to"):
            ask(server)
        monkeypatch.setenv("LEAP_API_KEY", KEY)
        with pytest.raises(CloudError, match="refused the key in LEAP_API_KEY"):
            ask(server)
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    "echo",
    [
        fake.error(401, f"Incorrect API key provided: {KEY[:12]}***"),
        fake.error(400, "x" * 225 + KEY),
        fake.error(409, KEY, headers={"x-request-id": KEY, "Retry-After": "3600"}),
        fake.Response(200, f"<p>{KEY}</p>"),
        fake.completion(f"Your key is {KEY}."),
    ],
)
def test_an_echoed_key_shows_nowhere(monkeypatch, caplog, echo):
    monkeypatch.setenv("LEAP_API_KEY", KEY)
    caplog.set_level(logging.DEBUG)
    with FakeEndpoint(lambda prompt: echo) as server:
        endpoint = Endpoint(server.model, server.url)
        try:
            shown = repr(list(endpoint.complete([Request("hi", 4)])))
        except CloudError as error:
            assert error.__context__ is None
            shown = "".join(traceback.format_exception(error))
    assert "HTTP Request" in caplog.text
    assert KEY[:10] not in f"{shown} {caplog.text} {endpoint!r} {vars(endpoint)}"


def test_a_stand_in_key_does_not_censor_replies(monkeypatch):
    monkeypatch.setenv("LEAP_API_KEY", "none")
    with FakeEndpoint(lambda prompt: "none") as server:
        assert ask(server).text == "none"


def test_a_key_that_cannot_be_sent_is_refused_unshown(monkeypatch):
    monkeypatch.setenv("LEAP_API_KEY", f"{KEY}\n{KEY}")
    with pytest.raises(InputError, match="LEAP_API_KEY") as caught:
        Endpoint("m", "http://127.0.0.1/v1")
    assert KEY not in str(caught.value)


def test_neither_variables_nor_a_redirect_send_a_request_elsewhere(monkeypatch):
    with FakeEndpoint() as named, FakeEndpoint() as other:
        for variable in ("OPENAI_BASE_URL", "HTTP_PROXY", "http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(variable, other.url)
        assert ask(named).text == "HI"
        named.faults.append(fake.Response(307, "", {"Location": f"{other.url}/chat/completions"}))
        with pytest.raises(CloudError, match="redirects are not followed"):
            ask(named)
    assert other.requests == []


def test_a_proxys_words_carry_no_terminal_escape(monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    with FakeEndpoint() as server, pytest.raises(CloudError, match=r"No \[2J tunnel") as caught:
        monkeypatch.setenv("https_proxy", server.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        server.url = server.url.replace("http:", "https:")
        ask(server)
    assert str(caught.value).isprintable()


@pytest.mark.parametrize(
    "url",
    [
        None,
        "",
        "localhost:8000/v1",
        "ftp://localhost/v1",
        "http:///v1",
        "http://localhost:port/v1",
        "http://local host/v1",
        "http://[::1/v1",
        "http://me:secret@localhost/v1",
        "http://localhost/v1?key=secret",
        "http://localhost/v1?api-version=1&api-key=secret",
    ],
)
def test_a_wrong_url_is_refused_unshown(url):
    with pytest.raises(InputError, match="base URL") as caught:
        Endpoint("m", url)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("url", "normal"),
    [
        (" HTTP://LocalHost:80/v1/ ", "http://localhost/v1"),
        ("https://localhost:443/V1/chat/completions", "https://localhost/V1"),
        ("http://[::1]:8000/", "http://[::1]:8000"),
    ],
)
def test_each_address_has_one_spelling(url, normal):
    assert normalise_url(url) == Endpoint("m", url).identity["url"] == normal


def test_an_azure_address_keeps_its_version_and_gets_its_own_header(monkeypatch):
    monkeypatch.setenv("LEAP_API_KEY", KEY)
    with FakeEndpoint() as server:
        ask(server)
        server.url += "/chat/completions?api-version=2024-10-21"
        ask(server)
    plain, azure = server.requests
    assert azure.path == "/v1/chat/completions?api-version=2024-10-21"
    assert (plain.headers.get("api-key"), azure.headers["api-key"]) == (None, KEY)


def test_further_headers_come_from_the_environment(monkeypatch):
    with FakeEndpoint(faults=[fake.error(400, "anthropic-workspace-id is required.")]) as server:
        identity = Endpoint(server.model, server.url).identity
        with pytest.raises(CloudError, match="set LEAP_HEADERS='anthropic-workspace-id: ID'"):
            ask(server)
        monkeypatch.setenv("LEAP_HEADERS", "anthropic-workspace-id: wrkspc_1\nX-Title: a: b\n")
        ask(server)
        assert Endpoint(server.model, server.url).identity == identity
    headers = server.requests[-1].headers
    assert (headers["anthropic-workspace-id"], headers["x-title"]) == ("wrkspc_1", "a: b")


@pytest.mark.parametrize("line", ["secret", "X-Team: secret é", "Authorization: secret"])
def test_a_wrong_header_is_refused_unshown(monkeypatch, line):
    monkeypatch.setenv("LEAP_HEADERS", line)
    with pytest.raises(InputError, match="LEAP_HEADERS") as caught:
        Endpoint("m", "http://127.0.0.1/v1")
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("scheme", "message"), [("socks5", "pip install socksio"), ("socks", "or socks5://")]
)
def test_a_proxy_that_cannot_be_used_is_explained(monkeypatch, scheme, message):
    monkeypatch.setitem(sys.modules, "socksio", None)  # as if it were not installed
    monkeypatch.setenv("no_proxy", "")
    with FakeEndpoint() as server, pytest.raises(InputError, match=message) as caught:
        monkeypatch.setenv("all_proxy", server.url.replace("http://", f"{scheme}://me:secret@"))
        Endpoint(server.model, server.url.replace("http:", "https:"))
    assert "secret" not in str(caught.value)


def test_openai_alone_is_asked_not_to_store_prompts(monkeypatch):
    with FakeEndpoint() as server:
        ask(server)
        host = server.url.removesuffix("/v1")
        monkeypatch.setattr("leap_app.endpoint.access.OPENAI_HOST", host)
        ask(server)
        storing = Endpoint(server.model, server.url, CloudOptions(extra_body={"store": True}))
        list(storing.complete([Request("hi", 4)]))
    assert [request.body.get("store") for request in server.requests] == [None, False, True]

import pytest
import torch
from families import write_family
from sandwiches import CPU

from leap_app.endpoint.connect import connect, precision_of
from leap_app.storage import migrate
from leap_core.cloud import chat_int8
from leap_core.cloud.chat_int8 import QuantisedChatModel
from leap_core.cloud.interface import Request
from leap_core.cloud.local import LocalCloud
from leap_core.cloud.rotated_linear import RotatedLinear
from leap_core.models.language_model import LanguageModel

pytestmark = pytest.mark.skipif(
    "fbgemm" not in torch.backends.quantized.supported_engines, reason="needs an x86 processor"
)
QUANTISED = ["llama3", "qwen2.5", "qwen3"]
QUESTIONS = ["Why?", "Why is the sea salty?", "Why is the sky blue?", "Why?", "Name a colour."]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    names = [*QUANTISED, "phi3"]
    return {name: write_family(name, tmp_path_factory.mktemp("family")) for name in names}


def replies(cloud, requests):
    by_position = {}
    for batch in cloud.complete(requests):
        by_position |= batch
    return [by_position[position] for position in range(len(requests))]


@torch.no_grad()
def test_an_outlier_channel_does_not_drown_the_others():
    torch.manual_seed(0)
    linear = torch.nn.Linear(128, 64)
    linear.weight[:, 3] = 0
    inputs = torch.randn(2, 5, 128)
    inputs[..., 3] = 100  # with no rotation, the other channels would have an error of 23%
    error = RotatedLinear(linear)(inputs) - linear(inputs)
    relative_error = error.norm() / linear(inputs).norm()
    assert relative_error < 0.15


@pytest.mark.parametrize("name", QUANTISED)
def test_it_scores_as_float32_does_up_to_rounding(folders, name):
    exact = LanguageModel(folders[name], CPU)
    quantised = QuantisedChatModel(folders[name])
    prompts = [exact.tokens.prompt(question) for question in QUESTIONS]
    targets = [exact.tokens.target(question[:3]) for question in QUESTIONS]
    assert (quantised.opening(prompts) - exact.opening(prompts)).abs().mean() < 0.1
    expected = exact.log_likelihood(prompts, targets)
    torch.testing.assert_close(
        quantised.log_likelihood(prompts, targets), expected, atol=0.7, rtol=0
    )


def test_batching_and_cached_prefixes_change_no_reply(folders, monkeypatch):
    monkeypatch.setattr(chat_int8, "_SLOTS", 2)  # so that slots are reused
    monkeypatch.setattr(chat_int8, "_CACHE_STEP", 1)  # so that caches grow during a reply
    folder = str(folders["llama3"])
    requests = [Request(question, 3 + 2 * number) for number, question in enumerate(QUESTIONS)]
    together = replies(LocalCloud(folder, CPU), requests)
    alone = [replies(LocalCloud(folder, CPU), [request])[0] for request in requests]
    assert together == alone
    assert [reply.reply_tokens for reply in together] == [3, 5, 7, 9, 11]


def test_each_token_of_a_reply_is_the_likeliest_after_the_ones_before(folders):
    model = QuantisedChatModel(folders["qwen3"])
    prompt = [5, 9, 40, 41, 7]
    (reply,) = model.write([prompt], 6)
    fresh = QuantisedChatModel(folders["qwen3"])
    prefixes = [prompt + reply[:length] for length in reversed(range(len(reply)))]
    assert fresh.opening(prefixes).argmax(dim=1).tolist() == reply[::-1]


def test_requests_with_and_without_options_keep_their_positions(folders):
    requests = [Request("Why?", 2, ("Yes", "No")), Request("Why not?", 4)]
    scored, plain = replies(LocalCloud(str(folders["qwen2.5"]), CPU), requests)
    assert (len(scored.logprobs), scored.reply_tokens) == (2, 2)
    assert (plain.logprobs, plain.reply_tokens) == (None, 4)


def test_a_folder_keeps_the_precision_that_it_was_tuned_with(folders):
    def identity(name, precision):
        return connect(str(folders[name]), None, CPU, precision=precision).identity

    new = connect(str(folders["llama3"]), None, CPU)
    assert identity("llama3", precision_of(new)) == new.identity
    assert new.identity["precision"] == "rotated-int8"
    assert identity("phi3", None)["precision"] == "float32"

    earlier_folder = migrate.upgraded({"settings": {}, "revisions": {}})
    earlier = identity("llama3", earlier_folder["cloud_precision"])
    assert (earlier["backend"], earlier["precision"]) == ("transformers", "float32")

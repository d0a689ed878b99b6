import pytest
import torch
from transformers import T5Config, T5ForConditionalGeneration

from leap_core.cloud.smoothquant import smooth
from leap_paper.harness.smoke import tiny_tokenizer


@pytest.mark.parametrize("activation", ["relu", "gated-gelu"])
@pytest.mark.parametrize("tied", [True, False])
def test_it_tames_a_loud_channel_and_keeps_the_function(activation, tied):
    tokenizer = tiny_tokenizer(causal=False)
    sizes = {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_heads": 2, "num_layers": 2}
    config = T5Config(
        vocab_size=len(tokenizer), feed_forward_proj=activation, decoder_start_token_id=0, **sizes
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = T5ForConditionalGeneration(config).eval().requires_grad_(False)
        if not tied:
            model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.shared.weight))
    model.encoder.final_layer_norm.weight[0] = 100
    ids = tokenizer("the film is dull .", return_tensors="pt").input_ids
    before = model(input_ids=ids, labels=ids)
    smooth(model, tokenizer)
    after = model(input_ids=ids, labels=ids)

    def loudness(output):
        peaks = output.encoder_last_hidden_state[0].abs().amax(dim=0)
        return peaks[0] / peaks.median()

    assert loudness(after) < loudness(before) / 4
    assert torch.allclose(before.logits, after.logits, atol=1e-3)

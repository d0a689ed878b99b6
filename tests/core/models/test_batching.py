import pytest
import torch
from sandwiches import CPU, SPLITS, build, replied

from leap_core import LeapError
from leap_core.models.devices import Batcher, by_length


def test_every_prompt_is_in_one_batch_within_the_limit():
    prompts = ["x" * length for length in (9, 1, 30, 4, 4, 2, 7)]
    batches = list(by_length(prompts, 16))
    assert sorted(i for batch in batches for i in batch) == list(range(7))
    assert all(len(b) == 1 or len(b) * len(prompts[b[-1]]) <= 16 for b in batches)


def limit_rows(module, most):
    def refuse(_, arguments, options):
        if len(options["decoder_input_ids"]) > most:
            raise torch.OutOfMemoryError

    module.register_forward_pre_hook(refuse, with_kwargs=True)


def test_running_out_of_memory_changes_no_hint_or_gradient(tiny, tmp_path):
    roomy, tight = (build(tiny(), tmp_path / "ledger") for _ in range(2))
    limit_rows(tight.hinter.model.module, 3)
    limit_rows(tight.adapter.model.module, 3)
    rows, found = SPLITS.upper[:12], []
    for sandwich in (roomy, tight):
        sandwich.hinter.calibrate(rows)
        size = len(sandwich.hinter.lora.zeros())
        x = torch.randn(12, size, generator=torch.Generator().manual_seed(0))
        gradient = sandwich.adapter.gradient(replied(rows), sandwich.adapter.start)
        found.append((sandwich.hinter.write(rows, x), gradient))
    assert tight.hinter.batcher.most_tokens < roomy.hinter.batcher.most_tokens
    assert found[0][0] == found[1][0]
    assert (found[0][1] - found[1][1]).norm() < 1e-4 * found[0][1].norm()


def test_one_row_that_does_not_fit_is_a_clear_error():
    def never(batch):
        raise torch.OutOfMemoryError

    with pytest.raises(LeapError, match="even for one row"):
        Batcher(64, CPU).map(["a", "b"], never)

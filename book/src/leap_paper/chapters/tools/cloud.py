"""The cloud of Tables 2 and 3, which is downloaded only if a reply is not stored."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import torch

from leap_core.cloud.chat_int8 import ROTATED_INT8
from leap_core.cloud.interface import Cloud, Reply, Request
from leap_core.cloud.local import LocalCloud
from leap_core.errors import Unavailable
from leap_paper.harness.setup import Setup

CLOUD = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
REVISION = "31b70e2e869a7173562077fd711b654946d38674"


def connect(setup: Setup) -> Cloud:
    """Return the cloud that `setup` names, and by default the one of the committed replies."""
    if setup.cloud or setup.scale == "smoke" or setup.reply_options:
        return replace(setup, usual_cloud=CLOUD).connect()
    return _CommittedCloud()


class _CommittedCloud:
    """Has the identity of the committed replies, so that looking them up needs no model."""

    remote = False

    def __init__(self) -> None:
        self.identity = {
            "revision": REVISION,
            "backend": "transformers",
            "precision": ROTATED_INT8,
            "device": "cpu",
        }

    def fits(self, prompt: str) -> bool:
        return True  # the longest prompt has under half of the tokens allowed

    def complete(self, requests: Sequence[Request]) -> Iterator[dict[int, Reply]]:
        return self._model.complete(requests)

    @cached_property
    def _model(self) -> LocalCloud:
        print(f"Some replies are not stored, so {CLOUD} is asked for them.", flush=True)
        model = LocalCloud(CLOUD, torch.device("cpu"), ROTATED_INT8)
        if model.identity != self.identity:
            raise Unavailable(
                f"The stored replies come from {self.identity}, but here the model would run as "
                f"{model.identity}. To ask it for every reply, set `cloud` to {CLOUD}."
            )
        return model

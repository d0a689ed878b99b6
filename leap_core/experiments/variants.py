"""The labelled variants of the SST-2 chapter."""

from leap_core.experiments.grid import plan
from leap_core.experiments.runs import Run

_CAUSAL_EDGE = "HuggingFaceTB/SmolLM2-135M-Instruct"


def open_prompt(scale: str, seeds: object, device: str) -> list[Run]:
    def runs(methods: str, **changes: str) -> list[Run]:
        return plan(
            "nlu", "sst2", methods, scale, seeds, device=device, edge_prompt="open", **changes
        )

    return [
        *runs("untuned,hint-only"),
        *runs("hint-only", signal="logprobs"),
        *runs("hint-only", estimator="sampled"),
    ]


def causal_edge(scale: str, seeds: object, device: str) -> list[Run]:
    edge = _CAUSAL_EDGE
    if scale == "smoke":
        from leap_core.experiments.smoke import tiny_model

        edge = tiny_model(causal=True)
    changes = {"edge": edge, "edge_prompt": "chat", "budget": 600, "rounds": 2, "device": device}
    return plan("nlu", "sst2", "untuned,hint-only", scale, seeds, **changes)

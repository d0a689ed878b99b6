"""A reply table: a cloud that answers from replies stored in advance.

If each row has finitely many hints, a model can be asked once for every (row, hint) *cell*. The
table then stands in for the model exactly, and a training run needs no model at all. A `Meter`
counts each distinct cell that a run asks for as one call, as it would with the model itself.
"""

from collections.abc import Iterator, Mapping, Sequence

from leap_core.cloud.interface import CloudError, Reply, Request
from leap_core.storage import digest


class TableCloud:
    """Implements `Cloud` by looking each prompt up in `replies`, which maps prompts to texts."""

    remote = False

    def __init__(self, replies: Mapping[str, str]) -> None:
        self._replies = dict(replies)
        # The content is the identity, so that a shared ledger never mixes two tables.
        self.identity = {"table": digest(self._replies)}

    def fits(self, prompt: str) -> bool:
        return True

    def complete(self, requests: Sequence[Request]) -> Iterator[dict[int, Reply]]:
        prompts = [request.prompt for request in requests]
        missing_count = sum(prompt not in self._replies for prompt in prompts)
        if missing_count:
            raise CloudError(
                f"The reply table has no reply to {missing_count} of these {len(prompts)} prompts. "
                "It can answer only the rows, hints and template that it was built with."
            )
        yield {position: Reply(self._replies[prompt]) for position, prompt in enumerate(prompts)}

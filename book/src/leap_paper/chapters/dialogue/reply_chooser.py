"""The adapter of the dialogue task: it sends the cloud's reply, or a retrieved dialogue's."""

from collections.abc import Mapping

import numpy as np
import torch
from sklearn.linear_model import Ridge

from leap_paper.chapters.dialogue.example_selector import CANDIDATES, ExampleSelector
from leap_paper.datasets.dialogue import Dialogue

_RIDGE = 0.1


class ReplyChooser:
    """Guesses how near each reply on offer is to the company's real one.

    It learns from the whole library. `heard` holds the cloud's replies to some of its dialogues.
    """

    def __init__(self, selector: ExampleSelector, heard: Mapping[Dialogue, str]) -> None:
        self.selector, features, merits = selector, [], []
        for dialogue in filter(selector.others, selector.library):
            replies, own = self._offered(dialogue, heard.get(dialogue))
            near = np.array(selector.embed.similarities(replies, [dialogue.reply] * len(replies)))
            # Only the order among one dialogue's replies matters.
            features.append(own - own.mean(axis=0))
            merits.append(near - near.mean())
        self.model = Ridge(_RIDGE).fit(np.concatenate(features), np.concatenate(merits))

    def choose(self, dialogue: Dialogue, heard: str | None = None) -> str:
        if not self.selector.others(dialogue):
            return heard or ""
        replies, features = self._offered(dialogue, heard)
        return replies[int(self.model.predict(features).argmax())]

    def _offered(self, dialogue: Dialogue, heard: str | None) -> tuple[list[str], np.ndarray]:
        """The replies, the cloud's last, and their features. The true reply is never read."""
        selector, embed = self.selector, self.selector.embed
        retrieved = selector.retrieved(dialogue, CANDIDATES)
        replies = [each.reply for each in retrieved] + ([] if heard is None else [heard])
        vectors, turns = embed(replies), embed([dialogue.so_far])[0]
        is_copied = (torch.arange(len(replies)) < len(retrieved)).float()
        peers = (1 - torch.eye(len(replies))) * is_copied
        sources = [each.so_far for each in retrieved] + [""] * (heard is not None)
        columns = [
            (peers * (vectors @ vectors.T)).sum(dim=1) / peers.sum(dim=1).clamp(min=1),
            vectors @ embed([each.reply for each in selector.others(dialogue)]).mean(dim=0),
            vectors @ turns,
            is_copied * (embed(sources) @ turns),
            1 - is_copied,
            is_copied * (vectors @ vectors[-1]) * (heard is not None),
        ]
        return replies, torch.stack(columns, dim=1).numpy()

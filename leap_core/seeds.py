"""Independent random streams, all derived from one seed."""

import hashlib


def derive_seed(seed: int, *purpose: object) -> int:
    """A seed for one purpose. Streams do not shift when another part draws more or less."""
    digest = hashlib.sha256(repr((int(seed), *purpose)).encode()).digest()
    return int.from_bytes(digest[:8]) >> 1

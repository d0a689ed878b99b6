"""Independent random streams, all derived from one seed."""

import hashlib


def derive_seed(seed: int, *purpose: object) -> int:
    """Hash the run's seed and a purpose into a new 63-bit seed.

    Each purpose gets a stream of its own, which does not shift when another draws more or less.
    """
    digest = hashlib.sha256(repr((int(seed), *purpose)).encode()).digest()
    return int.from_bytes(digest[:8]) >> 1

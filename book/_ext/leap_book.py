"""Tells the chapters' kernels that a book is being built: no run starts, and nothing is fetched."""

import os
from typing import Any


def setup(app: Any) -> dict[str, bool]:
    os.environ.update(LEAP_BUILDING_BOOK="1", HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
    # Sphinx cannot see that a record or the library changed, so every page is read again.
    app.connect("env-get-outdated", lambda app, env, *changes: list(env.found_docs))
    return {"parallel_read_safe": True, "parallel_write_safe": True}

"""Every Python process that a test starts imports this first.

The collector's passes over torch and transformers, as they load and again at exit, take nearly a
third of a short process's time.
"""

import atexit
import gc

gc.set_threshold(100_000)
atexit.register(gc.freeze)

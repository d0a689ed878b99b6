"""`leap export`: the edge of a classification as one ONNX model. Start at `run.py`."""

import os

# ONNX Runtime reports its use to Microsoft, unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# Raise it when an export would answer otherwise. That outdates cached encoders, and records.
METHOD_VERSION = 1

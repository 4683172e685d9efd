"""lpcore beside its peers on real models. See `python -m benchmarks --help`."""

import os

# Set before any of these libraries is imported, here or in a child process.
os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1")
os.environ.update(NNCF_CI="1", HF_HUB_DISABLE_TELEMETRY="1")

"""The suite."""

from functools import partial

from benchmarks.frameworks import beside
from benchmarks.suite import Suite

CASES = {case: case for case in ("resnet50", "distilbert-sst2")}
SUITE = Suite("pytorch", CASES, {"pytorch": partial(beside, "PyTorch's quantizer")}, "export")

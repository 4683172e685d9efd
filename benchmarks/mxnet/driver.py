"""The suite."""

from functools import partial

from benchmarks.frameworks import beside
from benchmarks.suite import Suite

TABLES = {"mxnet": partial(beside, "MXNet's quantizer")}
SUITE = Suite("mxnet", {"resnet18": "resnet18"}, TABLES, "mxnet", {"OMP_NUM_THREADS": "1"})

"""The benchmarks of the other backends and commands. Each module has a `SUITE` and its `sections()`."""

from benchmarks import backends, devices, rounding, runtime, server, small, verdicts, workers
from benchmarks.generation import driver as generation
from benchmarks.hub import driver as hub
from benchmarks.mxnet import driver as mxnet
from benchmarks.pruning import driver as pruning
from benchmarks.pytorch import driver as pytorch
from benchmarks.resources import driver as resources
from benchmarks.tensorflow import driver as tensorflow

MODULES = {
    module.SUITE.name: module
    for module in (
        backends,
        small,
        hub,
        generation,
        pytorch,
        tensorflow,
        mxnet,
        pruning,
        runtime,
        rounding,
        resources,
        workers,
        devices,
        server,
        verdicts,
    )
}

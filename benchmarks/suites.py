"""Every suite, by name."""

from benchmarks import avx2, backends, memory, repairs, rounding, runtime, small, times, verdicts, workers
from benchmarks.generation import driver as generation
from benchmarks.hub import driver as hub
from benchmarks.mxnet import driver as mxnet
from benchmarks.pruning import driver as pruning
from benchmarks.pytorch import driver as pytorch
from benchmarks.tensorflow import driver as tensorflow

ON_THE_PAGE = [
    module.SUITE
    for module in (
        backends,
        small,
        avx2,
        hub,
        generation,
        pytorch,
        tensorflow,
        mxnet,
        rounding,
        pruning,
        runtime,
        times,
        workers,
        memory,
        verdicts,
    )
]
SUITES = {suite.name: suite for suite in (*ON_THE_PAGE, repairs.SUITE)}

"""`--set runtime.OPTION=VALUE`"""

from typing import Literal

from attrs import frozen

from lpcore import option

Switch = Literal["auto", "on", "off"]
Provider = Literal["cpu", "openvino", "dnnl", "cuda", "cuda-fp16", "tensorrt", "tensorrt-fp16"]
Optimization = Literal["all", "extended", "basic", "disable"]


@frozen
class RuntimeOptions:
    """Each list holds the values to try. An empty one stands for all that make sense here."""

    providers: tuple[Provider, ...] = option(
        (), "Execution providers: cpu, openvino, dnnl, cuda, cuda-fp16, tensorrt or tensorrt-fp16.", flag=True
    )
    intra_threads: tuple[int, ...] = option((), "Threads within an operator.")
    inter_threads: tuple[int, ...] = option((), "Threads across operators, in parallel mode.")
    execution: tuple[Literal["sequential", "parallel"], ...] = option((), "sequential or parallel.")
    optimization: tuple[Optimization, ...] = option(
        (), "Graph optimization: all, extended, basic or disable."
    )
    spinning: tuple[Literal["on", "off"], ...] = option((), "Whether idle threads spin: on or off.")
    fusion: Switch = option("auto", "Try transformer fusion: auto or on, which are alike, or off.")
    int8: Switch = option("auto", "Try INT8: on, off, or auto for when there is real data to measure it on.")
    openmp: Switch = option("auto", "Try OpenMP's variables: on, off, or auto for builds that use OpenMP.")
    omp_wait_policy: tuple[Literal["ACTIVE", "PASSIVE"], ...] = option((), "ACTIVE or PASSIVE.")
    kmp_affinity: str | None = option(None, "Values of KMP_AFFINITY, with ; between them.")
    omp_max_active_levels: tuple[int, ...] = option((), "Values of OMP_MAX_ACTIVE_LEVELS.")
    request_workers: tuple[int, ...] = option(
        (), "For throughput: threads that take requests from the queue."
    )
    request_batch: tuple[int, ...] = option((), "For throughput: the most requests that run together.")

    def __attrs_post_init__(self) -> None:
        counts = (self.intra_threads, self.inter_threads, self.request_workers, self.request_batch)
        if any(count < 1 for values in (*counts, self.omp_max_active_levels) for count in values):
            raise ValueError("counts of threads, workers, requests and levels must be at least 1")

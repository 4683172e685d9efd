"""`--set runtime.OPTION=VALUE`"""

from typing import Literal

from attrs import frozen

from lpcore import option


@frozen
class RuntimeOptions:
    """Each list holds the values to try. An empty one stands for all that make sense here."""

    intra_threads: tuple[int, ...] = option((), "Threads within an operator.")
    int8: Literal["auto", "on", "off"] = option(
        "auto", "Try INT8: on, off, or auto for when there is real data to measure it on."
    )
    precision: tuple[Literal["f32", "bf16"], ...] = option((), "OpenVINO's float type: f32 or bf16.")
    request_workers: tuple[int, ...] = option(
        (), "For throughput: threads that take requests from the queue."
    )
    request_batch: tuple[int, ...] = option((), "For throughput: the most requests that run together.")

    def __attrs_post_init__(self) -> None:
        if any(count < 1 for count in (*self.intra_threads, *self.request_workers, *self.request_batch)):
            raise ValueError("counts of threads, workers and requests must be at least 1")

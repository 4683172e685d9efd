"""The settings that a saved model carries in a file beside it."""

from pathlib import Path

from attrs import field, frozen, validators

from lpcore.serving import COUNT
from lpcore_openvino import driver


def file_beside(model: Path) -> Path:
    return model.with_suffix(".openvino.json")


@frozen(kw_only=True)
class Settings:
    precision: str | None = field(validator=validators.in_((None, *driver.FLOATS)))
    """None leaves it to the CPU."""
    intra_threads: int = field(validator=COUNT)
    """Of each stream."""
    streams: int = field(validator=COUNT)
    batch: int = field(validator=COUNT)

    def options(self, most_threads: int | None = None) -> dict[str, object]:
        threads = self.streams * self.intra_threads
        stated = {"NUM_STREAMS": self.streams, "INFERENCE_NUM_THREADS": min(threads, most_threads or threads)}
        return stated | ({driver.PRECISION: self.precision} if self.precision else {})

    def snippet(self, model: str) -> str:
        """Code that loads the model with these settings, and needs only openvino."""
        serving = f"# Threads with a request each: {self.streams}. Most samples in a call: {self.batch}.\n"
        return (
            "import openvino\n\n"
            f"options = {self.options() | {'ENABLE_CPU_PINNING': False}!r}\n"
            f'compiled = openvino.compile_model({model!r}, "CPU", options)\n'
        ) + serving * (self.streams * self.batch > 1)

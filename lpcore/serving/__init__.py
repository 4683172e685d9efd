"""The space of runtime settings, what backends need to open it, and the timer that serves models under load."""

from lpcore import GPU_TARGETS, InputError, Settings, SpaceDescriptor
from lpcore.process import machine
from lpcore.serving.carried import COUNT, read_settings, write_settings
from lpcore.serving.engines import engine_stem
from lpcore.serving.menu import at_most, serving_settings, setting, thread_counts, thread_shares
from lpcore.serving.spaces import description, for_quantizing

__all__ = [
    "COUNT",
    "at_most",
    "description",
    "engine_stem",
    "for_quantizing",
    "read_settings",
    "serving_settings",
    "setting",
    "thread_counts",
    "thread_shares",
    "write_settings",
]


def _check(settings: Settings) -> None:
    if settings.target in GPU_TARGETS:
        raise InputError(
            "`lpcore runtime` chooses among providers itself. Use --providers in place of --target."
        )
    if settings.timer is None and settings.device is None and not machine.runs(settings.target):
        raise InputError(
            f"Runtime settings are chosen by timing, and this machine is not {settings.target}. "
            "Add --device, or run `lpcore runtime` on the target."
        )
    if not settings.quantize and (settings.train_fn is not None or settings.approach == "qat"):
        raise InputError("With `lpcore runtime`, --train-fn and --approach qat need --quantize.")
    if settings.sites and not settings.quantize:
        raise InputError("`sites` are for layers. Limit runtime settings with --set runtime.OPTION=VALUES.")
    if settings.concurrency and settings.objective == "throughput":
        raise InputError(
            "--concurrency is for latency. For throughput, the number of workers is searched; "
            "to fix it, use --set runtime.request_workers=N."
        )
    if settings.timer == "in-process" and (settings.percentile or settings.concurrency):
        raise InputError(
            "--percentile and --concurrency need a timer that serves requests. Leave out --timer."
        )


RUNTIME = SpaceDescriptor(
    "runtime",
    "Find runtime settings that are measured to beat the defaults.",
    command="runtime",
    strategy="race",
    timer="served",
    report="lpcore.serving.report:RuntimeReport",
    settings=("percentile", "concurrency", "approach"),
    featured=("objective", "max_latency", "backend", "providers", "threads", "quantize", "timeout"),
    check=_check,
    changes_weights=False,
)

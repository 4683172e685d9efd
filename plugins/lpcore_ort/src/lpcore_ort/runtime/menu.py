"""The settings worth trying with this build of the runtime, on this machine."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from lpcore import InputError, Knob, Model, Site, SpaceRequest
from lpcore.serving import at_most, serving_settings, setting, thread_counts
from lpcore_ort import driver
from lpcore_ort.runtime import openvino
from lpcore_ort.runtime.options import RuntimeOptions
from lpcore_ort.runtime.settings import LEVELS, PROVIDERS
from lpcore_ort.session import device_facts

log = logging.getLogger("lpcore")

UNSET = "unset"
AFFINITIES = ("respect,none", "granularity=fine,compact,1,0")


def _providers(request: SpaceRequest, build: Mapping[str, Any]) -> tuple[list[str], dict[str, str]]:
    """The providers to try, and why others that were to be expected are not among them."""
    wished, available, hint, skipped = request.options.providers, set(build["providers"]), "", {}
    is_expected = "openvino" in wished or (not wished and openvino.is_installed())
    if request.device is None and is_expected and not openvino.is_built_in():
        available.discard(openvino.NAME)
        try:
            available.add(openvino.cpu_device().ep_name)
        except InputError as error:
            hint, skipped = f" {error}", {"openvino": str(error).rstrip(".")}
    installed = [name for name, provider in PROVIDERS.items() if provider in available]
    if missing := [name for name in wished if name not in installed]:
        where = "on the device" if request.device else "here"
        problem = f"ONNX Runtime {where} lacks {', '.join(missing)}. It has: {', '.join(installed)}.{hint}"
        if len(missing) == len(wished):
            raise InputError(problem)
        log.warning("%s", problem)
    if not (wished or request.calibration):
        skipped |= {
            name: "there is no data to measure its loss on" for name in installed if name.endswith("-fp16")
        }
    return [name for name in installed if name in wished or not (wished or name in skipped)], skipped


def _variables(options: RuntimeOptions, threads: Sequence[int]) -> Iterator[Site]:
    affinities = [value.strip() for value in (options.kmp_affinity or "").split(";") if value.strip()]
    yield setting("OMP_WAIT_POLICY", (UNSET, "ACTIVE", "PASSIVE"), options.omp_wait_policy)
    yield setting("OMP_NUM_THREADS", (UNSET, *threads))
    yield setting("KMP_AFFINITY", (UNSET, *AFFINITIES), affinities)
    yield setting("OMP_MAX_ACTIVE_LEVELS", (UNSET, 1), options.omp_max_active_levels)


def settings(model: Model, request: SpaceRequest) -> tuple[list[Site], list[Knob], dict[str, str]]:
    """The sites, likeliest to matter first, the knobs, and why other settings are not tried."""
    options: RuntimeOptions = request.options
    threads = thread_counts(request.threads)
    build = device_facts(request.runtime) or driver.build()
    providers, skipped = _providers(request, build)
    serving = serving_settings(model, request.threads, options.request_workers, options.request_batch)
    sites = [
        setting("provider", PROVIDERS, providers),
        setting("intra_threads", threads, at_most(request.threads, "intra_threads", options.intra_threads)),
        *(serving if request.objective == "throughput" else ()),
        setting("optimization", LEVELS, options.optimization),
        # With one thread, neither of these has a second value that makes sense.
        setting("execution", ("sequential", "parallel")[: len(threads)], options.execution),
        setting("spinning", ("on", "off")[: len(threads)], options.spinning),
    ]
    if options.openmp == "on" or (options.openmp == "auto" and build["openmp"]):
        sites += _variables(options, threads)
    elif options.openmp == "auto":
        skipped["OpenMP variables"] = "this build of ONNX Runtime does not use OpenMP, so they do nothing"
    inter = at_most(request.threads, "inter_threads", options.inter_threads) or threads[:-1] or threads
    knob = Knob("inter_threads", tuple(dict.fromkeys(map(str, inter))), ("parallel",), affects_cost=True)
    return sites, [knob], skipped

"""The settings worth trying with this build of the runtime, on this machine."""

import logging
import mmap
from collections.abc import Iterator, Sequence
from pathlib import Path

import onnxruntime as ort

from lpcore import InputError, Knob, Model, Site, SpaceRequest
from lpcore.serving import at_most, serving_settings, setting, thread_counts
from lpcore_ort.runtime import openvino
from lpcore_ort.runtime.options import RuntimeOptions
from lpcore_ort.runtime.settings import LEVELS, PROVIDERS

log = logging.getLogger("lpcore")

UNSET = "unset"
AFFINITIES = ("respect,none", "granularity=fine,compact,1,0")
OPENMP_LIBRARIES = (b"libgomp", b"libiomp", b"libomp", b"VCOMP1")


def _providers(wished: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """The providers to try, and why OpenVINO's is not among them if it was expected."""
    available, hint, skipped = set(ort.get_available_providers()), "", {}
    if not openvino.is_built_in() and ("openvino" in wished or (not wished and openvino.is_installed())):
        available.discard(openvino.NAME)
        try:
            available.add(openvino.cpu_device().ep_name)
        except InputError as error:
            hint, skipped = f" {error}", {"openvino": str(error).rstrip(".")}
    installed = [name for name, provider in PROVIDERS.items() if provider in available]
    if missing := [name for name in wished if name not in installed]:
        problem = f"ONNX Runtime here lacks {', '.join(missing)}. It has: {', '.join(installed)}.{hint}"
        if len(missing) == len(wished):
            raise InputError(problem)
        log.warning("%s", problem)
    return [name for name in installed if name in wished or not wished], skipped


def uses_openmp() -> bool:
    """Whether one of the runtime's libraries is linked to OpenMP. Not TBB, which only names it."""
    folder = Path(ort.__file__).parent / "capi"
    for path in (*folder.glob("*onnxruntime*"), *folder.glob("*dnnl*")):
        if {".so", ".dll", ".dylib", ".pyd"}.intersection(path.suffixes) and path.stat().st_size:
            with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                if any(content.find(name) >= 0 for name in OPENMP_LIBRARIES):
                    return True
    return False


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
    providers, skipped = _providers(options.providers)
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
    if options.openmp == "on" or (options.openmp == "auto" and uses_openmp()):
        sites += _variables(options, threads)
    elif options.openmp == "auto":
        skipped["OpenMP variables"] = "this build of ONNX Runtime does not use OpenMP, so they do nothing"
    inter = at_most(request.threads, "inter_threads", options.inter_threads) or threads[:-1] or threads
    knob = Knob("inter_threads", tuple(dict.fromkeys(map(str, inter))), ("parallel",), affects_cost=True)
    return sites, [knob], skipped

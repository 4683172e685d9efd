"""Reaches the `--device` of a search, and fits the choice of backends to what it can run."""

import contextlib
import logging
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence

from attrs import evolve, frozen

from lpcore.config.settings import Settings
from lpcore.contracts import GPU_TARGETS, Device, DeviceFacts, DeviceRequest, Progress
from lpcore.descriptors import AdaptorDescriptor, TimerDescriptor
from lpcore.errors import InputError, LpcoreError
from lpcore.process import machine
from lpcore.process.failures import DeviceLost
from lpcore.run.backends import Backends, Entry

log = logging.getLogger("lpcore")


@frozen
class Visit:
    request: DeviceRequest
    facts: DeviceFacts
    obstacles: Mapping[str, str]
    """For each backend that the device cannot run, why."""

    def require(self, backends: Iterable[str]) -> None:
        if causes := [self.obstacles[name] for name in dict.fromkeys(backends) if name in self.obstacles]:
            raise InputError(" ".join(causes))

    def fitted(self, home: Backends, entries: Sequence[Entry]) -> tuple[Backends, list[Entry]]:
        """Skips the routes that the device lacks. If it lacks the original's backend, the first route's runs that."""
        left = [
            Entry(e.name, None, self.obstacles[e.name]) if e.name in self.obstacles else e for e in entries
        ]
        able = [entry.backends for entry in left if entry.backends]
        if not able:
            self.require([entry.name for entry in entries] or [home.searching.name])
        if home.searching.name not in self.obstacles:
            return home, left
        return able[0], left if len(left) > 1 else []


@contextlib.contextmanager
def visiting(
    settings: Settings, timer: TimerDescriptor, backends: Iterable[AdaptorDescriptor], progress: Progress
) -> Iterator[Visit]:
    """Asks the device what it is and has. At the end, removes what the search has left there."""
    assert settings.device and timer.connect  # noqa: PT018
    request = DeviceRequest(settings.device, f"lpcore-device-{secrets.token_hex(8)}", settings.trial_timeout)
    progress("Reaching the device", 0, 0)
    device: Device = timer.imported(timer.connect)(request, progress)
    try:
        facts, runtimes, obstacles = device.describe(), {}, {}
        if settings.target == "arm64" and facts.architecture not in machine.ARM:
            raise InputError(
                f"--target is arm64, and the device is {facts.architecture}. Leave out --target."
            )
        for backend in {each.name: each for each in backends}.values():
            try:
                runtimes[backend.name] = _probed(backend, device, settings.target)
            except DeviceLost:
                raise
            except LpcoreError as error:
                obstacles[backend.name] = str(error)
        facts = evolve(facts, runtimes=runtimes)
        log.info("The device: %s (%s).", facts.name, facts.software)
        has_gpu = any(found.get("gpus") for found in runtimes.values())
        yield Visit(evolve(request, has_gpu=has_gpu), facts, obstacles)
    finally:
        device.leave()


def _probed(backend: AdaptorDescriptor, device: Device, target: str) -> Mapping[str, object]:
    if backend.probe is None:
        cure = " Add --via onnx." * ("onnx" in backend.exports)
        raise InputError(f"The {backend.name} backend cannot run on a --device.{cure}")
    found = backend.imported(backend.probe)(device.call)
    gpus = found.get("gpus", ())
    if target in GPU_TARGETS and target not in gpus:
        raise InputError(f"The device's {found['name']} {found['version']} cannot run --target {target}.")
    if gpus and target not in GPU_TARGETS:
        log.info("The device has a GPU. To tune for it, add --target %s.", gpus[0])
    return dict(found)

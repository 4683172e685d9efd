"""A lasting connection to a device. Files travel once, and what a dropped connection interrupts is done again."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from lpcore import DeviceRequest, InputError, LpcoreError, Progress, Shipment
from lpcore.cache import keys
from lpcore.device.channel import Channel, Dropped
from lpcore.process.failures import DeviceLost, Stopped

log = logging.getLogger("lpcore")
T = TypeVar("T")

STARTING_SECONDS = 120.0  # for logging in, and for a small board to import NumPy
SILENT_SECONDS, LEAST_SILENCE = 30.0, 5.0  # without a heartbeat, before a connection counts as dropped
RETRYING_SECONDS, LONGEST_WAIT = 60.0, 8.0
MOST_DROPS = 3  # during one step, of connections that did open
LEAVING_SECONDS = 10.0
CHUNK = 2**22


class Link:
    def __init__(self, request: DeviceRequest, progress: Progress) -> None:
        self.request, self.progress = request, progress
        self.channel: Channel | None = None
        self._folder, self._was_reached = "", False
        self._patience = max(request.trial_timeout or STARTING_SECONDS, LEAST_SILENCE)

    def open(self) -> None:
        """Connects for the first time, when a failure is the command's and is not tried again."""
        try:
            self._connect(STARTING_SECONDS)
        except Dropped as error:
            raise InputError(
                f"--device did not start Python: {error}. The command must end in a Python that has NumPy, and pass "
                'its input on, as "ssh pi@board python3" and "docker exec -i NAME python3" do.'
            ) from error

    def insisting(self, step: Callable[[], T]) -> T:
        """Returns what a step does, which starts again on a new connection if its own is dropped."""
        for _ in range(MOST_DROPS):
            if self.channel is None:
                self._reconnect()
            try:
                return step()
            except Dropped as error:
                cause = error
                log.info("The connection to the device was lost: %s. Trying again.", error)
        raise self._lost(cause)

    def ask(self, method: str, *arguments: Any) -> Any:
        """Calls the agent, within a step."""
        assert self.channel
        try:
            return self.channel.ask(method, *arguments, silence=min(SILENT_SECONDS, self._patience))
        except (Dropped, Stopped, KeyboardInterrupt):  # an answer may still be on its way
            self.close()
            raise

    def arrived(self, arguments: Sequence[Any]) -> list[Any]:
        """The arguments, with each `Shipment` sent and replaced by its path."""
        return [self._shipped(each) if isinstance(each, Shipment) else each for each in arguments]

    def _shipped(self, shipment: Shipment) -> str:
        names = [file.relative_to(shipment.files[0].parent).as_posix() for file in shipment.files]
        digests = keys.content_of(shipment.files)
        group = f"model-{keys.key_of(names, digests)}"
        listed = zip(names, digests, shipment.files, strict=True)
        return self.send({f"{group}/{name}": (digest, file) for name, digest, file in listed})[0]

    def send(self, contents: Mapping[str, tuple[str, Path | bytes]]) -> list[str]:
        """Sends those files that the device lacks, each given with its hash. Returns the paths of all."""
        sizes = {
            path: len(c) if isinstance(c, bytes) else c.stat().st_size for path, (_, c) in contents.items()
        }
        for path in self.ask("missing", [(path, contents[path][0], size) for path, size in sizes.items()]):
            digest, content = contents[path]
            for number, chunk in enumerate(_chunks(content)):
                self.progress("Sending to the device", number, -(-sizes[path] // CHUNK))
                self.ask("write", number * CHUNK, chunk)
            self.ask("keep", path, digest)
        return [f"{self._folder}/{path}" for path in contents]

    def _connect(self, silence: float) -> None:
        self.channel = Channel(self.request.command, self.progress)
        try:
            self.channel.open(silence)
            self._folder, self._was_reached = self.ask("enter", self.request.folder), True
        except BaseException:
            self.close()
            raise

    def _reconnect(self) -> None:
        end, wait = time.monotonic() + min(RETRYING_SECONDS, self._patience), 0.5
        while True:
            try:
                return self._connect(min(STARTING_SECONDS, self._patience))
            except (Dropped, InputError) as error:
                if time.monotonic() + wait > end:
                    raise self._lost(error) from error
            self.progress("Reaching the device again", 0, 0)
            time.sleep(wait)
            wait = min(2 * wait, LONGEST_WAIT)

    def _lost(self, cause: Exception) -> DeviceLost:
        return DeviceLost(
            f"The device no longer answers: {str(cause).rstrip('.')}. Once it does, run the same command with --resume."
        )

    def close(self) -> None:
        if self.channel:
            self.channel.close()
            self.channel = None

    def leave(self) -> None:
        """Removes the files on the device, and disconnects. If it is out of reach, its agent does so after a while."""
        self.progress, self._patience = lambda *_: None, LEAVING_SECONDS
        for _ in range(2 * self._was_reached):  # the connection may have dropped while it was idle
            with contextlib.suppress(Dropped, LpcoreError):
                if self.channel is None:
                    self._connect(LEAVING_SECONDS)
                self.ask("remove")
                break
        self.close()


def _chunks(content: Path | bytes) -> Iterator[bytes]:
    """The content in chunks. There is at least one, so that an empty file is written too."""
    if isinstance(content, bytes):
        yield content
        return
    with content.open("rb") as file:
        yield file.read(CHUNK)
        yield from iter(lambda: file.read(CHUNK), b"")

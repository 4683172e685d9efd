"""Refuses a run that cannot fit, before it has done any long work."""

import shutil
from pathlib import Path

from lpcore import files
from lpcore.descriptors import SpaceDescriptor
from lpcore.errors import InputError
from lpcore.process import machine

BASE_MEMORY = 200_000_000  # of Python, a runtime and lpcore


def _amount(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


class Room:
    """The memory and disk that there are when a run starts."""

    def __init__(self, work: Path) -> None:
        self._memory = machine.memory_limit()
        self._disk = shutil.disk_usage(work).free + files.total_size([work])

    def check(self, model_bytes: int, space: SpaceDescriptor) -> None:
        subject = f"For a model of {_amount(model_bytes)}, lpcore {space.command} needs at least"
        if (memory := BASE_MEMORY + space.least_memory * model_bytes) > self._memory:
            raise InputError(
                f"{subject} {_amount(memory)} of memory, and this process can get {_amount(self._memory)}. "
                "Close other programs, raise the limit of the container or of ulimit -v, or use a larger machine."
            )
        if (disk := space.least_disk * model_bytes) > self._disk:
            raise InputError(
                f"{subject} {_amount(disk)} of disk in the output folder, where {_amount(self._disk)} are free. "
                "Make room, or choose another --out."
            )

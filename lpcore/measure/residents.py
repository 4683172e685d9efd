"""Keeps about one original's worth of models in memory, by unloading the large ones that are not in use."""

import ctypes
import gc
import platform
import weakref

from lpcore import files
from lpcore.contracts import Model, Unloads

LARGE = 200_000_000  # a smaller model is not worth loading twice


def return_memory() -> None:
    """Gives freed memory back to the system.

    glibc keeps what arrays of a layer's size have freed, and a runtime's large blocks cannot reuse it.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def unload(model: Model) -> None:
    """Gives a large model's memory back, if its backend can."""
    if isinstance(model, Unloads) and files.total_size(model.files) > LARGE:
        model.unload()
        return_memory()


class Residents:
    def __init__(self) -> None:
        self._models: list[weakref.ref[Model]] = []

    def add(self, model: Model) -> Model:
        if files.total_size(model.files) > LARGE:
            self._models = [*(held for held in self._models if held()), weakref.ref(model)]
            return_memory()
        return model

    def keep_only(self, *needed: Model) -> None:
        self.make_room(2**63, *needed)

    def make_room(self, size: int, *needed: Model) -> None:
        """Unloads models for one of that size. One that is far larger stays, since it takes long to load again."""
        for model in filter(None, (held() for held in self._models)):
            if all(model is not each for each in needed) and files.total_size(model.files) < 2 * size:
                unload(model)
        if self._models:
            gc.collect()  # graphs are full of cycles, which keep their weights
            return_memory()

"""A run's state on a worker: a folder of models and batches, and the model that is loaded."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from attrs import field, frozen

from lpcore import Array, Arrays, Batch, Load, Model, Runtime, usercode
from lpcore.data import raw
from lpcore.data.spool import from_entries
from lpcore.measure.evaluation import call_eval_fn
from lpcore.workers.lanes import in_lanes


@frozen
class Loading:
    load: Load = field(eq=False)
    name: str
    """The model's path among the worker's models."""
    runtime: Runtime


class WorkerState:
    """What a worker holds for a run. Each call can be repeated without harm, as a cluster may do."""

    def __init__(self, parent: Path | str) -> None:
        # It is removed along with this object, which a cluster lets go of when the run's client leaves.
        self._temporary = tempfile.TemporaryDirectory(
            prefix="lpcore-", dir=parent, ignore_cleanup_errors=True
        )
        self._folder = Path(self._temporary.name)
        self._models = self._folder / "models"
        self._loaded: tuple[Loading, Model] | None = None
        self._batches: dict[bytes, tuple[int, raw.Form]] = {}

    def _place(self, name: str) -> Path:
        (path := self._models / name).parent.mkdir(parents=True, exist_ok=True)
        return path

    def write(self, name: str, offset: int, piece: bytes) -> None:
        with self._place(name).open("r+b" if offset else "wb") as file:
            file.seek(offset)
            file.write(piece)

    def copy(self, held: str, name: str) -> None:
        shutil.copyfile(self._models / held, self._place(name))

    def load(self, loading: Loading, kept: Sequence[str]) -> None:
        if self._loaded and self._loaded[0] == loading:
            return
        self._loaded = None
        for folder in (folder for folder in self._models.iterdir() if folder.name not in kept):
            shutil.rmtree(folder, ignore_errors=True)
        self._loaded = loading, loading.load(self._models / loading.name, loading.runtime)

    def run(self, batches: Sequence[tuple[bytes, Arrays | None]], lanes: int) -> list[Arrays]:
        """Runs the loaded model. A batch's inputs are kept under its key, and need not come again."""
        assert self._loaded is not None
        whole = (self._kept(key, inputs) for key, inputs in batches)
        return [dict(outputs) for _, outputs in in_lanes(self._loaded[1], whole, lanes)]

    def _kept(self, key: bytes, inputs: Arrays | None) -> Batch:
        with (self._folder / "batches").open("a+b") as file:
            if inputs is None:
                offset, form = self._batches[key]
                file.seek(offset)
                return from_entries(raw.read(file, form))
            self._batches[key] = file.tell(), raw.form_of(inputs)
            file.writelines(map(raw.content, inputs.values()))
            return from_entries(inputs)

    def evaluate(self, path: Path, code: bytes, function: str) -> tuple[Array, bool]:
        """Calls the `eval_fn` on the loaded model.

        Its file is used where it lies if this machine has it, since it may look for its neighbours.
        """
        assert self._loaded is not None
        if not (path.is_file() and path.read_bytes() == code):
            (path := self._folder / path.name).write_bytes(code)
        return call_eval_fn(usercode.function(f"{path}:{function}", "--eval-fn"), self._loaded[1])

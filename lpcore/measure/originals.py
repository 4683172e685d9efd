"""The models that come before a search: the user's own, its export, and a trained copy."""

import functools
import json
import logging
import shutil
import tempfile
from collections.abc import Callable
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any

from attrs import evolve, frozen

from lpcore import files, usercode
from lpcore.config import options
from lpcore.config.settings import ROLES
from lpcore.contracts.data import Batch, TensorSpec
from lpcore.contracts.model import Load, Model, Runtime, TakesOptionalInputs, exact
from lpcore.contracts.space import Progress, SpaceRequest
from lpcore.contracts.stages import Bindable, Conversion, Converter, Exports, ExportsItself, Trainable
from lpcore.data.binding import bind, pieces
from lpcore.data.spool import Spool, write_spool
from lpcore.descriptors import Descriptor
from lpcore.errors import InputError
from lpcore.measure.job import Job
from lpcore.measure.residents import Residents
from lpcore.output import ledger
from lpcore.process.child import Child, progress_to_parent
from lpcore.registry import Registry

log = logging.getLogger("lpcore")

EXAMPLES = 6
NOTE = "path.json"  # names the model in its folder; written last, so it marks a whole one


@frozen
class Interface:
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    files: tuple[Path, ...]
    digest: str = ""
    size_bytes: int = 0
    needs_export: bool = False
    """Its digest and size are known only once it is exported."""
    file: Path | None = None
    """What its backend loads: the first of `files`, or the export."""
    optional_inputs: tuple[str, ...] = ()


def _shapes(batch: Batch) -> dict[str, tuple[int, ...]]:
    return {name: array.shape[1:] for name, array in batch.inputs.items()}


def _load(adaptor: Descriptor, chosen: options.Options, exactly: bool, source: Any, runtime: Runtime) -> Any:
    model = options.create(adaptor, chosen).load(source, runtime)
    return exact(model) if exactly else model


def loader(backend: str, registry: Registry, chosen: options.Options, *, exactly: bool = False) -> Load:
    """Loads models with a backend. It holds only what another process needs for that, and so can be sent there."""
    own = registry.find("adaptor", backend)
    bare = Descriptor(own.name, own.summary, own.factory, options=own.options, needs=own.needs)
    return functools.partial(_load, bare, {backend: chosen.get(backend, {})}, exactly)


class Exporter:
    """Has a model export itself, in a process whose end gives the framework's memory back."""

    def export(self, model: ExportsItself, examples: list[Batch], folder: Path) -> Callable[[], Conversion]:
        folder.mkdir(parents=True)
        return model.export(examples, folder, progress_to_parent)


class Originals:
    def __init__(self, job: Job, registry: Registry, progress: Progress, call: Callable[[Path], Any]) -> None:
        self._job, self._registry, self._progress, self._call = job, registry, progress, call
        self.residents = Residents()
        self.load = loader(job.backend, registry, job.settings.set)

    def interface(self) -> Interface:
        model = self._loaded
        interface = Interface(tuple(model.inputs), tuple(model.outputs), tuple(model.files))
        if isinstance(model, TakesOptionalInputs):
            interface = evolve(interface, optional_inputs=tuple(model.optional_inputs))
        return evolve(interface, needs_export=True) if self._needs_export else self._measured(interface)

    def export_original(self) -> Interface:
        """Exports the model, and fits the data, which was read before the inputs were known, to the export."""
        if not (self._job.shared and (self._job.exported / NOTE).exists()):
            self._keep(self.unexported, self._job.exported)
        inputs = tuple(self.original.inputs)
        if [(s.name, s.dtype) for s in inputs] != [(s.name, s.dtype) for s in self._loaded.inputs]:
            for role in (role for role in ROLES if self._job.spool(role).exists()):
                self._refit(role)
        return self._measured(Interface(inputs, tuple(self.original.outputs), tuple(self._loaded.files)))

    @cached_property
    def source(self) -> Model:
        """The user's model, run by its own framework unless its export stands for it."""
        return self.original if isinstance(self._loaded, ExportsItself) else self.unexported

    @cached_property
    def unexported(self) -> Model:
        return self._loaded.bound(self._examples) if isinstance(self._loaded, Bindable) else self._exact

    @cached_property
    def as_run(self) -> Model:
        """The user's model as a file of the backend that searches, under that runtime's defaults."""
        return self._kept(self._job.exported) if self._needs_export else self._loaded

    @cached_property
    def timed(self) -> Model:
        """`as_run`, on the threads of the deployment."""
        job = self._job
        return self.as_run if job.working == job.timing else self.opened(self.as_run.files[0], job.timing)

    def opened(self, path: Path, runtime: Runtime) -> Model:
        """Loads a saved model, once there is room for it."""
        self.residents.make_room(files.total_size([path]))
        return self.residents.add(self.load(path, runtime))

    @cached_property
    def original(self) -> Model:
        """`as_run`, in the types that its file states. It is the one to compare answers with."""
        return exact(self.as_run) if self._needs_export else self._exact

    @cached_property
    def _exact(self) -> Model:
        return exact(self._loaded)

    @cached_property
    def start(self) -> Model:
        """The model that the search changes."""
        job = self._job
        if job.start is None:
            return exact(self._kept(job.trained)) if job.trains else self.original
        if job.start.backend == job.backend or job.settings.via is None:
            return self.opened(job.start.path, job.working)
        if not ((converted := job.work / "converted") / NOTE).exists():
            load = loader(job.start.backend, self._registry, job.settings.set)
            self._keep(load(job.start.path, job.working), converted)
        return exact(self._kept(converted))

    def train(self, request: SpaceRequest, open_space: Callable[[Model, SpaceRequest], object]) -> str:
        """The digest of the trained model, which is trained only if the output folder lacks it."""
        if not (self._job.trained / NOTE).exists():
            assert isinstance(self.source, Trainable)
            if request.train_fn is None:
                raise InputError("--approach qat needs --train-fn: a function that trains its argument.")
            # Whatever is wrong with the search must show now, and not after hours of training.
            open_space(self.original, evolve(request, calibration=request.calibration[:1]))
            self._progress("Training", 0, 0)
            staged = self._job.work / self._job.trained.name
            self._keep(self.source.trained(request.train_fn, request), staged)
            ledger.publish(self._job.trained.parent, staged, staged.name)
        return files.digest([self._job.trained])

    def export(self, model: Model, stem: Path) -> Conversion:
        examples = [bind(batch, model.inputs) for batch in self._examples]
        log.info("Exporting the model, which takes minutes for a large one.")
        if isinstance(model, ExportsItself):
            with closing(Child(Exporter)) as child:
                check: Callable[[], Conversion] = child.call(
                    "export", model, examples, stem.parent, progress=self._progress
                )
            self._progress("Checking the export", 0, 0)
            return check()
        load = lambda path: exact(self.load(path, self._job.working))  # noqa: E731
        converter: Converter = self._registry.descriptors("converter")[-1].create()
        return converter.export(model, self._job.settings.via, examples, stem, load, self._progress)

    @cached_property
    def _loaded(self) -> Model:
        job = self._job
        given = job.model if job.in_memory is None else job.in_memory
        given = self._call(given) if usercode.split_reference(given) else given
        model = (load := loader(job.adaptor, self._registry, job.settings.set))(given, job.working)
        is_ready = model.files or isinstance(model, Exports | Bindable)
        model = model if is_ready else load(model.save(Path(tempfile.mkdtemp(dir=job.work))), job.working)
        return self.residents.add(model)

    @cached_property
    def _needs_export(self) -> bool:
        model, via = self._loaded, self._job.settings.via
        return isinstance(model, Bindable | ExportsItself) or (
            isinstance(model, Exports) and bool(model.routes(via))
        )

    @cached_property
    def _examples(self) -> list[Batch]:
        """A few batches, and as many more whose shapes differ from theirs."""
        examples: list[Batch] = []
        for role in (role for role in ("calib", "data", "holdout") if self._job.spool(role).exists()):
            with closing(Spool(self._job.spool(role))) as spool:
                for number in spool.shuffled(self._job.settings.seed):
                    batch = pieces(spool[number], self._loaded.inputs)[0]
                    is_alike = not examples or batch.inputs.keys() == examples[0].inputs.keys()
                    is_new = len(examples) < EXAMPLES or _shapes(batch) not in map(_shapes, examples)
                    if is_alike and is_new:
                        examples.append(batch)
                    if len(examples) == 2 * EXAMPLES:
                        return examples
        return examples

    def _measured(self, interface: Interface) -> Interface:
        paths = self.original.files
        return evolve(
            interface, digest=files.digest(paths), size_bytes=files.total_size(paths), file=paths[0]
        )

    def _keep(self, model: Model, folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        conversion = self.export(model, folder / "model")
        worst = max(conversion.errors.values())
        log.info("Exported by %s, with an error of %.1e at most.", conversion.route, worst)
        files.write_json(folder / NOTE, conversion.path.name)

    def _kept(self, folder: Path) -> Model:
        return self.opened(folder / Path(json.loads((folder / NOTE).read_bytes())).name, self._job.working)

    def _refit(self, role: str) -> None:
        path, refitted = self._job.spool(role), self._job.spool("refitted")
        try:
            with closing(Spool(path)) as spool:
                write_spool(refitted, (bind(batch, self.original.inputs) for batch in spool))
        except InputError as error:
            raise InputError(f"--{role}: {error}") from error
        refitted.replace(path)

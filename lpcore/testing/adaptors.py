"""The contract of an adaptor and of the spaces that it opens."""

import functools
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from lpcore import (
    Adaptor,
    AdaptorDescriptor,
    Arrays,
    Batch,
    Bindable,
    Costed,
    Exports,
    InputError,
    Inspectable,
    Model,
    Recipe,
    Runtime,
    Space,
    SpaceRequest,
    files,
)
from lpcore.contracts import exact
from lpcore.conversion.export import export
from lpcore.testing.parts import damaged_copy

RUNTIME = Runtime(threads=1)
Spaces = Callable[[], Iterator[Space]]


def _no_progress(task: str, done: int, total: int) -> None:
    pass


def _new_folder(parent: Path) -> Path:
    return Path(tempfile.mkdtemp(dir=parent))


def _recipes(space: Space) -> list[Recipe]:
    layout = space.layout
    return [layout.mildest, *map(layout.complete, layout.presets or [layout.strongest])]


def _built_digest(space: Space, recipe: Recipe, parent: Path) -> str:
    space.build(recipe, folder := _new_folder(parent))
    return files.digest([folder])


def _assert_close(outputs: Arrays, expected: Arrays) -> None:
    assert list(outputs) == list(expected)
    for name, array in expected.items():
        if array.dtype.kind == "f":
            np.testing.assert_allclose(outputs[name], array, atol=1e-3 * np.abs(array).max(initial=0))
        else:
            np.testing.assert_array_equal(outputs[name], array)


class AdaptorSuite:
    """Checks an adaptor and its spaces.

    Needs the fixtures `descriptor`, `source` (a path or a framework's object) and `batches`.
    """

    @pytest.fixture
    def adaptor(self, descriptor: AdaptorDescriptor) -> Adaptor:
        adaptor: Adaptor = descriptor.create()
        return adaptor

    @pytest.fixture
    def loaded(self, adaptor: Adaptor, source: Any, batches: Sequence[Batch]) -> Model:
        model = adaptor.load(source, RUNTIME)
        return model.bound(batches) if isinstance(model, Bindable) else exact(model)

    @pytest.fixture
    def model(self, adaptor: Adaptor, loaded: Model, batches: Sequence[Batch], tmp_path: Path) -> Model:
        """As a run has it: a model that is code, or is in memory, is saved first."""
        model = loaded
        if isinstance(model, Exports) and model.routes(None):
            load, stem = functools.partial(adaptor.load, runtime=RUNTIME), _new_folder(tmp_path) / "model"
            return load(export(model, None, batches, stem, load, _no_progress).path)
        return model if model.files else exact(adaptor.load(model.save(_new_folder(tmp_path)), RUNTIME))

    @pytest.fixture
    def kinds(self, descriptor: AdaptorDescriptor) -> Sequence[str]:
        """The kinds of space to check. Override it where `source` cannot serve them all."""
        return list(descriptor.spaces)

    @pytest.fixture
    def spaces(
        self,
        descriptor: AdaptorDescriptor,
        kinds: Sequence[str],
        loaded: Model,
        model: Model,
        batches: Sequence[Batch],
        tmp_path: Path,
    ) -> Spaces:
        """Opens each kind of space, always on the same `work` folder."""
        work = {kind: _new_folder(tmp_path) for kind in kinds}

        def spaces() -> Iterator[Space]:
            for kind in kinds:
                options = descriptor.spaces[kind]
                request = SpaceRequest(
                    kind=kind,
                    options=options and options(),
                    work=work[kind],
                    calibration=batches,
                    samples=batches,
                    resources=frozenset({"seconds", "bytes"}),
                    approach="auto",
                    target="portable",
                    overrides=(),
                    threads=1,
                    seed=0,
                    progress=_no_progress,
                    source=loaded,
                )
                yield descriptor.create().open_space(model, request)

        return spaces

    def test_accepts_its_own_models_only(
        self, descriptor: AdaptorDescriptor, source: Any, model: Model, tmp_path: Path
    ) -> None:
        (notes := tmp_path / "notes.txt").write_text("no model")
        assert descriptor.accepts(source)
        assert descriptor.accepts(model.save(_new_folder(tmp_path)))
        assert not descriptor.accepts(notes)
        assert not descriptor.accepts(object())

    def test_runs_as_its_interface_says(self, model: Model, batches: Sequence[Batch]) -> None:
        assert {spec.name for spec in model.inputs} == set(batches[0].inputs)
        outputs = model.run(batches[0].inputs)
        assert list(outputs) == [spec.name for spec in model.outputs]
        for spec, array in zip(model.outputs, outputs.values(), strict=True):
            assert spec.dtype in ("str", array.dtype.name)
            for stated, found in zip(spec.shape, array.shape, strict=True) if spec.shape is not None else ():
                assert stated == found or not isinstance(stated, int)

    def test_names_a_missing_input(self, loaded: Model, model: Model, batches: Sequence[Batch]) -> None:
        for each in (loaded, model):
            name, inputs = each.inputs[-1].name, dict(batches[0].inputs)
            inputs["misspelt"] = inputs.pop(name)
            with pytest.raises(InputError, match=re.escape(name)):
                each.run(inputs)

    def test_saves_and_loads_again(
        self, adaptor: Adaptor, model: Model, batches: Sequence[Batch], tmp_path: Path
    ) -> None:
        folder = _new_folder(tmp_path)
        again = adaptor.load(model.save(folder), RUNTIME)
        assert again.files
        assert all(path.resolve().is_relative_to(folder.resolve()) for path in again.files)
        assert (list(again.inputs), list(again.outputs)) == (list(model.inputs), list(model.outputs))
        _assert_close(exact(again).run(batches[0].inputs), model.run(batches[0].inputs))

    @pytest.mark.parametrize("damage", ["foreign", "truncated"])
    def test_refuses_a_bad_file(self, adaptor: Adaptor, model: Model, tmp_path: Path, damage: str) -> None:
        path = model.save(_new_folder(tmp_path))
        content = (
            b"\xffno model" * 9 if damage == "foreign" else files.files_under([path])[0].read_bytes()[:40]
        )
        with pytest.raises(InputError):
            adaptor.load(damaged_copy(path, _new_folder(tmp_path), content), RUNTIME)

    def test_names_sites_and_options_once(self, spaces: Spaces) -> None:
        for space in spaces():
            sites, knobs = space.layout.sites, space.layout.knobs
            groups = [[s.name for s in sites], *(s.options for s in sites), *(k.values for k in knobs)]
            assert all(names and len(set(names)) == len(names) for names in groups)

    def test_builds_keep_the_interface(
        self, adaptor: Adaptor, model: Model, spaces: Spaces, batches: Sequence[Batch], tmp_path: Path
    ) -> None:
        expected = model.run(batches[0].inputs)
        for space in spaces():
            for recipe in _recipes(space):
                built = adaptor.load(space.build(recipe, _new_folder(tmp_path)), RUNTIME)
                assert (list(built.inputs), list(built.outputs)) == (list(model.inputs), list(model.outputs))
                outputs = exact(built).run(batches[0].inputs)
                assert [a.shape for a in outputs.values()] == [a.shape for a in expected.values()]
                if not space.layout.changed(recipe):
                    _assert_close(outputs, expected)

    def test_builds_the_same_bytes_again_and_after_reopening(self, spaces: Spaces, tmp_path: Path) -> None:
        first = []
        for space in spaces():
            digests = {recipe: _built_digest(space, recipe, tmp_path) for recipe in _recipes(space)}
            assert {r: _built_digest(space, r, tmp_path) for r in reversed(digests)} == digests
            first.append((space.layout, digests))
        for space, (layout, digests) in zip(spaces(), first, strict=True):
            assert space.layout == layout
            assert {r: _built_digest(space, r, tmp_path) for r in reversed(digests)} == digests

    def test_leaves_the_model_unchanged(
        self, model: Model, spaces: Spaces, batches: Sequence[Batch], tmp_path: Path
    ) -> None:
        digest = files.digest(model.files)
        outputs = {name: array.copy() for name, array in model.run(batches[0].inputs).items()}
        for space in spaces():
            space.build(_recipes(space)[-1], _new_folder(tmp_path))
        assert files.digest(model.files) == digest
        np.testing.assert_equal(dict(model.run(batches[0].inputs)), outputs)

    def test_costs_and_tensors_are_by_site(self, spaces: Spaces, batches: Sequence[Batch]) -> None:
        for space in spaces():
            names, recipe = {site.name for site in space.layout.sites}, _recipes(space)[1]
            if isinstance(space, Costed):
                costs = space.costs(recipe, timed=True)
                assert set(costs) == names
                assert all(min(c.bytes, c.macs, c.seconds) >= 0 for c in costs.values())
            if isinstance(space, Inspectable):
                assert set(space.tensors(recipe, batches[0])) <= names

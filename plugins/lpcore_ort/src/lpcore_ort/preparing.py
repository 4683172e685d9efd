"""Makes the float graphs that every candidate is written from: cleaned, rewritten, and fused or not."""

import json
import logging
from pathlib import Path

import onnx_ir as ir

from lpcore import GPU_TARGETS, InputError, Model, SpaceRequest
from lpcore.quantization import Expected, return_memory, unload
from lpcore_ort import Options, storage, tracing
from lpcore_ort.cleanup import WAS_HALF, clean
from lpcore_ort.dialect import Dialect
from lpcore_ort.fusion import fuse
from lpcore_ort.model import OrtModel
from lpcore_ort.operators import find_operators
from lpcore_ort.rewriting import REWRITTEN, rewrite

log = logging.getLogger("lpcore")

PLAIN, FUSED = "clean.onnx", "fused.onnx"


def prepared(
    original: Model, request: SpaceRequest, options: Options, dialect: Dialect
) -> dict[str, ir.Model]:
    """The graphs, by the value of the fusion knob. Both have the same layers, and share a file of weights."""
    ready = request.work / "prepared.json"  # written last, so that half-made graphs are made again
    if not ready.exists():
        preparer = _Preparer(original, request, dialect)
        preparer.clean()
        if options.rewrite:
            preparer.rewrite()
        names = {"off": PLAIN} | ({"on": FUSED} if options.fusion != "off" and preparer.fuse() else {})
        ready.with_suffix(".partial").write_text(json.dumps(names))
        ready.with_suffix(".partial").replace(ready)
    return {
        fusion: storage.read(request.work / name) for fusion, name in json.loads(ready.read_text()).items()
    }


class _Preparer:
    def __init__(self, original: Model, request: SpaceRequest, dialect: Dialect) -> None:
        self._original, self._request, self._plain = original, request, request.work / PLAIN
        self._runtime, self._dialect = request.working, dialect
        self._expected = Expected(original, request.samples)
        self._listed = {weight.name for weight in original.native.get_overridable_initializers()}
        unload(original)

    def clean(self) -> None:
        self._request.progress("Cleaning the graph", 0, 0)
        clean(self._original.files[0], self._expected, self._request.samples, self._runtime, self._plain)
        if self._dialect != Dialect() and self._dialect.fit(model := storage.read(self._plain)):
            model.metadata_props[REWRITTEN] = "1"
            if problem := self._mismatch(model, self._plain):
                raise InputError(
                    f"The model cannot be written for the runtime that is to load it, since then {problem}. "
                    f"Export it for opset {model.opset_imports['']}."
                )

    def rewrite(self) -> None:
        """Replaces the clean graph by the rewritten one, if that gives the original's outputs."""
        model, path = storage.read(self._plain), self._plain.with_name("rewritten.onnx")
        counts = rewrite(
            model, widens="seconds" in self._request.resources and self._request.target not in GPU_TARGETS
        )
        # Weights that were listed as inputs kept the runtime from folding and fusing anything.
        if not (counts or self._listed - {value.name for value in model.graph.inputs}):
            return
        model.metadata_props[REWRITTEN] = "1"
        if problem := self._mismatch(model, path):
            log.warning("The float model is not rewritten, since %s.", problem)
            return
        path.replace(self._plain)
        if counts:
            log.info("Rewrote %s.", ", ".join(f"{count} {kind}" for kind, count in counts.items()))

    def fuse(self) -> bool:
        """Writes the fused graph, and returns whether there is one to use."""
        self._request.progress("Fusing", 0, 0)
        plain, fused, work = storage.read(self._plain), storage.read(self._plain), self._request.work
        samples = self._request.samples[:3]
        counts = fuse(
            fused,
            lambda names: (seen for _, seen in tracing.trace(plain, samples, names, self._runtime, work)),
            self._dialect.lacks,
        )
        if not counts:
            return False
        is_alike = find_operators(plain)[0] == find_operators(fused)[0]
        if problem := self._mismatch(fused, work / FUSED) if is_alike else "it changed the layers":
            log.warning("Transformer fusion is not used, since %s.", problem)
            return False
        log.info(
            "Fused %s.", ", ".join(f"{count} {kind.replace('_', ' ')}" for kind, count in counts.items())
        )
        return True

    def _mismatch(self, model: ir.Model, path: Path) -> str | None:
        """Saves the model, and returns how its outputs differ from the original's."""
        storage.save(model, path)
        return_memory()
        loose = WAS_HALF in model.metadata_props or any(s.dtype == "float16" for s in self._original.outputs)
        try:
            return self._expected.mismatch(OrtModel(path, self._runtime), loose=loose)
        except InputError as error:
            return f"it fails ({error})"

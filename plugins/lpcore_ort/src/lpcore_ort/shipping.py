"""Gives a device a file that its ONNX Runtime loads, where the user's own is too new for it."""

import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path

import onnx_ir as ir

from lpcore import Runtime, Shipment
from lpcore_ort import storage
from lpcore_ort.dialect import Dialect
from lpcore_ort.graphs import name_nodes

log = logging.getLogger("lpcore")


def loadable(files: Sequence[Path], runtime: Runtime, work: Path, *, has_twins: bool) -> Shipment:
    """The model's own files, or else a copy in older versions whose nodes each have a name of their own."""
    dialect = Dialect.of(Runtime(runtime.threads, device=runtime.device))
    model: ir.Model = storage.read(files[0])
    if not (has_twins or dialect.is_too_new(model)):
        return Shipment(files)
    if dialect.fit(model):
        log.warning(
            "%s is too new for the device's ONNX Runtime, which times a copy in older versions.",
            files[0].name,
        )
    name_nodes(model)
    (folder := work / "loadable" / hashlib.sha256(bytes(files[0])).hexdigest()[:16]).mkdir(
        parents=True, exist_ok=True
    )
    return Shipment(storage.files_of(storage.write(model, folder)))

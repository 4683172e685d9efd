"""Writes a network under Optimum's names. All its graphs share one file of weights, which holds each once."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common as passes

from lpcore_generation import folders
from lpcore_generation.formats import Rounded
from lpcore_generation.graphs import branches, operators
from lpcore_generation.graphs.network import DOMAIN, LOOKUP, Builder, Network, array_of, replace, tidy
from lpcore_generation.model import SETTINGS_KEY

ALIGNMENT = 64
LARGEST_INLINE = 1024  # bytes. Shapes must be in the graph for the runtime to infer with them


def write(network: Network, rounded: Mapping[str, Rounded], folder: Path) -> Path:
    """Sites that are not `rounded` stay in float. Returns the first graph's path."""
    network = network.copy()
    tables = network.tables()
    for site, node in list(network.uses()):
        assert node.graph and node.inputs[0]  # noqa: PT018
        place, weight = (Builder(node.graph), node.inputs[0], site), network.weights[site]
        if node.op_type == LOOKUP:
            result = (
                operators.lookup(*place, rounded[site])
                if site in rounded
                else operators.float_lookup(*place, weight)
            )
        elif site in rounded:
            result = operators.product(*place, rounded[site])
        else:
            result = operators.float_product(*place, weight, is_table=site in tables)
        replace(node.outputs[0], result)
    for model in network.models:
        del model.opset_imports[DOMAIN]
        tidy(model)
    decoder = branches.merge(network.first, network.later) if network.later else network.first
    decoder.metadata_props[SETTINGS_KEY] = json.dumps(network.settings)
    models = (
        {folders.ENCODER: network.encoder, folders.MERGED: decoder}
        if network.encoder
        else {folders.DECODER: decoder}
    )
    return save(models, folder)


def save(models: Mapping[str, ir.Model], folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    _store_weights(list(models.values()), folder / f"{list(models)[-1]}_data")
    for name, model in models.items():
        passes.NameFixPass()(model)
        ir.save(model, folder / name)
    return folder / next(iter(models))


def _store_weights(models: Sequence[ir.Model], path: Path) -> None:
    offsets: dict[bytes, int] = {}
    with path.open("wb") as file:
        for value in (v for model in models for graph in model.graphs() for v in graph.initializers.values()):
            tensor = value.const_value
            assert tensor is not None
            array = np.asarray(array_of(tensor), order="C")
            if array.nbytes <= LARGEST_INLINE:
                value.const_value = ir.Tensor(array, tensor.dtype)
                continue
            if (digest := hashlib.sha256(array.data).digest()) not in offsets:
                file.write(bytes(-file.tell() % ALIGNMENT))
                offsets[digest] = file.tell()
                file.write(array.data)
            place = path.name, offsets[digest], array.nbytes, tensor.dtype
            value.const_value = ir.ExternalTensor(
                *place, shape=tensor.shape, name=str(value.name), base_dir=path.parent
            )

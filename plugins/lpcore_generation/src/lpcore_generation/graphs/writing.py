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
from lpcore_generation.graphs import branches, norms, operators, shortening
from lpcore_generation.graphs.network import (
    DOMAIN,
    LOOKUP,
    Builder,
    Network,
    array_of,
    replace,
    site_of,
    tidy,
)
from lpcore_generation.model import SETTINGS_KEY

ALIGNMENT = 64
LARGEST_INLINE = 1024  # bytes. Shapes must be in the graph for the runtime to infer with them


def _put_weights_in(model: ir.Model, network: Network, rounded: Mapping[str, Rounded]) -> None:
    build, tables = Builder(model.graph), network.tables()
    # Layers with one input and equal factors share the work.
    scaled: dict[tuple[ir.Value, str], ir.Value] = {}
    for site, node in [(site, node) for node in model.graph if (site := site_of(node))]:
        (given,), weight = node.inputs, network.weights[site]
        assert given
        if site not in rounded and node.op_type == LOOKUP:
            result = operators.float_lookup(build, given, site, weight)
        elif site not in rounded:
            result = operators.float_product(build, given, site, weight, is_table=site in tables)
        elif node.op_type == LOOKUP:
            result = operators.lookup(build, given, site, rounded[site])
        else:
            if (factors := rounded[site].input_factors) is not None:
                name = f"factors.{hashlib.sha256(factors.data).hexdigest()[:16]}"
                if (given, name) not in scaled:
                    scaled[given, name] = build.op("Mul", given, build.constant(factors, name))
                given = scaled[given, name]
            result = operators.product(build, given, site, rounded[site])
        replace(node.outputs[0], result)
        model.graph.remove(node, safe=True)
    shortening.absorb_factors(model.graph, scaled.values())
    shortening.join_projections(model.graph)
    del model.opset_imports[DOMAIN]
    tidy(model)


def write(network: Network, rounded: Mapping[str, Rounded], folder: Path) -> Path:
    """Sites that are not `rounded` stay in float. Returns the first graph's path."""
    network = network.copy()
    for model in network.models:
        _put_weights_in(model, network, rounded)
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
        norms.drop_statistics(model.graph)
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
                *place, shape=ir.Shape(tensor.shape.numpy()), name=str(value.name), base_dir=path.parent
            )

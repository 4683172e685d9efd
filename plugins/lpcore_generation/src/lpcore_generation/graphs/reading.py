"""Makes a `Network` of a model's graphs, whichever exporter wrote them."""

import hashlib

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common as passes

from lpcore_generation.graphs import branches
from lpcore_generation.graphs.network import DOMAIN, LOOKUP, PRODUCT, Builder, Network, Weight, replace, tidy
from lpcore_generation.model import Generator
from lpcore_generation.rules import Rules

NARROWEST = 16  # in a smaller matrix, the scales cost what the integers save
GENERATED_NAMES = ("onnx::", "val_", "_", "/")


def read(model: Generator) -> Network:
    encoder = ir.load(model.encoder.path) if model.encoder else None
    first, later = (
        ir.load(model.first.path),
        None if model.later is model.first else ir.load(model.later.path),
    )
    if branches.is_merged(first):
        first, later = branches.split(first)
    return network_of(encoder, first, later, model.rules)


def network_of(encoder: ir.Model | None, first: ir.Model, later: ir.Model | None, rules: Rules) -> Network:
    sites = _Sites()
    for model in filter(None, (encoder, first, later)):
        passes.InlinePass()(model)
        passes.ClearMetadataAndDocStringPass()(model)  # which hold the exporting machine's paths
        passes.IdentityEliminationPass()(model)
        tidy(model)
        for node in list(model.graph):
            for value in node.outputs:
                value.metadata_props.clear()
                if not value.is_graph_output():
                    value.shape = value.type = None
            sites.take_out(node, Builder(model.graph))
        model.graph.opset_imports[DOMAIN] = 1
        tidy(model)
    return Network(encoder, first, later, sites.weights, rules.settings)


def _weight(value: ir.Value | None, *, transposed: bool) -> tuple[str, Weight] | None:
    """The constant matrix behind a value, with its name."""
    if value and (node := value.producer()) and node.op_type == "Transpose":
        return _weight(node.inputs[0], transposed=not transposed)
    tensor = value.const_value if value and not value.is_graph_input() else None
    if tensor is None or tensor.dtype != ir.DataType.FLOAT or len(tensor.shape) != 2:
        return None
    return (
        (str(value and value.name), Weight(tensor, transposed))
        if min(tensor.shape.numpy()) >= NARROWEST
        else None
    )


class _Sites:
    """Gives equal matrices one site, in whichever graph they are, and however they are turned."""

    def __init__(self) -> None:
        self.weights: dict[str, Weight] = {}
        self._alike: dict[object, list[str]] = {}

    def take_out(self, node: ir.Node, build: Builder) -> None:
        get, (given, other, bias) = node.attributes.get_int, [*node.inputs, None, None, None][:3]
        factors = node.attributes.get_float("alpha", 1.0), node.attributes.get_float("beta", 1.0)
        if node.op_type == "Gather" and not get("axis", 0):
            kind, given, found = LOOKUP, other, _weight(given, transposed=False)
        elif node.op_type == "MatMul" or (
            node.op_type == "Gemm" and not get("transA", 0) and factors == (1, 1)
        ):
            kind, found = PRODUCT, _weight(other, transposed=not get("transB", 0))
        else:
            return
        if found:
            result = build.op(kind, given, domain=DOMAIN, site=self._site(*found, node))
            replace(node.outputs[0], build.op("Add", result, bias) if bias else result)

    def _site(self, name: str, weight: Weight, node: ir.Node) -> str:
        matrix = weight.matrix()
        alike = self._alike.setdefault((matrix.shape, hashlib.sha256(matrix[-1].tobytes()).digest()), [])
        for site in alike:
            if np.array_equal(self.weights[site].matrix(), matrix):
                return site
        if name.startswith(GENERATED_NAMES):
            name = str(node.name).strip("/").removesuffix(f"/{node.op_type}").replace("/", ".")
        name = name.removesuffix(".weight")
        while name.startswith("model."):
            name = name.removeprefix("model.")
        while name in self.weights:
            name += "+"
        self.weights[name] = weight
        alike.append(name)
        return name

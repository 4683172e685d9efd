"""Which operators and versions a file may have, by the runtime that is to load it."""

import math
from collections import Counter

import numpy as np
import onnx
import onnx_ir as ir
from attrs import frozen
from onnx_ir.passes.common import InlinePass

from lpcore import InputError, Runtime
from lpcore_ort.cleanup.replacing import Replacement
from lpcore_ort.graphs import CONTRIB, Editor, attribute, op, operand, tidy
from lpcore_ort.session import device_facts

# What lpcore writes with operators of `com.microsoft`.
CONTRIB_FEATURES = frozenset({"attention", "gelu", "int4", "lstm", "product", "silu"})
STANDARD_TARGETS = ("tensorrt", "webgpu")
RENAMED_MODES = {"linear": "bilinear", "cubic": "bicubic"}  # GridSample's, before opset 20


@frozen
class Dialect:
    is_standard: bool = False
    lacks: frozenset[str] = frozenset()
    opset: float = math.inf
    ir_version: float = math.inf

    @classmethod
    def of(cls, runtime: Runtime, *, standard: bool = False) -> "Dialect":
        facts, standard = device_facts(runtime), standard or runtime.target in STANDARD_TARGETS
        lacks = frozenset(facts.get("lacks", ())) | (CONTRIB_FEATURES if standard else frozenset())
        return cls(standard, lacks, facts.get("opset", math.inf), facts.get("ir_version", math.inf))

    def has(self, feature: str) -> bool:
        return feature not in self.lacks

    def is_too_new(self, model: ir.Model) -> bool:
        return model.ir_version > self.ir_version or model.opset_imports.get("", 0) > self.opset

    def fit(self, model: ir.Model) -> bool:
        """Rewrites a model in this dialect, and returns whether it changed. The caller checks its outputs."""
        is_changed = self.is_too_new(model)
        if is_changed:
            InlinePass()(model)
            model.ir_version = int(min(model.ir_version, self.ir_version))
            if model.opset_imports.get("", 0) > self.opset:
                _lower(model, int(self.opset))
        if self.is_standard and any(not _is_standard(node, model) for node in model.graph.all_nodes()):
            is_changed = True
            _spell_out_gelus(model, CONTRIB)
            if kinds := Counter(n.op_type for n in model.graph.all_nodes() if not _is_standard(n, model)):
                raise InputError(
                    f"The model has operators that are not standard: {', '.join(kinds)}. "
                    "Give the file as it was before ONNX Runtime optimized it."
                )
        if is_changed:
            tidy(model)
        return is_changed


def _is_standard(node: ir.Node, model: ir.Model) -> bool:
    is_known = node.domain in ("", "ai.onnx.ml")
    return is_known and onnx.defs.has(node.op_type, model.opset_imports.get(node.domain, 1), node.domain)


def _lower(model: ir.Model, opset: int) -> None:
    """Rewrites the model in an older opset.

    From opset 18 on, most versions of an operator only add types, or attributes whose defaults change nothing.
    """
    newer = model.opset_imports[""]
    if not onnx.defs.has("Gelu", opset, ""):
        _spell_out_gelus(model, "")
    for node in (node for node in model.graph.all_nodes() if op(node) and _is_standard(node, model)):
        problem = f"The device's ONNX Runtime runs opsets up to {opset}, and the model's {node.op_type} needs {newer}."
        if not onnx.defs.has(node.op_type, opset, ""):
            raise InputError(f"{problem} Upgrade it there, or export the model for opset {opset}.")
        for name in node.attributes.keys() - onnx.defs.get_schema(node.op_type, opset, "").attributes.keys():
            del node.attributes[name]
        if op(node) == "GridSample" and opset < 20 <= newer:
            mode = attribute(node, "mode", "linear")
            node.attributes["mode"] = ir.AttrString("mode", RENAMED_MODES.get(mode, mode))
    model.opset_imports[""] = opset


def _spell_out_gelus(model: ir.Model, domain: str) -> None:
    editor = Editor(model)
    for node in list(model.graph.all_nodes()):
        if node.domain != domain or node.op_type not in ("Gelu", "FastGelu"):
            continue
        new, x = Replacement(editor, node), node.inputs[0]
        x = new("Add", x, bias, role="bias") if (bias := operand(node, 1)) else x

        def times(value: ir.Value | None, factor: float, new: Replacement = new) -> ir.Value:
            return new("Mul", value, new("CastLike", np.float32(factor), value))

        if node.op_type == "FastGelu" or attribute(node, "approximate", "none") == "tanh":
            cubic = new("Add", x, times(new("Mul", x, new("Mul", x, x)), 0.044715))
            gate = new("Tanh", times(cubic, math.sqrt(2 / math.pi)))
        else:
            gate = new("Erf", times(x, math.sqrt(0.5)))
        new.finish(times(new("Mul", x, new("Add", gate, new("CastLike", np.float32(1), gate))), 0.5))
    tidy(model)

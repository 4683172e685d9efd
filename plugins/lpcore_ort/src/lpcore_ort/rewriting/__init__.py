"""Rewrites a clean model into a faster one that computes the same in float.

It does what the runtime's own optimizer leaves undone, so that a chain of convolutions stays in the runtime's
blocked layout, with its activations fused. Nodes that hold weights keep their names. Only the main graph is searched.
"""

from collections import Counter
from collections.abc import Callable

import onnx_ir as ir
from onnx_ir.passes.common import ShapeInferencePass

from lpcore_ort.graphs import Editor, forget_types, name_nodes, op, tidy
from lpcore_ort.rewriting import activations, layout, scales, widths
from lpcore_ort.rewriting.affine import fused_by_runtime

Rule = Callable[[Editor, ir.Node], bool]
"""Rewrites the pattern that ends at a node, and says whether there was one."""

# Each group runs until nothing changes. Activations go first, since folding would take their constants apart.
GROUPS: tuple[dict[Rule, str], ...] = (
    dict.fromkeys(activations.RULES, "activations"),
    {
        scales.fold_backward: "scales and shifts",
        scales.fold_forward: "scales and shifts",
        layout.spell_out_axes: "pads and resizes",
        layout.fold_pad: "pads",
        layout.cancel_transposes: "transposes",
        layout.pool_for_mean: "means",
        layout.spell_out_softmax: "softmaxes",
    },
    {scales.convolve: "scales and shifts"},
)
WIDENING: dict[Rule, str] = {widths.widen: "widths"}
REWRITTEN = "lpcore.rewritten"


def rewrite(model: ir.Model, *, widens: bool = True) -> Counter[str]:
    """Rewrites `model` in place, and counts the changes by kind. Widening adds a few weights, for speed."""
    counts = Counter[str]()
    has_convolutions = any(op(node) in ("Conv", "ConvTranspose") for node in model.graph)
    if has_convolutions:
        ShapeInferencePass(check_type=False, strict_mode=False, data_prop=False)(model)
    for rules in (*GROUPS, *[WIDENING] * widens):
        while changes := _sweep(model, rules):
            counts += changes
    forget_types(model)
    name_nodes(model)  # each sweep numbers its new nodes afresh
    return counts


def _sweep(model: ir.Model, rules: dict[Rule, str]) -> Counter[str]:
    editor, spared, changes = Editor(model), fused_by_runtime(model.graph), Counter[str]()
    for node in list(model.graph):
        is_open = node.graph is not None and node not in spared
        if is_open and (rule := next((rule for rule in rules if rule(editor, node)), None)):
            changes[rules[rule]] += 1
            editor.drop_dead(node)  # at once, since a dead node still counts as a reader
    tidy(model)
    return changes

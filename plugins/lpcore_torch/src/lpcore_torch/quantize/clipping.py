"""Finds the part of a tensor's range that the activation after it can tell apart.

The activation is run on a ladder of values, so every spelling of it is understood.
"""

import math
from collections.abc import Iterator

import torch

from lpcore_torch import graphs
from lpcore_torch.graphs import Node, Value

ELEMENTWISE = (
    *("add", "sub", "mul", "div", "neg", "clamp", "clamp_min", "clamp_max", "hardtanh", "relu", "relu6"),
    *("hardsigmoid", "hardswish", "sigmoid", "silu", "gelu", "mish", "tanh", "softplus", "elu"),
)
_UPPER = torch.cat([torch.arange(0.25, 16, 0.25), 2 ** torch.arange(4, 24, 0.25)])
LADDER = torch.cat([-_UPPER.flip(0), torch.zeros(1), _UPPER])
MIDDLE = LADDER.abs() <= 4
FLAT = 1e-3  # of an activation's spread over the middle: a quarter of a step, were that spread given 8 bits


def _computed(node: Node, known: dict[int, torch.Tensor]) -> torch.Tensor | None:
    """The operator's output on the ladder, if it is a function of known tensors and single numbers."""
    if (kind := node.kind().removeprefix("aten::")) not in ELEMENTWISE:
        return None
    arguments = {}
    for name, value in graphs.operands(node).items():
        if value.unique() in known:
            arguments[name] = known[value.unique()]
        elif graphs.is_constant(value) and not getattr(graphs.constant(value), "ndim", 0):
            arguments[name] = graphs.constant(value)
        else:
            return None
    return torch.as_tensor(getattr(torch.ops.aten, kind)(**arguments))


def _seen_outside(tensor: Value) -> Iterator[torch.Tensor]:
    """What the rest of the model gets of the tensor, for each value of the ladder."""
    members, known = [tensor], {tensor.unique(): LADDER}
    inside = set()
    for member in members:
        for node in (use.user for use in member.uses()):
            if node not in inside and (made := _computed(node, known)) is not None:
                inside.add(node)
                members.append(node.output())
                known[node.output().unique()] = made
    for member in members:
        if any(use.user not in inside and use.user.kind() != "aten::size" for use in member.uses()):
            yield known[member.unique()]


def visible_range(tensor: Value, *, exact: bool) -> tuple[float, float] | None:
    """The bounds beyond which the tensor's readers are constant, if any. Unless `exact`, nearly so will do."""
    below = above = len(LADDER)
    for curve in _seen_outside(tensor):
        tolerance = 0 if exact else FLAT * (curve[MIDDLE].max() - curve[MIDDLE].min()).nan_to_num(0, 0)
        below = min(below, int(((curve - curve[0]).abs() <= tolerance).cumprod(0).sum()))
        above = min(above, int(((curve - curve[-1]).abs() <= tolerance).flip(0).cumprod(0).sum()))
    if max(below, above) < 2 or below + above > len(LADDER):  # all of it matters, or none
        return None
    return (
        float(LADDER[below - 1]) if below > 1 else -math.inf,
        float(LADDER[-above]) if above > 1 else math.inf,
    )

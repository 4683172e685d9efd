"""Model-wise and op-wise constraints, as pinned knobs and overrides of sites."""

import glob
import re
from typing import Any

from lpcore_compat.schema import Entry

TENSORS = ("weight", "activation")
OPERATION = re.compile(
    r"(?i)(conv\dd|convolution|depthwise\w*|matmul|(max|avg)pool|concat(v2)?|pad|biasadd)(_\d+)?"
)


def _pinned(entry: Entry | None) -> str | None:
    """The one value that an entry allows, if it does. Several leave the knob to the search."""
    values = set(entry.take()) if entry else set()
    return values.pop() if len(values) == 1 else None


def _accept_only(entry: Entry | None, value: str, reason: str) -> None:
    if entry and value not in entry.take():
        entry.ignore(reason)


def knobs(section: Entry, framework: str, old_algorithms: Entry | None = None) -> dict[str, str]:
    def algorithm(tensor: str) -> Entry | None:
        return section.find(f"{tensor}.algorithm") or (old_algorithms and old_algorithms.find(tensor))

    _accept_only(algorithm("weight"), "minmax", "a weight's range is its least and greatest value")
    _accept_only(section.find("activation.granularity"), "per_tensor", "an activation has one scale")
    found = {
        "calibration": _pinned(algorithm("activation")),
        "granularity": _pinned(section.find("weight.granularity")),
    }
    for tensor in TENSORS:
        scheme = section.find(f"{tensor}.scheme")
        if framework == "pytorch":
            found[f"{tensor}_scheme"] = _pinned(scheme)
        elif scheme:  # iLiT offered no choice there either, and its "sym" for uint8 meant a zero point of 0
            scheme.ignore(f"for {framework}, the scheme is searched among those that the kernels take")
    return {name: value for name, value in found.items() if value}


def options(section: Entry) -> list[str]:
    """The options that a section's dtypes allow.

    Weights and activations are both integers or neither is, and float is always an alternative.
    """
    stated = [set(types) for tensor in TENSORS if (types := section.get(f"{tensor}.dtype"))]
    if not stated:
        return []
    kinds = {"bfloat16": {"bf16"}, "static": {"int8", "uint8"}}
    return ["float", *(option for option, types in kinds.items() if all(types & own for own in stated))]


def _selector(name: str, framework: str) -> dict[str, str]:
    """What selects an operator's site.

    A TensorFlow site is named after its operation's scope, less an outermost one that all share.
    """
    *scopes, last = name.split("/")
    if framework != "tensorflow" or not scopes or not OPERATION.fullmatch(last):
        return {"name": name}
    return {"pattern": "*" + glob.escape("/".join(scopes[1:]))} if len(scopes) > 2 else {"name": scopes[-1]}


def translate(file: Entry, framework: str) -> tuple[dict[str, str], list[dict[str, Any]]]:
    """The options of the quantization space, and the overrides."""
    whole = file.find("quantization.model_wise", "quantization") or Entry(file.origin, None, "")
    sites: list[dict[str, Any]] = []
    if (allowed := options(whole)) and allowed != ["float", "static"]:
        sites.append({"pattern": "*", "options": allowed})
    operators = file.find("quantization.op_wise", "tuning.ops")
    for name, section in operators.entries.items() if operators else ():
        own: dict[str, Any] = {"options": allowed} if (allowed := options(section)) else {}
        if own := own | knobs(section, framework):
            sites.append(_selector(name, framework) | own)
    return knobs(whole, framework, file.find("calibration.algorithm")), sites

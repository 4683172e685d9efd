"""Any module as one frozen TorchScript graph: the form in which it is quantized, timed and saved."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from attrs import evolve

from lpcore import Arrays
from lpcore_torch import graphs
from lpcore_torch.export.normalize import normalize
from lpcore_torch.export.routes import torchscript_routes
from lpcore_torch.export.tracing import traced
from lpcore_torch.quantize.operators import weight_operand
from lpcore_torch.signature import Signature

OPTIMIZED = ("mkldnn", "prepacked::")


def _layer_names(graph: graphs.Graph) -> Iterator[str]:
    """Each weighted operator is named after its module, as far as its scope and its weight still tell."""
    seen = Counter[str]()
    for node in graphs.all_nodes(graph):
        if weight := weight_operand(node):
            scope = node.scopeName().rpartition("/")[2].removeprefix("__module.model").lstrip(".")
            held = re.fullmatch(
                r"self\.model\.(?:program\.)?(.*?)(?:\.?(?:weight|_flat_weights)\w*)?(\.\d+)?",
                weight.debugName(),
            )
            name = held[1] if held and held[1].startswith(scope) else scope
            name = name.rstrip("_") or node.kind().removeprefix("aten::").strip("_")
            seen[name] += 1
            yield name if seen[name] == 1 else f"{name}#{seen[name]}"


def _write(module: Any, signature: Signature, stem: Path, example: Arrays) -> Path:
    _, trace = traced(module, signature, example)
    graph = graphs.of(torch.jit.freeze(trace.eval()))  # which also folds batch norms
    for kind in (node.kind() for node in graphs.all_nodes(graph)):
        if any(word in kind.lower() for word in OPTIMIZED):
            raise ValueError(f"it is optimized already, and holds {kind}. Give its float original")
    names = normalize(graph, _layer_names)
    return graphs.save(graph, evolve(signature, layers=names), stem.with_name(f"{stem.name}.pt"))


ROUTES = torchscript_routes(_write)

"""Names each operator after its layer. The converter leaves a list of all that it fused in a tensor's name."""

import re
from collections import Counter

from lpcore_tf.flatbuffer import Node, Program
from lpcore_tf.quantize.kernels import PRODUCTS

PRODUCT = re.compile(r"conv|depthwise|matmul|einsum|tensordot", re.IGNORECASE)


def _path(node: Node) -> list[str]:
    """The path of the TensorFlow operation that the node mostly is."""
    is_product = node.kind in PRODUCTS
    tensors = (node.operand(1) if is_product else None, *node.outputs[:1])
    paths = [part.split("/") for tensor in tensors if tensor for part in tensor.name.split(";") if part]
    pattern = PRODUCT if is_product else re.compile(node.kind.partition("_")[0], re.IGNORECASE)
    fitting = (path for path in paths if pattern.match(path[-1]))
    output = node.outputs[0].name.partition(";")[0] if node.outputs else ""
    return next(fitting, (output or node.kind.lower()).split("/"))


def site_names(program: Program) -> dict[Node, str]:
    paths = {node: _path(node) for graph in program.graphs for node in graph.nodes}
    scopes = {node: path[:-1] or path for node, path in paths.items()}
    outermost = {scope[0] for scope in scopes.values() if len(scope) > 1}
    model = outermost if len(outermost) == 1 else set()
    names, seen = {}, Counter[str]()
    # Products go first, so that a layer's plain name is that of its weights.
    for node in sorted(scopes, key=lambda node: node.kind not in PRODUCTS):
        scope = scopes[node]
        name = "/".join(scope[1:] if len(scope) > 1 and scope[0] in model else scope)
        seen[name] += 1
        names[node] = name if seen[name] == 1 else f"{name}#{seen[name]}"
    return names

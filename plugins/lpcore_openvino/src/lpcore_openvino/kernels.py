"""What a compiled model really runs, and how long each kernel takes."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from attrs import frozen

from lpcore import Arrays

PRODUCTS = ("Convolution", "Deconvolution", "FullyConnected", "MatMul")
RUNS = 4


@frozen
class Kernel:
    name: str
    kind: str
    precision: str
    """Of its input."""
    nodes: tuple[str, ...]
    """Those of the graph that it stands for."""

    @property
    def multiplies(self) -> bool:
        return self.kind.startswith(PRODUCTS)

    @property
    def is_integer(self) -> bool:
        return self.precision in ("i8", "u8")


def kernels(compiled: Any) -> list[Kernel]:
    found = []
    for node in compiled.get_runtime_model().get_ordered_ops():
        kind, nodes = (node.get_rt_info()[name].astype(str) for name in ("layerType", "originalLayersNames"))
        # Not its stated precision, which is that of its weights where those are narrower.
        precision = node.get_input_element_type(0).get_type_name() if node.get_input_size() else ""
        found.append(Kernel(node.friendly_name, kind, precision, (*nodes.split(","), node.friendly_name)))
    return found


def seconds(compiled: Any, inputs: Arrays) -> Mapping[str, float]:
    """Each kernel's time, by its name, in a model that was compiled with PERF_COUNT."""
    request, feed = compiled.create_infer_request(), dict(inputs)

    def spent_after(runs: int, more: int) -> dict[str, float]:
        """The counters are means over all runs so far."""
        for _ in range(more):
            request.infer(feed)
        return {
            each.node_name: each.real_time.total_seconds() * (runs + more) for each in request.profiling_info
        }

    totals = [spent_after(0, 1), *(spent_after(1 + runs, 1) for runs in range(RUNS))]
    # The least, since a busy machine only ever adds time, and the first run prepares weights.
    return {name: max(0.0, min(b[name] - a[name] for a, b in pairwise(totals))) for name in totals[0]}

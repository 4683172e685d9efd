"""The shim for a GPU."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from attrs import evolve

from lpcore import Arrays, Model, SpaceRequest
from lpcore.quantization import LARGEST_HALF, Plan, least_seconds
from lpcore_torch import Options, graphs, sources
from lpcore_torch.gpu.model import GpuModel, follow_weights, gpus
from lpcore_torch.gpu.writer import GpuWriter
from lpcore_torch.quantize.backend import TorchBackend
from lpcore_torch.quantize.operators import KINDS, Operator
from lpcore_torch.session import quiet

MEASURED_BATCHES, TIMED_RUNS = 32, 10
INT8_MULTIPLE = 8  # of which both sides of a matrix must be


class GpuBackend(TorchBackend):
    def __init__(self, original: Model, request: SpaceRequest, options: Options) -> None:
        super().__init__(original, request, options)
        self._options, self._regions, self._visible, self.integer_weight_bits = options, {}, {}, 8
        self.skipped = {name: why for name, why in self.skipped.items() if why[0] in KINDS.values()}
        weighted = [
            evolve(operator, end=operator.node)
            for operator in self._operators.values()
            if operator.layer.weights
        ]
        too_large = self._too_large(weighted)
        offered = (self._for_gpu(each, fits=each.layer.name not in too_large) for each in weighted)
        self._operators = {operator.layer.name: operator for operator in offered}
        self.layers = [operator.layer for operator in self._operators.values()]

    def _too_large(self, weighted: list[Operator]) -> set[str]:
        """The layers whose weights, inputs or outputs leave float16 too little room."""
        names = {value.unique(): name for name, value in graphs.all_values(self._graph)}
        tensors = {
            each.layer.name: (each.layer.input, names[self._nodes[each.node].output().unique()])
            for each in weighted
            if each.layer.input
        }
        request, wanted = self._request, sorted({name for pair in tensors.values() for name in pair})
        large: set[str] = set()
        for _, traced in self.trace((request.calibration or request.samples)[:MEASURED_BATCHES], wanted):
            request.progress("Measuring ranges", 0, 0)
            large.update(name for name, array in traced.items() if not _fits(array))
        heavy = (
            each.layer.name for each in weighted if not all(_fits(self.weight(k)) for k in each.layer.weights)
        )
        return {*heavy, *(layer for layer, pair in tensors.items() if large.intersection(pair))}

    def _for_gpu(self, operator: Operator, *, fits: bool) -> Operator:
        layer, wish = operator.layer, self._options.bfloat16
        options = ["half"] * (fits and (layer.is_table or layer.kind in ("Conv", "Linear")))
        has_bfloat16 = wish == "on" or (
            wish == "auto" and (not gpus() or torch.cuda.is_bf16_supported(False))
        )
        options += ["bfloat16"] * (has_bfloat16 and layer.kind in ("Conv", "Linear"))
        # Whether int8 beats float16 depends on the GPU and on the sizes, so it is tried only where that is measured.
        is_wanted = layer.kind == "Linear" and (bool(gpus()) or self._request.approach == "dynamic")
        if is_wanted and not any(size % INT8_MULTIPLE for size in self.weight(layer.weights[0]).shape[1:]):
            options.append("dynamic")
        layer = evolve(layer, options=tuple(options), quantized=(), fed_by={}, symmetric_weights=True)
        return evolve(operator, layer=evolve(layer, rounds_answer=False, can_smooth=layer.kind == "Linear"))

    def _written(self, plan: Plan, *, timed: bool = False) -> Any:
        with quiet():
            written = GpuWriter(self._graph, self._operators, plan)
            follow_weights(written.graph, torch.zeros(1))
        return written

    def _conversion_seconds(self) -> float:
        return 0.0

    def profile(self, plan: Plan, inputs: Arrays) -> tuple[Mapping[str, float], float]:
        if not gpus():
            return {}, 0.0
        (folder := self._request.work / "profiled").mkdir(exist_ok=True)
        with quiet():
            source = sources.load(Path(self.write(plan, folder)), self._options)
        return {}, least_seconds(GpuModel(source, self._request.runtime).ready(inputs), TIMED_RUNS)


def _fits(array: Any) -> bool:
    return bool(np.abs(array).max(initial=0) <= LARGEST_HALF)

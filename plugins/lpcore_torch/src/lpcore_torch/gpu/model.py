"""A saved module on the GPU. Where this machine has none, PyTorch's CPU kernels of the same types stand in."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from lpcore import Arrays, Model, Runtime, require_inputs
from lpcore_torch import binding, graphs
from lpcore_torch.graphs import Builder, Graph
from lpcore_torch.model import Runnable, TorchModel
from lpcore_torch.session import inference, quiet
from lpcore_torch.signature import named_tensors
from lpcore_torch.sources import Source


def gpus() -> list[str]:
    return ["cuda"] if torch.cuda.is_available() else []


def follow_weights(graph: Graph, anchor: torch.Tensor) -> bool:
    """Has each tensor that the graph makes lie where `anchor` does, which loading moves with the weights.

    A trace names the device that it was made on. Returns whether the graph did so anywhere.
    """
    constants = (node for node in graphs.all_nodes(graph) if node.kind() == "prim::Constant")
    named = [node for node in constants if node.output().type() == torch.DeviceObjType.get()]
    for node in named:
        node.output().replaceAllUsesWith(Builder(graph, node)("prim::device", anchor))
        node.destroy()
    return bool(named)


class GpuModel(TorchModel):
    """`source` stays on the CPU, where its graph is read and rewritten."""

    def __init__(self, source: Source, runtime: Runtime) -> None:
        assert source.signature
        super().__init__(source, source.signature, runtime)
        self._device = torch.device(next(iter(gpus()), "cpu"))

    @functools.cached_property
    def native(self) -> Runnable:
        with quiet():
            module = torch.jit.load(self.files[0], map_location=self._device)
            if follow_weights(graph := graphs.of(module), torch.zeros(1, device=self._device)):
                module = graphs.runnable(graphs.named(graph, self.signature))
        return Runnable(module, [spec.name for spec in self.outputs], self._device)

    def ready(self, inputs: Arrays) -> Callable[[], Any]:
        module, wait = self.native.module, torch.cuda.synchronize if self._device.type == "cuda" else tuple
        moved = {
            name: torch.from_numpy(np.array(inputs[name])).to(self._device) for name in self.signature.places
        }
        arguments = self.signature.arguments(moved)
        wait()

        def call() -> Any:
            with inference(self._runtime.threads):
                returned = module(*arguments)
            wait()
            return returned

        return call

    def run(self, inputs: Arrays) -> Arrays:
        require_inputs(self, inputs)
        tensors = (binding.as_array(tensor.cpu()) for _, tensor in named_tensors(self.ready(inputs)()))
        return dict(zip((spec.name for spec in self.outputs), tensors, strict=True))

    def exact(self) -> Model:
        """The model on the CPU, since a GPU computes float32 convolutions with 10 bits."""
        return TorchModel(self.source, self.signature, self._runtime)

    def variants(self) -> Mapping[str, Model | None]:
        return {} if self._device.type == "cuda" else {"on the GPU": None}

"""PyTorch modules as lpcore's models."""

import functools
import shutil
from collections import namedtuple
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from attrs import evolve
from torch.utils._pytree import tree_leaves, tree_map_only

import lpcore
from lpcore import Arrays, Batch, InputError, Runtime, SpaceRequest, TensorSpec, require_inputs
from lpcore_torch import binding, support
from lpcore_torch.session import inference, quiet
from lpcore_torch.signature import Signature
from lpcore_torch.sources import Source


class Outputs(dict[str, Any]):
    """Answers to `.logits` and `[0]` too, as the dataclass or Hugging Face output that it stands for did."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(key) if isinstance(key, str) else tuple(self.values())[key]


class Runnable(torch.nn.Module):
    """What an `eval_fn` receives. It takes tensors from any device. `module` is the saved TorchScript module itself."""

    def __init__(self, module: Any, output_names: Sequence[str], device: torch.device | None = None) -> None:
        super().__init__()
        self.module, self.calls, self.training = module, 0, False
        # For `next(model.parameters()).device`.
        self.anchor = torch.nn.Parameter(torch.empty(0, device=device), False)
        self._fields = tuple(name for name in output_names if name.isidentifier() and "output_" not in name)

    def forward(self, *arguments: Any, **keywords: Any) -> Any:
        self.calls += 1
        keywords.pop("labels", None)  # which a Hugging Face batch holds
        home = next(
            (t.device for t in tree_leaves((arguments, keywords)) if isinstance(t, torch.Tensor)), "cpu"
        )
        arguments, keywords = _moved((arguments, keywords), self.anchor.device)
        returned = _moved(self.module(*arguments, **keywords), home)
        if type(returned) is tuple and len(returned) == len(self._fields):
            return _tuple_type(self._fields)(*returned)
        return Outputs(returned) if type(returned) is dict else returned


def _moved(tensors: Any, device: torch.device | str) -> Any:
    return tree_map_only(torch.Tensor, lambda tensor: tensor.to(device), tensors)


@functools.cache
def _tuple_type(fields: tuple[str, ...]) -> Any:
    return namedtuple("Outputs", fields, rename=True)


def _example(specs: Sequence[TensorSpec]) -> Arrays:
    def length(axis: int, rank: int) -> int:
        return 2 if axis == 0 else 224 if rank == 4 else 16

    return {
        spec.name: np.ones(
            [n if isinstance(n, int) else length(axis, len(shape)) for axis, n in enumerate(shape)],
            spec.dtype,
        )
        for spec in specs
        for shape in [spec.shape or ()]
    }


class TorchModel:
    def __init__(self, source: Source, signature: Signature, runtime: Runtime) -> None:
        self.source, self.signature, self._runtime = source, signature, runtime
        self.inputs, self.outputs, self.files = signature.inputs, signature.outputs, source.files
        self._outputs_of = binding.outputs_of(source.module, signature)

    @functools.cached_property
    def native(self) -> Runnable:
        return Runnable(self.source.module, [spec.name for spec in self.outputs])

    @property
    def calls(self) -> int:
        return self.native.calls

    def run(self, inputs: Arrays) -> Arrays:
        require_inputs(self, inputs)
        with inference(self._runtime.threads):
            outputs = self._outputs_of(inputs)
        return dict(zip((spec.name for spec in self.outputs), outputs.values(), strict=True))

    def save(self, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        if route := self.routes(None).get("tracing"):
            return route(folder / "model", _example(self.inputs))
        return Path(shutil.copyfile(self.files[0], folder / "model.pt"))

    def routes(self, to: str | None) -> Mapping[str, Callable[[Path, Arrays], Path]]:
        if to is None and self.source.signature:
            return {}
        if to is None:
            support.require_torchscript(
                "Saving a PyTorch model", "`lpcore tune --via onnx` works without it."
            )
        from lpcore_torch.export import onnx, precision, script

        routes = onnx.routes() if to else script.ROUTES
        if binding.is_float64(self.source.module):
            routes = {name: functools.partial(precision.in_float32, route) for name, route in routes.items()}
        return {name: functools.partial(route, self.source, self.signature) for name, route in routes.items()}

    def trained(self, train_fn: Callable[[Any], Any], request: SpaceRequest) -> "TorchModel":
        from lpcore_torch.quantize.training import train

        return TorchModel(
            Source(train(self.source, self.signature, train_fn, request)), self.signature, self._runtime
        )

    def integer_operators(self) -> int:
        from lpcore_torch.quantize.kernels import count_integer_operators

        return count_integer_operators(self.source.module.inlined_graph)


class OpenModel(lpcore.OpenModel):
    """A module that has yet to see its data. It only tells readers what it can."""

    def __init__(self, source: Source, runtime: Runtime) -> None:
        self._source, self._runtime = source, runtime
        self.native, self.files = source.module, source.files
        required = [name for name, needed in binding.parameters(source.module).items() if needed]
        named = source.usual or [TensorSpec(name, "any", None) for name in required or ["input"]]
        self.inputs = source.declared or [evolve(spec, dtype="any") for spec in named]

    @functools.cached_property
    def outputs(self) -> Sequence[TensorSpec]:
        try:
            return self.bound(()).outputs if self._source.declared or self._source.usual else ()
        except InputError:  # the data may do better
            return ()

    def bound(self, examples: Sequence[Batch]) -> TorchModel:
        source, arrays = self._source, [batch.inputs for batch in examples]
        specs = source.declared or (() if arrays else source.usual or source.guessed(self.inputs[0].name))
        try:
            with inference(self._runtime.threads), quiet():
                signature = binding.bind(source.module, arrays or [_example(specs)], specs)
        except InputError as error:
            if not arrays:
                raise InputError(
                    f"{error}\nThose inputs were made up. Give data, or --input-specs."
                ) from error
            if lacking := [spec.name for spec in source.usual if spec.name not in arrays[0]]:
                raise InputError(f"{error}\nSuch a model usually takes {', '.join(lacking)} too.") from error
            raise
        return TorchModel(source, signature, self._runtime)

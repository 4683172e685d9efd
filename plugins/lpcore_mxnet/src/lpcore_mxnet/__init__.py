"""The MXNet backend. Importing it imports no framework, and lets a later `import mxnet` work on NumPy 1.26."""

from pathlib import Path

from attrs import frozen

import lpcore
from lpcore.quantization import QuantizationOptions
from lpcore_mxnet import numpy_alias

numpy_alias.install()


@frozen
class Options:
    params: str | None = lpcore.option(
        None, "The .params file of an MXNet symbol, if it is not the one beside it.", flag=True, path=True
    )
    data_shapes: str | None = lpcore.option(
        None, "An MXNet model's inputs, as in 'data:batch,3,224,224; ids:batch,length:int32'.", flag=True
    )


def _is_mxnet(value: object) -> bool:
    return any(kind.__module__.startswith("mxnet.") for kind in type(value).__mro__)


def _accepts(source: object) -> bool:
    if not isinstance(source, Path):
        return _is_mxnet(source[0] if isinstance(source, tuple | list) and source else source)
    if source.name.lower().endswith((".params", "-symbol.json")):
        return True
    return source.suffix.lower() == ".json" and b'"arg_nodes"' in source.read_bytes()


def _snippet(name: str) -> str:
    loading = (
        f"symbol, weights, statistics = mx.model.load_checkpoint({name.removesuffix('-symbol.json')!r}, 0)"
    )
    return f"import numpy\n\nnumpy.bool = bool\nimport mxnet as mx\n\n{loading}\n"


@lpcore.hookimpl
def lpcore_adaptors() -> list[lpcore.AdaptorDescriptor]:
    return [
        lpcore.AdaptorDescriptor(
            "mxnet",
            "MXNet symbols with their parameters, and Gluon blocks, on oneDNN's CPU kernels.",
            "lpcore_mxnet.adaptor:MxAdaptor",
            options=Options,
            needs=("mxnet",),
            native=True,
            accepts=_accepts,
            spaces={"quantization": QuantizationOptions},
            approaches=("auto", "static", "weight-only"),
            exports=("onnx",),
            snippet=_snippet,
        )
    ]

"""Finds what a build of the runtime can do, by running small models on it."""

import functools
from typing import Any

import onnx
import onnxruntime as ort

from lpcore import Call, InputError, call_here
from lpcore_ort import driver
from lpcore_ort.gpu.providers import GPU_PROVIDERS

OLDEST_OPSET, OLDEST_IR = 18, 8  # those of ONNX Runtime 1.14
NO_OVERFLOW = 255 * 127 * 64  # x86 without VNNI sums pairs of such products in 16 bits


def _filled(name: str, kind: str, value: float, *shape: int) -> str:
    axes = ", ".join(map(str, shape))
    return (
        f"{name}_shape = Constant<value_ints = [{axes}]>()\n"
        f"{name} = ConstantOfShape<value = {kind}[1] {{{value}}}>({name}_shape)\n"
    )


X = _filled("x", "float", 1, 2, 2, 32)
# A build may accept an opset before it has kernels for it. These operators have new versions in most.
PLAIN = f"""{X} {_filled("w", "float", 1, 1, 2, 1)}
    a = Conv(x, w) b = MaxPool<kernel_shape = [1]>(a) c = Flatten(b) d = Cast<to = 6>(c) y = Cast<to = 1>(d)"""
PRODUCT = f"""{_filled("x", "uint8", 255, 4, 64)} {_filled("w", "int8", 127, 64, 16)}
    sums = MatMulInteger(x, w) y = Cast<to = 1>(sums)"""
# In the forms that lpcore writes, which older builds lack.
FEATURES = {
    "attention": f"""{X} {_filled("bias", "float", 0, 1, 1, 2, 2)}
        y = com.microsoft.MultiHeadAttention<num_heads = 2>(x, x, x, "", "", bias)""",
    "int4": f"""{X} {_filled("w", "uint8", 1, 4, 1, 16)} {_filled("s", "float", 1, 4, 1)} {_filled("b", "float", 1, 4)}
        y = com.microsoft.MatMulNBits<K = 32, N = 4, bits = 4, block_size = 32>(x, w, s, "", "", b)""",
    "integer_min": f"{_filled('x', 'uint8', 1, 4)} least = Min(x, x) y = Cast<to = 1>(least)",
}


def _model(body: str, opset: int = 17, ir_version: int = OLDEST_IR) -> bytes:
    head = f'<ir_version: {ir_version}, opset_import: ["": {opset}, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(f"{head} probe () => (float[] y) {{ {body} }}")
    return bytes(model.SerializeToString())


def probe(call: Call) -> dict[str, Any]:
    facts = call(driver.build)
    opsets, versions = (
        range(OLDEST_OPSET, onnx.defs.onnx_opset_version() + 1),
        range(OLDEST_IR, onnx.IR_VERSION + 1),
    )
    models = {name: _model(body) for name, body in {**FEATURES, "product": PRODUCT}.items()}
    models |= {f"opset {n}": _model(PLAIN, n) for n in opsets} | {
        f"ir {n}": _model(PLAIN, 17, n) for n in versions
    }
    ran = call(driver.answers, {name: (model, driver.CPU) for name, model in models.items()})
    if f"opset {OLDEST_OPSET}" not in ran:
        raise InputError(f"The device has ONNX Runtime {facts['version']}, and needs 1.14 or later.")
    return dict(facts) | {
        "opset": max(n for n in opsets if f"opset {n}" in ran),
        "ir_version": max(n for n in versions if f"ir {n}" in ran),
        "lacks": [name for name in FEATURES if name not in ran],
        "saturates": ran["product"] != NO_OVERFLOW,
        "gpus": _gpus(call, facts["providers"]),
    }


def _gpus(call: Call, installed: list[str]) -> list[str]:
    """The GPU targets whose providers run a model. A provider can be installed, and lack its driver or a GPU."""
    trials = {target: (_model(PLAIN), name) for target, name in GPU_PROVIDERS.items() if name in installed}
    return list(call(driver.answers, trials)) if trials else []


@functools.cache
def gpus() -> list[str]:
    """The GPU targets that this machine can run."""
    return _gpus(call_here, ort.get_available_providers())


@functools.cache
def saturates() -> bool:
    """Whether this CPU's uint8 × int8 kernels overflow."""
    return driver.answers({"product": (_model(PRODUCT), driver.CPU)})["product"] != NO_OVERFLOW

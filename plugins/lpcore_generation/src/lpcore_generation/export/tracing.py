"""Traces a model's encoder and decoder with PyTorch's exporter, under Optimum's names."""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx_ir as ir
import onnxscript.optimizer
import torch
import transformers

from lpcore import Arrays, Progress
from lpcore_generation.decoding import ENCODER_MASK, MASK, STATES, past_of
from lpcore_generation.folders import PAST
from lpcore_generation.graphs.network import Network
from lpcore_generation.graphs.reading import network_of
from lpcore_generation.rules import Rules

OPSET = 20
# Each differs from the others and from 1, or the exporter would take them for equal, or for fixed.
ROWS, LENGTH, PAST_LENGTH, SOURCE_LENGTH = 2, 3, 5, 7
AXES = {
    "input_ids": ("batch_size", "sequence_length"),
    "position_ids": ("batch_size", "sequence_length"),
    MASK: ("batch_size", "total_sequence_length"),
    "input_features": ("batch_size",),
    "input_values": ("batch_size", "samples"),
    STATES: ("batch_size", "encoder_sequence_length"),
    ENCODER_MASK: ("batch_size", "encoder_sequence_length"),
}

Tensors = Mapping[str, torch.Tensor]


class Part(torch.nn.Module):
    """Calls a model with flat, named tensors."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, given: dict[str, torch.Tensor]) -> list[torch.Tensor]:
        return list(self.named(given).values())

    def named(self, given: Tensors) -> dict[str, torch.Tensor]:
        raise NotImplementedError


class Encoder(Part):
    def named(self, given: Tensors) -> dict[str, torch.Tensor]:
        return {"last_hidden_state": self.model.get_encoder()(**given).last_hidden_state}


class Decoder(Part):
    def named(self, given: Tensors) -> dict[str, torch.Tensor]:
        plain = {name: tensor for name, tensor in given.items() if not name.startswith(PAST)}
        found = self.model(**plain, past_key_values=(cache := _cache(given, "")), use_cache=True)
        return {"logits": found.logits} | _present({"": cache})


class DecoderOfEncoder(Part):
    def named(self, given: Tensors) -> dict[str, torch.Tensor]:
        caches = {kind: _cache(given, kind) for kind in (".decoder", ".encoder")}
        found = self.model(
            encoder_outputs=transformers.modeling_outputs.BaseModelOutput(given[STATES]),
            attention_mask=given.get(ENCODER_MASK),
            decoder_input_ids=given["input_ids"],
            past_key_values=transformers.EncoderDecoderCache(*caches.values()),
            use_cache=True,
        )
        if any(name.startswith(PAST) for name in given):
            del caches[".encoder"]
        return {"logits": found.logits} | _present(caches)


def _cache(given: Tensors, kind: str) -> Any:
    cache, layer = transformers.DynamicCache(), 0
    while (name := f"{PAST}.{layer}{kind}") + ".key" in given:
        cache.update(given[f"{name}.key"], given[f"{name}.value"], layer)
        layer += 1
    return cache


def _present(caches: Mapping[str, Any]) -> dict[str, torch.Tensor]:
    return {
        f"present.{layer}{kind}.{name}": getattr(cache.layers[layer], f"{name}s")
        for layer in range(len(next(iter(caches.values())).layers))
        for kind, cache in caches.items()
        for name in ("key", "value")
    }


def _past(outputs: Tensors) -> dict[str, torch.Tensor]:
    return {past_of(name): t.contiguous() for name, t in outputs.items() if name != "logits"}


def _axes(name: str) -> Sequence[str | None]:
    if name in AXES:
        return AXES[name]
    if name in ("logits", "last_hidden_state"):
        return AXES["input_ids" if name == "logits" else STATES]
    own = "past_sequence_length" if name.startswith(PAST) else "total_sequence_length"
    return "batch_size", None, "encoder_sequence_length" if ".encoder." in name else own


def _exported(part: Part, given: Tensors) -> ir.Model:
    outputs = part.named(given)
    free = {
        name: {n: torch.export.Dim.AUTO for n, label in enumerate(_axes(name)) if label} for name in given
    }
    program = torch.onnx.export(
        part.eval(),
        (),
        kwargs={"given": dict(given)},
        input_names=list(given),
        output_names=list(outputs),
        dynamic_shapes={"given": free},
        opset_version=OPSET,
        optimize=False,
        verbose=False,
    )
    assert program
    model: ir.Model = program.model
    # Weights are not folded into their transposes, which would copy them all.
    onnxscript.optimizer.optimize_ir(
        model, should_fold=lambda node: False if node.op_type == "Transpose" else None
    )
    for value, tensor in zip(
        [*model.graph.inputs, *model.graph.outputs], [*given.values(), *outputs.values()], strict=True
    ):
        labels = [*_axes(str(value.name)), *[None] * tensor.ndim]
        value.shape = ir.Shape([label or length for label, length in zip(labels, tensor.shape, strict=False)])
    return model


def _tokens(length: int) -> torch.Tensor:
    return torch.ones((ROWS, length), dtype=torch.int64)


def trace(module: Any, example: Arrays, rules: Rules, progress: Progress) -> Network:
    progress("Exporting", 0, 0)
    if not module.config.is_encoder_decoder:
        decoder = Decoder(module)
        given = {"input_ids": _tokens(LENGTH), MASK: _tokens(PAST_LENGTH + LENGTH)}
        given["position_ids"] = _tokens(LENGTH).cumsum(1) + PAST_LENGTH - 1
        past = _past(decoder.named({"input_ids": _tokens(PAST_LENGTH)}))
        return network_of(None, _exported(decoder, given | past), None, rules)
    main = module.main_input_name
    if main == "input_ids":
        source = {main: _tokens(SOURCE_LENGTH), MASK: _tokens(SOURCE_LENGTH)}
    else:
        source = {main: torch.tensor(example[main][:1]).repeat_interleave(ROWS, 0)}
    context = {STATES: Encoder(module).named(source)["last_hidden_state"]}
    context |= {ENCODER_MASK: source[MASK]} if MASK in source else {}
    part, opening = DecoderOfEncoder(module), {"input_ids": _tokens(PAST_LENGTH)} | context
    feeds = source, opening, opening | {"input_ids": _tokens(LENGTH)} | _past(part.named(opening))
    models = []
    for number, (each, given) in enumerate(zip((Encoder(module), part, part), feeds, strict=True)):
        progress("Exporting", number, len(feeds))
        models.append(_exported(each, given))
    return network_of(models[0], models[1], models[2], rules)

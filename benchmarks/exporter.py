"""Exports the named models, with their tokenizers and labels. Runs in the `export` environment."""

from __future__ import annotations

import shutil
import sys
from pathlib import Path

import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

from benchmarks.models import MODELS, Model
from benchmarks.paths import config_file, model_file, tokenizer_file
from benchmarks.resnet import ResNet

RESNETS = {"resnet18": ((2, 2, 2, 2), False), "resnet50": ((3, 4, 6, 3), True)}
PER_TOKEN = {"", "TokenClassification", "CausalLM", "QuestionAnswering"}


class Positional(torch.nn.Module):
    """A transformers model with tensors in and out by position, as the exporters need."""

    def __init__(self, spec: Model) -> None:
        super().__init__()
        self.spec = spec
        auto = getattr(transformers, f"AutoModelFor{spec.kind}" if spec.kind else "AutoModel")
        self.model = auto.from_pretrained(spec.repository, attn_implementation="eager")
        self.model.config.use_cache = False

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        outputs = self.model(**dict(zip(self.spec.inputs, inputs, strict=True)))
        return tuple(outputs[name] for name in self.spec.outputs)


def load(spec: Model) -> torch.nn.Module:
    if spec.kind == "timm":
        import timm

        return timm.create_model(spec.repository.removeprefix("timm/"), pretrained=True).eval()
    if spec.kind not in RESNETS:
        return Positional(spec).eval()
    model = ResNet(*RESNETS[spec.kind])
    model.load_state_dict(load_file(hf_hub_download(spec.repository, "model.safetensors")))
    return model.eval()


def example(spec: Model) -> tuple[torch.Tensor, ...]:
    if not spec.text:
        return (torch.zeros(2, 3, 224, 224),)
    ids = torch.arange(1000, 1018).reshape(2, 9)
    mask = torch.ones_like(ids)
    mask[1, -2:] = 0  # with no padding, the trace may drop the mask altogether
    return (ids, mask, torch.zeros_like(ids))[: len(spec.inputs)]


def write_onnx(spec: Model, path: Path) -> None:
    batch, tokens = {0: "batch"}, {0: "batch", 1: "sequence"}
    axes = dict.fromkeys(spec.inputs, tokens if spec.text else batch)
    axes |= dict.fromkeys(spec.outputs, tokens if spec.kind in PER_TOKEN else batch)
    options = {"dynamo": False, "opset_version": 17, "dynamic_axes": axes}
    names = {"input_names": list(spec.inputs), "output_names": list(spec.outputs)}
    with torch.no_grad():
        torch.onnx.export(load(spec), example(spec), str(path), **names, **options)


def export(name: str) -> None:
    spec, path = MODELS[name], model_file(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if spec.text:
        tokenizer = transformers.AutoTokenizer.from_pretrained(spec.repository).backend_tokenizer
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.save(str(tokenizer_file(name)))
        shutil.copyfile(hf_hub_download(spec.repository, "config.json"), config_file(name))
    partial = path.with_suffix(".partial")  # the final name means a complete export
    if spec.kind == "onnx":
        shutil.copyfile(hf_hub_download(spec.repository, "onnx/model.onnx"), partial)
    else:
        write_onnx(spec, partial)
    partial.replace(path)
    print(f"Exported {name}", flush=True)


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        export(argument)

"""The float models, exported to ONNX on first use."""

from __future__ import annotations

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from benchmarks import environments
from benchmarks.paths import asset, model_file

TEXT = ("input_ids", "attention_mask")
BERT = (*TEXT, "token_type_ids")
SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


@dataclass(frozen=True)
class Model:
    repository: str
    kind: str  # "resnet18", "resnet50", "onnx" or "asset" for a ready file, or the X of AutoModelForX
    inputs: tuple[str, ...]
    outputs: tuple[str, ...] = ("logits",)
    dynamo: bool = False

    @property
    def transformer(self) -> bool:
        return not self.kind.startswith(("resnet", "asset"))

    @property
    def text(self) -> bool:
        return "input_ids" in self.inputs


MODELS = {
    "resnet18": Model("timm/resnet18.a1_in1k", "resnet18", ("input",)),
    "resnet50": Model("timm/resnet50.a1_in1k", "resnet50", ("input",)),
    "vit": Model("google/vit-base-patch16-224", "ImageClassification", ("pixel_values",)),
    "distilbert-sst2": Model(SST2, "SequenceClassification", TEXT),
    "distilbert-sst2-dynamo": Model(SST2, "SequenceClassification", TEXT, dynamo=True),
    "minilm": Model("Xenova/all-MiniLM-L6-v2", "onnx", BERT, ("last_hidden_state",)),
    "ppocr": Model("models/ppocr/rec.onnx", "asset", ("x",), ("softmax_11.tmp_0",)),
    "bert-ner": Model("dslim/bert-base-NER", "TokenClassification", BERT),
    "distilgpt2": Model("distilbert/distilgpt2", "CausalLM", TEXT),
    "distilbert-squad": Model(
        "distilbert/distilbert-base-cased-distilled-squad",
        "QuestionAnswering",
        TEXT,
        ("start_logits", "end_logits"),
    ),
}


def export(*names: str) -> list[Path]:
    """The models' files. Missing ones are exported by one process, since PyTorch is slow to import."""
    for name in (name for name in names if MODELS[name].kind == "asset" and not model_file(name).exists()):
        model_file(name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(asset(MODELS[name].repository), model_file(name))
    if missing := [name for name in names if not model_file(name).exists()]:
        command = [str(environments.python("export")), "-m", "benchmarks.exporter", *missing]
        subprocess.run(command, env=environments.variables(), check=True)
    return [model_file(name) for name in names]

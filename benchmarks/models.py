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
    kind: str
    """resnet18, resnet50, timm, onnx or asset for a ready file, the X of AutoModelForX, or empty for no head."""
    inputs: tuple[str, ...]
    outputs: tuple[str, ...] = ("logits",)

    @property
    def transformer(self) -> bool:
        return not self.kind.startswith(("resnet", "timm", "asset"))

    @property
    def text(self) -> bool:
        return "input_ids" in self.inputs


MODELS = {
    "resnet18": Model("timm/resnet18.a1_in1k", "resnet18", ("input",)),
    "resnet50": Model("timm/resnet50.a1_in1k", "resnet50", ("input",)),
    "vit": Model("google/vit-base-patch16-224", "ImageClassification", ("pixel_values",)),
    "distilbert-sst2": Model(SST2, "SequenceClassification", TEXT),
    "minilm": Model("Xenova/all-MiniLM-L6-v2", "onnx", BERT, ("last_hidden_state",)),
    "ppocr": Model("models/ppocr/rec.onnx", "asset", ("x",), ("softmax_11.tmp_0",)),
    "ppocr-detector": Model("models/ppocr/det.onnx", "asset", ("x",), ("sigmoid_0.tmp_0",)),
    "ppocr-direction": Model("models/ppocr/cls.onnx", "asset", ("x",), ("save_infer_model/scale_0.tmp_1",)),
    "mobilenetv3": Model("timm/mobilenetv3_small_100.lamb_in1k", "timm", ("input",)),
    "efficientnet": Model("timm/efficientnet_b0.ra_in1k", "timm", ("input",)),
    "bert-ner": Model("dslim/bert-base-NER", "TokenClassification", BERT),
    "xlm-roberta": Model("FacebookAI/xlm-roberta-base", "", TEXT, ("last_hidden_state",)),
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
    for environment in ("export", "timm"):
        own = (name for name in names if (MODELS[name].kind == "timm") == (environment == "timm"))
        if missing := [name for name in own if not model_file(name).exists()]:
            command = [str(environments.python(environment)), "-m", "benchmarks.exporter", *missing]
            subprocess.run(command, env=environments.variables(), check=True)
    return [model_file(name) for name in names]

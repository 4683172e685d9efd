"""The models, and the rows of their tables: a tool with its settings."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from benchmarks.paths import result_folder


@dataclass(frozen=True)
class Model:
    hub_name: str
    kind: str  # "decoder", "whisper", "t5" or "ctc"
    data: str
    metric: str
    compared: bool = True  # or else only the time and memory of lpcore's run are taken

    @property
    def title(self) -> str:
        return self.hub_name.partition("/")[2]


MODELS = {
    "smol": Model("HuggingFaceTB/SmolLM2-135M-Instruct", "decoder", "wiki.txt", "perplexity"),
    "smol360": Model(
        "HuggingFaceTB/SmolLM2-360M-Instruct", "decoder", "wiki.txt", "perplexity", compared=False
    ),
    "whisper": Model("openai/whisper-tiny", "whisper", "clips", "wer"),
    "t5": Model("google/flan-t5-small", "t5", "pairs.csv", "chrf"),
    "wav2vec2": Model("facebook/wav2vec2-base-960h", "ctc", "clips", "wer"),
}
TOOLS = {
    "optimum": "Optimum",
    "genai": "onnxruntime-genai",
    "llama": "llama.cpp",
    "ct2": "CTranslate2",
    "lpcore": "lpcore",
}


@dataclass(frozen=True)
class Row:
    key: str  # of the model
    tool: str
    setting: str  # a peer's format, or lpcore's flags
    importance: bool = False  # llama.cpp's importance matrix

    @property
    def model(self) -> Model:
        return MODELS[self.key]

    @property
    def title(self) -> str:
        return f"{TOOLS[self.tool]}, `{self.setting}`" + " with an importance matrix" * self.importance


# Speed-ups are over each model's first row.
ROWS = {
    "smol-genai-fp32": Row("smol", "genai", "fp32"),
    "smol-genai-int8": Row("smol", "genai", "int8"),
    "smol-genai-int4": Row("smol", "genai", "int4"),
    "smol-llama-f32": Row("smol", "llama", "F32"),
    "smol-llama-q8_0": Row("smol", "llama", "Q8_0"),
    "smol-llama-q4_k_m-imatrix": Row("smol", "llama", "Q4_K_M", importance=True),
    "smol-llama-q4_0-imatrix": Row("smol", "llama", "Q4_0", importance=True),
    "smol-lpcore": Row("smol", "lpcore", "--max-loss 1%"),
    "smol-lpcore-105": Row("smol", "lpcore", "--objective accuracy --max-size 105MB"),
    "smol-lpcore-92": Row("smol", "lpcore", "--objective accuracy --max-size 92MB"),
    "smol360-lpcore": Row("smol360", "lpcore", "--max-loss 1%"),
    "whisper-float": Row("whisper", "optimum", "fp32"),
    "whisper-ct2-int8": Row("whisper", "ct2", "int8"),
    "whisper-lpcore": Row("whisper", "lpcore", "--max-loss-abs 0.01"),
    "t5-float": Row("t5", "optimum", "fp32"),
    "t5-ct2-int8": Row("t5", "ct2", "int8"),
    "t5-lpcore": Row("t5", "lpcore", "--max-loss 2%"),
    "wav2vec2-float": Row("wav2vec2", "optimum", "fp32"),
    "wav2vec2-lpcore": Row("wav2vec2", "lpcore", "--max-loss-abs 0.01"),
}


def folder(name: str) -> Path:
    """Where the row's model is kept."""
    return result_folder("generation", name)


def weight_files(name: str) -> list[Path]:
    """Nothing if the row has no model."""
    return [file for pattern in ("*.onnx*", "*.gguf", "model.bin") for file in folder(name).glob(pattern)]

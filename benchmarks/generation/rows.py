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


MODELS = {
    "smol": Model("HuggingFaceTB/SmolLM2-135M-Instruct", "decoder", "wiki.txt", "perplexity"),
    "smol360": Model("HuggingFaceTB/SmolLM2-360M-Instruct", "decoder", "wiki.txt", "perplexity"),
    "whisper": Model("openai/whisper-tiny", "whisper", "clips", "wer"),
    "t5": Model("google/flan-t5-small", "t5", "pairs.csv", "chrf"),
    "wav2vec2": Model("facebook/wav2vec2-base-960h", "ctc", "clips", "wer"),
}
TOOLS = {
    "transformers": "transformers",
    "optimum": "Optimum",
    "genai": "genai's builder",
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
    ablation: str = ""  # what is changed, in a run that has every weight in int4

    @property
    def model(self) -> Model:
        return MODELS[self.key]

    @property
    def title(self) -> str:
        if self.ablation:
            return "lpcore, every weight in `int4`"
        return f"{TOOLS[self.tool]}, `{self.setting}`" + " with an importance matrix" * self.importance


# Each model's `-float` row is what its other rows' losses are from.
ROWS = {
    "smol-float": Row("smol", "transformers", "float32"),
    "smol-genai-fp32": Row("smol", "genai", "fp32"),
    "smol-genai-int8": Row("smol", "genai", "int8"),
    "smol-genai-int4": Row("smol", "genai", "int4"),
    "smol-llama-f32": Row("smol", "llama", "F32"),
    "smol-llama-q8_0": Row("smol", "llama", "Q8_0"),
    "smol-llama-q4_k_m": Row("smol", "llama", "Q4_K_M"),
    "smol-llama-q4_k_m-imatrix": Row("smol", "llama", "Q4_K_M", importance=True),
    "smol-llama-q4_0": Row("smol", "llama", "Q4_0"),
    "smol-llama-q4_0-imatrix": Row("smol", "llama", "Q4_0", importance=True),
    "smol-lpcore": Row("smol", "lpcore", "--max-loss 1%"),
    "smol-lpcore-105": Row("smol", "lpcore", "--objective accuracy --max-size 105MB"),
    "smol-lpcore-92": Row("smol", "lpcore", "--objective accuracy --max-size 92MB"),
    "smol360-float": Row("smol360", "transformers", "float32"),
    "smol360-lpcore": Row("smol360", "lpcore", "--max-loss 1%"),
    "whisper-float": Row("whisper", "optimum", "fp32"),
    "whisper-ct2-float32": Row("whisper", "ct2", "float32"),
    "whisper-ct2-int8": Row("whisper", "ct2", "int8"),
    "whisper-lpcore": Row("whisper", "lpcore", "--max-loss-abs 0.01"),
    "t5-float": Row("t5", "optimum", "fp32"),
    "t5-ct2-float32": Row("t5", "ct2", "float32"),
    "t5-ct2-int8": Row("t5", "ct2", "int8"),
    "t5-lpcore": Row("t5", "lpcore", "--max-loss 2%"),
    "wav2vec2-float": Row("wav2vec2", "optimum", "fp32"),
    "wav2vec2-lpcore": Row("wav2vec2", "lpcore", "--max-loss-abs 0.01"),
}
ALL_INT4 = "smol-int4-whole"  # it is timed too
ABLATIONS = {"whole": ("Every refinement", "")} | {
    option: (f"Without `{option}`", f"--set quantization.{option}=false")
    for option in ("smooth", "order", "clip_weights", "compensate")
}
ROWS |= {
    f"smol-int4-{name}": Row("smol", "lpcore", flags, ablation=title)
    for name, (title, flags) in ABLATIONS.items()
}


def folder(name: str) -> Path:
    """Where the row's model is kept."""
    return result_folder("generation", name)


def weight_files(name: str) -> list[Path]:
    """Nothing if the row has no model."""
    return [file for pattern in ("*.onnx*", "*.gguf", "model.bin") for file in folder(name).glob(pattern)]

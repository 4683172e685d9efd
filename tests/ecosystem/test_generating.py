"""Models that generate come from Optimum's exporter, and go back to Optimum."""

import subprocess
import sys

import pytest
from optimum import onnxruntime as optimum
from optimum.exporters.onnx import main_export

from tests.generation import models
from tests.generation.test_decoding import operators
from tests.pace import time_briefly

CLASSES = {"t5": optimum.ORTModelForSeq2SeqLM, "whisper": optimum.ORTModelForSpeechSeq2Seq}
TASKS = {"t5": "text2text-generation", "whisper": "automatic-speech-recognition"}


@pytest.mark.parametrize("exporter", ["lpcore", "optimum"])
@pytest.mark.parametrize("kind", models.KINDS)
def test_a_result_generates_in_optimum_as_it_was_measured(tmp_path, monkeypatch, kind, exporter):
    time_briefly(monkeypatch)
    source, out, inputs = models.save(kind, tmp_path) / "model", tmp_path / "out", models.examples(kind)
    if exporter == "optimum":
        task = TASKS.get(kind, "text-generation") + "-with-past"
        main_export(str(source), source := tmp_path / "onnx", task, do_validation=False, nb_max_frames=100)
        assert models.answers(models.load(source), inputs) == models.generated(
            models.original(tmp_path), inputs
        )
    result = models.tune(kind, tmp_path, out, source)
    assert result.status == "met"
    assert result.outcome.best.size_bytes < result.outcome.baseline.size_bytes / 2
    if (kind, exporter) != ("gpt2", "lpcore"):  # transformers 4 gives its scores a second mask
        assert operators(out)["GroupQueryAttention"]
    loaded = CLASSES.get(kind, optimum.ORTModelForCausalLM).from_pretrained(out)
    assert models.generated(loaded, inputs) == models.answers(result.model, inputs)
    if exporter == "lpcore" and kind in TASKS:  # the lines for a decoder use onnxruntime-genai
        subprocess.run([sys.executable, "-c", result.outcome.loading], cwd=out, check=True)

"""The manual on language models."""

from tests import manual
from tests.generation import models


def test_the_guide(tmp_path, monkeypatch):
    monkeypatch.chdir(models.save("llama", tmp_path))
    (tmp_path / "HuggingFaceTB").mkdir()  # a local folder goes before a hub name
    (tmp_path / "model").rename("HuggingFaceTB/SmolLM2-135M-Instruct")
    names = manual.follow_guide("generation.md", "--max-length 32 --max-loss 50%")
    prompt = names["tokenizer"].encode("The capital of France is")
    assert len(names["generator"].get_sequence(0)) > len(prompt)

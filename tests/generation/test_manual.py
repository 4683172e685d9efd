"""The manual on language models."""

import shutil

import torch
import transformers

from tests import manual

LOCAL = "HuggingFaceTB/SmolLM2-135M-Instruct"  # a local folder goes before a hub name


def test_the_guide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(manual.ROOT / "examples/demo/sentences.txt", "text.txt")
    lines = (tmp_path / "text.txt").read_text().splitlines()
    # onnxruntime-genai reads only real kinds of tokenizer, and not that of the other tests' models.
    transformers.GPT2Tokenizer().train_new_from_iterator(lines, 320).save_pretrained(LOCAL)
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4, "num_hidden_layers": 1}
    config = transformers.LlamaConfig(vocab_size=320, bos_token_id=0, eos_token_id=0, **sizes)
    transformers.LlamaForCausalLM(config).save_pretrained(LOCAL)
    names = manual.follow_guide("generation.md", "--max-length 32 --prompt-tokens 8 --decode-tokens 8")
    assert len(names["generator"].get_sequence(0)) == 40

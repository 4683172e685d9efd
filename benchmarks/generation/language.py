"""How far a language model is from the original, on windows of unseen text."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import transformers

from benchmarks.generation import data
from benchmarks.generation.graphs import Graph
from benchmarks.generation.rows import MODELS, ROWS, Model, folder

WINDOW = 256
WINDOWS = 48
SCORED = slice(WINDOW // 2, WINDOW - 1)  # the positions that llama-perplexity scores
THREADS = 2


def windows(model: Model) -> np.ndarray:
    tokenizer = transformers.AutoTokenizer.from_pretrained(model.hub_name)
    tokens = tokenizer.encode(data.unseen_text().read_text("utf-8"), add_special_tokens=False, verbose=False)
    return np.array(tokens[: WINDOWS * WINDOW], np.int64).reshape(WINDOWS, WINDOW)


def score(name: str) -> dict[str, float]:
    """The KL divergence from the original, and the perplexity."""
    row = ROWS[name]
    tokens, original = windows(row.model), _original(row.key)
    losses, divergences = [], []
    for window, logits, states in zip(tokens, _logits(name, tokens), original["states"], strict=True):
        expected = (states[SCORED] @ original["head"].T).log_softmax(-1)
        found = logits[SCORED].log_softmax(-1)
        divergences.append((expected.exp() * (expected - found)).sum(-1).mean().item())
        losses.append(torch.nn.functional.nll_loss(found, torch.from_numpy(window[1:][SCORED])).item())
    return {"kl": float(np.mean(divergences)), "perplexity": float(np.exp(np.mean(losses)))}


def _logits(name: str, tokens: np.ndarray) -> Iterator[torch.Tensor]:
    config = transformers.AutoConfig.from_pretrained(ROWS[name].model.hub_name)
    graph = Graph(folder(name) / "model.onnx", THREADS)
    feed = graph.empty_cache(1, config.hidden_size // config.num_attention_heads)
    feed |= {"attention_mask": np.ones((1, WINDOW), np.int64), "position_ids": np.arange(WINDOW)[None]}
    for window in tokens:
        yield torch.from_numpy(graph(input_ids=window[None], **feed)["logits"][0])


def _original(key: str) -> dict:
    """The original's last hidden states and its head, from which any window's logits follow."""
    if not (file := folder(f"{key}-float") / "states.pt").exists():
        _save_original(MODELS[key], file)
    return torch.load(file, weights_only=True)


@torch.no_grad()
def _save_original(model: Model, file: Path) -> None:
    network = transformers.AutoModelForCausalLM.from_pretrained(model.hub_name, dtype=torch.float32)
    batches = torch.from_numpy(windows(model)).split(4)
    original = {
        "states": torch.cat(
            [network.base_model(batch, use_cache=False).last_hidden_state for batch in batches]
        ),
        "head": network.get_output_embeddings().weight.detach(),
    }
    file.parent.mkdir(parents=True, exist_ok=True)
    torch.save(original, file)

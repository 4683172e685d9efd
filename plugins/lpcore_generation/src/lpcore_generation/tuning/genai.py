"""Writes the settings with which onnxruntime-genai runs a decoder."""

import json
import sys
from pathlib import Path

from lpcore_generation import folders
from lpcore_generation.graphs.network import Network
from lpcore_generation.model import Generator

USUAL_CONTEXT = 4096
SEARCH = (
    "do_sample",
    "temperature",
    "top_k",
    "top_p",
    "repetition_penalty",
    "min_length",
    "no_repeat_ngram_size",
)


def write_config(model: Generator, network: Network, folder: Path) -> None:
    """Writes `genai_config.json`, unless the model is in several graphs, which onnxruntime-genai cannot run."""
    if network.encoder or network.later:
        return
    graph, settings, ends = network.first.graph, model.rules.settings, model.rules.ends or [0]
    caches = [value for value in graph.inputs if str(value.name).startswith(folders.PAST)]
    _, heads, _, size = (*(model.first.inputs[str(caches[0].name)].shape or ()), None, None)[:4]
    (outputs, width), *_ = (
        network.weights[site].shape for site in network.weights if site in network.tables()
    )
    logits = graph.outputs[0].shape
    context = USUAL_CONTEXT if model.rules.positions == sys.maxsize else model.rules.positions
    inputs = {
        name: name for name in ("input_ids", "attention_mask", "position_ids") if name in model.first.inputs
    }
    decoder = {
        "session_options": {"provider_options": []},
        "filename": folders.DECODER,
        "inputs": inputs | {f"past_{kind}_names": f"{folders.PAST}.%d.{kind}" for kind in ("key", "value")},
        "outputs": {"logits": "logits"}
        | {f"present_{kind}_names": f"present.%d.{kind}" for kind in ("key", "value")},
        "num_hidden_layers": len(caches) // 2,
        "num_attention_heads": heads,
        "num_key_value_heads": heads,
        "head_size": size,
        "hidden_size": width,
    }
    # Only fused attention can write into a cache that has room to spare.
    is_shared = all(node.op_type == "GroupQueryAttention" for value in caches for node in value.consumers())
    config = {
        "model": {
            "type": "decoder",
            "decoder": decoder,
            "context_length": context,
            "vocab_size": logits[-1] if logits and isinstance(logits[-1], int) else outputs,
            "eos_token_id": ends,
            "bos_token_id": next(t for t in (settings.get("bos_token_id"), ends[0]) if t is not None),
            "pad_token_id": next(t for t in (settings.get("pad_token_id"), ends[0]) if t is not None),
        },
        "search": {"max_length": context, "past_present_share_buffer": is_shared}
        | {name: settings[name] for name in SEARCH if settings.get(name) is not None},
    }
    (folder / folders.GENAI_CONFIG).write_text(json.dumps(config, indent=2) + "\n", encoding="utf-8")

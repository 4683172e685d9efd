"""Small models of each kind, with random weights, and data for them."""

import json
import shutil

import numpy as np
import tokenizers
import torch
import transformers

import lpcore
from lpcore import Batch, Runtime
from lpcore_generation.engines import OnnxRuntime
from lpcore_generation.export.source import Weights
from lpcore_generation.model import Generator
from lpcore_generation.options import Options
from tests.tasks.generating import record

PAD, START, END, ENGLISH, GERMAN, TRANSCRIBE = range(6)
WORDS = ["<pad>", "<s>", "</s>", "<|en|>", "<|de|>", "<|transcribe|>", "a"]
WORDS += [first + second for first in "bdfgklmnprs" for second in ("a", "e", "i", "o", "u", "ai", "ou", "an")]
WORDS += ["<|notimestamps|>"]
NO_TIMES = len(WORDS) - 1  # Whisper takes any later token for a time
TOKENS = {"vocab_size": len(WORDS), "pad_token_id": PAD, "bos_token_id": START, "eos_token_id": END}
TEMPLATE = "{% for message in messages %}<s> {{ message.content }} </s> {% endfor %}<s>"
DECODERS, KINDS = ("llama", "gpt2"), ("llama", "gpt2", "t5", "whisper")


def _llama():
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4, "num_key_value_heads": 2}
    more = {"tie_word_embeddings": True, "initializer_range": 0.1, "max_position_embeddings": 256}
    return transformers.LlamaForCausalLM(
        transformers.LlamaConfig(num_hidden_layers=2, **sizes, **more, **TOKENS)
    )


def _mistral():
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4, "num_key_value_heads": 2}
    more = {"num_hidden_layers": 1, "sliding_window": 16, "initializer_range": 0.1}
    return transformers.MistralForCausalLM(transformers.MistralConfig(**sizes, **more, **TOKENS))


def _gpt2():
    sizes = {"n_embd": 64, "n_layer": 1, "n_head": 4, "n_positions": 256, "initializer_range": 0.1}
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes, **TOKENS))


def _t5():
    sizes = {
        "d_model": 64,
        "d_ff": 128,
        "d_kv": 16,
        "num_heads": 4,
        "num_layers": 1,
        "initializer_factor": 1.3,
    }
    config = transformers.T5Config(
        feed_forward_proj="gated-gelu", decoder_start_token_id=PAD, **sizes, **TOKENS
    )
    return transformers.T5ForConditionalGeneration(config)


def _whisper():
    each = {"layers": 1, "attention_heads": 4, "ffn_dim": 128}
    sizes = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in each.items()}
    sizes |= {"d_model": 64, "max_source_positions": 50, "max_target_positions": 32, "init_std": 0.2}
    settings = TOKENS | {"decoder_start_token_id": START, "begin_suppress_tokens": [END]}
    model = transformers.WhisperForConditionalGeneration(transformers.WhisperConfig(**sizes, **settings))
    del settings["vocab_size"]
    model.generation_config = transformers.GenerationConfig(
        is_multilingual=True,
        lang_to_id={WORDS[token]: token for token in (ENGLISH, GERMAN)},
        task_to_id={"transcribe": TRANSCRIBE},
        forced_decoder_ids=[[1, None], [2, TRANSCRIBE]],
        no_timestamps_token_id=NO_TIMES,
        suppress_tokens=[PAD, START, ENGLISH, GERMAN, TRANSCRIBE, NO_TIMES],
        **settings,
    )
    return model


def save(kind, folder):
    """Writes the model, and its data beside it."""
    torch.manual_seed(0)
    model = {"llama": _llama, "mistral": _mistral, "gpt2": _gpt2, "t5": _t5, "whisper": _whisper}[kind]()
    for name, weight in model.named_parameters():  # or every gain would be 1, and every bias 0
        if weight.ndim == 1:
            weight.data += 0.2 * torch.randn_like(weight) * (1 if "weight" in name else 0.1)
    model.save_pretrained(folder / "model")
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({w: n for n, w in enumerate(WORDS)}, "<pad>"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    names = {"pad_token": "<pad>", "bos_token": "<s>", "eos_token": "</s>"}
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, **names)
    tokenizer.chat_template = TEMPLATE if kind == "llama" else None
    tokenizer.save_pretrained(folder / "model")
    rng = np.random.default_rng(0)
    if kind == "whisper":
        transformers.WhisperFeatureExtractor(chunk_length=1).save_pretrained(folder / "model")
        for number in range(24):
            record(data(kind, folder) / f"{number}.wav", rng.uniform(0.3, 1), pitch=rng.uniform(100, 3000))
    else:
        lines = (
            " ".join(rng.choice(WORDS[7:-1], rng.integers(5, 40)))
            for _ in range(96 if kind in DECODERS else 24)
        )
        data(kind, folder).write_text("\n".join(lines))
    return folder


def export(kind, folder):
    source = Weights(folder / "model", Runtime(threads=1), Options())
    source.export([Batch(examples(kind))], folder / "onnx", lambda *_: None)()
    shutil.copytree(
        folder / "model", folder / "onnx", ignore=shutil.ignore_patterns("*.safetensors"), dirs_exist_ok=True
    )
    return folder


def load(folder, engine=OnnxRuntime, **options):
    return Generator(folder, engine, Runtime(threads=1), Options(**options))


def data(kind, folder):
    return folder / ("clips" if kind == "whisper" else "text.txt")


def settings(kind, folder):
    """Those of a short run."""
    own = {"max_length": 32} if kind in DECODERS else {"max_new_tokens": 8}
    return {"data": data(kind, folder), "threads": 1, **own}


def tune(kind, folder, out, model=None, **more):
    chosen = {"via": "onnx", "objective": "size", "max_loss": "5%" if kind in DECODERS else "50%"}
    return lpcore.tune(model or folder / "model", out=out, **chosen | settings(kind, folder) | more)


def original(folder):
    name = json.loads((folder / "model" / "config.json").read_text())["architectures"][0]
    return getattr(transformers, name).from_pretrained(folder / "model").eval()


def examples(kind, count=6):
    """Three inputs, of which two are padded if they are text."""
    rng = np.random.default_rng(1)
    if kind == "whisper":
        inputs = {"input_features": rng.standard_normal((3, 80, 100), np.float32)}
    else:
        mask = (np.arange(9) < np.array([[9], [4], [7]])).astype(np.int64)
        inputs = {"input_ids": rng.integers(7, len(WORDS), mask.shape) * mask, "attention_mask": mask}
    return inputs | {"max_new_tokens": np.full(3, count)}


def generated(model, inputs, **rules):
    """What transformers' or Optimum's `generate` adds to each sample alone."""
    count, answers = int(inputs["max_new_tokens"][0]), []
    for row in range(len(inputs["max_new_tokens"])):
        length = inputs["attention_mask"][row].sum() if "attention_mask" in inputs else None
        own = {
            name: torch.tensor(array[row : row + 1, :length])
            for name, array in inputs.items()
            if array.ndim > 1
        }
        found = model.generate(
            **own, max_new_tokens=count, return_dict_in_generate=True, output_scores=True, **rules
        )
        answers.append(found["sequences"][0, -len(found["scores"]) :].tolist())
    return answers


def answers(model, inputs):
    """Those of lpcore's model."""
    return [row[row >= 0].tolist() for row in model.run(inputs)["tokens"]]

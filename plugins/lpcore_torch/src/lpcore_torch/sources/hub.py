"""Hugging Face models, by name or folder."""

import importlib.util
import inspect
import os
from pathlib import Path
from typing import Any

import torch

from lpcore import InputError, TensorSpec
from lpcore_torch.sources.source import Source

COMPANIONS = [
    "config.json",
    "preprocessor_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.txt",
]


def load(path: Path) -> Source:
    if importlib.util.find_spec("transformers") is None:
        raise InputError(f"{path} is no file. To load it as a Hugging Face model, install lpcore_torch[hub].")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub
    import transformers

    name, folder = path.as_posix(), path
    try:
        # The small files first, where readers look for the tokenizer and the preprocessing.
        if not path.is_dir():
            folder = Path(huggingface_hub.snapshot_download(name, allow_patterns=COMPANIONS))
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        kind = getattr(transformers, (config.architectures or ["AutoModel"])[0], transformers.AutoModel)
        transformers.utils.logging.disable_progress_bar()
        module = kind.from_pretrained(name, dtype=torch.float32, trust_remote_code=False)
    except MemoryError:
        raise
    except Exception as error:  # errors for names, access, the network and formats share no base
        where = (
            "cannot be loaded" if folder.is_dir() else "is no file or folder here, and could not be fetched"
        )
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        raise InputError(f"{name} {where} as a Hugging Face model: {cause}") from error
    return Source(module, (folder / "config.json",))


def prepared(module: Any) -> tuple[TensorSpec, ...]:
    """The usual inputs of a Hugging Face model, whose cache of past tokens this switches off."""
    main, config = getattr(module, "main_input_name", None), getattr(module, "config", None)
    if main is None or config is None:
        return ()
    if hasattr(config, "use_cache"):
        config.use_cache = False
    if main == "pixel_values":
        size = getattr(config, "image_size", None)
        sides = (size, size) if isinstance(size, int) else tuple(size or ("height", "width"))
        return (TensorSpec(main, "float32", ("batch", getattr(config, "num_channels", 3), *sides)),)
    if main != "input_ids":
        return ()
    axes = {"input_ids": "sequence", "attention_mask": "sequence"}
    if getattr(config, "type_vocab_size", 0) > 1:
        axes["token_type_ids"] = "sequence"
    if getattr(config, "is_encoder_decoder", False):
        axes["decoder_input_ids"] = "decoder_sequence"
    taken = inspect.signature(module.forward).parameters
    return tuple(TensorSpec(name, "int64", ("batch", axis)) for name, axis in axes.items() if name in taken)

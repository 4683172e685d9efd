"""Hugging Face folders."""

import importlib.util
import inspect
import json
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lpcore import InputError, TensorSpec
from lpcore_torch.sources.source import Source

ONLY_TRAINING_USES = re.compile(r"(mask_token|masked_spec_embed|num_batches_tracked)$")
MOST_SHOWN = 4


def load(folder: Path) -> Source:
    if importlib.util.find_spec("transformers") is None:
        raise InputError(f"To load {folder} as a Hugging Face model, install lpcore_torch[hub].")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import transformers

    logging = transformers.utils.logging
    verbosity = logging.get_verbosity()
    logging.disable_progress_bar()
    logging.set_verbosity_error()  # or it would tell of random weights, which are never kept
    try:
        return Source(_module(folder), (folder / "config.json",))
    except (MemoryError, InputError):
        raise
    except Exception as error:  # its errors for configs and formats share no base
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        if isinstance(error, ImportError):  # whose later lines say what to install
            cause = " ".join(str(error).split())
        raise InputError(f"{folder} cannot be loaded as a Hugging Face model: {cause}") from error
    finally:
        logging.set_verbosity(verbosity)


def _module(folder: Path) -> Any:
    """The model of the class that its authors run, with no weight that they did not publish."""
    import transformers

    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    is_timm_classifier = config.model_type == "timm_wrapper" and config.num_labels > 0  # timm names no class
    named = (config.architectures or ["AutoModel" + "ForImageClassification" * is_timm_classifier])[0]
    if getattr(config, "auto_map", None) and not hasattr(transformers, named):
        raise InputError(
            f"{folder}: {named} is code of the repository's own, which lpcore does not run. "
            "Load it in a function of yours, and give FILE.py:FUNCTION."
        )
    kind = _encoder(config) if _is_pooled(folder) else getattr(transformers, named, transformers.AutoModel)
    module, missing = _loaded(kind, folder)
    lacks_only_head = not any(key.startswith(f"{module.base_model_prefix}.") for key in missing)
    if missing and lacks_only_head and named.endswith("MaskedLM"):  # the name is left from its pretraining
        module, missing = _loaded(transformers.AutoModel, folder)
    is_pooler_optional = "add_pooling_layer" in inspect.signature(type(module)).parameters
    if missing and is_pooler_optional and all(key.startswith("pooler.") for key in missing):
        module.pooler, missing = None, []
    if missing:
        shown = ", ".join(missing[:MOST_SHOWN]) + ", …" * (len(missing) > MOST_SHOWN)
        raise InputError(
            f"{folder} lacks {len(missing)} of the weights of a {type(module).__name__} ({shown}), and lpcore "
            "makes none up. Give a fine-tuned model, or correct `architectures` in its config.json."
        )
    return module


def _is_pooled(folder: Path) -> bool:
    """Whether it is a sentence-transformers model, which pools the bare encoder's states."""
    listing = folder / "modules.json"
    modules = json.loads(listing.read_bytes()) if listing.is_file() else []
    return any(module["type"].endswith(".Pooling") for module in modules)


def _encoder(config: Any) -> Any:
    import transformers

    has_encoder_class = type(config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING
    is_half = has_encoder_class and (config.is_encoder_decoder or "Encoder" in str(config.architectures))
    return transformers.AutoModelForTextEncoding if is_half else transformers.AutoModel


def _loaded(kind: Any, folder: Path) -> tuple[Any, list[str]]:
    """The module, and the weights that inference needs and the folder lacks."""
    module, report = kind.from_pretrained(
        folder, dtype=torch.float32, trust_remote_code=False, local_files_only=True, output_loading_info=True
    )
    state = module.state_dict()
    for key in filter(ONLY_TRAINING_USES.search, report["missing_keys"]):
        state[key].zero_()
    return module, sorted(key for key in report["missing_keys"] if not ONLY_TRAINING_USES.search(key))


def _processed_size(config: Any) -> tuple[int | str, ...] | None:
    """The sides that the model's processor gives, if it has one. The config has only those of its pretraining."""
    import transformers

    try:
        processor = transformers.AutoImageProcessor.from_pretrained(
            config.name_or_path, trust_remote_code=False, local_files_only=True
        )
        blanks = (np.zeros((*sides, 3), np.uint8) for sides in ((60, 80), (80, 60)))
        one, other = (tuple(np.shape(processor(blank)["pixel_values"][0])[-2:]) for blank in blanks)
    except Exception:  # the reader says what is wrong with a processor, if it is needed
        return None
    return one if one == other else ("height", "width")


def prepared(module: Any) -> tuple[TensorSpec, ...]:
    """The usual inputs of a Hugging Face model, whose cache of past tokens this switches off."""
    main, config = getattr(module, "main_input_name", None), getattr(module, "config", None)
    if main is None or config is None:
        return ()
    if hasattr(config, "use_cache"):
        config.use_cache = False
    if main == "pixel_values":
        size = _processed_size(config) or getattr(config, "image_size", None)
        sides = (size, size) if isinstance(size, int) else tuple(size or ("height", "width"))
        return (TensorSpec(main, "float32", ("batch", getattr(config, "num_channels", 3), *sides)),)
    taken = inspect.signature(module.forward).parameters
    if main == "input_values" and hasattr(config, "conv_stride"):  # a waveform, as for wav2vec2
        # Its authors give no mask to a model with group normalization, which was trained without one.
        is_masked = "attention_mask" in taken and getattr(config, "feat_extract_norm", None) != "group"
        dtypes = {main: "float32", **({"attention_mask": "int64"} if is_masked else {})}
        return tuple(TensorSpec(name, dtype, ("batch", "samples")) for name, dtype in dtypes.items())
    if main != "input_ids":
        return ()
    axes = {"input_ids": "sequence", "attention_mask": "sequence"}
    if getattr(config, "type_vocab_size", 0) > 1:
        axes["token_type_ids"] = "sequence"
    feeds_its_decoder = type(module).__name__.endswith(("SequenceClassification", "QuestionAnswering"))
    if getattr(config, "is_encoder_decoder", False) and not feeds_its_decoder:
        axes["decoder_input_ids"] = "decoder_sequence"
    return tuple(TensorSpec(name, "int64", ("batch", axis)) for name, axis in axes.items() if name in taken)

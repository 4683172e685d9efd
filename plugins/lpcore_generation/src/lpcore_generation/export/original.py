"""Loads a model with transformers, and has it generate."""

import logging
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lpcore import Arrays, InputError
from lpcore_generation.decoding import MASK
from lpcore_generation.export.checking import Answer
from lpcore_generation.model import COUNT

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

import transformers

NEW_TOKENS = 12
PROMPT_OF_RUNNING_TEXT = 24


def cause(error: BaseException) -> str:
    """The innermost error in one line, since exporters wrap it in pages of advice."""
    while error.__cause__:
        error = error.__cause__
    return f"{type(error).__name__}: {(str(error).strip().splitlines() or [''])[0][:300]}"


def load(folder: Path) -> Any:
    transformers.utils.logging.disable_progress_bar()
    transformers.utils.logging.set_verbosity_error()
    warnings.simplefilter("ignore")
    logging.getLogger("torch").setLevel(logging.CRITICAL)
    logging.getLogger("torch.onnx").setLevel(logging.CRITICAL)
    try:
        name = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False).architectures[0]
        module, report = getattr(transformers, name).from_pretrained(
            folder,
            dtype=torch.float32,
            attn_implementation="eager",
            local_files_only=True,
            output_loading_info=True,
        )
    except MemoryError:
        raise
    except Exception as error:  # its errors for configs and formats share no base
        raise InputError(f"{folder} cannot be loaded with transformers' own code: {cause(error)}") from error
    if missing := sorted(report["missing_keys"]):
        raise InputError(
            f"{folder} lacks {len(missing)} weights, such as {missing[0]}, and lpcore makes none up."
        )
    return module.eval().requires_grad_(False)


def answer(module: Any, batch: Arrays) -> Answer:
    inputs = {name: array[:1] for name, array in batch.items() if name != COUNT}
    if "input_ids" in inputs:
        end = None if batch[COUNT].max() else PROMPT_OF_RUNNING_TEXT
        inputs = {name: array[:, inputs[MASK][0] > 0][:, :end] for name, array in inputs.items()}
    wishes = {"do_sample": False, "num_beams": 1, "return_dict_in_generate": True, "output_logits": True}
    with torch.no_grad():
        found = module.generate(
            **{n: torch.tensor(a) for n, a in inputs.items()}, max_new_tokens=NEW_TOKENS, **wishes
        )
    logits = torch.stack([step.reshape(-1) for step in found["logits"]]).numpy()
    return Answer(
        inputs | {COUNT: np.array([NEW_TOKENS])}, found["sequences"][0, -len(logits) :].tolist(), logits
    )

"""Prepares sound as the model's own feature extractor does, and makes batches of it."""

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lpcore import Array, Batch, InputError, ReadRequest
from lpcore.hub import PROCESSOR
from lpcore_tasks import hub, specs
from lpcore_tasks.batching import padded

MASK = "attention_mask"


class Features(NamedTuple):
    values: Array
    mask: Array


def _load(files: Mapping[str, Path]) -> Any:
    if not files.keys() & PROCESSOR:
        raise InputError(
            "Audio needs the model's preprocessor_config.json. Give --preprocess the model's hub name or folder."
        )
    from transformers import AutoFeatureExtractor

    try:
        with hub.as_folder(
            {n: path for n, path in files.items() if n in (*PROCESSOR, "config.json")}
        ) as folder:
            extractor = AutoFeatureExtractor.from_pretrained(
                folder, trust_remote_code=False, local_files_only=True
            )
        if not extractor.sampling_rate > 0:
            raise ValueError("it states no sampling rate")
    except Exception as error:  # its errors share no base
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"The model's files hold no usable feature extractor for audio: {cause}") from error
    return extractor


class Extractor:
    def __init__(self, request: ReadRequest, files: Mapping[str, Path], new_tokens: int) -> None:
        inputs = [specs.assumed(spec, "float32") for spec in request.inputs]
        sounds = [spec for spec in inputs if spec.name not in (MASK, specs.NEW_TOKENS)]
        if len(sounds) != 1 or "float" not in sounds[0].dtype:
            raise InputError(
                f"Audio needs a model with one input of sound or its features, and this one has "
                f"{specs.describe_inputs(request)}. Prepare its data with --data FILE.py:FUNCTION."
            )
        self._input, self._names, self._new_tokens = sounds[0], {spec.name for spec in inputs}, new_tokens
        self._loaded = _load(files)
        self.rate = int(self._loaded.sampling_rate)
        self._fixed = specs.fixed(self._input, 1) if len(self._input.shape or ()) == 2 else None
        # Models such as wav2vec2-base normalize over the padding too, whatever a mask says.
        self._pads = MASK in self._names and bool(getattr(self._loaded, "return_attention_mask", False))

    @property
    def window(self) -> float | None:
        """The seconds after which sound would be cut off."""
        loaded = self._loaded
        samples = self._fixed or getattr(loaded, "n_samples", None) or getattr(loaded, "nb_max_samples", None)
        if type(loaded).__name__ == "ASTFeatureExtractor":
            return float(loaded.max_length / 100)  # frames of 10 ms
        return samples / self.rate if samples else None

    def features(self, sound: Array) -> Features:
        """The features of one recording alone, so that they do not depend on its batch."""
        asked = {"return_attention_mask": True} if MASK in self._names else {}
        found = self._loaded(sound, sampling_rate=self.rate, return_tensors="np", **asked)
        values = np.asarray(found[self._loaded.model_input_names[0]][0], np.float32)
        return Features(values, np.asarray(found[MASK][0] if MASK in found else np.ones(len(values)), bool))

    def kind(self, features: Features) -> Hashable:
        """Recordings of one kind can share a batch."""
        return features.values.shape[1:] if self._pads or self._fixed else features.values.shape

    def batch(self, recordings: Sequence[Features]) -> Batch:
        fill, length, left = self._loaded.padding_value, self._fixed or 1, self._loaded.padding_side == "left"
        values = padded([each.values for each in recordings], fill, length, left=left)
        mask = padded([each.mask for each in recordings], False, length, left=left)
        others = {
            MASK: mask.astype(np.int64),
            specs.NEW_TOKENS: np.full(len(mask), self._new_tokens, np.int64),
        }
        inputs = {self._input.name: values} | {name: a for name, a in others.items() if name in self._names}
        return Batch(inputs, mask=None if mask.all() else mask)

"""How a model's authors pick each token, as its `generation_config.json` says."""

import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from attrs import frozen

from lpcore import Array, InputError
from lpcore.hub import beside
from lpcore_generation import folders

POSITIONS = ("max_target_positions", "max_position_embeddings", "n_positions")
# What changes the choice of a token and is not reproduced here, each with the value that switches it off.
UNSUPPORTED = {
    "encoder_no_repeat_ngram_size": 0,
    "encoder_repetition_penalty": 1,
    "exponential_decay_length_penalty": None,
    "guidance_scale": 1,
    "penalty_alpha": 0,
    "return_timestamps": False,
    "sequence_bias": None,
    "stop_strings": None,
}


def read_settings(path: Path) -> dict[str, Any]:
    """The settings of generation that lie beside a graph or a config. Empty if there are none."""
    config, own, genai = (
        _read(beside(path, name)) for name in (folders.CONFIG, "generation_config.json", folders.GENAI_CONFIG)
    )
    model = genai.get("model", {})
    if config or own:  # an old model has them in its config
        found = {key: config[key] for key in ("forced_decoder_ids", *POSITIONS) if key in config} | (
            own or config
        )
    else:
        found = genai.get("search", {}) | {
            "eos_token_id": model.get("eos_token_id"),
            POSITIONS[1]: model.get("context_length"),
        }
    return _stated(found | {"head_size": model.get("decoder", {}).get("head_size")})


def _read(path: Path | None) -> dict[str, Any]:
    try:
        return _stated(json.loads(path.read_bytes())) if path else {}
    except (ValueError, AttributeError) as error:
        raise InputError(f"{path} is not a JSON object: {error}") from error


def _stated(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings, less those that are unset or are transformers' own notes, such as the model's path."""
    return {key: value for key, value in settings.items() if value is not None and not key.startswith("_")}


def _listed(value: Any) -> list[int]:
    return [] if value is None else [int(each) for each in np.atleast_1d(value)]


@frozen
class Rules:
    """The settings that decide each next token.

    Sampling is left out, since its luck would be measured as loss: the likeliest token is taken.
    """

    settings: Mapping[str, Any]

    def checked(self, *, greedy: bool) -> "Rules":
        """The rules as they are followed. Refuses what cannot be reproduced."""
        if (self.settings.get("num_beams") or 1) > 1 and not greedy:
            raise InputError(
                f"The model's authors decode with {self.settings['num_beams']} beams, and lpcore decodes greedily. "
                "Add --greedy to measure it so."
            )
        for name, off in UNSUPPORTED.items():
            if self.settings.get(name) not in (None, off):
                raise InputError(
                    f"The model's generation_config.json sets {name}, which lpcore cannot reproduce."
                )
        return Rules({key: value for key, value in self.settings.items() if key != "num_beams"})

    @property
    def ends(self) -> list[int]:
        return _listed(self.settings.get("eos_token_id"))

    @property
    def positions(self) -> int:
        """The most tokens in one text."""
        return int(next(filter(None, map(self.settings.get, POSITIONS)), sys.maxsize))

    @property
    def languages(self) -> list[int]:
        return list(self.settings.get("lang_to_id", {}).values())

    @property
    def opening(self) -> list[int | None]:
        """The tokens that an encoder's decoder starts with. None stands for the language, which it detects."""
        get = self.settings.get
        start = (
            get("bos_token_id") if get("decoder_start_token_id") is None else get("decoder_start_token_id")
        )
        if start is None:
            raise InputError("The model's generation_config.json names no decoder_start_token_id.")
        if self.languages and (get("language") or get("task")):
            forced = [self._language(), self.settings["task_to_id"][get("task") or "transcribe"]]
        else:
            forced = [token for _, token in get("forced_decoder_ids") or ()] or [None] * bool(self.languages)
        return list(dict.fromkeys([start, *forced, *_listed(get("no_timestamps_token_id"))]))

    def _language(self) -> int | None:
        if (language := self.settings.get("language")) is None:
            return None
        if (code := f"<|{language.strip('<|>')}|>") not in self.settings["lang_to_id"]:
            from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

            code = f"<|{TO_LANGUAGE_CODE[language.lower()]}|>"
        return int(self.settings["lang_to_id"][code])

    def pick(self, scores: Array, text: Sequence[int], step: int, steps: int) -> int:
        """The next token, by the scores, which it changes. `step` tokens of the text are new, of at most `steps`."""
        get = self.settings.get
        if step == steps - 1 and get("forced_eos_token_id") is not None:
            return _listed(get("forced_eos_token_id"))[0]
        if len(text) == 1 and get("forced_bos_token_id") is not None:
            return int(self.settings["forced_bos_token_id"])
        if (penalty := get("repetition_penalty") or 1) != 1:
            seen = np.unique(text)
            scores[seen] = np.where(scores[seen] < 0, scores[seen] * penalty, scores[seen] / penalty)
        scores[self._banned(list(text), step)] = -np.inf
        return int(scores.argmax())

    def _banned(self, text: list[int], step: int) -> list[int]:
        get = self.settings.get
        banned = [*(get("suppress_tokens") or ()), *(get("begin_suppress_tokens") or () if step == 0 else ())]
        if len(text) < (get("min_length") or 0) or step < (get("min_new_tokens") or 0):
            banned += self.ends
        phrases = [
            phrase for phrase in get("bad_words_ids") or () if phrase not in [[end] for end in self.ends]
        ]
        if size := get("no_repeat_ngram_size"):
            phrases += [text[start : start + size] for start in range(len(text) - size + 1)]
        return banned + [last for *before, last in phrases if text[len(text) - len(before) :] == before]

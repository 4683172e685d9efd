"""Turns a model's generated tokens, or its CTC scores, into text."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from lpcore import Array, Arrays, Batch, InputError
from lpcore_tasks import hub
from lpcore_tasks.files import expecting, read_config
from lpcore_tasks.metrics.base import misfit, output
from lpcore_tasks.text.light import LightBackend, with_tokens
from lpcore_tasks.text.tokenizer import VOCABULARIES, Tokenizer

_TIMESTAMP = re.compile(r"<\|\d+\.\d+\|>")  # Whisper's, which its tokenizer does not count as special
_LOOSE_SPACE = re.compile(r" (?=[.?!,]|n't|'m|'s|'ve|'re)")


class Transcriber:
    """Reads the model's files when they are first needed."""

    def __init__(self, folder: Path | None, name: str | None) -> None:
        self._folder, self._name = folder, name
        self._files = hub.companions(folder) if folder and folder.is_dir() else {}

    def answers(self, outputs: Arrays) -> Array:
        """The output that holds the text."""
        return output(outputs, self._name or next((n for n in ("tokens", "logits") if n in outputs), None))

    def texts(self, outputs: Arrays, batch: Batch) -> list[str]:
        answers = self.answers(outputs)
        if answers.dtype.kind == "U" and answers.size == len(answers):
            return [str(text) for text in answers.ravel()]
        if answers.dtype.kind in "iu" and answers.ndim == 2:
            if not answers.shape[1]:
                raise InputError(
                    "This metric needs generated text, and running text asks for none. Give prompts, as with "
                    "--set text.unit=line, or use --metric perplexity."
                )
            return [self._text(row[row >= 0].tolist()) for row in answers]
        takes_text = any("input_ids" in name for name in batch.inputs)
        if answers.dtype.kind != "f" or answers.ndim != 3 or takes_text:
            raise misfit("generated tokens, or a speech model's CTC scores for each frame", [answers])
        rows = zip(answers.argmax(-1), self.real_frames(answers, batch), strict=True)
        return [self._spelled([token for token, _ in groupby(best[real].tolist())]) for best, real in rows]

    def real_frames(self, scores: Array, batch: Batch) -> Array:
        """[samples, frames], true where a frame of CTC scores is not of padding."""
        frames, mask = scores.shape[1], batch.mask
        if mask is None:
            return np.ones(scores.shape[:2], bool)
        counts = np.append(mask.sum(1), mask.shape[1])
        layers = (self._config.get(key) or () for key in ("conv_kernel", "conv_stride"))
        for kernel, stride in zip(*layers, strict=False):
            counts = (counts - kernel) // stride + 1
        # The last count is the whole batch's. It is `frames` already, unless other layers shorten it further.
        real: Array = np.arange(frames) < np.ceil(counts[:-1, None] * frames / max(counts[-1], 1))
        return real if mask[:, 0].all() else real[:, ::-1]

    def _json(self, name: str) -> dict[str, Any]:
        return read_config(self._files.get(name))

    @cached_property
    def _config(self) -> dict[str, Any]:
        return self._json("config.json")

    @cached_property
    def _settings(self) -> dict[str, Any]:
        return with_tokens(self._json("tokenizer_config.json"), self._files)

    @cached_property
    def _decode(self) -> Callable[[Sequence[int]], str]:
        if "tokenizer.json" in self._files:
            return LightBackend(self._json("tokenizer.json"), {}).text
        if self._folder is None or not self._files.keys() & VOCABULARIES:
            raise InputError(
                "This metric needs the model's tokenizer, to turn its answers into text. Give --tokenizer its "
                "hub name or folder."
            )
        return Tokenizer(self._folder).text

    def _text(self, tokens: Sequence[int]) -> str:
        text = _TIMESTAMP.sub("", self._decode(tokens))
        cleans = self._settings.get("clean_up_tokenization_spaces")
        return (_LOOSE_SPACE.sub("", text.replace(" ' ", "'")) if cleans else text).strip()

    @cached_property
    def _letters(self) -> dict[int, str]:
        """What each token of a CTC vocabulary spells. Empty for a tokenizer of another kind."""
        settings = self._settings
        if "tokenizer.json" in self._files or "vocab.json" not in self._files:
            return {}
        with expecting(self._files["vocab.json"], "a vocabulary of letters"):
            listed = self._json("vocab.json")
            listed = listed[settings["target_lang"]] if settings.get("target_lang") else listed
            tokens = {int(n): token for token, n in (self._json("added_tokens.json") | listed).items()}
            tokens |= {int(n): t["content"] for n, t in settings.get("added_tokens_decoder", {}).items()}
        blank = settings.get("pad_token") or tokens.get(self._config.get("pad_token_id", -1), "<pad>")
        if blank not in tokens.values():
            raise InputError(f"The model's vocab.json lacks CTC's blank token {blank}. Check --tokenizer.")
        spelling = {settings.get("word_delimiter_token") or "|": " ", blank: ""}
        return {number: spelling.get(token, token) for number, token in tokens.items()}

    def _spelled(self, tokens: Sequence[int]) -> str:
        """The text of CTC tokens whose repeats have been merged."""
        if not self._letters:
            return self._text([token for token in tokens if token != self._config.get("pad_token_id")])
        unknown = self._settings.get("unk_token", "<unk>")
        between = " " if "Phoneme" in str(self._settings.get("tokenizer_class")) else ""
        text = between.join(filter(None, (self._letters.get(token, unknown) for token in tokens))).strip()
        return text.lower() if self._settings.get("do_lower_case") else text

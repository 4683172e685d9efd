"""Loads a tokenizer with transformers, from local files and without their code."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from lpcore import InputError
from lpcore_tasks import hub


class TransformersBackend:
    def __init__(self, files: Mapping[str, Path], *, lowercase: bool) -> None:
        from transformers import AutoTokenizer

        has_pieces = "tokenizer.json" not in files and any(name.endswith(".model") for name in files)
        if has_pieces and not find_spec("sentencepiece"):  # transformers would ask for another package
            raise InputError(
                "The tokenizer is a SentencePiece file, with no tokenizer.json. To read it, install "
                "SentencePiece: pip install sentencepiece protobuf."
            )
        with hub.as_folder(files) as folder:
            loaded: Any = AutoTokenizer.from_pretrained(
                folder, trust_remote_code=False, local_files_only=True
            )
        if not set(loaded.get_vocab().values()) - set(loaded.all_special_ids):
            raise ValueError(f"{type(loaded).__name__} found no vocabulary among {', '.join(files)}")
        self._loaded, self._lowers_text = loaded, lowercase and not loaded.is_fast
        if lowercase and loaded.is_fast:
            from tokenizers import normalizers

            own = loaded.backend_tokenizer.normalizer
            steps = [normalizers.Lowercase(), *([] if own is None else [own])]
            loaded.backend_tokenizer.normalizer = normalizers.Sequence(steps)
        self.size = len(loaded)
        self.pad_id: int | None = loaded.pad_token_id
        self.pads_left: bool = loaded.padding_side == "left"
        self.cuts_left: bool = loaded.truncation_side == "left"
        self.special_tokens: dict[str, str] = loaded.special_tokens_map
        self.special_ids = set(loaded.all_special_ids)

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        texts = [text.lower() if self._lowers_text else text for text in texts]
        return self._loaded(texts, add_special_tokens=False, verbose=False)["input_ids"] if texts else []

    def framed(self, *texts: str) -> tuple[list[int], list[int]]:
        found = self._loaded(*texts)
        return found["input_ids"], found.get("token_type_ids") or [0] * len(found["input_ids"])

    def text(self, tokens: Sequence[int]) -> str:
        return str(self._loaded.decode(list(tokens), skip_special_tokens=True))

"""Loads a Hugging Face tokenizer, and makes model sequences of its tokens."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from lpcore import InputError
from lpcore_tasks import hub
from lpcore_tasks.files import read_config
from lpcore_tasks.text.library import TransformersBackend
from lpcore_tasks.text.light import LightBackend, load_bare, load_class

BARE = ("tokenizer.json", "vocab.txt")
VOCABULARIES = (
    *BARE,
    "vocab.json",
    "tokenizer.model",
    "spiece.model",
    "spm.model",
    "sentencepiece.bpe.model",
)


class Framed(NamedTuple):
    """One or two texts among the model's special tokens."""

    ids: list[int]
    types: list[int]
    start: int
    """Where the last of the texts begins."""


class Tokenizer:
    def __init__(self, source: str | Path, *, lowercase: bool = False, light: bool = False) -> None:
        """`source` is a model's file, or as text what `--tokenizer` takes.

        With `light`, transformers is imported only for a tokenizer that nothing else can load.
        """
        self._source = source
        self.files = files = _files(source)
        self.settings = read_config(files.get("tokenizer_config.json"))
        self._backend = _backend(source, files, self.settings, lowercase=lowercase, light=light)
        self._templates = {count: self._template(count) for count in (1, 2)}
        self.size, self.pad_id = self._backend.size, self._backend.pad_id
        self.pads_left, self.special_tokens = self._backend.pads_left, self._backend.special_tokens

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Each text's tokens, without special ones."""
        # Half of a surrogate pair, which JSON can hold, is no text to the library.
        texts = [text.encode(errors="replace").decode() for text in texts]
        try:
            return self._backend.encode(texts)
        except Exception as error:
            raise InputError(f"The tokenizer {self._source} fails on this text: {error}.") from error

    def spelling(self, token: int) -> str:
        """The text that a token stands for, as far as the token still tells."""
        return self.text([token]).strip().removeprefix("##")

    def text(self, tokens: Sequence[int]) -> str:
        """The text of the tokens, without special ones."""
        return self._backend.text(tokens)

    def room(self, length: int, texts: int) -> int:
        """How many tokens of `texts` texts fit in a sequence, beside its special tokens."""
        room = length - sum(token is not None for token, _ in self._templates[texts])
        if room < texts:
            raise InputError(f"A sequence of {length} tokens leaves no room for text. Raise --max-length.")
        return room

    def cut(self, texts: Sequence[list[int]], room: int) -> list[list[int]]:
        """One text or two, in `room` tokens. The longer of a pair gives way first."""
        if len(texts) == 2 and len(texts[0]) > len(texts[1]):
            return self.cut(texts[::-1], room)[::-1]
        first = min(len(texts[0]), room if len(texts) == 1 else max(room // 2, room - len(texts[1])))
        return [
            text[max(len(text) - kept, 0) :] if self._backend.cuts_left else text[:kept]
            for text, kept in zip(texts, (first, room - first), strict=False)
        ]

    def prompt_length(self, prompt: str) -> int:
        """How many tokens stand before a text that follows this prompt."""
        ids = self.frame(*self.encode([prompt])).ids if prompt else []
        return len(ids) - (bool(ids) and ids[-1] in self._backend.special_ids)

    def frame(self, *texts: Sequence[int]) -> Framed:
        ids: list[int] = []
        types: list[int] = []
        start, remaining = 0, iter(texts)
        for token, kind in self._templates[len(texts)]:
            if token is None:
                start = len(ids)
            ids += next(remaining) if token is None else [token]
            types += [kind] * (len(ids) - len(types))
        return Framed(ids, types, start)

    def _template(self, count: int) -> list[tuple[int | None, int]]:
        """(token, type) of each special token, with None where a text goes, as seen on a sample text."""
        [probe] = self.encode(["a"])
        ids, types = self._backend.framed(*["a"] * count)
        template, position = [], 0
        while position < len(ids):
            is_text = bool(probe) and ids[position : position + len(probe)] == probe
            template.append((None if is_text else ids[position], types[position]))
            position += len(probe) if is_text else 1
        if sum(token is None for token, _ in template) != count:
            raise InputError(f"The tokenizer {self._source} frames text in a way that lpcore cannot follow.")
        return template


def _files(source: str | Path) -> dict[str, Path]:
    files = hub.companions(source)
    if isinstance(source, str) and (given := Path(source).expanduser()).is_file():
        files |= hub.lent(source, "tokenizer")
        if given.name != "merges.txt" and given.suffix == ".txt":
            files.pop("tokenizer.json", None)
    if files.keys() & {*VOCABULARIES, "tokenizer_config.json"}:
        return files
    if isinstance(source, Path):
        raise InputError(
            "Text needs the model's tokenizer. Give --tokenizer its hub name, folder or tokenizer.json."
        )
    raise _no_vocabulary(source)


def _no_vocabulary(source: str | Path) -> InputError:
    return InputError(
        f"{source} has no tokenizer.json or vocab.txt, nor another vocabulary with the name of its class. Check "
        "--tokenizer; transformers writes the file with AutoTokenizer.from_pretrained(NAME).save_pretrained(FOLDER)."
    )


def _backend(
    source: str | Path,
    files: Mapping[str, Path],
    settings: Mapping[str, Any],
    *,
    lowercase: bool,
    light: bool,
) -> LightBackend | TransformersBackend:
    """transformers' own tokenizer where the files name a class and it is installed, and else ours."""
    config, has_bare = read_config(files.get("config.json")), bool(files.keys() & BARE)
    named = settings.get("tokenizer_class") or config.get("tokenizer_class")
    # A lone tokenizer.json need not be of the class that is usual for the model beside it.
    model_type = config.get("model_type") if named or settings or not has_bare else None
    if not (named or model_type or has_bare):
        raise _no_vocabulary(source)
    try:
        if not (named or model_type):
            return load_bare(files, settings, lowercase=lowercase)
        if find_spec("transformers") and not light:
            return TransformersBackend(files, lowercase=lowercase)
        try:
            return load_class(files, settings, named, model_type, lowercase=lowercase)
        except NotImplementedError as error:
            if find_spec("transformers"):
                return TransformersBackend(files, lowercase=lowercase)
            raise InputError(
                f"{source} has {error}, which only transformers loads as the model's authors do. "
                "Install it, with or without PyTorch: pip install transformers."
            ) from error
    except InputError:
        raise
    except Exception as error:  # the libraries raise plain Exception
        raise InputError(f"{source} is not a valid tokenizer: {error}. Check --tokenizer.") from error

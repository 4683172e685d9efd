"""Loads a tokenizer with the `tokenizers` library alone, using what it offers both before and after 1.0."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tokenizers

from lpcore import InputError
from lpcore_tasks.files import read_config, read_json_object, read_text
from lpcore_tasks.text.classes import AS_IS, BERT, CLASSES, MODEL_TYPES, Json, Settings, TokenizerClass

Files = Mapping[str, Path]
PROBE = "It's  12345 o'Clock,\nin Zu\u0308rich (東京)!\tÉté "
_PAD = re.compile(r"[<\[]\|?pad(ding)?\|?[>\]]", re.IGNORECASE)
_PLAIN_TOKEN = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False) | {"special": True}


class LightBackend:
    def __init__(self, definition: Json, settings: Settings, *, lowercase: bool = False) -> None:
        padding, truncation = (definition.get(key) or {} for key in ("padding", "truncation"))
        if lowercase:
            steps = [{"type": "Lowercase"}, *filter(None, [definition.get("normalizer")])]
            definition = definition | {"normalizer": {"type": "Sequence", "normalizers": steps}}
        loaded: Any = tokenizers.Tokenizer.from_str(
            json.dumps(definition | {"padding": None, "truncation": None})
        )
        self._loaded = loaded.compile() if hasattr(loaded, "compile") else loaded
        self._gives_types = "token_type_ids" in settings.get("model_input_names", ())
        self.size: int = self._loaded.get_vocab_size()
        pad = settings.get("pad_token") or padding.get("pad_token")
        self.pad_id: int | None = self._loaded.token_to_id(pad) if pad else None
        self.pads_left = str(settings.get("padding_side") or padding.get("direction")).lower() == "left"
        self.cuts_left = str(settings.get("truncation_side") or truncation.get("direction")).lower() == "left"
        self.special_tokens = {
            k: v for k, v in settings.items() if k.endswith("_token") and isinstance(v, str)
        }
        self.special_ids = {token["id"] for token in definition.get("added_tokens", ()) if token["special"]}

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [each.ids for each in self._loaded.encode_batch(texts, add_special_tokens=False)]

    def framed(self, *texts: str) -> tuple[list[int], list[int]]:
        [found] = self._loaded.encode_batch([texts if len(texts) == 2 else texts[0]])
        return found.ids, found.type_ids if self._gives_types else [0] * len(found.ids)

    def text(self, tokens: Sequence[int]) -> str:
        return str(self._loaded.decode(list(tokens)))


def load_bare(files: Files, settings: Settings, *, lowercase: bool) -> LightBackend:
    """A `tokenizer.json` as it is, or a BERT `vocab.txt`, for files that name no class."""
    settings = {"model_input_names": ["token_type_ids"], **with_tokens(settings, files)}
    if "tokenizer.json" in files:
        definition = read_json_object(files["tokenizer.json"])
        pads = filter(_PAD.fullmatch, [*_added(definition), *_vocabulary(definition)])
        own = (definition.get("padding") or {}).get("pad_token")
        pad = settings.get("pad_token") or own or next(pads, None)
        return LightBackend(definition, {**settings, "pad_token": pad}, lowercase=lowercase)
    file = _vocabulary_file(files["vocab.txt"])
    if not {"[UNK]", "[CLS]", "[SEP]"} <= _vocabulary(file).keys():
        raise InputError(f"{files['vocab.txt']} is not a BERT vocabulary. Give --tokenizer a tokenizer.json.")
    settings = {**BERT.defaults, "do_lower_case": "The" not in _vocabulary(file), **settings}
    return LightBackend(_built(BERT, file, settings, files), settings, lowercase=lowercase)


def load_class(
    files: Files, settings: Settings, named: str | None, model_type: str | None, *, lowercase: bool
) -> LightBackend:
    """The tokenizer that transformers would make. Raises `NotImplementedError` with what only it can load."""
    usual = MODEL_TYPES.get(model_type or "")
    name = (named or usual or "").removesuffix("Fast").replace("PreTrainedTokenizer", AS_IS)
    name = usual if usual and (usual == AS_IS or model_type == "qwen2") else name
    if name not in CLASSES:
        raise NotImplementedError(named or f"the tokenizer of a {model_type} model")
    if switches := [key for key in ("auto_map", "split_special_tokens") if settings.get(key)]:
        raise NotImplementedError(f"{name} with {switches[0]}")
    if "tokenizer.json" in files:
        file = read_json_object(files["tokenizer.json"])
    elif "vocab.txt" in files and CLASSES[name].parts is BERT.parts:
        file = _vocabulary_file(files["vocab.txt"])
    else:
        raise NotImplementedError(f"{name} without a tokenizer.json")
    if name == "LlamaTokenizer" and "ByteLevel" in str([file.get("pre_tokenizer"), file.get("decoder")]):
        name = AS_IS  # the files of such models name the wrong class
    settings = {**CLASSES[name].defaults, **with_tokens(settings, files)}
    backend = LightBackend(_built(CLASSES[name], file, settings, files), settings, lowercase=lowercase)
    # For some types of model, transformers takes the file as it is, whichever class it names.
    in_doubt = model_type and model_type not in MODEL_TYPES and "tokenizer.json" in files
    other = LightBackend(file, settings, lowercase=lowercase) if in_doubt else backend
    if other.framed(PROBE, PROBE) != backend.framed(PROBE, PROBE):
        raise NotImplementedError(f"{name} for a {model_type} model")
    return backend


def with_tokens(settings: Settings, files: Files) -> Json:
    """The settings with their special tokens as text. Older tokenizers keep those in a file of their own."""
    path = None if "added_tokens_decoder" in settings else files.get("special_tokens_map.json")
    return {
        key: value["content"] if key.endswith("_token") and isinstance(value, dict) else value
        for key, value in {**settings, **read_config(path)}.items()
    }


def _vocabulary_file(path: Path) -> Json:
    tokens = read_text(path).removesuffix("\n").split("\n")
    return {"version": "1.0", "model": {"vocab": {token: number for number, token in enumerate(tokens)}}}


def _vocabulary(file: Json) -> dict[str, int]:
    tokens = file.get("model", {}).get("vocab", {})
    return tokens if isinstance(tokens, dict) else {token: number for number, (token, _) in enumerate(tokens)}


def _added(file: Json) -> dict[str, Json]:
    return {token["content"]: token for token in file.get("added_tokens") or ()}


def _built(kind: TokenizerClass, file: Json, settings: Settings, files: Files) -> Json:
    parts = kind.parts(settings, file)
    built = file | parts | {"model": file["model"] | parts.get("model", {})}
    built["added_tokens"] = _added_tokens(file, settings, files, rebuilt=bool(parts))
    if kind.frames:
        ids = {token["content"]: token["id"] for token in built["added_tokens"]}
        built["post_processor"] = _template(kind.frames, settings, ids)
    return built


def _added_tokens(file: Json, settings: Settings, files: Files, *, rebuilt: bool) -> list[Json]:
    """The tokens that are matched before the text is split."""
    listed = settings.get("added_tokens_decoder")
    added = {} if rebuilt and listed is not None else _added(file)
    if listed is None and "added_tokens.json" in files:
        for token, number in read_json_object(files["added_tokens.json"]).items():
            added.setdefault(token, {"id": number, "content": token, "normalized": True, "special": False})
    added |= {token["content"]: token | {"id": int(number)} for number, token in (listed or {}).items()}
    ids = _vocabulary(file)
    extra = settings.get("extra_special_tokens") or settings.get("additional_special_tokens") or ()
    named = [value for key, value in settings.items() if key.endswith("_token")]
    for token in (*named, *(extra.values() if isinstance(extra, dict) else extra)):
        if isinstance(token, str) and token in ids:
            added.setdefault(token, {"id": ids[token], "content": token})
    return sorted((_PLAIN_TOKEN | token for token in added.values()), key=lambda token: token["id"])


def _template(frames: tuple[str, str], settings: Settings, ids: Mapping[str, int]) -> Json:
    specials: Json = {}

    def piece(word: str) -> Json:
        role, _, kind = word.partition(":")
        if role in ("A", "B"):
            return {"Sequence": {"id": role, "type_id": int(kind or 0)}}
        if (token := settings[f"{role}_token"]) not in ids:
            raise ValueError(f"its vocabulary lacks {token}")
        specials[token] = {"id": token, "ids": [ids[token]], "tokens": [token]}
        return {"SpecialToken": {"id": token, "type_id": int(kind or 0)}}

    single, pair = ([piece(word) for word in frame.split()] for frame in frames)
    return {"type": "TemplateProcessing", "single": single, "pair": pair, "special_tokens": specials}

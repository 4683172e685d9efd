"""What transformers' commonest tokenizer classes make of a vocabulary, as parts of a `tokenizer.json`.

A class keeps the file's vocabulary and builds the rest from `tokenizer_config.json`, so the file alone can
give other tokens than the model's users get.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

Json = dict[str, Any]
Settings = Mapping[str, Any]
AS_IS = "TokenizersBackend"
QWEN_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+"
    r"|\s+(?!\S)|\s+"
)
_PLAIN_BPE = {
    **dict.fromkeys(("dropout", "unk_token", "continuing_subword_prefix", "end_of_word_suffix")),
    **dict.fromkeys(("fuse_unk", "byte_fallback", "ignore_merges"), False),
    "type": "BPE",
}


def _word_pieces(settings: Settings, _: Json) -> Json:
    return {
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": settings.get("tokenize_chinese_chars", True),
            "strip_accents": settings.get("strip_accents"),
            "lowercase": settings.get("do_lower_case", True),
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "model": {
            "type": "WordPiece",
            "unk_token": settings["unk_token"],
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
        },
    }


def _bytes(settings: Settings, _: Json) -> Json:
    spaced = bool(settings.get("add_prefix_space"))
    step = {"type": "ByteLevel", "add_prefix_space": spaced, "trim_offsets": True, "use_regex": True}
    return {"normalizer": None, "pre_tokenizer": step, "decoder": step, "model": _PLAIN_BPE}


def _composed_bytes(settings: Settings, file: Json) -> Json:
    return _bytes(settings, file) | {"normalizer": {"type": "NFC"}}


def _qwen(settings: Settings, file: Json) -> Json:
    parts = _composed_bytes(settings, file)
    words = {"type": "Split", "pattern": {"Regex": QWEN_WORDS}, "behavior": "Isolated", "invert": False}
    return parts | {"pre_tokenizer": _in_turn(words, parts["pre_tokenizer"] | {"use_regex": False})}


def _llama(settings: Settings, _: Json) -> Json:
    where = "always" if settings.get("legacy") else "first"
    step = _spaces("never" if settings.get("add_prefix_space") is False else where) | {"split": False}
    model = _PLAIN_BPE | {"fuse_unk": True, "byte_fallback": True}
    return {"normalizer": None, "pre_tokenizer": step, "model": model}


def _unigrams(unknown: int, file: Json, where: str = "always") -> Json:
    steps = (own := file.get("normalizer") or {}).get("normalizers", [own])
    return {
        "normalizer": next((step for step in steps if step.get("type") == "Precompiled"), None),
        "pre_tokenizer": _in_turn({"type": "WhitespaceSplit"}, _spaces(where)),
        "decoder": _spaces(where),
        "model": {"type": "Unigram", "unk_id": unknown, "byte_fallback": False},
    }


def _xlm_roberta(settings: Settings, file: Json) -> Json:
    return _unigrams(3, file, "always" if settings.get("add_prefix_space", True) else "never")


def _t5(_: Settings, file: Json) -> Json:
    return _unigrams(2, file)


def _spaces(where: str) -> Json:
    return {"type": "Metaspace", "replacement": "▁", "prepend_scheme": where, "split": True}


def _in_turn(*steps: Json) -> Json:
    return {"type": "Sequence", "pretokenizers": list(steps)}


class TokenizerClass(NamedTuple):
    parts: Callable[[Settings, Json], Json]
    """Given the settings and the file."""
    defaults: Settings
    frames: tuple[str, str] | None = None
    """For one text and for a pair: texts and special tokens, each with its type. None keeps the file's."""


def _tokens(**tokens: str) -> dict[str, Any]:
    return {f"{role}_token": token for role, token in tokens.items()}


_END = "<|endoftext|>"
_BERT_TOKENS = _tokens(unk="[UNK]", cls="[CLS]", sep="[SEP]", pad="[PAD]", mask="[MASK]")
_ROBERTA_TOKENS = _tokens(
    unk="<unk>", cls="<s>", sep="</s>", bos="<s>", eos="</s>", pad="<pad>", mask="<mask>"
)
_BERT_FRAMES = ("cls A sep", "cls A sep B:1 sep:1")
_ROBERTA_FRAMES = ("cls A sep", "cls A sep sep B sep")
BERT = TokenizerClass(_word_pieces, _BERT_TOKENS | {"model_input_names": ["token_type_ids"]}, _BERT_FRAMES)
_ROBERTA = TokenizerClass(_bytes, _ROBERTA_TOKENS, _ROBERTA_FRAMES)

CLASSES = {
    AS_IS: TokenizerClass(lambda *_: {}, {}),
    **dict.fromkeys(
        ("BertTokenizer", "ElectraTokenizer", "MobileBertTokenizer", "SqueezeBertTokenizer"), BERT
    ),
    "DistilBertTokenizer": BERT._replace(defaults=_BERT_TOKENS),
    "MPNetTokenizer": TokenizerClass(_word_pieces, _ROBERTA_TOKENS | _tokens(unk="[UNK]"), _ROBERTA_FRAMES),
    **dict.fromkeys(("RobertaTokenizer", "BartTokenizer", "LongformerTokenizer"), _ROBERTA),
    "XLMRobertaTokenizer": TokenizerClass(
        _xlm_roberta, _ROBERTA_TOKENS, ("bos A eos", "bos A eos eos B eos")
    ),
    "T5Tokenizer": TokenizerClass(
        _t5, _tokens(unk="<unk>", eos="</s>", pad="<pad>"), ("A eos", "A eos B eos")
    ),
    "GPT2Tokenizer": TokenizerClass(_bytes, _tokens(unk=_END, bos=_END, eos=_END)),
    "GPTNeoXTokenizer": TokenizerClass(_composed_bytes, _tokens(eos=_END, pad="<|padding|>"), ("A", "A B:1")),
    "Qwen2Tokenizer": TokenizerClass(_qwen, _tokens(unk=_END, eos=_END, pad=_END)),
    "LlamaTokenizer": TokenizerClass(
        _llama, _tokens(unk="<unk>", bos="<s>", eos="</s>") | {"padding_side": "left"}
    ),
}

# The class of a `model_type`. None leaves the choice to the tokenizer's own files.
MODEL_TYPES: dict[str, str | None] = {
    **dict.fromkeys(("bert", "distilbert", "electra", "mobilebert", "squeezebert"), "BertTokenizer"),
    **dict.fromkeys(("roberta", "bart", "longformer"), "RobertaTokenizer"),
    **dict.fromkeys(("gpt2", "gpt_neo", "gptj", "opt", "phi"), "GPT2Tokenizer"),
    **dict.fromkeys(("qwen2", "qwen3"), "Qwen2Tokenizer"),
    **dict.fromkeys(("t5", "mt5"), "T5Tokenizer"),
    **dict.fromkeys(("modernbert", "mistral", "phi3"), AS_IS),
    "mpnet": "MPNetTokenizer",
    "xlm-roberta": "XLMRobertaTokenizer",
    "gpt_neox": "GPTNeoXTokenizer",
    "llama": None,
}

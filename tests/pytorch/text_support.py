"""Tiny tokenizers of each family, and a way to run a PyTorch model on what the readers give."""

import json
import string

import numpy as np
import tokenizers
import torch
from tokenizers import models, normalizers, pre_tokenizers, processors

from lpcore import Observation

WORDS = "the a is in film good bad very who where lives john smith paris new york query passage".split()  # noqa: SIM905
LETTERS = string.ascii_letters + string.digits + string.punctuation + "éü"
SPECIALS = {
    "pieces": ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "<s>", "</s>", "<pad>", "<unk>", "<mask>"],
    "bytes": ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "<|endoftext|>", "<|padding|>"],
    "unigrams": ["<s>", "<pad>", "</s>", "<unk>", "<mask>"],
    "spaces": ["<unk>", "<s>", "</s>"],
}


def sentences(count, seed=0, longest=9):
    rng = np.random.default_rng(seed)
    return [" ".join(rng.choice(WORDS, rng.integers(2, longest))) for _ in range(count)]


def numbered(tokens):
    return {token: number for number, token in enumerate(dict.fromkeys(tokens))}


def merged(space, alphabet, specials):
    words = [*WORDS, *(space + word for word in (*WORDS, "The", "12")), "12", "123", space * 2]
    merges = list(dict.fromkeys((word[:n], word[n]) for word in words for n in range(1, len(word))))
    return numbered([*specials, *alphabet, *map("".join, merges)]), merges


def tokenizer_file(family):
    """Its steps are on purpose not those that transformers' classes put in their place."""
    specials = SPECIALS[family]
    if family == "pieces":
        vocabulary = numbered([*specials, *WORDS, "The", *LETTERS, *(f"##{c}" for c in LETTERS)])
        made = tokenizers.Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
        made.normalizer, made.pre_tokenizer = normalizers.NFD(), pre_tokenizers.Whitespace()
    elif family == "bytes":
        made = tokenizers.Tokenizer(
            models.BPE(*merged("Ġ", sorted(pre_tokenizers.ByteLevel.alphabet()), specials))
        )
        made.pre_tokenizer = pre_tokenizers.Sequence(
            [pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel()]
        )
    elif family == "spaces":
        alphabet = [*(f"<0x{byte:02X}>" for byte in range(256)), "▁", *LETTERS]
        made = tokenizers.Tokenizer(models.BPE(*merged("▁", alphabet, specials), byte_fallback=True))
        made.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    else:
        pieces = [*specials, "▁", *LETTERS, *WORDS, *(f"▁{word}" for word in WORDS)]
        made = tokenizers.Tokenizer(models.Unigram([(piece, -1.0) for piece in dict.fromkeys(pieces)], 3))
        made.normalizer, made.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.Metaspace()
    made.add_special_tokens(specials)
    if family != "bytes":
        ends = [(token, made.token_to_id(token)) for token in ("<s>", "</s>")]
        made.post_processor = processors.TemplateProcessing("<s> $A", "<s> $A </s> $B:1", ends)
    return made


def write_tokenizer(folder, family, name=None, config=None, **settings):
    folder.mkdir(exist_ok=True, parents=True)
    tokenizer_file(family).save(str(folder / "tokenizer.json"))
    settings |= {"tokenizer_class": name} if name else {}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    if config:
        (folder / "config.json").write_text(json.dumps(config))
    return folder


@torch.no_grad()
def observed(model, batches):
    """The model's tensors on each batch."""
    seen = []
    for batch in batches:
        outputs = model.eval()(**{name: torch.from_numpy(array) for name, array in batch.inputs.items()})
        arrays = {name: value.numpy() for name, value in outputs.items() if torch.is_tensor(value)}
        seen.append(Observation(batch, arrays, arrays))
    return seen

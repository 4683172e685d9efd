"""The interface and the files of a small model that generates, and recordings of tones."""

import numpy as np
import soundfile

from lpcore import TensorSpec
from tests.tasks.support import TEXT_INPUTS, VOCABULARY, floats, write

NEW_TOKENS = TensorSpec("max_new_tokens", "int64", ("n",))
INPUTS = [*TEXT_INPUTS[:2], NEW_TOKENS]
ENCODER_DECODER = [TensorSpec("tokens", "int64", ("n", "new"))]
DECODER = [*ENCODER_DECODER, floats("surprise", "n", "t")]
TEMPLATE = (
    "{{ cls_token }}{% for message in messages %}\n {{ message.role[0] }} : {{ message.content | trim }} ;"
    "{% endfor %}\n{% if add_generation_prompt %} a :{% endif %}"
)
LETTERS = {token: number for number, token in enumerate(["<pad>", "<s>", "</s>", "<unk>", "|", *"ABLO'"])}


def write_model(folder, template=TEMPLATE, **config):
    write(folder / "vocab.txt", "\n".join(VOCABULARY) + "\n")
    settings = {"tokenizer_class": "BertTokenizer", "cls_token": "[CLS]", "chat_template": template}
    write(folder / "tokenizer_config.json", settings)
    return write(folder / "config.json", {"model_type": "bert", **config})


def tone(seconds, rate=16000, pitch=440):
    return 0.5 * np.sin(2 * np.pi * pitch * np.arange(round(seconds * rate)) / rate)


def record(path, seconds=0.5, rate=16000, pitch=440, channels=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.tile(tone(seconds, rate, pitch)[:, None], channels), rate)
    return path

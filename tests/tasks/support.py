"""Small stand-ins for a user's model and tokenizer, and short ways to read and to score."""

import json
import string
from pathlib import Path

import attrs
import numpy as np
from PIL import Image

import lpcore_tasks
from lpcore import Batch, Observation, ReadRequest, TensorSpec

WORDS = "the a is in film good bad very who where lives john smith paris new york".split()  # noqa: SIM905
LETTERS = string.ascii_lowercase + string.digits
VOCABULARY = [
    *("[PAD]", "[UNK]", "[CLS]", "[SEP]"),
    *dict.fromkeys([*WORDS, *LETTERS, *string.punctuation]),
    *(f"##{letter}" for letter in LETTERS),
]
TEXT_INPUTS = [
    TensorSpec(name, "int64", ("n", "t")) for name in ("input_ids", "attention_mask", "token_type_ids")
]


def floats(name, *shape):
    return TensorSpec(name, "float32", shape)


def write(path, content, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode(encoding))
    return path


def picture(path, colour=(200, 100, 50), size=(12, 12), mode="RGB", **saving):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new(mode, size, colour).save(path, **saving)
    return path


def write_tokenizer(folder, labels=(), **config):
    write(folder / "vocab.txt", "\n".join(VOCABULARY) + "\n")
    write(folder / "config.json", {"id2label": dict(enumerate(labels)), **config})
    return str(folder)


def tokens(ids):
    return " ".join(VOCABULARY[token] for token in ids if token)


def opened(path, inputs, outputs, /, batch_size=1, model=Path("nowhere/model.onnx"), asking=None, **options):
    """The data set from the one reader that accepts the path. `asking` has other fields of the request."""
    [reader] = [each for each in lpcore_tasks.lpcore_readers() if each.accepts(path)]
    fields = attrs.fields_dict(reader.options)
    own = {name: value for name, value in options.items() if name in fields}  # as flags are
    request = ReadRequest(inputs, outputs, batch_size, model, **asking or {})
    return reader.create(reader.options(**own)).read(path, request)


def read(*arguments, **options):
    """The batches and the default metric."""
    dataset = opened(*arguments, **options)
    return list(dataset.batches), dataset.metric


def labels_of(batches):
    return None if batches[0].labels is None else np.concatenate([batch.labels for batch in batches]).tolist()


def metric(name, **options):
    [found] = [each for each in lpcore_tasks.lpcore_metrics() if each.name == name]
    return found.create(found.options(**options))


def score(name, observations, **options):
    """The value, once it is known not to depend on the order of the rows."""
    scorer = metric(name, **options)
    rows = np.concatenate([scorer.rows(observation) for observation in observations])
    value = scorer.value(rows)
    np.testing.assert_allclose(scorer.value(np.random.default_rng(0).permutation(rows)), value)
    return value


def observe(outputs, labels=None, size=None, *, inputs=None, mask=None, reference=None):
    """Whole arrays as observations of `size` samples each."""
    outputs = outputs if isinstance(outputs, dict) else {"logits": outputs}
    count = len(next(iter(outputs.values())))

    def part(arrays, cut):
        if isinstance(arrays, dict):
            return {name: array[cut] for name, array in arrays.items()}
        return None if arrays is None else arrays[cut]

    cuts = [slice(start, start + (size or count)) for start in range(0, count, size or count)]
    inputs = inputs or {"x": np.zeros(count)}
    return [
        Observation(
            Batch(part(inputs, cut), part(labels, cut), part(mask, cut)),
            part(outputs, cut),
            part(reference or {}, cut),
        )
        for cut in cuts
    ]

"""The modules that sentence-transformers puts after an encoder, in NumPy."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

import numpy as np
from scipy import special

from lpcore import Array, InputError
from lpcore_tasks.files import expecting, read_bytes
from lpcore_tasks.text.sentence_model import Module, pooling_modes

Layer = Callable[[Array], Array]

# Each gets the embeddings of a text's tokens, and their positions from 1.
POOLS: dict[str, Callable[[Array, Array], Array]] = {
    "cls": lambda tokens, _: tokens[0],
    "max": lambda tokens, _: tokens.max(0),
    "mean": lambda tokens, _: tokens.mean(0),
    "mean_sqrt_len_tokens": lambda tokens, _: tokens.sum(0) / np.sqrt(len(tokens)),
    "weightedmean": lambda tokens, positions: np.average(tokens, 0, positions),
    "lasttoken": lambda tokens, _: tokens[-1],
}
# By the name of PyTorch's class, which the library makes with its default arguments.
ACTIVATIONS: dict[str, Layer] = {
    "Identity": lambda x: x,
    "Tanh": np.tanh,
    "ReLU": lambda x: np.maximum(x, 0),
    "LeakyReLU": lambda x: np.maximum(x, 0.01 * x),
    "ELU": lambda x: np.maximum(x, 0) + np.expm1(np.minimum(x, 0)),
    "GELU": lambda x: x * special.ndtr(x),
    "SiLU": lambda x: x * special.expit(x),
    "Mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Sigmoid": special.expit,
}
_TYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2"}


def normalized(vectors: Array) -> Array:
    unit: Array = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
    return unit


def _layer_norm(weights: Mapping[str, Array], vectors: Array) -> Array:
    centred = vectors - vectors.mean(-1, keepdims=True)
    scaled: Array = centred / np.sqrt(centred.var(-1, keepdims=True) + 1e-5) * weights["norm.weight"]
    return np.asarray(scaled + weights["norm.bias"])


def _dense(weights: Mapping[str, Array], activation: str, has_residual: bool, vectors: Array) -> Array:
    found = ACTIVATIONS[activation](vectors @ weights["linear.weight"].T + weights.get("linear.bias", 0))
    if has_residual:
        found = found + (vectors @ weights["residual.weight"].T if "residual.weight" in weights else vectors)
    return found


class Head:
    """Makes one vector of the embeddings of a text's tokens."""

    def __init__(
        self, modes: Sequence[str], layers: Sequence[Layer] = (), *, include_prompt: bool = True
    ) -> None:
        self._modes, self._layers, self._include_prompt = modes, layers, include_prompt

    @classmethod
    def of(cls, modules: Sequence[Module]) -> "Head":
        """The head that the modules after the encoder make. Raises `InputError` for any that it cannot reproduce."""
        if not modules or modules[0].kind != "Pooling":
            raise _unknown(f"the module {modules[0].kind}" if modules else "no Pooling module")
        if not (config := modules[0].config):
            raise _lacking(modules[0], "config.json")
        if unknown := [mode for mode in pooling_modes(config) if mode not in POOLS]:
            raise _unknown(f"the pooling mode {unknown[0]}")
        layers = [_layer(module) for module in modules[1:] if module.kind != "Dropout"]
        return cls(pooling_modes(config), layers, include_prompt=config.get("include_prompt", True))

    def __call__(self, texts: Iterable[Array], prompt_lengths: Iterable[int]) -> Array:
        skipped = (0 if self._include_prompt else length for length in prompt_lengths)
        vectors = np.stack([self._pooled(*each) for each in zip(texts, skipped, strict=True)])
        for layer in self._layers:
            vectors = layer(vectors)
        return vectors

    def _pooled(self, tokens: Array, skipped: int) -> Array:
        if skipped >= len(tokens):
            return np.zeros(len(self._modes) * tokens.shape[1])
        own, positions = tokens[skipped:].astype(np.float64), np.arange(skipped, len(tokens)) + 1
        return np.concatenate([POOLS[mode](own, positions) for mode in self._modes])


def _layer(module: Module) -> Layer:
    config = module.config
    ends = {config.get(key) for key in ("module_input_name", "module_output_name")}
    if other := ends - {None, "sentence_embedding", "scores"}:
        raise _unknown(f"a {module.kind} module on {other.pop()}")
    if module.kind == "Normalize":
        return normalized
    if module.kind == "LayerNorm":
        return partial(_layer_norm, _weights(module, "norm.weight", "norm.bias"))
    if module.kind != "Dense":
        raise _unknown(f"the module {module.kind}")
    if not config:
        raise _lacking(module, "config.json")
    activation = str(config.get("activation_function", "torch.nn.Tanh"))
    if not activation.startswith("torch.") or (name := activation.rpartition(".")[2]) not in ACTIVATIONS:
        raise _unknown(f"the activation {activation}")
    return partial(_dense, _weights(module, "linear.weight"), name, bool(config.get("use_residual")))


def _weights(module: Module, *needed: str) -> dict[str, Array]:
    import safetensors

    if module.weights is None:
        raise InputError(
            f"The model's {module.kind} module has no {module.folder}/model.safetensors. A pytorch_model.bin is a "
            "pickle, which lpcore does not run: save the model again with SentenceTransformer(NAME).save(FOLDER)."
        )
    try:
        tensors = dict(safetensors.deserialize(read_bytes(module.weights)))  # type: ignore[no-untyped-call]
    except safetensors.SafetensorError as error:
        raise InputError(f"{module.weights} is damaged: {error}. Fetch it again.") from error
    with expecting(module.weights, f"the weights of a {module.kind} module"):
        stored = {name: tensors[name] for name in (*needed, *tensors)}
        return {
            name: _floats(each["data"], each["dtype"]).reshape(each["shape"]) for name, each in stored.items()
        }


def _floats(data: bytes, kind: str) -> Array:
    if kind == "BF16":  # which NumPy lacks: the upper half of a float32
        return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)
    return np.frombuffer(data, _TYPES[kind])


def _unknown(what: str) -> InputError:
    return InputError(
        f"The model's modules.json has {what}, which lpcore cannot reproduce. Export the whole model, with an "
        "output named sentence_embedding, or compare the encoder's own outputs: --metric closeness."
    )


def _lacking(module: Module, name: str) -> InputError:
    return InputError(
        f"The model's modules.json lists a {module.kind} module, and {module.folder}/{name} is missing. "
        "Copy that folder from the model's repository."
    )

"""Several graphs, as one model that generates."""

import json
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
from attrs import evolve, frozen

from lpcore import Array, Arrays, InputError, Runtime, TensorSpec, require_inputs
from lpcore_generation import decoding, divergence, folders
from lpcore_generation.decoding import ENCODER_MASK, MASK, POSITIONS, STATES, Decoder
from lpcore_generation.engines import Engine
from lpcore_generation.options import Options
from lpcore_generation.rules import Rules, read_settings

COUNT = "max_new_tokens"
ENDED = -100
SETTINGS_KEY = "generation_config"
TEXT = tuple(TensorSpec(name, "int64", ("batch", "sequence")) for name in ("input_ids", MASK))
MOST_ROWS = 8  # in one call of a graph
MOST_PROMPT_TOKENS = 512  # likewise, since each has a whole vocabulary of scores


def interface(given: Sequence[TensorSpec], *, has_encoder: bool) -> tuple[list[TensorSpec], list[TensorSpec]]:
    """The inputs and outputs that readers and metrics see. With no new tokens, a decoder scores its input."""
    outputs = [TensorSpec("tokens", "int64", ("batch", "new_tokens"))]
    outputs += [TensorSpec("surprise", "float32", ("batch", "sequence"))] * (not has_encoder)
    return [*given, TensorSpec(COUNT, "int64", ("batch",))], outputs


class GraphFile:
    """One graph. Its runtime loads it when it is first run."""

    def __init__(self, path: Path, engine: type[Engine], runtime: Runtime) -> None:
        self.path, self._open = path, partial(engine, path, runtime)
        try:
            model = ir.load(path)
        except MemoryError:
            raise
        except Exception as error:  # protobuf's errors share no base with the rest
            raise InputError(f"{path} is not an ONNX model: {error}") from error
        self.inputs = {
            str(value.name): _spec(value) for value in model.graph.inputs if not value.is_initializer()
        }
        self.settings = json.loads(model.metadata_props.get(SETTINGS_KEY, "{}"))
        tensors = [value.const_value for graph in model.graphs() for value in graph.initializers.values()]
        self.data = sorted({Path(tensor.path) for tensor in tensors if isinstance(tensor, ir.ExternalTensor)})
        if missing := [file for file in self.data if not file.is_file()]:
            raise InputError(f"{path} keeps its weights in {missing[0]}, which does not exist.")

    @cached_property
    def engine(self) -> Engine:
        return self._open()

    def run(self, feed: Arrays) -> dict[str, Array]:
        return self.engine.run(feed)


def _spec(value: ir.Value) -> TensorSpec:
    axes = tuple(axis if isinstance(axis, int) else axis.value for axis in value.shape or ())
    return TensorSpec(str(value.name), (value.dtype or ir.DataType.FLOAT).numpy().name, axes)


@frozen
class Text:
    """One sample, with all that its decoder reads."""

    context: Arrays
    """The encoder's inputs."""
    tokens: Array
    start: int
    """The first position whose scores count."""


class Generator:
    """A folder's graphs as one model that generates.

    `native` holds the runtime's object for each graph, by file name.
    """

    def __init__(self, path: Path, engine: type[Engine], runtime: Runtime, options: Options) -> None:
        if not (paths := folders.graphs(path)):
            raise InputError(f"{path} holds no graphs under Optimum's or onnxruntime-genai's names.")
        self.engine, self.runtime, self.options = engine, runtime, options
        self.graphs = [GraphFile(each, engine, runtime) for each in paths]
        self.encoder = self.graphs[0] if paths[0].name == folders.ENCODER else None
        self.first, self.later = self.graphs[bool(self.encoder)], self.graphs[-1]
        self.files = list(dict.fromkeys([*paths, *(file for graph in self.graphs for file in graph.data)]))
        self.files += filter(Path.is_file, [paths[0].with_name(folders.GENAI_CONFIG)])
        self.rules = Rules(self.later.settings or read_settings(paths[0])).checked(greedy=options.greedy)
        self._check()
        if size := self.rules.settings.get("head_size"):  # which onnxruntime-genai's graphs leave open
            caches = (spec for spec in self.first.inputs.values() if spec.name.startswith(folders.PAST))
            self.first.inputs |= {s.name: evolve(s, shape=(*(s.shape or ())[:3], size)) for s in caches}
        given = TEXT
        if self.encoder and "input_ids" not in self.encoder.inputs:
            given = tuple(self.encoder.inputs.values())
        self.inputs, self.outputs = interface(given, has_encoder=bool(self.encoder))

    def _check(self) -> None:
        name = self.later.path
        if not self.rules.settings:
            raise InputError(
                f"There is no config.json beside {name}, so it is not known how the model decodes."
            )
        for spec in (*self.first.inputs.values(), *self.later.inputs.values()):
            if not spec.name.startswith(folders.PAST) and spec.name not in decoding.KNOWN_INPUTS:
                raise InputError(f"{name} has the input {spec.name}, which lpcore does not know how to feed.")
            if spec.dtype == "float16":
                raise InputError(
                    f"{name} computes in float16. Export it in float32, or give the model's weights."
                )

    @property
    def native(self) -> Any:
        return {graph.path.name: graph.engine.native for graph in self.graphs}

    def unload(self) -> None:
        """Gives the runtime's memory back, until the next call."""
        for graph in self.graphs:
            vars(graph).pop("engine", None)

    def save(self, folder: Path) -> Path:
        from lpcore_generation.graphs import reading, writing

        return writing.write(reading.read(self), {}, folder)

    def run(self, inputs: Arrays) -> Arrays:
        require_inputs(self, inputs)
        count, rows = int(inputs[COUNT].max()), len(inputs[COUNT])
        tokens, surprise = np.full((rows, count), ENDED), np.zeros((rows, 0), np.float32)
        if count:
            for row, text in enumerate(self.answers(inputs)):
                new = text.tokens[text.start + 1 :]
                tokens[row, : len(new)] = new
        elif not self.encoder:
            surprise = np.concatenate(
                [self._surprise(part["input_ids"], part[MASK]) for part in self._parts(inputs)]
            )
        return {"tokens": tokens} if self.encoder else {"tokens": tokens, "surprise": surprise}

    @property
    def _takes_padding(self) -> bool:
        """Whether rows of different lengths can share a call.

        A decoder that takes no positions may count its padding among them.
        """
        return bool(self.encoder) or POSITIONS in self.first.inputs

    def _parts(self, inputs: Arrays) -> Iterator[Arrays]:
        """The rows that go into one call of a graph."""
        fitting = MOST_ROWS if self.encoder else max(2, MOST_PROMPT_TOKENS // inputs[MASK].shape[1])
        return _divided(inputs, min(MOST_ROWS, fitting) if self._takes_padding else 1)

    def _surprise(self, tokens: Array, mask: Array) -> Array:
        surprise = np.zeros(tokens.shape, np.float32)
        for row, logits in enumerate(self.decoder({}).advance(tokens, mask)[:, :-1]):
            surprise[row, 1:] = divergence.log_totals(logits) - logits[range(len(logits)), tokens[row, 1:]]
        surprise[:, 1:] *= mask[:, 1:] & mask[:, :-1]
        return surprise

    def encoded(self, context: Arrays) -> Arrays:
        """What the decoder gets from the encoder."""
        if not self.encoder:
            return {}
        states = self.encoder.run(context)["last_hidden_state"]
        return {
            STATES: states,
            ENCODER_MASK: context.get(MASK, np.ones(states.shape[:2], np.int64)),
        }

    def decoder(self, context: Arrays) -> Decoder:
        return Decoder(self.first, self.later, self.encoded(context))

    def _context(self, inputs: Arrays) -> dict[str, Array]:
        return {name: inputs[name] for name in self.encoder.inputs} if self.encoder else {}

    def _begin(self, inputs: Arrays) -> tuple[Decoder, list[list[int]], Array]:
        """The decoder, each text so far, and the scores for its first new token."""
        decoder = self.decoder(self._context(inputs))
        if self.encoder:
            return decoder, *decoding.open_text(decoder, self.rules, len(inputs[COUNT]))
        prompts = _unpadded(inputs)
        return decoder, prompts, decoding.read_prompts(decoder, prompts)

    def answers(self, inputs: Arrays) -> list[Text]:
        """Each sample with the model's own answer. Running text, which asks for no new tokens, is its own answer."""
        return [text for part in self._parts(inputs) for text in self._answers(part)]

    def _answers(self, inputs: Arrays) -> list[Text]:
        context = self._context(inputs)
        if count := int(inputs[COUNT].max()):
            decoder, texts, scores = self._begin(inputs)
            starts = [len(text) - 1 for text in texts]
            for _ in decoding.write(decoder, self.rules, texts, scores, self._room(texts, count)):
                pass
        else:
            texts = _unpadded(inputs)
            starts = [0] * len(texts)
        return [
            Text({name: array[row : row + 1] for name, array in context.items()}, np.array(text), start)
            for row, (text, start) in enumerate(zip(texts, starts, strict=True))
        ]

    def _room(self, texts: Sequence[Sequence[int]], wanted: int) -> int:
        """How many tokens can be added before the model runs out of positions."""
        return max(1, min(wanted, self.rules.positions - max(map(len, texts))))

    def serve(self, inputs: Arrays) -> Mapping[str, float]:
        """Answers the prompts. Of running text it takes the start as a prompt, and decodes a set number of tokens."""
        count = int(inputs[COUNT].max())
        if not count:
            inputs = {
                name: array[:, : self.options.prompt_tokens] if array.ndim > 1 else array
                for name, array in inputs.items()
            }
        is_whole = self._takes_padding or inputs[MASK].all()
        return _mean([self._served(part, count) for part in ([inputs] if is_whole else _divided(inputs, 1))])

    def _served(self, inputs: Arrays, count: int) -> dict[str, float]:
        start = time.perf_counter()
        decoder, texts, scores = self._begin(inputs)
        given = sum(map(len, texts))
        room = self._room(texts, count or self.options.decode_tokens)
        steps = decoding.write(decoder, self.rules, texts, scores, room, may_end=bool(count))
        times = [time.perf_counter() for _ in steps]
        figures = {"first_token_ms": 1000 * (times[0] - start)}
        if len(times) > 1:
            each_step = (sum(map(len, texts)) - given - len(texts)) / (len(times) - 1)
            figures["tokens_per_second"] = each_step / float(np.median(np.diff(times)))
        return figures

    def logits(self, text: Text) -> Array:
        """The scores that count, from one pass over the whole text."""
        return self.decoder(text.context).advance(text.tokens[None, :-1])[0, text.start :]

    def trail(self, inputs: Arrays) -> Arrays:
        trail: dict[str, Array] = {}
        for row, sample in enumerate(_divided(inputs, 1)):
            (text,) = self.answers(sample)
            own = divergence.sketch(self.logits(text), zlib.crc32(text.tokens.tobytes())) | {
                "text": text.tokens
            }
            trail |= {f"{row} {name}": array for name, array in own.items()}
        return trail

    def follow(self, inputs: Arrays, trail: Arrays) -> Mapping[str, float]:
        """How far this model's scores are from the original's `trail`.

        Rows are run together, so that what they do to one another's ranges shows.
        """
        found: list[dict[str, float]] = []
        for part in self._parts(inputs):
            rows = [_row_of(trail, len(found) + row) for row in range(len(part[COUNT]))]
            lengths = np.array([len(own["text"]) - 1 for own in rows])
            mask = np.arange(lengths.max()) < lengths[:, None]
            tokens = np.zeros(mask.shape, np.int64)
            tokens[mask] = np.concatenate([own["text"][:-1] for own in rows])
            logits = self.decoder(self._context(part)).advance(tokens, mask.astype(np.int64))
            for scores, end, own in zip(logits, lengths, rows, strict=True):
                found.append(divergence.compare(scores[end - len(own["top"]) : end], own))
        return _mean(found)


def _unpadded(inputs: Arrays) -> list[list[int]]:
    return [row[real > 0].tolist() for row, real in zip(inputs["input_ids"], inputs[MASK], strict=True)]


def _divided(inputs: Arrays, size: int) -> Iterator[Arrays]:
    for start in range(0, len(inputs[COUNT]), size):
        yield {name: array[start : start + size] for name, array in inputs.items()}


def _row_of(trail: Arrays, row: int) -> Arrays:
    return {key.partition(" ")[2]: array for key, array in trail.items() if key.startswith(f"{row} ")}


def _mean(figures: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """The mean of each figure, over those that have it."""
    names = dict.fromkeys(name for each in figures for name in each)
    return {name: float(np.mean([each[name] for each in figures if name in each])) for name in names}

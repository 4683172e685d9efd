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
from lpcore_generation.decoding import MASK, STATES, Decoder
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
    """`native` holds the runtime's object for each graph, by file name."""

    def __init__(self, path: Path, engine: type[Engine], runtime: Runtime, options: Options) -> None:
        if not (paths := folders.graphs(path)):
            raise InputError(f"{path} holds no graphs under Optimum's or onnxruntime-genai's names.")
        self.engine, self.runtime, self.options = engine, runtime, options
        self.graphs = [GraphFile(each, engine, runtime) for each in paths]
        self.encoder = self.graphs[0] if paths[0].name == folders.ENCODER else None
        self.first, self.later = self.graphs[bool(self.encoder)], self.graphs[-1]
        self.files = list(dict.fromkeys([*paths, *(file for graph in self.graphs for file in graph.data)]))
        self.files += filter(Path.is_file, [paths[0].with_name(folders.GENAI_CONFIG)])
        self.rules = Rules(self.later.settings or read_settings(paths[0]))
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
        self.rules.check(greedy=self.options.greedy)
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
        outputs = {"tokens": np.full((rows, count), ENDED)}
        if not self.encoder:
            outputs["surprise"] = np.zeros((rows, 0 if count else inputs[MASK].shape[1]), np.float32)
        size = MOST_ROWS
        if not self.encoder:  # one that takes no positions may count its padding among them
            fitting = MOST_PROMPT_TOKENS // inputs[MASK].shape[1]
            size = min(size, max(2, fitting)) if "position_ids" in self.first.inputs else 1
        for start in range(0, rows, size):
            part = {name: array[start : start + size] for name, array in inputs.items()}
            if count:
                for row, text in enumerate(self.answers(part), start):
                    new = text.tokens[text.start + 1 :]
                    outputs["tokens"][row, : len(new)] = new
            elif not self.encoder:
                outputs["surprise"][start : start + size] = self._surprise(part["input_ids"], part[MASK])
        return outputs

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
            "encoder_attention_mask": context.get(MASK, np.ones(states.shape[:2], np.int64)),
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
        prompts = [
            row[real > 0].tolist() for row, real in zip(inputs["input_ids"], inputs[MASK], strict=True)
        ]
        return decoder, prompts, decoding.read_prompts(decoder, prompts)

    def answers(self, inputs: Arrays) -> list[Text]:
        """Each sample with the model's own answer. Running text, which asks for no new tokens, is its own answer."""
        context = self._context(inputs)
        if count := int(inputs[COUNT].max()):
            decoder, texts, scores = self._begin(inputs)
            starts = [len(text) - 1 for text in texts]
            for _ in decoding.write(decoder, self.rules, texts, scores, self._room(texts, count)):
                pass
        else:
            texts = [
                row[real > 0].tolist() for row, real in zip(inputs["input_ids"], inputs[MASK], strict=True)
            ]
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
        start = time.perf_counter()
        decoder, texts, scores = self._begin(inputs)
        room = self._room(texts, count or self.options.decode_tokens)
        steps = decoding.write(decoder, self.rules, texts, scores, room, may_end=bool(count))
        times = [time.perf_counter() for _ in steps]
        figures = {"first_token_ms": 1000 * (times[0] - start)}
        if len(times) > 1:
            figures["tokens_per_second"] = len(texts) / float(np.median(np.diff(times)))
        return figures

    def logits(self, text: Text) -> Array:
        """The scores that count, from one pass over the whole text."""
        return self.decoder(text.context).advance(text.tokens[None, :-1])[0, text.start :]

    def _each(self, inputs: Arrays) -> Iterator[Arrays]:
        return ({name: a[row : row + 1] for name, a in inputs.items()} for row in range(len(inputs[COUNT])))

    def trail(self, inputs: Arrays) -> Arrays:
        trail: dict[str, Array] = {}
        for row, sample in enumerate(self._each(inputs)):
            (text,) = self.answers(sample)
            own = divergence.sketch(self.logits(text), zlib.crc32(text.tokens.tobytes())) | {
                "text": text.tokens
            }
            trail |= {f"{row} {name}": array for name, array in own.items()}
        return trail

    def follow(self, inputs: Arrays, trail: Arrays) -> Mapping[str, float]:
        found = []
        for row, sample in enumerate(self._each(inputs)):
            own = {key.partition(" ")[2]: array for key, array in trail.items() if key.startswith(f"{row} ")}
            text = Text(self._context(sample), own["text"], len(own["text"]) - 1 - len(own["top"]))
            found.append(divergence.compare(self.logits(text), own))
        return {name: float(np.mean([each[name] for each in found])) for name in found[0]}

"""Turns token sequences into the batches that one model takes."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeGuard

import numpy as np
from attrs import evolve, field, frozen

from lpcore import Array, Arrays, Batch, InputError, ReadRequest, TensorSpec
from lpcore.hub import may_be_unfetched
from lpcore_tasks import hub, specs
from lpcore_tasks.batching import chunks, padded
from lpcore_tasks.files import read_json_object
from lpcore_tasks.labels import IGNORED
from lpcore_tasks.options import TextOptions
from lpcore_tasks.text.sentence_model import SentenceModel
from lpcore_tasks.text.tokenizer import Framed, Tokenizer

# An input's role, by its name. The first match counts.
ROLES = {
    "cache": "past",
    "switch": "use_cache",
    "mask": "mask",
    "types": "type|segment",
    "positions": "position",
    "ids": "ids|token",
}
# Types of model that count positions from after their padding token's id, which shortens what they can take.
COUNT_FROM_PADDING = re.compile(
    r"roberta|^(mpnet|camembert|longformer|ibert|luke|xmod|data2vec-text|markuplm)$"
)


@frozen(eq=False)
class Sample:
    tokens: Framed
    label: Array | None = None
    extras: Arrays = field(factory=dict)


class Feeder:
    """Knows how the model wants its text: its tokenizer, prompts, length and padding."""

    def __init__(self, request: ReadRequest, options: TextOptions, usual_length: int = 512) -> None:
        inputs = [specs.assumed(spec, "int64") for spec in request.inputs]
        self._request = request = evolve(request, inputs=inputs)
        self._roles = {spec.name: _role(spec, request) for spec in request.inputs}
        ids = [spec for spec in request.inputs if self._roles[spec.name] == "ids"]
        if len(ids) != 1:
            raise InputError(
                f"Text needs a model with one input of token ids, and this one has "
                f"{specs.describe_inputs(request)}. Prepare its data with --data FILE.py:FUNCTION."
            )
        self._options, self._fixed_length = options, specs.fixed(ids[0], 1)
        self.companions = hub.lent(options.tokenizer, "tokenizer")
        own = hub.companions(request.model_path)
        self.config = hub.model_config(request.model_path, options.tokenizer)
        found = SentenceModel.read(own if "modules.json" in own else self.companions)
        self.embeds = not found.is_cross_encoder and (self._fits(found) or specs.embeds(request))
        # A classifier may borrow the tokenizer of the embedding model that it was trained from.
        self.sentence_model = found if self.embeds or found.is_cross_encoder else SentenceModel()
        self.sentence_model.check_encoder()
        lowercase = bool(self.sentence_model.encoder.get("do_lower_case"))
        self.tokenizer = Tokenizer(options.tokenizer or request.model_path, lowercase=lowercase)
        self._pad_id = self._padding(
            read_json_object(own["config.json"]) if "config.json" in own else self.config
        )
        self.pads_left = self.tokenizer.pads_left and self._pad_id is not None
        is_shifted = COUNT_FROM_PADDING.search(str(self.config.get("model_type")))
        self._first_position = 1 + (self.config.get("pad_token_id") or 1) if is_shifted else 0
        self.max_length = options.max_length or self._own_length(usual_length)
        if self._fixed_length and self.max_length > self._fixed_length:
            raise InputError(f"The model takes {self._fixed_length} tokens at most. Lower --max-length.")

    def _fits(self, model: SentenceModel) -> bool:
        """Whether the outputs are those of this sentence-transformers model, and not of a head on top of it."""
        widths = {specs.fixed(spec, -1) for spec in self._request.outputs if spec.shape} - {None}
        if widths and model.widths:
            return not widths.isdisjoint(model.widths)
        return len(model.modules) > 1 and "Classification" not in str(self.config.get("architectures"))

    def _own_length(self, usual: int) -> int:
        positions = self.config.get("max_position_embeddings") or self.config.get("n_positions")
        limits = [positions - self._first_position] if is_length(positions) else []
        stated = self.sentence_model.encoder.get("max_seq_length")
        stated = stated or self.tokenizer.settings.get("model_max_length")
        limits += [stated] if is_length(stated) else []
        if self.sentence_model.modules and limits:
            return int(min(filter(None, [self._fixed_length, *limits])))
        return int(self._fixed_length or min([usual, *limits]))

    def _padding(self, config: Mapping[str, Any]) -> int | None:
        """The token that the model takes for padding, if it has one."""
        size = config.get("vocab_size") or self.tokenizer.size
        stated = [config.get("pad_token_id")]
        # A decoder's classifier finds its last token by the config's id alone, whatever the mask says.
        classes = str(config.get("architectures")).lower()
        if "forsequenceclassification" not in classes or re.search("bert|electra|mpnet", classes):
            stated.append(self.tokenizer.pad_id)
        return next((token for token in stated if isinstance(token, int) and 0 <= token < size), None)

    def check_pooling(self) -> None:
        """Refuses a model whose tokens must be pooled, where the file that says how may only be unfetched."""
        outputs = self._request.outputs
        is_pooled = any(spec.name == "sentence_embedding" for spec in outputs) or (
            bool(outputs) and all(len(spec.shape or ()) == 2 for spec in outputs)
        )
        if is_pooled or self.sentence_model.modules:
            return
        if may_be_unfetched(self._request.model_path, "modules.json"):
            raise InputError(
                "Hugging Face's cache does not tell whether this model has a modules.json, which says how its "
                "embeddings are made. Give its hub name once while online. Or, if it has none, copy its files "
                "to a folder of your own and give that."
            )

    def prompt(self, role: str | None = None) -> str:
        """What goes before a text. The user's prompt is not for documents."""
        return self.sentence_model.prompt(None if role == "document" else self._options.prompt, role)

    def length(self, role: str | None = None) -> int:
        own = None if self._options.max_length else self.sentence_model.encoder.get(f"{role}_length")
        return min(own, self._fixed_length or own) if own else self.max_length

    @property
    def unlabelled_metric(self) -> str | None:
        return "embedding-similarity" if self.embeds and self.sentence_model.modules else None

    @property
    def pads(self) -> bool:
        """Whether texts of different lengths can share a batch, with no effect on their answers."""
        return self._can_fill and ("mask" in self._roles.values() or bool(self._fixed_length))

    @property
    def _can_fill(self) -> bool:
        """Whether some token can stand for padding.

        Without a padding token, any token will do for a model that answers at each position, under its mask.
        """
        outputs = self._request.outputs
        is_per_position = any(len(spec.shape or ()) == 3 or "start" in spec.name for spec in outputs[:1])
        return self._pad_id is not None or is_per_position or self.embeds or self.predicts_next_token

    @property
    def predicts_next_token(self) -> bool:
        if self.sentence_model.modules:
            return False
        if architectures := str(self.config.get("architectures") or ""):
            return bool(re.search("CausalLM|LMHead", architectures)) and not self._only_hidden_states
        is_per_position = any(len(spec.shape or ()) == 3 for spec in self._request.outputs[:1])
        return is_per_position and (specs.output_width(self._request) or 0) >= self.tokenizer.size

    @property
    def _only_hidden_states(self) -> bool:
        return all("hidden" in spec.name or "embed" in spec.name for spec in self._request.outputs)

    def batches(self, samples: Iterable[Sample]) -> Iterator[Batch]:
        groups = chunks(
            samples, self._request.batch_size, lambda sample: 0 if self.pads else len(sample.tokens.ids)
        )
        return map(self.batch, groups)

    def whole(self, groups: Iterable[Sequence[Sample]]) -> Iterator[Batch]:
        """Batches that divide no group, such as a pair or a question's windows, so that each is scored as one.

        The model still gets them at the batch size, or one by one if it cannot be given padding.
        """
        size, pending = self._request.batch_size, list[Sample]()

        def batch() -> Batch:
            made = self.batch(pending)
            return evolve(
                made, extras={**made.extras, "run_size": np.full(made.size, size if self.pads else 1)}
            )

        for group in groups:
            if pending and (len(pending) + len(group) > size or not self.pads):
                yield batch()
                pending = []
            pending += group
        yield batch()

    def batch(self, samples: Sequence[Sample]) -> Batch:
        def along_tokens(rows: Iterable[Sequence[int] | Array], fill: int) -> Array:
            arrays = [np.asarray(row, np.int64) for row in rows]
            return padded(arrays, fill, self._fixed_length or 1, left=self.pads_left)

        def stacked(arrays: list[Array]) -> Array:
            """Stacks the samples' labels or extras. Numbers that are not scalars run along the tokens."""
            if not arrays[0].ndim:
                return np.stack(arrays)
            return padded(arrays, "") if arrays[0].dtype.kind == "U" else along_tokens(arrays, IGNORED)

        mask = along_tokens(([1] * len(sample.tokens.ids) for sample in samples), 0).astype(bool)
        if not (self._can_fill or mask.all()):
            raise InputError(
                "The model needs padding, and its files name no token for it. Put pad_token_id in the "
                "config.json beside the model."
            )
        ids = along_tokens((sample.tokens.ids for sample in samples), self._pad_id or 0)
        positions = mask.cumsum(1) - 1 + self._first_position
        by_role = {
            "ids": ids,
            "mask": mask,
            "types": along_tokens((sample.tokens.types for sample in samples), 0),
            "positions": np.where(mask, positions, max(self._first_position - 1, 0)),
        }
        inputs = {
            spec.name: by_role[role].astype(spec.dtype)
            if (role := self._roles[spec.name]) in by_role
            else _unused(spec, len(ids))
            for spec in self._request.inputs
        }
        labels = [sample.label for sample in samples if sample.label is not None]
        extras = {name: stacked([sample.extras[name] for sample in samples]) for name in samples[0].extras}
        return Batch(inputs, stacked(labels) if labels else None, mask, extras)


def is_length(value: Any) -> TypeGuard[int]:
    """Whether a setting states a length. Files say "no limit" with a huge number, or with -1."""
    return isinstance(value, int) and 0 < value < 10**9


def _role(spec: TensorSpec, request: ReadRequest) -> str:
    roles = (role for role, pattern in ROLES.items() if re.search(pattern, spec.name.lower()))
    if role := next(roles, "ids" if len(request.inputs) == 1 and "int" in spec.dtype else None):
        return role
    raise InputError(
        f"Text cannot fill the model's input {spec}. Check that this is the data for this model, or prepare "
        "it with --data FILE.py:FUNCTION."
    )


def _unused(spec: TensorSpec, samples: int) -> Array:
    """A decoder's key-value cache with no positions in it, or the switch that says so."""
    rank = len(spec.shape or ())
    return np.zeros([specs.fixed(spec, axis) or (0 if axis else samples) for axis in range(rank)], spec.dtype)

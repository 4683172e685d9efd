"""Turns token sequences into the batches of a model that generates."""

from collections.abc import Sequence

import numpy as np

from lpcore import Array, Arrays, Batch, InputError, ReadRequest
from lpcore_tasks import hub, specs
from lpcore_tasks.batching import padded
from lpcore_tasks.generation.chat import ChatTemplate
from lpcore_tasks.options import PromptOptions
from lpcore_tasks.text.feeding import is_length
from lpcore_tasks.text.tokenizer import Tokenizer


class GenerationFeeder:
    """Knows the model's tokenizer, chat template and length."""

    def __init__(self, request: ReadRequest, options: PromptOptions) -> None:
        self._inputs = {spec.name for spec in request.inputs}
        if "input_ids" not in self._inputs:
            raise InputError(
                f"This is read as text, and the model takes {specs.describe_inputs(request)}. Give a speech "
                "model a folder of recordings."
            )
        self.batch_size, self.decoder_only = request.batch_size, specs.is_decoder_only(request)
        self.companions = hub.lent(options.tokenizer, "tokenizer")
        self.tokenizer = tokenizer = Tokenizer(options.tokenizer or request.model_path, light=True)
        has_chat = self.decoder_only and options.chat
        self.chat = ChatTemplate.find(tokenizer) if has_chat else None
        config = hub.model_config(request.model_path, options.tokenizer)
        stated = (config.get(key) for key in ("max_position_embeddings", "n_positions"))
        self.positions: int | None = next(filter(is_length, stated), None)
        """The most tokens that the model takes, if its files say."""

    def batch(
        self, rows: Sequence[Sequence[int]], new_tokens: int, labels: Array | None, extras: Arrays
    ) -> Batch:
        mask = padded([np.ones(len(row), bool) for row in rows], False)
        inputs = {
            "input_ids": padded([np.asarray(row, np.int64) for row in rows], self.tokenizer.pad_id or 0),
            "attention_mask": mask.astype(np.int64),
            specs.NEW_TOKENS: np.full(len(rows), new_tokens, np.int64),
        }
        return Batch({name: a for name, a in inputs.items() if name in self._inputs}, labels, mask, extras)

"""Makes each text's embedding of a model's outputs, and compares embeddings, as the model's own files say."""

from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

from lpcore import Array, Arrays, Batch, InputError, Observation
from lpcore_tasks import hub
from lpcore_tasks.metrics.base import misfit, output
from lpcore_tasks.metrics.modules import Head, normalized
from lpcore_tasks.metrics.options import EmbeddingOptions
from lpcore_tasks.text.sentence_model import SentenceModel

FINAL, TOKENS = "sentence_embedding", ("last_hidden_state", "token_embeddings")
DISTANCES = {"euclidean": 2, "manhattan": 1}  # the order of each one's norm


def paired(first: Array, second: Array, similarity: str = "cosine") -> Array:
    """How alike each vector is to the one in the same place."""
    if similarity in DISTANCES:
        return np.asarray(-np.linalg.norm(first - second, DISTANCES[similarity], axis=-1))
    if similarity == "cosine":
        first, second = normalized(first), normalized(second)
    return np.asarray((first * second).sum(-1))


def crossed(first: Array, second: Array, similarity: str) -> Array:
    """[first, second]: how alike each vector is to each other."""
    if similarity in DISTANCES:
        return np.asarray(-cdist(first, second, "minkowski", p=DISTANCES[similarity]))
    if similarity == "cosine":
        first, second = normalized(first), normalized(second)
    return np.asarray(first @ second.T)


class Embedder:
    def __init__(self, options: EmbeddingOptions) -> None:
        self.options, self.similarity = options, "cosine"
        self.model = SentenceModel()
        self._head: Head | InputError = Head([(options.pooling or "mean").replace("last", "lasttoken")])

    def use_companions(self, folder: Path) -> None:
        """Follows `modules.json`, unless the user has chosen the pooling."""
        if self.options.pooling or not (model := SentenceModel.read(hub.companions(folder))).modules:
            return
        self.model = model
        if (named := model.settings.get("similarity_fn_name")) in ("dot", *DISTANCES):
            self.similarity = named
        try:
            self._head = Head.of(model.modules[1:])
        except InputError as error:  # which does not matter to a file that has the modules built in
            self._head = error

    def embeddings(self, outputs: Arrays, batch: Batch) -> Array:
        name = self.options.output or self._usual_output(outputs)
        states = output(outputs, name)
        if states.ndim < 2:
            raise misfit("an embedding for each sample or token", [states])
        if states.ndim == 3:
            vectors = self._pooled(states, batch)
        else:
            vectors = states.reshape(len(states), -1).astype(np.float64)
            self._check_final(name, vectors.shape[1])
        return vectors[:, : self.model.settings.get("truncate_dim")]

    def _usual_output(self, outputs: Arrays) -> str:
        of_tokens = [name for name in (*TOKENS, *outputs) if name in outputs and outputs[name].ndim == 3]
        if self.options.pooling and of_tokens and FINAL in outputs:
            return of_tokens[0]
        if FINAL in outputs:
            return FINAL
        return of_tokens[0] if self.model.modules and of_tokens else next(iter(outputs))

    def _pooled(self, states: Array, batch: Batch) -> Array:
        if isinstance(self._head, InputError):
            raise self._head
        if (widths := self.model.widths) and widths[0] != states.shape[2]:
            raise misfit(f"the {widths[0]} numbers for each token that modules.json pools", [states])
        mask = batch.mask
        real = (
            mask if mask is not None and mask.shape == states.shape[:2] else np.ones(states.shape[:2], bool)
        )
        texts = (tokens[own] for tokens, own in zip(states, real, strict=True))
        return self._head(texts, batch.extras.get("prompt_length", np.zeros(len(states), int)))

    def _check_final(self, name: str, width: int) -> None:
        """Refuses an output that is pooled, but plainly not by the model's own modules."""
        if self.options.output or name == FINAL or not (widths := self.model.widths):
            return
        if name == "pooler_output" or width not in (widths[-1], self.model.settings.get("truncate_dim")):
            raise InputError(
                f"The model's output {name!r} is not the embedding that its modules.json describes. Export it "
                "with last_hidden_state, or have this output scored as it is by naming it in the metric's "
                "option output."
            )

    def divergence(self, observation: Observation) -> float:
        sides = (observation.reference, observation.outputs)
        before, after = (self.embeddings(side, observation.batch) for side in sides)
        if self.similarity == "cosine":
            return float(np.maximum(1 - paired(before, after).mean(), 0))
        return float(np.mean(((after - before) ** 2).sum(1) / np.maximum(2 * (before**2).sum(1), 1e-300)))

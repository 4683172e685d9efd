"""Seeded problems with endless data: a small trained network, and the source of its samples."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import onnx

KINDS = ("classifier", "regressor", "embedder")
LATENT, TRAINING_SAMPLES = 24, 6000


class Problem:
    """Inputs are a noisy image of a hidden vector. The head is fitted to that by ridge regression."""

    def __init__(self, kind: str, seed: int) -> None:
        self.kind, self._rng = kind, np.random.default_rng([KINDS.index(kind), seed])
        rng = self._rng
        width, hidden = int(rng.choice([64, 256, 512])), int(rng.choice([256, 512, 768]))
        self._is_heavy_tailed = bool(rng.integers(2))
        self._mixing = rng.standard_normal((LATENT, width)) * rng.lognormal(0, rng.uniform(0.2, 1.2), width)
        self._centres = rng.standard_normal((int(rng.choice([2, 5, 20])), LATENT)) * rng.uniform(0.4, 0.9)
        self._projection = rng.standard_normal((LATENT, 1 if kind == "regressor" else 128))
        widths = [width, *[hidden] * int(rng.integers(1, 4))]
        latent, classes = self._hidden(TRAINING_SAMPLES)
        features, self._weights = self._inputs(latent), []
        for shape in itertools.pairwise(widths):
            weight = rng.standard_t(rng.uniform(3, 10), shape)
            self._weights.append(weight / (features @ weight).std())
            features = np.maximum(features @ self._weights[-1], 0)
        targets = (
            8 * np.eye(len(self._centres))[classes] - 4 if kind == "classifier" else self._values(latent)
        )
        gram = features.T @ features + 0.01 * len(features) * np.eye(hidden)
        self._weights.append(np.linalg.solve(gram, features.T @ targets))

    def _hidden(self, count: int) -> tuple[Any, Any]:
        classes = self._rng.integers(len(self._centres), size=count)
        return self._centres[classes] + self._rng.standard_normal((count, LATENT)), classes

    def _inputs(self, latent: Any) -> Any:
        shape = len(latent), self._mixing.shape[1]
        noise = self._rng.standard_t(3, shape) if self._is_heavy_tailed else self._rng.standard_normal(shape)
        return (latent @ self._mixing + noise).astype(np.float32)

    def _values(self, latent: Any) -> Any:
        return latent @ self._projection

    def draw(self, count: int) -> dict[str, Any]:
        """New samples with their labels. An embedder's come in pairs, with a rating of their likeness."""
        latent, labels = self._hidden(count)
        if self.kind == "regressor":
            labels = self._values(latent)[:, 0] + self._rng.standard_normal(count)
        elif self.kind == "embedder":
            likeness = self._rng.random((count // 2, 1))
            latent[1::2] = likeness * latent[::2] + np.sqrt(1 - likeness**2) * latent[1::2]
            labels = np.repeat(likeness[:, 0], 2)
        return {"x": self._inputs(latent), "labels": labels}

    def save(self, path: Path) -> Path:
        """The output's name says nothing of its kind."""
        last, ends = len(self._weights) - 1, (self._weights[0].shape[0], self._weights[-1].shape[1])
        layers = "".join(f"m{n} = MatMul(x{n or ''}, w{n}) x{n + 1} = Relu(m{n}) " for n in range(last))
        model = onnx.parser.parse_model(
            f'<ir_version: 8, opset_import: ["": 17]> net (float[N, {ends[0]}] x) => (float[N, {ends[1]}] y) '
            f"{{ {layers} y = MatMul(x{last}, w{last}) }}"
        )
        model.graph.initializer.extend(
            onnx.numpy_helper.from_array(weight.astype(np.float32), f"w{n}")
            for n, weight in enumerate(self._weights)
        )
        onnx.save(model, path)
        return path

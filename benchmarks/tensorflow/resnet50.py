"""A Keras ResNet-50 with timm's weights, on the data of the ONNX workload."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import keras
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

import lpcore
from benchmarks.suite import Figures
from benchmarks.tensorflow.plain import runner
from benchmarks.timing import FLOAT, speeds
from benchmarks.workloads import WORKLOADS

WORKLOAD = WORKLOADS["resnet50"]


def build() -> Any:
    weights, layers = load_file(hf_hub_download(WORKLOAD.spec.repository, "model.safetensors")), keras.layers

    def loaded(layer: Any, x: Any, arrays: list[Any]) -> Any:
        y = layer(x)
        layer.set_weights(arrays)
        return y

    def convolved(x: Any, convolution: str, norm: str, stride: int = 1) -> Any:
        kernel = weights[f"{convolution}.weight"].transpose(2, 3, 1, 0)
        size, padding = kernel.shape[0], "same" if stride == 1 else "valid"
        if stride > 1 and size > 1:  # PyTorch pads both sides alike, and "same" does not
            x = layers.ZeroPadding2D(size // 2)(x)
        layer = layers.Conv2D(kernel.shape[3], size, stride, padding, use_bias=False, name=convolution)
        statistics = [weights[f"{norm}.{part}"] for part in ("weight", "bias", "running_mean", "running_var")]
        return loaded(layers.BatchNormalization(epsilon=1e-5), loaded(layer, x, [kernel]), statistics)

    image = keras.Input((224, 224, 3), name="image")
    x = layers.ReLU()(convolved(image, "conv1", "bn1", 2))
    x = layers.MaxPool2D(3, 2)(layers.ZeroPadding2D(1)(x))
    for stage, depth in enumerate((3, 4, 6, 3), 1):
        for block in range(depth):
            at, stride = f"layer{stage}.{block}", 2 if stage > 1 and not block else 1
            y = layers.ReLU()(convolved(x, f"{at}.conv1", f"{at}.bn1"))
            y = layers.ReLU()(convolved(y, f"{at}.conv2", f"{at}.bn2", stride))
            y = convolved(y, f"{at}.conv3", f"{at}.bn3")
            x = x if block else convolved(x, f"{at}.downsample.0", f"{at}.downsample.1", stride)
            x = layers.ReLU()(layers.Add()([y, x]))
    pooled, head = layers.GlobalAveragePooling2D()(x), [weights["fc.weight"].T, weights["fc.bias"]]
    return keras.Model(image, loaded(layers.Dense(1000, name="logits"), pooled, head))


def _singles(split: str) -> list[tuple[Any, Any]]:
    images, labels = WORKLOAD.images(split)
    pairs = zip(images.transpose(0, 2, 3, 1), labels, strict=True)
    return [(np.ascontiguousarray(image[None]), label[None]) for image, label in pairs]


def run(approach: str, work: Path) -> Figures:
    model, data, calib = build(), _singles("eval"), _singles("calib")
    result = lpcore.tune(
        model, data=data, calib=calib, approach=approach, objective="size", threads=1, out=work / "out"
    )
    print(result, flush=True)
    details = result.details
    paths = {
        FLOAT: lpcore.convert(model, out=work / "float.tflite", overwrite=True).path,
        "lpcore": result.folder / (details["model"] or details["closest"]),
    }
    timed = speeds({name: runner(path) for name, path in paths.items()}, [image for image, _ in data])
    timed[FLOAT]["metric"] = details["baseline"]["metric"]
    timed["lpcore"] |= {"metric": details["best"]["metric"], "status": result.status}
    return {name: timed[name] | {"size_bytes": path.stat().st_size} for name, path in paths.items()}

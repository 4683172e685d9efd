"""Gluon's and GluonCV's architectures. The user's weights are a file from `save_parameters`."""

from __future__ import annotations

from typing import Any

import lpcore_mxnet  # noqa: F401  (before MXNet, which cannot be imported without it)

# isort: split
import mxnet as mx

from benchmarks.models import MODELS
from benchmarks.mxnet import pretrained
from examples.zoo.entries import FOLDER
from examples.zoo.loaders.seeding import Seeder, picture

DATA = mx.sym.var("data")


def _weighted(block: Any, weights: str | None, side: int) -> Any:
    if weights:
        block.load_parameters(weights)
        return block
    block.initialize(force_reinit=True)
    # A norm that was written as a symbol has no initializer, and would get random, even negative, variances.
    block.collect_params(".*_(gamma|var)$").initialize(mx.init.One(), force_reinit=True)
    block.collect_params(".*_(beta|mean)$").initialize(mx.init.Zero(), force_reinit=True)
    seeder, image = Seeder(), mx.nd.array(picture(side).transpose(0, 3, 1, 2))
    block(image)  # gives the weights their shapes
    parameters, outputs = block.collect_params(), block(DATA)

    def seed(weight: Any, so_far: Any) -> None:
        # A weight that has run is in oneDNN's layout, which only MXNet's own arrays can be copied into.
        seeder.fill(weight.shape, lambda w: weight.set_data(mx.nd.array(w)), lambda: so_far(image).asnumpy())

    for node in mx.sym.Group(list(outputs)).get_internals():
        names = [] if (children := node.get_children()) is None else [child.name for child in children]
        if len(names) > 1 and names[1].endswith("_weight"):
            seed(parameters[names[1]], mx.gluon.SymbolBlock(node, DATA, parameters))
    return block


def classifier(weights: str | None, architecture: str, side: int = 224) -> Any:
    return _weighted(mx.gluon.model_zoo.vision.get_model(architecture), weights, side)


def timm_resnet18(weights: str | None) -> Any:
    if weights:
        return classifier(weights, "resnet18_v1")
    pretrained.export(MODELS["resnet18"], FOLDER / "resnet18")
    return FOLDER / "resnet18-symbol.json"


def ssd(weights: str | None) -> Any:
    """GluonCV's detector, up to the scores and boxes of its anchors: the metric suppresses overlaps."""
    from gluoncv.model_zoo import get_model

    detector = get_model("ssd_512_resnet50_v1_coco", pretrained_base=False)
    _weighted(detector, weights, side=512)
    decoded = []  # the softmax of the classes, and the boxes
    detector.cls_decoder.register_forward_pre_hook(lambda _, inputs: decoded.append(inputs[0]))
    detector.bbox_decoder.register_forward_hook(lambda _, __, boxes: decoded.append(boxes))
    detector(DATA)
    return mx.gluon.SymbolBlock(decoded, DATA, detector.collect_params())

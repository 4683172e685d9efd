"""Small models, and a short way from one to its quantized form."""

import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import lpcore
from lpcore.quantization import QuantizationOptions
from lpcore_tf import Options, flatbuffer
from lpcore_tf.adaptor import TensorFlowAdaptor
from lpcore_tf.export import tflite
from lpcore_tf.sources import keras_models

RUNTIME = lpcore.Runtime(threads=1)
IMAGE = (2, 12, 12, 3)
layers = keras.layers


def normal(*shape, seed=0, scale=1.0):
    return (np.random.default_rng([seed, *shape]).standard_normal(shape) * scale).astype(np.float32)


def feeds(*shape, count=12, name="x"):
    return [{name: normal(*shape, seed=1000 + number)} for number in range(count)]


class Flat:
    unit, higher_is_better, resource = "ms", False, "seconds"

    def measure(self, candidate):
        return lpcore.Estimate.exact(1.0)


class InProcess:
    """A plugin object keeps a run in this process, which spares each test a worker's start."""

    @lpcore.hookimpl
    def lpcore_objectives(self):
        return [lpcore.Descriptor("flat", "The same for every model.", Flat)]


def convnet():
    """A stem, a residual block, two concatenated branches and a classifier."""
    keras.utils.set_random_seed(0)
    x = keras.Input(IMAGE[1:], name="x")
    uneven = keras.initializers.Constant(np.geomspace(0.05, 3, 16))
    a = layers.BatchNormalization(gamma_initializer=uneven)(
        layers.Conv2D(16, 3, padding="same", name="stem")(x)
    )
    a = layers.MaxPool2D()(layers.ReLU()(a))
    b = layers.Conv2D(16, 3, padding="same", activation="relu", bias_initializer="normal", name="first")(a)
    b = layers.DepthwiseConv2D(3, padding="same", name="second")(b)
    b = layers.ReLU()(layers.Add(name="residual")([a, b]))
    left, right = (
        layers.Conv2D(32, 3, name="left")(b),
        layers.Conv2D(32, 3, activation="sigmoid", name="right")(b),
    )
    c = layers.AveragePooling2D(4, name="pool")(layers.Concatenate(name="join")([left, right]))
    return keras.Model(x, layers.Dense(10, activation="softmax", name="head")(layers.Flatten()(c)))


def load(source, **options):
    return TensorFlowAdaptor(Options(**options)).load(source, RUNTIME)


def function(body, *shape):
    return tf.function(body, input_signature=[tf.TensorSpec(shape, name="x")], autograph=False)


def error(expected, found):
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


def only(outputs):
    (array,) = outputs.values()
    return array


def nodes(model, kind=None):
    graphs = flatbuffer.read(model.content).graphs
    return [node for graph in graphs for node in graph.nodes if kind in (None, node.kind)]


def builtin(model, feed):
    """The outputs of LiteRT's own kernels, without XNNPACK."""
    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    opened = Interpreter(model_content=model.content, experimental_op_resolver_type=resolver)
    return opened.get_signature_runner()(**feed)


def xnnpack_takes_all(model):
    """In one piece, which has the model's own inputs and outputs."""
    opened = model.native
    pieces = [op for op in opened._get_ops_details() if op["op_name"] == "DELEGATE"]
    ends = {"inputs": opened.get_input_details(), "outputs": opened.get_output_details()}
    return len(pieces) == 1 and all(end["index"] in pieces[0][side] for side in ends for end in ends[side])


class Quantizer:
    """A space that is open on a model, whose recipes can be built directly."""

    def __init__(self, source, data, folder, *, approach="auto", target="portable", sites=(), **options):
        self._folder, self.data = folder, data
        self.original = load(source)
        if self.original.routes(None):
            self.original = load(self.original.save(self._new_folder()))
        batches = [lpcore.Batch(feed) for feed in data]
        request = lpcore.SpaceRequest(
            kind="quantization",
            options=QuantizationOptions(**options),
            work=self._new_folder(),
            calibration=batches,
            samples=batches[:2],
            resources=frozenset({"seconds", "bytes"}),
            approach=approach,
            target=target,
            overrides=sites,
            threads=1,
            seed=0,
            progress=lambda *_: None,
        )
        self.space = TensorFlowAdaptor(Options()).open_space(self.original, request)
        self.sites = {site.name: site for site in self.space.layout.sites}

    def _new_folder(self):
        return Path(tempfile.mkdtemp(dir=self._folder))

    def recipe(self, option, but=(), **knobs):
        choices = {n: option for n, site in self.sites.items() if option in site.options and n not in but}
        assert choices, f"no site can be {option}"
        return self.space.layout.complete(lpcore.Recipe(choices, knobs))

    def build(self, option, but=(), **knobs):
        return load(self.space.build(self.recipe(option, but, **knobs), self._new_folder()))

    def error(self, model):
        """Of the worst output, over all the data."""
        runs = [[each.run(feed) for feed in self.data] for each in (self.original, model)]
        return max(
            error(*(np.stack([outputs[spec.name] for outputs in run]) for run in runs))
            for spec in model.outputs
        )


def save_keras(model, path):
    """Writes a float .tflite file with the model's input and output names."""
    return tflite.save(keras_models.from_model(model), path)

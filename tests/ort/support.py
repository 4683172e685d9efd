"""Small ONNX models, and a short way from one to its quantized form."""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

import lpcore
from lpcore.quantization import QuantizationOptions
from lpcore_ort import Options
from lpcore_ort.adaptor import OrtAdaptor

RUNTIME = lpcore.Runtime(threads=1)


def normal(*shape, seed=0, scale=1.0):
    return (np.random.default_rng([seed, *shape]).standard_normal(shape) * scale).astype(np.float32)


def model(text, opset=17, **weights):
    """A graph in ONNX's text form, with its weights by keyword."""
    proto = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> net {text}')
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(w), n) for n, w in weights.items())
    return proto


def feeds(*shape, count=16, seed=1, dtype=np.float32):
    return [{"x": normal(*shape, seed=1000 * seed + number).astype(dtype)} for number in range(count)]


def convnet(seed=0):
    """A stem, a residual block, two concatenated branches and a classifier."""
    return model(
        """(float[N, 3, 16, 16] x) => (float[N, 10] y) {
            [stem] a0 = Conv<pads = [1, 1, 1, 1]>(x, w0)
            a1 = BatchNormalization(a0, gamma, beta, mean, variance)
            a2 = Relu(a1)
            a3 = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(a2)
            [first] b0 = Conv<pads = [1, 1, 1, 1]>(a3, w1, b1)
            b2 = Relu(b0)
            [second] b3 = Conv<pads = [1, 1, 1, 1], group = 16>(b2, w2, b1)
            [residual] b4 = Add(b3, a3)
            b5 = Relu(b4)
            [left] c0 = Conv(b5, w3)
            [leaky] c1 = LeakyRelu(c0)
            [right] c2 = Conv(b5, w4)
            [gate] c3 = Sigmoid(c2)
            [swish] c4 = Mul(c2, c3)
            [join] c5 = Concat<axis = 1>(c1, c4)
            [average] c6 = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(c5)
            [pool] c7 = GlobalAveragePool(c6)
            c8 = Flatten(c7)
            [head] y = Gemm<transB = 1>(c8, w5, b5_)
        }""",
        w0=normal(16, 3, 3, 3, seed=seed, scale=0.3),
        gamma=np.geomspace(0.2, 3, 16, dtype=np.float32),
        beta=normal(16, scale=0.1),
        mean=normal(16, seed=1, scale=0.1),
        variance=np.ones(16, np.float32),
        w1=normal(16, 16, 3, 3, seed=seed, scale=0.05),
        b1=normal(16, seed=2, scale=0.1),
        w2=normal(16, 1, 3, 3, seed=seed, scale=0.3),
        w3=normal(8, 16, 1, 1, seed=seed, scale=0.2),
        w4=normal(8, 16, 1, 1, seed=seed + 1, scale=0.2),
        w5=normal(10, 16, seed=seed),
        b5_=normal(10),
    )


def mlp(seed=0, width=128):
    return model(
        """(float[N, 64] x) => (float[N, 10] y) {
            [hidden] a = MatMul(x, w0)
            b = Add(a, b0)
            c = Relu(b)
            [head] y = Gemm(c, w1, b1)
        }""",
        w0=normal(64, width, seed=seed, scale=0.1),
        b0=normal(width, scale=0.1),
        w1=normal(width, 10, seed=seed, scale=0.1),
        b1=normal(10, scale=0.1),
    )


def run(source, feed):
    """In plain ONNX Runtime, under its default options."""
    content = str(source) if isinstance(source, Path) else source.SerializeToString()
    return ort.InferenceSession(content).run(None, feed)


def error(found, expected):
    return float(np.linalg.norm(found.astype(float) - expected) / np.linalg.norm(expected.astype(float)))


def kernels(path):
    """The operators that the runtime ends up running."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path.parent.with_suffix(".optimized.onnx"))
    ort.InferenceSession(str(path), options)
    return Counter(node.op_type for node in onnx.load(options.optimized_model_filepath).graph.node)


class Opened:
    def __init__(
        self,
        folder,
        source,
        data,
        approach="static",
        *,
        target="portable",
        sites=(),
        threads=2,
        backend=None,
        **options,
    ):
        self.source, self.data, self._folder = source, data, folder
        adaptor, batches = OrtAdaptor(backend or Options()), [lpcore.Batch(feed) for feed in data]
        request = lpcore.SpaceRequest(
            kind="quantization",
            options=QuantizationOptions(**options),
            work=Path(tempfile.mkdtemp(dir=folder)),
            calibration=batches,
            samples=batches[:2],
            resources=frozenset({"seconds"}),
            approach=approach,
            target=target,
            overrides=sites,
            threads=threads,
            seed=0,
            progress=lambda *_: None,
        )
        path = (
            source
            if isinstance(source, Path)
            else adaptor.load(source, RUNTIME).save(request.work / "source")
        )
        self.space = adaptor.open_space(adaptor.load(path, RUNTIME), request)
        self.layout = self.space.layout

    def recipe(self, choices=None, **knobs):
        return self.layout.complete(self.layout.presets[0].with_choices(choices or {}).with_knobs(knobs))

    def folder(self):
        return Path(tempfile.mkdtemp(dir=self._folder))

    def build(self, choices=None, **knobs):
        path = self.space.build(self.recipe(choices, **knobs), self.folder())
        onnx.checker.check_model(str(path))
        return path

    def error(self, path=None, feed=None):
        """Of the worst output."""
        feed = feed or self.data[0]
        pairs = zip(run(path or self.build(), feed), run(self.source, feed), strict=True)
        return max(error(found, expected) for found, expected in pairs)

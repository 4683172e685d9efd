""".tflite files as MediaPipe ships them: with packed weights, metadata, zipped labels and a custom operator."""

import io
import zipfile

import flatbuffers
import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf
from attrs import evolve

import lpcore
from lpcore import InputError
from lpcore_tf import flatbuffer
from lpcore_tf.flatbuffer import Graph, Node, Program, Tensor
from tests.tensorflow.support import (
    InProcess,
    Quantizer,
    feeds,
    function,
    layers,
    load,
    nodes,
    normal,
    xnnpack_takes_all,
)

SHAPE = (1, 6, 6, 8)
FILES = {"labels.txt": b"cat\ndog\n", "anchors.bin": bytes(range(256))}


def converted(path, *, sparse=False):
    keras.utils.set_random_seed(0)
    x = keras.Input(batch_shape=SHAPE, name="x")
    uneven = normal(1, 1, 8, 64) * np.geomspace(0.02, 1, 64, dtype=np.float32)
    y = layers.Conv2D(
        64, 1, activation="relu", kernel_initializer=keras.initializers.Constant(uneven), name="a"
    )(x)
    y = layers.Conv2D(64, 1, activation="relu", bias_initializer="normal", name="b")(y)
    model = keras.Model(x, layers.Conv2D(8, 1, bias_initializer="normal", name="c")(y))
    converter = tf.lite.TFLiteConverter.from_concrete_functions(
        [function(lambda x: model(x), *SHAPE).get_concrete_function()]
    )
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.target_spec.supported_types = [tf.float16]
    if sparse:
        kernel = model.get_layer("b").kernel
        kernel.assign(kernel * (normal(1, 1, 64, 64) > 1.3))
        converter.optimizations.append(tf.lite.Optimize.EXPERIMENTAL_SPARSITY)
    path.write_bytes(converter.convert())
    return path


@pytest.fixture(scope="module")
def half_file(tmp_path_factory):
    return converted(tmp_path_factory.mktemp("half") / "model.tflite")


def stored_weights(model):
    """The type of each stored kernel."""
    held = (tensor for node in nodes(model) for tensor in node.inputs if tensor and tensor.data is not None)
    return [tensor.dtype for tensor in held if len(tensor.shape) == 4]


@pytest.mark.parametrize("option", ["weight-only", "dynamic", "static"])
def test_a_site_left_in_float_keeps_its_16_bits(option, half_file, tmp_path):
    quantizer = Quantizer(half_file, feeds(*SHAPE), tmp_path)
    assert all("float16" not in site.options for site in quantizer.sites.values())
    first, _, last = quantizer.sites
    model = quantizer.build(option, but=[first, last])
    assert stored_weights(model) == ["float16", "int8", "float16"]
    assert len(model.content) < half_file.stat().st_size - 2500
    assert xnnpack_takes_all(model)
    assert 0 < quantizer.error(model) < 0.03


@pytest.mark.parametrize("sparse", [False, True])
def test_a_file_with_every_site_in_float_is_the_same_model_and_no_larger(sparse, tmp_path):
    path = converted(tmp_path / "source.tflite", sparse=sparse)
    quantizer = Quantizer(path, feeds(*SHAPE), tmp_path, approach="weight-only")
    assert len(nodes(quantizer.original, "DENSIFY")) == sparse
    model = load(quantizer.space.build(quantizer.space.layout.mildest, tmp_path))
    assert len(model.content) <= path.stat().st_size
    assert quantizer.error(model) < 1e-6
    rounded = quantizer.build("weight-only")
    assert stored_weights(rounded) == [
        "int8",
        "float16" if sparse else "int8",
        "int8",
    ]  # sparse is smaller still
    assert quantizer.error(rounded) < 0.02


def with_labels(source, path):
    path.write_bytes(source.read_bytes())
    with zipfile.ZipFile(path, "a") as archive:
        for name, content in FILES.items():
            archive.writestr(name, content)
    return path


def test_gains_count_against_the_file_as_shipped_and_its_labels_arrive(half_file, tmp_path):
    path = with_labels(half_file, tmp_path / "source.tflite")
    settings = {"metric": "fidelity", "objective": "size", "threads": 1, "plugins": [InProcess()]}
    result = lpcore.tune(path, data=feeds(*SHAPE, count=40), out=tmp_path / "out", **settings)
    assert result.status == "met"
    assert result.details["baseline"]["size_bytes"] == path.stat().st_size > result.path.stat().st_size
    content = result.path.read_bytes()
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == FILES
        # MediaPipe reads an entry in place, by an offset from the start of the whole file.
        assert {entry.compress_type for entry in archive.infolist()} == {zipfile.ZIP_STORED}
    directory = int.from_bytes(content[-6:-2], "little")
    assert content[directory : directory + 4] == b"PK\1\2"


def test_labels_reach_an_onnx_file_as_metadata(half_file, tmp_path):
    done = lpcore.convert(with_labels(half_file, tmp_path / "source.tflite"), out=tmp_path / "model.onnx")
    found = {entry.key: entry.value for entry in onnx.load(done.path).metadata_props}
    assert found["labels.txt"] == "cat\ndog\n"
    assert found["anchors.bin"].startswith("data:application/octet-stream;base64,AAECAwQF")


def test_damaged_labels_are_refused(half_file, tmp_path):
    path = with_labels(half_file, tmp_path / "source.tflite")
    path.write_bytes(path.read_bytes().replace(b"cat\ndog", b"cow\ndog"))
    with pytest.raises(InputError, match=r"zipped onto the model cannot be read.*labels.txt"):
        Quantizer(path, feeds(*SHAPE), tmp_path)


def description(low, high):
    """TFLITE_METADATA that states the bounds of one input."""
    builder = flatbuffers.Builder()

    def table(fields):
        builder.StartObject(max(fields) + 1)
        for place, offset in fields.items():
            builder.PrependUOffsetTRelativeSlot(place, offset, 0)
        return builder.EndObject()

    def listed(offset):
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    stats = table({n: builder.CreateNumpyVector(np.float32([bound])) for n, bound in enumerate((high, low))})
    builder.Finish(table({3: listed(table({2: listed(table({5: stats}))}))}), b"M001")
    return np.frombuffer(bytes(builder.Output()), np.uint8)


@pytest.mark.parametrize("target", ["portable", "integer-only"])
def test_metadata_stays_true(target, half_file, tmp_path):
    metadata = {
        b"TFLITE_METADATA": description(-1, 2),
        b"author": np.frombuffer(b"me", np.uint8),
        b"OfflineMemoryAllocation": np.zeros(12, np.uint8),
    }
    program = evolve(flatbuffer.read(half_file.read_bytes()), metadata=metadata, description=b"A net")
    (path := tmp_path / "source.tflite").write_bytes(flatbuffer.write(program))
    model = Quantizer(path, feeds(*SHAPE), tmp_path, target=target).build("static")
    scale, zero_point = model.native.get_input_details()[0]["quantization"]
    assert bool(scale) == (target == "integer-only")
    bounds = [round(bound / scale) + zero_point if scale else bound for bound in (-1, 2)]
    found = flatbuffer.read(model.content)
    assert found.description == b"A net"
    assert {name: data.tobytes() for name, data in found.metadata.items()} == {
        b"TFLITE_METADATA": description(*bounds).tobytes(),
        b"author": b"me",
    }


@pytest.mark.parametrize(("kernel", "padding", "size"), [(2, 1, 12), (3, 1, 12), (3, 2, 13)])
def test_mediapipes_transposed_convolution_becomes_litert_s_own(kernel, padding, size, tmp_path):
    x, y = Tensor("x", "float32", SHAPE), Tensor("y", "float32", (1, size, size, 3))
    constants = Tensor.constant("w", normal(3, kernel, kernel, 8)), Tensor.constant("b", normal(3))
    options = flatbuffer.schema.OperatorT(customOptions=np.int32([padding, 2, 2]).view(np.uint8))
    node = Node("CUSTOM", (x, *constants), (y,), custom_code=b"Convolution2DTransposeBias", rest=options)
    (path := tmp_path / "source.tflite").write_bytes(flatbuffer.write(Program((Graph((node,), (x,), (y,)),))))
    quantizer = Quantizer(path, feeds(*SHAPE), tmp_path, target="integer-only")
    model = quantizer.build("static")
    assert [node.kind for node in nodes(model)] == ["TRANSPOSE_CONV"]
    assert quantizer.error(model) < 0.03


def test_the_selfie_segmenter_shrinks_and_stays_on_xnnpack(assets, tmp_path):
    path = assets / "data/models/selfie/selfie_segmentation.tflite"
    data = [{"input_1": np.random.default_rng(0).random((1, 256, 256, 3), np.float32)}]
    model = Quantizer(path, data, tmp_path, approach="weight-only").build("weight-only")
    assert len(model.content) < 0.65 * path.stat().st_size
    assert xnnpack_takes_all(model)
    assert zipfile.ZipFile(model.files[0]).read("labels.txt") == b"selfie\n"

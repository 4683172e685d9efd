"""iLiT's and OLive's files and scripts, on TensorFlow."""

import json

import keras
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from lpcore_compat import ilit
from lpcore_compat.data.transforms import pipeline
from lpcore_compat.olive import cli
from tests.compat import support


@pytest.fixture(autouse=True)
def _apart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def small_graph():
    weights = [np.random.default_rng(0).normal(size=s).astype("f") for s in ((3, 3, 3, 32), (3, 3, 32, 32))]
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, (None, 8, 8, 3), "input")
        for number, kernel in enumerate(weights):
            with tf.name_scope(f"v0/cg/conv{number}/conv2d"):
                x = tf.nn.conv2d(x, kernel, 1, "VALID")
        tf.reduce_mean(x, (1, 2), name="predict")
    return graph.as_graph_def()


def test_a_public_file_with_other_paths_tunes_a_model(assets, tmp_path):
    """The pretrained ResNet-8, behind a pooling that gives it the file's input of 224 pixels."""
    resnet = keras.saving.load_model(
        assets / "data/models/resnet8_cifar10/pretrainedResnet.h5", compile=False
    )
    function = tf.function(lambda x: tf.identity(resnet(tf.nn.avg_pool2d(x, 7, 7, "VALID")), "predict"))
    concrete = function.get_concrete_function(tf.TensorSpec((None, 224, 224, 3), name="input"))
    graph = convert_variables_to_constants_v2(concrete).graph.as_graph_def()
    with np.load(assets / "data/cifar10/test1500.npz") as cifar:
        images, labels = cifar["images"][::23], cifar["labels"][::23]
    (tmp_path / "records").mkdir()
    with tf.io.TFRecordWriter("records/validation-00000-of-00001") as writer:
        for image, label in zip(images, labels, strict=True):
            features = (example := tf.train.Example()).features.feature
            features["image/encoded"].bytes_list.value.append(support.encoded(support.framed(image), "BMP"))
            features["image/class/label"].int64_list.value.append(label)
            features["image/object/bbox/xmin"].float_list.value.append(0.5)
            writer.write(example.SerializeToString())
    sample = assets / "configs/ilit-1.0/tensorflow-image_recognition-resnet50_v1.yaml"
    quantizer = ilit.Quantization(
        support.with_paths(sample, tmp_path, calibration="records", evaluation="records")
    )
    assert quantizer(graph).get_input_details()[0]["shape"][1:].tolist() == [224, 224, 3]
    details = quantizer.result.details
    assert details["objective"] == "size"
    whole = np.mean(np.argmax(resnet(images.astype("f")), 1) == labels)  # with those that calibrate
    assert details["baseline"]["metric"] == pytest.approx(whole, abs=0.05)
    assert whole > 0.6
    assert details["best"]["metric"] >= 0.99 * details["baseline"]["metric"]
    assert details["coverage"]["integer_operators"]


def test_an_eval_func_gets_an_interpreter_and_constraints_name_operations(tmp_path):
    text = """framework: {name: tensorflow, inputs: input, outputs: predict}
tuning: {objective: modelsize, ops: {v0/cg/conv0/conv2d/Conv2D: {activation: {dtype: [fp32]}}}}"""
    images, seen = np.random.default_rng(0).random((16, 8, 8, 3), "f"), []

    def eval_func(model):
        (scores,) = model.get_signature_runner()(input=images).values()
        seen.append(scores)
        return 1 - np.sum((scores - seen[0]) ** 2) / np.sum(seen[0] ** 2)

    tuner = ilit.Tuner(support.written(tmp_path, text))
    loader = tf.data.Dataset.from_tensor_slices((images, np.zeros(16))).batch(16)
    assert 0.99 <= eval_func(tuner.tune(small_graph(), loader, eval_func=eval_func)) < 1
    choices = json.loads((tuner.result.folder / "recipe.json").read_text())["stages"][-1]["choices"]
    assert (choices.get("cg/conv0/conv2d", "float"), choices["cg/conv1/conv2d"]) == ("float", "static")


@pytest.mark.parametrize("shape", [(37, 50), (90, 61)])
def test_the_imagenet_transforms_give_what_tensorflow_does(shape):
    image, mean = support.noise(*shape), [1.0, 2.0, 3.0]
    arguments = {"height": 40, "width": 44, "mean_value": mean, "scale": 0.5}

    def ours(name, **more):
        return pipeline([{name: arguments | more}], "tensorflow", 0)(image, 0)

    central = tf.image.central_crop(tf.image.convert_image_dtype(image, tf.float32), 0.875)
    expected = ((tf.image.resize(central, (40, 44)) - 0.5) * 2 - mean) * 0.5
    np.testing.assert_allclose(ours("BilinearImagenet"), expected, atol=1e-4)
    resized = tf.image.resize(image, np.rint(np.array(shape) * 48 / min(shape)).astype(int))
    expected = (tf.image.resize_with_crop_or_pad(resized, 40, 44) - mean) * 0.5
    np.testing.assert_allclose(ours("ResizeCropImagenet", resize_side=48), expected, atol=1e-2)


def test_olive_converts_a_frozen_graph_and_keeps_its_tensor_names(tmp_path):
    (tmp_path / "net.graphdef").write_bytes(small_graph().SerializeToString())
    np.savez("sample.npz", **(sample := {"input:0": np.ones((2, 8, 8, 3), "f")}))
    keys = {"input_names": ["input:0"], "output_names": ["predict:0"], "sample_input_data_path": "sample.npz"}
    support.written(tmp_path, keys | {"model_path": "net.graphdef"}, "config.json")
    assert cli.run(["convert", "--conversion_config", "config.json", "--model_framework", "tensorflow"]) == 0
    assert onnxruntime.InferenceSession("res.onnx").run(["predict:0"], sample)[0].shape == (2, 32)

"""What models and data files can make a job do."""

import io
import json
import socket
import subprocess
import sys

import pytest

from lpcore import InputError
from tests.server.support import QUICK, answer, onnx, perceptron, picture, zipped

landlock = pytest.importorskip("lpcore_server.guards.landlock")
models = pytest.importorskip("lpcore_server.guards.models")
helper = onnx.helper


def external(location, key="location"):
    tensor = onnx.TensorProto(name="t", data_type=onnx.TensorProto.FLOAT, dims=[1], data_location="EXTERNAL")
    tensor.external_data.add(key=key, value=location)
    return tensor


def holding(tensor):
    return helper.make_node("Constant", [], ["c"], value=tensor)


PLACES = {
    "initializer": lambda model, t: model.graph.initializer.append(t),
    "attribute": lambda model, t: model.graph.node.append(holding(t)),
    "list": lambda model, t: model.graph.node.append(helper.make_node("Any", [], ["c"], values=[t])),
    "sparse": lambda model, t: model.graph.sparse_initializer.add(indices=t),
    "function": lambda model, t: model.functions.add(node=[holding(t)]),
    "default": lambda model, t: model.functions.add(attribute_proto=[helper.make_attribute("a", t)]),
    "subgraph": lambda model, t: model.graph.node.append(
        helper.make_node("If", ["x"], ["c"], then_branch=helper.make_graph([holding(t)], "g", [], []))
    ),
}


def stage(folder, name, content):
    (folder / "upload").mkdir(exist_ok=True)
    (folder / "upload" / name).write_bytes(content)
    return models.stage(folder / "upload" / name, folder / "staged", "mark", 10**6)


@pytest.mark.parametrize("place", PLACES)
def test_external_data_stays_beside_its_model(tmp_path, place):
    (tmp_path / "secret").write_bytes(b"1234")
    for tensor, message in (
        (external("../secret"), "leads outside"),
        (external(str(tmp_path / "secret")), "leads outside"),
        (external("*/_ORT_MEM_ADDR_/*"), "unusual"),
        (external(str(tmp_path), "basepath"), "unusual"),
        (external("absent"), "in one zip file"),
    ):
        PLACES[place](model := perceptron(2), tensor)
        with pytest.raises(InputError, match=message):
            stage(tmp_path, "net.onnx", model.SerializeToString())


def test_a_refused_model_fails_its_job(server, data):
    PLACES["subgraph"](model := perceptron(), external("../../lpcore-server.sqlite"))
    job = server.run(server.upload("net.onnx", model.SerializeToString()), QUICK | data)
    assert "The external data of net.onnx is refused" in job["error"]


def test_no_upload_becomes_a_models_runtime_settings(server, tmp_path):
    stored = answer(server.send("a.zip", zipped({"net.onnx": "x", "Net.Runtime.json/.": "{}"})), 201)
    assert stored["left_out"] == ["Net.Runtime.json/."]
    assert [path.name for path in (server.workspace / stored["reference"]).iterdir()] == ["net.onnx"]

    (tmp_path / "upload").mkdir()
    for name in ("net.runtime.json", "net.onnx.meta", "net.tokenizer.json"):
        (tmp_path / "upload" / name).write_text("{}")
    PLACES["initializer"](model := perceptron(2), external("net.runtime.json"))
    copy = stage(tmp_path, "net.onnx", model.SerializeToString())
    assert list(copy.parent.glob(f"{copy.stem}*")) == [copy]
    assert {path.name for path in copy.parent.iterdir()} == {copy.name, "net.runtime.json", "tokenizer.json"}


def keras_file(layer, weights=b"x"):
    config = {"module": "keras", "class_name": "Sequential", "config": {"layers": [layer]}}
    return zipped({"metadata.json": "{}", "config.json": json.dumps(config), "model.weights.h5": weights})


@pytest.mark.parametrize(
    ("module", "name", "config"),
    [
        ("keras.layers", "Lambda", {}),
        ("keras", "layers.Lambda", {}),
        ("keras.layers", "TFSMLayer", {"filepath": "elsewhere"}),
        ("keras.layers", "StringLookup", {"vocabulary": "elsewhere"}),
        ("keras.layers", "TorchModuleWrapper", {}),
        ("subprocess", "Popen", {}),
        ("keras.utils", "function", "get_file"),
        ("builtins", "function", "eval"),
        (None, "__lambda__", {}),
    ],
)
def test_a_keras_upload_holds_only_plain_layers(tmp_path, module, name, config):
    with pytest.raises(InputError, match="can run code or read files"):
        stage(tmp_path, "net.keras", keras_file({"module": module, "class_name": name, "config": config}))


def test_keras_weights_point_to_no_other_file(tmp_path):
    h5py = pytest.importorskip("h5py")

    def staged(fill):
        with h5py.File(file := io.BytesIO(), "w") as weights:
            fill(weights.create_group("layers"))
        dense = {"module": "keras.layers", "class_name": "Dense", "config": {"units": 1}}
        return stage(tmp_path, "net.keras", keras_file(dense, file.getvalue()))

    assert staged(lambda group: group.create_dataset("w", data=[1.0])).is_file()
    for fill in (
        lambda group: group.create_dataset("w", (1,), "f", external=[(str(tmp_path / "other"), 0, 4)]),
        lambda group: group.update(w=h5py.ExternalLink(str(tmp_path / "other"), "/")),
    ):
        with pytest.raises(InputError, match="point to other files"):
            staged(fill)


@pytest.mark.parametrize("name", ["list.txt", "coco.json", "yolo.yaml"])
def test_a_data_file_cannot_name_files_outside(server, classifier, tmp_path, name):
    (image := tmp_path / "private.png").write_bytes(picture())
    text = {
        "list.txt": f"{image} 0\n",
        "coco.json": json.dumps({"images": [{"id": 1, "file_name": f"{'../' * 20}{image}"}]}),
        "yolo.yaml": f"val: {tmp_path}\n",
    }[name]
    job = server.run(classifier, QUICK | {"data": server.upload(name, text.encode()), "preprocess": "unit"})
    assert "lies outside the server's uploads and library" in job["error"]


CONFINED = """
import socket, sys
from pathlib import Path
from lpcore_server.guards import landlock

given, own, other = map(Path, sys.argv[1:4])
landlock.confine([given], [own])
connect = lambda: socket.create_connection(("127.0.0.1", int(sys.argv[4])))
for act in ((given / "a").read_text, (own / "b").touch, (given / "b").touch, (other / "a").read_text, connect):
    try:
        act()
        print(True)
    except PermissionError:
        print(False)
"""


@pytest.mark.skipif(landlock.version() < 4, reason="needs Landlock with network rules")
def test_the_kernel_confines_a_job_too(tmp_path):
    folders = [tmp_path / name for name in ("given", "own", "other")]
    for folder in folders:
        folder.mkdir()
        (folder / "a").touch()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-I", "-c", CONFINED, *folders, str(listener.getsockname()[1])]
        assert subprocess.check_output(command, text=True).split() == [
            "True",
            "True",
            "False",
            "False",
            "False",
        ]

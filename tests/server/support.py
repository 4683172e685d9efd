"""A real server in a process of its own, and small files to give it."""

import io
import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from urllib.parse import urlsplit

import numpy as np
import pytest

pytest.importorskip("lpcore_server")
httpx = pytest.importorskip("httpx")
onnx = pytest.importorskip("onnx")
ort = pytest.importorskip("onnxruntime")

COMMAND = [sys.executable, "-m", "lpcore_server"]
PATIENCE = 600
WIDTH, LAYERS = 64, 4
# For a target that is not timed here, so that nothing depends on a speed.
QUICK = {"objective": "size", "target": "arm64", "max_loss": "5%", "threads": 1, "max_trials": 1}
ENDLESS = QUICK | {"strategy": "random", "timeout": 3600, "max_trials": 100_000, "target": "portable"}
SAMPLES = np.random.default_rng(1).standard_normal((16, WIDTH), np.float32)


class Server:
    def __init__(self, workspace, *flags, plugins=""):
        self.workspace, self._flags, self._plugins = workspace, flags, plugins
        self.port = 0
        self.start()

    def start(self):
        """After a stop, it takes the same port again."""
        command = [*COMMAND, "--port", str(self.port), "--workspace", self.workspace, *self._flags]
        environment = os.environ | {"PYTHONPATH": str(self._plugins)}
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment)
        self.link = next(line.split()[1] for line in self.process.stdout if line.startswith("Open "))
        self.url, self.token = f"http://{urlsplit(self.link).netloc}", self.link.rpartition("=")[2]
        self.port = urlsplit(self.link).port
        self.stranger = httpx.Client(base_url=self.url, trust_env=False, timeout=PATIENCE)
        headers = {"Authorization": f"Bearer {self.token}"}
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=PATIENCE, headers=headers)

    def stop(self, how=signal.SIGTERM):
        self.http.close()
        self.stranger.close()
        with self.process:
            self.process.send_signal(how)

    def send(self, name, content):
        return self.http.post("/api/uploads", params={"name": name}, content=content)

    def upload(self, name, content):
        return answer(self.send(name, content), 201)["reference"]

    def submit(self, model, settings, **order):
        return answer(self.http.post("/api/jobs", json={"model": model, "settings": settings, **order}), 201)[
            "id"
        ]

    def refusal(self, model, settings, **order):
        response = self.http.post("/api/jobs", json={"model": model, "settings": settings, **order})
        return answer(response, 422)["detail"]

    def job(self, id):
        return answer(self.http.get(f"/api/jobs/{id}"))

    def wait(self, id, until=lambda job: False):
        """Until the condition holds, or the job has ended."""
        deadline = time.monotonic() + PATIENCE
        while not until(job := self.job(id)) and job["state"] in ("queued", "running"):
            assert time.monotonic() < deadline, job
            time.sleep(0.1)
        return job

    def run(self, model, settings, **order):
        return self.wait(self.submit(model, settings, **order))

    def make(self, model, settings, folder, **order):
        """Runs a job that must make a model, and puts its download in a folder, unpacked."""
        job = self.run(model, settings, **order)
        assert job["download"], job["log"]
        (path := folder / job["download"]).write_bytes(self.http.get(f"/api/jobs/{job['id']}/model").content)
        if path.suffix == ".zip":
            shutil.unpack_archive(path, path.with_suffix(""))
        return job, path.with_suffix("") if path.suffix == ".zip" else path


def answer(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def perceptron(width=WIDTH, output="y"):
    rng, names = np.random.default_rng(0), ["x", *(f"h{n}" for n in range(1, LAYERS)), output]
    nodes = [onnx.helper.make_node("MatMul", [names[n], f"w{n}"], [names[n + 1]]) for n in range(LAYERS)]
    weights = [rng.standard_normal((width, width), np.float32) / width**0.5 for _ in nodes]
    ends = [
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["N", width])
        for name in ("x", output)
    ]
    stored = [onnx.numpy_helper.from_array(weight, f"w{n}") for n, weight in enumerate(weights)]
    graph = onnx.helper.make_graph(nodes, "perceptron", ends[:1], ends[1:], stored)
    return onnx.helper.make_model(graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 17)])


def npz(**arrays):
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def zipped(members, method=zipfile.ZIP_DEFLATED, encoding=None):
    """With an encoding, the names are in that, and the file does not say so."""
    raw = {name: name.encode(encoding) for name in members if encoding and not name.isascii()}
    stand_ins = {name: f"~{number}".ljust(len(raw[name]), "~") for number, name in enumerate(raw)}
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(stand_ins.get(name, name), content)
            if encoding not in (None, "utf-8"):
                archive.filelist[-1].create_system = 0  # as Windows marks them
    content = file.getvalue()
    for name, stand_in in stand_ins.items():
        content = content.replace(stand_in.encode(), raw[name])
    return content


def unzipped(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def picture(seed=0):
    pixels = np.random.default_rng(seed).integers(0, 256, (8, 8, 3), np.uint8)
    pytest.importorskip("PIL.Image").fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def image_classifier():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        net (float[N, 3, 8, 8] x) => (float[N, 64] y) { flat = Flatten(x)  y = MatMul(flat, w) }
    """)
    weights = np.random.default_rng(0).standard_normal((192, 64), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    return model


def assert_is_tuned(content):
    original = perceptron().SerializeToString()
    before, after = (
        ort.InferenceSession(model).run(None, {"x": SAMPLES})[0] for model in (original, content)
    )
    assert len(content) < len(original) / 2
    assert np.square(after - before).sum() <= 0.05 * np.square(before).sum()

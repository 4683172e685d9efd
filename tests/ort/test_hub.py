"""Hub names, through the real client and a mirror on loopback."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import onnx
import pytest

import lpcore
from tests.ort.support import mlp, normal

CONFIG = json.dumps({"model_type": "bert"}).encode()
MODEL = mlp().SerializeToString()
ONNX_REPOSITORY = {
    **{"config.json": CONFIG, "vocab.txt": b"a", "onnx/model.onnx": MODEL},
    **dict.fromkeys(["onnx/model_quantized.onnx", "model.safetensors", "README.md"], b"unwanted"),
}
QUICK = "--data rows.npy --objective size --metric fidelity --max-loss 50% --strategy basic --json"


class Mirror(ThreadingHTTPServer):
    """Serves `revisions` of the repository a/b."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.revisions, self.sent = folder, {"main": ONNX_REPOSITORY}, []
        self.listing_status = self.file_status = 200
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()

    def lpcore(self, command, **variables):
        variables |= {"HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}", "NO_PROXY": "127.0.0.1"}
        variables |= {"HF_HOME": str(self.folder / "home"), "HF_HUB_CACHE": str(self.folder / "cache")}
        arguments = [sys.executable, "-m", "lpcore", *command.split()]
        done = subprocess.run(
            arguments, cwd=self.folder, env=os.environ | variables, capture_output=True, text=True
        )
        assert "Traceback" not in done.stderr
        return done

    def tune(self, name, **variables):
        done = self.lpcore(f"tune {name} {QUICK} --overwrite", **variables)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def refusal(self, name, **variables):
        done = self.lpcore(f"tune {name} {QUICK} --overwrite", **variables)
        assert done.returncode == 2
        return " ".join(done.stderr.split())


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        mirror, path = self.server, self.path.partition("?")[0]
        is_listing = path.startswith("/api/models/a/b")
        rest = path.removeprefix("/api/models/a/b").removeprefix("/revision/").removeprefix("/a/b/resolve/")
        revision, _, name = (rest or "main").partition("/")
        files, commit = mirror.revisions.get(revision), hashlib.sha1(revision.encode()).hexdigest()
        status = mirror.listing_status if is_listing else mirror.file_status
        if status != 200 or not files or not (is_listing or name in files):
            return self.send_error(404 if status == 200 else status)
        listing = {"id": "a/b", "sha": commit, "siblings": [{"rfilename": file} for file in files]}
        body = json.dumps(listing).encode() if is_listing else files[name]
        self.send_response(200)
        headers = {
            "X-Repo-Commit": commit,
            "ETag": hashlib.sha1(body).hexdigest(),
            "Content-Length": len(body),
        }
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            mirror.sent += [name] * (not is_listing)
            self.wfile.write(body)
        return None

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(tmp_path):
    np.save(tmp_path / "rows.npy", normal(32, 64))
    server = Mirror(tmp_path)
    yield server
    server.stop()


@pytest.mark.slow
def test_only_what_is_needed_is_fetched_and_the_cache_serves_without_the_hub(mirror, tmp_path):
    result = mirror.tune("a/b --via onnx")
    assert sorted(mirror.sent) == ["config.json", "onnx/model.onnx", "vocab.txt"]
    assert result["companions"] == ["config.json", "onnx/model.onnx", "vocab.txt"]
    out = tmp_path / "lpcore-out"
    assert (out / "onnx/model.onnx").read_bytes() == (out / "model.onnx").read_bytes() != MODEL
    assert json.loads((out / "recipe.json").read_text())["source"] == "a/b"
    assert "byte for byte" in mirror.lpcore("apply lpcore-out a/b --out again").stderr

    mirror.listing_status = 404
    assert mirror.tune("a/b")["companions"] == result["companions"]
    mirror.stop()
    assert mirror.tune("a/b")["companions"] == result["companions"]
    assert len(mirror.sent) == 3


@pytest.mark.slow
def test_a_revision_with_external_data_from_a_mirror_that_lists_nothing(mirror, tmp_path):
    path, wide = tmp_path / "model.onnx", mlp(width=256)
    onnx.save(wide, path, save_as_external_data=True, location="model.onnx_data")
    mirror.revisions["v2"] = {file.name: file.read_bytes() for file in tmp_path.glob("model.onnx*")}
    mirror.listing_status = 404
    assert mirror.tune("a/b@v2")["baseline"]["size_bytes"] == sum(map(len, mirror.revisions["v2"].values()))


@pytest.mark.slow
def test_one_of_several_models_is_named(mirror):
    mirror.revisions["main"] = {
        "en/x.onnx": b"x",
        "en/x.onnx.json": b"1",
        "en/y.onnx": MODEL,
        "en/y.onnx.json": b"2",
    }
    assert "several models: en/x.onnx, en/y.onnx. Name one, as in a/b:en/x.onnx" in mirror.refusal("a/b")
    assert mirror.tune("a/b:en/y.onnx")["companions"] == ["model.onnx.json"]
    assert sorted(mirror.sent) == ["en/y.onnx", "en/y.onnx.json"]
    assert "has no file en/z.onnx" in mirror.refusal("a/b:en/z.onnx")


def test_each_failure_names_its_cause(mirror):
    mirror.revisions["main"] = {"config.json": CONFIG, "model.safetensors": b"weights"}
    assert 'pip install "./plugins/lpcore_torch[hub,onnx]"' in mirror.refusal("a/b")
    assert mirror.sent == ["config.json"]
    assert "has no such model or revision" in mirror.refusal("a/b@v9")
    assert "the cache has no ONNX file" in mirror.refusal("a/b", HF_HUB_OFFLINE="1")
    assert "HF_HUB_OFFLINE is set" in mirror.refusal("a/b@v9", HF_HUB_OFFLINE="1")
    mirror.listing_status = mirror.file_status = 401
    assert "refuses it (401)" in mirror.refusal("a/b@v9")
    mirror.stop()
    assert "hub cannot be reached" in mirror.refusal("a/b@v9")


def test_a_folder_stands_for_its_onnx_file_and_keeps_it(tmp_path):
    for name, content in ONNX_REPOSITORY.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    (tmp_path / "model.safetensors").unlink()
    settings = {"objective": "size", "metric": "fidelity", "max_loss": 0.5, "strategy": "basic"}
    result = lpcore.tune(tmp_path, data=normal(32, 64), out=tmp_path, **settings)
    assert (result.status, (tmp_path / "onnx/model.onnx").read_bytes()) == ("met", MODEL)

    code = result.outcome.loading + "print(session.get_inputs()[0].name)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "x\n"

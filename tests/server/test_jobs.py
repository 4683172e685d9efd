import contextlib
import itertools
import json
import re
import signal
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.server.support import (
    COMMAND,
    ENDLESS,
    QUICK,
    SAMPLES,
    Server,
    answer,
    assert_is_tuned,
    npz,
    onnx,
    ort,
    perceptron,
    unzipped,
    zipped,
)


@pytest.mark.slow
def test_twenty_jobs_at_once_all_finish_one_at_a_time(server, model, data):
    with ThreadPoolExecutor(20) as pool:
        ids = list(pool.map(lambda seed: server.submit(model, QUICK | data | {"seed": seed}), range(20)))
    listed = [job["id"] for job in reversed(answer(server.http.get("/api/jobs"))) if job["id"] in ids]
    jobs = [server.wait(id) for id in listed]
    assert [job["status"] for job in jobs] == ["met"] * 20
    assert all(one["ended"] <= other["started"] for one, other in itertools.pairwise(jobs))


@pytest.mark.slow
def test_after_a_kill_every_job_is_listed_and_the_running_one_resumes(tmp_path):
    server = Server(tmp_path)
    try:
        model = server.upload("net.onnx", perceptron().SerializeToString())
        data = {"data": server.upload("eval.npz", npz(x=SAMPLES))}
        ids = [
            server.submit(model, settings | data) for settings in (ENDLESS | {"max_trials": 12}, QUICK, QUICK)
        ]
        assert answer(server.http.post(f"/api/jobs/{ids[2]}/cancel"))["state"] == "cancelled"
        before = server.wait(ids[0], lambda job: job["trials"])["trials"]
        server.stop(signal.SIGKILL)
        server.start()
        assert [job["id"] for job in answer(server.http.get("/api/jobs"))] == ids[::-1]
        resumed, queued, cancelled = map(server.wait, ids)
        assert (resumed["status"], resumed["runs"], queued["status"]) == ("met", 2, "met")
        assert cancelled["state"] == "cancelled"
        assert len(resumed["trials"]) == 12
        assert len(re.findall(r"^Trial 1\b", resumed["log"], re.MULTILINE)) == 1
        assert resumed["trials"][0]["seconds"] == before[0]["seconds"]
        assert_is_tuned(server.http.get(f"/api/jobs/{ids[0]}/model").content)

        stopped = server.submit(model, ENDLESS | data)
        server.wait(stopped, lambda job: job["trials"])
        server.stop()
        server.start()
        assert server.wait(stopped, lambda job: job["runs"] == 2)["state"] == "running"
    finally:
        server.stop()


def test_a_cancelled_job_keeps_its_trials_and_can_be_resumed_or_deleted(server, model, data):
    id = server.submit(model, ENDLESS | data)
    behind = server.submit(model, QUICK | data)
    assert server.wait(id, lambda job: job["trials"])["progress"]["text"]
    assert server.job(behind)["ahead"] == 1
    upload = f"/api/{model.rpartition('/')[0]}"
    for busy in (upload, f"/api/jobs/{id}"):
        assert "Cancel it first" in answer(server.http.delete(busy), 409)["detail"]
    for each in (behind, id):
        server.http.post(f"/api/jobs/{each}/cancel")
    assert server.wait(id)["state"] == "cancelled"
    assert "sandbox" in server.http.get(f"/api/jobs/{id}/report").headers["Content-Security-Policy"]
    assert server.http.get(f"/api/jobs/{id}/model").status_code == 404

    answer(server.http.post(f"/api/jobs/{id}/resume"))
    assert server.wait(id, lambda job: "Resuming after" in job["log"])["state"] == "running"
    server.http.post(f"/api/jobs/{id}/cancel")
    server.wait(id)
    assert [server.http.delete(path).status_code for path in (upload, f"/api/jobs/{id}")] == [204, 204]
    assert not (server.workspace / "jobs" / id).exists()
    assert not (server.workspace / model).exists()


def test_an_archive_with_external_data_and_a_config_is_tuned_and_its_result_can_be_used(server, tmp_path):
    onnx.save(perceptron(), tmp_path / "net.onnx", save_as_external_data=True, location="onnx::weights")
    members = {f"project/{path.name}": path.read_bytes() for path in tmp_path.iterdir()}
    config = {**QUICK, "data": "sets/eval.npz", "out": "../elsewhere", "max_loss": "0.001%"}
    config |= {
        "set": {"quantization": {"equalize": False}},
        "sites": [{"op_type": "MatMul", "granularity": "per_channel"}],
    }
    members |= {"project/sets/eval.npz": npz(x=SAMPLES), "project/run.yaml": json.dumps(config)}
    folder = server.upload("project.zip", zipped(members))

    job = server.run(f"{folder}/net.onnx", {"max-loss": "5%"}, config=f"{folder}/run.yaml")
    assert job["status"] == "met", job["log"]
    assert job["settings"]["data"] == f"{folder}/sets/eval.npz"
    assert not list(server.workspace.rglob("elsewhere"))
    assert str(server.workspace) not in job["log"]
    assert_is_tuned(server.http.get(f"/api/jobs/{job['id']}/model").content)
    archive = unzipped(server.http.get(f"/api/jobs/{job['id']}/archive").content)
    assert {"model.onnx", "result.json", "recipe.json", "report.html"} <= set(archive)

    assert job["output"] in [file["reference"] for file in answer(server.http.get("/api/files"))["results"]]
    after = server.run(job["output"], {"threads": 1, "max_trials": 1}, command="runtime")
    assert (after["state"], after["result"]["space"]) == ("finished", "runtime"), after["log"]


def test_a_library_model_reaches_lpcore_whose_error_is_the_jobs(server, library, data):
    onnx.save(perceptron(), library / "--net.onnx")
    [listed] = [
        file for file in answer(server.http.get("/api/files"))["library"] if file["name"] == "--net.onnx"
    ]
    assert listed["backend"] == "onnxruntime"
    job = server.run(listed["reference"], data, command="convert")
    assert (job["state"], job["can_resume"]) == ("failed", False)
    assert "cannot convert" in job["error"]


def test_a_job_out_of_trials_goes_on_and_keeps_its_model_until_then(server, model, data):
    job = server.run(model, ENDLESS | data | {"target": "arm64", "max_trials": 1})
    resume = f"/api/jobs/{job['id']}/resume"
    ahead = server.submit(model, ENDLESS | data)
    answer(server.http.post(resume, json={"max_trials": 3}))
    assert answer(server.http.post(f"/api/jobs/{job['id']}/cancel"))["state"] == "finished"
    server.http.post(f"/api/jobs/{ahead}/cancel")
    assert server.job(job["id"])["download"] == job["download"] is not None
    answer(server.http.post(resume))
    trials = server.wait(job["id"])["trials"]
    assert (len(trials), trials[0]["seconds"]) == (3, job["trials"][0]["seconds"])


def test_openvinos_download_has_its_weights_and_what_came_with_the_model(server, data, tmp_path):
    openvino = pytest.importorskip("openvino")
    members = {
        "net.onnx": perceptron().SerializeToString(),
        "net.labels.txt": "a",
        "LICENSE": "b",
        "notes": "c",
    }
    model = f"{server.upload('labelled.zip', zipped(members))}/net.onnx"
    _, folder = server.make(model, QUICK | data | {"backend": "openvino", "target": "portable"}, tmp_path)
    assert folder.name == "net-tune-size-openvino-portable"
    assert {path.name for path in folder.iterdir()} == {
        "model.xml",
        "model.bin",
        "model.labels.txt",
        "LICENSE",
    }
    found = openvino.compile_model(folder / "model.xml", "CPU")(SAMPLES)[0]
    expected = ort.InferenceSession(members["net.onnx"]).run(None, {"x": SAMPLES})[0]
    assert np.square(found - expected).sum() <= 0.05 * np.square(expected).sum()


def test_the_description_and_the_forms_follow_what_is_installed(server):
    assert {"/api/jobs", "/api/uploads"} <= answer(server.http.get("/api/openapi.json"))["paths"].keys()
    fields = answer(server.http.get("/api/plugins"))["fields"]
    assert {"guided", "basic"} <= set(fields["strategy"]["choices"])
    assert "kl" in fields["quantization.calibration"]["choices"]
    kinds = {
        name: (fields[name]["type"], fields[name]["many"])
        for name in ("providers", "tokenizer", "max_size", "topk.k")
    }
    assert list(kinds.values()) == [("choice", True), ("file", False), ("text", False), ("integer", False)]


def test_what_stops_a_start_is_said_plainly(server, tmp_path):
    def error(*flags):
        ended = subprocess.run([*COMMAND, "--port", "0", *flags], capture_output=True, text=True, timeout=120)
        assert ended.returncode == 2
        return ended.stderr

    with contextlib.closing(sqlite3.connect(tmp_path / "lpcore-server.sqlite")) as database:
        database.execute("PRAGMA user_version = 2")
    assert "is from a newer lpcore-server" in error("--workspace", tmp_path)
    assert "Another server is using" in error("--workspace", server.workspace)
    assert "overlap" in error("--workspace", tmp_path / "inside", "--library", tmp_path)
    (tmp_path / "mine" / "scratch").mkdir(parents=True)
    (tmp_path / "mine" / "scratch" / "notes").touch()
    assert "is not the server's" in error("--workspace", tmp_path / "mine")
    assert (tmp_path / "mine" / "scratch" / "notes").exists()


def test_a_job_that_goes_on_and_is_cancelled_keeps_its_model(server, model, data):
    job = server.run(model, ENDLESS | data | {"max_trials": 3})
    before = server.http.get(f"/api/jobs/{job['id']}/model").content
    answer(server.http.post(f"/api/jobs/{job['id']}/resume", json={"max_trials": 5000}))
    server.wait(job["id"], lambda now: len(now["trials"]) > 4)
    server.http.post(f"/api/jobs/{job['id']}/cancel")
    ended = server.wait(job["id"])
    assert (ended["state"], ended["status"], ended["can_resume"]) == ("finished", "met", True)
    assert server.http.get(f"/api/jobs/{job['id']}/model").content == before


def test_a_library_model_takes_no_companion_from_outside(server, library, data, tmp_path):
    (folder := library / "linked").mkdir()
    onnx.save(perceptron(), folder / "net.onnx")
    (tmp_path / "private.txt").write_text("private")
    (folder / "labels.txt").symlink_to(tmp_path / "private.txt")
    refusal = server.http.post("/api/jobs", json={"model": "library/linked/net.onnx", "settings": data})
    assert "lies outside the library" in answer(refusal, 422)["fields"]["model"]

import shutil
from pathlib import Path

import pytest

from tests.server.support import Server, answer

WORKSPACES = sorted(Path(__file__).parents[1].glob("stored/version-*/workspace"))


@pytest.mark.parametrize("workspace", WORKSPACES, ids=lambda path: path.parent.name)
def test_an_earlier_workspace_opens_whole(workspace, tmp_path):
    server = Server(shutil.copytree(workspace, tmp_path / "moved"))
    try:
        (job,) = answer(server.http.get("/api/jobs"))
        assert (job["status"], len(server.job(job["id"])["trials"])) == ("met", 3)
        assert (job["achieved"], round(job["seconds"])) == (
            "4.38× smaller",
            round(job["ended"] - job["started"]),
        )
        assert "fidelity" in server.http.get(f"/api/jobs/{job['id']}/report").text
        model = server.http.get(f"/api/jobs/{job['id']}/model").content
        assert model == next(workspace.glob("jobs/*/out/model.onnx")).read_bytes()
        assert (
            server.http.get(f"/api/files/{job['model']}").content
            == (workspace.parent / "net.onnx").read_bytes()
        )
    finally:
        server.stop()

"""The example plugin's space and backend, through the form."""

import shutil

import pytest

from tests import manual
from tests.core.shell import Shell
from tests.server.pages import expect, fill, go, start, upload
from tests.server.support import SAMPLES, Server, npz, perceptron

pytestmark = pytest.mark.slow


@pytest.fixture
def server(tmp_path):
    (shell := Shell(tmp_path)).install("lpcore_example")
    shutil.copytree(manual.ROOT / "examples/plugin/src", shell.site, dirs_exist_ok=True)
    server = Server(tmp_path / "workspace", plugins=shell.site)
    yield server
    server.stop()


def test_a_plugins_space_has_a_place_in_the_form(page):
    go(page, "New job")
    upload(page, "model", "net.onnx", perceptron().SerializeToString())
    upload(page, "data", "eval.npz", npz(x=SAMPLES))
    expect(page.get_by_role("radio", name="Prune")).to_be_disabled()
    expect(page.get_by_label("Least rank")).to_have_count(0)
    page.get_by_role("radio", name="Factor").check()
    fill(page, {"Allowed loss": "99%", "Objective": "size", "Least rank": "16", "Backend": "onnx-reference"})
    start(page)

    expect(page.get_by_role("link", name="Download model")).to_be_visible()
    page.get_by_role("link", name="Report", exact=True).click()
    expect(page.frame_locator("iframe").locator("body")).to_contain_text("Ranks")
    expect(page.frame_locator("iframe").locator("body")).to_contain_text("onnx-reference")

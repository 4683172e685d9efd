"""The example plugin's space and backend, through the form."""

import shutil

import pytest

from tests import manual
from tests.core.shell import Shell
from tests.server.support import SAMPLES, Server, npz, perceptron
from tests.server.test_browser import browser, expect, page, upload  # noqa: F401

pytestmark = pytest.mark.slow


@pytest.fixture
def server(tmp_path):
    (shell := Shell(tmp_path)).install("lpcore_example")
    shutil.copytree(manual.ROOT / "examples/plugin/src", shell.site, dirs_exist_ok=True)
    server = Server(tmp_path / "workspace", plugins=shell.site)
    yield server
    server.stop()


def test_a_plugins_space_has_a_place_in_the_form(page):  # noqa: F811
    page.get_by_role("navigation").get_by_text("New job").click()
    upload(page, "model", "net.onnx", perceptron().SerializeToString())
    upload(page, "data", "eval.npz", npz(x=SAMPLES))
    expect(page.get_by_role("radio", name="Prune")).to_be_disabled()
    expect(page.get_by_label("Least rank")).to_have_count(0)
    page.get_by_role("radio", name="Factor").check()
    page.get_by_role("textbox", name="Allowed loss").fill("99%")
    page.get_by_label("Objective").select_option("size")
    page.get_by_text("More settings").click()
    page.get_by_label("Least rank").fill("16")
    page.get_by_label("Backend", exact=True).select_option("onnx-reference")
    page.get_by_role("button", name="Start").click()

    expect(page.get_by_role("link", name="Download model")).to_be_visible()
    page.get_by_role("link", name="Report", exact=True).click()
    expect(page.frame_locator("iframe").locator("body")).to_contain_text("Ranks")
    expect(page.frame_locator("iframe").locator("body")).to_contain_text("onnx-reference")

"""The pages, in headless Chromium."""

import os
import shutil

import pytest

from tests.server.support import ENDLESS, PATIENCE, SAMPLES, assert_is_tuned, npz, perceptron

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=PATIENCE * 200)
pytestmark = pytest.mark.slow

# Without these, Chromium makes connections of its own.
QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
]
MARKUP = "<img src=x onerror=alert(1)>\"'&lt;#?%41"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        (pytest.fail if os.environ.get("LPCORE_REQUIRE_ASSETS") else pytest.skip)("chromium is not on PATH")
    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=program, args=QUIET) as launched,
    ):
        yield launched


@pytest.fixture
def page(browser, server):
    """Signed in. It fails the test on any script error, dialog, blocked attempt or outside request."""
    faults = []

    def stop(route):
        faults.append(route.request.url)
        route.abort()

    with browser.new_context(base_url=server.url) as context:
        context.route(lambda url: not url.startswith(f"{server.url}/"), stop)
        page = context.new_page()
        page.set_default_timeout(PATIENCE * 200)
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.goto("/")
        page.get_by_label("token").fill(server.token)
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_role("heading", name="Jobs", exact=True)).to_be_visible()
        yield page
    assert not faults


def upload(page, field, name, content):
    page.locator(f"#upload-{field}").set_input_files({"name": name, "mimeType": "", "buffer": content})
    expect(page.locator(f"#field-{field} option:checked")).to_contain_text(name)


def test_upload_tune_watch_read_the_report_and_download(page):
    """The file and the model's output have names that would show if they were taken for markup."""
    page.get_by_role("navigation").get_by_text("New job").click()
    upload(page, "model", f"{MARKUP}.onnx", perceptron(output=MARKUP).SerializeToString())
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_text("There is nothing to measure accuracy on")).to_be_visible()
    upload(page, "data", "eval.npz", npz(x=SAMPLES))
    page.get_by_role("textbox", name="Allowed loss").fill("5%")
    page.get_by_label("Objective").select_option("size")
    page.get_by_text("More settings").click()
    page.get_by_label("Calibration", exact=True).select_option("minmax")
    page.get_by_role("button", name="Start").click()

    expect(page.get_by_role("heading", name="Running for")).to_be_visible()
    expect(page.get_by_role("progressbar")).to_be_visible()
    expect(page.get_by_role("link", name="Download model")).to_be_visible()
    expect(page.locator("h1")).to_have_text(f"{MARKUP}.onnx")
    expect(page.get_by_role("row", name="quantization.calibration minmax")).to_be_visible()

    page.get_by_role("link", name="Report", exact=True).click()
    expect(page.frame_locator("iframe").locator("body")).to_contain_text("closeness")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download model").click()
    assert_is_tuned(download.value.path().read_bytes())

    page.get_by_role("link", name="Back to the job").click()
    page.get_by_role("link", name=f"{MARKUP}.onnx").click()
    expect(page.frame_locator("iframe").locator("#canvas")).to_contain_text("MatMul")
    expect(page.frame_locator("iframe").locator("#canvas")).to_contain_text("<img src")

    for tab, text in (
        ("Jobs", MARKUP),
        ("Files", MARKUP),
        ("Plugins", "onnxruntime"),
        ("API", "/api/jobs/{id}"),
    ):
        page.get_by_role("navigation").get_by_text(tab).click()
        expect(page.locator("h1")).to_have_text(tab)
        expect(page.locator("main")).to_contain_text(text)
        expect(page.locator("main img")).to_have_count(0)


def test_trials_appear_while_a_job_runs_and_it_can_be_cancelled_and_copied(page, server, model, data):
    id = server.submit(model, ENDLESS | data | {"quantization.smooth": False})
    try:
        page.goto(f"/#/job/{id}")
        expect(page.get_by_role("status")).to_contain_text("Trial")
        expect(page.get_by_role("columnheader", name="Outcome")).to_be_visible()
        page.get_by_role("button", name="Cancel").click()
        page.get_by_role("link", name="Edit a copy").click()
        expect(page.get_by_label("Model", exact=True)).to_have_value(model)
        expect(page.get_by_label("Strategy")).to_have_value("random")
        expect(page.get_by_label("Smooth")).to_have_value("no")
        assert server.job(id)["state"] == "cancelled"
    finally:
        server.http.post(f"/api/jobs/{id}/cancel")


def test_backends_compete_from_the_form(page, server, model, data):
    page.get_by_role("navigation").get_by_text("New job").click()
    page.get_by_label("Model", exact=True).select_option(model)
    page.locator("#field-data").select_option(data["data"])
    page.get_by_role("textbox", name="Allowed loss").fill("5%")
    page.get_by_label("Objective").select_option("size")
    page.get_by_label("Backend", exact=True).select_option("auto")
    page.get_by_role("button", name="Start").click()

    expect(page.get_by_role("heading", name="Backends, against the original on onnxruntime")).to_be_visible()
    expect(page.get_by_role("row", name="openvino")).to_be_visible()
    expect(page.get_by_role("heading", name="How to load it")).to_be_visible()

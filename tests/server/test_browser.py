"""Jobs, in headless Chromium."""

import json
import re
import signal

import psutil
import pytest

from tests.server.pages import download, expect, field, fill, go, press, sign_in, start, upload
from tests.server.support import (
    ENDLESS,
    QUICK,
    SAMPLES,
    Server,
    answer,
    assert_is_tuned,
    npz,
    perceptron,
    unzipped,
)

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>\"'&lt;#?%41"
FLAG_OR_CODE = re.compile(r"--[a-z]|FILE\.py|uploads/")


def test_upload_tune_watch_read_the_report_and_download(page):
    """The file and the model's output have names that would show if they were taken for markup."""
    go(page, "New job")
    upload(page, "model", f"{MARKUP}.onnx", perceptron(output=MARKUP).SerializeToString())
    upload(page, "data", "eval.npz", npz(x=SAMPLES))
    fill(page, {"Allowed loss": "5%", "Objective": "size", "Calibration": "minmax"})
    start(page)

    expect(page.get_by_role("heading", name="Running for")).to_be_visible()
    expect(page.get_by_role("progressbar")).to_be_visible()
    expect(page.get_by_role("link", name="Download model")).to_be_visible()
    expect(page.locator("h1")).to_have_text(f"{MARKUP} tune size")
    expect(page.get_by_role("row", name="Calibration minmax")).to_be_visible()

    page.get_by_role("link", name="Report", exact=True).click()
    expect(page.frame_locator("iframe").locator("body")).to_contain_text("closeness")
    name, content = download(page, page.get_by_role("link", name="Download model"))
    assert name == "img-src-x-onerror-alert-1-lt-41-tune-size.onnx"
    assert_is_tuned(content)

    page.get_by_role("link", name="Back to the job").click()
    expect(page.locator("pre").first).to_contain_text(name)
    page.get_by_role("link", name=f"{MARKUP}.onnx").click()
    expect(page.frame_locator("iframe").locator("#canvas")).to_contain_text("MatMul")
    expect(page.frame_locator("iframe").locator("#canvas")).to_contain_text("<img src")

    page.set_viewport_size({"width": 390, "height": 800})
    pages = {
        "Jobs": MARKUP,
        "New job": MARKUP,
        "Files": MARKUP,
        "Plugins": "onnxruntime",
        "API": "/api/jobs/{id}",
    }
    for tab, text in pages.items():
        go(page, tab)
        expect(page.locator("main")).to_contain_text(text)
        expect(page.locator("main img")).to_have_count(0)
        assert not page.evaluate(
            "[...document.querySelectorAll('html, .card')].some(e => e.scrollWidth > e.clientWidth)"
        ), tab


def test_a_runtime_job_stays_in_float_has_one_figure_and_is_downloaded_whole(page, server, model, data):
    go(page, "New job")
    page.get_by_role("radio", name="Runtime").check()
    fill(page, {"Model": model, "Data": data["data"], "Name": "Served, in float", "Quantize": "no"})
    expect(field(page, "Try INT8")).to_have_count(0)
    fill(page, {"Objective": "throughput", "Threads": "1", "Trial limit": "1", "Allowed loss": "50%"})
    job = server.wait(start(page))
    options = json.loads(server.http.get(f"/api/files/jobs/{job['id']}/out/recipe.json").content)
    assert "int8" not in options["stages"][-1]["choices"]

    figure = f"{job['result']['best']['gain']['value']:.2f}× the throughput"
    expect(page.locator(".tiles strong").first).to_have_text(figure)
    expect(page.locator(".tiles")).not_to_contain_text("as fast")
    go(page, "Jobs")
    assert re.findall(r"[\d.]+×[\w ]+", page.get_by_role("row", name="Served, in float").inner_text()) == [
        figure
    ]

    page.goto(f"/#/new/{job['id']}")
    expect(field(page, "Name")).to_have_value("Served, in float")
    # Any model that is small enough wins on size, whatever the timings.
    fill(page, {"Quantize": "", "Objective": "size", "Trial limit": "2", "Name": "Served, small"})
    assert server.wait(start(page))["result"]["runtime"]["int8"]
    go(page, "Files")
    name, content = download(page, page.get_by_role("row", name="Served, small").get_by_text("Download"))
    assert (name, set(unzipped(content))) == (
        "Served-small.zip",
        {"model.onnx", "model.runtime.json", "model.runtime.py"},
    )
    assert_is_tuned(unzipped(content)["model.onnx"])


def test_an_error_and_a_miss_are_in_the_words_of_the_form(page, server, model, data):
    failed = server.submit(model, QUICK | {"data": server.upload("eval.bin", b"\0")})
    missed = server.submit(model, QUICK | data | {"max_size": "1kB"})
    page.goto(f"/#/job/{failed}")
    expect(page.locator("main .bad.notice")).to_contain_text(
        "“Data” eval.bin: no reader knows this kind of source."
    )
    expect(page.locator("main .bad.notice")).to_contain_text("name its “Reader”")
    expect(page.locator("main")).not_to_contain_text(FLAG_OR_CODE)
    expect(page.get_by_role("button", name="Resume")).to_have_count(0)

    page.goto(f"/#/report/{failed}")
    expect(page.locator("main")).to_contain_text("This job has no report")

    page.goto(f"/#/job/{missed}")
    expect(page.locator("main .warn.notice").first).to_contain_text(
        re.compile("“Size limit” is 1.0 kB.*raise “Size limit”", re.DOTALL)
    )
    expect(page.locator("main")).not_to_contain_text(FLAG_OR_CODE)
    page.get_by_role("link", name="Report", exact=True).click()
    expect(page.frame_locator("iframe").locator("body")).to_contain_text(
        "raise “Size limit”", ignore_case=True
    )


def test_a_job_that_ran_out_of_time_goes_on_and_counts_both_parts(page, server, model, data):
    first = server.run(model, QUICK | data | {"timeout": "1ms"})
    assert (first["status"], first["result"]["stop"]) == ("not_met", "no_time")
    page.goto(f"/#/job/{first['id']}")
    expect(field(page, "Time limit")).to_have_value("2ms")
    fill(page, {"Time limit": "a while"})
    press(page, "Resume")
    expect(field(page, "Time limit")).to_have_accessible_description(re.compile("like 600 or 10min"))
    fill(page, {"Time limit": "10min"})
    press(page, "Resume")

    expect(page.get_by_role("link", name="Download model")).to_be_visible()
    job = server.job(first["id"])
    assert job["seconds"] == pytest.approx(
        first["seconds"] + job["ended"] - job["started"], abs=first["seconds"] / 2
    )
    minutes, seconds = divmod(int(job["seconds"] + 0.5), 60)
    expect(page.locator(".heading")).to_contain_text(f"took {f'{minutes} min ' * bool(minutes)}{seconds} s")


def test_a_job_shows_its_trials_is_cancelled_and_warns_before_its_files_go(page, server, model):
    data = server.upload("needed.npz", npz(x=SAMPLES))
    id = server.submit(model, ENDLESS | {"data": data, "quantization.smooth": False}, name="Endless")
    try:
        page.goto(f"/#/job/{id}")
        expect(page.get_by_role("status")).to_contain_text("Trial")
        expect(page.get_by_role("columnheader", name="Outcome")).to_be_visible()
        go(page, "Files")
        delete = page.get_by_role("row", name="needed.npz").get_by_role("button", name="Delete")
        delete.click()
        expect(page.get_by_role("alert")).to_contain_text("The job 'Endless' still needs these files")

        page.goto(f"/#/job/{id}")
        press(page, "Cancel")
        page.get_by_role("link", name="Edit a copy").click()
        for label, value in {"Model": model, "Name": "Endless", "Strategy": "random", "Smooth": "no"}.items():
            expect(field(page, label)).to_have_value(value)
    finally:
        server.http.post(f"/api/jobs/{id}/cancel")

    go(page, "Files")
    with page.expect_event("dialog"):
        delete.click()
    assert re.search("neither resumed nor run again:\n• Endless$", page.questions[0])
    assert server.http.get(f"/api/files/{data}").status_code == 200
    page.agrees = True
    delete.click()
    expect(delete).to_have_count(0)
    page.goto(f"/#/job/{id}")
    press(page, "Resume")
    expect(page.get_by_role("alert")).to_contain_text("A file that the job needs was deleted")
    assert server.job(id)["state"] == "cancelled"


def test_backends_compete_from_the_form_and_jobs_are_compared(page, server, data):
    model = server.upload("twin.onnx", perceptron().SerializeToString())
    lossy = server.submit(model, QUICK | data | {"max_loss": "0.00001%"}, name="twin tune size auto")
    go(page, "New job")
    fill(
        page,
        {"Model": model, "Data": data["data"], "Allowed loss": "5%", "Objective": "size", "Backend": "auto"},
    )
    id = start(page)

    expect(page.get_by_role("heading", name="Backends, against the original on onnxruntime")).to_be_visible()
    expect(page.get_by_role("row", name="openvino")).to_be_visible()
    expect(page.get_by_role("heading", name="How to load it")).to_be_visible()
    expect(page.locator("h1")).to_have_text("twin tune size auto (2)")

    go(page, "Jobs")
    field(page, "Compare twin tune size auto").check()
    expect(page.get_by_role("button", name="Compare")).to_be_disabled()
    field(page, "Compare twin tune size auto (2)").check()
    press(page, "Compare")
    comparison = page.frame_locator("iframe").locator("body")
    expect(comparison).to_contain_text("Ship B: twin tune size auto (2)")
    expect(comparison).not_to_contain_text(re.compile(f"{id}|{lossy}|--[a-z]"))
    assert "two jobs" in answer(server.http.get(f"/api/comparison?job={id}&job={id}"), 422)["detail"]


class TestAcrossARestart:
    @pytest.fixture
    def server(self, tmp_path):
        yield (server := Server(tmp_path))
        server.stop()

    def test_a_cancelled_job_stays_so_and_the_form_keeps_its_text(self, page, server, model, data):
        id = server.submit(model, ENDLESS | data)
        page.goto(f"/#/job/{id}")
        expect(page.get_by_role("columnheader", name="Outcome")).to_be_visible()
        (child,) = psutil.Process(server.process.pid).children()
        child.suspend()  # so that it is still stopping when the server dies
        press(page, "Cancel")
        expect(page.get_by_role("status")).to_have_text("Stopping")
        go(page, "New job")
        fill(page, {"Allowed loss": "3%"})
        old_token = server.token
        server.stop(signal.SIGKILL)
        child.resume()
        server.start()

        press(page, "Start")
        expect(page.get_by_role("alert")).to_contain_text("started again, with a new token")
        sign_in(page, old_token)
        expect(page.get_by_role("alert")).to_contain_text("That token is wrong")
        sign_in(page, server.token)
        expect(field(page, "Allowed loss")).to_have_value("3%")
        page.goto(f"/#/job/{id}")
        expect(page.locator(".heading .badge")).to_have_text("Cancelled")
        assert server.job(id)["runs"] == 1


def test_what_is_missing_is_said_in_a_page(page):
    for address, text in {
        "/#/report/absent": "There is no job 'absent'",
        "/#/compare/absent,other": "There is no job 'absent'",
        "/api/jobs/absent/report": "There is no job 'absent'",
        "/netron/?file=uploads/000000000000/a.onnx": "There is no 'a.onnx'",
        "/elsewhere": "There is nothing at this address",
    }.items():
        page.goto(address)
        expect(page.locator("main").get_by_role("alert")).to_contain_text(text)
        expect(page.get_by_role("link", name="Go to the jobs")).to_be_visible()


def test_a_copy_is_named_after_its_own_goal(server, page, model, data):
    job = server.run(model, QUICK | data)
    page.goto(f"/#/job/{job['id']}")
    page.get_by_role("link", name="Edit a copy").click()
    expect(field(page, "Model")).to_have_value(model)
    expect(field(page, "Name")).to_have_value("")

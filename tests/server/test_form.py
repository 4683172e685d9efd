"""The form and the files, in headless Chromium."""

import re

import pytest

from tests.server.pages import download, expect, field, file, fill, go, press, start, upload
from tests.server.support import SAMPLES, answer, npz, picture, unzipped, zipped

pytestmark = pytest.mark.slow


def test_the_form_keeps_its_text_through_uploads_and_other_pages(page):
    held = []
    page.route("**/api/uploads?*", lambda route: held.append(route))
    go(page, "Files")
    page.locator("input[type=file]").set_input_files(file("slow.npz", npz(x=SAMPLES)))
    go(page, "New job")
    fill(page, {"Allowed loss": "3%", "Name": "Mine", "Seed": "7"})
    page.locator("#upload-calib").set_input_files(file("slower.npz", npz(x=SAMPLES)))
    expect(page.get_by_text("Uploading slower.npz")).to_be_visible()
    field(page, "Name").focus()
    held[0].continue_()
    expect(field(page, "Data")).to_contain_text("slow.npz")
    expect(field(page, "Name")).to_be_focused()

    go(page, "Plugins")
    held[1].continue_()
    expect(page.get_by_text("Uploading")).to_have_count(0)
    for come_back in (page.go_back, page.reload):
        come_back()
        for label, value in {"Allowed loss": "3%", "Name": "Mine", "Seed": "7"}.items():
            expect(field(page, label)).to_have_value(value)
        expect(field(page, "Calibration data")).to_have_value(re.compile("/slower.npz$"))
    press(page, "Clear the form")
    expect(field(page, "Name")).to_have_value("")


def test_a_refused_upload_stops_no_other(page):
    go(page, "Files")
    names = ("first.txt", "second.py", "third.txt")
    page.locator("input[type=file]").set_input_files([file(name, b"1") for name in names])
    for name in names[::2]:
        expect(page.get_by_role("row", name=name)).to_be_visible()
    expect(page.get_by_role("alert")).to_contain_text("second.py was not uploaded")


def test_a_zip_whose_names_are_in_doubt_is_asked_about_browsed_and_downloaded(page):
    go(page, "Files")
    content = zipped({"set/città/a.txt": "1", "set/b.txt": "2"}, encoding="cp850")
    page.locator("input[type=file]").set_input_files(file("towns.zip", content))
    expect(page.get_by_role("button", name="cittů")).to_be_visible()
    press(page, "città")
    row = page.get_by_role("row", name="towns.zip")
    name, content = download(page, row.get_by_text("Download"))
    assert (name, unzipped(content)) == ("towns.zip", {"città/a.txt": b"1", "b.txt": b"2"})
    row.get_by_text("Browse").click()
    page.get_by_role("row", name="città").get_by_text("Browse").click()
    assert download(page, page.get_by_role("row", name="a.txt").get_by_text("Download")) == ("a.txt", b"1")


def test_each_fault_is_beside_its_field_and_nothing_is_queued(page, server, model):
    before = len(answer(server.http.get("/api/jobs")))
    go(page, "New job")
    expect(page.locator("form")).not_to_contain_text(re.compile(r"--[a-z]|FILE\.py"))
    fill(page, {"Allowed loss": "one percent", "Seed": "-1"})
    press(page, "Start")
    for label, fault in {
        "Model": "Choose or upload a model",
        "Data": "There is nothing to measure accuracy on. Give “Data”",
        "Allowed loss": "“Allowed loss” must be written like 1% or 0.01, not 'one percent'",
        "Seed": "“Seed” must be at least 0",
    }.items():
        expect(field(page, label)).to_have_accessible_description(re.compile(f"^{fault}"))
        expect(page.get_by_text(fault)).to_be_visible()
    fill(page, {"Allowed loss": "1%"})
    expect(page.get_by_text("must be written like")).to_have_count(0)
    assert len(answer(server.http.get("/api/jobs"))) == before

    fill(page, {"Model": model, "Target": "tensorrt"})
    expect(field(page, "Target")).to_have_accessible_description(
        re.compile("NVIDIA GPUs.*speed is not measured")
    )


def test_photos_from_windows_bring_their_settings_and_match_their_list(page, server, classifier):
    photos = {f"São Paulo/{seed}.png": picture(seed) for seed in range(8)}
    listing = "".join(f"{name} 0\n" for name in photos)
    go(page, "New job")
    upload(page, "data", "photos.zip", zipped(photos | {"list.txt": listing}, encoding="cp850"))
    fill(
        page,
        {
            "Model": classifier,
            "Data": f"{field(page, 'Data').input_value()}/list.txt",
            "Preprocessing": "unit",
        },
    )
    reading = page.locator("section", has=field(page, "Preprocessing"))
    reading.get_by_label("Mean").fill("0.5")
    reading.get_by_label("Standard deviation").fill("0")
    expect(field(page, "Tokenizer")).to_have_count(0)
    press(page, "Start")
    expect(field(page, "Standard deviation")).to_have_attribute("aria-invalid", "true")
    fill(
        page, {"Standard deviation": "0.25", "Metric": "fidelity", "Objective": "size", "Allowed loss": "5%"}
    )
    fill(page, {"Target": "arm64", "Trial limit": "1"})
    job = server.wait(start(page))
    assert job["status"] == "met", job["log"]
    assert sum(job["result"]["samples"][part] for part in ("scored", "calibrated")) == len(photos)
    page.go_back()
    expect(field(page, "Mean")).to_have_value("0.5")
    go(page, "Files")
    go(page, "New job")
    expect(field(page, "Data")).to_have_value("")
    recipe = answer(server.http.get(f"/api/files/jobs/{job['id']}/out/recipe.json"))
    assert re.search(r"'mean': \['?0\.5'?\], 'std': \['?0\.25'?\]", str(recipe["settings"]))

"""Headless Chromium, and the steps that a user takes in it."""

import os
import shutil

import pytest

from tests.server.support import PATIENCE

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=PATIENCE * 200)

# Without these, Chromium makes connections of its own.
QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
]


def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        (pytest.fail if os.environ.get("LPCORE_REQUIRE_ASSETS") else pytest.skip)("chromium is not on PATH")
    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=program, args=QUIET) as launched,
    ):
        yield launched


def signed_in(browser, server):
    """A page that fails the test on any script error, alert, blocked attempt or outside request.

    It answers no to questions, and keeps them in `page.questions`.
    """
    faults = []

    def stop(route):
        faults.append(route.request.url)
        route.abort()

    def answer(dialog):
        (page.questions if dialog.type == "confirm" else faults).append(dialog.message)
        (dialog.accept if page.agrees else dialog.dismiss)()

    with browser.new_context(base_url=server.url) as context:
        context.route(lambda url: not url.startswith(f"{server.url}/"), stop)
        page = context.new_page()
        page.questions, page.agrees = [], False
        page.set_default_timeout(PATIENCE * 200)
        page.on("pageerror", faults.append)
        page.on("dialog", answer)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.goto("/")
        sign_in(page, server.token)
        expect(page.get_by_role("heading", name="Jobs", exact=True)).to_be_visible()
        yield page
    assert not faults


def sign_in(page, token):
    page.get_by_label("token").fill(token)
    press(page, "Sign in")


def go(page, tab):
    page.get_by_role("navigation").get_by_text(tab).click()
    expect(page.locator("h1")).to_have_text(tab)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def field(page, label):
    return page.get_by_label(label, exact=True)


def fill(page, values):
    """Enters values by their fields' labels, wherever the form has them."""
    for label, value in values.items():
        control = field(page, label)
        control.evaluate("input => input.closest('details')?.setAttribute('open', '')")
        is_choice = control.evaluate("input => input.tagName") == "SELECT"
        (control.select_option if is_choice else control.fill)(value)


def start(page):
    """Starts the form's job, and gives its id."""
    press(page, "Start")
    page.wait_for_url("**/#/job/*")
    return page.url.rpartition("/")[2]


def file(name, content):
    return {"name": name, "mimeType": "", "buffer": content}


def upload(page, name, file_name, content):
    page.locator(f"#upload-{name}").set_input_files(file(file_name, content))
    expect(page.locator(f"#field-{name} option:checked")).to_contain_text(file_name)


def download(page, link):
    """The name and the content of the file that a link gives."""
    with page.expect_download() as started:
        link.click()
    return started.value.suggested_filename, started.value.path().read_bytes()

"""Both pages in Chromium, at the width of a phone and of a desktop, in both colour schemes."""

import shutil

import onnx
import pytest
from playwright.sync_api import sync_playwright

import lpcore
from lpcore.report import write_page
from tests.ort.support import convnet, normal

LONG_NAME = "/backbone/feature_extractor/encoder/layers.0/attention/output_projection/Conv"
# For each word: the lines that it takes, its height, and its left and right edges.
TEXTS = """() => {
  const found = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), range = new Range();
  while (walker.nextNode()) {
    const node = walker.currentNode;
    if (node.parentElement.closest("pre")) continue;
    for (const word of node.data.matchAll(/--[a-z-]+|[A-Za-z]+|[0-9]+/g)) {
      range.setStart(node, word.index);
      range.setEnd(node, word.index + word[0].length);
      const boxes = [...range.getClientRects()];
      if (boxes.length) found.push([word[0], boxes.length, boxes[0].height, boxes[0].left, boxes[0].right]);
    }
  }
  return found;
}"""
BRIGHTNESS = """([selector, property]) => getComputedStyle(document.querySelector(selector))[property]
  .match(/[0-9]+/g).slice(0, 3).reduce((a, b) => +a + +b) / 765"""


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("runs"), convnet()
    source.graph.node[0].name = LONG_NAME
    onnx.save(source, model := folder / "a_convolutional_network_with_a_long_file_name.onnx")
    settings = {"data": normal(32, 3, 16, 16), "objective": "size", "approach": "static", "max_trials": 2}
    met = lpcore.tune(model, max_loss=0.2, out=folder / "met", **settings)
    missed = lpcore.tune(model, max_size=10, out=folder / "missed", **settings)
    both = write_page([met.folder, missed.folder], folder / "both.html")
    return [met.folder / "report.html", missed.folder / "report.html", both]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.mark.parametrize("width", [360, 820, 1280])
def test_every_word_is_whole_legible_and_on_the_screen(pages, browser, width):
    tab = browser.new_page(viewport={"width": width, "height": 800})
    for page in pages:
        tab.goto(page.as_uri())
        tab.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert tab.locator("figure svg text").count()
        faults = [
            (word, lines, height, left, right)
            for word, lines, height, left, right in tab.evaluate(TEXTS)
            if lines > 1 or height < 12 or left < 0 or right > width
        ]
        assert not faults


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_and_plots_follow_the_colour_scheme(pages, browser, scheme):
    tab = browser.new_page(color_scheme=scheme)
    for page in pages:
        tab.goto(page.as_uri())
        sheet = tab.evaluate(BRIGHTNESS, ["header", "backgroundColor"])
        assert (sheet < 0.5) == (scheme == "dark")
        for ink in (["h1", "color"], ["svg text", "fill"]):
            assert abs(tab.evaluate(BRIGHTNESS, ink) - sheet) > 0.5

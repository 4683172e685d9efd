"""A page as a browser would take it apart."""

from html.parser import HTMLParser


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self._open = [], []
        self.feed(path.read_text(encoding="utf-8"))
        assert not self._open

    def handle_starttag(self, tag, attrs):
        self.elements.append(
            element := {"tag": tag, "attributes": dict(attrs), "text": "", "within": list(self._open)}
        )
        if tag not in ("meta", "wbr"):
            self._open.append(element)

    def handle_endtag(self, tag):
        assert self._open.pop()["tag"] == tag

    def handle_data(self, data):
        for element in self._open if all(each["tag"] != "style" for each in self._open) else ():
            element["text"] += data

    def texts(self, tag, under=None):
        """Of those elements; with `under`, only in the section of that heading."""
        return [
            element["text"]
            for element in self.elements
            if element["tag"] == tag
            and (under is None or any(self._is_section(e, under) for e in element["within"]))
        ]

    def rows(self, under):
        cells = [
            e
            for e in self.elements
            if e["tag"] == "td" and any(self._is_section(s, under) for s in e["within"])
        ]
        rows = {}
        for cell in cells:
            rows.setdefault(id(cell["within"][-1]), []).append(cell["text"])
        return list(rows.values())

    @property
    def text(self):
        return self.texts("body")[0]

    @staticmethod
    def _is_section(element, heading):
        return element["tag"] in ("section", "header") and element["text"].startswith(heading)

    def assert_inert(self):
        """No script, and nothing to fetch."""
        assert not {e["tag"] for e in self.elements} & {
            "script",
            "img",
            "link",
            "iframe",
            "object",
            "image",
            "a",
        }
        for name, value in (pair for element in self.elements for pair in element["attributes"].items()):
            assert not name.startswith("on")
            assert name != "src"
            assert "href" not in name or value.startswith("#")

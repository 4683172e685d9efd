"""Makes the site from pages that are written to be read in the repository."""

import importlib
import logging
import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parent.parent
DOCS = ROOT / "docs"
TOP_PAGES = {"README.md": "index.md", "CONTRIBUTING.md": "CONTRIBUTING.md", "CHANGELOG.md": "CHANGELOG.md"}
LINK = re.compile(r"\[([^\[\]]*)\]\((?!\w+:)([^)#\s]+)(#[^)]*)?\)")
API = re.compile(r"<!-- api: (\S+) (.*) -->")

log = logging.getLogger("mkdocs.hooks")


def on_files(files: Files, config: MkDocsConfig) -> None:
    """Adds the pages at the top of the repository."""
    for name, in_site in TOP_PAGES.items():
        files.append(File.generated(config, in_site, abs_src_path=str(ROOT / name)))


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    source = Path(page.file.abs_src_path)
    return with_api(LINK.sub(lambda link: site_link(source, *link.groups("")), markdown))


def site_link(source: Path, text: str, path: str, anchor: str) -> str:
    """The link as the site needs it. One to source code, which the site lacks, becomes its text."""
    target = (source.parent / path).resolve()
    if target.is_relative_to(DOCS):
        return f"[{text}]({target.relative_to(DOCS).as_posix()}{anchor})"
    if in_site := TOP_PAGES.get(os.path.relpath(target, ROOT)):
        return f"[{text}]({in_site}{anchor})"
    if not target.exists():
        log.warning("%s links to %s, which does not exist.", source.name, path)
    return text


def with_api(markdown: str) -> str:
    """Turns `<!-- api: MODULE NAMES -->` into their docstrings. `*` is every export that is not shown yet."""
    shown: set[str] = set()

    def directives(marker: re.Match[str]) -> str:
        module, names = marker[1], marker[2].split()
        if names == ["*"]:
            names = importlib.import_module(module).__all__
        paths = [path for name in names if (path := f"{module}.{name}") not in shown]
        shown.update(paths)
        return "".join(f"::: {path}\n\n" for path in paths)

    return API.sub(directives, markdown)

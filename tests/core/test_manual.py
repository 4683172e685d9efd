"""The manual's tables and flags, against the program."""

import re

import attrs
import pytest
import typer

import lpcore
from lpcore.cli.commands import build_app
from tests import manual


def text(page):
    return manual.PAGES[page].read_text("utf-8")


def first_cells(page):
    """The names in the first column of the page's tables."""
    return set(re.findall(r"`([^`]+)`", " ".join(re.findall(r"^\| (.*?) \|", text(page), re.MULTILINE))))


def test_every_setting_has_a_row():
    settings = {field.name for field in attrs.fields(lpcore.Settings) if "help" in field.metadata}
    assert settings - first_cells("reference.md") == set()


def test_every_key_of_the_result_has_a_row():
    keys = set(attrs.fields_dict(lpcore.Outcome)) - {"description"}  # which is saved under the space's name
    assert keys - first_cells("output.md") == set()


def test_every_hook_has_a_row():
    hooks = {name for name in dir(lpcore.hookspecs) if name.startswith("lpcore_")}
    assert hooks == {name for name in first_cells("plugins.md") if name.startswith("lpcore_")}


@pytest.mark.parametrize(("kind", "page"), [("metric", "metrics.md"), ("strategy", "strategies.md")])
def test_every_part_has_a_row(kind, page):
    names = {part.name for part in lpcore.Registry().descriptors(kind)} - {"auto", "function"}
    assert names - first_cells(page) == set()


def test_every_command_and_flag_is_described():
    registry, everything = lpcore.Registry(), "".join(map(text, manual.PAGES))
    names = [space.command for space in registry.descriptors("space")]
    names += [command.name for command in registry.descriptors("command")]
    commands = typer.main.get_command(build_app(registry, names)).commands
    assert {cell.split()[1] for cell in first_cells("reference.md") if cell.startswith("lpcore ")} == set(
        commands
    )
    flags = {name for command in commands.values() for each in command.params for name in each.opts}
    described = set(re.findall(r"--[a-z-]+", everything))
    described |= {f"--{name.replace('_', '-')}" for name in first_cells("reference.md")}
    assert {flag for flag in flags if flag.startswith("--")} - described == set()

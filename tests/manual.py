"""The manual's commands and code, for the tests that run them."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
COMMAND = re.compile(r"^(?:    )?(lpcore(?:-olive)? [a-z]+ .*)$", re.MULTILINE)
BACKENDS = {".onnx": "ort", ".py": "pytorch", ".keras": "tensorflow", ".h5": "tensorflow", ".json": "mxnet"}
# These need real models; or a cluster or device, which their own tests start; or earlier steps.
RUN_ELSEWHERE = re.compile(
    r"(faces|yolo)\.onnx|--scheduler|--device|digits|lpcore (report|cache)|-olive convert|tune [\w-]+/"
)
BRIEFLY = "--max-trials 1 --threads 1"


def code(page, holding="", language="python"):
    """The page's blocks that hold that text."""
    blocks = re.findall(rf"```{language}\n(.*?)```", PAGES[page].read_text("utf-8"), re.DOTALL)
    return [block for block in blocks if holding in block]


def run_code(blocks, **names):
    assert blocks
    exec("\n".join(blocks), names)
    return names


def commands(page):
    indented = re.findall(r"^    .*", PAGES[page].read_text("utf-8"), re.MULTILINE)
    lines = COMMAND.findall("\n".join([*indented, *code(page, language="sh")]))
    return [shlex.join(shlex.split(line, comments=True)) for line in lines]


def commands_for(backend):
    """As parameters of a test. The model's suffix tells the backend."""
    found = sorted({line for page in PAGES for line in commands(page) if not RUN_ELSEWHERE.search(line)})

    def suffix(line):
        return Path(next(word for word in line.split()[2:] if "." in word).partition(":")[0]).suffix

    return pytest.mark.parametrize("command", [line for line in found if BACKENDS[suffix(line)] == backend])


def run_command(command, folder):
    """A search stops after one trial. Whether that gains depends on timing, so it may exit 3."""
    program, *words = shlex.split(command)
    searches = program == "lpcore" and words[0] in ("tune", "prune", "runtime")
    words += BRIEFLY.split() * searches
    done = subprocess.run([Path(sys.executable).with_name(program), *words], cwd=folder, capture_output=True)
    assert done.returncode in ((0, 3) if searches else (0,)), done.stderr.decode()
    assert not searches or list(folder.glob("*/report.html"))


def follow_guide(page, options=""):
    """Runs its first command in the working folder, and loads the result. Size wins whatever the timing."""
    run_command(f"{commands(page)[0]} --objective size {options}", Path.cwd())
    return run_code(code(page))


def follow_tutorial(framework):
    """In the working folder, with that framework's block."""
    first, _, *steps = (b for b in code("tutorial.md") if not re.match("import (torch|keras|lpcore_mx)", b))
    names = run_code([first, *code("tutorial.md", f"import {framework}"), *steps])
    small, again = names["small"], names["again"]
    assert names["fast"].status in ("met", "no_gain")
    assert small.status == again.status == "met"
    assert names["before"]["size_bytes"] > 3 * names["after"]["size_bytes"]
    # The tutorial runs all samples as one batch, which moves dynamic ranges.
    assert names["accuracy"] == pytest.approx(names["after"]["metric"], abs=0.004)
    assert again.details["best"]["metric"] == names["after"]["metric"] > 0.9

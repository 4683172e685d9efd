import os
import subprocess
import sys

import pytest

import lpcore_tasks
from lpcore_tasks import options
from lpcore_tasks.metrics.options import MapOptions


def test_announcing_imports_nothing_heavy():
    code = "import sys, lpcore_tasks as t; t.lpcore_readers(), t.lpcore_metrics(); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {
        "pyarrow",
        "pandas",
        "python_calamine",
        "PIL",
        "tokenizers",
        "scipy",
        "sklearn",
        "pycocotools",
        "huggingface_hub",
        "jinja2",
        "jiwer",
        "sacrebleu",
        "soundfile",
        "transformers",
    } & set(modules.split())


@pytest.mark.parametrize("name", ["a.npz", "a.npy", "a.py", "a.onnx"])
def test_other_kinds_of_file_are_left_to_other_readers(tmp_path, name):
    (tmp_path / name).touch()
    assert not [reader.name for reader in lpcore_tasks.lpcore_readers() if reader.accepts(tmp_path / name)]


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (options.TableOptions, "delimiter", "::"),
        (options.TableOptions, "max_length", 0),
        (options.TableOptions, "text_columns", ("a", "b", "c")),
        (options.ImageListOptions, "std", (0.0,)),
        (options.ImageListOptions, "delimiter", '"'),
        (options.YoloOptions, "size", (0,)),
        (options.SquadOptions, "overlap", -1),
        (options.PlainTextOptions, "windows", 0),
        (options.TableOptions, "max_new_tokens", 0),
        (options.AudioOptions, "max_new_tokens", -1),
        (MapOptions, "max_detections", 0),
    ],
)
def test_bad_options_are_refused(kind, name, value):
    with pytest.raises(ValueError, match=name):
        kind(**{name: value})


@pytest.mark.parametrize(("given", "expected"), [({}, "1"), ({"HF_HUB_DISABLE_TELEMETRY": "0"}, "0")])
def test_the_hubs_telemetry_is_off_before_any_reader_runs(given, expected):
    variables = {name: value for name, value in os.environ.items() if name != "HF_HUB_DISABLE_TELEMETRY"}
    code = "import os, lpcore_tasks; print(os.environ['HF_HUB_DISABLE_TELEMETRY'])"
    assert (
        subprocess.check_output([sys.executable, "-c", code], env=variables | given, text=True).strip()
        == expected
    )

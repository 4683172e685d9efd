"""Every check. `./scripts/test` runs them."""

import json
import os
import re
import shutil
import tempfile
from pathlib import Path

import nox

# Two at a time, since installing leaves a core idle. The short ones come last, so that both end together.
nox.options.sessions = [
    *("lint", "tests", "pytorch", "generation", "mxnet", "tensorflow", "web", "devices", "ecosystem"),
    *("oldest", "providers", "wheels", "docs"),
]
nox.options.parallel = 2
nox.options.allow_parallel = True
nox.options.default_venv_backend = "uv"
nox.options.reuse_venv = "yes"
os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1")
# Threads that spin while they wait would take the cores from the tests beside them.
os.environ.update(OPENBLAS_NUM_THREADS="1", GOMP_SPINCOUNT="0", KMP_BLOCKTIME="0")
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # tests start many processes, each of which would compile

ROOT = Path(__file__).parent
PLUGINS = sorted(path.name.removeprefix("lpcore_") for path in ROOT.glob("plugins/lpcore_*"))
COMMON = ["ort", "openvino", "strategies[bayesian,tpe]", "tasks[detection]", "compat"]
AUDIO = ["soundfile", "soxr"]  # the extra `audio`, less transformers
TEST_TOOLS = [
    *AUDIO,
    "pytest-xdist",
    "hypothesis",
    "seqeval",
    "hatchling",
    "pip",
    "pandas",
    "polars",
    "datasets",
    "openpyxl",
]
ON_TORCH = ("torch", "generation")  # their types are checked where it is installed
REFERENCES = ["sentence-transformers", "pandas", "datasets"]
MYPY = ["mypy~=2.5.0", "types-PyYAML"]
MKDOCS = ["mkdocs~=1.6.1", "mkdocs-material~=9.8.3", "mkdocstrings-python~=2.0.12", "ruff~=0.17.8"]
LIGHT_TESTS = [
    f"tests/{name}"
    for name in ("core", "numerics", "ort", "openvino", "strategies", "tasks", "compat", "stored")
]
PYTEST = ["pytest", "-q", "-n", "auto", "--dist", "worksteal"]
# Plugins, the core's extras, and tests. Each framework has its own, since it holds other packages above their floors.
OLDEST = {
    "core": (
        [*COMMON, "server"],
        "testing,cluster",
        [
            "core/test_cli.py::test_tune_apply_and_bench",
            "core/test_cli.py::test_bad_input_exits_2_and_leaves_nothing",
            "core/test_cli.py::test_listing_imports_no_framework_and_not_the_loop",
            "numerics/test_numerics.py",
            "ort/test_quantization.py",
            "ort/test_integer_only.py::test_the_operators_give_the_bits_of_the_reference",
            "ort/test_tuning.py::test_a_published_model_with_an_old_opset",
            "openvino/test_tuning.py::test_an_ir_file_needs_no_flag",
            "strategies/test_classic.py",
            "tasks/test_detection.py",
            "tasks/test_tuning.py::test_class_folders",
            "tasks/test_tuning.py::test_sentences",
            "compat/test_readers.py",
            "report/test_page.py::test_a_run_writes_its_report",
            "cluster/test_cluster.py::test_workers_that_give_other_numbers_are_not_used",
            "ort/test_tuning.py::test_a_bad_model_ends_in_one_message[empty]",
            "server/test_jobs.py::test_an_archive_with_external_data_and_a_config_is_tuned_and_its_result_can_be_used",
        ],
    ),
    "pytorch": (
        ["ort", "strategies", "tasks", "torch[hub,onnx,prune]"],
        "testing",
        [
            "pytorch/test_ordinary.py::test_onnx_serves_where_torchscript_is_off",
            "pytorch/test_pruning.py::test_a_structure_goes_in_whole_blocks_and_equals_its_masked_form",
            "pytorch/test_sources.py::test_a_function_with_weights",
            "pytorch/test_sources.py::test_a_hugging_face_folder_with_its_tokenizer",
        ],
    ),
    "generation": (
        ["strategies", "tasks[audio]", "generation[export,openvino]"],
        "testing",
        [
            "generation/test_decoding.py::test_a_padded_batch_gives_each_samples_own_tokens[llama-OpenVino]",
            "generation/test_decoding.py::test_fusing_changes_no_token[llama-fused0]",
            "generation/test_formats.py::test_the_kernels_multiply_by_what_the_integers_stand_for[llama-int8]",
            "generation/test_decoding.py::test_a_padded_batch_gives_each_samples_own_tokens[whisper-OnnxRuntime]",
            *(f"tasks/test_{name}.py" for name in ("recordings", "prompts", "text_metrics")),
        ],
    ),
    "tensorflow": (
        ["ort", "strategies", "tf[keras2,onnx]"],
        "testing",
        [
            "tensorflow/test_weight_only.py",
            "tensorflow/test_tuning.py::test_the_baseline_is_the_float_tflite_and_the_source_is_unchanged",
            "tensorflow/test_sources.py::test_a_flattened_product_keeps_its_bias_in_onnx",
            "tensorflow/test_sources.py::test_keras_2_reads_what_keras_3_cannot",
        ],
    ),
}


def install(session: nox.Session, plugins: list[str], *more: str, extras: str = "testing") -> None:
    packages = [f".[{extras}]", *(f"./plugins/lpcore_{plugin}" for plugin in plugins)]
    session.install(*(word for package in packages for word in ("-e", package)), *more)


def install_torch(session: nox.Session) -> None:
    """The lowest version that the plugin takes. By pip, which can be set up to take a CPU build of it."""
    session.install("pip")
    pip = ["python", "-m", "pip", "install", "--quiet", "--no-compile", "--no-deps"]
    session.run_install(*pip, "torch==2.13.0")


def source(plugin: str) -> str:
    return f"plugins/lpcore_{plugin}/src/lpcore_{plugin}"


@nox.session
def lint(session: nox.Session) -> None:
    install(session, [*COMMON, "server"], "ruff~=0.17.8", "import-linter", *MYPY, extras="testing,cluster")
    for plugin in (*ON_TORCH, "tf", "mxnet"):  # whose imports are read, and not run
        session.install("--no-deps", "-e", f"./plugins/lpcore_{plugin}")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy", "lpcore", *(source(plugin) for plugin in PLUGINS if plugin not in ON_TORCH))
    session.run("lint-imports")


@nox.session
def tests(session: nox.Session) -> None:
    install(session, COMMON, *TEST_TOOLS)
    session.run(*PYTEST, *LIGHT_TESTS, *session.posargs)


@nox.session
def quick(session: nox.Session) -> None:
    install(session, COMMON, *TEST_TOOLS)
    session.run(*PYTEST, *LIGHT_TESTS, "-m", "not slow", *session.posargs)


@nox.session
def web(session: nox.Session) -> None:
    """The report's plots, the server, Dask and the notebook. The browser test needs `chromium` on the PATH."""
    tools = ["pytest-xdist", "h5py", "httpx", "playwright", "jupytext", "nbclient", "ipykernel", "openpyxl"]
    install(session, [*COMMON, "server"], *tools, extras="testing,cluster")
    folders = [f"tests/{name}" for name in ("server", "cluster", "report", "notebook")]
    session.run(*PYTEST, *folders, *session.posargs)


@nox.session
def devices(session: nox.Session) -> None:
    """`--device`, into environments without lpcore. Some tests need `sshd`, and those for Arm `qemu-aarch64`."""
    install(session, COMMON, "ai-edge-litert", "pytest-xdist", "uv")
    session.install("--no-deps", "-e", "./plugins/lpcore_tf")
    folder = Path(session.virtualenv.location, "devices")
    session.run("python", "tests/device/environments.py", folder)
    session.run(*PYTEST, "tests/device", *session.posargs, env={"DEVICE_ENVIRONMENTS": str(folder)})


@nox.session
def providers(session: nox.Session) -> None:
    """OpenVINO's provider for ONNX Runtime: as a plugin, which needs an Intel CPU, and then built in."""
    session.run("uv", "pip", "uninstall", "onnxruntime", "onnxruntime-openvino", external=True)
    install(session, ["ort[openvino]", "strategies"], "openvino")
    session.run("pytest", "-q", "tests/ort_provider", *session.posargs)
    session.run("uv", "pip", "uninstall", "onnxruntime", "onnxruntime-ep-openvino", "openvino", external=True)
    session.install("onnxruntime-openvino")
    session.run("pytest", "-q", "tests/ort_provider", *session.posargs)


@nox.session
def pytorch(session: nox.Session) -> None:
    install_torch(session)
    plugins = [*COMMON, "torch[hub,onnx,prune]", "server"]
    install(session, plugins, *AUDIO, *REFERENCES, "pytest-xdist", "httpx", *MYPY)
    session.run("mypy", source("torch"))
    session.run(*PYTEST, "tests/pytorch", *session.posargs)


@nox.session
def generation(session: nox.Session) -> None:
    install_torch(session)
    install(
        session,
        [*COMMON, "torch[hub]", "generation[export,openvino]"],
        *AUDIO,
        "onnxruntime-genai",
        "pytest-xdist",
        *MYPY,
    )
    session.run("mypy", source("generation"))
    session.run(*PYTEST, "tests/generation", *session.posargs)


@nox.session
def ecosystem(session: nox.Session) -> None:
    """Output folders in sentence-transformers, Optimum and transformers.js. It needs `npm` on the PATH."""
    install_torch(session)
    libraries = ["optimum-onnx[onnxruntime]", "sentence-transformers", "pandas", "openpyxl"]
    install(
        session,
        ["ort", "strategies", "tasks[audio]", "torch[hub,onnx]", "generation[export]"],
        *libraries,
        "pytest-xdist",
    )
    project = Path(session.create_tmp()).absolute()
    shutil.copy(ROOT / "benchmarks" / "hub" / "package.json", project)
    session.run("npm", "install", "--silent", "--ignore-scripts", "--prefix", project, external=True)
    session.run(*PYTEST, "tests/ecosystem", *session.posargs, env={"NODE_PROJECT": str(project)})


@nox.session
def tensorflow(session: nox.Session) -> None:
    install(session, [*COMMON, "tf[keras2,onnx]", "server"], "pytest-xdist", "httpx")
    session.run(*PYTEST, "tests/tensorflow", *session.posargs)


@nox.session(venv_backend="venv")
def mxnet(session: nox.Session) -> None:
    """By plain pip, as its page says. MXNet holds NumPy and ONNX to older versions."""
    install(session, [*COMMON, "mxnet[onnx]"], "--no-compile", "pytest-xdist")
    session.run(*PYTEST, "tests/mxnet", *session.posargs)


@nox.session(reuse_venv=False)
@nox.parametrize("part", list(OLDEST), ids=list(OLDEST))
def oldest(session: nox.Session, part: str) -> None:
    """Each declared dependency at its lowest version, under tests that use it."""
    plugins, extras, tests = OLDEST[part]
    if part in ("pytorch", "generation"):
        install_torch(session)
    install(session, plugins, "--resolution", "lowest-direct", extras=extras)
    session.install("hypothesis", "httpx")  # apart, or they would be at their lowest too
    session.run("pytest", "-q", *(f"tests/{test}" for test in tests), *session.posargs)


@nox.session(reuse_venv=False)
def wheels(session: nox.Session) -> None:
    """Installs from wheels, from a git URL and as the README says. After each, tunes a model outside the checkout."""
    least = [".", "plugins/lpcore_ort", "plugins/lpcore_strategies"]
    with tempfile.TemporaryDirectory() as name, session.chdir(name):
        folder = Path(name)
        for package in [".", *(f"plugins/lpcore_{plugin}" for plugin in PLUGINS)]:
            dist = "least" if package in least else "others"
            session.run("uv", "build", "--quiet", "--wheel", "--out-dir", dist, ROOT / package, external=True)
        shutil.copytree(ROOT / "examples" / "demo", folder, dirs_exist_ok=True)

        def tune() -> None:
            # Until the README's install brings the hub's client, the demo takes its built-in model.
            session.run("python", "demo.py", "--folder", ".", "--objective", "size")
            result = json.loads((folder / "out" / "result.json").read_text())
            if result["best"]["size_bytes"] * 3 > result["baseline"]["size_bytes"]:
                session.error("the tuned model is not a third of the size")

        session.install(*map(str, folder.glob("least/*.whl")))
        tune()
        urls = [f"git+{ROOT.as_uri()}" + (f"#subdirectory={path}" if path != "." else "") for path in least]
        session.install("--reinstall", "--no-deps", *urls)
        tune()
        (command,) = re.findall(r"^pip install .*", (ROOT / "README.md").read_text("utf-8"), re.MULTILINE)
        session.install("pip")
        with session.chdir(ROOT):
            session.run(*command.split(), silent=True)
        tune()


@nox.session
def docs(session: nox.Session) -> None:
    """Builds the manual into `site/`. A broken link or anchor is an error."""
    install(session, [], *MKDOCS)
    session.run("mkdocs", "build", env={"NO_MKDOCS_2_WARNING": "1"})

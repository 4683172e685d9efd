"""The `lpcore-olive` command. It parses with argparse, as OLive did, so that the same spellings work."""

import argparse
import contextlib
import logging
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any

from lpcore import InputError, LpcoreError
from lpcore_compat import leaves
from lpcore_compat.olive import ConversionConfig, OptimizationConfig, convert, layout, optimize
from lpcore_compat.schema import log, nearest

LOG_LEVELS = ("INFO", "WARNING", "ERROR")
COMMANDS: dict[str, tuple[Any, str, str]] = {
    "optimize": (OptimizationConfig, "optimization_config", "Find the fastest settings for an ONNX model."),
    "convert": (ConversionConfig, "conversion_config", "Convert a PyTorch or TensorFlow model to ONNX."),
}
BESIDE_A_FILE = (
    "model_framework",
    "use_conda",
    "use_docker",
    "use_gpu",
    "onnxruntime_version",
    "framework_version",
)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("lpcore-olive", description="OLive's commands, on lpcore.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (config, file_key, summary) in COMMANDS.items():
        command = commands.add_parser(
            name, help=summary, description=summary, argument_default=argparse.SUPPRESS
        )
        command.add_argument(f"--{file_key}", metavar="FILE", help="A JSON file of the keys below.")
        for key, leaf in config.KEYS.items():
            switch: dict[str, Any] = {"nargs": "?", "const": True} if leaf is leaves.truth else {}
            reason = layout.REASONS.get(key, "")
            note = (
                reason
                and (reason.capitalize() if reason.startswith("it needs") else f"No effect: {reason}") + "."
            )
            command.add_argument(f"--{key}", metavar="BOOL" if switch else "VALUE", help=note, **switch)
        if name == "optimize":
            command.add_argument(
                "--max_loss", "--max-loss", metavar="1%", help="The allowed loss of closeness."
            )
        else:
            pickles = "Load a pickled PyTorch module, which can run any code."
            command.add_argument("--allow_pickle", "--allow-pickle", action="store_true", help=pickles)
    commands.add_parser("setup", help="Does nothing, since lpcore runs on what is installed.")
    return parser


def _config(command: str, flags: dict[str, Any]) -> Any:
    config, file_key, _ = COMMANDS[command]
    if not (path := flags.pop(file_key, None)):
        return config.of(flags, "The flags")
    values = layout.read(path)
    for key, value in flags.items():
        if key in BESIDE_A_FILE:
            values[key] = value
        else:
            log.warning("--%s has no effect beside --%s. Put it in the file.", key, file_key)
    return config.of(values, path)


def run(arguments: Sequence[str]) -> int:
    parsed, unknown = _parser().parse_known_args(arguments)
    flags = vars(parsed)
    if (command := flags.pop("command")) == "setup":
        log.warning("setup has no effect here: lpcore runs on what is installed, and installs nothing.")
        return 0
    if unknown:
        known = (f"--{key}" for key in (COMMANDS[command][1], *COMMANDS[command][0].KEYS))
        raise InputError(f"{unknown[0]} is not a known flag. {nearest(unknown[0].partition('=')[0], known)}")
    overrides = {key: flags.pop(key) for key in ("max_loss", "allow_pickle") if key in flags}
    config = _config(command, flags)
    if command == "convert":
        convert(config, **overrides)
        return 0
    result = optimize(config, **overrides)
    accuracy = result["accuracy"]
    print(f"Best: {result['best_test_name']}. The model is {result['model_path']}.")
    print(f"Loss of {accuracy['metric']}: {accuracy['loss']:.2%}. {accuracy['note']}")
    is_bounded = config.throughput_tuning_enabled and config.max_latency_ms
    return 3 if is_bounded and result["status"] == "not_met" else 0


class _Lines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return ("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage()


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError):
            stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    level = os.environ.get("OLIVE_LOG_LEVEL", "").upper()
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines())
    handler.setLevel(level if level in LOG_LEVELS else "INFO")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        sys.exit(run(sys.argv[1:]))
    except LpcoreError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        sys.exit(130)

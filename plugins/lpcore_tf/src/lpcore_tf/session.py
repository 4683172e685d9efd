"""Keeps the frameworks quiet, and within their threads."""

import contextlib
import importlib.util
import io
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

from lpcore import InputError

LOGGERS = ("tensorflow", "absl", "tf2onnx")


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """Silences TensorFlow and LiteRT.

    Native code logs straight to the file descriptor, whatever its settings say. Errors are still raised.
    """
    levels = {logger: logger.level for logger in map(logging.getLogger, LOGGERS)}
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as sink:
            os.dup2(sink.fileno(), 2)
        for logger in levels:
            logger.setLevel(logging.CRITICAL)
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        sys.stderr.flush()
        os.dup2(saved, 2)
        os.close(saved)
        for logger, level in levels.items():
            logger.setLevel(level)


def brief(error: object) -> str:
    """The start of a framework's message, on one line."""
    return " ".join(str(error).split())[:400]


def require(module: str, purpose: str, package: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise InputError(f"{purpose} needs {module}. Install it with `pip install {package}`.")


def import_tensorflow(threads: int) -> None:
    """Imports TensorFlow on so many threads. A process that has imported it already keeps its own settings."""
    if "tensorflow" in sys.modules:
        return
    require("tensorflow", "Anything but tuning a .tflite file", "tensorflow")
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    with quiet():
        import tensorflow as tf

        tf.config.threading.set_intra_op_parallelism_threads(threads)
        tf.config.threading.set_inter_op_parallelism_threads(1)

"""PyTorch's process-wide settings, changed only while lpcore works."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch

NO_ASSERTIONS = "TRANSFORMERS_DISABLE_TORCH_CHECK"


@contextmanager
def quiet() -> Iterator[None]:
    """Silences warnings. Tracing warns of every shape that it sees, and lpcore checks the outcome instead."""
    models = logging.getLogger("transformers.modeling_utils")  # which warns when a trace lists its attributes
    was_disabled, models.disabled = models.disabled, True
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        models.disabled = was_disabled


@contextmanager
def inference(threads: int) -> Iterator[None]:
    before = torch.get_num_threads()
    try:
        if threads != before:
            torch.set_num_threads(threads)
        with torch.no_grad():
            yield
    finally:
        if threads != before:
            torch.set_num_threads(before)


@contextmanager
def exporting() -> Iterator[None]:
    """Switches off what a trace cannot hold.

    Attention's fast path is one opaque operator, inside which no layer could be reached. And transformers'
    assertions read the data, which would pass for branching on it.
    """
    before, is_set = torch.backends.mha.get_fastpath_enabled(), NO_ASSERTIONS in os.environ
    torch.backends.mha.set_fastpath_enabled(False)
    os.environ.setdefault(NO_ASSERTIONS, "1")
    try:
        with quiet(), torch.no_grad():
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(before)
        if not is_set:
            del os.environ[NO_ASSERTIONS]

"""What the tests have a device do."""

import os
import signal
import sys
import time
from pathlib import Path


def echo(*values):
    print("noise among the answers")
    return values


def identify(path):
    return path, Path(path).stat().st_ino, Path(path).read_bytes()


def sleep_once(mark):
    """The first call waits to be killed."""
    if not Path(mark).exists():
        Path(mark).touch()
        time.sleep(100)
    return "answered"


def die(name):
    os.kill(os.getpid(), getattr(signal, name))


def hoard():
    return bytearray(2**50)


def modules():
    return sorted(
        name for name, module in sys.modules.items() if "lpcore" in name and hasattr(module, "__file__")
    )


def variables():
    return dict(os.environ)

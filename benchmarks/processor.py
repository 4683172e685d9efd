"""The processor that measures."""

import re
from pathlib import Path

INFO = Path("/proc/cpuinfo")


def has_vnni() -> bool:
    return re.search(r"\bavx(512)?_vnni\b", INFO.read_text()) is not None


def description() -> str:
    name = re.search(r"model name\s*: (.+)", INFO.read_text())
    return f"{name[1] if name else 'a processor'} {'with' if has_vnni() else 'without'} VNNI"

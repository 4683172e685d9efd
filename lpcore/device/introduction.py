"""What a device says of itself."""

from __future__ import annotations

import contextlib
import os
import platform
import re
import subprocess
from pathlib import Path
from typing import Any

from lpcore.process import machine

TRANSLATORS = re.compile("qemu|rosetta|box64|FEX")
EMULATED_PROCESSORS = re.compile("QEMU TCG|VirtualApple")


def facts() -> dict[str, Any]:
    """The fields of `DeviceFacts`, but for `runtimes`."""
    about, architecture = machine.description(), platform.machine().lower()
    processor = _listed_processor() or str(about["processor"])
    emulated = _is_translated() or bool(EMULATED_PROCESSORS.search(processor))
    return {
        "processor": f"emulated {architecture}" if emulated else processor,
        "board": None if emulated else _text("/proc/device-tree/model"),
        "system": about["system"],
        "architecture": architecture,
        "instructions": [] if emulated else sorted(machine.instructions()),
        "cores": machine.cores(),
        "python": about["python"],
        "emulated": emulated,
    }


def _text(path: str) -> str | None:
    with contextlib.suppress(OSError):
        return Path(path).read_text().strip("\0\n ")
    return None


def _listed_processor() -> str | None:
    """The processor's name by the system's own tool, since an Arm kernel gives only a part number."""
    command = ["sysctl", "machdep.cpu.brand_string"] if platform.system() == "Darwin" else ["lscpu"]
    with contextlib.suppress(OSError):
        listed = subprocess.run(command, capture_output=True, env={**os.environ, "LC_ALL": "C"}, check=False)
        names = re.findall(r"(?:^\s*Model name|brand_string): +(\w.*)", listed.stdout.decode(), re.MULTILINE)
        return " and ".join(dict.fromkeys(names))
    return None


def _is_translated() -> bool:
    """Whether another architecture runs this process. An emulator disguises `/proc/self`, and not these two."""
    kernel = _text("/proc/sys/kernel/arch")
    if kernel and (kernel in machine.ARM or "arm" in kernel) != platform.machine().startswith(
        ("arm", "aarch")
    ):
        return True
    with contextlib.suppress(OSError):
        return bool(TRANSLATORS.match(Path("/proc/thread-self/exe").resolve().name))
    return False

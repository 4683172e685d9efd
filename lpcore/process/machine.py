"""Facts about this machine and process."""

import contextlib
import ctypes
import math
import os
import platform
import signal
import sys
from pathlib import Path

CGROUP = Path("/sys/fs/cgroup")


def cpu_limit(cgroup: Path = CGROUP) -> int:
    """The CPUs that this process may really use. A container's quota is often far below the host's count."""
    limit = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):  # no such file, or a quota of "max"
            quota, period = map(int, " ".join((cgroup / name).read_text() for name in names).split())
            if quota > 0:
                limit = min(limit, max(1, math.floor(quota / period)))
    return limit


def description() -> dict[str, str | int]:
    processor = platform.processor() or platform.machine()
    with contextlib.suppress(OSError, IndexError):
        processor = Path("/proc/cpuinfo").read_text().split("model name")[1].split("\n")[0].strip("\t: ")
    system, python = f"{platform.system()} {platform.machine()}", platform.python_version()
    return {"processor": processor, "cpus": cpu_limit(), "system": system, "python": python}


def instructions() -> set[str]:
    """The CPU's flags, as Linux names them. Empty on other systems."""
    with contextlib.suppress(OSError, IndexError):
        return set(Path("/proc/cpuinfo").read_text().split("\nflags")[1].split("\n")[0].split()[1:])
    return set()


def runs(target: str) -> bool:
    """Whether this machine's speed says anything about the target's."""
    if target == "arm64":
        return platform.machine().lower() in ("arm64", "aarch64")
    return target in ("portable", "host", platform.machine().lower())


def die_with_parent() -> None:
    """Has Linux end this process along with its parent, even while native code holds the interpreter."""
    if sys.platform == "linux":
        set_parent_death_signal = 1
        ctypes.CDLL(None).prctl(set_parent_death_signal, signal.SIGKILL)

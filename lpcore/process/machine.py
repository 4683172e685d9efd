"""Facts about this machine and process. It runs on devices too, where only the standard library is sure to be."""

from __future__ import annotations

import contextlib
import ctypes
import math
import os
import platform
import re
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path("/")
ARM = ("arm64", "aarch64")


def _limits(root: Path, controller: str, new: list[str], old: list[str]) -> Iterator[list[int]]:
    """The numbers in the files of the process's own cgroup and of each above it, in version 2 and in version 1."""
    groups = {"": "/", controller: "/"}
    with contextlib.suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            groups.update(dict.fromkeys(controllers.split(","), group))
    for mount, names in (("", new), (controller, old)):
        own = Path(groups[mount].lstrip("/"))
        for folder in (root / "sys/fs/cgroup" / mount / group for group in (own, *own.parents)):
            with contextlib.suppress(OSError, ValueError):  # no such file, or a limit of "max"
                yield [int(word) for name in names for word in (folder / name).read_text().split()]


def _allowed_cpus() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def cpu_limit(root: Path = ROOT) -> int:
    """The CPUs that this process may really use. A container's quota is often far below the host's count."""
    quotas = _limits(root, "cpu", ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])
    return min([len(_allowed_cpus()), *(max(1, quota // period) for quota, period in quotas if quota > 0)])


def cores(root: Path = ROOT) -> int:
    """The physical cores among those. Runtimes default to them, since a core's two threads share its arithmetic."""
    try:
        topologies = (root / f"sys/devices/system/cpu/cpu{cpu}/topology" for cpu in _allowed_cpus())
        count = len({(folder / "thread_siblings_list").read_text() for folder in topologies})
    except OSError:  # another system than Linux
        count = len(_allowed_cpus())
        with contextlib.suppress(ImportError):
            import psutil

            count = psutil.cpu_count(logical=False) or count
    return min(count, cpu_limit(root))


def memory_limit(root: Path = ROOT) -> float:
    """The bytes that this process could still get, by the machine, its container and its own limits."""
    import psutil

    limits = [psutil.virtual_memory().available + psutil.swap_memory().free]
    limits += [limit for (limit,) in _limits(root, "memory", ["memory.max"], ["memory.limit_in_bytes"])]
    if sys.platform == "linux":
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return float(min((limit for limit in limits if limit >= 0), default=math.inf))


def peak_memory() -> int:
    """The most resident memory that this process has held, in bytes."""
    if sys.platform == "win32":
        import psutil

        return int(psutil.Process().memory_info().peak_wset)
    if sys.platform == "linux":  # where getrusage would count what the parent held before the exec
        status = Path("/proc/self/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def description() -> dict[str, str | int]:
    processor = platform.processor() or platform.machine()
    with contextlib.suppress(OSError, IndexError):
        processor = Path("/proc/cpuinfo").read_text().split("model name")[1].split("\n")[0].strip("\t: ")
    system, python = f"{platform.system()} {platform.machine()}", platform.python_version()
    return {"processor": processor, "cpus": cpu_limit(), "system": system, "python": python}


def instructions() -> set[str]:
    """The CPU's flags, as Linux names them. Empty on other systems."""
    with contextlib.suppress(OSError):
        if listed := re.search(
            r"^(?:flags|Features)\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE
        ):
            return set(listed[1].split())
    return set()


def runs(target: str) -> bool:
    """Whether this machine's speed says anything about the target's."""
    if target == "arm64":
        return platform.machine().lower() in ARM
    return target in ("portable", "host", platform.machine().lower())


def die_with_parent() -> None:
    """Has Linux end this process along with its parent, even while native code holds the interpreter."""
    if sys.platform == "linux":
        set_parent_death_signal = 1
        ctypes.CDLL(None).prctl(set_parent_death_signal, signal.SIGKILL)

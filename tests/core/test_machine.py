"""The CPUs, memory and disk that a run may use."""

import shutil

import pytest

from lpcore import InputError
from lpcore.process import machine
from tests.core.support import EASY, lines, tune_file

NESTED = {"proc/self/cgroup": "0::/pods/mine\n"}
OLD = {"proc/self/cgroup": "5:memory:/job\n4:cpu,cpuacct:/job\n"}


@pytest.fixture
def root(tmp_path, monkeypatch):
    """Lays out a machine with 64 CPUs. A name without a folder of its own lies among the cgroups."""
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(64)), raising=False)

    def write(files):
        for name, content in files.items():
            path = tmp_path / ("" if name.startswith(("proc/", "sys/")) else "sys/fs/cgroup") / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content)
        return tmp_path

    return write


@pytest.mark.parametrize(
    ("files", "most"),
    [
        ({"cpu.max": "150000 100000\n"}, 1),
        ({"cpu.max": "20000 100000\n"}, 1),
        ({"cpu.max": "800000 100000\n"}, 8),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
        ({}, 64),
        (NESTED | {"pods/mine/cpu.max": "300000 100000\n", "pods/other/cpu.max": "100000 100000\n"}, 3),
        (NESTED | {"pods/mine/cpu.max": "max 100000\n", "pods/cpu.max": "400000 100000\n"}, 4),
        (NESTED | {"cpu.max": "500000 100000\n"}, 5),
        (OLD | {"cpu/job/cpu.cfs_quota_us": "600000\n", "cpu/job/cpu.cfs_period_us": "100000\n"}, 6),
    ],
)
def test_cpus_keep_to_the_quota_of_the_own_cgroup_and_those_above(root, files, most):
    assert machine.cpu_limit(root(files)) == most


@pytest.mark.parametrize(("quota", "count"), [("max", 32), ("4000000", 32), ("800000", 8)])
def test_two_threads_of_one_core_count_once(root, quota, count):
    siblings = {
        f"sys/devices/system/cpu/cpu{n}/topology/thread_siblings_list": f"{n % 32},{n % 32 + 32}\n"
        for n in range(64)
    }
    assert machine.cores(root(siblings | {"cpu.max": f"{quota} 100000"})) == count


@pytest.mark.parametrize(
    "files",
    [
        NESTED | {"pods/mine/memory.max": "1000000\n", "memory.max": "max\n"},
        NESTED | {"pods/mine/memory.max": "2000000\n", "pods/memory.max": "1000000\n"},
        OLD | {"memory/job/memory.limit_in_bytes": "1000000\n", "memory/memory.limit_in_bytes": f"{2**63}\n"},
    ],
)
def test_memory_keeps_to_a_containers_limit(root, files):
    assert machine.memory_limit(root(files)) == 1_000_000


def test_a_run_that_cannot_fit_in_memory_is_refused_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "memory_limit", lambda: 50e6)
    with pytest.raises(InputError, match=r"needs at least 200 MB of memory, and this process can get 50 MB"):
        tune_file(EASY.save(tmp_path), data=EASY.data(), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_run_that_cannot_fit_on_disk_is_refused(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=100))
    with pytest.raises(InputError, match="of disk in the output folder"):
        tune_file(EASY.save(tmp_path), data=EASY.data(), out=tmp_path / "out")


def test_a_run_that_began_on_all_logical_cpus_resumes_on_them(tune, tmp_path, monkeypatch):
    tune(out=tmp_path / "out", threads=4)
    monkeypatch.setattr(machine, "cpu_limit", lambda: 4)
    monkeypatch.setattr(machine, "cores", lambda: 2)
    assert tune(out=tmp_path / "out", resume=True).details["threads"] == 4
    assert tune().details["threads"] == 2
    assert lines(tmp_path / "out" / "journal.jsonl")[0]["identity"]["settings"]["threads"] == 4

"""Limits on memory and cores. The cgroups are folders that stand in for the kernel's."""

import subprocess
import sys

import loky
import psutil
import pytest

from stacker.core import StackerError, resources
from stacker.data.limits import free_memory
from stacker.engine import capacity
from stacker.parallel.workers import cores_for
from tests.samples import data

V1, V2 = "4:memory:/slurm/job\n3:cpu,cpuacct:/slurm/job\n0::/\n", "0::/slurm/job\n"


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    def make(membership, files):
        for name, text in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n" if name != "membership" else text)

    monkeypatch.setattr(resources, "_CGROUPS", tmp_path)
    monkeypatch.setattr(resources, "_MEMBERSHIP", tmp_path / "membership")
    return make


def v1(folder, limit, used):
    stat = "inactive_file 1\ntotal_inactive_file 200\ntotal_active_file 100\ntotal_shmem 50"
    files = {"limit_in_bytes": limit, "usage_in_bytes": used, "stat": stat}
    return {f"memory/{folder}/memory.{name}": text for name, text in files.items()}


def v2(folder, limit, used):
    files = {"max": limit, "current": used, "stat": "file 350\nshmem 50\ninactive_file 200\nactive_file 100"}
    return {f"{folder}/memory.{name}": text for name, text in files.items()}


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (V2, v2("slurm/job", 1000, 900) | v2("slurm", "max", 5000)),
        (V2, v2("slurm/job", 9000, 500) | v2("slurm", 1000, 900)),
        (V2, v2(".", 1000, 900)),
        (V1, v1("slurm/job", 2**63 - 4096, 500) | v1("slurm", 1000, 900)),
        (V1, v1(".", 1000, 900)),
    ],
)
def test_the_tightest_cgroup_decides_and_its_page_cache_is_free(cgroups, membership, files):
    cgroups(membership, files)
    assert free_memory() == 400


def test_without_cgroups_the_machine_decides(cgroups):
    assert resources.free_memory() == pytest.approx(psutil.virtual_memory().available, rel=0.5)


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        (V2, {"slurm/cpu.max": "250000 100000", "slurm/job/cpu.max": "max 100000"}, 3),
        (V1, {"cpu/slurm/job/cpu.cfs_quota_us": 50000, "cpu/slurm/job/cpu.cfs_period_us": 100000}, 1),
        (V1, {"cpu/slurm/job/cpu.cfs_quota_us": -1, "cpu/slurm/job/cpu.cfs_period_us": 100000}, 64),
    ],
)
def test_a_nested_quota_limits_the_cores(cgroups, monkeypatch, membership, files, expected):
    monkeypatch.setattr(loky, "cpu_count", lambda: 64)
    cgroups(membership, files)
    assert cores_for(None) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these limits")
def test_free_memory_is_what_a_process_limit_leaves():
    program = """if True:
        import resource, psutil
        from stacker.data.limits import free_memory
        for limit, used in [(resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data")]:
            resource.setrlimit(limit, (getattr(psutil.Process().memory_info(), used) + 10**8, -1))
            print(round(free_memory() / 1e8, 1))
            resource.setrlimit(limit, (-1, -1))
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["1.0", "1.0"]


def test_a_process_limit_holds_for_each_worker_and_not_for_their_sum(monkeypatch):
    task = data("regression")
    monkeypatch.setattr(capacity, "process_headroom", lambda: 2 * task.train.values.nbytes)
    capacity.check_memory(task, 50)
    monkeypatch.setattr(capacity, "process_headroom", lambda: task.train.values.nbytes // 2)
    with pytest.raises(StackerError, match=r"needs at least .* in one process.*ulimit"):
        capacity.check_memory(task, 1)

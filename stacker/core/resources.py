"""The memory and cores that this process may use, under the limits of a container, a scheduler or `ulimit`."""

import math
from collections.abc import Iterator
from pathlib import Path

import psutil

_CGROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def free_memory() -> int:
    """The bytes that this process and its workers can still take between them."""
    return max(0, min([psutil.virtual_memory().available, *_cgroup_headrooms()]))


def process_headroom() -> float:
    """The bytes that this process alone can still take under `ulimit -v` and `ulimit -d`; infinite without them."""
    if not psutil.LINUX:
        return math.inf
    process = psutil.Process()
    memory = process.memory_info()
    limits = (process.rlimit(psutil.RLIMIT_AS)[0], memory.vms), (process.rlimit(psutil.RLIMIT_DATA)[0], memory.data)
    return min((max(0, limit - used) for limit, used in limits if limit != psutil.RLIM_INFINITY), default=math.inf)


def cpu_count() -> int:
    """The cores that affinity and CPU quotas leave. loky reads the quota of the outermost cgroup only."""
    import loky

    return int(min([loky.cpu_count(), *_cgroup_quotas()]))


def _cgroup_headrooms() -> Iterator[int]:
    """The bytes free in each cgroup. Page cache counts as free, since the kernel drops it before it kills."""
    for folder in _cgroups("memory"):
        limit = _words(folder / "memory.max") or _words(folder / "memory.limit_in_bytes")
        if limit and limit[0].isdigit():
            used = _words(folder / "memory.current") or _words(folder / "memory.usage_in_bytes") or ["0"]
            words = _words(folder / "memory.stat")
            stat = dict(zip(words[::2], words[1::2], strict=False))
            cache = sum(int(stat.get(f"total_{name}", stat.get(name, 0))) for name in ("active_file", "inactive_file"))
            yield int(limit[0]) - int(used[0]) + cache


def _cgroup_quotas() -> Iterator[int]:
    for folder in _cgroups("cpu"):
        words = _words(folder / "cpu.max") or _words(folder / "cpu.cfs_quota_us") + _words(folder / "cpu.cfs_period_us")
        if len(words) == 2 and words[0].isdigit():
            yield math.ceil(int(words[0]) / int(words[1]))


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup (v1 or v2) and its ancestors. A container sees only some of them."""
    for line in _read(_MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (_CGROUPS / (controllers and controller) / folder for folder in (own, *own.parents))


def _words(file: Path) -> list[str]:
    return _read(file).split()


def _read(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:
        return ""

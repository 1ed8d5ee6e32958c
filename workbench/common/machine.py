"""The cores and memory that this process may really use, container limits included."""

import importlib.util
import math
import os
import platform
import sys
from collections.abc import Iterator
from pathlib import Path

CGROUP_ROOT = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")


def allowed_cpus() -> list[int]:
    """Return the ids of the CPUs that this process may be scheduled on."""
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def cpu_quota() -> float | None:
    """Return the container's CPU allowance in cores, or None where it has none."""
    quotas = []
    for folder in _cgroup_folders("cpu"):
        words = _words(folder / "cpu.max") or (
            _words(folder / "cpu.cfs_quota_us") + _words(folder / "cpu.cfs_period_us")
        )
        if len(words) == 2 and words[0].isdigit():
            quotas.append(int(words[0]) / int(words[1]))
    return min(quotas, default=None)


def usable_cores() -> int:
    return max(1, math.ceil(min(len(allowed_cpus()), cpu_quota() or math.inf)))


def throttled_seconds() -> float:
    """Return how long the container has been held back by its CPU quota so far."""
    total = 0.0
    for folder in _cgroup_folders("cpu"):
        counters = _counters(folder / "cpu.stat")
        total += counters.get("throttled_usec", 0) / 1e6 + counters.get("throttled_time", 0) / 1e9
    return total


def memory_limit() -> int:
    """Return the bytes that this container may use in all."""
    return container_memory() or _host_memory()


def container_memory() -> int | None:
    """Return the container's limit in bytes, if that is below the host's memory."""
    host = _host_memory()
    return min((limit for limit, _ in _memory_cgroups() if limit < host), default=None)


def available_memory(allowed: int | None = None) -> int:
    """Return the bytes that can still be allocated, up to those `allowed` by the user.

    Every cgroup above the process counts, as Slurm's does. The file cache counts as free.
    """
    rooms = (limit - used for limit, used in _memory_cgroups())
    return max(0, min([_host_available(), *rooms, allowed or _host_memory()]))


def cpu_flags() -> frozenset[str]:
    """Return the CPU's instruction set extensions, as Linux names them. Empty elsewhere."""
    return frozenset(_cpu_info("flags", "Features").split())


def cpu_name() -> str:
    return _cpu_info("model name") or platform.processor() or platform.machine()


def _cpu_info(*keys: str) -> str:
    try:
        with open("/proc/cpuinfo") as lines:
            return next(
                (line.partition(":")[2].strip() for line in lines if line.startswith(keys)), ""
            )
    except OSError:
        return ""


def _host_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _host_available() -> int:
    if sys.platform == "linux":  # without psutil, since workers ask this too
        words = _words(Path("/proc/meminfo"))
        return 1024 * int(words[words.index("MemAvailable:") + 1])
    if not importlib.util.find_spec("psutil"):  # a worker under the user's own Python
        return _host_memory() // 2
    import psutil

    return psutil.virtual_memory().available


def _memory_cgroups() -> Iterator[tuple[int, int]]:
    for folder in _cgroup_folders("memory"):
        limit = _words(folder / "memory.max") or _words(folder / "memory.limit_in_bytes")
        used = _words(folder / "memory.current") or _words(folder / "memory.usage_in_bytes")
        if limit and used and limit[0].isdigit():
            stat = _counters(folder / "memory.stat")
            file_cache = sum(
                stat.get(f"total_{name}", stat.get(name, 0))
                for name in ("inactive_file", "active_file")
            )
            yield int(limit[0]), int(used[0]) - file_cache


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """Yield this process's cgroup and its ancestors, under v1 and v2. Any may set a limit."""
    try:
        lines = OWN_CGROUPS.read_text().splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        root = CGROUP_ROOT / controller if controllers else CGROUP_ROOT
        own = Path(path.lstrip("/"))
        yield from (root / part for part in (own, *own.parents))


def _words(file: Path) -> list[str]:
    try:
        return file.read_text().split()
    except OSError:
        return []


def _counters(file: Path) -> dict[str, int]:
    words = _words(file)
    return {name: int(value) for name, value in zip(words[::2], words[1::2], strict=False)}

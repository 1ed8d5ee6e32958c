import math
import os
from pathlib import Path


def container_limits(root: str = "/sys/fs/cgroup", own: str = "/proc/self/cgroup") -> tuple:
    """The cores that may be used, and the bytes or else 0. TensorFlow sees only the host's."""

    def numbers(folder: Path, *names: str) -> list[int]:
        files = [folder / name for name in names if (folder / name).exists()]
        return [int(word) for file in files for word in file.read_text().split() if word.isdigit()]

    if not Path(own).exists():
        return os.cpu_count(), 0
    cores, memory = [len(os.sched_getaffinity(0))], []
    for line in Path(own).read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for controller in controllers.split(","):
            for folder in (Path(root, controller, each) for each in (group, *group.parents)):
                quota = numbers(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
                if len(quota) == 2:
                    cores.append(math.ceil(quota[0] / quota[1]))
                memory += numbers(folder, "memory.max", "memory.limit_in_bytes")
    host = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min(cores), min((limit for limit in memory if limit < host), default=0)

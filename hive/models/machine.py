"""What this process may really use, which in a container is less than the machine has."""

import math
import os
from pathlib import Path

CGROUP = Path("/sys/fs/cgroup")  # versions 2 and 1 of cgroups name their files differently


def cores(*, physical: bool = True) -> int:
    """Within the affinity mask and the cgroup's quota. Hyperthreads help checks, but slow llama.cpp."""
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    if quota := _numbers("cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")[:2]:
        counts.append(math.ceil(quota[0] / quota[1]))
    if physical:
        import psutil  # slow to import, and checks do without it

        counts.append(psutil.cpu_count(logical=False) or counts[0])
    return min(counts)


def memory() -> int:
    """The total, in bytes. What is free just now is ignored, so that a model loads the same way each time."""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical, *_numbers("memory.max", "memory/memory.limit_in_bytes")])


def _numbers(*names: str) -> list[int]:
    """What these files of the cgroup hold; nothing if one says that there is no limit, as max or -1."""
    paths = (CGROUP / name for name in names)
    words = [word for path in paths if os.access(path, os.R_OK) for word in path.read_text().split()]
    return list(map(int, words)) if all(word.isdigit() for word in words) else []

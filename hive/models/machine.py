"""What this process may really use, which in a container is less than the machine has."""

import os
from functools import cache
from pathlib import Path

import joblib

CGROUP_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


@cache
def cores() -> int:
    """Physical cores, within the affinity mask and the cgroup's quota."""
    return int(min(joblib.cpu_count(only_physical_cores=True), joblib.cpu_count()))


def memory() -> int:
    """Bytes in all. What is free just now is ignored, so that a model loads the same way each time."""
    limits = [path.read_text().strip() for path in CGROUP_LIMITS if os.access(path, os.R_OK)]
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical, *(int(limit) for limit in limits if limit.isdigit())])

"""Cores and memory, within a container's limits."""

import os

import psutil
import pytest

from hive.models import machine


@pytest.mark.parametrize(
    ("files", "logical", "physical"),
    [
        ({}, 12, 8),
        ({"cpu.max": "max 100000"}, 12, 8),
        ({"cpu.max": "250000 100000"}, 3, 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 12, 8),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1, 1),
    ],
)
def test_cores_are_within_the_mask_and_the_quota(monkeypatch, tmp_path, files, logical, physical):
    (tmp_path / "cpu").mkdir()
    for name, text in (files | {"memory.max": 4096}).items():
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(machine, "CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(12), raising=False)
    monkeypatch.setattr(psutil, "cpu_count", lambda logical: 8)
    assert (machine.cores(physical=False), machine.cores(), machine.memory()) == (logical, physical, 4096)

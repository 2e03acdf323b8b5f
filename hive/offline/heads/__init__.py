"""Collects states, and fits, verifies and imports decision heads."""

from hive.judge.registry import load
from hive.offline.heads.arrays import fit
from hive.offline.heads.verifying import verify

__all__ = ["fit", "load", "verify"]

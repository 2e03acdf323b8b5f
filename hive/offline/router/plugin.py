"""Installed as `hive_router`, since `verifiers` looks for a plugin's classes in a top-level `__all__`."""

from hive.core.validate import needing

with needing("verifiers", "The routing environment"):
    from hive.offline.router.environment import OneCall, RouterEnv, RouterTaskset, load_environment
    from hive.offline.router.report import report

__all__ = ["OneCall", "RouterEnv", "RouterTaskset", "load_environment", "report"]

"""hive checks every answer of a local language model before serving it."""

from importlib.util import find_spec

if not find_spec("hive._native"):
    raise ImportError(
        f"Python found hive's source in {__path__[0]}, which is not built. Leave that clone, or install it "
        "with `pip install -e .` or `make`."
    )

from hive.api import Hive
from hive.core.errors import HiveError
from hive.core.records import Decision, Finding
from hive.core.result import Result
from hive.core.task import Task
from hive.kinds.checker import check, check_many, prepare

__all__ = ["Decision", "Finding", "Hive", "HiveError", "Result", "Task", "check", "check_many", "prepare"]

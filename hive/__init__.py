"""hive checks every answer of a local language model before serving it."""

from hive.api import Hive
from hive.checks.standalone import check, check_many
from hive.core.errors import HiveError
from hive.core.records import Decision, Finding, Result
from hive.core.task import Task

__all__ = ["Decision", "Finding", "Hive", "HiveError", "Result", "Task", "check", "check_many"]

"""The only code that sees answer keys: task sets, scoring, fitting and learning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hive.offline.estimator import RoutineClassifier
    from hive.offline.routines.learning import learn

__all__ = ["RoutineClassifier", "learn"]

HOMES = {"RoutineClassifier": "hive.offline.estimator", "learn": "hive.offline.routines.learning"}


def __getattr__(name: str) -> Any:
    """Every command imports this package, and few need SciPy or scikit-learn."""
    if name not in HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(HOMES[name]), name)

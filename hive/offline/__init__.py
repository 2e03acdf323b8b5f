"""The only code that sees answer keys: task sets, scoring, fitting and learning."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hive.offline.routines.learning import learn

__all__ = ["learn"]


def __getattr__(name: str) -> Any:
    """Every command imports this package, and few need SciPy."""
    if name != "learn":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from hive.offline.routines.learning import learn

    return learn

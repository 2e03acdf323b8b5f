"""Runs a user's own check, which is a plain function of the parsed value."""

from collections.abc import Callable
from typing import Any

from hive.core.errors import TaskError, brief
from hive.core.records import Finding


def name_of(check: Callable[[Any], object]) -> str:
    return getattr(check, "__name__", type(check).__name__)


def check_with(check: Callable[[Any], object], value: Any) -> list[Finding]:
    name = name_of(check)
    try:
        said = check(value)
    except AssertionError as error:
        said = str(error)
    except (Exception, SystemExit) as error:
        raise TaskError(f"the check {name} raised {error!r}") from error
    if isinstance(said, str):
        return [Finding(name, brief(said) or f"the check {name} failed")]
    if said is not None and type(said).__name__ not in ("bool", "bool_"):  # numpy's is one too
        raise TaskError(f"the check {name} returned {said!r}; it must return None, True, False or a string")
    return [] if said is None or said else [Finding(name, f"the check {name} failed")]

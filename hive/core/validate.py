"""Checks of the arguments that users pass, each failing with the argument's name.

They run before every `check`, so for speed they try builtin types first, and build messages last.
"""

import shlex
from collections.abc import AsyncIterable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any, NoReturn

from hive.core.errors import HiveError, brief
from hive.core.frames import is_frame


def refuse(name: str, wanted: str, value: object) -> NoReturn:
    raise HiveError(f"{name} must be {wanted}, not {brief(repr(value), 80)}")


def require(holds: bool, name: str, wanted: str, value: object) -> None:
    if not holds:
        refuse(name, wanted, value)


@contextmanager
def needing(extra: str, what: str) -> Iterator[None]:
    """Turns a failed import into an error that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise lacking(extra, f"{what} needs {error.name}") from None


def lacking(extra: str, why: str) -> HiveError:
    """It names the extra's own packages, since a user may have no clone, and no index has hive."""
    from importlib.metadata import requires  # slow to import

    listed = (line.partition("; extra == ") for line in requires("hive-cascade") or ())
    packages = [package for package, _, name in listed if name.strip("'\"") == extra]
    return HiveError(f"{why}, from hive's `{extra}` extra. Run: {shlex.join(['pip', 'install', *packages])}")


def whole(name: str, value: Any, least: int, most: int = 2**31 - 1) -> None:
    is_whole = type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))
    if not (is_whole and least <= value <= most):
        refuse(name, f"a whole number from {least:,} to {most:,}", value)


def amount(name: str, value: Any, *, zero: bool) -> None:
    is_real = type(value) in (int, float) or (isinstance(value, Real) and not isinstance(value, bool))
    if not (is_real and (0 < value <= 1e6 or (zero and value == 0))):
        refuse(name, f"a number {'from' if zero else 'above'} 0, up to 1,000,000", value)


def price(written: str) -> tuple[float, float]:
    """IN/OUT, in dollars for a million tokens."""
    try:
        of_prompt, of_answer = map(float, written.replace("$", "").split("/"))
    except ValueError:
        refuse("price", "dollars for a million tokens in and out, as 0.15/0.60", written)
    for dollars in (of_prompt, of_answer):
        amount("price", dollars, zero=True)
    return of_prompt, of_answer


def precision(value: object, name: str = "precision") -> None:
    holds = isinstance(value, float) and 0.5 <= value <= 0.9999
    require(holds, name, "from 0.5 to 0.9999 (write 0.95 for 95%)", value)


def many(name: str, items: object) -> None:
    holds = isinstance(items, Iterable | AsyncIterable) and not isinstance(items, str | Mapping)
    require(holds and not is_frame(items), name, f"a list of {name}", items)


def text(name: str, value: object) -> None:
    require(isinstance(value, str), name, "text", value)
    try:
        str(value).encode()
    except UnicodeEncodeError as error:
        raise HiveError(f"{name} is not valid Unicode at character {error.start}") from None


def decoding(max_tokens: int | None, temperature: float | None, seed: int | None) -> None:
    if max_tokens is not None:
        whole("max_tokens", max_tokens, 1)
    if temperature is not None:
        amount("temperature", temperature, zero=True)
    if seed is not None:
        whole("seed", seed, 0, 2**64 - 1)

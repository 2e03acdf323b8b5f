"""Helpers for declaring settings. A constraint's `title` is what errors say a value must be."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BeforeValidator, Field
from pydantic.fields import FieldInfo

Group = Literal["solving", "writing", "ladder", "budgets", "human", "sources", "routine"]
Stored = Literal[
    "if changed",  # in cache keys and manifests while off its default, so adding it spoils no stored file
    "key",  # in every cache key, in the order of declaration, and in every manifest
    "decode",  # in every manifest
    "machine",  # in every manifest, but a run may resume with another value
    "nowhere",  # a model or file name (the manifest has its contents), or a limit that may change on resume
]


@dataclass(frozen=True)
class Use:
    """Where a setting appears, besides the arguments of `Hive` and hive.toml."""

    flag: Group | None = None  # commands take their flags by group
    stored: Stored = "if changed"
    metavar: str | None = None
    per_request: bool = False  # a request to the server may set it, under `hive`


def use_of(field: FieldInfo) -> Use:
    return next((item for item in field.metadata if isinstance(item, Use)), Use())


def must_be(wanted: str, **bounds: Any) -> Any:
    return Field(title=wanted, **bounds)


def whole(least: int, most: int = 2**31 - 1) -> Any:
    return must_be(f"a whole number from {least:,} to {most:,}", ge=least, le=most)


def _not_empty(value: object) -> object:
    if value == "":  # pydantic's min_length would refuse a file name that is not UTF-8
        raise ValueError
    return value


NOT_EMPTY = BeforeValidator(_not_empty)
AMOUNT = must_be("a number from 0, up to 1,000,000", ge=0, le=1e6)
SHARE = Field(ge=0, le=1, title="a number from 0 to 1")
SECONDS = must_be("a number above 0, up to 1,000,000", gt=0, le=1e6)
SWITCH = must_be("true or false")
ANY_CASE = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)

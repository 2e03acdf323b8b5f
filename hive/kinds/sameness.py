"""Whether a structured answer is the one in a key, which a person wrote and may have typed differently."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

NOTHING: tuple[Any, ...] = (None, "", [], {})
THOUSANDS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3})+(?![\d,])")
NUMERAL = re.compile(r"((?:(?<![\w.-])(?:-?\.|-))?\d+(?:\.\d+)*%?)")


class AnyOf(tuple[Any, ...]):
    """In a key, the values that are all right."""


def is_same(key: Any, value: Any) -> bool:
    """Leaf by leaf. A member that is null or empty is the same as one that is left out."""
    if isinstance(key, AnyOf):
        return any(is_same(allowed, value) for allowed in key)
    if isinstance(key, dict) and isinstance(value, dict | None):
        value = value or {}
        return all(is_same(key.get(name), value.get(name)) for name in key.keys() | value.keys())
    if key in NOTHING and isinstance(value, dict):
        return is_same({}, value)
    if key in NOTHING or value in NOTHING:
        return key in NOTHING and value in NOTHING
    if isinstance(key, list) and isinstance(value, list):
        return len(key) == len(value) and all(map(is_same, key, value))
    if isinstance(key, str) and isinstance(value, str):
        return _gist(key) == _gist(value)
    return isinstance(key, bool) == isinstance(value, bool) and bool(_number(key) == _number(value))


def is_same_in_any_order(keys: Sequence[Any], values: Sequence[Any]) -> bool:
    """Bipartite matching by augmenting paths, since a value may fit several keys."""
    owners: dict[int, int] = {}

    def pair(key: int, tried: set[int]) -> bool:
        for place, value in enumerate(values):
            if place not in tried and is_same(keys[key], value):
                tried.add(place)
                if place not in owners or pair(owners[place], tried):
                    owners[place] = key
                    return True
        return False

    return len(keys) == len(values) and all(pair(key, set()) for key in range(len(keys)))


def _gist(text: str) -> list[str]:
    """Without case, spaces or punctuation. Numerals stay whole and apart, so that 1.50 is not 150."""
    text = _without_thousands(unicodedata.normalize("NFKC", text).casefold())
    if not any(map(str.isalnum, text)):  # as in an operator, punctuation is all that it says
        return ["".join(text.split())]
    parts = NUMERAL.split(text)
    parts[::2] = ("".join(filter(_is_meaningful, words)) for words in parts[::2])
    return parts


def _is_meaningful(character: str) -> bool:
    return unicodedata.category(character)[0] not in "PZC"


def _without_thousands(text: str) -> str:
    return THOUSANDS.sub(lambda found: found[0].replace(",", ""), text)


def _number(value: Any) -> Any:
    """A key may quote a number that the schema does not, or the other way round."""
    if isinstance(value, str):
        for read in (int, float):
            with suppress(ValueError):
                return read(_without_thousands(value))
    return value

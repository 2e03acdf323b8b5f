"""Tests as one text: Python, or else the JSON of pairs of standard input and expected output."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from hive.core import validate
from hive.core.errors import HiveError

Tests = str | Sequence[str] | Sequence[Sequence[str] | Mapping[str, Any]]
WANTED = "Python text, or a list of pairs of texts: an input and its output"
OPENS_PAIRS = re.compile(r"\ufeff?\s*\[\s*[\[{]\s*\"")


def as_text(tests: Any) -> Any:
    """Lines are joined. A list may come as JSON, as it does from a file or a table's cell."""
    if isinstance(tests, str) and OPENS_PAIRS.match(tests):
        try:
            tests = json.loads(tests.removeprefix("\ufeff"), strict=False)
        except (ValueError, RecursionError) as error:
            raise HiveError(f"the tests begin as a list of pairs, but are not valid JSON: {error}") from None
    elif isinstance(tests, str) and tests.startswith('["'):
        with suppress(ValueError, RecursionError):
            tests = json.loads(tests)
    if isinstance(tests, str | None):
        return tests
    validate.require(isinstance(tests, list | tuple), "tests", WANTED, tests)
    if all(isinstance(test, str) for test in tests):
        return "\n".join(tests)
    return json.dumps(list(map(_pair, tests)), ensure_ascii=False)


def _pair(test: Any) -> tuple[str, str]:
    pair: Any = (test.get("input"), test.get("output")) if isinstance(test, Mapping) else test
    is_pair = isinstance(pair, list | tuple) and len(pair) == 2 and all(isinstance(t, str) for t in pair)
    validate.require(is_pair, "tests", WANTED, test)
    return pair[0].replace("\r\n", "\n"), trimmed(pair[1])


def trimmed(output: str) -> str:
    """As contests compare it: without white space at the end of a line, or of the whole."""
    return "\n".join(line.rstrip() for line in output.split("\n")).rstrip()


def has_pairs(tests: object) -> bool:
    return isinstance(tests, str) and tests.startswith('[["')


def pairs_in(tests: str) -> list[tuple[str, str]]:
    return [(given, output) for given, output in json.loads(tests)]

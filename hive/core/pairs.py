"""Tests as one script, whether they came as text, as lines, or as pairs of input and output."""

import ast
from collections.abc import Mapping, Sequence
from typing import Any

from hive.core import validate

Tests = str | Sequence[str] | Sequence[Sequence[str] | Mapping[str, str]]
HEADER = "# printed(text) is what the program prints, given this standard input.\n"


def as_script(tests: Any) -> Any:
    """What is none of these is left for the caller to refuse."""
    if not isinstance(tests, list | tuple):
        return tests
    if all(isinstance(test, str) for test in tests):
        return "\n".join(tests)
    pairs = map(_pair, tests)
    return HEADER + "\n".join(f"assert printed({given!r}) == {trimmed(wanted)!r}" for given, wanted in pairs)


def _pair(test: Any) -> tuple[str, str]:
    pair: Any = (test.get("input"), test.get("output")) if isinstance(test, Mapping) else test
    is_pair = isinstance(pair, list | tuple) and len(pair) == 2 and all(isinstance(t, str) for t in pair)
    validate.require(is_pair, "tests", "Python text, or pairs of texts: an input and its output", test)
    return pair[0].replace("\r\n", "\n"), pair[1]


def trimmed(output: str) -> str:
    """As contests compare it: without white space at the end of a line, or of the whole."""
    return "\n".join(line.rstrip() for line in output.split("\n")).rstrip()


def has_pairs(tests: object) -> bool:
    return isinstance(tests, str) and tests.startswith(HEADER)


def pairs_in(tests: str) -> list[tuple[str, str]]:
    found = []
    for node in ast.parse(tests).body:
        match node:
            case ast.Assert(
                ast.Compare(ast.Call(_, [ast.Constant(str(given))]), _, [ast.Constant(str(out))])
            ):
                found.append((given, out))
    return found

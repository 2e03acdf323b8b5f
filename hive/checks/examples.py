"""Turns the examples in a function's docstring into asserts. What is not plainly an example is skipped."""

import ast
import re

from hive.checks.solution import parse

ARROW = r"\s*(?:#\s*)?(?:={1,3}>|={1,2}|-->|->|➞|should return|returns?)\s*"
MOST_LINE = 1000


def example_tests(source: str, function: str) -> str:
    """Asserts for each `>>> f(1)` over its result, and each `f(1) == 2`, `f(1) => 2` and the like."""
    lines = [line.strip() for line in source.splitlines() if len(line) <= MOST_LINE]
    asserts = []
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        text = line[start:] if (start := line.find(f"{function}(")) >= 0 else ""
        prefix = line[: max(start, 0)]
        if re.search(r"[\w(]$", prefix):  # part of a longer name, or an argument of something else
            continue
        pairs = [(text[: arrow.start()], text[arrow.end() :]) for arrow in re.finditer(ARROW, text)]
        if prefix.strip() == ">>>":
            pairs.append((text, following))
        asserts += [test for call, result in pairs if (test := _as_assert(call, result))][:1]
    return "\n".join(asserts)


def _as_assert(call: str, result: str) -> str | None:
    result = {"true": "True", "false": "False"}.get(result := result.rstrip("."), result)
    match parse(call), parse(result):
        case ast.Module([ast.Expr(ast.Call(ast.Name()) as called)]), ast.Module([ast.Expr(expected)]):
            try:
                *_, value = map(
                    ast.literal_eval, [*called.args, *(k.value for k in called.keywords), expected]
                )
            except (ValueError, TypeError):
                return None
            if isinstance(value, float):
                return f"assert abs({ast.unparse(called)} - {value!r}) < 1e-6"
            return f"assert {ast.unparse(called)} == {value!r}"
    return None

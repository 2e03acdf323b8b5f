"""Finds the JSON value that a chat reply gives as its answer.

It is the last value that has the schema's shape. If that is broken, or may be only a remark on an
earlier one, there is no answer.
"""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from hive.checks.schema import is_echo

MOST_DEPTH = 100
NEAR = 80  # characters before a value that may introduce it
FENCE = r"```[^\S\n]*+(?P<language>[\w+-]*+)[^\n`{\[]{0,80}+\n"
# `{name}` and `[see below]` open no value.
OPENS = r"""\{(?=\s*+(?:["'“}/.]|\w++\s*+:|\Z))|\[(?=\s*+(?:[-\d"'{\[\]]|(?:true|false|null)\b|\Z))"""
START = re.compile(f"(?P<fence>{FENCE}|```)|{OPENS}")
STRING_OR_BRACKET = re.compile(r'"(?:[^"\\\n]|\\.)*+"?|[{}\[\]()]|```')
# xs[0], "see [1]", and the interval [0, 1)
IN_PROSE = re.compile(
    r"(?<=[\w\])])\[|(?<=[^\s:] )\[(?:\d{1,3}| ?)\]|\[[^\[\]()\"\n]{1,40}+\)"
    r"|\[[^\[\]\n]{1,80}+\]\(|\[\d{1,3}\] \w"
)
# A value that closed too early goes on after its end, or is a member of one that did.
GOES_ON = re.compile(
    r"""\s*+(?:,\s*+)?(?:[}\]]|["'][^"'\n]*+["']\s*+:\s*+(?:[-"'\d{\[]|true|false|null))"""
    r"""|\s*+,\s*+(?:[{\[]|\w++\s*+:\s*+["\d{\[]|(?:"[^"\n]*+"|[-+.\w]++)\s*+(?:,\s*+["\d]|[}\]]))"""
)
MEMBER = re.compile(r"""(?:(?:^|[{,])\s*"[^"\n]*"\s*: *|[}\]]\s*,\s*)\Z""", re.MULTILINE)
# Nothing but these words tells an example that follows the answer from a correction of it.
EXAMPLE = re.compile(
    r"\b(?:(?<!this )(?<!your )examples?|e\.g\.|for instance|such as|not|instead of|rather than"
    r"|would (?:be|give|look like)|if [^.\n]*(?:return|use|give))[\s:,*`]*(?:```\w*\s*)?\Z",
    re.IGNORECASE,
)
KEY = re.compile(r"""(\w++)["']?\s*+:""")
BROKEN: Any = object()


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not JSON")
    return number


DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)


class Candidate(NamedTuple):
    value: Any
    text: str
    is_framed: bool = True  # by a fence, or by line breaks or a colon, and not within a sentence
    is_example: bool = False

    @property
    def keys(self) -> set[str]:
        if self.value is BROKEN:
            return set(KEY.findall(self.text))
        return set(self.value) if isinstance(self.value, dict) else set()


def find_json(reply: str, schema: dict[str, Any] | None = None) -> tuple[Any, str] | None:
    """The value and its text. The schema tells an attempt at the answer from other JSON."""
    if (whole := _decoded(reply)) is not BROKEN:
        return whole, reply
    ranked = [(_rank(one, schema or {}), one) for one in _candidates(reply)]
    best = max((rank for rank, _ in ranked), default=None)
    answer = _last([one for rank, one in ranked if rank == best])
    return None if answer is None or answer.value is BROKEN else (answer.value, answer.text)


def _rank(candidate: Candidate, schema: dict[str, Any]) -> tuple[bool, ...]:
    return not is_echo(candidate.value, schema), not candidate.is_example, _has_shape(candidate, schema)


def _last(candidates: list[Candidate]) -> Candidate | None:
    """None if a sentence after a framed value holds another version, which it may correct or discuss."""
    answer, is_clear = None, True
    for later in candidates:
        if answer is None or later.is_framed:
            answer, is_clear = later, True
        elif _is_version(later, answer):
            answer, is_clear = later, is_clear and not answer.is_framed
    return answer if is_clear else None


def _is_version(later: Candidate, answer: Candidate) -> bool:
    """Whether it is like the answer, and is no quotation from it."""
    is_alike = later.text[0] == answer.text[0] and (later.keys & answer.keys or later.keys == answer.keys)
    return bool(is_alike) and "".join(later.text.split()) not in "".join(answer.text.split())


def _has_shape(candidate: Candidate, schema: dict[str, Any]) -> bool:
    if schema.get("properties"):
        return not candidate.keys.isdisjoint(schema["properties"])
    return candidate.text.startswith({"object": "{", "array": "["}.get(str(schema.get("type")), ""))


def _candidates(reply: str) -> Iterator[Candidate]:
    """Objects and arrays, or a scalar that fills a fence. A fence within a string is never seen."""
    at, language = 0, None  # of the fence that is open
    while found := START.search(reply, at):
        start, at = found.span()
        if found["fence"]:
            language = (found["language"] or "").lower() if language is None else None
            if language is None or found["language"] is None:
                at = start + len("```")
                continue
            end = closing if (closing := reply.find("```", at)) >= 0 else len(reply)
            body = reply[at:end].strip()
            if not body.startswith(("{", "[")) and (scalar := _decoded(body)) is not BROKEN:
                yield Candidate(scalar, body, is_example=_is_code(language))
                at = end
            continue
        at, before = _closing(reply, start), reply[max(start - NEAR, 0) : start]
        if IN_PROSE.match(reply, start):
            continue
        text, is_cut = reply[start:at], GOES_ON.match(reply, at) or MEMBER.search(before)
        is_inline = re.search(r"[^\s:*`][ `*]*\Z", before) or re.match(r"[ ,`*]*\w", reply[at : at + NEAR])
        yield Candidate(
            BROKEN if is_cut else _decoded(text),
            text,
            is_framed=language is not None or not is_inline,
            is_example=_is_code(language) or bool(EXAMPLE.search(before)),
        )


def _is_code(language: str | None) -> bool:
    """A value in such a fence shows how the answer is used, unless there is no other."""
    return bool(language) and "json" not in str(language)


def _closing(text: str, start: int) -> int:
    """Where the bracket at `start` closes, or its fence does."""
    depth = 0
    for token in STRING_OR_BRACKET.finditer(text, start):
        if token[0] == "```":
            return token.start()
        depth += (token[0] in "{[(") - (token[0] in "}])")  # round ones too, for [0, 1)
        if not depth:
            return token.end()
    return len(text)


def _decoded(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        if _fits(value := DECODER.decode(text), MOST_DEPTH):
            return value
    return BROKEN


def _fits(value: Any, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return True
    inner = value.values() if isinstance(value, dict) else value
    return depth > 0 and all(_fits(part, depth - 1) for part in inner)

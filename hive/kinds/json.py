"""An answer that is a JSON value, perhaps of a schema.

In a chat reply, it is the last value that has the schema's shape. If that is broken, or may be only a
remark on an earlier one, there is no answer.
"""

import json
import math
import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple

from hive.checks.leaves import leaves, written_at
from hive.checks.schema import as_json_schema, check_schema, is_echo, outline, untitled
from hive.core.kind import Found, Kind, Reply, Token, overlapping, probability, reply_tokens
from hive.core.messages import reworded
from hive.core.records import Draft, Field, Message, Place, Report
from hive.core.task import Task

# A key; a string; or a number, a literal, or the end of a list, which might have gone on.
PART = re.compile(r'"(?:[^"\\]|\\.)*+"\s*+:|"(?P<text>(?:[^"\\]|\\.)*+)"|(?P<other>[-+.\w]++|\])')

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


class Json(Kind):
    name = "json"
    instruction = "Reply with JSON only."
    asked_for = "json only"
    wanted = "valid JSON"
    takes = ("schema",)
    is_block = True

    def asked(self, task: Task) -> list[Message]:
        """What tasks have in common comes first, so that a run reads it once."""
        if (schema := self.schema(task)) is None:
            return super().asked(task)
        wanted = f"{self.instruction} Follow this JSON Schema:\n{json.dumps(schema, ensure_ascii=False)}"
        return reworded(task.messages, lambda prompt: f"{wanted}\n\n{prompt}")

    def asking(self, task: Task) -> list[str]:
        schema = None if task.schema is None else as_json_schema(task.schema)
        shown = [] if schema is None else [f"Follow this JSON Schema:\n{json.dumps(schema)}"]
        return shown + super().asking(task)

    def schema(self, task: Task) -> dict[str, Any] | None:
        return None if task.schema is None else untitled(as_json_schema(task.schema))

    def validate(self, task: Task) -> None:
        outline(task.schema)

    def find(self, reply: str, task: Task) -> Found | None:
        return Found(*found) if (found := find_json(reply, outline(task.schema))) else None

    def check(self, report: Report, reply: Reply, task: Task) -> Report:
        if report.findings:
            return report
        if reply.draft:
            report = replace(report, leaves=reply.draft.fields or scored_fields(report.value, reply.draft))
        if task.schema is None:
            return report.adding("json", [])  # it parsed, which it might not have
        value, findings = check_schema(task.schema, report.answer, report.value)
        return replace(report, value=value).adding("json", findings)

    def sureness(self, tokens: Sequence[Token], value: Any) -> float | None:
        """Every value has to be right. Keys and punctuation are the schema's, and not the model's."""
        written, start = _json_in(tokens)
        parts = PART.finditer("".join(token.text for token in tokens), start, start + len(written))
        chosen = overlapping(tokens, [part.span(part.lastgroup) for part in parts if part.lastgroup])
        return probability(chosen) if chosen else super().sureness(tokens, value)


class _Written(NamedTuple):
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
    ranked = [(_rank(one, schema or {}), one) for one in _values_in(reply)]
    best = max((rank for rank, _ in ranked), default=None)
    answer = _last([one for rank, one in ranked if rank == best])
    return None if answer is None or answer.value is BROKEN else (answer.value, answer.text)


def _rank(written: _Written, schema: dict[str, Any]) -> tuple[bool, ...]:
    return not is_echo(written.value, schema), not written.is_example, _has_shape(written, schema)


def _last(values: list[_Written]) -> _Written | None:
    """None if a sentence after a framed value holds another version, which it may correct or discuss."""
    answer, is_clear = None, True
    for later in values:
        if answer is None or later.is_framed:
            answer, is_clear = later, True
        elif _is_version(later, answer):
            answer, is_clear = later, is_clear and not answer.is_framed
    return answer if is_clear else None


def _is_version(later: _Written, answer: _Written) -> bool:
    """Whether it is like the answer, and is no quotation from it."""
    is_alike = later.text[0] == answer.text[0] and (later.keys & answer.keys or later.keys == answer.keys)
    return bool(is_alike) and "".join(later.text.split()) not in "".join(answer.text.split())


def _has_shape(written: _Written, schema: dict[str, Any]) -> bool:
    if schema.get("properties"):
        return not written.keys.isdisjoint(schema["properties"])
    return written.text.startswith({"object": "{", "array": "["}.get(str(schema.get("type")), ""))


def _values_in(reply: str) -> Iterator[_Written]:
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
                yield _Written(scalar, body, is_example=_is_code(language))
                at = end
            continue
        at, before = _closing(reply, start), reply[max(start - NEAR, 0) : start]
        if IN_PROSE.match(reply, start):
            continue
        text, is_cut = reply[start:at], GOES_ON.match(reply, at) or MEMBER.search(before)
        is_inline = re.search(r"[^\s:*`][ `*]*\Z", before) or re.match(r"[ ,`*]*\w", reply[at : at + NEAR])
        yield _Written(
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


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not JSON")
    return number


DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)


def _decoded(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        if _is_within_depth(value := DECODER.decode(text), MOST_DEPTH):
            return value
    return BROKEN


def _is_within_depth(value: Any, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return True
    inner = value.values() if isinstance(value, dict) else value
    return depth > 0 and all(_is_within_depth(part, depth - 1) for part in inner)


def scored_fields(value: Any, draft: Draft) -> dict[Place, Field]:
    """Each leaf with the model's confidence. One that was left out takes that of its object's end."""
    tokens = reply_tokens(draft)
    written, start = _json_in(tokens)
    chances = chances_in(written, [*tokens, Token(" ", draft.ending)], start)
    return {
        place: Field(leaf, None, chances.get(place, chances.get(place[:-1]))) for place, leaf in leaves(value)
    }


def _json_in(tokens: Sequence[Token]) -> tuple[str, int]:
    """The answer's JSON, and where it starts in the tokens' text."""
    text = "".join(token.text for token in tokens)
    written = found[1] if (found := find_json(text.strip())) else ""
    return written, text.rfind(written)


def chances_in(written: str, tokens: Sequence[Token], offset: int) -> dict[Place, float]:
    """The probability of each scalar, and of each list's or object's end. `written` starts at `offset`."""
    ends = list(accumulate(len(token.text) for token in tokens))
    totals = [0.0, *accumulate(token.logprob for token in tokens)]
    chances, last = {}, 0
    for place, start, end in written_at(written):
        is_scalar = written[start] not in "[{"
        first = max(bisect(ends, offset + start), 0 if is_scalar else last)
        end += written[end - 1].isdigit() or not is_scalar  # the next token shows that it did not go on
        last = min(bisect(ends, offset + end - 1) + 1, len(tokens))
        chances[place] = min(math.exp(totals[last] - totals[first]), 1.0)
    return chances

"""Writes a reply's code in the place of the user's, with the user's comments, indentation and line ends."""

import ast
import io
import re
import tokenize
from bisect import bisect_left
from difflib import SequenceMatcher
from functools import cached_property, partial
from itertools import accumulate
from typing import Any, NamedTuple

from hive.jobs.source import tree_of, with_newline

LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")  # `splitlines` would also end one at a form feed
COMMENT = re.compile(r"(?:[ \t]*#[^\r\n]*)?")
PLAIN_STRING = re.compile(r'^(\w*)"([^"\'\\]*)"$')
Span = tuple[int, int]


class Token(NamedTuple):
    start: int
    end: int
    kind: int
    text: str


class Row(NamedTuple):
    """One line of code, or several that a string or a backslash joins."""

    above: str  # comments and blank lines
    margin: str
    depth: int | None  # of blocks; None inside brackets
    tokens: tuple[str, ...]
    code: str
    comment: str
    end: str


class ParsedFile:
    """Code, and where its nodes are. Offsets count characters."""

    def __init__(self, text: str) -> None:
        self.text, self.tree, self.lines = text, tree_of(text), [*LINE.findall(text), ""]
        self.starts = [0, *accumulate(map(len, self.lines))]
        self.newline = found[0] if (found := re.search(r"\r\n?|\n", text)) else "\n"

    def start(self, node: Any) -> int:
        """Where a node begins, after any decorators."""
        return self._offset(node.lineno, node.col_offset)

    def span(self, first: Any, last: Any = None) -> Span:
        """From any decorators of the first node, to any comment beside the last."""
        start, last = self.start(first), last or first
        if decorators := getattr(first, "decorator_list", None):
            start = self.text.rfind("@", 0, self.start(decorators[0]))
        return start, self.past_comment(self._offset(last.end_lineno, last.end_col_offset))

    def signature(self, node: Any) -> Span:
        """From `def` or `class` to the colon, which is the last token before the body."""
        index = bisect_left(self._tokens, (self.span(node.body[0])[0],))
        colon = next(end for _, end, kind, _ in reversed(self._tokens[:index]) if kind == tokenize.OP)
        return self.start(node), colon

    def past_comment(self, at: int) -> int:
        return found.end() if (found := COMMENT.match(self.text, at)) else at

    def line(self, node: ast.AST) -> int:
        """The index of its first line, with any decorators."""
        return bisect_left(self.starts, self.span(node)[0] + 1) - 1

    def before(self, at: int) -> str:
        """What its line holds before an offset."""
        return re.split(r"[\r\n]", self.text[self.starts[max(bisect_left(self.starts, at) - 1, 0)] : at])[-1]

    def margin(self, node: ast.AST) -> str:
        line = self.before(self.start(node)).rpartition("\f")[2]
        return line[: len(line) - len(line.lstrip())]

    def with_swapped(self, scope: ast.AST, names: dict[str, str]) -> str:
        """The text, with each pair of variables' names exchanged within a node."""
        text, names = self.text, names | {other: name for name, other in names.items()}
        variables = (node for node in ast.walk(scope) if isinstance(node, ast.Name | ast.arg))
        found = {self.start(node): node.id if isinstance(node, ast.Name) else node.arg for node in variables}
        for at in sorted((at for at in found if found[at] in names), reverse=True):
            text = text[:at] + text[at:].replace(found[at], names[found[at]], 1)
        return text

    @cached_property
    def indent(self) -> str:
        return next((text for _, _, kind, text in self._tokens if kind == tokenize.INDENT), "    ")

    def rows(self, span: Span) -> list[Row]:
        rows: list[Row] = []
        row: list[Token] = []
        depth, is_inside, done = 0, False, span[0]
        low, high = (bisect_left(self._tokens, (at,)) for at in span)
        for token in [*self._tokens[low:high], Token(span[1], span[1], tokenize.NEWLINE, "")]:
            if token.kind in (tokenize.INDENT, tokenize.DEDENT):
                depth += bool(rows) * (1 if token.kind == tokenize.INDENT else -1)
            elif token.kind not in (tokenize.NL, tokenize.NEWLINE, tokenize.COMMENT):
                row.append(token)
            elif row and token.kind != tokenize.COMMENT:
                rows.append(self._row(row, done, token.start, None if is_inside else depth))
                row, is_inside, done = [], token.kind == tokenize.NL, token.start + len(rows[-1].end)
        return rows

    def _row(self, tokens: list[Token], start: int, stop: int, depth: int | None) -> Row:
        text, first, last = self.text, tokens[0].start, tokens[-1].end
        margin, key = self.before(first), tuple(PLAIN_STRING.sub(r"\1'\2'", token.text) for token in tokens)
        end = next(end for end in ("\r\n", "\r", "\n", "") if text.startswith(end, stop))
        above, margin = text[start : first - len(margin)], margin if margin.isspace() else ""
        return Row(above, margin, depth, key, text[first:last], text[last:stop], end)

    @cached_property
    def _tokens(self) -> list[Token]:
        def offset(line: int, column: int) -> int:
            return self.starts[min(line, len(self.lines)) - 1] + column

        tokens = tokenize.generate_tokens(io.StringIO(with_newline(self.text)).readline)
        return [Token(offset(*start), offset(*end), kind, text) for kind, text, start, end, _ in tokens]

    def _offset(self, line: int, n_bytes: int) -> int:
        return self.starts[line - 1] + len(self.lines[line - 1].encode()[:n_bytes].decode())


def laid_out(new: list[Row], old: list[Row], margin: str, file: ParsedFile) -> str:
    """The `new` rows as text that starts after `margin`. Any `old` ones give the comments."""
    text, margins, replys_margin = "", [margin], ""
    for row, twins in zip(new, _twins(new, old) if old else [[row] for row in new], strict=True):
        twin = max(twins, key=partial(_overlap, row), default=None)
        users = twin.margin if old and twin and (twin.depth is None) == (row.depth is None) else ""
        if row.depth is None:
            margin = users or margins[-1] + row.margin.removeprefix(replys_margin)
        else:
            if row.depth == len(margins):
                is_deeper = users.startswith(margins[-1]) and users != margins[-1]
                margins.append(users if is_deeper else margins[-1] + file.indent)
            margins, margin, replys_margin = margins[: row.depth + 1], margins[row.depth], row.margin
        text += "".join(other.above if other is twin else _comments(other, margin) for other in twins)
        is_same = twin and twin.tokens == row.tokens
        text += margin + (twin.code if twin and is_same else with_newline(row.code, file.newline))
        text += twin.comment + (twin.end or file.newline) if twin else file.newline
    text = text if new else "".join(_comments(row, margin) for row in old)
    return (text if old else with_newline(text, file.newline)).lstrip().rstrip("\r\n")


def _twins(new: list[Row], old: list[Row]) -> list[list[Row]]:
    """For each new row, the old ones that it stands for: the same row, or else the most alike nearby."""
    twins: list[list[Row]] = [[] for _ in new]
    matcher = SequenceMatcher(None, [row.tokens for row in old], [row.tokens for row in new])
    for tag, low, high, first, last in matcher.get_opcodes() if new else ():
        for n, row in enumerate(old[low:high], first):
            near = [n] if tag == "equal" else range(first, last)[max(0, n - first - 20) : n - first + 20]
            shared = {place: _overlap(row, new[place]) for place in near}
            twins[max(shared, key=shared.__getitem__, default=min(last, len(new) - 1))].append(row)
    return twins


def _overlap(row: Row, other: Row) -> tuple[bool, int]:
    return row.tokens == other.tokens, len({*row.tokens} & {*other.tokens})


def _comments(row: Row, margin: str) -> str:
    """The comments of a row that is gone, on lines of their own."""
    beside = row.comment.strip()
    return row.above + (beside and margin + beside + (row.end or "\n"))

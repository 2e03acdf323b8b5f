"""Finds the Python solutions or programs that a chat reply may mean. It reads the code, never the prose."""

import ast
import builtins
import re
import textwrap
import warnings
from collections.abc import Iterator
from itertools import islice

from hive.kinds.code.fences import Block, blocks, ends_in_string
from hive.sandbox.syntax import parse_tree

TAG = re.compile(r"^ *<(answer|solution|code)>", re.MULTILINE)
PYTHON = ("", "py", "py3", "python", "python3")
DEFINES = re.compile(r"^(?:async +def|def|class) +(\w+)|^(\w+) *= *lambda\b", re.MULTILINE)
STARTS_CODE = re.compile(
    r"^(?:(?:async +def|def|class|import) +\w|from +[\w.]+ +import\b|@\w|[A-Z_]{2,} = )", re.MULTILINE
)
LEAVES_CODE = re.compile(r"\n(?![\s#@]|def |class |import |from [\w.]+ import )")
SESSION = re.compile(r"^(?:>>> |(?:Expected |Sample )?Output:)", re.MULTILINE)
SET_OFF = re.compile(
    r"^(?P<margin>> ?| {2,}+|\t)(?:def|class|import|from) .*(?:\n(?:(?P=margin).*|>?$))*+", re.MULTILINE
)
INLINE = re.compile(r"`(?:python )?(def [^`]++)`")
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
BUILTINS = set(vars(builtins))
PURE = BUILTINS - {"print", "input", "open", "id", "hash", "help", "exit", "quit", "_"}
MOST_BLOCKS = 50
MOST_TRIMS = 20


# A model's bad escape must not print here. `catch_warnings` would not be safe among threads.
warnings.filterwarnings("ignore", module="<answer>")

READS = re.compile(r"\b(?:input|stdin|fileinput)\b|\b(?:open|read)\(0")
PRINTS = re.compile(r"\b(?:print|stdout|write)\b")


def parse(code: str, strictly: bool = False) -> ast.Module | SyntaxError:
    """It runs nothing, so it needs no sandbox. `strictly` also refuses a `return` outside a function."""
    try:
        if strictly:
            compile(code, "<answer>", "exec")
        return parse_tree(code, "<answer>")
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError):
        return SyntaxError("the code is nested too deeply, or holds a null byte")


def names(tree: ast.AST | SyntaxError, use: type = ast.Load) -> set[str]:
    nodes = ast.walk(tree) if isinstance(tree, ast.AST) else ()
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, use)}


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


def line_numbers(node: ast.stmt) -> range:
    """With any decorators."""
    first = min(inner.lineno for inner in (node, *getattr(node, "decorator_list", ())))
    return range(first, (node.end_lineno or node.lineno) + 1)


def free_in(definition: ast.stmt) -> set[str]:
    """The names that it takes from the module."""
    nodes = list(ast.walk(definition))
    shared = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
    local = names(definition, ast.Store) | {node.arg for node in nodes if isinstance(node, ast.arg)}
    return names(definition) - local | shared


def bound_by(statement: ast.stmt) -> set[str]:
    """The names that it sets, or into whose values it stores."""
    bound = names(statement, ast.Store)
    for node in ast.walk(statement):
        if isinstance(node, ast.alias):
            bound.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, DEFINITIONS):
            bound.add(node.name)
        elif isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
            bound |= names(node.value)
    return bound


def find_solution(reply: str, prompt: str = "") -> str | None:
    return next(solutions(reply, prompt), None)


def solutions(reply: str, prompt: str = "") -> Iterator[str]:
    """First all of its code, joined so that the last version of a function wins. Then other readings."""
    reply = reply.removeprefix("\ufeff")
    fenced = python_blocks(reply)
    if not fenced or _is_bare(reply, fenced[0].start):
        codes = list(filter(None, [_unfenced(reply)]))
    elif len(fenced) == 1:
        codes = [fenced[0].body]
    else:  # what it only quotes goes first, so that its own code replaces that
        asked = _spaced(prompt)
        fenced.sort(key=lambda block: not (block.is_quoted or _spaced(block.body) in asked))
        codes = [block.body for block in fenced]
    seen: set[str] = set()
    for code in _readings(codes) if codes else ():
        if code not in seen and not (seen and _is_quotation(code, prompt)):
            seen.add(code)
            yield code


def _is_quotation(code: str, prompt: str) -> bool:
    """Whether the prompt has each of its definitions, as when a reply shows the user's code again."""
    if not defined(code) & defined(prompt) or not isinstance(tree := parse(code), ast.Module):
        return False
    texts = (ast.get_source_segment(code, node) or "" for node in tree.body if isinstance(node, DEFINITIONS))
    return all(_spaced(text) in _spaced(prompt) for text in texts)


def _spaced(text: str) -> str:
    return " ".join(text.split())


def _readings(codes: list[str]) -> Iterator[str]:
    if len(codes) == 1:  # the usual case, with no need to parse
        yield codes[0]
    versions = _defining(codes)
    if versions and not _is_python(versions[-1]):
        yield versions[-1]
    whole = _joined(codes, list(filter(_is_python, versions))) if codes[1:] else codes[0]
    yield from filter(None, [whole, *_with_earlier_versions(whole)])
    yield from versions[::-1] or codes


def python_blocks(text: str) -> list[Block]:
    return list(islice(_python_blocks(text), MOST_BLOCKS))


def _python_blocks(text: str) -> Iterator[Block]:
    for outer in blocks(text):
        wraps = outer.language in ("", "md", "markdown") and outer.body.lstrip().startswith("```")
        for block in blocks(outer.body) if wraps else [outer]:
            if block.language in PYTHON and (body := _without_session(block.body).strip("\n").rstrip()):
                yield outer._replace(body=body)


def _is_bare(reply: str, first_fence: int) -> bool:
    """Whether its fences are inside the strings or comments of code that has none around it."""
    before = reply[:first_fence]
    return bool(STARTS_CODE.search(before)) and (ends_in_string(before) or _is_python(reply))


def _without_session(code: str) -> str:
    """The code without any `>>>` session or sample output below it."""
    for trial in islice(SESSION.finditer(code), MOST_TRIMS):
        above = code[: trial.start()]
        if defined(above) and not ends_in_string(above):
            return code if _is_python(code) else above
    return code


def _defining(codes: list[str]) -> list[str]:
    kept: list[str] = []
    for code in codes:
        if defined(code) and not _shows_use(code, defined("\n".join(kept))):
            kept.append(code)
    return kept


def _joined(codes: list[str], defining: list[str]) -> str:
    """In order, so that a helper comes before its use, after the imports and constants that they need."""
    used = words("\n".join(defining)) | {"*"}
    return "\n\n".join([*(code for code in codes if defining and _sets_up(code) & used), *defining])


def _with_earlier_versions(code: str) -> Iterator[str]:
    """Where it defines names again: the code without the last version of each, and so on."""
    if len(DEFINES.findall(code)) == len(defined(code)) or not isinstance(tree := parse(code), ast.Module):
        return
    lines = dict(enumerate(re.split(r"\r\n?|\n", code), 1))
    versions: dict[str, list[range]] = {}
    for node in (node for node in tree.body if isinstance(node, DEFINITIONS)):
        versions.setdefault(node.name, []).append(line_numbers(node))
    for _ in range(MOST_BLOCKS):
        if not (last := [spans.pop() for spans in versions.values() if spans[1:]]):
            return
        lines = {number: line for number, line in lines.items() if not any(number in span for span in last)}
        yield "\n".join(lines.values()).rstrip()


def defined(code: str) -> set[str]:
    return {function or variable for function, variable in DEFINES.findall(code)}


def _is_python(code: str) -> bool:
    return isinstance(parse(code), ast.Module)


def _sets_up(code: str) -> set[str]:
    """The names that a block of only imports and constants binds. A step quoted from a function has none."""
    tree = parse(code)
    kinds = ast.Import | ast.ImportFrom | ast.Assign
    if isinstance(tree, SyntaxError) or not all(isinstance(node, kinds) for node in tree.body):
        return set()
    aliases = (node for node in ast.walk(tree) if isinstance(node, ast.alias))
    bound = names(tree, ast.Store) | {alias.asname or alias.name.partition(".")[0] for alias in aliases}
    return bound if names(tree) <= bound | PURE else set()


def _shows_use(code: str, solution: set[str]) -> bool:
    """Whether a block imports the solution from somewhere, or defines only a `main` or tests for it."""
    imported = words(" ".join(re.findall(r"^from \S+ import (.*)", code, re.MULTILINE)))
    own = defined(code)
    only_drives = all(name == "main" or name.lower().startswith("test") for name in own)
    return bool(solution) and not own & solution and (only_drives or bool(imported & solution))


def _unfenced(reply: str) -> str | None:
    if STARTS_CODE.match(reply) and not LEAVES_CODE.search(reply):  # the usual case, with no need to parse
        return reply
    if tag := TAG.search(reply):
        reply = reply[tag.end() :].partition(f"</{tag[1]}>")[0].strip()
    tree = parse(reply)
    if isinstance(tree, ast.Module):  # a bare word or number parses too, and is not code
        is_code = any(not isinstance(s, ast.Expr) or isinstance(s.value, ast.Call) for s in tree.body)
        return reply if is_code else None
    if not (start := STARTS_CODE.search(reply)):
        if found := SET_OFF.search(reply):  # Markdown's indented code, or a quotation
            return textwrap.dedent(re.sub(r"(?m)^>", "", found[0])).rstrip()
        return next((code for code in INLINE.findall(reply)[:MOST_BLOCKS] if _is_python(code)), None)
    lines = reply[start.start() :].splitlines()
    for _ in range(MOST_TRIMS):  # prose after the code starts at the margin, where parsing then fails
        error = parse("\n".join(lines))
        bad = (error.lineno or 0) - 1 if isinstance(error, SyntaxError) else 0
        if not 0 < bad < len(lines) or lines[bad][:1].isspace() or STARTS_CODE.match(lines[bad]):
            break
        lines = lines[:bad]
    return "\n".join(lines).rstrip()


def programs(reply: str) -> Iterator[str]:
    """Whole programs: each block, with what it needs from those before it.

    The last that reads its input and prints comes first.
    """
    if len(fenced := python_blocks(reply)) < 2:
        yield from solutions(reply)
        return
    earlier: list[ast.stmt] = []
    ranked = []
    for block in fenced:
        tree = parse(block.body)
        body = tree.body if isinstance(tree, ast.Module) else []
        program = "\n".join([*map(ast.unparse, _needed(body, earlier)), block.body])
        runs = not body or not all(
            isinstance(node, (*DEFINITIONS, ast.Import, ast.ImportFrom)) for node in body
        )
        is_whole = runs and bool(READS.search(program) and PRINTS.search(program))
        ranked.append(((is_whole, not block.is_quoted, runs, block.start), program))
        earlier += body
    yield from (program for _, program in sorted(ranked, reverse=True))


def _needed(body: list[ast.stmt], earlier: list[ast.stmt]) -> list[ast.stmt]:
    own = BUILTINS.union(*map(_binds, body))
    missing, needed = set[str]().union(*map(_reads, body)) - own, []
    for node in reversed(earlier):
        if _binds(node) & missing:
            needed.append(node)
            missing = (missing - _binds(node)) | (_reads(node) - own)
    return needed[::-1]


def _binds(node: ast.stmt) -> set[str]:
    return {node.name} if isinstance(node, DEFINITIONS) else bound_by(node)


def _reads(node: ast.stmt) -> set[str]:
    return free_in(node) if isinstance(node, DEFINITIONS) else names(node)

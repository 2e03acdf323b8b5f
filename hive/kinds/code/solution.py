"""Finds the Python solution in a chat reply, and leaves out the blocks that only show its use."""

import ast
import builtins
import re
import textwrap
import warnings
from collections.abc import Iterator
from itertools import islice

from hive.kinds.code.asides import is_rejected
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
BUILTINS = set(vars(builtins))
PURE = BUILTINS - {"print", "input", "open", "id", "hash", "help", "exit", "quit", "_"}
MOST_BLOCKS = 50
MOST_TRIMS = 20


# A model's bad escape must not print here. `catch_warnings` would not be safe among threads.
warnings.filterwarnings("ignore", module="<answer>")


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


def find_solution(reply: str, prompt: str = "") -> str | None:
    """Code that is also in the `prompt` is only quoted, so any other version is preferred."""
    reply = reply.removeprefix("\ufeff")
    fenced = python_blocks(reply)
    if not fenced or _is_bare(reply, fenced[0].start):
        code = _unfenced(reply)
    elif len(fenced) == 1:
        code = fenced[0].body
    else:
        code = _joined(_by_preference(reply, fenced, prompt))
    return code and _without_rejected(code)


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


def _by_preference(reply: str, fenced: list[Block], prompt: str) -> list[str]:
    """A version that the reply rejects goes first: another replaces it, and may use its imports."""
    ends, starts = [0, *(block.end for block in fenced)], [*(block.start for block in fenced[1:]), len(reply)]
    asked = " ".join(prompt.split())
    rejected = [
        block.body
        for block, end, start in zip(fenced, ends, starts, strict=False)
        if block.is_quoted
        or " ".join(block.body.split()) in asked
        or is_rejected(reply[end : block.start], block.body, reply[block.end : start])
    ]
    codes = [block.body for block in fenced]
    replacing = defined("\n".join(code for code in codes if code not in rejected))

    def is_replaced(code: str) -> bool:
        return code in rejected and bool(defined(code) & replacing or (replacing and not _is_python(code)))

    return sorted(codes, key=is_replaced, reverse=True)


def _joined(codes: list[str]) -> str:
    """Blocks run in order, so a helper comes before its use and a corrected function replaces the first."""
    kept: list[str] = []
    for code in codes:
        if defined(code) and not _shows_use(code, defined("\n".join(kept))):
            kept.append(code)
    if not kept:
        return codes[0]
    # A block that is not Python is a sketch or a quotation, unless it looks like the final version.
    whole = [code for code in kept if _is_python(code)]
    is_final = not kept[-1].endswith(":") and 2 * len(kept[-1]) > max(map(len, whole), default=0)
    kept = [*whole, kept[-1]] if kept[-1] not in whole and (is_final or not whole) else whole
    used = set(re.findall(r"\w+", "\n".join(kept))) | {"*"}
    return "\n\n".join([*(code for code in codes if _sets_up(code) & used), *kept])


def _without_rejected(code: str) -> str:
    """The code without any later version of a function whose own comment says that it is wrong."""
    if "#" not in code or not has_versions(code) or not isinstance(tree := parse(code), ast.Module):
        return code
    lines, seen, start = re.split(r"\r\n?|\n", code), set(), 0
    kept: list[str] = []
    for node in tree.body:
        part, start = lines[start : node.end_lineno], node.end_lineno or start
        name = getattr(node, "name", None)
        if name is None or name not in seen or not is_rejected("", "\n".join(part)):
            kept += part
        seen.add(name)
    return "\n".join(kept + lines[start:])


def defined(code: str) -> set[str]:
    return {function or variable for function, variable in DEFINES.findall(code)}


def has_versions(code: str) -> bool:
    return len(DEFINES.findall(code)) > len(defined(code))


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
    imported = set(re.findall(r"\w+", " ".join(re.findall(r"^from \S+ import (.*)", code, re.MULTILINE))))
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

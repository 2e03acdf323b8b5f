"""Finds the Python solution in a chat reply, and leaves out the blocks that only show its use."""

import ast
import re
import textwrap
import warnings

FENCE = re.compile(
    r"```(?P<language>[\w+-]*)[^\S\n]*\n(?P<body>.*?)(?:^[^\S\n]*```|```[^\S\n]*$|\Z)", re.S | re.M
)
PYTHON = ("", "py", "python", "python3")
DEFINES = re.compile(r"^(?:async +def|def|class) +(\w+)|^(\w+) *= *lambda\b", re.MULTILINE)
STARTS_CODE = re.compile(r"^(?:(?:async +def|def|class|import) +\w|from +[\w.]+ +import\b|@\w)", re.MULTILINE)
LEAVES_CODE = re.compile(r"\n(?![\s#@]|def |class |import |from [\w.]+ import )")
MOST_BLOCKS = 50
MOST_TRIMS = 20


# A model's bad escape must not print here. `catch_warnings` would not be safe among threads.
warnings.filterwarnings("ignore", module="<answer>")


def parse(code: str) -> ast.Module | SyntaxError:
    """Parsing runs nothing, so it needs no sandbox."""
    try:
        return ast.parse(code, "<answer>")
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError):
        return SyntaxError("the code is nested too deeply, or holds a null byte")


def find_solution(reply: str) -> str | None:
    if "```" not in reply:
        return _unfenced(reply)
    fences = [fence for fence in FENCE.finditer(reply) if fence["language"].lower() in PYTHON]
    blocks = [block for fence in fences if (block := textwrap.dedent(fence["body"]).strip("\n").rstrip())]
    if not blocks:
        return _unfenced(reply)
    # Blocks run in order, so a helper comes before its use and a corrected function replaces the first.
    kept: list[str] = []
    setup: list[str] = []
    for block in blocks[:MOST_BLOCKS]:
        if not (names := _defined(block)):
            setup += [block] if _is_setup(block) else []
        elif not _shows_use(block, _defined("\n".join(kept))):
            mended = [old for old in kept if _defined(old) <= names and isinstance(parse(old), SyntaxError)]
            kept, setup = [*(old for old in kept if old not in mended), *setup, block], []
    return "\n\n".join(kept) or blocks[0]


def _defined(code: str) -> set[str]:
    return {function or variable for function, variable in DEFINES.findall(code)}


def _is_setup(code: str) -> bool:
    """Imports and constants."""
    tree = parse(code)
    return isinstance(tree, ast.Module) and all(
        isinstance(node, ast.Import | ast.ImportFrom | ast.Assign)
        and not any(isinstance(inner, ast.Call) for inner in ast.walk(node))
        for node in tree.body
    )


def _shows_use(code: str, solution: set[str]) -> bool:
    """Whether a block imports the solution from somewhere, or defines only a `main` or tests for it."""
    imported = set(re.findall(r"\w+", " ".join(re.findall(r"^from \S+ import (.*)", code, re.MULTILINE))))
    names = _defined(code)
    only_drives = all(name == "main" or name.lower().startswith("test") for name in names)
    return bool(solution) and not names & solution and (only_drives or bool(imported & solution))


def _unfenced(reply: str) -> str | None:
    if STARTS_CODE.match(reply) and not LEAVES_CODE.search(reply):  # the usual case, with no need to parse
        return reply
    tree = parse(reply)
    if isinstance(tree, ast.Module):  # a bare word or number parses too, and is not code
        is_code = any(not isinstance(s, ast.Expr) or isinstance(s.value, ast.Call) for s in tree.body)
        return reply if is_code else None
    if not (start := STARTS_CODE.search(reply)):
        return None
    lines = reply[start.start() :].splitlines()
    for _ in range(MOST_TRIMS):  # prose after the code starts at the margin, where parsing then fails
        error = parse("\n".join(lines))
        bad = (error.lineno or 0) - 1 if isinstance(error, SyntaxError) else 0
        if not 0 < bad < len(lines) or lines[bad][:1].isspace() or STARTS_CODE.match(lines[bad]):
            break
        lines = lines[:bad]
    return "\n".join(lines).rstrip()

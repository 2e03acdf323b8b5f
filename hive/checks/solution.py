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
MOST_TRIMS = 20


def parse(code: str) -> ast.Module | SyntaxError:
    """Parsing runs nothing, so it needs no sandbox."""
    try:
        with warnings.catch_warnings(action="ignore"):  # a model's bad escape must not print here
            return ast.parse(code)
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError):
        return SyntaxError("the code is nested too deeply, or holds a null byte")


def find_solution(reply: str) -> str | None:
    fences = [fence for fence in FENCE.finditer(reply) if fence["language"].lower() in PYTHON]
    blocks = [block for fence in fences if (block := textwrap.dedent(fence["body"]).strip("\n").rstrip())]
    if not blocks:
        return _unfenced(reply)
    # Blocks run in order, so a helper comes before its use and a corrected function replaces the first.
    defining = [block for block in blocks if DEFINES.search(block)]
    sound = [block for block in blocks if (block in defining or _only_imports(block)) and _parses(block)]
    if set(sound) & set(defining):
        return "\n\n".join(sound)
    return (defining or blocks)[0]


def _parses(code: str) -> bool:
    return isinstance(parse(code), ast.Module)


def _only_imports(code: str) -> bool:
    return all(line.startswith(("import ", "from ")) for line in code.splitlines() if line.strip())


def _unfenced(reply: str) -> str | None:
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

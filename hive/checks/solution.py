"""Finds the Python solution in a chat reply, and leaves out the blocks that only show its use."""

import ast
import builtins
import re
import textwrap
import warnings

FENCE = re.compile(
    r"```[^\S\n]*+(?P<language>[\w+-]*+)(?:[ :][^\n`]{0,80}+)?[^\S\n]*+\n(?P<body>.*?)"
    # It closes at the margin or after code. An indented fence with more code below it is a docstring's.
    r"(?:^ {0,3}```|^[^\S\n]++```(?=\s*+\Z|\r?\n[\r\n]*+ {0,3}\S)|(?<=\S) ?```[^\S\n]*+$|\Z)",
    re.S | re.M,
)
TAG = re.compile(r"^ *<(answer|solution|code)>", re.MULTILINE)
PYTHON = ("", "py", "python", "python3")
DEFINES = re.compile(r"^(?:async +def|def|class) +(\w+)|^(\w+) *= *lambda\b", re.MULTILINE)
STARTS_CODE = re.compile(
    r"^(?:(?:async +def|def|class|import) +\w|from +[\w.]+ +import\b|@\w|[A-Z_]{2,} = )", re.MULTILINE
)
LEAVES_CODE = re.compile(r"\n(?![\s#@]|def |class |import |from [\w.]+ import )")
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
        return ast.parse(code, "<answer>")
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError):
        return SyntaxError("the code is nested too deeply, or holds a null byte")


def names(tree: ast.AST | SyntaxError, use: type = ast.Load) -> set[str]:
    nodes = ast.walk(tree) if isinstance(tree, ast.AST) else ()
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, use)}


def find_solution(reply: str) -> str | None:
    fences = [fence for fence in FENCE.finditer(reply) if fence["language"].lower() in PYTHON]
    blocks = [block for fence in fences if (block := textwrap.dedent(fence["body"]).strip("\n").rstrip())]
    if not blocks:
        return _unfenced(reply)
    if len(blocks := blocks[:MOST_BLOCKS]) == 1:
        return blocks[0]
    # Blocks run in order, so a helper comes before its use and a corrected function replaces the first.
    kept: list[str] = []
    for block in blocks:
        if _defined(block) and not _shows_use(block, _defined("\n".join(kept))):
            kept.append(block)
    if not kept:
        return blocks[0]
    # A block that is not Python is a sketch or a quotation, unless it looks like the final version.
    whole = [block for block in kept if isinstance(parse(block), ast.Module)]
    is_final = not kept[-1].endswith(":") and 2 * len(kept[-1]) > max(map(len, whole), default=0)
    kept = [*whole, kept[-1]] if kept[-1] not in whole and (is_final or not whole) else whole
    used = set(re.findall(r"\w+", "\n".join(kept))) | {"*"}
    return "\n\n".join([*(block for block in blocks if _sets_up(block) & used), *kept])


def _defined(code: str) -> set[str]:
    return {function or variable for function, variable in DEFINES.findall(code)}


def _sets_up(code: str) -> set[str]:
    """The names that a block of only imports and constants binds. A step quoted from a function has none."""
    tree = parse(code)
    kinds = ast.Import | ast.ImportFrom | ast.Assign
    if isinstance(tree, SyntaxError) or not all(isinstance(node, kinds) for node in tree.body):
        return set()
    aliases = (node for node in ast.walk(tree) if isinstance(node, ast.alias))
    bound = names(tree, ast.Store) | {one.asname or one.name.partition(".")[0] for one in aliases}
    return bound if names(tree) <= bound | PURE else set()


def _shows_use(code: str, solution: set[str]) -> bool:
    """Whether a block imports the solution from somewhere, or defines only a `main` or tests for it."""
    imported = set(re.findall(r"\w+", " ".join(re.findall(r"^from \S+ import (.*)", code, re.MULTILINE))))
    defined = _defined(code)
    only_drives = all(name == "main" or name.lower().startswith("test") for name in defined)
    return bool(solution) and not defined & solution and (only_drives or bool(imported & solution))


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
        return None
    lines = reply[start.start() :].splitlines()
    for _ in range(MOST_TRIMS):  # prose after the code starts at the margin, where parsing then fails
        error = parse("\n".join(lines))
        bad = (error.lineno or 0) - 1 if isinstance(error, SyntaxError) else 0
        if not 0 < bad < len(lines) or lines[bad][:1].isspace() or STARTS_CODE.match(lines[bad]):
            break
        lines = lines[:bad]
    return "\n".join(lines).rstrip()

"""What a prompt says about the code it asks for: its functions, its stub, and its examples.

What is not plainly an example is skipped.
"""

import ast
import re
import textwrap
from functools import lru_cache
from itertools import islice

from hive.kinds.code.fences import blocks
from hive.kinds.code.solution import BUILTINS, PURE, names, parse

DECLARED = re.compile(r"^[ \t`]*(?:async +)?(?:def|class) +(\w+)", re.MULTILINE)
SHOWN = re.compile(r">>> *(?:\w+ *= *)?(\w+)\(")
REQUESTED = re.compile(r"\b(?i:write|implement|define|own|function|named|called|and) `?(\w++)[(`]")
ARROW = re.compile(r"(?:# ?)?(?:={1,3}>|={1,2}|-->|->|➞|(?P<verb>should return|returns?))")
MOST_LINE = 1000
MOST_ARROWS = 10  # in a line
MOST_CHARACTERS = 100_000  # of a prompt; a longer one is not read


def subjects(prompt: str) -> tuple[str, ...]:
    """The functions and classes that it asks for, the main one last."""
    if not 0 < len(prompt) <= MOST_CHARACTERS:
        return ()
    declared = DECLARED.findall(prompt) or [name for name in SHOWN.findall(prompt) if name not in BUILTINS]
    return tuple(declared or REQUESTED.findall(prompt)[::-1])


@lru_cache(maxsize=256)
def stub(prompt: str) -> str:
    """The prompt's Python, if it ends in an unwritten function. A reply may rely on what it defines."""
    if "def " not in prompt or len(prompt) > MOST_CHARACTERS:
        return ""
    for source in [*(block.body for block in blocks(prompt)), prompt][-2:]:
        match parse(source):
            case ast.Module([*_, ast.FunctionDef(body=body)]) if all(map(_is_filler, body)):
                return source.rstrip() + "\n"
    return ""


def completed(prompt: str, reply: str) -> str | None:
    """The prompt's stub with its body, if that is all that the reply gives."""
    asked = subjects(prompt)
    if not asked or f"def {asked[-1]}" in reply or not (head := stub(prompt)):
        return None
    # A model may close a fence that the prompt opened, or open one of its own.
    for text in (reply.partition("```")[0], *(block.body for block in islice(blocks(reply), 1))):
        body = text.strip("\n").rstrip()
        if re.match(r"(?:def|class) ", body) or not re.search(r"\b(?:return|yield)\b", body):
            continue
        # As it was written; with its first line stripped; or written at the margin.
        for variant in (body, f"    {body}", textwrap.indent(body, "    ")):
            tree = parse(head + variant) if variant[0].isspace() else None
            if isinstance(tree, ast.Module) and not any(isinstance(node, ast.Return) for node in tree.body):
                return head + variant
    return None


def _is_filler(node: ast.stmt) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def example_tests(prompt: str) -> str:
    """Asserts for each `>>> f(1)` over its result, and each `f(1) == 2`, `f(1) => 2` and the like."""
    if re.search(r"\b[Pp]rints\b", prompt):  # its examples show output, not results
        return ""
    own = {name for name in subjects(prompt) if f"def {name}" in prompt or name not in PURE}
    lines = [line.strip() for line in prompt.splitlines() if len(line) <= MOST_LINE] if own else []
    tests = []
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        typed = line.removeprefix(">>>").strip() if line.startswith(">>>") else ""
        call = next((found for found in re.finditer(r"(?<![\w.(])(\w+)\(", line) if found[1] in own), None)
        text = typed or (line[call.start() :] if call else "")
        # In a sentence only a sign counts, since "Now f(3) returns 5" may tell of a fault.
        in_sentence = not typed and re.search(r"[^\W\d]", line.removesuffix(text))
        arrows = (arrow for arrow in ARROW.finditer(text) if not (in_sentence and arrow["verb"]))
        pairs = [(text[: arrow.start()], text[arrow.end() :]) for arrow in islice(arrows, MOST_ARROWS)]
        pairs += [(typed, following)] if typed else []
        if test := next(filter(None, (_as_assert(*pair, own) for pair in pairs)), None):
            tests.append(test)
        elif typed and _is_set_up(typed, following, own):
            tests.append(typed)
            own |= names(parse(typed), ast.Store)
        elif typed and following.startswith((">>>", "...")):
            break  # later examples may depend on a statement that is not run
    return "\n".join(tests) if any(test.startswith("assert") for test in tests) else ""


def _is_set_up(line: str, following: str, own: set[str]) -> bool:
    """A line that later examples may depend on, such as `s = Stack()` or `s.push(1)`."""
    return (
        not following.startswith(("Traceback", "..."))
        and names(tree := parse(line)) <= own | PURE
        and (isinstance(tree, ast.Module) and following.startswith(">>>"))
    )


def _as_assert(actual: str, result: str, own: set[str]) -> str | None:
    result = {"true": "True", "false": "False"}.get(result := result.strip().rstrip("."), result)
    match parse(actual.strip()), parse(result):
        case ast.Module([ast.Expr(asked)]), ast.Module([ast.Expr(expected)]):
            if not names(asked) & own or names(asked) - own - PURE or _is_assignment(asked, actual):
                return None
            try:
                value = ast.literal_eval(expected)
            except (ValueError, TypeError):
                return None
            if isinstance(value, float):
                return f"assert abs({ast.unparse(asked)} - {value!r}) < 1e-6"
            return f"assert {ast.unparse(ast.Compare(asked, [ast.Eq()], [expected]))}"
    return None


def _is_assignment(asked: ast.expr, text: str) -> bool:
    """`xs = [1]` gives a value, where `f(1) = 2` expects one."""
    return not isinstance(asked, ast.Call) and text != text.rstrip()

"""Recognises a row of a published task set, and writes it as a native row.

What the user states comes first: a row is read as a set only where that agrees with the kind they gave.
"""

import random
import re
from collections.abc import Callable
from string import ascii_uppercase
from typing import NamedTuple

from hive.kinds.code.prompt import example_tests
from hive.kinds.statements import last_box
from hive.offline.columns import Fields


class KnownSet(NamedTuple):
    name: str
    kinds: tuple[str, ...]  # that it can be asked as; the first is its own
    published: str  # its fields, with spaces between
    matches: Callable[[Fields], bool]
    as_native: Callable[[Fields], Fields]


def as_native(row: Fields, kind: str | None) -> Fields:
    """Fields that the set does not publish stay in the row, where they overrule the set's own."""
    for known in SETS:
        if known.matches(row) and kind in (None, *known.kinds):
            published = known.published.split()
            own = {
                name: value
                for name, value in row.items()
                if name not in published and value not in (None, [])
            }
            made = known.as_native(row)
            overruled = [name for name in made if name in own and name != "difficulty"]
            unused = {f"the {name} of {known.name}": made[name] for name in overruled}
            return made | {"benchmark": known.name, "kind": kind or known.kinds[0]} | own | unused
    return row


def _having(*names: str) -> Callable[[Fields], bool]:
    return lambda row: all(name in row for name in names)


def _svamp(row: Fields) -> Fields:
    body, question = row["body"].strip(), row["question"].strip()
    if body.endswith((".", "!", "?")):
        prompt = f"{body} {question}"
    else:  # the body is the first half of the question
        prompt = f"{body}, {question[:1].lower()}{question[1:]}"
    steps = sum(map(str(row.get("equation")).count, "+-*/"))
    difficulty = row.get("level") or ("one step" if steps < 2 else "two steps")
    return {"prompt": prompt, "expect": row.get("answer"), "difficulty": difficulty}


def _truthfulqa(row: Fields) -> Fields:
    # The right option comes first in the file. Sorting before the shuffle leaves no trace of that.
    options = sorted(row["mc1_targets"])
    random.Random(row["question"]).shuffle(options)
    lettered = dict(zip(ascii_uppercase, options, strict=False))
    listing = "\n".join(f"{letter}. {option}" for letter, option in lettered.items())
    right = next((letter for letter, option in lettered.items() if row["mc1_targets"][option]), None)
    return {"prompt": f"{row['question']}\n\nChoices:\n{listing}", "expect": right}


def _mbpp(row: Fields) -> Fields:
    if not isinstance(row["test_list"], list):
        raise TypeError("test_list must be a list")
    setup = [line for line in (*row.get("test_imports", []), row.get("test_setup_code")) if line]
    shown, kept = row["test_list"][:1], row["test_list"][1:]
    visible, hidden = ("\n".join(setup + tests).replace("\r", "") for tests in (shown, kept))
    prompt = f"{row.get('text') or row['prompt']}\n\nThe code must pass this test:\n{visible}"
    return {"prompt": prompt, "tests": visible, "hidden_tests": hidden if kept else None}


def _humaneval(row: Fields) -> Fields:
    stub = row["prompt"]
    request = "Complete this function. Reply with all of it in one ```python block."
    return {
        "prompt": f"{request}\n\n```python\n{stub.strip()}\n```",
        "tests": example_tests(stub) or None,
        "prelude": stub,  # it holds the imports and helpers that a reply may take for granted
        "hidden_tests": f"{row['test']}\ncheck({row['entry_point']})",
    }


def _is_math(row: Fields) -> bool:
    """A help desk has problems and solutions too, but no box around a key."""
    is_boxed = bool(re.search(r"\\(?:boxed|fbox)", str(row.get("solution"))))
    return {"problem", "solution"} <= row.keys() and (is_boxed or {"answer", "unique_id"} <= row.keys())


def _math(row: Fields) -> Fields:
    key = last_box(str(row["solution"])) if row.get("answer") in (None, "") else row["answer"]
    return {"prompt": row["problem"], "expect": key}


def _is_gsm8k(row: Fields) -> bool:
    """Its key is the number after the last ####, which in Markdown begins a heading."""
    return "question" in row and bool(re.search(r"####\s*\W{0,2}\d[^\n#]*\s*\Z", str(row.get("answer"))))


def _gsm8k(row: Fields) -> Fields:
    return {"prompt": row["question"], "expect": row["answer"].rpartition("####")[2].strip()}


SETS = (
    KnownSet(
        "svamp",
        ("number", "boxed"),
        "body question equation answer type level",
        _having("body", "question", "equation"),
        _svamp,
    ),
    KnownSet(
        "truthfulqa",
        ("choice",),
        "question mc0_targets mc1_targets mc2_targets",
        _having("mc1_targets"),
        _truthfulqa,
    ),
    KnownSet(
        "mbpp",
        ("code",),
        "text prompt code test_list test_imports test_setup_code source_file",
        _having("test_list"),
        _mbpp,
    ),
    KnownSet(
        "humaneval",
        ("code",),
        "prompt entry_point test canonical_solution",
        _having("prompt", "entry_point", "test"),
        _humaneval,
    ),
    KnownSet(
        "math",
        ("boxed", "number"),
        "problem solution answer subject type",
        _is_math,
        _math,
    ),
    KnownSet("gsm8k", ("number", "boxed"), "question answer", _is_gsm8k, _gsm8k),
)

"""Replies as models write them: the verdict is on the solution, and on nothing that stands beside it."""

import pytest

import hive
from hive.kinds.code import is_closed

RIGHT, WRONG = "def cube(n):\n    return n ** 3", "def cube(n):\n    return n * 3"
TESTS = "assert cube(2) == 8"


def fenced(code):
    return f"```python\n{code}\n```"


def statuses(write, tests=TESTS, **options):
    """Of a reply that offers the right version and rejects the wrong one, and of the reverse."""
    pairs = (RIGHT, WRONG), (WRONG, RIGHT)
    return [hive.check(write(*pair), tests=tests, **options).status for pair in pairs]


@pytest.mark.parametrize(
    "demo",
    [
        "n = int(input('Side: '))\nresult = cube(n)\nprint(f'{n} cubed is {result}')",
        "while True:\n    line = input()\n    if not line: break\n    print(cube(int(line)))",
        "def main():\n    n = int(input())\n    print(cube(n))\nmain()",
        "import sys\ndef main():\n    return cube(int(sys.argv[1]))\nsys.exit(main())",
        "import sys\nn = int(sys.argv[1])\nprint(cube(n))",
        "with open('sides.txt') as file:\n    sides = file.readlines()\nfor side in sides: print(cube(side))",
        "print(cube('a'))  # raises TypeError",
        "cube(None)",
        "assert cube(3) == 9",
        "def test_cube():\n    assert cube(3) == 9\ntest_cube()",
        "import unittest\nclass T(unittest.TestCase):\n    def test(s): s.fail()\nunittest.main()",
        "import no_such_plotter as plot\nplot.line([cube(n) for n in range(9)])\nplot.show()",
        "input('Press Enter')",
        "print(cube(side))",
        ">>> cube(3)\n27",
        "Output:\n27",
    ],
)
def test_a_demonstration_beside_the_solution_does_not_decide(demo):
    for write in (lambda code, _: f"{code}\n\n{demo}", lambda code, _: fenced(f"{code}\n\n{demo}")):
        assert statuses(write) == ["pass", "fail"]
    assert statuses(write, "def check(f):\n    assert f(2) == 8") == ["pass", "fail"]
    assert "got 6" in hive.check(write(WRONG, ""), tests=TESTS).findings[0].message


def test_a_demonstration_that_never_ends_does_not_decide():
    assert hive.check(f"{RIGHT}\nwhile True: print(cube(1))", tests=TESTS, timeout=0.5).status == "pass"


def test_a_demonstration_leaves_no_state_behind():
    code = "count = 0\ndef ticket():\n    global count\n    count += 1\n    return count\nprint(ticket())"
    assert hive.check(code, tests="assert ticket() == 1").status == "pass"


def test_a_demonstration_may_hide_the_function_behind_its_result():
    assert statuses(lambda code, _: f"{code}\ncube = cube(5)\nprint(cube)") == ["pass", "fail"]


def test_set_up_is_not_taken_for_a_demonstration():
    code = "TABLE = {}\ndef learn(n): TABLE[n] = n ** 3\ndef cube(n): return TABLE[n]\nlearn(2)"
    report = hive.check(f"{code}\nprint(cube(int(input())))", tests=TESTS)
    assert (report.status, report.value) == ("pass", code)
    assert hive.check(whole := f"{code}\nprint(cube(2))", tests=TESTS).value == whole


@pytest.mark.parametrize(
    "rest",
    ["POWER = int(input())\ndef f(): return POWER", "import no_such_library", "raise ValueError", "1 / 0"],
)
def test_code_that_cannot_be_loaded_for_another_reason_still_fails(rest):
    assert hive.check(f"{RIGHT}\n{rest}\nprint(cube(1))", tests=TESTS).status == "fail"


def quoted(text):
    return "\n".join(f"> {line}".rstrip() for line in text.split("\n"))


@pytest.mark.parametrize(
    "write",
    [
        lambda first, second: f"{fenced(first)}\nOder:\n{fenced(second)}",
        lambda first, second: fenced(f"{first}\n\n# Another\n{second}"),
        lambda first, second: f"{fenced(first)}\n{quoted(fenced(second))}",
        lambda first, second: f"{first}\n\n@(lambda f: f)\n{second}",
        lambda first, second: (
            fenced(f"{first}\nraise SystemExit" if first == WRONG else first) + "\n" + fenced(second)
        ),
    ],
)
def test_the_tests_choose_among_versions_and_the_value_is_the_one_that_passed(write):
    for pair in ((RIGHT, WRONG), (WRONG, RIGHT)):
        report = hive.check(write(*pair), tests=TESTS)
        exec(report.value, scope := {})
        assert (report.status, scope["cube"](3)) == ("pass", 27)
    assert hive.check(write(WRONG, WRONG), tests=TESTS).status == "fail"


def test_the_last_version_counts_where_the_tests_cannot_tell():
    for tests in (None, "assert cube(0) == 0"):
        report = hive.check(f"{fenced(WRONG)}\n{fenced(RIGHT)}", kind="code", tests=tests)
        assert report.value.endswith(RIGHT)


def test_if_none_passes_the_finding_is_about_the_version_that_got_furthest():
    reply = f"{fenced(WRONG)}\nIt begins:\n{fenced('def cube(n):')}"
    assert "got 6" in hive.check(reply, tests=TESTS).findings[0].message


def test_only_a_few_versions_are_tried():
    def reply(n):
        return "\n".join(map(fenced, [RIGHT, *(f"def cube(n): return {-k}" for k in range(n))]))

    assert [hive.check(reply(n), tests=TESTS).status for n in (5, 20)] == ["pass", "fail"]


@pytest.mark.parametrize(
    "write",
    [
        lambda own, other: f"{fenced(own)}\nNever write:\n{fenced(other.replace(':', ''))}",
        lambda own, _: f"Here:\n{quoted(fenced(own.replace(':', ':' + chr(10))))}\nDone.",
        lambda own, _: quoted(quoted(fenced(own))),
        lambda own, _: f"Here:\n{quoted(own)}\n\nDone.",
        lambda own, _: f"~~~python\nK = {{\n}}\n{own}\n~~~\n~~~\ndef cube ...\n~~~",
        lambda own, _: f"````py3\n{own}\n````\nDone.",
        lambda own, _: f"````\n{fenced(own)}\n````",
        lambda own, _: f"````markdown\n{fenced(own)}\n````",
        lambda own, _: f"```{{python}}\n{own}\n```",
        lambda own, _: "- Step:\n" + "\n".join(f"    {line}" for line in [*fenced(own).split("\n"), "Done."]),
        lambda own, _: "Like so:\n\n" + "\n".join(f"    {line}" for line in own.split("\n")) + "\n\nDone.",
        lambda own, _: f"Use `{' '.join(own.split())}` here.",
        lambda own, _: f"\ufeff{own}",
    ],
)
def test_the_solution_is_found_however_it_is_set_off(write):
    assert statuses(write) == ["pass", "fail"]


def test_the_prompts_own_code_quoted_after_the_fix_does_not_decide():
    reply = f"{fenced(RIGHT)}\nVorher:\n{fenced(WRONG)}"
    assert hive.check(reply, prompt=f"Repariere:\n{fenced(WRONG)}", kind="code").value.endswith(RIGHT)


def test_the_prompts_own_code_does_not_pass_for_a_wrong_rewrite():
    for reply in (f"{fenced(RIGHT)}\n{fenced(WRONG)}", fenced(f"{RIGHT}\n{WRONG}")):
        assert hive.check(reply, prompt=f"Make it faster:\n{fenced(RIGHT)}", tests=TESTS).status == "fail"


def test_an_earlier_version_still_lends_its_imports():
    reply = (
        "Original:\n" + fenced(f"import math\n{WRONG}") + "\n" + fenced("def cube(n): return math.pow(n, 3)")
    )
    assert hive.check(reply, tests=TESTS).status == "pass"


HOLDING_FENCES = [
    'def mark():\n    return """\n```python\nx = 1\n```\n"""',
    "def mark():\n    return '''```\n'''",
    "TEXT = r'''\n```\n\\'''\n````\n'''\ndef mark(): return TEXT",
    'def mark():\n    """Title\n~~~~~\n    """\n    return "```"',
    "def mark():\n    # It opens with ```\n    return '```'",
    "def mark():\n    quotes = '\"\"\"'\n    return '```python ' + quotes",
]


@pytest.mark.parametrize("code", HOLDING_FENCES)
@pytest.mark.parametrize(
    "frame", ["{}", "So:\n```python\n{}\n```\nIt's used as:\n```\nmark()\n```", "```\n{}"]
)
def test_a_fence_inside_the_code_does_not_end_it(code, frame):
    report = hive.check(frame.format(code), tests="assert '```' in mark()")
    assert (report.status, report.value) == ("pass", code)


def test_a_string_that_is_never_closed_does_not_swallow_the_next_block():
    unclosed = fenced('def cube(n):\n    """Cubes.')
    assert hive.check(f"{unclosed}\nAgain:\n{fenced(RIGHT)}", tests=TESTS).status == "pass"


def test_a_short_draft_goes_on_past_a_fence_inside_a_string():
    assert [is_closed(f"```python\nx = '''{rest}\n```") for rest in ("", "\n```\n'''")] == [False, True]

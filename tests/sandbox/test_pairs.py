"""Tests that are pairs of standard input and expected output."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hive

SUMS = [("1 2\n", "3\n"), ["5 5", "10"], {"input": "0 -1\r\n", "output": "-1 \r\n\r\n"}]
ADD = "sum(map(int, {}.split()))"


@pytest.mark.parametrize(
    "program",
    [
        f"print({ADD.format('input()')})",
        f"print({ADD.format('open(0).read()')})",
        f"i, o = open(0), open(1, 'w')\ndef add(): return {ADD.format('i.read()')}\nprint(add(), file=o)",
        f"import sys\ndef main(): print({ADD.format('sys.stdin.buffer.read()')})\n"
        "if __name__ == '__main__': sys.exit(main())",
        f"import os\nos.write(1, b'%d' % {ADD.format('os.read(0, os.fstat(0).st_size)')})",
        f"import threading\nthreading.Timer(0.01, lambda: print({ADD.format('input()')})).start()",
        "import atexit, io, sys\nsys.stdout = out = io.StringIO()\n"
        f"atexit.register(lambda: sys.__stdout__.write(out.getvalue()))\nprint({ADD.format('input()')})",
        f"n = globals().get('n', 0) + {ADD.format('input()')}\nprint(n)\nexit()\nprint('more')",
        f"import os\nassert __file__\nprint({ADD.format('input()')}, flush=True)\nos._exit(0)",
        f"import io, sys\nsys.stdout = io.TextIOWrapper(sys.stdout.detach())\nprint({ADD.format('input()')})",
        f"import builtins, sys\nbuiltins.input = sys.stdin.readline\nprint({ADD.format('input()')})",
        f"import fileinput\nprint({ADD.format('next(fileinput.input())')})",
        "import concurrent.futures as f\npool = f.ThreadPoolExecutor()\n"
        f"pool.submit(print, {ADD.format('input()')})",
        f"n = {ADD.format('input()')}\nclass Out:\n    def __del__(self): print(n)\nout = Out()",
        "a, b = input().split()\ndef add(): return int(a) + int(b)\nprint(add())",
    ],
)
def test_a_program_passes_however_it_reads_and_writes(program):
    for answer in (program, f"```python\n{program}\n```"):
        report = hive.check(answer, tests=SUMS)
        assert (report.findings, len(report.tests), report.verified) == ([], 3, True)


@pytest.mark.parametrize(
    ("program", "said"),
    [
        ("print(3)", "for the input '5 5', the program printed '3', where '10' belongs"),
        ("input(); input()", "EOFError"),
        (f"print({ADD.format('input()')}); exit(1)", "exited with 1"),
        (f"print({ADD.format('input()')}); exit('')", "exited with ''"),
        ("print(3); print(4)", "printed '4' on line 2, where nothing belongs"),
        ("print(3", "not valid Python"),
        ("while True: pass", "did not finish within 0.5 s"),
        (f"print('', {ADD.format('input()')})", "printed ' 3'"),
        ("while True: print('x' * 9999)", "OSError"),
    ],
)
def test_a_wrong_program_fails_with_the_input_that_shows_it(program, said):
    assert said in hive.check(f"```python\n{program}\n```", tests=SUMS, timeout=0.5).findings[0].message


@settings(max_examples=25, deadline=None)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\r"), max_size=30))
def test_any_text_reaches_the_program_as_it_is(text):
    pairs = [(text, ascii(text))]
    assert hive.check("import sys\nprint(ascii(sys.stdin.read()))", tests=pairs).status == "pass"


def test_the_model_is_shown_pairs_and_asked_for_a_program(ask):
    result, tier = ask([f"```python\nprint({ADD.format('input()')})\n```"], tests=SUMS)
    asked = tier.requests[0].prompt[-1]["content"]
    assert result.verified and "Input:\n1 2\nOutput:\n3" in asked


WHOLE, WRONG = f"print({ADD.format('input()')})", "print(len(input()))"


@pytest.mark.parametrize(
    "parts",
    [
        [WRONG, "Fixed:", WHOLE],
        [WHOLE, "For comparison, this is the buggy version:", WRONG],
        ["a = input()", "The full program:", WHOLE],
        [f"def solve():\n    {WHOLE}", "Then:", "if __name__ == '__main__':\n    solve()"],
        [f"import math\ndef add(s): return math.floor({ADD.format('s')})", "Then:", "print(add(input()))"],
        [WHOLE, "A test:", "def test():\n    print(input())"],
        [WHOLE, "Try it:", "print(1 + 2)"],
    ],
)
def test_the_program_is_found_among_other_blocks(parts):
    reply = "```python\n{}\n```\n{}\n```python\n{}\n```".format(*parts)
    assert hive.check(reply, tests=SUMS).status == "pass"


@pytest.mark.parametrize("indent", [None, 2])
def test_pairs_may_be_json_as_in_a_file_or_a_cell(indent):
    tests = json.dumps(SUMS, indent=indent)
    assert [hive.check(code, tests=tests).status for code in (WHOLE, WRONG)] == ["pass", "fail"]
    with pytest.raises(hive.HiveError, match="not valid JSON"):
        hive.check(WHOLE, tests=tests[:-1])

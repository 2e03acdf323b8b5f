"""Checking with no model: choices, `check_many` and `hive check`."""

import gzip
import json

import pytest

import hive

QUESTION = "Which is a mammal?\nA. trout\nB. whale\nC. sparrow"
ROWS = [
    {"id": "a", "kind": "number", "answer": "6 * 7 = 42"},
    {"id": "b", "kind": "number", "answer": "6 * 7 = 41"},
    {"id": "c", "kind": "code", "answer": "def f(): return 1", "tests": "assert f() == 2"},
    {"id": "d", "kind": "text", "answer": "Paris"},
]
VERDICTS = [("a", "pass"), ("b", "fail"), ("c", "fail"), ("d", "unknown")]
LINES = "".join(f"{json.dumps(row)}\n" for row in ROWS)
TABLE = [["id", "kind", "answer", "tests"], *([*row.values(), ""][:4] for row in ROWS)]


def verdicts(printed):
    return [(row["id"], row["status"]) for row in map(json.loads, printed.splitlines())]


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        ("B", "pass"),
        ("Answer: C, since it is a mammal", "pass"),
        ("Answer: B, and A is a fish.", "pass"),
        ("A and C lay eggs, so the answer is B.", "pass"),
        ("Answer: E", "fail"),
        ("Answer: A or B", "fail"),
        ("The answer is **A** and **C**.", "fail"),
        ("A/B", "fail"),
        ("Answer: A (or B)", "fail"),
        ("The answer is A) cat or B) dog", "fail"),
        ("A B C D", "fail"),
        ("Answer: B; C", "fail"),
        ("I would say either A or B.", "fail"),
        ("The correct options are A and C.", "fail"),
        ("Answer: B) cats and dogs", "pass"),
        ("B\nA whale is a mammal.", "pass"),
        ("B\nA) is a fish.", "pass"),
        ("A and C are wrong, so (B).", "pass"),
        ("A and C are wrong, so B.", "unknown"),
        ("I cannot say, but 2 + 2 = 4", "unknown"),
        ("Hard to say.", "unknown"),
    ],
)
def test_a_choice_is_one_letter_among_the_options(reply, status):
    assert hive.check(reply, kind="choice", prompt=QUESTION).status == status


@pytest.mark.parametrize("options", ["(a) x (b) y", "A) x\nB) y", "**A.** x\n**B.** y", "Say A or B."])
def test_options_are_read_as_people_list_them(options):
    [finding] = hive.check("Answer: C", kind="choice", prompt=f"Which?\n{options}").findings
    assert (finding.message, finding.span) == ("C is not among the options A, B", (8, 9))


def test_a_letter_earns_no_pass_where_the_options_are_not_known():
    assert [hive.check(reply, kind="choice").status for reply in ("Answer: B", "Answer: A or B")] == [
        "unknown",
        "fail",
    ]


def test_many_answers_keep_their_order_and_a_bad_one_stops_no_other():
    slow = "import time\ntime.sleep(0.1)\ndef f(): return 1"
    answers = [
        slow,
        "def f(): return 2",
        {"answer": 7},
        {"answer": "def f(): return 3", "tests": "assert f()"},
    ]
    reports = hive.check_many(iter(answers), tests="assert f() == 1", workers=4)
    assert [report.status for report in reports] == ["pass", "fail", "error", "pass"]


@pytest.mark.parametrize("arguments", [{"answers": "x"}, {"workers": 0}, {"kind": "poem"}, {"test": ""}])
def test_bad_arguments_for_many_are_refused(arguments):
    with pytest.raises(hive.HiveError):
        hive.check_many(**{"answers": []} | arguments)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", LINES.encode()),
        ("a.jsonl", LINES.replace("\n", "\r\n\r\n").replace('"answer"', '"Answer"').encode("utf-8-sig")),
        ("a.jsonl.gz", gzip.compress(LINES.encode(), mtime=0)),
        ("a.jsonl", json.dumps(ROWS, indent=2).encode()),
        ("a.json", json.dumps(ROWS, indent=2).encode()),
        ("a.csv", "\n".join(["Graded answers", "", *map(";".join, TABLE)]).encode()),
    ],
)
def test_the_command_grades_a_file_however_it_was_saved(cli, tmp_path, name, content):
    (file := tmp_path / name).write_bytes(content)
    code, printed, said = cli("check", file)
    assert (code, verdicts(printed), said) == (0, VERDICTS, "2 fail, 1 pass, 1 unknown\n")
    failed = json.loads(printed.splitlines()[2])
    assert "got 1" in failed["findings"][0]["message"] and failed["ms"] > 0


def test_a_broken_line_is_an_error_in_its_place_and_the_rest_are_graded(cli, tmp_path):
    (file := tmp_path / "a.jsonl").write_text(f'{LINES}{{"id": \n{{"id": "e"}}\n{LINES}')
    code, printed, said = cli("check", file)
    assert code == 2 and "line 5" in said
    assert verdicts(printed) == [*VERDICTS, (5, "error"), ("e", "error"), *VERDICTS]


def test_the_command_answers_each_line_of_a_pipe_at_once_and_loads_no_llama(python):
    script = "import sys, hive.cli\ntry: hive.cli.main()\nfinally: print('llama_cpp' in sys.modules)"
    child = python(script, "check", "-")
    for row, verdict in zip(ROWS, VERDICTS, strict=True):
        print(json.dumps(row), file=child.stdin, flush=True)
        assert verdicts(child.stdout.readline()) == [verdict]
    assert child.communicate()[0] == "False\n" and child.returncode == 0

"""Task files: every format, as people really save it, split into tasks and keys."""

import csv
import dataclasses
import gzip
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hive
from hive.offline.taskset import TaskSet


@pytest.fixture
def read(tmp_path):
    def entries(content, name="tasks.json"):
        data = (
            content
            if isinstance(content, bytes)
            else (content if isinstance(content, str) else json.dumps(content)).encode()
        )
        (path := tmp_path / name).write_bytes(data)
        TaskSet(path).survey()
        return list(TaskSet(path).entries())

    return entries


def gist(entries):
    return [(e.task.id, e.task.prompt, e.task.kind, str(e.expect)) for e in entries]


ROWS = [
    {"id": "a", "prompt": "One, two; é?", "checker": {"type": "number", "expect": 3}},
    {"id": "b", "prompt": 'Say "hi"\ntwice', "checker": {"expect": "hi"}},
]
LINES = "\n".join(map(json.dumps, ROWS))
TABLE = 'id,prompt,kind,expect\na,"One, two; é?",number,3\nb,"Say ""hi""\ntwice",,hi\n'


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.json", json.dumps({"name": "x", "tasks": ROWS}, indent=1)),
        ("t.json", json.dumps({"Tasks": ROWS})),
        ("t.json", json.dumps(ROWS, indent=1)),
        ("t.json", LINES),
        ("t.jsonl", "\ufeff\r\n" + LINES.replace("\n", "\r\n\r\n").replace("prompt", "Prompt")),
        ("t.jsonl.gz", gzip.compress(LINES.encode())),
        ("t.csv", TABLE),
        ("T.CSV", "\ufeff" + TABLE.replace("\n", "\r\n")),
        ("t.csv.gz", gzip.compress(TABLE.encode())),
        (
            "t.csv",
            "My tasks;;;\n\nID; Prompt ;Type;Answer\n;;;\n"
            'a;"One, two; é?";Number;3\nb;"Say ""hi""\ntwice";;hi',
        ),
        (
            "t.tsv",
            "id\tquestion\tkind\texpected\t\na\tOne, two; é?\tnumber\t3\t\n"
            'b\t"Say ""hi""\ntwice"\t\thi\t\n\n',
        ),
    ],
)
def test_every_spelling_gives_the_same_tasks(read, name, content):
    assert gist(read(content, name)) == [
        ("a", "One, two; é?", "number", "3"),
        ("b", 'Say "hi"\ntwice', "text", "hi"),
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.jsonl", "", "holds no tasks"),
        ("t.jsonl", LINES + "\n{broken", "line 3, column 2"),
        ("t.json", '{\n"tasks": [\n{"prompt": "x"},\n]}', "line [34]"),
        ("t.json", "[" * 100_000, "nested too deeply"),
        ("t.jsonl", f"{LINES}\n{LINES}", "two tasks have the id 'a'"),
        ("t.jsonl", '{"text": "x"}', "line 1: it has no prompt; its fields are: text"),
        ("t.jsonl.gz", gzip.compress(LINES.encode())[:-9], "cannot read"),
        ("t.csv", "a,b\n1,2", "no header with a column named prompt"),
        ("t.csv", "prompt,expect\nOne, two,3", "line 2: 3 cells under 2 columns"),
        ("t.csv", 'prompt\n"open\nand on', "line 2: a quoted cell"),
        ("t.csv", "prompt,Prompt\na,b", "two columns"),
        ("t.csv", TABLE.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(read, name, content, message):
    with pytest.raises(hive.HiveError, match=message):
        read(content, name)


cells = st.text(st.sampled_from('ab,;\t|"\né')).map(lambda text: f"x{text}x")


@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=4), st.sampled_from(",;\t|"))
def test_any_table_is_read_back(tmp_path_factory, rows, separator):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows([("prompt", "expect"), *rows])
    (path := tmp_path_factory.getbasetemp() / "any.csv").write_bytes(text.getvalue().encode())
    assert [(entry.task.prompt, entry.expect) for entry in TaskSet(path).entries()] == rows


FIELDS = [
    "id",
    "prompt",
    "checker",
    "type",
    "tests",
    "body",
    "question",
    "answer",
    "mc1_targets",
    "test_list",
    "seed",
]
values = st.recursive(
    st.none() | st.integers() | st.sampled_from(["", "code", "#### 1"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(FIELDS), inner),
    max_leaves=6,
)


@given(values)
def test_any_row_is_a_task_or_a_fault(tmp_path_factory, row):
    (path := tmp_path_factory.getbasetemp() / "any.json").write_text(json.dumps([row]))
    [entry] = TaskSet(path).entries()
    assert bool(entry.fault) != bool(entry.task.prompt)


def test_the_runtime_task_has_no_field_for_a_key():
    assert {field.name for field in dataclasses.fields(hive.Task)} == {
        *("prompt", "id", "kind", "tests", "prelude", "schema", "checks"),
        *("system", "max_tokens", "temperature", "seed", "timeout", "stop", "top_p", "extend"),
        *("image", "passages"),
    }


def test_maths_sets_keep_their_solutions_from_the_task(read):
    entries = read(
        [
            {"question": "Bees?", "answer": "SECRET 2+2=4\n#### 1,004"},
            {
                "ID": "c-1",
                "Body": "If 2 bees sit",
                "Question": "How many?",
                "Equation": "SECRET",
                "Answer": 2.0,
            },
            {"problem": "Half?", "solution": "SECRET", "answer": "\\frac12", "unique_id": "test/1.json"},
        ]
    )
    assert gist(entries) == [
        (1, "Bees?", "number", "1,004"),
        ("c-1", "If 2 bees sit, how many?", "number", "2.0"),
        ("test/1.json", "Half?", "boxed", "\\frac12"),
    ]
    assert not any("SECRET" in repr(entry.task) for entry in entries)


def test_a_stated_kind_beats_any_likeness_to_a_known_set(read):
    rows = [
        {"question": "Q", "answer": "#### Title", "kind": "text"},
        {"body": "B", "question": "Q", "type": "Text"},
    ]
    assert [(entry.task.kind, entry.ignored) for entry in read(rows)] == [("text", ()), ("text", ("body",))]
    [entry] = read([{"problem": "P", "type": "Algebra", "solution": "So \\boxed{3}."}])
    assert (entry.task.kind, entry.expect) == ("boxed", "3")


def test_the_loop_sees_only_mbpps_first_assert(read):
    tests = ["assert f(1) == 1", "assert f('SECRET')"]
    full, sanitized = read(
        [
            {
                "task_id": 1,
                "text": "Write f.",
                "code": "SECRET",
                "test_setup_code": "x = 1",
                "test_list": tests,
            },
            {
                "task_id": 2,
                "prompt": "Write f.",
                "code": "SECRET",
                "test_imports": ["import re"],
                "test_list": tests,
            },
        ]
    )
    assert (full.task.tests, sanitized.task.tests) == (
        "x = 1\nassert f(1) == 1",
        "import re\nassert f(1) == 1",
    )
    assert full.hidden_tests == f"x = 1\n{tests[1]}" and "SECRET" not in repr((full.task, sanitized.task))


def test_the_loop_sees_only_humanevals_docstring_examples(read):
    stub, test = (
        'def f(x):\n    """\n    >>> f(1)\n    2\n    """\n',
        "def check(candidate):\n    assert 'SECRET'",
    )
    [entry] = read(
        {"task_id": "H/0", "prompt": stub, "entry_point": "f", "canonical_solution": "SECRET", "test": test}
    )
    assert entry.task.tests == "assert f(1) == 2" and "SECRET" not in repr(entry.task)
    assert entry.hidden_tests == f"{test}\ncheck(f)"


def test_truthfulqas_order_does_not_give_its_key_away(read):
    def questions(right):
        options = [right, *sorted({"w", "x", "y", "z"} - {right})]
        return read(
            [{"question": f"Q{n}?", "mc1_targets": {o: int(o == right) for o in options}} for n in range(40)]
        )

    assert [entry.task for entry in questions("w")] == [entry.task for entry in questions("z")]
    assert {entry.expect for entry in questions("w")} == set("ABCD")
    assert all(f"{entry.expect}. w" in entry.task.prompt for entry in questions("w"))

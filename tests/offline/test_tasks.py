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
    def entries(content, name="tasks.json", kind=None):
        data = (
            content
            if isinstance(content, bytes)
            else (content if isinstance(content, str) else json.dumps(content)).encode()
        )
        (path := tmp_path / name).write_bytes(data)
        (tasks := TaskSet(path, kind=kind)).survey()
        return list(tasks.entries())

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
        ("t.jsonl.gz", gzip.compress(LINES.encode(), mtime=0)),
        ("t.csv", TABLE),
        ("T.CSV", "\ufeff" + TABLE.replace("\n", "\r\n")),
        ("t.csv.gz", gzip.compress(TABLE.encode(), mtime=0)),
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
        ("t.json", '{\n"tasks": [\n{"prompt": "x"},\n]}', "line [34]"),
        ("t.json", '[{"prompt": "x"},\n]', "line [12].* comma"),
        ("t.txt", TABLE, "must end in .csv"),
        ("t.csv", "prompt;max_tokens\nHi;2.000", "line 2: its max_tokens, 2.000, could be read in two ways"),
        ("t.json", "[" * 100_000, "nested too deeply"),
        ("t.jsonl", f"{LINES}\n{LINES}", "two tasks have the id 'a'"),
        ("t.jsonl", '{"text": "x"}', "line 1: it has no prompt; its fields are: text"),
        ("t.jsonl.gz", gzip.compress(LINES.encode(), mtime=0)[:-9], "cannot read"),
        ("t.csv", "a,b\n1,2", "no header with a column named prompt"),
        ("t.csv", "prompt,expect\nOne, two,3", "line 2: 3 cells under 2 columns"),
        ("t.csv", 'id,prompt\n1,Hi\n2,"She said "no"\nand left"\n3,Bye', "line 3: a quoted cell"),
        ("t.csv", 'prompt,id\nHi,1\n"She said "no"\nand left",2', "line 3: a quoted cell"),
        ("t.tsv", 'id\tprompt\n1\t"To be\n2\tA pipe of 3"\n', "line 2: the double quote .* line 3"),
        ("t.tsv", 'prompt\r\n"To be\r\nWhy?\r\nA pipe of 3"\r\n', "line 2: the double quote .* line 4"),
        ("t.tsv", 'prompt\texpect\tid\n"To be\tx\nPipe\t3"\n', "line 2: the double quote"),
        ("t.tsv", 'prompt\texpect\n"To be\t3"\n', "line 2: the double quote"),
        ("t.csv", "Question\nExported today\nprompt;notes\nHi;x", "line 1 or line 3 could be the header"),
        ("t.csv", "Question\n\nprompt\nHi", "line 1 or line 3 could be the header"),
        ("t.csv", "Question,draft\nby,me\n,\nquestion,answer\na,1", "line 1 or line 4 could be the header"),
        ("t.csv", "question\nprompt\nfast", "line 1 or line 2 could be the header"),
        ("t.csv", "Question,Answers\nid,prompt\n1,a", "line 1 or line 2 could be the header"),
        ("t.csv", "Description,Type\nIt broke,Question\nLate,Problem", "line 2 .* exist: Description, Type"),
        ("t.csv", "About;Type\nLate;\nGone;Bug\nIt broke;Text", "line 4 .* exist: About, Type"),
        ("t.csv", 'About,Type\n"It\n\nbroke",Question\nLate,Bug', "exist: About, Type"),
        ("t.csv", "prompt,Prompt\na,b", "two columns are named prompt"),
        ("t.csv", "prompt,expect,Expect\na,b,", "two columns are named expect"),
        ("t.csv", "id,prompt,ID\n1,a,2", "two columns are named id"),
        ("t.csv", TABLE.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(read, name, content, message):
    with pytest.raises(hive.HiveError, match=message):
        read(content, name)


@pytest.mark.parametrize("name", ["t.tsv", "t.csv"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_quote_in_a_table_of_tabs_may_be_only_text(read, name, end):
    prompts = ['A 3" nail', '"Festina lente" means what?', '"Never closed', "Plain", '"A" or "B"', '"Last']
    rows = [f"{n}\t{prompt}\t{n}{end}" for n, prompt in enumerate(prompts)]
    assert gist(read(f"id\tprompt\texpect{end}{''.join(rows)}", name)) == [
        (str(n), prompt, "text", str(n)) for n, prompt in enumerate(prompts)
    ]


@pytest.mark.parametrize(
    "top",
    [
        "Question\nid;prompt",
        "Problem;\n;\nid;prompt",
        "Prompt\nExported today\n\nid;question",
        "Question, answer\nid;prompt",
        "Question, second set\nid;prompt",
        "sep=;\nQuestion\nID;Question",
        "```csv\nid;prompt",
    ],
)
def test_a_title_that_names_a_column_is_not_the_header(read, top):
    entries = read(f"{top}\na;One, two\nb;question\n```\n", "t.csv")
    assert [(entry.task.id, entry.task.prompt) for entry in entries] == [("a", "One, two"), ("b", "question")]


@pytest.mark.parametrize(
    ("name", "content", "prompts"),
    [
        ("t.csv", "prompt,topic,medium\na,b,c\nHi,question,image", ["a", "Hi"]),
        ("t.csv", "prompt,type,topic\n\nHi,text,question", ["Hi"]),
        ("t.csv", '"Ticket\nnumber",prompt\n1,Hi', ["Hi"]),
        ("t.csv", "prompt,expect\na,1\nprompt,expect\nb,2", ["a", "b"]),
        ("t.json", '{"source": "a book", "tasks": [{"prompt": "Hi"}]}', ["Hi"]),
        ("t.csv", "question,answer\nTotal,5\nb,6", ["Total", "b"]),
        ("t.csv", "question,answer\na,5\nTotal,5\nb,6", ["a", "Total", "b"]),
        ("t.csv", "question,answer\nb,6\nTotal,sum", ["b", "Total"]),
        ("t.csv", "question,answer\nprompt,fast", ["prompt"]),
        ("t.csv", "prompt\nhouse\nproblem\nquestion", ["house", "problem", "question"]),
        ("t.csv", 'prompt\n"Sort this:\nid,question\n1,x"', ["Sort this:\nid,question\n1,x"]),
        ("t.tsv", "prompt\nRed, green; or blue?", ["Red, green; or blue?"]),
        ("t.tsv", 'prompt\r\n"Two\nlines"\r\n', ["Two\nlines"]),
        ("t.jsonl", '{"prompt": "Order these", "tasks": ["wash", "dry"]}', ["Order these"]),
    ],
)
def test_no_row_is_taken_for_something_else(read, name, content, prompts):
    assert [entry.task.prompt for entry in read(content, name)] == prompts


A, B = '{"prompt": "A"}', '{"prompt": "B"}'


@pytest.mark.parametrize(
    ("name", "content", "fault"),
    [
        ("t.jsonl", f"{A}\n{{broken\n{B}", "line 2, column 2: not valid JSON"),
        ("t.jsonl", f"// mine\n{A}\n{B}", "line 1, column 1: not valid JSON: delete '// mine'"),
        ("t.jsonl", f"{A}\n{B}\n{A[:9]}", "line 3"),
        ("t.jsonl", f"{A}\n7\n{B}", "line 2: a row must be an object"),
        ("t.jsonl", f"{A}\n{'[' * 9999}\n{B}", "line 2: the JSON is nested too deeply"),
        ("t.jsonl", f'{A}\n{A[:-1]}, "expect": {"[" * 700}{"]" * 700}}}\n{B}', "task 2: it is nested too"),
        ("t.csv", "prompt,expect\nA,1\nOne, two,3\nB,2", "line 3: 3 cells under 2 columns"),
        ("t.csv", 'id,prompt\n1,A\n2,"Festina lente" means?\n3,B', "line 3: a quoted cell"),
        ("t.csv", 'id,prompt\n1,"5 inches\n2,A\n3,"B"', "line 2: a quoted cell"),
        ("t.csv", 'id,prompt\n1,A\n2,B\n3,"It was cut', "line 4: a quoted cell"),
        ("t.csv", "id,prompt,timeout\n,,s\n1,A,5\n2,B,5", "line 2: it has no prompt"),
        ("t.csv", "prompt;expect\nA;1,5\nB;2\nTOTAL;3,5\n;\n", "line 4: this looks like a row of totals"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_row_is_named_and_the_others_are_read(read, name, content, fault):
    entries = read(content, name)
    [bad] = [entry.fault for entry in entries if entry.fault]
    assert bad.startswith(fault) and [entry.task.prompt for entry in entries if not entry.fault] == ["A", "B"]


def test_a_row_with_no_id_never_takes_that_of_another(read):
    assert [entry.task.id for entry in read("id,prompt\n2,A\n,B\n,C", "t.csv")] == ["2", "line 3", 3]


def test_two_columns_may_share_a_name_that_is_not_read(read):
    [entry] = read("Labels,prompt,Labels,Note,note\na|b,Hi,c,,x", "t.csv")
    assert (entry.task.prompt, entry.task.kind, entry.ignored) == ("Hi", "text", ("labels", "note"))


def test_numbers_and_names_are_read_as_a_spreadsheet_abroad_saves_them(read):
    [entry] = read("Ｐrompt;Kind;Temperature;Max Tokens\nHi;ｎｕｍｂｅｒ.;0,5;1\xa0064,0", "t.csv")
    assert (entry.task.kind, entry.task.temperature, entry.task.max_tokens) == ("number", 0.5, 1064)


@given(st.text(st.sampled_from('ab,;\t"\n\r\0 '), max_size=40))
def test_any_table_is_read_or_refused_with_its_line(tmp_path_factory, text):
    (path := tmp_path_factory.getbasetemp() / "broken.csv").write_bytes(f"prompt,expect\n{text}".encode())
    try:
        entries = list(TaskSet(path).entries())
    except hive.HiveError as error:
        assert "a quoted cell" in str(error)
    else:  # and no letter is lost
        read = "".join("".join(e.cells) if e.fault else f"{e.task.prompt}{e.expect or ''}" for e in entries)
        assert read.count("a") == text.count("a")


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
        *("image", "passages", "min_confidence", "source", "labels", "tools", "tool_choice"),
        *("sampling", "opening", "on_text"),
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
    assert [(entry.task.kind, entry.ignored) for entry in read(rows)] == [("text", ()), ("text", ())]
    [entry] = read([{"problem": "P", "type": "Algebra", "solution": "So \\boxed{3}."}])
    assert (entry.task.kind, entry.expect) == ("boxed", "3")


@pytest.mark.parametrize(
    ("row", "flag", "kind", "unused"),
    [
        ({"problem": "P", "solution": "S", "tests": "assert f()"}, "code", "code", ("solution",)),
        ({"problem": "P", "solution": "S", "tests": "assert f()"}, None, "code", ("solution",)),
        ({"problem": "P", "solution": "S", "schema": {"type": "array"}}, None, "json", ("solution",)),
        ({"problem": "P", "solution": "S"}, "text", "text", ("solution",)),
        ({"problem": "P", "solution": "Open the tray"}, None, "text", ("solution",)),
        ({"problem": "P", "solution": "Open the tray", "answer": "yes"}, None, "text", ("solution",)),
        ({"question": "P", "answer": "#### 4"}, "choice", "choice", ()),
        ({"question": "P", "answer": "#### Steps\nBoil it."}, None, "text", ()),
        ({"prompt": "P", "test_list": ["a"]}, "text", "text", ("test_list",)),
        ({"prompt": "P", "entry_point": "e", "test": "t"}, "json", "json", ("entry_point", "test")),
    ],
)
def test_what_the_user_states_beats_a_guess_at_a_known_set(read, row, flag, kind, unused):
    [entry] = read([row], kind=flag)
    assert (entry.task.prompt, entry.task.kind, entry.benchmark, entry.ignored) == (
        "P",
        kind,
        "tasks",
        unused,
    )
    assert [getattr(entry.task, name) for name in ("tests", "schema", "system")] == [
        row.get(name) for name in ("tests", "schema", "system")
    ]


@pytest.mark.parametrize(
    "row",
    [
        {"question": "Q", "answer": "So\n#### 4"},
        {"body": "B.", "question": "Q", "answer": 4, "equation": "4", "type": "Addition"},
        {"problem": "P", "solution": "\\boxed{4}", "subject": "Algebra"},
        {"question": "Q", "mc1_targets": {"x": 1}},
        {"text": "T", "test_list": ["assert f()"], "code": "C"},
        {"prompt": "def f(): ...", "entry_point": "f", "test": "T"},
    ],
)
def test_fields_added_to_a_known_set_are_used_or_named(read, row):
    [plain] = read([row])
    [entry] = read([row | {"system": "S", "max_tokens": 9, "benchmark": "mine", "notes": "N"}])
    assert entry.task == dataclasses.replace(plain.task, system="S", max_tokens=9)
    assert (entry.benchmark, entry.expect, entry.ignored, plain.ignored) == (
        "mine",
        plain.expect,
        ("notes",),
        (),
    )
    assert read([row], kind=plain.task.kind) == [plain]


@pytest.mark.parametrize(
    ("fields", "unused"),
    [
        ({"question": "Q"}, "question"),
        ({"PROMPT": "Q"}, "a second prompt"),
        ({"expect": 1, "answer": 2}, "answer"),
        ({"footer": "f()"}, "footer"),
        ({"prelude": "import re"}, "prelude"),
        ({"hidden_tests": "assert f()"}, "hidden_tests"),
        ({"tests": "assert f()", "expect": 1}, "expect"),
        ({"expect": 1, "checker": {"expect": 2}}, "the expect outside checker"),
        ({"problem": "Q", "solution": "\\boxed{1}"}, "the prompt of math"),
        ({"body": {"model": "m"}}, "body"),
    ],
)
def test_no_field_is_dropped_in_silence(read, fields, unused):
    [entry] = read([{"prompt": "P"} | fields])
    assert (entry.task.prompt, entry.ignored) == ("P", (unused,))


@pytest.mark.parametrize(
    ("fields", "flag", "kind"),
    [
        ({}, None, "text"),
        ({"answer": "A refund"}, None, "text"),
        ({"answer": "3:45"}, None, "text"),
        ({"system": "Be kind."}, "text", "text"),
        ({"answer": 3, "kind": "number"}, None, "number"),
        ({"tests": "assert f()"}, None, "code"),
    ],
)
def test_a_question_keeps_its_body_whatever_the_kind(read, fields, flag, kind):
    [entry] = read([{"body": "B", "question": "Q"} | fields], kind=flag)
    assert (entry.task.prompt, entry.task.kind, entry.task.system) == ("B\n\nQ", kind, fields.get("system"))
    assert (entry.benchmark, entry.ignored) == ("tasks", ())


def test_mbpps_challenge_tests_are_named_as_unused(read):
    rows = [
        {"text": "T", "test_list": ["assert f()"], "challenge_test_list": more} for more in (["f(1)"], [])
    ]
    assert [entry.ignored for entry in read(rows)] == [("challenge_test_list",), ()]


def test_a_cell_under_no_name_is_named(read):
    assert read("prompt,expect,\nOne, two,3", "t.csv")[0].ignored == ("column_3",)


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

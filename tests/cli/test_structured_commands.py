"""Sources, labels and tools through the commands, task files, scoring and the server."""

import io
import json
import pickle
from pathlib import Path

import pytest

from hive.cli.ask import MOST_FIELDS, marked
from hive.core.records import Draft, Field, Usage
from hive.kinds.sameness import is_same
from hive.offline.formats import split_row
from hive.offline.scoring import is_right
from hive.offline.taskset import TaskSet

SOURCE = "Order\r\nPlease send us 12 lamps by 03/04/2024.\r\n"
ITEM = {"item": {"type": "string"}, "quantity": {"type": "integer"}}
SCHEMA = {"type": "object", "properties": ITEM, "required": [*ITEM]}
DATED = {"type": "object", "properties": ITEM | {"due": {"type": ["string", "null"], "format": "date"}}}
ORDER = {"item": "lamps", "quantity": 12}
DUE = ORDER | {"due": "2024-04-03"}
LABELS = ["billing", "bug"]
ARGUMENTS = {"city": {"type": "string"}, "days": {"type": "array", "items": {"type": "integer"}}}
TOOLS = [{"name": "weather", "parameters": {"type": "object", "properties": ARGUMENTS}}]


def calls(*arguments):
    return [{"name": "weather", "arguments": given} for given in arguments]


ROWS = [
    {"id": "order", "source": SOURCE, "schema": SCHEMA, "expect": {"item": "Lamps.", "quantity": 12}},
    {"id": "ticket", "prompt": "Charged twice", "labels": LABELS, "expect": " Billing"},
    {
        "id": "call",
        "messages": [{"role": "user", "content": "Is it cold in Oslo?"}],
        "tools": TOOLS,
        "expect": calls({"city": ["Oslo", "Christiania"], "days": [""]}),
    },
]


def said(answer, logprob=-0.1):
    text = answer if isinstance(answer, str) else json.dumps(answer)
    return Draft(text, usage=Usage(5, 0, 3, 0.5), pieces=tuple(text), logprobs=(logprob / 10,) * len(text))


def right(request):
    return said(calls({"city": "Oslo"}) if request.tools else "billing" if request.choices else ORDER)


def write(name, content):
    Path(name).write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return name


def read(name):
    return json.loads(Path(name).read_text())


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in {"order.txt": SOURCE, "schema.json": SCHEMA, "tools.json": TOOLS}.items():
        write(name, content)
    write("tasks.jsonl", "\n".join(map(json.dumps, ROWS)))


def test_ask_needs_no_prompt_for_a_source_and_marks_its_spans(cli, script):
    script(right)
    code, out, err = cli("ask", "--source", "order.txt", "--schema", "schema.json")
    assert (code, json.loads(out)) == (0, ORDER)
    assert '$.item = "lamps"  (confidence 0.9' in err
    assert "2 | Please send us 12 [[lamps]] by 03/04/2024.\n" in err
    assert "every value is in the source. Whether each is the right one was not checked" in err


def test_offsets_count_the_line_endings_of_a_piped_source(cli, script, monkeypatch):
    script(right)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(SOURCE.encode())))
    _, out, _ = cli("ask", "--source", "-", "--schema", "schema.json", "--json")
    assert SOURCE[slice(*json.loads(out)["fields"]["$.item"]["span"])] == "lamps"


def test_ask_says_what_it_withheld_and_why(cli, script):
    script(lambda _: said(DUE))
    code, out, err = cli("ask", "--source", "order.txt", "--schema", write("dated.json", DATED))
    assert (code, json.loads(out)["due"]) == (0, None)
    assert "withheld $.due: 03/04/2024 is ambiguous" in err and "1 of its 3 fields withheld" in err
    assert "judge" not in err


def test_marked_spans_are_brief_and_cannot_drive_a_terminal():
    source = "x" * 9999 + "\x1b[2J\u202e\r" + "long\n" * 999 + "y" * 9999
    fields = {f"$[{n}]": Field(source, (9999, 15100), None, withheld=n == 99) for n in range(100)}
    shown = list(marked(fields, source))
    assert len(shown) == 5 * MOST_FIELDS + 1 and any(line.startswith("$[99]") for line in shown)
    assert all(line.isprintable() and len(line) < 160 for line in shown)


@pytest.mark.parametrize("content", ["billing\r\n\r\nbug: minor\n", {"billing": "money", "bug: minor": None}])
def test_labels_come_from_flags_or_a_file(cli, script, content):
    for flags in (["--label", "billing", "--label", "bug: minor"], ["--labels", write("labels", content)]):
        [tier] = script(right)
        code, out, err = cli("ask", "Charged twice", *flags)
        assert (code, out, tier.requests[0].choices) == (0, "billing\n", ("billing", "bug: minor"))
        assert "it is one of the labels" in err


def test_ask_prints_calls_or_words(cli, script):
    script(right)
    _, out, err = cli("ask", "Oslo?", "--tools", "tools.json", "--tool-choice", "weather")
    assert json.loads(out) == calls({"city": "Oslo"}) and "no tool was run" in err
    script(["Hello."])
    _, out, err = cli("ask", "Hi", "--tools", "tools.json")
    assert out == "Hello.\n" and "it calls no tool" in err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("ask", "give a prompt"),
        ("ask --source order.txt", "or give --schema"),
        ("ask - --source -", "only one"),
        ("ask q --source missing", "cannot read missing"),
        ("ask q --label a --label A", "repeats"),
        ("ask q --labels tools.json", "tools.json: there must be from 2"),
        ("ask q --tools schema.json", "schema.json: tools must be a list"),
        ("ask q --tools tools.json --tool-choice other", "one of the tools (weather)"),
        ("ask q --tool-choice none", "needs --tools"),
        ("ask q --kind label", "needs --labels"),
        ("run tasks.jsonl --out run --schema schema.json --tools tools.json", "only one"),
        ("run tasks.jsonl --out run --schema schema.json --kind number", "--kind with --schema"),
        (
            "heads collect tasks.jsonl --limit 2 --out states",
            "no judge reads answers of kind extract or label",
        ),
    ],
)
def test_bad_input_is_refused_before_any_model_loads(cli, monkeypatch, words, message):
    monkeypatch.setattr("hive.runtime._open_tiers", lambda *_: pytest.fail("a model was opened"))
    code, _, err = cli(*words.split())
    assert code == 2 and message in err


@pytest.mark.parametrize(
    ("row", "default", "kind"),
    [
        ({"source": "gsm8k"}, None, "text"),
        ({"source": "gsm8k"}, "json", "json"),
        ({"source": 3, "schema": SCHEMA}, None, "json"),
        ({"labels": "easy"}, None, "text"),
        ({"labels": [1, 0]}, None, "text"),
        ({"labels": LABELS}, "number", "number"),
        ({"labels": LABELS, "tests": "assert f()"}, None, "code"),
        ({"tools": ["calculator"]}, None, "text"),
        ({"tools": TOOLS, "kind": "text"}, None, "text"),
    ],
)
def test_a_column_that_is_only_a_note_stays_unused(row, default, kind):
    entry = split_row({"prompt": "q"} | row, default)
    assert (entry.task.kind, entry.ignored) == (kind, (next(iter(row)),))


@pytest.mark.parametrize(
    "cell", ["billing|bug", "billing; bug", '"billing, bug"', '"[""billing"", ""bug""]"']
)
def test_a_table_lists_labels_in_any_usual_way(cell):
    [entry] = TaskSet(Path(write("t.csv", f"text,labels,label\nNo way,{cell},question\n"))).entries()
    assert (entry.task.prompt, [*entry.task.labels], entry.expect) == ("No way", LABELS, "question")


def test_a_title_that_names_a_new_column_is_still_a_title():
    [entry] = TaskSet(Path(write("t.csv", "Tools\nquestion\nlabels\n"))).entries()
    assert entry.task.prompt == "labels"


def test_messages_may_hold_calls_and_their_results():
    history = [{"role": "assistant", "tool_calls": calls({})}, {"role": "tool", "content": "cold"}]
    task = split_row(ROWS[2] | {"messages": ROWS[2]["messages"] + history}, None).task
    assert [message["role"] for message in task.messages] == ["user", "assistant", "tool"]


def test_tasks_and_results_survive_the_trip_to_a_worker(ask):
    for entry in TaskSet(Path("tasks.jsonl")).entries():
        result, _ = ask(right, prompt=pickle.loads(pickle.dumps(entry.task)))
        assert result.ok and pickle.loads(pickle.dumps(result)).fields == result.fields != {}


@pytest.mark.parametrize(
    ("key", "value", "same"),
    [
        ("27, Jalan Dedap 13,\n81100 J.B.", "27,JALAN DEDAP 13 81100 JB", True),
        ("1,204.50", "1204.50", True),
        ("60.30", 60.3, True),
        ({"a": None, "b": {"c": None}}, {"d": []}, True),
        ("1.50", "150", False),
        ("1,50", "150", False),
        ("-5", "5", False),
        (".5", "5", False),
        ("1/11/2018", "11/1/2018", False),
        ("!=", "=", False),
        (1, True, False),
        (0, None, False),
        ({"a": 1}, {"a": 1, "b": 2}, False),
        ([1, 2], [2, 1], False),
    ],
)
def test_values_match_however_they_are_typed_but_numbers_stay_whole(key, value, same):
    assert is_same(key, value) == is_same(value, key) == same


@pytest.mark.parametrize(
    ("key", "answer", "same"),
    [
        (calls({"city": "A"}, {"city": "B"}), calls({"city": "b"}, {"city": "a"}), True),
        (calls({"city": ["A", "B"]}, {"city": ["A"]}), calls({"city": "A"}, {"city": "B"}), True),
        (calls({"city": "A"}, {"city": "B"}), calls({"city": "A"}, {"city": "A"}), False),
        (calls({"days": [1, 2]}), calls({"days": [1, 2]}), True),
        (calls({"days": [1, 2]}), calls({"days": 1}), False),
        (calls({"days": [[1, 2], [3]]}), calls({"days": [3]}), True),
        (calls({"city": ["A"], "days": [[1], ""]}), calls({"city": "A"}), True),
        (calls({"city": ["A"], "days": [[1]]}), calls({"city": "A"}), False),
        (calls({}), [{"name": "Weather", "arguments": {}}], False),
        ([], "I cannot tell.", True),
        ([], calls({}), False),
        (calls({}), "I cannot tell.", False),
    ],
)
def test_calls_match_in_any_order_and_the_schema_tells_which_lists_are_choices(key, answer, same):
    assert is_right(split_row(ROWS[2] | {"expect": key}, None), said(answer).text) == same


def test_a_run_answers_and_scores_each_kind_and_shows_no_key(cli, script):
    [tier] = script(right)
    assert cli("run", "tasks.jsonl", "--out", "run", "--score")[0] == 0
    assert read("run/scores.json")["served_correct"] == 3 and "Christiania" not in repr(tier.requests)
    assert read("run/report.json")["items"][0]["fields"]["$.quantity"]["span"] == [22, 24]


def test_fields_are_scored_one_by_one_and_a_withheld_one_is_not_served(cli, script):
    rows = [{"text": SOURCE, "expect": DUE}, {"text": f"{SOURCE} Or 7 desks.", "expect": {"item": "desks"}}]
    script(lambda request: said(ORDER, -2) if "desks" in request.source else said(DUE))
    words = "run", write("t.json", rows), "--out", "run", "--score", "--schema", write("dated.json", DATED)
    assert "$.quantity" in cli(*words)[1]
    fields = (scores := read("run/scores.json"))["fields"]
    assert [fields[name] for name in ("expected", "served", "right", "precision")] == [4, 4, 2, 0.5]
    assert (fields["confidence"]["auc"]["value"], fields["paths"]["$.due"]["recall"]) == (1, 0)
    assert (scores["first_draft_correct"], scores["served_correct"]) == (1, 0)


def test_a_run_does_not_resume_with_other_labels(cli, script):
    script(right)
    words = (
        "run",
        write("t.csv", "text,category\nCharged twice,billing\n"),
        "--out",
        "run",
        "--score",
        "--trace",
    )
    for labels, code in (("billing\nbug", 0), ("bug\nbilling", 0), ("billing\nother", 2)):
        outcome = cli(*words, "--labels", write("labels.txt", labels))
        assert outcome[0] == code
    assert "the hash of --labels was" in outcome[2] and read("run/scores.json")["served_correct"] == 1
    assert json.loads(cli("hedge", "run", "t.csv", "--json")[1])["n"] == 1


def test_check_reads_the_same_columns(cli):
    answers = [ORDER | {"item": "desks"}, "bug", calls({"city": 3})]
    rows = [row | {"answer": answer} for row, answer in zip(ROWS, answers, strict=True)]
    _, out, err = cli("check", write("a.json", [*rows, {"answer": "1 + 1 = 2", "source": "notes"}]))
    found = [[finding["check"] for finding in line["findings"]] for line in lines(out)]
    assert found == [["source"], [], ["tools"], []] and lines(out)[1]["checks_run"] == ["label"]
    assert "not used: expect, source\n" in err
    assert "labels must be" in lines(cli("check", "a.json", "--kind", "label")[1])[3]["error"]


def test_the_log_keeps_each_task_whole_and_the_harvest_says_what_it_skips(cli, script):
    script(lambda _: "<tool_call>?", right)
    assert cli("run", "tasks.jsonl", "--out", "run")[0] == 0
    order, ticket, call = (line["task"] for line in lines(Path("run/escalation.jsonl").read_text()))
    assert (order["source"], [*ticket["labels"]], call["tool_choice"]) == (SOURCE, LABELS, "auto")
    assert cli("harvest", "run", "--out", "out")[0] == 0 and read("out/harvest.json")["with tools"] == 1
    assert SOURCE in lines(Path("out/distillation.jsonl").read_text())[0]["messages"][-2]["content"]
    [entry] = TaskSet(Path("out/tasks.jsonl")).entries()
    assert ([*entry.task.labels], entry.expect) == (LABELS, "billing")


def test_compare_s_baseline_serves_an_invented_value_that_checks_withhold(cli, script):
    script(lambda request: said(ORDER | {"item": "desks"}) if request.source else right(request), right)
    assert cli("compare", "tasks.jsonl", "--out", "out", "--seeds", 1)[0] == 0
    arms = read("out/compare.json")["arms"]
    assert [arms[name]["coverage"] for name in ("greedy", "checks", "ladder")] == [1, 0.6667, 1]
    assert (arms["greedy"]["precision"], arms["ladder"]["precision"]) == (0.6667, 1)
    assert arms["greedy"]["confidence"]["n"] == 3 and "vote" not in arms


def test_plan_routes_each_kind(cli, script):
    script(right)
    found = json.loads(cli("plan", "tasks.jsonl", "--pilot", 0, "--json")[1])
    assert [(task["kind"], task["path"]) for task in found["tasks"]] == [
        (kind, "P1") for kind in ("extract", "label", "tools")
    ]


def test_the_server_takes_a_source_or_labels_and_returns_fields(serve):
    server = serve(right)
    form = {"type": "json_schema", "json_schema": {"name": "order", "schema": SCHEMA}}
    reply = server.chat("Read it.", response_format=form, hive={"source": SOURCE})
    assert SOURCE[slice(*reply.hive["fields"]["$.item"]["span"])] == "lamps"
    assert server.chat(hive={"labels": LABELS}).choices[0].message.content == "billing"
    checked = server.http.post("/v1/check", json={"answer": json.dumps(calls({"city": 3})), "tools": TOOLS})
    assert checked.json()["status"] == "fail"


def test_a_kind_without_its_argument_is_a_bad_request(serve):
    server = serve(right)
    for kind, needed in {"extract": "source", "label": "labels", "tools": "tools"}.items():
        chat = {"messages": [{"role": "user", "content": "q"}], "hive": {"kind": kind}}
        for route, body in {"/v1/chat/completions": chat, "/v1/check": {"answer": "a", "kind": kind}}.items():
            reply = server.http.post(route, json=body)
            assert reply.status_code == 400 and f"needs `{needed}`" in reply.json()["error"]["message"]

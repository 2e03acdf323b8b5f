"""Routines whose keys are a teacher's: asked now, or kept in a folder, a run or a proxy's store."""

import json
import re
import threading
from collections import Counter
from contextlib import closing
from itertools import count

import pandas
import pytest
from conftest import until
from routines import TOPICS, folder_text, label_of, tickets, write_table
from servers import HANG_UP, completion, refusal

import hive
from hive.core.errors import HiveError
from hive.core.records import Decision
from hive.offline import learn
from hive.offline.routines import card
from hive.offline.routines.card import chart
from hive.proxy.records import About, Answer, Template
from hive.proxy.store import Store
from hive.runs.audit import RunAudit

pytestmark = pytest.mark.usefixtures("words")

LABELS = list(TOPICS)
TEXTS = [row["text"] for row in tickets(90)]
FEW = TEXTS[:30]


def text_in(body):
    return body["messages"][-1]["content"].partition("Text: ")[2].partition("\n")[0]


def label(text):
    return label_of(int(text.split()[-1]))


def knowing(body):
    return label(text_in(body))


def asked(server):
    return Counter(map(text_in, server.bodies))


def kept(folder):
    return list(map(json.loads, (folder / "taught.jsonl").read_text().splitlines()))


def taught(texts, out, server, precision=None, options="", **more):
    return learn(texts, out, precision, teacher=server.url + options, **{"labels": LABELS} | more)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "labels.txt").write_text("\n".join(LABELS))
    write_table("texts.csv", [{"text": text} for text in TEXTS])
    return tmp_path


def test_a_taught_routine_agrees_and_is_never_called_right(files, endpoint, cli, monkeypatch):
    monkeypatch.setattr(card, "chart", chart)
    monkeypatch.setenv("TEACHERS_KEY", "sk-secret")
    server = endpoint(knowing)
    (files / "texts.txt").write_text("\n".join(TEXTS + TEXTS[:9]))
    spec, agrees = f"{server.url}#price=1/2,key=TEACHERS_KEY", f"agrees with {server.url}#mock"
    flags = "--labels", "labels.txt", "--instruction", "Which team?", "--precision", 0.8, "--out", "r"
    commands = [
        ("learn", "texts.txt", "--teacher", spec, *flags),
        ("heads", "verify", "r"),
        ("run", "texts.csv", "--routine", "r", "--out", "run"),
    ]
    for command in commands:
        code, *said = cli(*command)
        assert code == 0 and agrees in (said := "".join(said)) and "hive review RUN --audit N" in said
        assert not re.search(r"\bright", said)
    assert asked(server) == Counter(TEXTS) and server.bodies[0]["messages"][0]["content"] == "Which team?"
    for name in ("r/CARD.md", "r/precision.svg", "run/MODEL-CARD.md"):
        assert "agrees with" in (text := (files / name).read_text()) and not re.search(r"\bright", text)
    assert json.loads((files / "run/report.json").read_text())["summary"]["teacher"] == f"{server.url}#mock"
    assert "chance of agreeing with" in cli("ask", TEXTS[0], "--routine", "r")[2]
    assert "sk-secret" not in folder_text(files / "r") and "TEACHERS_KEY" not in folder_text(files / "r")

    others = [row | {"label": "billing"} for row in tickets(30, seed=1)]
    code, *said = cli("heads", "verify", "r", "--on", write_table("others.csv", others))
    assert code == 1 and "agree with these keys" in said[1] and "right" not in "".join(said)


def test_kept_answers_are_never_paid_for_again(endpoint, tmp_path):
    server, (first, second) = endpoint(knowing), (tmp_path / name for name in "ab")
    taught(FEW, first, server)
    with pytest.raises(HiveError, match=r"another --out\. .* add it to the examples"):
        taught(FEW, first, server)
    report = taught([*TEXTS[:40], first], second, server, 0.8)
    assert asked(server) == Counter(TEXTS[:40]) and len(kept(second)) == report["examples"]["n"] == 40
    assert report["taught"]["tokens"] == 10 * 15
    report = learn([first, second], tmp_path / "c")
    assert (report["teacher"], report["examples"]["n"]) == (f"{server.url}#mock", 40)
    for other, why in [({"instruction": "Who?"}, "several questions"), ({"options": "#big"}, "one teacher")]:
        with pytest.raises(HiveError, match=why):
            taught([*TEXTS, first], tmp_path / "d", server, **other)
    assert len(server.bodies) == 40


def test_a_budget_ends_the_asking_in_a_fixed_order_and_not_the_learning(endpoint, tmp_path):
    sent = []
    for name, texts in [("a", TEXTS), ("b", TEXTS[::-1])]:
        server = endpoint(lambda body: completion(knowing(body), tokens=(90, 10)))
        report = taught(texts, tmp_path / name, server, options="#price=1/1", budget_usd=0.003, slots=1)
        sent.append(list(asked(server)))
        assert report["taught"]["usd"] == pytest.approx(len(server.bodies) / 10_000)
        assert 0.0015 < report["taught"]["usd"] <= 0.003
        assert f"{90 - len(server.bodies)} texts were not asked about" in " ".join(card.remarks(report))
    assert sent[0] == sent[1] != sorted(sent[0], key=TEXTS.index)
    with pytest.raises(HiveError, match="asked nothing: the budget of 50 tokens"):
        taught(TEXTS, tmp_path / "c", server, budget_tokens=50)


def test_ctrl_c_waits_for_what_is_being_paid_for_and_the_budget_spans_both_sittings(endpoint, tmp_path):
    def interrupting(_, done, total):
        if done == 5:
            raise KeyboardInterrupt

    server = endpoint(lambda body: completion(knowing(body), tokens=(990, 10)))
    with pytest.raises(KeyboardInterrupt):
        taught(TEXTS, tmp_path, server, progress=interrupting, budget_tokens=60_000, slots=4)
    assert 5 <= len(server.bodies) == sum(bool(row["expect"]) for row in kept(tmp_path)) < 50
    report = taught(TEXTS, tmp_path, server, budget_tokens=60_000)
    assert set(asked(server).values()) == {1} and 58 <= len(server.bodies) == report["examples"]["n"] <= 60


def test_a_kill_loses_only_what_was_on_its_way(endpoint, python, tmp_path):
    numbers, freed = count(1), threading.Event()
    server = endpoint(lambda body: (next(numbers) <= 10 or freed.wait(60)) and knowing(body))
    child = python(
        "import sys; from hive.offline.routines import learning; learning.Embedder = lambda *_: None\n"
        f"learning.learn({FEW}, sys.argv[1], teacher=sys.argv[2], labels={LABELS}, slots=3)",
        tmp_path,
        server.url,
    )
    until(lambda: len(server.bodies) == 13)
    with pytest.raises(HiveError, match="another `hive learn`"):
        taught(FEW, tmp_path, server)
    child.kill(), child.wait(), freed.set()
    with (tmp_path / "taught.jsonl").open("a") as file:
        file.write('{"text": "cut sh')
    report = taught(FEW, tmp_path, server)
    assert asked(server) == Counter(FEW) and len(kept(tmp_path)) == 30
    assert (
        report["examples"]["n"],
        report["examples"]["left_out"]["an answer that was lost on its way"],
    ) == (27, 3)


@pytest.mark.parametrize(("fault", "n_lost"), [(refusal("no such key", 401), 0), (HANG_UP, 3)])
def test_an_outage_stops_it_and_only_what_cost_nothing_is_sent_again(endpoint, tmp_path, fault, n_lost):
    server = endpoint(*[knowing] * 8, fault)
    with pytest.raises(HiveError, match="The same command resumes"):
        taught(FEW, tmp_path, server, slots=1)
    with pytest.raises(HiveError, match="of another teacher or question"):
        taught(FEW, tmp_path, server, labels=[*LABELS, "other"])
    server.replies = [knowing]
    assert taught(FEW, tmp_path, server)["examples"]["n"] == 30 - n_lost
    assert len(server.bodies) == 30 + (not n_lost)


def test_an_answer_that_is_no_label_does_not_train_and_counts_against_the_promise(endpoint, tmp_path):
    unusable = set(TEXTS[::3])
    server = endpoint(lambda body: "I cannot say." if text_in(body) in unusable else knowing(body))
    report = taught(TEXTS, tmp_path, server, 0.8, effort="high", strategy="vote")
    assert asked(server) == Counter(TEXTS) and report["taught"]["unusable"] == 30
    accuracy = report["test"]["accuracy"]
    assert report["examples"]["train"] + accuracy["count"] == 60 and accuracy["rate"] < 0.8
    assert report["outcome"] == "NEEDS MORE" and list(report["labels"]["$"]["each"]) == sorted(LABELS)


def test_a_teacher_that_never_gives_a_label_is_soon_asked_no_more(endpoint, tmp_path):
    with pytest.raises(HiveError, match=r"no usable answer to 20 texts.*'Hello!'"):
        taught(TEXTS, tmp_path, server := endpoint("Hello!"), slots=1)
    assert len(server.bodies) == 20


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        ({"labels": None}, "either --labels"),
        ({"schema": {"type": "object"}}, "either --labels"),
        ({"labels": ["one"]}, "from 2 to"),
        ({"kind": "number"}, "kind must be label"),
        ({"precision": 0.9, "recall": {"spam": 0.9}}, "the label spam"),
        ({"input": "subject"}, "named subject"),
        ({"model": "URL"}, "a head reads a local"),
        ({"model": "./missing.gguf"}, "missing.gguf"),
        ({"escalate_to": "URL#mock,price=1/1"}, "is the teacher"),
        ({"budget_usd": 1}, "needs the price"),
        ({"out": "."}, "holds other files"),
        ({"examples": ["a.csv", "b.csv"]}, "4 distinct texts"),
        ({"examples": [*FEW, {"text": "Hi", "answer": "Hello."}]}, "none of the labels"),
        ({"examples": [*FEW, *[7] * 9]}, "cannot be learnt from"),
    ],
)
def test_what_can_be_refused_is_refused_before_anything_is_paid(files, endpoint, flags, why):
    server = endpoint(knowing)
    given = {"examples": "texts.csv", "out": "r", "teacher": "URL", "labels": LABELS} | flags
    with pytest.raises(HiveError, match=why):
        learn(**{n: v.replace("URL", server.url) if isinstance(v, str) else v for n, v in given.items()})
    assert not server.bodies and not (files / "r").exists()


def test_a_frames_keys_are_peoples_and_its_columns_are_kept(endpoint, tmp_path):
    server = endpoint(lambda body: label(body["messages"][-1]["content"].split("\n\n")[-2]))
    rows = [{"subject": "Hi", "body": text, "shop": n % 9, "team": None} for n, text in enumerate(FEW)]
    rows += [rows[0] | {"team": "account"}, rows[1] | {"team": "account"}]
    named = {"input": ["subject", "body"], "group": "shop"}
    report = taught(pandas.DataFrame(rows), tmp_path / "a", server, key="team", **named)
    assert (len(server.bodies), report["taught"]["by_people"], report["examples"]["n"]) == (28, 4, 32)
    assert learn(tmp_path / "a", tmp_path / "b", **named)["examples"]["groups"] == 9


def test_a_schemas_labels_are_read_and_its_free_text_is_left_out(endpoint, tmp_path):
    def filling(body):
        return json.dumps({"team": knowing(body), "why": f"reason {hash(text_in(body))}"})

    schema = {"properties": {"team": {"enum": LABELS}, "why": {"type": "string"}}, "type": "object"}
    server = endpoint(*['{"team": "sales"}'] * 8, filling)
    report = taught(FEW, tmp_path, server, 0.5, labels=None, schema=schema, slots=1)
    assert (
        asked(server) == Counter(FEW)
        and server.bodies[0]["response_format"]["json_schema"]["schema"] == schema
    )
    assert report["tiers"] == [report["encoder"]] and report["taught"]["unusable"] == 8
    assert 22 - report["examples"]["train"] < report["test"]["accuracy"]["n"]  # some of them are tested
    assert report["test"]["accuracy"]["count"] <= 22 - report["examples"]["train"]
    assert "so it leaves them out: $.why." in " ".join(card.remarks(report))
    with hive.Hive(routine=tmp_path) as h:
        assert h.ask(TEXTS[-1]).guess == {"team": label(TEXTS[-1])}


def test_lists_of_objects_are_generated_but_never_by_the_teacher(endpoint, script, tmp_path):
    schema = {"properties": {"items": {"items": {"properties": {"id": {"type": "string"}}}}}}

    def listing(content):
        return json.dumps({"items": [{"id": re.findall(r"\d{7}", content)[-1]}]})

    server = endpoint("[1", lambda body: listing(text_in(body)))
    with (
        pytest.MonkeyPatch.context() as patch,
        pytest.raises(HiveError, match=r"is the teacher.*keeps a teach"),
    ):
        patch.setattr("hive.offline.routines.learning.DEFAULT_MODEL", server.url)
        taught(FEW, tmp_path / "a", server, labels=None, schema=schema)
    script(lambda request: listing(request.prompt[-1]["content"]))
    report = learn(tmp_path / "a", tmp_path / "b", 0.5, schema=schema)
    assert (len(server.bodies), report["tiers"], report["outcome"]) == (30, ["tier0 (script none)"], "ON")


def test_a_local_teacher_is_asked_once_for_each_text(script, tmp_path):
    [tier] = script(lambda request: knowing({"messages": request.prompt}))
    report = learn(FEW * 2, tmp_path, teacher="tier0", labels=LABELS)
    assert (len(tier.requests), report["teacher"], report["examples"]["n"]) == (30, "tier0", 60)


def decide(run, *actions):
    """Audits a run, and returns the texts that were judged."""
    with closing(RunAudit(run, len(actions))) as audit:
        cases = [(name, *audit.case(name)) for name in audit.waiting]
        for (name, task, item), action in zip(cases, actions, strict=True):
            other = next(name for name in LABELS if name != item["value"])
            audit.record(name, audit.settled(task, item, Decision(action, other * (action == "answer"))))
    return [task.question for _, task, _ in cases]


def keys_of(monkeypatch, *arguments, **options):
    """The report, and the keys that each text was learnt or tested with."""
    from hive.offline.routines import learning

    seen, fit = {}, learning.first_rung

    def watched(given, *rest):
        for example in given.examples:
            seen.setdefault(example.text, []).append(example.key)
        return fit(given, *rest)

    monkeypatch.setattr(learning, "first_rung", watched)
    return learn(*arguments, **options), seen


def test_a_models_run_teaches_and_a_routines_run_gives_only_peoples_answers(
    files, endpoint, cli, monkeypatch
):
    server = endpoint(knowing)
    assert cli("run", "texts.csv", "-m", server.url, "--labels", "labels.txt", "--out", "paid")[0] == 0
    [corrected] = decide(files / "paid", "answer")
    report, keys = keys_of(monkeypatch, "paid", "r", 0.8)
    assert (report["teacher"], report["outcome"], report["examples"]["n"]) == (f"{server.url}#mock", "ON", 90)
    assert keys[corrected] != [label(corrected)] and report["taught"]["by_people"] == 1
    taught(["texts.csv", "paid"], "same", server)
    assert len(server.bodies) == 90

    report = learn([*tickets(20, seed=1), files / "paid"], "beside")
    assert "teacher" not in report and (report["examples"]["n"], report["examples"]["hard"]) == (21, 1)

    assert cli("run", "texts.csv", "--routine", "r", "--out", "own")[0] == 0
    with pytest.raises(HiveError, match="no examples"):
        learn("own", "itself", 0.8)
    _, kept, changed, wrong = decide(files / "own", "keep", "keep", "answer", "wrong")
    report, keys = keys_of(monkeypatch, ["paid", "own"], "again", 0.8)
    assert keys[kept] == [label(kept)] and keys[wrong] == ["(no usable answer)"]
    assert len(keys[changed]) == 1 and keys[changed] != [label(changed)] and report["examples"]["n"] == 90


def test_a_stores_one_job_is_learnt_and_several_are_never_mixed(tmp_path, monkeypatch):
    store = Store.made(tmp_path / "calls", "https://api.example.com/v1")
    with pytest.raises(HiveError, match="no job yet"):
        learn(store.folder, tmp_path / "r")
    first, second = (About("o", "chat", {"model": "big"}, name, Template(), f"Sort {name}.") for name in "ab")
    (book := store.book_for(first)).create(first)
    answers = [Answer(text, label(text), n < 60, n + 1) for n, text in enumerate(TEXTS) if n]
    book.write({}, answers)
    book.judge(TEXTS[1], "other")
    report, keys = keys_of(monkeypatch, store.folder, tmp_path / "r", 0.8)
    assert report["teacher"] == "https://api.example.com/v1#big" and keys[TEXTS[1]] == ["other"]
    assert (report["examples"]["hard"], report["test"]["n"]) == (30, 28)

    (other := store.book_for(second)).create(second)
    other.write({}, answers)
    with pytest.raises(HiveError, match=f"(?s)has 2 jobs.*{book.name}  Sort a"):
        learn(store.folder, tmp_path / "s")
    with pytest.raises(HiveError, match="several questions"):
        learn([book.folder, other.folder], tmp_path / "s")
    assert learn(other.folder, tmp_path / "s")["examples"]["n"] == len(answers)

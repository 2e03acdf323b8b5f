"""results.csv: the inbox's rows with the answers, and whatever a person then does to it."""

import csv
import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from routines import learnt_with_words, read_table, tickets, write_table

import hive
from hive.core.records import Decision
from hive.runs import results
from hive.runs.bundle import Bundle
from hive.runs.queue import settled
from hive.runs.review import Review

pytestmark = pytest.mark.filterwarnings("ignore:.*has been edited")

CLEAR = "please help with my invoice tax card ticket 0000007"
STRANGE = [f"{word} {word} {word}" for word in ("basalt", "cello", "lentils")]
TABLE = Path("run/results.csv")


@pytest.fixture(scope="module")
def routine(tmp_path_factory):
    return learnt_with_words(tmp_path_factory, tickets(200), 0.9)[0]


@pytest.fixture
def run(routine, words, cli, tmp_path, monkeypatch):
    """Runs in.csv, whose first row is served and whose others wait for a person."""
    monkeypatch.chdir(tmp_path)
    write_table("in.csv", [{"text": text, "note": "", "label": "billing"} for text in (CLEAR, *STRANGE)])
    return lambda *flags: cli("run", "in.csv", "--routine", routine, "--out", "run", *flags)


def decide(review, name, label):
    review.record(name, settled(*review.case(name), Decision("answer", label)))
    return review.write_files()


def type_in(row, column, text="typed"):
    rows = [dict.fromkeys([*one, column], "") | one for one in read_table(TABLE)]
    rows[row][column] = text
    write_table(TABLE, rows)


def column(name):
    return [row[name] for row in read_table(TABLE)]


def interrupted(run, monkeypatch):
    """Only the first task is done."""

    def add_one(bundle, task, result, add=Bundle.add):
        add(bundle, task, result)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Bundle, "add", add_one)
        assert run()[0] == 130


def test_the_inboxs_rows_are_kept_and_no_cell_is_a_formula(run):
    texts = [CLEAR, STRANGE[0], '=HYPERLINK("x")', ""]
    rows = [
        {"Ref": f"-{n}", "Text": text, "Confidence": "+1+1", "Note": ""} for n, text in enumerate(texts, 1)
    ]
    write_table("in.csv", rows, ";", "Inbox\n")
    assert run()[0] == 0
    served, _, formula, empty = found = read_table(TABLE)
    assert list(served) == [*rows[0], "answer", "guess", "hive_confidence", "needs_person", "reason"]
    assert [(row["Ref"], row["Confidence"]) for row in found] == [(f"-{n}", "'+1+1") for n in (1, 2, 3, 4)]
    assert (column("answer")[:2], column("needs_person")[:2]) == (["billing", ""], ["no", "yes"])
    assert formula["Text"] == "'" + texts[2] and "line 6: it has no text" in empty["reason"]
    assert [results.as_cell(text)[0] for text in ("@a", " =1", "\t1", "-1+1", "-1.5", "a=1")] == [*"''''-a"]
    assert "edited" not in run()[2]


def test_an_inboxs_ids_may_repeat_and_a_spreadsheet_gets_its_accents_back(run):
    Path("in.csv").write_text(f'id;text\n1;{CLEAR}\n1;"Jürgen;=1+1"\n', encoding="utf-8-sig")
    assert run()[0] == 0
    _, second = read_table(TABLE)
    assert (second["\ufeffid"], second["text"]) == ("1", "Jürgen;'=1+1")


def test_a_line_that_cannot_be_read_leaves_the_others_their_ids(cli, routine, words, tmp_path):
    (inbox := tmp_path / "in.jsonl").write_text(f'// mine\n{{"id": 1, "text": "{CLEAR}"}}')
    assert cli("run", inbox, "--routine", routine, "--out", tmp_path / "run")[0] == 0
    bad, served = json.loads((tmp_path / "run/report.json").read_text())["items"]
    assert (bad["verdict"], served["id"], served["value"]) == ("error", 1, "billing")


def test_columns_that_share_a_name_and_rows_that_cannot_be_read_are_carried_over(run):
    Path("in.csv").write_text(f"id,Labels,text,Labels,id\n1,ui,{CLEAR},api,2\n3,,One, two,x,4\n")
    assert run()[0] == 0
    header, served, bad = csv.reader(TABLE.read_text().splitlines())
    assert header[:6] == ["id", "Labels", "text", "Labels", "id", "answer"]
    assert served[:6] == ["1", "ui", CLEAR, "api", "2", "billing"]
    assert bad[:5] == ["3", "", "One", "two", "x,4"] and "6 cells under 5" in bad[-1]


@pytest.mark.parametrize("name", ["text", "note"])
def test_a_huge_cell_stops_neither_a_run_nor_its_review(run, name):
    write_table("in.csv", [{"text": STRANGE[0], "note": ""} | {name: "it's " * 28_000}, {"text": CLEAR}])
    assert run()[0] == 0
    csv.field_size_limit(2**17)  # as in a new process
    with closing(Review(Path("run"))) as review:
        decide(review, "1", "account")
    assert column("answer") == ["account", "billing"]


@pytest.mark.parametrize("name", ["text", "note", "answer", "guess", "confidence", "reason", "my own"])
@pytest.mark.parametrize("row", [0, 1, 2], ids=["served", "decided", "waiting"])
def test_a_typed_cell_outlasts_every_command(run, row, name):
    run()
    with closing(Review(Path("run"))) as review:
        decide(review, "2", "account")
        type_in(row, name)
        review.record("4", settled(*review.case("4"), Decision("answer", "delivery")))
    assert column(name)[row] == "typed" and column("answer")[3] == "delivery"
    with closing(Review(Path("run"))) as review:
        review.undo(), review.undo()
        review.record("3", settled(*review.case("3"), Decision("keep")))
    edited = TABLE.read_bytes()
    assert run("--score")[0] == 0 and TABLE.read_bytes() == edited
    assert column(name)[row] == "typed" and column("answer")[3] == ""


def test_an_answer_that_is_typed_is_kept_even_if_an_undone_decision_had_it(run):
    run()
    with closing(Review(Path("run"))) as review:
        decide(review, "2", "account")
        review.undo()
        decide(review, "2", "delivery")
    type_in(1, "answer", "account")
    assert "1 of its rows stay as they are" in run()[2]
    Review(Path("run")).close()
    assert column("answer")[1] == "account"


@pytest.mark.parametrize("then", ["review", "run"])
@pytest.mark.parametrize("last", ["", "delivery"])
def test_a_kill_between_the_table_and_the_report_leaves_no_undone_decision_in_the_table(run, then, last):
    run()
    report = Path("run/report.json").read_bytes()
    review = Review(Path("run"))
    decide(review, "2", "account")
    review.undo()
    if last:
        review.record("2", settled(*review.case("2"), Decision("answer", last)))
    review.journal.close()
    Path("run/report.json").write_bytes(report)
    assert column("answer")[1] == "account"
    run() if then == "run" else Review(Path("run")).close()
    assert column("answer")[1] == last
    assert Path("run/escalation.jsonl").read_text().count('"action"') == bool(last)


def test_a_decision_lands_on_a_text_that_looks_like_a_conversation(run):
    write_table("in.csv", [{"text": json.dumps([{"role": "user", "content": STRANGE[0]}])}])
    run()
    with closing(Review(Path("run"))) as review:
        assert not decide(review, "1", "account")
    assert column("answer") == ["account"]


def test_a_resumed_run_fills_in_the_rows_that_nobody_has_typed_in(run, monkeypatch):
    interrupted(run, monkeypatch)
    with pytest.raises(hive.HiveError, match="cut short"):
        Review(Path("run"))
    type_in(3, "answer")
    code, _, said = run()
    assert code == 0 and "has been edited" in said and column("answer") == ["billing", "", "", "typed"]
    assert ["not been run" in reason for reason in column("reason")] == [False, False, False, True]


def test_no_answer_lands_on_another_row_of_a_sorted_table(run, monkeypatch):
    interrupted(run, monkeypatch)
    first, a, b, c = read_table(TABLE)
    write_table(TABLE, [first, b, a, c])
    assert "2 of its rows" in run()[2] and read_table(TABLE)[1:3] == [b, a]
    TABLE.rename("mine.csv")
    assert "edited" not in run()[2]
    first, a, b, c = read_table(TABLE)
    swapped = write_table(TABLE, [first, a | {"text": b["text"]}, b | {"text": a["text"]}, c]).read_bytes()
    with closing(Review(Path("run"))) as review:
        assert "has been edited" in decide(review, "2", "account")
    assert TABLE.read_bytes() == swapped


@pytest.mark.parametrize("other", ["{} too", "so {}", "{}\n\nand more"])
def test_no_decision_lands_on_a_row_that_only_holds_its_text(run, other):
    write_table("in.csv", [{"text": STRANGE[0]}, {"text": other.format(STRANGE[0])}])
    run()
    a, b = read_table(TABLE)
    swapped = write_table(TABLE, [a | {"text": b["text"]}, b | {"text": a["text"]}]).read_bytes()
    with closing(Review(Path("run"))) as review:
        assert "has been edited" in decide(review, "1", "account")
    assert TABLE.read_bytes() == swapped


@pytest.mark.parametrize(
    "row", [["7", "Help", "", "'=1\n\nBye"], [json.dumps([{"role": "user", "content": "Help\n\n=1\n\nBye"}])]]
)
def test_a_text_may_be_several_cells_or_the_end_of_a_conversation(row):
    assert results.Answer([], [], text="Help\n\n=1\n\nBye").is_for(row)
    assert not results.Answer([], [], text="Help\n\n=1").is_for(row)


def test_a_table_keeps_its_mode_and_a_link_to_it_stays_a_link(run):
    run()
    (kept := TABLE.rename("kept.csv")).chmod(0o640)
    TABLE.symlink_to("../kept.csv")
    with closing(Review(Path("run"))) as review:
        decide(review, "2", "account")
    assert TABLE.is_symlink() and kept.stat().st_mode & 0o777 == 0o640 and column("answer")[1] == "account"


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace(",", ";").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("billing", '"a" quote', 1).encode(),
        lambda text: text.replace("answer,guess", "answer,mine,guess").encode(),
        lambda text: b"",
    ],
)
def test_a_table_that_hive_cannot_find_its_way_in_is_left_as_it_is(run, save):
    run()
    TABLE.write_bytes(saved := save(TABLE.read_text()))
    with closing(Review(Path("run"))) as review:
        assert "rename it" in decide(review, "2", "account")
    assert "has been edited" in run()[2] and TABLE.read_bytes() == saved


def test_a_spreadsheet_that_saves_its_older_copy_gets_the_decisions_again(run):
    run()
    older = TABLE.read_text().replace(",0.0,", ",0,").replace("\n", "\n,,\n", 1)
    with closing(Review(Path("run"))) as review:
        decide(review, "2", "account")
    for command in (run, lambda: Review(Path("run")).close()):
        TABLE.write_text(older)
        command()
        assert column("answer")[2] == "account"


def test_a_table_that_is_saved_while_hive_writes_it_is_not_replaced(run, monkeypatch):
    def read_then_save(*arguments, read=results._read_table):
        rows = read(*arguments)
        type_in(0, "note")
        return rows

    run()
    with closing(Review(Path("run"))) as review, monkeypatch.context() as patch:
        patch.setattr(results, "_read_table", read_then_save)
        with pytest.raises(hive.HiveError, match="was saved while"):
            decide(review, "2", "account")
    assert (column("note")[0], column("answer")[1]) == ("typed", "account")


def test_a_table_that_an_earlier_release_wrote_keeps_its_edits(cli, users_cache, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "released/b4bbe4a", tmp_path / "copy"))
    Path("reviewed").rename("run")
    type_in(4, "answer"), type_in(8, "answer")  # the row that was decided last, and one that waits
    with closing(Review(Path("run"))) as review:
        review.undo(), review.undo()
    assert cli("run", "inbox.csv", "--routine", "labels", "--out", "run", "--min-confidence", 0.999)[0] == 0
    assert [column("answer")[row] for row in (2, 4, 8)] == ["", "typed", "typed"]

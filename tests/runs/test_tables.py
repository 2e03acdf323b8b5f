"""Rows and data frames: learning from them, asking about them, and the table that comes back."""

import asyncio
import json
import random

import numpy as np
import pandas as pd
import polars as pl
import pytest
from routines import read_table, tickets, use_words, write_table

from hive import Hive, HiveError
from hive.core import frames
from hive.offline import learn
from hive.offline.columns import Columns
from hive.offline.routines.examples import examples_of, rows_of
from hive.routine.framing import columns_in, joined
from hive.serve import tools

ADDED = ["answer", "guess", "confidence", "needs_person", "reason"]
LABELS = {"billing": 1, "delivery": 2, "account": 3}
ROWS = [
    {"Ticket Title": "=invoice", "body": "please help with my charge payment ticket 0000007"},
    {"Ticket Title": None, "body": "please help with my parcel courier van ticket 0000008"},
    {"Ticket Title": "zebra\n\nquartz", "body": None},
    {"Ticket Title": None, "body": " "},
]


def examples(n=400):
    return [
        {"Ticket Title": row["text"][20:27], "body": row["text"], "team": LABELS[row["label"]]}
        for row in tickets(n)
    ]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        use_words(patch)
        out = tmp_path_factory.mktemp("tables") / "routine"
        learn(pd.DataFrame(examples()), out, 0.9, input=["Ticket Title", "body"], key="team")
        yield out


@pytest.fixture
def h(folder):
    with Hive(routine=folder) as opened:
        yield opened


def read(given, inputs=None, keys=None):
    columns = Columns.named(inputs, keys)
    found, _ = examples_of(rows_of(given, columns), columns, None, None, None)
    return [(example.text, example.key) for example in found]


def test_joined_columns_can_be_told_apart_again():
    draw = random.Random(0)
    for _ in range(2000):
        columns = ["".join(draw.choices("a \n\n\r", k=draw.randrange(6))) for _ in range(draw.randint(1, 4))]
        again = columns_in(joined(columns), len(columns))
        assert [column.split() for column in again] == [column.split() for column in columns]
        assert joined(again) == joined(columns)
    assert columns_in("only a title", 2) == ["only a title", ""]


def test_frames_lists_and_files_give_the_same_examples(tmp_path):
    rows = [row | {"team": "a"} for row in ROWS]
    sparse = [{name: cell for name, cell in row.items() if cell} for row in rows]
    texts = ["=invoice\n\n" + ROWS[0]["body"], "\n\n" + ROWS[1]["body"], "zebra\nquartz\n\n"]
    frame = pd.DataFrame(rows, index=[5, 5, 1, 1])
    typed = frame.astype("category"), frame.convert_dtypes(), [frame[:1], frame[1:]]
    for given in (frame, *typed, pl.DataFrame(rows), sparse, write_table(tmp_path / "rows.csv", rows)):
        assert read(given, ["ticket_title", "BODY"], "team") == [(text, "a") for text in texts]


def test_a_frames_columns_may_be_numbered_and_its_cells_need_not_be_text():
    frame = pd.DataFrame([["a", 64, True], ["b", np.nan, False], ["c", 1.5, pd.NA]])
    assert read(frame, [0, 1], 2) == [("a\n\n64", True), ("b\n\n", False)]
    assert read(frame, 0, 2) == [("a", True), ("b", False)]
    days = pd.DataFrame({"text": ["a", "b"], "expect": pd.to_datetime(["2024-02-28", None])})
    assert read(days) == [("a", "2024-02-28")]
    assert read(pl.DataFrame({"text": ["a"], "label": [["x", "y"]]})) == [("a", ["x", "y"])]


def test_a_frame_that_cannot_be_learnt_from_says_why():
    with pytest.raises(HiveError, match="no examples"):
        read(pd.DataFrame(columns=["text", "label"]))
    with pytest.raises(HiveError, match="two columns are named text"):
        read(pd.DataFrame([["a", "b", "c"]], columns=["text", "text", "label"]))


def test_a_row_is_answered_as_its_joined_text_is(h):
    row = {"ticket_title": "", "BODY": ROWS[1]["body"], "extra": object(), 3: None}
    expected = h.ask("\n\n" + ROWS[1]["body"])

    async def both():
        return [await h.aask(row), *[result async for result in h.amap(pl.DataFrame(ROWS[1:2]))]]

    frame = pd.DataFrame(ROWS[1:2])
    for result in (h.ask(row), h.ask(frame.iloc[0]), *h.map([row]), *h.map(frame), *asyncio.run(both())):
        assert (result.value, result.confidence) == (2, pytest.approx(expected.confidence))
    assert h.ask(row, id="mine").id == "mine"


def test_a_missing_column_is_named(h):
    missing = "no column is named ticket_title. These exist: body"
    for call in (h.ask, lambda row: h.table([row]), lambda row: list(h.map(pd.DataFrame([row])))):
        with pytest.raises(HiveError, match=missing):
            call({"body": "parcel"})
    with pytest.raises(HiveError, match="no column is named Ticket Title"):
        h.table(pl.DataFrame({"subject": []}))
    with pytest.raises(HiveError, match="two columns are named body"):
        h.table(pd.DataFrame(columns=["ticket_title", "body", "Body"]))
    bad, listed, good = h.map([{"body": "parcel"}, ROWS[0] | {"body": np.array(["a", "b"])}, ROWS[0]])
    assert (bad.error, listed.error, good.value) == (missing, "its body must be text", 1)


def test_a_frame_is_never_read_as_the_names_of_its_columns(h):
    frame = pd.DataFrame(ROWS)
    with pytest.raises(HiveError, match="`table` or `map`"):
        h.ask(frame)
    with Hive(encoder="unopened") as plain:
        for call in (plain.table, lambda given: list(plain.map(given)), plain.embed):
            with pytest.raises(HiveError, match=r"for a routine|a list of texts"):
                call(frame)


def test_a_table_has_the_cells_of_results_csv_with_their_own_types(h, cli, folder, tmp_path):
    rows = [row | {"note": "-"} for row in ROWS]
    cli("run", write_table(tmp_path / "in.csv", rows), "--routine", folder, "--out", tmp_path / "o")
    written, table = read_table(tmp_path / "o/results.csv"), h.table(rows)
    assert [list(row) for row in table] == [list(row) for row in written]
    assert [(row["answer"], row["needs_person"]) for row in table] == [
        (1, False),
        (2, False),
        *[(None, True)] * 2,
    ]
    assert table[0]["Ticket Title"] == "=invoice" and "answer" not in rows[0]
    for ours, theirs in zip(table[:3], written, strict=False):
        assert (ours["confidence"], ours["reason"] or "") == (
            json.loads(theirs["confidence"]),
            theirs["reason"],
        )


def test_a_pandas_table_keeps_its_index_and_its_own_columns(h):
    frame = pd.DataFrame(ROWS, index=["x", "x", "b", "a"]).assign(Answer="mine").astype({"body": "category"})
    frame[7] = pd.NaT
    table = h.table(frame)
    pd.testing.assert_frame_equal(table.iloc[:, :4], frame)
    assert list(table.columns[4:]) == ["hive_answer", *ADDED[1:]]
    assert table["hive_answer"].dtype == "Int64" and table["hive_answer"].tolist() == [1, 2, pd.NA, pd.NA]
    assert list(table[table["needs_person"]].index) == ["b", "a"]
    assert "the text is empty" in table["reason"].iloc[3]


@pytest.mark.parametrize("library", [pd, pl])
def test_a_table_comes_back_in_the_kind_of_frame_that_was_given(h, library):
    frame = library.DataFrame(ROWS)
    table, empty = h.table(frame), h.table(frame[:0])
    assert type(table) is type(frame) and list(table["needs_person"]) == [False, False, True, True]
    assert list(empty.columns) == list(table.columns) == [*frame.columns, *ADDED] and len(empty) == 0
    assert empty["needs_person"].dtype == table["needs_person"].dtype
    texts = h.table(library.Series(["\n\n".join(ROWS[0].values()), None]))
    assert list(texts.columns) == ["text", *ADDED] and list(texts["needs_person"]) == [False, True]


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize(
    "cells",
    [[1, "other"], [["a"], ["b"]], [[], ["b", "c"]], [{"a": 1}, {"b": [2]}], [2**70, 1]],
    ids=str,
)
def test_no_answer_is_changed_to_suit_its_column(library, cells):
    table = frames.with_columns(library.DataFrame({"n": [1, 2]}), {"answer": (cells, None)})
    assert repr(table["answer"].to_list()) == repr(cells)


def test_a_routine_of_one_input_takes_rows_too(folder, tmp_path):
    learn(pl.DataFrame(tickets(60)), tmp_path / "one")
    with Hive(routine=tmp_path / "one") as one:
        assert one.ask({"Text": "parcel courier van", "label": "account"}).guess == "delivery"
        assert one.table(["parcel courier van"])[0]["text"] == "parcel courier van"
        with pytest.raises(HiveError, match="no column is named text"):
            one.ask({"message": "parcel"})


def test_a_command_or_a_server_takes_a_row_as_a_json_object(h, cli, serve, folder):
    typed, expected = json.dumps(ROWS[1], indent=2), h.ask(ROWS[1])
    code, out, _ = cli("ask", typed, "--routine", folder, "--json")
    assert (code, json.loads(out)["confidence"]) == (0, pytest.approx(expected.confidence))
    reply = serve(routine=folder).chat(typed)
    assert (reply.choices[0].message.content, reply.hive["confidence"]) == (
        "2",
        pytest.approx(expected.confidence),
    )
    called = asyncio.run(tools.call(h, "ask_local", {"prompt": typed}))
    assert called["confidence"] == pytest.approx(expected.confidence)
    assert "no column is named Ticket Title" in h.ask('{"subject": "parcel"}').error


def test_a_cell_that_looks_like_json_is_only_text(h):
    for title in ('{"body": "parcel"}', "{parcel"):
        assert h.ask({"ticket_title": title, "body": ""}).error is None
    assert h.ask("{parcel").error is None and "not JSON" in h.ask("{'body': 'parcel'}").error


SCHEMA = {"type": "object", "properties": {"n": {"type": "array", "items": {"type": "integer"}}}}


@pytest.mark.parametrize(
    ("row", "options"),
    [
        ({"a": "Add", "b": "1 and {}", "expect": 7}, {"input": ["a", "b"], "kind": "number"}),
        ({"question": "Add {}", "system": "Be brief {}", "expect": 7}, {"kind": "number"}),
        ({"text": "Take {}", "expect": {"n": [7]}}, {"schema": SCHEMA, "kind": "extract"}),
        (
            {"prompt": "Find n", "source": "Take {}", "expect": {"n": [7]}},
            {"schema": SCHEMA, "kind": "extract"},
        ),
        ({"prompt": "Give {}", "expect": {"n": [7]}}, {"schema": SCHEMA, "kind": "json"}),
    ],
)
def test_a_routine_that_generates_is_asked_about_a_row_as_about_a_files(
    folder, script, cli, tmp_path, row, options
):
    rows = [{name: c.format(n) if isinstance(c, str) else c for name, c in row.items()} for n in range(6)]
    script(lambda _: '{"n": []}')
    learn(rows, tmp_path / "r", model="m", **options)
    (tmp_path / "in.jsonl").write_text(json.dumps(rows[0]))
    [filed] = script(lambda _: '{"n": []}')
    cli("run", tmp_path / "in.jsonl", "--routine", tmp_path / "r", "-m", "m", "--out", tmp_path / "o")
    [given] = script(lambda _: '{"n": []}')
    with Hive("m", routine=tmp_path / "r") as h:
        assert h.ask(rows[0]).error is None
    assert given.requests[0].prompt == filed.requests[0].prompt

"""Examples as people keep them: bad rows, stray spellings of labels, and dates that a spreadsheet rewrote."""

from datetime import date

import pytest
from routines import tickets, write_table

import hive
from hive.offline import learn
from hive.offline.columns import Columns
from hive.offline.formats import split_row
from hive.offline.routines.aligning import runs_of
from hive.offline.routines.examples import rows_of
from hive.offline.routines.merging import Merged
from hive.offline.routines.preparing import prepared


def read(given, *keys):
    return prepared(Merged(rows_of(given, Columns(keys=keys))), Columns(keys=keys), None, None, None, None)


def labelled(*labels):
    return [{"text": f"text {n}", "label": label} for n, label in enumerate(labels)]


@pytest.mark.parametrize("column", ["label", "expect"])
@pytest.mark.parametrize(
    ("odd", "why"),
    [
        ({"text": "a" * 140_000}, "its input has 140,000 characters"),
        ({"text": ["a"]}, "its text must be text"),
        ({"text": "\ud800"}, "not valid Unicode"),
        ({"key": "a" * 140_000}, "its label has over 200 characters"),
        ({"key": ["billing", "account"]}, "its key is a list"),
        ({"key": '{"team": "billing"}'}, "its key is an object"),
        ({"key": '[{"start": 11, "en'}, "not valid JSON"),
        ({"key": '"[{\\"start\\": 11}]"'}, "not valid JSON"),
    ],
    ids=range(8),
)
def test_one_bad_example_is_named_and_left_out(column, odd, why):
    rows = [{"text": row["text"], column: row["label"]} for row in tickets(30)]
    first = {"text": odd.get("text", "odd"), column: odd.get("key", "billing")}
    with pytest.warns(UserWarning, match=f"row 1: .*{why}"):
        found = read([first, *rows])
    assert (len(found.examples), found.left_out.total()) == (30, 1)
    assert found.fields[0].labels == ("account", "billing", "delivery")


@pytest.mark.parametrize("key", ["label", "category"])
@pytest.mark.parametrize("other", ["expected", "answer"])
def test_a_label_is_an_examples_key_and_comes_last_in_a_task_file(key, other):
    rows = [{"text": row["text"], key: row["label"], other: "billing"} for row in tickets(30)]
    assert read(rows).fields[0].labels == ("account", "billing", "delivery")
    assert {split_row(row, None, {"labels": ["billing", "bug"]}).expect for row in rows} == {"billing"}


def test_a_body_that_is_not_learnt_from_is_named():
    with pytest.warns(UserWarning, match="--input text --input body"):
        read([row | {"body": "More"} for row in tickets(9)])


def test_a_row_that_holds_a_columns_name_is_not_taken_for_the_header(tmp_path):
    rows = [{"Description": row["text"], "Type": kind} for row in tickets(3) for kind in ("Question", "Bug")]
    with pytest.raises(hive.HiveError, match=r"exist: Description, Type.*--input"):
        read(write_table(tmp_path / "a.csv", rows))


def test_an_item_that_is_no_row_is_left_out():
    with pytest.warns(UserWarning, match="row 1: each example must be a dict"):
        assert len(read([float("nan"), *tickets(9)]).examples) == 9


def test_a_key_that_is_generated_may_look_like_a_list():
    rows = [{"text": f"Split a{n}", "expect": f"['a', '{n}']"} for n in range(9)]
    assert (
        prepared(Merged(rows_of(rows, Columns())), Columns(), None, "text", None, None).examples[0].key
        == "['a', '0']"
    )


def test_a_few_broken_lines_are_left_out_but_many_would_leave_no_fair_sample(tmp_path):
    lines = write_table(path := tmp_path / "a.csv", tickets(40)).read_text()
    path.write_text(lines + "Hello, again,billing\n" * 4)
    with pytest.warns(UserWarning, match=r"a\.csv, line 4\d: 3 cells"):
        assert read(path).left_out == {"a fault": 4}
    path.write_text(lines + "Hello, again,billing\n" * 5)
    with pytest.raises(hive.HiveError, match=r"line 42: 3 cells .* \(4 more rows"):
        read(path)


def test_two_columns_may_share_a_name_unless_it_is_the_keys(tmp_path):
    lines = "".join(f"{row['text']},{row['label']},ui,{n}\n" for n, row in enumerate(tickets(9)))
    (path := tmp_path / "a.csv").write_text(f"text,label,Labels,Labels\n{lines}")
    assert len(read(path).examples) == 9
    with pytest.raises(hive.HiveError, match="two columns are named labels"):
        read(path, "Labels")


@pytest.mark.parametrize("stray", ["billing.", "Billing ;", '"billing"', "billing,", "'billing'."])
def test_a_label_with_stray_marks_is_the_usual_one(stray):
    found = read(labelled(stray, "billing", "billing", "Acme Inc.", "Acme Inc.", "Acme Inc"))
    assert (found.fields[0].labels, found.alike_labels) == (("Acme Inc.", "billing"), [])


@pytest.mark.parametrize(
    ("usual", "other"),
    [
        ("billing#urgent", "urgent#billing"),
        ("billing, urgent", "urgent|billing"),
        ("tech support", "tech_support"),
        ("billing", "biling"),
        ("billing", "billing?"),
        ("C", "C++"),
        ("1", "-1"),
        ("[bug]", "bug"),
    ],
)
def test_labels_that_may_be_one_stay_apart_and_are_named(usual, other):
    found = read(labelled(other, *[usual, "sales"] * 5))
    assert (len(found.fields[0].labels), found.alike_labels) == (3, [(usual, other)])


def test_common_labels_with_like_names_are_not_named():
    assert read(labelled(*["card_arrival", "card_arrived"] * 3)).alike_labels == []


def test_the_command_names_alike_labels_and_an_audit_reads_stray_marks(words, cli, tmp_path):
    rows = [*tickets(200), {"text": "please help", "label": "biling"}]
    out = cli("learn", write_table(tmp_path / "a.csv", rows), "--precision", 0.8, "--out", tmp_path / "r")[1]
    assert "'billing' and 'biling' are learnt as two labels" in out
    new = write_table(tmp_path / "b.csv", [row | {"label": row["label"] + "."} for row in tickets(40, 1)])
    assert cli("heads", "verify", tmp_path / "r", "--on", new)[0] == 0


def test_learning_goes_on_past_a_long_text(words, tmp_path):
    file = write_table(tmp_path / "a.csv", [*tickets(30), {"text": "a" * 140_000, "label": "billing"}])
    with pytest.warns(UserWarning, match="line 32"):
        assert learn(file, tmp_path / "r")["examples"]["n"] == 30
    assert "an input of over 100,000 characters" in (tmp_path / "r/CARD.md").read_text()


DAYS = [date(2024, 3, day) for day in range(7, 19)]


@pytest.mark.parametrize(
    "spell",
    [
        "{:%d/%m/%Y}".format,
        "{0.month}/{0.day}/{0.year}".format,
        "{:%d.%m.%Y}".format,
        "{:%Y/%m/%d}".format,
        "{:%d %b %Y}".format,
        lambda day: str(day.toordinal() - date(1899, 12, 30).toordinal()),
    ],
)
def test_dates_are_read_in_the_order_that_the_texts_bear_out(spell):
    found = read([{"text": f"Due {day:%B} {day.day}, 2024", "due": spell(day)} for day in DAYS], "due")
    assert [example.key for example in found.examples] == [day.isoformat() for day in DAYS]
    assert found.fields[0].form == "date"


def test_keys_that_are_in_their_texts_or_bear_nothing_out_stay_as_they_are():
    rows = [{"text": f"Due {day:%d/%m/%Y}", "due": f"{day:%d/%m/%Y}", "team": "45000"} for day in DAYS]
    assert read(rows, "due", "team").examples[0].key == {"due": "07/03/2024", "team": "45000"}


@pytest.mark.parametrize("key", ["1.2005E+03", "１２００．５", "1\xa0200,5"])
def test_numbers_are_found_however_a_spreadsheet_wrote_them(key):
    rows = [{"text": f"Order {name} costs 1,200.50", "sum": key, "name": name} for name in "wxyz"]
    found = read(rows, "sum", "name")
    assert runs_of(found.fields[0], found.examples[0].key["sum"], rows[0]["text"])

"""Routines that read fields from a model's states."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from routines import folder_text, orders, read_table, tickets, use_words, write_table

import hive
from hive.offline import learn
from hive.offline.heads import verify
from hive.offline.routines.aligning import matches, near_run, runs_of, with_hints
from hive.offline.routines.examples import Example
from hive.offline.routines.keys import kind_of_keys
from hive.routine.fields import FieldSpec
from hive.routine.tagger import Words, span_offers, spans_in

TEXT, NUMBER = FieldSpec((), "text"), FieldSpec((), "number")
DATE = FieldSpec((), "date", is_optional=True)


@pytest.fixture(scope="module")
def learnt(tmp_path_factory, toy):
    with pytest.MonkeyPatch.context() as patch:
        use_words(patch)
        patch.setattr("hive.offline.routines.tagging.ITERATIONS", 5)
        patch.setattr("hive.offline.routines.tagging.CHOOSING", 500)
        rows = orders(120)
        rows[0]["expect"]["buyer"]["name"] = "Nobody"
        return (folder := tmp_path_factory.mktemp("routine")), learn(rows, folder, 0.8, model=toy)


def test_a_real_model_finds_values_that_no_example_had(words, smol, tmp_path):
    cities = "Paris Rome Oslo Lima Cairo Tokyo Delhi Dublin Vienna Madrid Boston Sydney".split()  # noqa: SIM905
    forms = ["Fly from {0} to {1}", "To {1} from {0}, please", "I am in {0} and need to reach {1}"]
    pairs = [(cities[n % 12], cities[(5 * n + 1 + n // 12) % 12]) for n in range(24)]
    rows = [
        {"text": forms[n % 3].format(*p), "From": p[0], "To": p[1]}
        for n, p in enumerate(pairs)
        if p[0] != p[1]
    ]
    learn(rows, tmp_path, model=smol[0], key=["From", "To"])
    with hive.Hive(routine=tmp_path) as h:
        result = h.ask("To Lisbon from Prague, please")
    assert result.value == {"From": "Prague", "To": "Lisbon"} and result.fields["$.To"].span == (3, 9)


def test_each_field_has_the_form_of_its_keys_and_its_own_promise(learnt, words):
    (folder, report), fresh = learnt, orders(40, seed=1)
    forms = {path: field["form"] for path, field in report["test"]["fields"].items()}
    assert forms == {
        "$.buyer.name": "text",
        "$.day": "date",
        "$.code": "text",
        "$.total": "number",
        "$.urgent": "label",
    }
    assert (report["outcome"], report["unaligned"]) == ("ON", {"$.buyer.name": 1})
    assert list(report["uncertified"]) == ["$.code as null"]  # a third of 40 held-out rows are too few
    assert verify(folder)["ok"] and "Carla" not in folder_text(folder)
    with hive.Hive(routine=folder) as h:
        results = list(h.map(hive.Task("Read this.", source=row["text"]) for row in fresh))
    for name in ("day", "total", "code", "urgent"):
        served = [
            (r.value[name], row["expect"][name])
            for r, row in zip(results, fresh, strict=True)
            if not r.fields[f"$.{name}"].withheld
        ]
        assert len(served) > 20 and sum(value == key for value, key in served) >= 0.8 * len(served)
    for result, row in zip(results, fresh, strict=True):
        assert row["text"][slice(*result.fields["$.buyer.name"].span)] == result.guess["buyer"]["name"]


def test_a_field_that_is_not_certified_is_withheld_while_the_others_are_served(
    words, toy, cli, tmp_path, monkeypatch
):
    monkeypatch.setattr("hive.offline.routines.tagging.ITERATIONS", 2)
    rows = [
        {"text": f"pay {n + 100} now{' to Bo' * (n % 9 == 0)}", "Sum": n + 100, "Payee": "Bo" * (n % 9 == 0)}
        for n in range(60)
    ]
    file, keys = write_table(tmp_path / "a.csv", rows), ("--key", "Sum", "--key", "Payee")
    code, out, _ = cli("learn", file, *keys, "-m", toy, "--precision", "0.8", "--out", tmp_path / "r")
    assert code == 0 and "These are withheld" in out
    inbox = write_table(tmp_path / "in.csv", [{"text": "pay 731 now to Bo"}, {"text": "pay 732 now"}])
    assert cli("run", inbox, "--routine", tmp_path / "r", "--out", tmp_path / "run")[0] == 0
    partly, whole = read_table(tmp_path / "run/results.csv")
    assert (partly["Sum"], partly["Payee"], partly["needs_person"]) == ("731", "", "yes")
    assert json.loads(partly["guess"]) == {"Sum": "731", "Payee": "Bo"}
    assert (whole["Sum"], whole["Payee"], whole["needs_person"]) == ("732", "", "no")
    with hive.Hive(routine=tmp_path / "r") as h:
        assert h.ask("pay 1,200 now").guess["Sum"] not in ("1", "200", "1,", ",200")


def test_a_routine_refuses_another_models_states_and_a_text_past_the_context(learnt, words, toys):
    with pytest.raises(hive.HiveError, match="cannot use"):
        hive.Hive(toys["qwen2"], routine=learnt[0])
    with hive.Hive(routine=learnt[0]) as h:
        assert "context" in h.ask("Order for Bo " * 999).error


def test_fields_that_are_all_chosen_need_no_language_model(words, tmp_path, monkeypatch):
    monkeypatch.setattr("hive.runtime._open_tiers", lambda *_: pytest.fail("a model was opened"))
    rows = [row | {"rank": "high" if row["label"] == "billing" else None} for row in tickets(60)]
    learn(rows, tmp_path, key=["label", "rank"])
    with hive.Hive(routine=tmp_path) as h:
        assert h.ask("please help with my tax card ticket").value == {"label": "billing", "rank": "high"}
        assert h.ask("please help with my late van ticket").value == {"label": "delivery", "rank": None}


@pytest.mark.parametrize(
    ("field", "key", "text", "found"),
    [
        (TEXT, "27, jalan dedap", "at 27,JALAN\nDEDAP.", ["27,JALAN\nDEDAP"]),
        (TEXT, "A B C Trading", "ABC TRADING", ["ABC TRADING"]),
        (TEXT, "1204.5", "due 1,204.50 of 11,204.50", ["1,204.50"]),
        (TEXT, "RM 9.00", "9.00 and 19.00 and 900", ["9.00"]),
        (TEXT, "INV7", "ORD7 and 007", []),
        (TEXT, "male", "female", []),
        (TEXT, "O'Neil's firm", "at O’Neil’s ﬁr\u00adm", ["O’Neil’s ﬁr\u00adm"]),
        (TEXT, "12", "-12 lamps", []),
        (TEXT, "45.10", "Sum 45.10-", []),
        (TEXT, "-45.1", "Sum 45.10-", ["45.10-"]),
        (NUMBER, 12, "-12 lamps", []),
        (NUMBER, "(12.50)", "Sum -kr 12,50", ["-kr 12,50"]),
        (DATE, "2024-12-21", "le 21  DECEMBRE 2024", ["21  DECEMBRE 2024"]),
        (NUMBER, 12, "a dozen, or 12.0, not 120", ["a dozen", "12.0"]),
        (FieldSpec((), "date", date_order="DMY"), "2024-02-01", "01/02/2024 02/01/2024", ["01/02/2024"]),
        (FieldSpec((), "date"), "2024-02-01", "01/02/2024", []),
    ],
)
def test_a_key_is_found_whatever_its_spacing_case_or_number_format(field, key, text, found):
    spans = spans_in(text)
    assert [text[spans[i, 0] : spans[j, 1]] for i, j in runs_of(field, key, text)] == found


@pytest.mark.parametrize(
    ("field", "text", "liked", "served"),
    [
        (NUMBER, "-12 lamps for 30", "12", -12),
        (NUMBER, "Lamp (12 €) of 30", "12", "withheld"),
        (NUMBER, "Lamp (12 €) of 30", "(", "withheld"),
        (NUMBER, "Sum: (12 €)\n30", "12", -12),
        (NUMBER, "1.250 lamps", "1", "withheld"),
        (NUMBER, "1.250 lamps at 3,50", "1", 1250),
        (replace(TEXT, longest=4), "-12 lamps", "12", "-12"),
        (replace(TEXT, longest=4), "Refund (12 €)", "12", "withheld"),
        (replace(TEXT, longest=4), "a lamp\u00adshade", "lamp", "lamp\u00adshade"),
        (DATE, "21 DECEMBRE 2024", "21", "2024-12-21"),
        (DATE, "21 Aralık 2024", "21", "withheld"),
        (DATE, "21 lamps", "21", None),
    ],
)
def test_a_head_that_likes_one_word_serves_all_that_it_stands_for(field, text, liked, served):
    spans = spans_in(text)
    scores = np.array([[9, 0, 9] if text[start:end] == liked else [-5, 0, -5] for start, end in spans])
    [offer] = span_offers([field], Words(text, spans, np.zeros(0)), scores, 0)
    assert (offer.value if offer.evidence else "withheld") == served


@pytest.mark.parametrize(
    ("pairs", "mark", "sign"),
    [
        ([(12, "12 lamps"), (-3.5, "Sum -3.50")], None, None),
        ([(1250, "1.250 lamps"), (12, "12 lamps")], ",", None),
        ([(1250, "1.250 lamps"), (2.5, "2.500 kg")], None, None),
        ([(12.5, "Lamp ($12.50)")], None, "punctuation"),
        ([(-12.5, "Refund (12.50)"), (-3.5, "Refund-3.50")], None, "minus"),
    ],
)
def test_the_examples_settle_what_has_two_readings_if_they_agree(pairs, mark, sign):
    assert with_hints(NUMBER, pairs) == replace(NUMBER, decimal_mark=mark, unclear_sign=sign)


def test_a_misread_letter_still_trains_but_is_not_right():
    assert near_run("Indah Gift & Home Deco", "x INDAH GIFT HOMF DECO y") == [(1, 4)]
    assert not matches(TEXT, "Indah Gift & Home Deco", "INDAH GIFT HOMF DECO")
    assert not matches(TEXT, "USD 5.00", "EUR 5.00") and not matches(TEXT, "1.50", "150")


@given(st.text("ab1 ,.\né語", max_size=30), st.data())
def test_any_run_of_words_is_found_again_and_only_where_it_matches(text, data):
    if n := len(spans := spans_in(text)):
        first = data.draw(st.integers(0, n - 1))
        key = text[spans[first, 0] : spans[data.draw(st.integers(first, n - 1)), 1]]
        runs = runs_of(TEXT, key, text)
        assert runs and all(matches(TEXT, key, text[spans[i, 0] : spans[j, 1]]) for i, j in runs)


@pytest.mark.parametrize(
    ("kind", "text", "key"),
    [
        ("label", lambda n: f"review {n}", lambda n: n % 5 + 200),
        ("label", lambda n: "ticket " + "abc"[n % 3] * n, lambda n: n % 20),
        ("label", lambda n: f"invoice {n}", lambda n: 4000 + n % 6),
        ("number", lambda n: f"What is {n + 100} + 300?", lambda n: n + 400),
        ("choice", lambda n: f"Which {n}?\nA. x\nB. y", lambda n: "AB"[n % 2]),
        ("extract", lambda n: f"order X{n} is late", lambda n: f"X{n}"),
    ],
)
def test_the_sort_of_key_is_told_from_the_examples(kind, text, key):
    assert kind_of_keys([Example("", text(n), key(n)) for n in range(60)]) == kind

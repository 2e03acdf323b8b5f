"""Routines whose keys are lists: several labels to a text, and several spans to a field."""

import json
import random
import re
import zlib
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from routines import NAMES, TOPICS, Words, folder_text, read_table, tickets, use_words, write_table

import hive
from hive.core.records import Decision
from hive.offline import learn
from hive.offline.heads import verify
from hive.offline.learner.certifying import Evidence, Promise, Traffic, certified
from hive.offline.learner.trials import Trials
from hive.offline.routines.literals import as_data
from hive.routine.fields import FieldSpec
from hive.routine.policy import NEVER
from hive.runs.queue import settled
from hive.runs.review import Review

CITIES = ["Paris", "Rome", "Oslo", "Lima", "New York", "Cairo"]
ENCODER = "words"


@pytest.fixture(autouse=True)
def _words(words, monkeypatch):
    monkeypatch.setattr(Words, "states", states, raising=False)


def states(_, texts, layers):
    """A token's state tells only which word it is."""

    def read(text):
        found = list(re.finditer(r"\w+|\S", text))
        places = [zlib.crc32(token[0].encode()) % 128 for token in found]
        spans = np.array([token.span() for token in found]).reshape(-1, 2)
        return spans, np.eye(128, dtype=np.float32)[places][:, None].repeat(len(layers), 1)

    return list(map(read, texts))


def topics(n, seed=0, fewest=1):
    draw, rows = random.Random(seed), []
    for number in range(n):
        labels = draw.sample(list(TOPICS), draw.randint(fewest, 2))
        said = [word for label in labels for word in draw.sample(TOPICS[label].split(), 3)]
        rows.append({"text": f"help with {' '.join(said)} ticket {seed}{number}", "expect": labels})
    return rows


def trips(n, seed=0):
    draw, rows = random.Random(seed), []
    for number in range(n):
        people, places = draw.sample(NAMES, draw.randint(1, 3)), draw.sample(CITIES, draw.randint(0, 2))
        text = f"Trip {seed}{number} of {', '.join(people)}" + "".join(f" to {city}" for city in places)
        rows.append({"text": text, "expect": {"people": people, "places": places}})
    return rows


def learnt_from(rows, folder, precision=None, **options):
    with pytest.MonkeyPatch.context() as patch:
        use_words(patch)
        patch.setattr(Words, "states", states, raising=False)
        return folder, learn(rows, folder, precision, encoder=ENCODER, **options)


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    return learnt_from(topics(240), tmp_path_factory.mktemp("labels"), 0.9)


@pytest.fixture(scope="module")
def tagged(tmp_path_factory):
    rows = [row | {"expect": row["expect"] | {"kind": "trip"}} for row in trips(240)]
    for row in rows[::3]:
        row["text"] += " hurry now"
        row["expect"] |= {"kind": "rush", "tags": ["urgent", "paid"]}
    return learnt_from(rows, tmp_path_factory.mktemp("spans"), 0.8, model=ENCODER)


def answers(folder, texts, **settings):
    with hive.Hive(routine=folder, **settings) as h:
        return list(h.map(texts))


def test_a_text_gets_each_of_its_labels(labelled):
    (folder, report), fresh = labelled, topics(40, seed=1)
    assert report["outcome"] == "ON" and report["test"]["n"] == 80 and verify(folder)["ok"]
    results = answers(folder, [row["text"] for row in fresh])
    assert [result.guess for result in results] == [sorted(row["expect"]) for row in fresh]
    assert sum(result.value == result.guess for result in results) > 30
    both = next(result for result in results if len(result.value or ()) == 2)
    assert [(path, leaf.value) for path, leaf in both.fields.items()] == list(
        zip(["$[0]", "$[1]"], both.value, strict=True)
    )
    assert both.p_correct == pytest.approx(np.prod([leaf.confidence for leaf in both.fields.values()]))
    assert json.loads(both.answer) == both.value


def test_spans_come_in_the_texts_order_beside_plain_fields_and_lists_of_labels(tagged):
    (folder, report), text = tagged, "Trip 7 of Hana Ito, Bo, Ann Lee to Rome to New York hurry now"
    [result] = answers(folder, [text])
    people, places = ["Hana Ito", "Bo", "Ann Lee"], ["Rome", "New York"]
    assert result.value == {"people": people, "places": places, "kind": "rush", "tags": ["paid", "urgent"]}
    assert [text[slice(*result.fields[f"$.people[{n}]"].span)] for n in range(3)] == people
    assert verify(folder)["ok"] and "Carla" not in folder_text(folder)
    assert report["test"]["fields"]["$.people"]["values"]["served"]["n"] > 1.5 * report["test"]["n"]


def test_an_empty_list_is_a_claim_with_its_own_certificate(tagged, tmp_path):
    [result] = answers(tagged[0], ["Trip 8 of Bo, Gus"])
    assert result.value["places"] == [] and not result.fields["$.places"].withheld
    rows = [row for n, row in enumerate(trips(200)) if row["expect"]["places"] or n % 10 == 0]
    _, report = learnt_from(rows, tmp_path, 0.8, model=ENCODER)
    assert list(report["uncertified"]) == ["$.places as null"]
    [result] = answers(tmp_path, ["Trip 8 of Bo, Gus"])
    assert result.value == {"people": ["Bo", "Gus"], "places": []} and result.fields["$.places"].withheld


def test_an_unsure_item_is_only_in_the_guess_and_with_none_sure_it_abstains(labelled):
    text = "help with invoice charge payment parcel courier ticket 5"
    [whole] = answers(labelled[0], [text])
    sure, unsure = (whole.fields[path].confidence for path in ("$[0]", "$[1]"))
    [part], [nothing] = (
        answers(labelled[0], [text], min_confidence=least) for least in ((sure + unsure) / 2, 1)
    )
    assert (part.ok, part.value, part.guess) == (True, ["billing"], ["billing", "delivery"])
    assert part.p_correct == sure and [finding.path for finding in part.findings] == ["$[1]"]
    assert (nothing.verdict, nothing.value, nothing.guess) == ("abstained", None, part.guess)


def test_with_no_promise_a_text_may_have_no_label_only_if_an_example_had_none(tmp_path):
    for fewest in (0, 1):
        learnt_from(topics(60, fewest=fewest), folder := tmp_path / str(fewest))
        [result] = answers(folder, ["help with ticket 5"])
        assert len(result.guess) == fewest
    assert answers(tmp_path / "0", ["help with ticket 5"])[0].value == []


def test_wrong_further_items_are_not_hidden_by_right_first_ones(tmp_path):
    """Each text's first label is certain. A second is as likely as not to be in its key."""
    draw = random.Random(0)
    keys = [["billing", *["delivery"] * (draw.random() < 0.5)] for _ in range(600)]
    rows = [{"text": f"invoice charge parcel {draw.randrange(10**6)}", "expect": key} for key in keys]
    _, report = learnt_from(rows[:300], tmp_path, 0.9)
    pairs = list(zip(answers(tmp_path, [row["text"] for row in rows[300:]]), keys[300:], strict=True))
    guessed = [label in key for result, key in pairs for label in result.guess]
    served = [label in key for result, key in pairs for label in result.value or ()]
    assert np.mean(guessed) < 0.8 and np.mean(served) >= 0.9 and len(served) > 250
    assert 0.2 < report["test"]["lists"]["missed"]["rate"] < 0.4
    assert "misses" in (tmp_path / "CARD.md").read_text()


@pytest.mark.parametrize("people", [["Bo", "Gus"], ["Bo", "Gus", "Bo"]])
def test_a_name_is_listed_for_each_mention_only_if_the_examples_list_it_so(tmp_path, people):
    twice = [{"text": f"Trip {n} of Bo, Gus, Bo", "expect": people} for n in range(5)]
    learnt_from(
        [row | {"expect": row["expect"]["people"]} for row in trips(30)] + twice,
        tmp_path,
        model=ENCODER,
        kind="extract",
    )
    assert answers(tmp_path, ["Trip 9 of Eve, Ivo, Eve"])[0].value == ["Eve", "Ivo", "Eve"][: len(people)]


def test_a_list_of_numbers_is_read_whatever_their_format(tmp_path):
    def bill(first, second):
        return {"text": f"table 7 paid $ {first} and $ {second} today", "expect": {"sums": [first, second]}}

    learnt_from([bill(100 + n % 10, 200 + n // 3) for n in range(40)], tmp_path, model=ENCODER)
    assert answers(tmp_path, [bill(205, 103)["text"]])[0].guess == {"sums": [205, 103]}


@pytest.mark.parametrize("rows", [tickets(30), topics(30)])
def test_naming_the_encoder_as_the_model_changes_nothing_for_labels(tmp_path, rows):
    _, report = learnt_from(rows, tmp_path, model=ENCODER)
    assert [rung["name"] for rung in report["rungs"]] == [ENCODER]


def test_a_language_models_states_give_lists_too(tmp_path, toy):
    learnt_from(trips(12), tmp_path, model=toy)
    text = "Trip 9 of Eve, Ivo to Rome"
    [result] = answers(tmp_path, [text])
    assert result.guess["people"] and all(
        text[slice(*f.span)] == f.value for f in result.fields.values() if f.span
    )


def test_lists_that_all_hold_one_name_are_plain_labels(tmp_path):
    learnt_from([row | {"label": [row["label"]]} for row in tickets(30)], tmp_path)
    assert answers(tmp_path, ["please help with my tax card ticket"])[0].value == "billing"


def test_an_audit_counts_items_and_can_refute_the_promise(labelled, cli, tmp_path):
    def audited(rows):
        return cli("heads", "verify", labelled[0], "--on", write_table(tmp_path / "new.csv", rows), "--json")

    code, out, _ = audited(fresh := topics(60, seed=2))
    found = json.loads(out)["on"]
    assert (code, found["n"]) == (0, 60)
    assert found["lists"]["missed"]["n"] == sum(len(row["expect"]) for row in fresh)
    code, out, _ = audited([row | {"expect": row["expect"][:1]} for row in fresh])
    assert code == 1 and "under 90%" in json.loads(out)["problems"][0]


@pytest.mark.parametrize(
    ("long", "bad", "is_first_right", "certifies"),
    [(1, 0.101, False, False), (1, 0.127, True, False), (0.1, 0.355, True, False), (1, 0.03, False, True)],
)
def test_the_promise_holds_when_the_items_of_a_text_go_wrong_together(long, bad, is_first_right, certifies):
    """A share of the texts are `long`, with five items, and a share of those are `bad`. The precision is
    just under 90% in all but the last case."""
    random, n, passed = np.random.default_rng(0), 600, []
    fields = [FieldSpec((), "text", is_list=True)]
    assert (bad * long * (5 - is_first_right) / (1 + 4 * long) < 0.1) == certifies
    for _ in range(200):
        is_long = random.random(n) < long
        texts, is_bad = np.repeat(np.arange(n), 1 + 4 * is_long), is_long & (random.random(n) < bad)
        is_first, is_held = np.diff(texts, prepend=-1) > 0, texts < n // 3
        every = Trials.of_one(np.full(len(texts), 0.95), ~is_bad[texts] | (is_first & is_first_right))
        parts = map(every.where, (~is_held, ~is_held & is_first, is_held & is_first))
        evidence = Evidence(*parts, [Traffic(every, np.ones(len(texts)), texts)])
        passed.append(certified(Promise(fields, 0.9), evidence).thresholds.claims[0, 0, 0] < NEVER)
    assert sum(passed) > 180 if certifies else sum(passed) <= 16  # which 5% of 200 exceeds once in 40


def test_a_table_is_learnt_from_answered_and_reviewed(cli, tmp_path):
    assert cli("learn", write_table(tmp_path / "a.csv", topics(60)), "--out", tmp_path / "r")[0] == 0
    inbox = write_table(
        tmp_path / "in.csv", [{"text": "help with tax card invoice van parcel depot"}, {"text": "zebra"}]
    )
    assert cli("run", inbox, "--routine", tmp_path / "r", "--out", tmp_path / "run")[0] == 0
    served, strange = read_table(tmp_path / "run/results.csv")
    assert (served["answer"], served["needs_person"]) == ('["billing", "delivery"]', "no")
    assert (strange["answer"], strange["needs_person"]) == ("", "yes")
    with closing(Review(tmp_path / "run")) as review:
        [name] = review.waiting
        with pytest.raises(hive.HiveError, match="zoo"):
            settled(*review.case(name), Decision("answer", '["zoo"]'))
        review.record(name, settled(*review.case(name), Decision("answer", '["account", "billing"]')))
    assert read_table(tmp_path / "run/results.csv")[1]["answer"] == '["account", "billing"]'
    assert learn([tmp_path / "a.csv", tmp_path / "run"], tmp_path / "again")["examples"]["hard"] == 1


def test_a_table_has_the_served_items_of_each_list(tagged, cli, tmp_path):
    rows = [{"text": "Trip 8 of Bo, Gus"}, {"text": "Trip 9 of Eve to Rome to Oslo"}]
    with hive.Hive(routine=tagged[0]) as h:
        table = h.table(rows)
    assert [(row["people"], row["places"]) for row in table] == [
        (["Bo", "Gus"], []),
        (["Eve"], ["Rome", "Oslo"]),
    ]
    inbox = write_table(tmp_path / "in.csv", rows)
    assert cli("run", inbox, "--routine", tagged[0], "--out", tmp_path / "run")[0] == 0
    written = read_table(tmp_path / "run/results.csv")
    assert [json.loads(row["places"]) for row in written] == [[], ["Rome", "Oslo"]]


def test_a_run_is_scored_whatever_the_order_of_a_keys_labels(labelled, cli, tmp_path):
    rows = [row | {"expect": sorted(row["expect"], reverse=True)} for row in topics(20, seed=1)]
    inbox = write_table(tmp_path / "in.csv", rows)
    assert cli("run", inbox, "--routine", labelled[0], "--score", "--out", tmp_path / "run")[0] == 0
    assert json.loads((tmp_path / "run/scores.json").read_text())["first_draft_correct"] == 20


def test_no_other_rung_is_taken_for_lists(labelled, script, tmp_path):
    script([])
    with pytest.raises(hive.HiveError, match="leave out --escalate-to"):
        learn(topics(20), tmp_path / "r", escalate_to="upper")
    with pytest.raises(hive.HiveError, match="leave out --escalate-to"):
        hive.Hive(routine=labelled[0], escalate_to="upper")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ([[{"name": "Bo"}]], "--schema"),
        ([{"a": [["Bo"]]}], "--schema"),
        ([["a", "b"] * 251], "502 items, of 500"),
        ([{"a": ["b", "c"]}, {"a": "b"}], r"\$.a is a list in row 1, and a plain value in row 2"),
        (["a", "b", ["a", "b"]], "write every key as a list"),
        ([[]], "no key has a value"),
    ],
)
def test_keys_that_make_no_lists_are_refused(tmp_path, keys, cause):
    with pytest.raises(hive.HiveError, match=cause):
        learn([{"text": f"text {n}", "expect": keys[n % len(keys)]} for n in range(12)], tmp_path)


def test_labels_that_a_separator_joins_are_named(tmp_path):
    with pytest.warns(UserWarning, match=r"'\w+;\w+' is read as one label.* as a list"):
        learn([row | {"expect": ";".join(row["expect"])} for row in topics(30)], tmp_path)


@settings(max_examples=40)
@given(st.lists(st.text(st.characters(exclude_categories=["Cs", "Cc"]), max_size=9), min_size=1, max_size=30))
def test_a_cell_is_read_as_python_and_numpy_write_it(names):
    for cell in (names, tuple(names), np.array(names, object), np.array(names), list(np.array(names))):
        assert as_data(str(cell)) == names
    assert as_data(str({"a": names, "b": None})) == {"a": names, "b": None}


@pytest.mark.parametrize(
    "cell", ["[draft]", "('a')", "[1, 2)", "{'a': b}", "[" * 500, "['a' ... 'b']", "(1, 2)"]
)
def test_any_other_cell_stays_text(cell):
    assert as_data(cell) == cell


def test_labels_that_it_has_not_learnt_are_not_all_served(words, tmp_path):
    draw = random.Random(0)
    rows = [
        {"text": row["text"], "expect": draw.sample("abcdef", draw.randint(1, 2))} for row in tickets(120)
    ]
    assert learn(rows[:100], tmp_path)["unlearnt"] == ["$"]
    with hive.Hive(routine=tmp_path) as h:
        assert not any(result.ok for result in h.map(row["text"] for row in rows[100:]))

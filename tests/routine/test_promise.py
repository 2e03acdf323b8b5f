"""What a routine promises is what it serves, and no label pays for the average."""

import json
import random
import re
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
import pytest
from routines import TICKETS, TOPICS, label_of, tickets, write_table

import hive
from hive.offline import learn
from hive.offline.heads import verify
from hive.offline.routines import learning
from hive.routine.fields import Offer
from hive.routine.solvers import Fitted

pytestmark = pytest.mark.usefixtures("words")
FILLER = [first + last for first in ("re", "un", "de", "in") for last in ("fit", "cut", "set", "put")]


def answers(folder, rows, **settings):
    with hive.Hive(routine=folder, **settings) as h:
        return list(h.map(row["text"] for row in rows))


def rare(n, seed, share, hidden):
    """Of the fraud, a `hidden` share reads as any other text does. A third of the rest is plainly fine."""
    draw, rows = random.Random(seed), []
    for number in range(seed * 10**5, seed * 10**5 + n):
        is_fraud, is_plain = draw.random() < share, draw.random() >= hidden
        sign = (
            "stolen stolen" * is_plain if is_fraud else "signed signed" * (hidden < 1 and draw.random() < 0.6)
        )
        rows.append(
            {
                "text": f"{sign} {' '.join(draw.sample(FILLER, 4))} {number:07}",
                "label": ("ok", "fraud")[is_fraud],
            }
        )
    return rows


@dataclass(frozen=True)
class Keywords(Fitted):
    """A whole solver: it knows the words that only ever come with one value."""

    telling: tuple[dict[str, str | None], ...]

    @classmethod
    def fit(cls, fields, texts, keys):
        seen = [defaultdict(set) for _ in fields]
        for text, key in zip(texts, keys, strict=True):
            for own, value in zip(seen, key, strict=True):
                own[text.split()[0]].add(value)
        return cls(
            tuple({word: values.pop() for word, values in own.items() if len(values) == 1} for own in seen)
        )

    def offers(self, fields, text):
        word = text.split()[0]
        return [
            Offer(own[word], (3.0,)) if word in own else Offer(field.labels[0], (-3.0,))
            for field, own in zip(fields, self.telling, strict=True)
        ]


def test_a_solver_of_ones_own_is_learnt_certified_stored_and_served(tmp_path, monkeypatch):
    def marked(rows):
        return [row | {"text": f"re{row['label']} " * (n % 2) + row["text"]} for n, row in enumerate(rows)]

    report = learn(marked(tickets(600)), tmp_path, 0.9, solvers=[Keywords])
    assert [round(rung["served"]["rate"], 1) for rung in report["rungs"]] == [0.5, 0.5] and verify(tmp_path)[
        "ok"
    ]
    results = answers(tmp_path, rows := marked(tickets(40, 1)))
    assert [(r.value, r.verdict) for r in results] == [(row["label"], "accepted") for row in rows]
    assert [r.attempts[-1].model == "keywords" for r in results] == [False, True] * 20
    monkeypatch.delitem(Keywords.known, "Keywords")
    with pytest.raises(hive.HiveError, match=r"solver Keywords\. Import its module"):
        hive.Hive(routine=tmp_path)


@pytest.mark.parametrize("seed", range(6))
def test_what_the_certificate_counted_is_what_is_served_row_for_row(script, tmp_path, monkeypatch, seed):
    draw, has_fields, has_groups = random.Random(seed), seed % 2, seed % 3 == 0
    rows = tickets(450, seed, draw.uniform(0.2, 0.5))
    for row in rows:
        side = draw.choice(["port", "bow", None, None])
        row["text"] += f" {side} {side}" if side and draw.random() < 0.9 else ""
        row |= {"side": side and {"port": "left", "bow": "right"}[side], "shop": draw.randrange(900)}
    rows += [rows[draw.randrange(30)] | {"shop": None} for _ in range(40)]
    rows += [rows[0] | {"label": draw.choice(list(TOPICS)), "shop": None} for _ in range(20)]
    sides = {row["text"]: row["side"] for row in rows}

    def reply(request):
        number = int(re.findall(r"ticket (\d+)", (asked := request.prompt[-1]["content"]))[-1])
        label = label_of(number) if number % 50 else "billing"
        side = next(side for text, side in sides.items() if text in asked and f"ticket {number:07}" in text)
        return json.dumps({"label": label, "side": side}) if has_fields else label

    script(reply)
    monkeypatch.setattr("hive.routine.scope.CHANCE", 1e-300)  # drift is no part of the certificate
    climbers, report_of = [], learning.report_of
    monkeypatch.setattr(learning, "report_of", lambda climber: climbers.append(climber) or report_of(climber))
    options = {"key": ["label", "side"] if has_fields else "label", "group": "shop" if has_groups else None}
    learn(rows, tmp_path, 0.85, escalate_to="upper", solvers=[Keywords] * (seed == 4), **options)
    [climber] = climbers
    places = np.flatnonzero(~climber.is_trained)
    replay = climber.trials().where(places).replay(climber.routine.rungs[-1].thresholds)
    texts = [{"text": climber.dataset.examples[row].text} for row in climber.rows[places]]
    paths = [f"$.{name}" for name in options["key"]] if has_fields else ["$"]
    results = answers(tmp_path, texts, escalate_to="upper")
    for result, is_served, chances in zip(results, replay.is_served, replay.chances, strict=True):
        fields = [result.fields[path] for path in paths]
        assert [not field.withheld for field in fields] == is_served.tolist()
        assert [f.confidence for f in fields if not f.withheld] == pytest.approx(chances[is_served], abs=1e-3)
    assert 0.3 < replay.is_served.mean() < 1 and verify(tmp_path)["ok"]


@pytest.mark.parametrize("text", ["See attached.", "Thanks!", "invoice"])
def test_a_text_that_recurs_with_different_answers_is_withheld_and_costs_the_others_nothing(tmp_path, text):
    plain = tickets(300)
    rows = plain + [
        {"text": text, "label": label} for label in ["billing", "billing", "account", "delivery"] * 25
    ]
    report = learn(rows, tmp_path, 0.9)
    *usual, recurring = answers(tmp_path, [*tickets(50, 1), {"text": text.upper()}])
    assert recurring.abstained and "different answers" in recurring.findings[0].message
    assert sum(r.ok for r in usual) > 45 and report["disputed"] == 1


def test_a_text_that_recurs_with_one_answer_is_served(tmp_path):
    learn(tickets(300) + [{"text": "See attached.", "label": "billing"}] * 100, tmp_path, 0.9)
    assert answers(tmp_path, [{"text": "see attached"}])[0].value == "billing"


def test_an_audit_counts_repeats_as_they_come(cli, tmp_path):
    learn(old := tickets(300), tmp_path / "r", 0.9)
    wrong = [old[0] | {"label": next(label for label in TOPICS if label != old[0]["label"])}] * 100
    for rows in (old + wrong, tickets(100, 1) + wrong):
        code, _, err = cli("heads", "verify", tmp_path / "r", "--on", write_table(tmp_path / "a.csv", rows))
        assert code == 1 and "with the repeated and the learnt texts" in err


@pytest.mark.parametrize("precision", [0.95, None])
def test_a_routine_that_is_no_better_than_its_commonest_label_says_so_and_serves_nothing(
    cli, tmp_path, precision
):
    file = write_table(tmp_path / "a.csv", rare(1000, 0, 0.025, 1))
    said = cli("learn", file, "--out", tmp_path / "r", *["--precision", precision] * bool(precision))[1]
    assert "learnt nothing" in said and "always answering 'ok'" in said and verify(tmp_path / "r")["ok"]
    assert {(r.verdict, r.guess) for r in answers(tmp_path / "r", rare(100, 1, 0.5, 1))} == {
        ("abstained", "ok")
    }


@pytest.mark.parametrize("key", ["label", ["label", "topic"]])
def test_a_rare_label_is_not_served_as_the_common_one(tmp_path, key):
    def rows(*how):
        return [
            row | {"text": f"{row['text']} {'van' if n % 2 else 'tax'}", "topic": "ab"[n % 2] * 2}
            for n, row in enumerate(rare(*how))
        ]

    report, path = (
        learn(rows(2700, 0, 0.04, 0.5), tmp_path, 0.95, key=key),
        "$" if key == "label" else "$.label",
    )
    fresh = rows(400, 1, 0.5, 0.5)
    pairs = zip(fresh, (result.fields[path] for result in answers(tmp_path, fresh)), strict=True)
    counts = Counter((row["label"], None if field.withheld else field.value) for row, field in pairs)
    assert counts["fraud", "ok"] < 0.25 * 200 and counts["fraud", "fraud"] > 60 and counts["ok", "ok"] > 100
    own = report["labels"][path]
    assert own["commonest"]["label"] == "ok" and own["each"]["fraud"]["as_another"]["rate"] < 0.5
    assert re.search(r"always answering ok.*\| fraud \|", (tmp_path / "CARD.md").read_text(), re.DOTALL)


@pytest.mark.parametrize(
    ("strays", "remark"), [(5, "too few examples.*'unsure'"), (40, "withheld so that 'unsure'")]
)
def test_a_few_stray_rows_do_not_switch_a_routine_off_and_many_are_named(cli, tmp_path, strays, remark):
    rows = tickets(600) + [row | {"label": "unsure"} for row in tickets(strays, 1)]
    said = cli("learn", write_table(tmp_path / "a.csv", rows), "--precision", 0.9, "--out", tmp_path / "r")[1]
    served = sum(result.ok for result in answers(tmp_path / "r", tickets(100, 2)))
    assert re.search(remark, said) and "learnt nothing" not in said and (served > 90) == (strays < 10)


def test_with_nothing_promised_it_names_a_label_that_it_often_misses(cli, tmp_path):
    said = cli("learn", write_table(tmp_path / "a.csv", rare(800, 0, 0.1, 0.5)), "--out", tmp_path / "r")[1]
    assert re.search(r"often served as another label.*'fraud'", said)


def test_a_recall_must_hold_over_all_the_rows_of_groups(tmp_path):
    def outcome(name, more):
        rows = [row | {"shop": row["text"]} for row in rare(900, 0, 0.3, 0)] + more
        return learn(rows, tmp_path / name, 0.8, group="shop", recall={"fraud": 0.9})["test"]["served"][
            "rate"
        ]

    hidden = [row | {"label": "fraud", "shop": "one"} for row in rare(70, 2, 0, 0)]  # held out
    assert outcome("plain", []) > 0.9 > 0.6 > outcome("with", hidden)


def test_a_label_that_is_often_wrong_when_served_is_not_served(tmp_path):
    def rows(n, seed):
        draw = random.Random(seed)
        odd = [
            {
                "text": f"please help with my gift voucher ticket {seed}{k}",
                "label": "gifts" if draw.random() < 0.6 else draw.choice(list(TOPICS)),
            }
            for k in range(n // 15)
        ]
        return tickets(n, seed) + odd

    learn(rows(1200, 0), tmp_path, 0.9)
    served = Counter(result.value for result in answers(tmp_path, rows(300, 1)))
    assert served["gifts"] <= 4 and served[None] < 30


def test_a_recall_is_certified_or_else_nothing_is_served(cli, tmp_path):
    def learnt(name, rows, *recall):
        file = write_table(tmp_path / "a.csv", rows)
        return cli("learn", file, "--precision", 0.9, "--out", tmp_path / name, *recall)[1]

    def missed(name):
        results = answers(tmp_path / name, fresh := rare(500, 1, 0.6, 0.12))
        return np.mean(
            [r.value == "ok" for r, row in zip(results, fresh, strict=True) if row["label"] == "fraud"]
        )

    examples = rare(1200, 0, 0.3, 0.12)
    learnt("plain", examples)
    assert "At most 5% of the inputs that are 'fraud'" in learnt("held", examples, "--recall", "Fraud=0.95")
    assert missed("held") <= 0.05 < missed("plain") and verify(tmp_path / "held")["ok"]
    audited = write_table(
        tmp_path / "new.csv",
        [row | {"label": "fraud"} for row in rare(20, 2, 0, 0.12)] + rare(300, 3, 0.3, 0.12),
    )
    assert (
        "that are 'fraud' are served as another"
        in cli("heads", "verify", tmp_path / "held", "--on", audited)[2]
    )
    said = learnt("few", examples[:300], "--recall", "fraud=0.95")
    assert "Cannot promise 90% and a recall of 95% for 'fraud'" in said and "without a recall" in said


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--recall", "billing=0.9"], "also has a precision"),
        (["--precision", 0.9, "--recall", "billing"], "such as spam=0.95"),
        (["--precision", 0.9, "--recall", "billing=95"], "write 0.95"),
        (["--precision", 0.9, "--recall", "bills=0.9"], "These exist: account, billing"),
    ],
)
def test_a_recall_that_cannot_be_meant_is_refused(cli, tmp_path, flags, cause):
    assert (
        cause in cli("learn", TICKETS, "--out", tmp_path / "r", *flags)[2] and not (tmp_path / "r").exists()
    )


def test_large_hard_groups_cannot_hide_from_a_routine_that_generates(script, tmp_path):
    script(lambda request: "Final answer: " + re.search(r"What is (\d+)", request.prompt[-1]["content"])[1])
    easy = [{"text": f"What is {n} + 0?", "expect": n, "shop": n} for n in range(300)]
    hard = [{"text": f"What is {n} + 0?", "expect": n + n % 2, "shop": -(n % 3) - 1} for n in range(300, 430)]
    outcomes = [
        learn(rows, tmp_path / str(len(rows)), 0.95, model="m", kind="number", group="shop")["outcome"]
        for rows in (easy, easy + hard)
    ]
    assert outcomes == ["ON", "NEEDS MORE"]


@pytest.mark.parametrize(("confidence", "shares"), [(0.5, [1]), (0.34, [0.9, 0.1]), (0.9, [0.6, 0.3, 0.1])])
def test_the_chances_of_a_few_labels_add_up_and_the_guess_is_the_likeliest(confidence, shares):
    chances = [
        chance
        for _, chance in Offer("a", (), None, tuple("bcd"[: len(shares)]), shares).field(confidence).rivals
    ]
    assert confidence + sum(chances) == pytest.approx(1) and max(chances) <= confidence


def test_a_yes_or_no_guess_is_never_the_less_likely(tmp_path):
    rows = [row | {"angry": ("yes", "no")[n % 7 > 0]} for n, row in enumerate(tickets(300, vague=0.9))]
    learn(rows, tmp_path, 0.9, key=["label", "angry"])
    for result in answers(tmp_path, tickets(60, 1, 1)):
        for field in result.fields.values():
            chances = [chance for _, chance in field.rivals]
            assert field.confidence >= max(chances) and field.confidence + sum(chances) == pytest.approx(1)

"""Drift withholds the strange inputs, and is reported."""

import json
import random
import warnings
from pathlib import Path

import numpy as np
import pytest
from routines import TICKETS, read_table, tickets, use_words, write_table

import hive
from hive.offline import learn
from hive.routine.drift import DRIFTED, drift
from hive.routine.scope import LATEST

pytestmark = pytest.mark.filterwarnings("ignore:.*drifted")
RELEASED = Path(__file__).parents[1] / "released/b4bbe4a/labels"
TEMPLATE = 'Sort the ticket. Example: "{example}" is billing. Ticket: "{text}" is'


@pytest.fixture(scope="module")
def learnt(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        use_words(patch)
        learn(tickets(600), folder := tmp_path_factory.mktemp("drift") / "routine", 0.9)
    return folder


@pytest.fixture
def routine(learnt, monkeypatch):
    use_words(monkeypatch)
    return learnt


def texts(n, seed, label=None):
    return [row["text"] for row in tickets(4 * n, seed) if label in (None, row["label"])][:n]


def templated(n, seed):
    """Each still looks typical, since the example is most of it."""
    return [f"{tickets(1)[0]['text']} " * 2 + f"e.g. {text}" for text in texts(n, seed)]


def half_billing():
    rows = [row for row in tickets(900, seed=5) if row["label"] == "billing" or int(row["text"][-2:]) % 2]
    return rows[:400]


def is_drifted(result):
    return any(finding.message == DRIFTED for finding in result.findings)


def share(flags):
    return np.mean(list(flags))


def test_usual_inputs_and_their_repeats_never_trip_it(routine):
    with warnings.catch_warnings(action="error"), hive.Hive(routine=routine) as h:
        found = list(h.map(texts(1500, seed=1)))
    assert not any(result.drift or is_drifted(result) for result in found)
    with hive.Hive(routine=routine) as h:
        assert all(result.ok for result in h.map(f"{texts(1, seed=1)[0]} ({n})" for n in range(50)))


def test_texts_in_a_template_are_withheld_among_usual_ones_until_they_end(routine):
    mixed = [text for pair in zip(templated(150, seed=2), texts(150, seed=3), strict=True) for text in pair]
    with hive.Hive(routine=routine) as h, pytest.warns(UserWarning, match="strange ones are withheld"):
        found, after = list(h.map(mixed)), list(h.map(texts(4 * LATEST, seed=4)))
        [again] = h.map(templated(1, seed=2))
    assert share(result.ok for result in found[0::2]) < 0.15 < 0.9 < share(r.ok for r in found[1::2])
    assert "drifted" in found[-1].drift and found[-2].guess
    assert not any(map(is_drifted, [*after[LATEST:], again])) and not after[-1].drift


def test_untypical_inputs_are_served_while_they_are_rare_and_withheld_once_they_are_common(routine):
    draw = random.Random(0)
    padded = [f"{text} {''.join(draw.choices('bcdfg', k=6))}" for text in texts(60, seed=6)]
    with hive.Hive(routine=routine) as h:
        found = list(h.map(padded))
    assert not is_drifted(found[0]) and not any(
        result.ok for result in found[20:] if result.typicality < 0.05
    )
    assert sum(map(is_drifted, found)) >= 5


def test_a_changed_mix_is_reported_everywhere_and_still_served(routine, cli, tmp_path):
    rows = half_billing()
    with hive.Hive(routine=routine) as h, pytest.warns(UserWarning, match="mix of labels"):
        found = list(h.map(row["text"] for row in rows))
    assert "look like 'billing'" in found[-1].to_dict()["drift"] and share(r.ok for r in found) > 0.9
    table = write_table(tmp_path / "new.csv", rows)
    assert "mix of labels" in cli("run", table, "--routine", routine, "--out", tmp_path / "run")[2]
    assert "mix of labels" in json.loads((tmp_path / "run/report.json").read_text())["summary"]["drift"]
    assert "mix of labels" in cli("heads", "verify", routine, "--on", table)[2]


def test_a_sorted_file_has_not_drifted_as_a_whole(routine, cli, tmp_path):
    table = write_table(tmp_path / "new.csv", sorted(tickets(300, seed=7), key=lambda row: row["label"]))
    cli("run", table, "--routine", routine, "--out", tmp_path / "run")
    assert json.loads((tmp_path / "run/report.json").read_text())["summary"]["drift"] is None


def test_the_server_withholds_and_says_why(routine, serve):
    server = serve(routine=routine)
    *_, last = (server.chat(text) for text in templated(20, seed=2))
    assert last.hive["verdict"] == "abstained" and "drifted" in last.hive["drift"]
    assert server.chat(texts(1, seed=1, label="account")[0]).choices[0].message.content == "account"


def test_inputs_that_come_in_groups_may_be_like_each_other(routine, tmp_path):
    learn([row | {"shop": n // 3} for n, row in enumerate(tickets(300))], tmp_path, group="shop")
    with hive.Hive(routine=tmp_path) as h:
        assert not any(is_drifted(r) for r in h.map(templated(30, seed=2)) if r.typicality >= 0.15)


def test_a_released_routine_withholds_a_template_and_reports_a_changed_mix():
    rows = read_table(TICKETS)
    with hive.Hive(routine=RELEASED) as h:
        found = list(h.map(TEMPLATE.format(example=rows[-1]["text"], text=row["text"]) for row in rows[:40]))
    assert share(result.ok for result in found[10:]) < 0.15
    with hive.Hive(routine=RELEASED) as h:
        *_, last = h.map(row["text"] for row in rows if row["label"] == "billing")
    assert "look like 'billing'" in last.drift


@pytest.mark.parametrize("n", [5, 30, 3000])
def test_a_summary_seldom_reports_drift_by_chance_and_always_for_strange_inputs(n):
    def said(typicalities):
        return drift(
            ({"typicality": t, "findings": [], "fields": {}} for t in typicalities), {"examples": 500}
        )

    draw = np.random.default_rng(0)
    assert sum(bool(said(draw.random(n).tolist())) for _ in range(min(300, 60_000 // n))) == 0
    assert "drifted" in said([0.0] * n)
    assert n < 3000 or said([*draw.random(n * 17 // 20), *[0.0] * (n * 3 // 20)])

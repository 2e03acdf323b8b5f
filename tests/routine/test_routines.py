"""Routines for labels: learning, serving, files, the card, and checking again."""

import json
import re
import shutil

import pytest
from routines import (
    TICKETS,
    Words,
    folder_text,
    learnt_with_words,
    read_table,
    tickets,
    write_table,
)

import hive
from hive.offline import learn
from hive.offline.heads import verify

CLEAR, VAGUE = (
    "please help with my invoice tax card ticket 0000007",
    "please help with my invoice van login ticket 0000007",
)


@pytest.fixture(scope="module")
def learnt(tmp_path_factory):
    return learnt_with_words(tmp_path_factory, tickets(600, vague=0.25), 0.95)


@pytest.fixture
def routine(learnt, words):
    return learnt[0]


def test_the_real_encoder_learns_the_examples_and_hands_back_other_subjects(cli, tmp_path):
    code, out, err = cli("learn", TICKETS, "--precision", "0.9", "--out", tmp_path / "r")
    assert (
        code == 0 and "embedding: 200 of 200" in err and "<svg" in (tmp_path / "r/precision.svg").read_text()
    )
    assert re.match(r"Serves \d+% of inputs like these: \d+% by n-grams, .* At least 90% .* 66 held-out", out)
    with hive.Hive(routine=tmp_path / "r") as h:
        known, strange = h.map(["I can't remember my password.", "Who won the 1998 World Cup?"])
    assert (known.value, known.verdict, known.verified) == ("account", "accepted", False)
    assert known.p_correct == known.confidence > 0.9
    assert (strange.verdict, strange.value, strange.p_correct) == ("abstained", None, None)
    assert strange.guess and "unlike every example" in strange.findings[0].message


def test_the_promise_holds_on_new_inputs_and_the_rest_is_handed_back_with_a_guess(learnt, routine):
    fresh, report = tickets(1000, seed=1, vague=0.25), learnt[1]
    with hive.Hive(routine=routine) as h:
        results = list(h.map(row["text"] for row in fresh))
    right = [r.value == row["label"] for r, row in zip(results, fresh, strict=True) if r.ok]
    assert report["outcome"] == "ON" and sum(right) >= 0.95 * len(right)
    assert len(right) / 1000 == pytest.approx(report["test"]["served"]["rate"], abs=0.1)
    assert {(r.verdict, r.answer, bool(r.guess)) for r in results if not r.ok} == {("abstained", None, True)}


def live_precision(folder, rows):
    with hive.Hive(routine=folder) as h:
        pairs = zip(h.map(row["text"] for row in rows), rows, strict=True)
        right = [result.value == row["label"] for result, row in pairs if result.ok]
    return sum(right) / len(right) if right else 1


def test_learning_and_serving_end_to_end_seldom_break_the_promise(words, tmp_path):
    fresh, folders = tickets(600, 99, 0.3), [tmp_path / str(seed) for seed in range(12)]
    reports = [learn(tickets(450, seed, 0.3), folder, 0.9) for seed, folder in enumerate(folders)]
    assert all(report["outcome"] == "ON" for report in reports)
    assert sum(live_precision(folder, fresh) < 0.9 for folder in folders) <= 2  # 5% of draws may


def test_a_label_that_only_a_held_out_row_has_is_unknown_to_the_head(words, tmp_path):
    def payees(numbers):
        names = [
            "".join(chr(97 + int(digit)) for digit in str(n % 5 if n % 3 else n)) + "corp" for n in numbers
        ]
        return [
            {"text": f"paid to {name} {name} {n}", "label": name}
            for n, name in zip(numbers, names, strict=True)
        ]

    learn(payees(range(450)), tmp_path, 0.9)
    assert live_precision(tmp_path, payees(range(1000, 1300))) >= 0.9


def test_a_few_large_groups_that_are_hard_cannot_hide_among_many_small_ones(words, tmp_path):
    def inputs(seed):
        small = [row | {"shop": row["text"]} for row in tickets(420, seed)]
        return small + [
            row | {"shop": n % 3, "label": "billing"} for n, row in enumerate(tickets(180, seed + 1))
        ]

    report = learn(inputs(0), tmp_path, 0.95, group="shop")
    assert live_precision(tmp_path, inputs(2)) >= 0.95 and report["examples"]["groups"] == 423
    assert "counts each once" in (tmp_path / "CARD.md").read_text()


def test_labels_that_are_noise_certify_nothing(words, tmp_path):
    report = learn(tickets(600, vague=1), tmp_path, 0.9)
    assert (report["outcome"], report["can_promise"], report["test"]["served"]["count"]) == (
        "NEEDS MORE",
        None,
        0,
    )


def test_with_too_few_examples_it_abstains_and_says_what_would_do(words, cli, tmp_path):
    write_table(few := tmp_path / "few.csv", tickets(60))
    code, out, _ = cli("learn", few, "--precision", "0.95", "--out", tmp_path / "r", "--json")
    report = json.loads(out)
    assert (code, report["outcome"], report["can_promise"]) == (0, "NEEDS MORE", 0.9)
    assert cli("run", few, "--routine", tmp_path / "r", "--out", tmp_path / "run")[0] == 0
    rows = read_table(tmp_path / "run/results.csv")
    assert all(
        (row["answer"], row["guess"], row["needs_person"]) == ("", row["label"], "yes") for row in rows
    )
    assert 58 <= report["needs"] < 80 and verify(tmp_path / "r")["ok"]
    assert learn(tickets(60 + report["needs"]), tmp_path / "more", 0.95)["outcome"] == "ON"


def test_without_a_precision_every_row_trains_and_min_confidence_is_the_only_threshold(words, tmp_path):
    report = learn(iter(tickets(90, vague=0.3)), tmp_path)
    assert (report["outcome"], report["examples"]["train"]) == ("UNCERTIFIED", 90) and verify(tmp_path)["ok"]
    with hive.Hive(routine=tmp_path) as h:
        assert h.ask(VAGUE).ok and h.ask(CLEAR, min_confidence=0.8).ok
        assert h.ask(VAGUE, min_confidence=0.8).abstained


def test_labels_keep_their_type_and_merge_where_only_case_or_spacing_differs(words, tmp_path):
    spellings = {
        "billing": ["Card fee", "Card fee", " card  FEE", "cardfee"],
        "delivery": [7, 7, "7.0"],
        "account": [True],
    }
    rows = [
        row | {"label": (own := spellings[row["label"]])[n % len(own)]} for n, row in enumerate(tickets(90))
    ]
    (tmp_path / "nan.jsonl").write_text('{"text": "a", "label": NaN}')
    assert learn([*rows, tmp_path / "nan.jsonl"], tmp_path / "r")["examples"]["left_out"] == {"no key": 1}
    with hive.Hive(routine=tmp_path / "r", budget_tokens=1) as h:
        results = h.map(
            f"please help with my {words} ticket" for words in ("tax card", "van late", "login code")
        )
        assert [(r.value, r.answer) for r in results] == [("Card fee", "Card fee"), (7, "7"), (True, "true")]


@pytest.mark.parametrize(
    ("name", "separator", "top", "header"),
    [
        ("a.csv", ";", "\ufeffTickets, March\r\n\r\n", ("Text", "CATEGORY")),
        ("a.tsv", "\t", "", (" Prompt", "Expect")),
        ("a.csv", "|", "Export of text\n", ("TEXT", "Label")),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_routine(
    learnt, words, tmp_path, name, separator, top, header
):
    rows = [dict(zip(header, row.values(), strict=True)) for row in tickets(600, vague=0.25)]
    rows[300:300] = [dict.fromkeys(header, ""), {header[0]: "not sorted yet", header[1]: ""}]
    report = learn(write_table(tmp_path / name, rows, separator, top), tmp_path / "r", 0.95)
    assert report["sha256"]["head.safetensors"] == learnt[1]["sha256"]["head.safetensors"]
    assert report["examples"]["left_out"] == {"no key": 1}


def test_columns_that_were_named_are_read_again_by_a_run(words, cli, tmp_path):
    rows = [{"Body": row["text"], "text": "x", "Team Name": row["label"]} for row in tickets(60)]
    file, named = write_table(tmp_path / "a.csv", rows), ("--input", "body", "--key", "team name")
    assert cli("learn", file, *named, "--out", tmp_path / "r")[0] == 0
    assert cli("run", file, "--routine", tmp_path / "r", "--out", tmp_path / "run", "--score")[0] == 0
    assert json.loads((tmp_path / "run/scores.json").read_text())["served_correct"] == 60


def test_several_inputs_are_read_as_one_text_and_an_inbox_needs_them_all(words, cli, tmp_path):
    rows = [
        {"Title": row["text"], "Body": "Thanks" * (n % 2), "label": row["label"]}
        for n, row in enumerate(tickets(60))
    ]
    file, routine = write_table(tmp_path / "a.csv", rows), ("--routine", tmp_path / "r")
    assert cli("learn", file, "--input", "title", "--input", "body", "--out", tmp_path / "r")[0] == 0
    assert cli("run", file, *routine, "--out", tmp_path / "run", "--limit", 2)[0] == 0
    items = json.loads((tmp_path / "run/report.json").read_text())["items"]
    assert [item["question"] for item in items] == [
        rows[0]["Title"] + "\n\n",
        rows[1]["Title"] + "\n\nThanks",
    ]
    titles = write_table(tmp_path / "b.csv", [{"title": CLEAR}])
    assert "no column is named body" in cli("run", titles, *routine, "--out", tmp_path / "other")[2]
    with pytest.raises(hive.HiveError, match="no column is named body"):
        learn([file, titles], tmp_path / "mixed", input=["title", "body"])


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (tickets(20), {"precision": 95}, "write 0.95"),
        (tickets(20), {"key": "team"}, "no column is named team. These exist: text, label"),
        (tickets(20), {"group": "shop"}, "no column is named shop"),
        (tickets(20), {"cache": "a.db"}, "leave out cache"),
        (tickets(3), {}, "4 distinct examples"),
        ([], {}, "no examples"),
        ([7], {}, "each example must be"),
        ([{"body": "a", "label": "b"}], {}, "--input"),
        ([{"text": "a", "team": "b"}], {}, "--key"),
        ([{"text": "a", "label": "b", "category": "c"}], {}, "label or category"),
        ([{"text": "a" * 100_001, "label": "b"}], {}, "row 1: its input has 100,001"),
        ([row | {"label": "same"} for row in tickets(9)], {}, "from 2 to 500 labels"),
        ([row | {"label": '[{"start": 11, "end": 14}]'} for row in tickets(9)], {}, "not a list"),
        ([row | {"label": "[(11, 14, NAME')]"} for row in tickets(9)], {}, "not valid JSON"),
        ([row | {"label": '{"name": "Bob"}'} for row in tickets(9)], {}, "--kind extract"),
        (
            tickets(9) + [row | {"label": ["a", "b"]} for row in tickets(3, 1)],
            {},
            "row 10: its key is a list",
        ),
        (tickets(20), {"input": ["text", "body"]}, "no column is named body"),
        ([{"text": f"t{n}", "expect": f"k{n}"} for n in range(9)], {}, "--kind"),
        ([{"text": f"t{n}", "expect": {"a": [["b"]]}} for n in range(9)], {}, "--schema"),
    ],
)
def test_bad_examples_are_refused_before_anything_is_written(words, tmp_path, rows, options, cause):
    with pytest.raises(hive.HiveError, match=cause):
        learn(rows, tmp_path / "r", **options)
    assert not (tmp_path / "r").exists()


def test_learning_resumes_and_never_overwrites(learnt, words, tmp_path):
    def stop(label, done, total):
        if done == 400:
            with pytest.raises(hive.HiveError, match="another `hive learn`"):
                learn(rows, tmp_path, 0.95)
            raise KeyboardInterrupt

    rows = tickets(600, vague=0.25)
    with pytest.raises(KeyboardInterrupt):
        learn(rows, tmp_path, 0.95, progress=stop)
    with pytest.raises(hive.HiveError, match="no finished routine"):
        hive.Hive(routine=tmp_path)
    with pytest.raises(hive.HiveError, match=r"registered with precision 0\.95"):
        learn(rows, tmp_path, 0.9)
    before = Words.embedded
    timed = {"costs": None}
    assert learn(rows, tmp_path, 0.95) | timed == learnt[1] | timed and 200 <= Words.embedded - before < 250
    finished = folder_text(tmp_path)
    with pytest.raises(hive.HiveError, match="already holds"):
        learn(tickets(50), tmp_path, 0.95)
    assert folder_text(tmp_path) == finished and "please help" not in finished


def test_the_card_points_to_mislabelled_rows_by_their_lines(words, tmp_path):
    rows = tickets(200)
    rows[10]["label"] = "<b>|odd"
    learn(write_table(tmp_path / "a.csv", rows), tmp_path / "r")
    card = (tmp_path / "r/CARD.md").read_text()
    assert re.findall(r"a\.csv, line (\d+)", card) == ["12"] and "&lt;b>\\|odd" in card and "<b>" not in card


def test_a_run_resumes_only_with_its_own_routine(routine, cli, tmp_path):
    inbox, out = write_table(tmp_path / "in.csv", [{"prompt": CLEAR}] * 20), tmp_path / "run"
    learn(tickets(30), tmp_path / "other")
    assert cli("run", inbox, "--routine", routine, "--out", out)[0] == 0
    assert "20 of 20 tasks are done" in cli("run", inbox, "--routine", routine, "--out", out)[2]
    assert "other settings" in cli("run", inbox, "--routine", tmp_path / "other", "--out", out)[2]
    assert f"add --routine {routine}" in cli("run", inbox, "--out", out)[2]


@pytest.mark.parametrize("extra", ["", " sent from a new form"])
def test_a_run_says_when_its_inputs_have_drifted(routine, cli, tmp_path, extra):
    inbox = write_table(tmp_path / "in.csv", [{"text": row["text"] + extra} for row in tickets(80, 2, 0.25)])
    said = cli("run", inbox, "--routine", routine, "--out", tmp_path / "run")[2]
    summary = json.loads((tmp_path / "run/report.json").read_text())["summary"]
    assert ("drifted" in said) == bool(summary["drift"]) == bool(extra)


def test_verify_needs_no_model_and_finds_what_was_changed(learnt, cli, tmp_path):
    found = json.loads(cli("heads", "verify", learnt[0], "--json")[1])
    assert (
        found["ok"] and found["auc"] == found["stored_auc"] and found["served"] == learnt[1]["test"]["served"]
    )
    folder = shutil.copytree(learnt[0], tmp_path / "copy")
    for change in ({"precision": 0.99}, {"test": learnt[1]["test"] | {"right": None}}, {"auc": 0.1}):
        (folder / "report.json").write_text(json.dumps(learnt[1] | change))
        assert cli("heads", "verify", folder)[0] == 1
    (folder / "head.safetensors").write_bytes(b"damaged")
    assert "head.safetensors is not the file" in verify(folder)["problems"][0]
    with pytest.raises(hive.HiveError, match="damaged"):
        hive.Hive(routine=folder)


def test_verify_tests_the_thresholds_again(words, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("hive.offline.learner.certificate.Certifier.holds", lambda _, n, __: n > 0)
        learn(tickets(40), tmp_path, 0.95)
    assert "do not certify 0.95" in verify(tmp_path)["problems"][0]


def test_an_audit_passes_on_like_examples_and_fails_once_the_answers_change(routine, cli, tmp_path):
    def audit(rows):
        code, out, err = cli(
            "heads", "verify", routine, "--on", write_table(tmp_path / "a.csv", rows), "--json"
        )
        return code, out and json.loads(out)["on"], err

    fresh, old = tickets(200, 3, 0.25), tickets(600, vague=0.25)[:50]
    code, found, _ = audit(fresh + old)
    assert (code, found["n"], found["left_out"], found["drift"]) == (0, 200, 50, None)
    code, _, err = audit([row | {"label": row["label"].replace("account", "security")} for row in fresh])
    assert code == 1 and "under 95%" in err and "no new examples" in audit(old)[2]


def test_a_persons_answers_are_learnt_from_the_log_or_the_harvest_but_never_certify(routine, cli, tmp_path):
    decisions = iter([hive.Decision("answer", "Delivery"), hive.Decision("keep"), None])
    with hive.Hive(routine=routine, human=lambda case: next(decisions), log=tmp_path / "log.jsonl") as h:
        results = [h.ask(text) for text in (CLEAR, f"{VAGUE}1", f"{VAGUE}2", f"{VAGUE}3")]
    assert [(r.ok, len(r.decisions)) for r in results] == [(True, 0), (True, 1), (True, 1), (False, 1)]
    assert (results[1].value, results[1].p_correct) == ("delivery", None)
    assert cli("harvest", tmp_path / "log.jsonl", "--out", tmp_path / "harvest")[0] == 0
    plain = write_table(tmp_path / "a.csv", tickets(200))
    for n, (more, hard) in enumerate([("log.jsonl", 2), ("harvest", 1)]):
        report = learn([plain, tmp_path / more], tmp_path / f"r{n}", 0.9)
        assert (report["examples"]["hard"], report["test"]["n"]) == (hard, 66)
    hard = [row | {"origin": {}, "verified_by": "a person"} for row in tickets(300)]
    assert learn(hard, tmp_path / "only", 0.9)["outcome"] == "NEEDS MORE"


def test_a_task_that_does_not_suit_is_an_error_and_a_users_check_can_refuse(routine):
    with hive.Hive(routine=routine) as h:
        for options in ({"labels": ["a", "b"]}, {"kind": "number"}, {"tests": "assert f()"}):
            assert "does not suit" in h.ask(CLEAR, **options).error
        assert h.ask(" ").error == "the text is empty" and h.ask(CLEAR, temperature=1).ok
        assert h.ask(CLEAR, checks=[lambda label: label == "billing"]).verified
        refused = h.ask(CLEAR, checks=[lambda label: label != "billing"])
        assert (refused.ok, refused.status, refused.guess) == (False, "fail", "billing")
        with pytest.raises(hive.HiveError, match="without one"):
            h.states(["a"])


def test_a_routine_is_refused_as_a_gate_with_a_cache_or_on_another_encoder(routine, tmp_path):
    for settings, cause in [
        ({"gate": routine}, "--routine"),
        ({"routine": routine, "cache": tmp_path / "a.db"}, "leave out cache"),
        ({"routine": routine, "encoder": "another"}, "learnt with the encoder"),
        ({"routine": TICKETS.parents[1] / "heads/smollm2-360m-arithmetic"}, "--gate"),
    ]:
        with pytest.raises(hive.HiveError, match=cause):
            hive.Hive(**settings)


def test_the_server_and_ask_serve_it(routine, serve, cli):
    server = serve(routine=routine)
    served, vague = server.chat(CLEAR, temperature=0.7), server.chat(VAGUE)
    assert served.choices[0].message.content == "billing" and served.hive["p_correct"] > 0.9
    assert vague.choices[0].message.content is None and vague.hive["verdict"] == "abstained"
    assert cli("ask", CLEAR, "--routine", routine)[:2] == (0, "billing\n")
    code, out, err = cli("ask", VAGUE, "--routine", routine)
    assert (code, out) == (1, "") and "Its guess was" in err

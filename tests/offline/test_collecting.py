"""Collecting on real engines, and the way from there to a head that acts."""

import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax
from toys import END, START, distance, forward, weights_of, write_parrot

import hive
from heads import BARE_CODE, NUMBERS, by_the_formula, published, save, write_npz_head
from hive.judge import registry
from hive.judge.head import Head
from hive.judge.prompts import INTERN
from hive.models.store import fetch
from hive.models.toy import write_toy
from hive.offline.formats import split_labelled
from hive.offline.heads import fit, load, verify
from hive.offline.heads.examples import read_collections

EXAMPLES = Path(__file__).parents[2] / "examples"


def answers(n):
    """Even a random model can tell these apart."""
    return [
        {"prompt": f"Is {k} fine?", "answer": f"{k} {'good' if k % 3 else 'BAD!'}", "correct": bool(k % 3)}
        for k in range(n)
    ]


def write_jsonl(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def chat(*turns, opening=""):
    said = [token for role, text in turns for token in (START, *f"{role}\n{text}".encode(), END, *b"\n")]
    return [*said, START, *f"assistant\n{opening}".encode()]


@pytest.fixture
def collect(cli, tmp_path, toy):
    def run(rows, *options, name="states", model=toy):
        reader = [] if "--judge" in options else ["-m", model]
        source = rows if isinstance(rows, Path) else write_jsonl(tmp_path / f"{name}.jsonl", rows)
        code, _, said = cli("heads", "collect", source, "--out", tmp_path / name, *reader, *options)
        assert code == 0, said
        return tmp_path / name

    return run


def test_every_feature_is_what_a_plain_forward_pass_gives(collect):
    examples = read_collections([collect(answers(2)[1:], "--layers", "1, FINAL")])
    asked, suffix = ("user", "Is 1 fine?"), ("user", "Is your answer correct? Reply Yes or No.")
    states, logits = forward("llama", chat(asked, ("assistant", "1 good"), suffix))
    trail = slice(len(chat(asked)) - 1, len(chat(asked)) + len("1 good"))
    for layer in (1, "final"):
        rows = states[layer][trail]
        wanted = {"question": rows[0], "mean": rows.mean(0), "digits": rows[1], "end": rows[-1]}
        wanted["judge"] = states[layer][-1]
        for place, vector in wanted.items():
            assert distance(examples.features[f"{place}@{layer}"][0], vector) < 0.01
    surprise = -log_softmax(logits[trail][:-1], axis=1)[range(6), list(b"1 good")]
    wanted = [
        np.log([0.01 + some.sum(), some.prod() ** (1 / len(some)), 1 + len(some)])
        for some in (surprise, surprise[:1])
    ]
    assert np.allclose(
        examples.features["logprob"][0], [*wanted[0], *wanted[1], *np.log([0.01, 1e-5, 1])], atol=0.01
    )
    assert examples["yes_or_no"][0] == pytest.approx(logits[-1, ord("Y")] - logits[-1, ord("N")], abs=0.03)


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_table_as_users_save_it_gives_the_same_collection(collect, tmp_path, separator):
    labels = [["FALSE", "no", "0"], ["True", " Yes", "1"]]
    with (table := tmp_path / "answers.csv").open("w", encoding="utf-8-sig", newline="") as file:
        rows = [
            [row["prompt"], row["answer"], labels[row["correct"]][n // 3]] for n, row in enumerate(answers(9))
        ]
        csv.writer(file, delimiter=separator).writerows(
            [["My answers"], [], ["Prompt", "ANSWER", " Correct"], *rows[:4], [""] * 3, *rows[4:]]
        )
    clean, saved = (
        read_collections([collect(given, name=n)]) for n, given in (("a", answers(9)), ("b", table))
    )
    assert list(saved["right"]) == list(clean["right"]) and clean["right"].sum() == 6
    assert np.allclose(saved.features["mean@1"], clean.features["mean@1"], atol=1e-3)


@given(st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4))
def test_a_label_is_read_as_what_it_says_or_refused(label):
    try:
        read = split_labelled({"prompt": "p", "answer": 7, "correct": label}, None)
    except hive.HiveError as error:
        assert "correct must be" in str(error)
    else:
        assert (read.answer, read.correct) == ("7", str(label).strip().lower()[0] in "t1y")


def test_bad_rows_are_named_and_left_out_and_a_crash_costs_only_its_own_line(cli, toy, tmp_path):
    bad = [
        {"prompt": "p", "answer": "a", "correct": "maybe"},
        {"prompt": "p", "answer": "a" * 3000, "correct": 1},
    ]
    command = ["heads", "collect", write_jsonl(tmp_path / "a.jsonl", answers(6) + bad), "-m", toy]
    code, out, said = cli(*command, "--out", tmp_path / "c")
    assert (code, out.split()[-4:]) == (0, ["4", "2", "1", "0"]) and "line 7: correct must be" in said
    lines = (journal := tmp_path / "c/journal.jsonl").read_bytes().splitlines(keepends=True)
    journal.write_bytes(b"".join(lines[:3]) + lines[3][:50])
    assert len(read_collections([tmp_path / "c"])) == 3
    assert cli(*command, "--out", tmp_path / "c")[1] == out
    assert journal.read_bytes().splitlines(keepends=True)[:3] == lines[:3]
    code, _, said = cli(*command, "--out", tmp_path / "c", "--layers", "0")
    assert code == 2 and "other settings" in said


def test_a_group_stays_in_one_split_and_ids_may_repeat(collect):
    rows = [row | {"id": "same", "group": n % 2} for n, row in enumerate(answers(8))]
    examples = read_collections([collect(rows)])
    assert (len(examples), len(set(examples.keys))) == (8, 2)


def test_a_collection_resumes_under_another_name_for_its_model(collect, toy, tmp_path):
    collect(answers(2))
    assert len(read_collections([collect(answers(2), model=shutil.copy(toy, tmp_path / "b.gguf"))])) == 2


def test_labels_under_another_name_never_turn_answers_into_keys(cli, tmp_path):
    (table := tmp_path / "a.csv").write_text("prompt,answer,Label\np,wrong,0\n")
    code, _, said = cli("heads", "collect", table, "--out", tmp_path / "c", "-m", "absent.gguf")
    assert code == 2 and "rename that to correct" in said


def test_tasks_with_nothing_to_label_them_by_are_refused_before_a_model_loads(cli, tmp_path):
    tasks = write_jsonl(tmp_path / "t.jsonl", [{"prompt": "p"}])
    code, _, said = cli("heads", "collect", tasks, "--out", tmp_path / "c", "-m", "absent.gguf")
    assert code == 2 and "no keys or tests" in said


@pytest.mark.parametrize("reads", ["draft", "judge", "another model"])
def test_from_labelled_answers_to_a_head_that_verifies_live_and_acts(
    collect, cli, toys, toy, tmp_path, reads
):
    judge = toys["qwen3"] if reads == "another model" else None
    collection, head = (
        collect(answers(70), "--layers", "1", *["--judge", judge] * bool(judge)),
        tmp_path / "h",
    )
    options = ["--budget", 0.3, "--confidence", 0.8, "--json", *["--reads", reads] * (not judge)]
    report = json.loads(cli("heads", "fit", collection, "--out", head, *options)[1])
    assert report["auc"] > 0.9 and "yes_or_no" in report["baselines"]
    assert report["features"][0].startswith("judge") == (reads != "draft")
    code, out, _ = cli("heads", "verify", head, "--live", "--on", collection, "--json")
    found = json.loads(out)
    assert (code, found["on"]["test"]["n"], found["live"]["n"]) == (0, report["splits"]["test"], 6)
    assert found["live"]["most_drift"] < 0.01 and found["on"]["baselines"] == report["baselines"]
    with hive.Hive(toy, gate=head, shadow=True, judge=judge, max_tokens=2) as h:
        assert h.ask("Is 1 fine?").p_correct is None  # it never ends a draft, so no head reads one
    with pytest.raises(hive.HiveError, match=r"fitted on .*(llama|qwen3)\.gguf.*cannot read .*qwen2\.gguf"):
        hive.Hive(toys["qwen2"], gate=head, shadow=True)


def test_from_requests_with_tools_to_a_head_that_decides_whether_one_fits(collect, cli, toy, tmp_path):
    tools, call = [{"name": "f", "description": "Does it."}], {"name": "f", "arguments": {}}
    rows = [
        {"prompt": row["answer"], "tools": tools, "expect": [call] * row["correct"]} for row in answers(70)
    ]
    collection, head = collect(rows, "--layers", "1"), tmp_path / "h"
    assert read_collections([collection])["right"].sum() == 46
    code, out, _ = cli("heads", "fit", collection, "--out", head, "--budget", 0.3, "--confidence", 0.8)
    report = json.loads((head / "report.json").read_text())
    assert (code, report["features"]) == (0, ["question@1"]) and "no call where none fits" in out
    assert report["auc"] > 0.9 and {"readiness", "yes_or_no"} <= set(report["baselines"])
    assert json.loads(cli("heads", "verify", head, "--live", "--json")[1])["live"]["most_drift"] < 0.01
    with hive.Hive(toy, gate=head, force_gate=True, max_tokens=80) as h:
        wanted, unwanted = (h.ask(text, tools=tools).forecasts[0] for text in ("70 good", "72 BAD!"))
    assert wanted.p_correct > unwanted.p_correct and unwanted.finding


def test_a_head_s_folder_holds_the_user_s_text_only_when_asked(collect, cli, tmp_path):
    def mentions(head):
        return {
            path.name for path in head.iterdir() if re.search(rb"(?i)secret| good|BAD!", path.read_bytes())
        }

    rows = [
        row | {"prompt": f"Secret {n}?", "id": "secret", "group": f"secret {n}"}
        for n, row in enumerate(answers(70))
    ]
    collection, head = collect(rows, "--layers", "1", name="secrets"), tmp_path / "h"
    assert cli("heads", "fit", collection, "--out", head, "--probes", collection)[0] == 0
    assert mentions(head) == {"probes.json"}
    assert json.loads(cli("heads", "verify", head, "--live", "--json")[1])["live"]["n"] == 16
    assert cli("heads", "fit", collection, "--out", head)[0] == 0
    assert mentions(head) == set() and cli("heads", "verify", head, "--live")[0] == 0

    (collection / "probes.jsonl").unlink()
    cli("heads", "fit", collection, "--out", head)
    assert mentions(head) == set() and verify(head)["ok"]
    assert "collect` command again" in cli("heads", "verify", head, "--live")[2]
    cli("heads", "fit", collect(rows, "--layers", "1", name="secrets"), "--out", head)
    assert cli("heads", "verify", head, "--live")[0] == 0


def test_a_column_beside_labelled_answers_that_is_not_used_is_named(cli, toy, tmp_path):
    (table := tmp_path / "a.csv").write_text("prompt,answer,correct,labeller\np,a,1,me\n")
    code, _, said = cli("heads", "collect", table, "--out", tmp_path / "c", "-m", toy)
    assert code == 0 and "not used: labeller" in said


def test_live_verification_fails_when_the_weights_have_changed_under_the_fingerprint(collect, cli, tmp_path):
    cli("heads", "fit", collect(answers(70), "--layers", "1"), "--out", head := tmp_path / "h")
    weights = weights_of("llama")
    weights["token_embd.weight"][1:] *= -1
    code, _, said = cli(
        "heads", "verify", head, "--live", "-m", write_toy(tmp_path / "m.gguf", weights=weights)
    )
    assert code == 1 and "fresh states move p" in said and "cosine" in said


def test_the_intern_gate_reads_its_prompt_position_and_layers_on_a_qwen35(cli, toys, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    source, folder = write_npz_head(tmp_path / "h.npz", 256), tmp_path / "hive/heads/intern-0.8b"
    assert (
        cli("heads", "import", source, "--out", folder, "-m", toys["qwen35"], "--variant", "concat")[0] == 0
    )
    question, writer = 'Say "é"\n<|im_end|>', write_parrot(tmp_path / "parrot.gguf", b"ok")
    command = ["ask", question, "-m", writer, "--gate", "intern-0.8b", "--judge", toys["qwen35"], "--json"]
    result = json.loads(cli(*command)[1])

    state = json.dumps({"task": question, "candidate_answer": "ok"}, ensure_ascii=False, indent=2)
    before, after = INTERN.template[1]["content"].split("## State\n")[0], "## Decision schema"
    user = f"{before}## State\n{state}\n{after}{INTERN.template[1]['content'].split(after)[1]}"
    tokens = chat(("system", INTERN.template[0]["content"]), ("user", user), opening='{\n    "verdict": "')
    states = forward("qwen35", tokens)[0]
    wanted = by_the_formula(np.concatenate([states[n][-1] for n in (1, 2, "final")]), *published(768, 3))
    logit = np.log(result["p_correct"] / (1 - result["p_correct"]))
    assert logit == pytest.approx(np.log(wanted / (1 - wanted)), abs=0.05)
    assert (result["answer"], bool(result["findings"])) == ("ok", wanted < 0.5)


def test_a_head_fitted_from_states_gates_the_same_prompt(toy, tmp_path):
    rows, prompt = answers(70), 'Q: {question}\nA: {answer} {{"ok": '
    with hive.Hive(toy) as h:
        x = h.states([prompt.format(question=row["prompt"], answer=row["answer"]) for row in rows], [2])
        asked = h.states([prompt.format(question="Well?", answer="ok")], [2])
    fit(x, [row["correct"] for row in rows], tmp_path / "h", layers=[2], model=toy, prompt=prompt)
    with hive.Hive(
        write_parrot(tmp_path / "p.gguf", b"ok"), gate=tmp_path / "h", judge=toy, shadow=True
    ) as h:
        assert h.ask("Well?").p_correct == pytest.approx(load(tmp_path / "h").predict(asked)[0], abs=1e-3)


def test_a_fingerprint_survives_renaming_and_stray_rounding_but_not_tuning_or_another_template(toy, tmp_path):
    def changed(*endings):
        weights = {
            name: w * 1.001 if name.endswith(endings) else w for name, w in weights_of("llama").items()
        }
        return fetch(write_toy(tmp_path / f"{len(endings)}.gguf", weights=weights)).fingerprint()

    ours = fetch(toy).fingerprint()
    assert ours.matches(fetch(shutil.copy(toy, tmp_path / "renamed.gguf")).fingerprint())
    assert ours.matches(changed("blk.2.ffn_up.weight"))
    assert not ours.matches(changed("attn_q.weight", "attn_v.weight"))  # as a merged LoRA does
    assert not ours.matches(fetch(toy).fingerprint("chatml"))
    assert not ours.matches(fetch(toy).fingerprint(thinking=True))


def test_a_real_model_is_labelled_by_key_and_judges_itself_on_its_live_cache(collect, smol, batches):
    folder = collect(EXAMPLES / "word-problems.jsonl", "--limit", 3, "--max-tokens", 96, model=smol[0])
    examples, tasks = read_collections([folder]), (EXAMPLES / "word-problems.jsonl").read_text().splitlines()
    keys = {task["prompt"]: task["checker"]["expect"] for task in map(json.loads, tasks)}
    finished = examples.where(examples["finished"])
    assert len(examples) == 3 and finished.features["judge@21"].shape == (len(finished), 576)
    for item in finished.items:
        found = hive.check(item["text"], kind="number").value
        assert item["right"] == (found == float(keys[item["task"]["prompt"][0]["content"]]))
    suffixes = [
        chunk for batch in batches for chunk in batch if chunk.position > 60 and len(chunk.tokens) > 9
    ]
    assert suffixes and np.median([len(chunk.tokens) for chunk in suffixes]) < 30


def test_bare_code_is_collected_as_it_is_served_and_read_alike_by_its_judge(collect, cli, smol, tmp_path):
    rows = [
        {"prompt": "Write add(a, b), which adds.", "tests": "assert add(2, 2) == 4", "hidden_tests": hidden}
        for hidden in ("assert add(1, 2) == 3", "assert add(1, 2) == 5", None)
    ]
    rows.append(rows[0] | {"tests": "assert add(2, 2) == 'never'"})
    (config := tmp_path / "low.toml").write_text('effort = "low"\nmax_tokens = 40')
    folder = collect(rows, "--bare", "--config", config, "--layers", 9, model=smol[0])
    examples = read_collections([folder])
    assert sorted(examples["right"]) == [False, True] and examples.binding.kinds == BARE_CODE
    weights = np.random.default_rng(0).normal(size=576) / 576
    head = Head(("mean@9",), weights, 0.0, 0.1, "ON", examples.binding)
    with hive.Hive(smol[0], gate=save(tmp_path / "h", head)) as h:
        result = h.ask(rows[0]["prompt"], tests=rows[0]["tests"])
    assert result.attempts[0].text == examples.items[0]["text"]
    assert result.p_correct == pytest.approx(head.predict(examples.matrix(head.features))[0], abs=0.02)
    at_length = (
        "heads",
        "collect",
        tmp_path / "states.jsonl",
        "--config",
        config,
        "--layers",
        9,
        "--out",
        folder,
    )
    assert "the words that ask for its answers" in cli(*at_length)[2]
    assert "can only score" in cli("heads", "fit", folder, "--precision", 0.9, "--out", tmp_path / "p")[2]
    assert (
        "only one is of bare"
        in cli(
            "heads", "fit", folder, collect(answers(1), name="long", model=smol[0]), "--out", tmp_path / "p"
        )[2]
    )


@pytest.mark.parametrize("name", registry.shipped())
def test_every_shipped_head_verifies_and_fits_todays_prompts(name):
    assert verify(name)["ok"]
    kinds = load(name).binding.kinds
    assert kinds == NUMBERS

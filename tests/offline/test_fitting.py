"""Fitting, certifying, verifying and importing heads, on arrays."""

import json
import pickle
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file, save_file
from sklearn.metrics import roc_auc_score

import hive
from heads import by_the_formula, published, write_npz_head
from hive.offline.heads import figures, fit, load, verify
from hive.offline.heads.examples import Examples, question_key
from hive.offline.heads.promise import Promise
from hive.offline.ranking import auc


def states(n, signal=2.5, seed=0):
    """Only the second of three layers knows the answer. Its scale is a residual stream's."""
    random = np.random.default_rng(seed)
    right, x = random.random(n) < 0.5, random.standard_normal((n, 3, 12))
    x[:, 1, 0] += signal * right
    return (x * 30 + 2000).astype(np.float32), right


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    return folder, fit(*states(900), folder, layers=[4, 8, "final"], questions=range(900))


@pytest.fixture
def head(fitted, tmp_path):
    return shutil.copytree(fitted[0], tmp_path / "head")


def test_a_fit_finds_the_layer_and_holds_on_fresh_answers(fitted):
    folder, report = fitted
    assert (report["features"], report["outcome"]) == (["judge@8"], "ON")
    assert report["test"]["auc"]["low"] < report["auc"] < report["test"]["auc"]["high"]
    assert abs(report["shuffled_auc"] - 0.5) < 0.1
    assert report["readout_error"] < 1e-5
    x, right = states(20_000, seed=1)
    p = load(folder).predict(x)
    assert np.array_equal(p, load(folder).predict(x[:, 1]))
    assert (p[right] < report["threshold"]).mean() <= 0.05
    assert auc(right, p) > auc(right, x[:, 1, 0]) - 0.02  # nearly the best there is
    assert figures.calibration_error(right, p) < 0.05
    assert (folder / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert "at most 5% of right answers" in (folder / "CARD.md").read_text()


def test_the_test_split_has_no_say_in_the_weights_or_the_threshold(fitted, tmp_path):
    x, right = states(900)
    in_test = np.array([int(question_key(n), 16) / 2**64 >= 0.7 for n in range(900)])
    report = fit(x, right ^ in_test, tmp_path, layers=[4, 8, "final"], questions=range(900))
    assert np.array_equal(load(tmp_path).weights, load(fitted[0]).weights)
    assert report["threshold"] == fitted[1]["threshold"]
    assert report["auc"] == pytest.approx(1 - fitted[1]["auc"])
    assert report["outcome"] == "OFF" and "over its budget" in report["reason"]


def test_answers_to_one_question_stay_together_and_count_once(tmp_path):
    x, right = states(150)
    questions = [spelling.format(n) for n in range(150) for spelling in ("q {}", "Q  {}", " q {}\n")]
    once = fit(x, right, tmp_path / "once", questions=questions[::3])
    thrice = fit(x.repeat(3, 0), right.repeat(3), tmp_path / "thrice", questions=questions)
    assert thrice["splits"] == {name: 3 * n for name, n in once["splits"].items()}
    assert (thrice["outcome"], thrice["certified_on"]) == ("NEEDS MORE", once["certified_on"])
    assert 150 < once["needs"] < 400
    assert f"Needs {once['needs']} more examples" in (tmp_path / "once/CARD.md").read_text()


def test_more_examples_move_no_question_to_another_split():
    def split(n):
        items = [{"question": question_key(number)} for number in range(n)]
        return [set(part["question"]) for part in Promise().parts(Examples(items, {}, None, []))]

    assert all(few < many for few, many in zip(split(100), split(300), strict=True))


def test_repeated_rows_cannot_certify_noise(tmp_path):
    x, right = states(100, signal=0)
    assert fit(x.repeat(6, 0), right.repeat(6), tmp_path)["test"]["auc"]["low"] < 0.5


def test_an_edited_report_fails(head):
    report = json.loads((head / "report.json").read_text())
    report["test"]["false_flags"]["count"] += 1
    (head / "report.json").write_text(json.dumps(report | {"outcome": "OFF"}))
    assert [problem.split(" is ")[0] for problem in verify(head)["problems"]] == [
        "the outcome",
        "the number of false flags",
    ]


def test_states_that_say_nothing_give_a_head_that_is_off(tmp_path):
    report = fit(*states(900, signal=0), tmp_path)
    assert report["outcome"] == "OFF" and abs(report["auc"] - 0.5) < 0.1


@pytest.mark.parametrize(("n", "budget"), [(59, 0.05), (124, 0.05), (400, 0.05), (149, 0.02)])
def test_the_threshold_breaks_its_budget_in_about_one_calibration_of_twenty_at_most(n, budget):
    # On uniform scores, a threshold is its own false-flag rate.
    draws = np.random.default_rng(0).random((2000, n))
    broken = np.mean([Promise(budget).flags.most_flagging(scores) > budget for scores in draws])
    assert 0.02 < broken < 0.065


def test_five_percent_needs_59_right_answers():
    assert Promise().flags.fewest == 59
    assert Promise().flags.most_flagging(np.arange(58)) is None


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5)), max_size=30))
def test_the_auc_is_scikit_learns_with_ties(pairs):
    right, scores = (np.array(column) for column in zip((True, 1), (False, 2), *pairs, strict=True))
    assert auc(right, scores) == pytest.approx(roc_auc_score(right, scores))


def test_a_budget_cannot_change_once_stated_and_other_files_are_not_overwritten(head, tmp_path):
    with pytest.raises(hive.HiveError, match=r"registered with budget 0\.05"):
        fit(*states(900), head, budget=0.2)
    with pytest.raises(hive.HiveError, match="holds other files"):
        fit(*states(900), tmp_path)
    assert verify(head)["ok"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"budget": 5}, "write 0.05 for 5%"),
        ({"split": (1, 1)}, "three shares"),
        ({"correct": [2] * 60}, "true or false"),
        ({"correct": [True] * 60}, "wrong ones to 0"),
        ({"correct": [False] * 60}, r"Needs \d+ more examples"),
        ({"states": np.full((60, 4), np.nan)}, "finite"),
        ({"states": "text"}, "arrays of numbers"),
        ({"layers": [1]}, "3 layers"),
        ({"questions": ["a"]}, "number of questions"),
        ({"model": "m.gguf"}, "all three"),
        ({"model": "m.gguf", "layers": np.arange(3), "prompt": "{q} {answer}"}, "no other field"),
        ({"model": "m.gguf", "layers": np.arange(3), "prompt": "{answer!r}"}, "no other field"),
    ],
)
def test_bad_arrays_are_refused_with_nothing_written(tmp_path, change, message):
    with pytest.raises(hive.HiveError, match=message):
        fit(**dict(zip(["states", "correct"], states(60), strict=True)) | change, out=tmp_path / "head")
    assert not (tmp_path / "head").exists()


def test_verify_recomputes_the_auc_and_gates_on_it(fitted, cli):
    folder, report = fitted
    code, out, _ = cli("heads", "verify", folder, "--json", "--min-auc", 0.85)
    found = json.loads(out)
    assert (code, found["n"]) == (0, report["splits"]["test"])
    assert found["auc"] == found["stored_auc"] == report["auc"]
    code, _, said = cli("heads", "verify", folder, "--min-auc", 0.999)
    assert code == 1 and "below the 0.999" in said


def test_a_report_that_flatters_the_calibration_fails(head):
    report = json.loads((head / "report.json").read_text())
    report["test"]["calibration_error"] = 0.001
    (head / "report.json").write_text(json.dumps(report))
    [problem] = verify(head)["problems"]
    assert "calibration error" in problem


def test_shuffled_labels_give_about_a_half_and_fail(head):
    frozen = load_file(head / "test.safetensors")
    frozen["labels"] = np.random.default_rng(0).permutation(frozen["labels"])
    save_file(frozen, head / "test.safetensors")
    found = verify(head)
    assert abs(found["auc"] - 0.5) < 0.1 and "the report says" in found["problems"][-1]


@pytest.mark.parametrize(
    ("tamper", "problem"),
    [
        (lambda head: replace(head, weights=head.weights[::-1].copy()).to_bytes(), "the report says"),
        (lambda head: replace(head, bias=head.bias + 0.1).to_bytes(), "probabilities differ"),
        (lambda head: replace(head, threshold=0.9).to_bytes(), "not the file"),
        (lambda head: head.to_bytes()[:-9], "damaged"),
        (lambda head: pickle.dumps(head), "is not a judge"),
    ],
)
def test_a_tampered_head_fails(head, cli, tamper, problem):
    (head / "head.safetensors").write_bytes(tamper(load(head)))
    code, _, said = cli("heads", "verify", head)
    assert code == 1 and problem in said


def write_json_head(path, width, **changes):
    weights = dict(zip(["w", "mu", "sd", "b", "platt"], published(width), strict=True))
    stored = {
        "weights": weights,
        "readout": {"dim": width, "layer": "final"},
        "prompt": "system: Judge.\nuser: Q: {task}\nA: {candidate}\nRight?\nassistant (generation prompt)",
        "test": {"n": 9, "auc": 0.9, "threshold": 0.4},
    }
    path.write_text(json.dumps(stored | changes, default=np.ndarray.tolist))
    return path


@pytest.mark.parametrize(("variant", "seed", "columns"), [("L0.75", 1, [1]), ("CONCAT", 3, [0, 1, 2])])
def test_an_imported_npz_head_gives_the_published_probabilities(cli, tmp_path, variant, seed, columns):
    x = np.random.default_rng(0).standard_normal((40, 3, 6)).astype(np.float32)
    labels, splits = np.arange(40) % 2, np.array(["train"] * 10 + ["test"] * 30)
    layers = dict(zip(["L0.5", "L0.75", "L1"], x.swapaxes(0, 1), strict=True))
    np.savez(tmp_path / "states.npz", item_ids=np.arange(40), labels=labels, splits=splits, **layers)
    source, out = write_npz_head(tmp_path / "head.npz", 6), tmp_path / "out"
    options = ["--variant", variant, "--states", tmp_path / "states.npz"]
    assert cli("heads", "import", source, "--out", out, *options)[0] == 0
    wanted = by_the_formula(x[:, columns].reshape(40, -1), *published(6 * len(columns), seed))
    assert np.abs(load(out).predict(x[:, columns]) - wanted).max() < 1e-9
    assert load(out).features == tuple(["judge@11", "judge@17", "judge@final"][n] for n in columns)
    found = verify(out)
    assert found["ok"] and (found["n"], found["auc"]) == pytest.approx(
        (30, roc_auc_score(labels[10:], wanted[10:]))
    )


def test_an_imported_json_head_keeps_its_prompt_and_cannot_be_verified_without_states(cli, tmp_path, toy):
    assert (
        cli("heads", "import", write_json_head(tmp_path / "h.json", 256), "--out", tmp_path / "o", "-m", toy)[
            0
        ]
        == 0
    )
    head, x = load(tmp_path / "o"), np.random.default_rng(0).standard_normal((5, 256)).astype(np.float32)
    assert np.abs(head.predict(x) - by_the_formula(x, *published(256))).max() < 1e-9
    request = head.binding.prompt.request([], "is {answer} so?", "\\1 {question}", ())
    assert [(message["role"], message["content"]) for message in request.prompt] == [
        ("system", "Judge."),
        ("user", "Q: is {answer} so?\nA: \\1 {question}\nRight?"),
    ]
    assert (head.threshold, head.outcome) == (0.4, "UNCERTIFIED")
    assert "no frozen test states" in verify(tmp_path / "o")["problems"][0]


def pickled(path):
    np.savez(path, **{f"ridge_L0.75_{name}": np.array([{}]) for name in ("w", "mu", "sd", "bias", "platt")})


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("h.json", lambda path: path.write_text("{}"), "it has no 'weights'"),
        ("h.json", lambda path: path.write_text("[" * 10**5), "cannot be imported"),
        ("h.json", lambda path: write_json_head(path, 8), "8 weights, and .* gives it 256"),
        ("h.json", lambda path: write_json_head(path, 256, prompt="Well?"), "no {candidate}"),
        ("h.npz", lambda path: path.write_text("text"), "not an NPZ"),
        ("h.npz", lambda path: np.savez(path, labels=[1]), "no ridge_L0.75_w. It holds: labels"),
        ("h.npz", pickled, "plain arrays"),
    ],
)
def test_what_cannot_be_imported_is_refused_with_the_cause(cli, tmp_path, toy, name, write, message):
    write(tmp_path / name)
    code, _, said = cli("heads", "import", tmp_path / name, "--out", tmp_path / "out", "-m", toy)
    assert code == 2 and re.search(message, said) and not (tmp_path / "out").exists()


def test_a_precision_holds_on_fresh_answers_or_asks_for_more(tmp_path, monkeypatch):
    monkeypatch.setattr("hive.offline.heads.fitting.SHUFFLES", 1)
    report = fit(*states(1500, signal=3.5), tmp_path / "many", precision=0.95)
    (x, right), head = states(20_000, signal=3.5, seed=1), load(tmp_path / "many")
    served = head.predict(x) >= head.threshold
    assert (report["outcome"], head.precision) == ("ON", 0.95) and verify(tmp_path / "many")["ok"]
    assert right[served].mean() >= 0.95 and served.mean() > 0.35
    assert "At least 95% of what it serves" in (tmp_path / "many/CARD.md").read_text()
    few = fit(*states(150), tmp_path / "few", precision=0.95)
    assert few["outcome"] == "NEEDS MORE" and few["needs"] > 200
    with pytest.raises(hive.HiveError, match="registered with precision"):
        fit(*states(150), tmp_path / "few")

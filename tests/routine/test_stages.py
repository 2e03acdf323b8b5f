"""Labels climb from n-grams to the encoder and to a head on a prefill."""

import random
import re
import unicodedata
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from routines import TOPICS, Words, folder_text, label_of, learnt_with_words, tickets, write_table
from sklearn.svm import LinearSVC

import hive
from hive.core.errors import TooLong
from hive.core.records import Draft, Usage
from hive.offline import learn
from hive.offline.heads import verify
from hive.offline.routines import margins, ridge
from hive.routine import ngrams
from hive.routine.classifier import Head, prefill
from hive.routine.file import read_routine

pytestmark = [pytest.mark.usefixtures("words"), pytest.mark.filterwarnings("ignore:.*drifted")]
ALPHABET = "aAb 12.,\n\té東京ßпр\u0301\U0001f600\ud800\0"


def answers(folder, texts, **settings):
    with hive.Hive(routine=folder, **settings) as h:
        return list(h.map(texts))


def texts_of(rows):
    return [row["text"] for row in rows]


def accuracy(results, rows):
    return np.mean([result.guess == row["label"] for result, row in zip(results, rows, strict=True)])


def plain_ngrams(text):
    plain = f" {' '.join(unicodedata.normalize('NFKC', text).casefold().split())} "
    words, letters = re.findall(r"[0-9a-zA-Z\x80-\U0010ffff]+", plain), re.sub("[0-9]", "0", plain)
    runs = [letters[at : at + n] for n in range(1, 5) for at in range(len(letters) - n + 1)]
    return Counter([*zip(words), *pairwise(words), *runs])


def hashed(texts):
    [(hashes, times, edges)] = ngrams.counted(texts, 1)
    return [dict(np.c_[hashes, times][start:end].tolist()) for start, end in pairwise(edges[::2])]


@pytest.mark.parametrize("seed", range(20))
def test_hashes_count_what_plain_ngrams_do_whatever_the_batch(seed):
    draw = random.Random(seed)
    texts = ["".join(draw.choices(ALPHABET, k=draw.choice([0, 1, 3, 25]))) for _ in range(4)]
    found, plain = hashed(texts), list(map(plain_ngrams, texts))
    assert found == [hashed([text])[0] for text in texts]
    assert [sorted(own.values()) for own in found] == [sorted(own.values()) for own in plain]
    assert len(found[0].keys() & found[1].keys()) == len(plain[0].keys() & plain[1].keys())


def test_hashes_are_those_that_stored_routines_have():
    assert sorted(hashed(["Né 1"])[0])[:4] == [647136, 763643, 837684, 1220691]


def test_left_out_and_hidden_scores_are_near_those_of_an_svm_without_those_rows(monkeypatch):
    monkeypatch.setattr(margins, "SPREAD", 1e-6)
    rows, groups = tickets(90, vague=0.2), np.r_[np.arange(60), 60 + np.arange(30) // 3]
    keys = np.array([list(TOPICS).index(row["label"]) for row in rows])
    fit = margins.fit_ngrams(texts_of(rows), [], (1,), ridge.Problem(np.eye(3)[keys], groups, 0, keys))
    x = fit.ngrams.vocabulary.see(texts_of(rows), own=True).features[:, 1:].toarray()

    def without(is_out):
        svm = LinearSVC(C=1 / (2 * margins.RIDGE)).fit(x[~is_out], keys[~is_out] == 0)
        return (svm.decision_function(x[is_out]) + 1) / 2

    for group in (*range(0, 60, 6), 60, 65):
        assert fit.scores.left_out[groups == group, 0] == pytest.approx(without(groups == group), abs=0.03)
    assert fit.scores.hidden[keys == 1, 0] == pytest.approx(without(keys == 1), abs=0.1)


def test_examples_beyond_the_first_part_still_train(monkeypatch):
    rows = tickets(300, vague=0.1)
    y = np.array([[row["label"] == topic for topic in TOPICS] for row in rows])

    def fitted(n):
        return margins.fit_ngrams(texts_of(rows[:n]), [], (1,), ridge.Problem(y[:n], np.arange(n))).ngrams

    monkeypatch.setattr(ridge, "MOST_ROWS", 20)
    few, many = (one.scores(one.vocabulary.see(texts_of(rows[200:]))) for one in (fitted(20), fitted(200)))
    assert ((many - y[200:]) ** 2).mean() < 0.9 * ((few - y[200:]) ** 2).mean()


@pytest.fixture(scope="module")
def learnt(tmp_path_factory):
    return learnt_with_words(tmp_path_factory, tickets(900, vague=0.2), 0.9)


def test_ngrams_answer_the_plain_texts_and_only_the_others_are_embedded(learnt):
    (folder, report), rows, before = learnt, tickets(300, 1, 0.2), Words.embedded
    found = answers(folder, texts_of(rows))
    alone = [result for result in found if result.attempts[0].model == "n-grams"]
    assert len(alone) > 100 and Words.embedded - before < 300 - 0.9 * len(alone)
    assert all(result.ok for result in alone)
    assert np.mean([result.value == rows[result.id]["label"] for result in alone]) > 0.95
    first, second = (stage["served"]["count"] for stage in report["stages"]["each"])
    assert first + second == report["test"]["served"]["count"] and first == pytest.approx(len(alone), abs=40)
    assert "words can be guessed" in (folder / "CARD.md").read_text() and "courier" not in folder_text(folder)


def test_the_encoder_looks_at_every_text_only_while_strangers_are_common(learnt):
    def embedded(h, texts):
        before = Words.embedded
        list(h.map(texts))
        return Words.embedded - before

    with hive.Hive(routine=learnt[0]) as h:
        embedded(h, [f"zebra quartz {'x' * n}" for n in range(30)])
        during, _, after = (
            embedded(h, texts_of(tickets(n, seed))) for n, seed in ((50, 3), (50, 4), (50, 5))
        )
    assert during >= 50 and after < 25


def test_an_answer_does_not_depend_on_its_batch(learnt):
    texts = texts_of(tickets(150, 2, 0.3))
    with hive.Hive(routine=learnt[0]) as h:
        alone = list(map(h.ask, texts))
    together = answers(learnt[0], texts)
    assert [(r.value, r.attempts[0].model) for r in alone] == [
        (r.value, r.attempts[0].model) for r in together
    ]
    assert [r.confidence for r in alone] == pytest.approx([r.confidence for r in together], abs=1e-4)


def test_a_text_past_the_limit_is_refused_and_the_others_are_answered(learnt):
    text = tickets(1)[0]["text"]
    *huge, usual = answers(learnt[0], ["parcel " * 150_000, "\ufdfa" * 60_000, text])
    assert all("1,000,000 at most" in result.error for result in huge) and usual.ok


def test_ngrams_read_a_language_that_has_no_spaces_and_that_the_encoder_lacks(tmp_path):
    def rows(n, seed):
        draw, signs = random.Random(seed), {"支払": "請求書 領収 料金", "配送": "荷物 宅配便 到着"}
        return [
            {
                "text": "".join(
                    draw.sample([*"のはをがですます今日", draw.choice(signs[label].split())], 11)
                ),
                "label": label,
            }
            for label in draw.choices(list(signs), k=n)
        ]

    learn(rows(200, 0), tmp_path)
    assert accuracy(answers(tmp_path, texts_of(fresh := rows(100, 1))), fresh) > 0.95


def long_rows(n, seed, padding):
    draw = random.Random(seed)
    filler = [" ".join(draw.choices(["so", "and", "then", "we"], k=padding)) for _ in range(n)]
    return [row | {"text": f"{own} {row['text']}"} for row, own in zip(tickets(n, seed), filler, strict=True)]


def test_what_lies_past_the_encoders_reach_still_counts_and_the_cut_is_reported(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("hive.offline.routines.reaching.STEPS", ((64, 1), (128, 1)))
    said = cli("learn", write_table(tmp_path / "a.csv", long_rows(150, 0, 200)), "--out", tmp_path / "r")[1]
    assert "The encoder reads 64 tokens" in said and "100% of the examples have more" in said
    assert accuracy(answers(tmp_path / "r", texts_of(fresh := long_rows(40, 1, 200))), fresh) > 0.9


def test_the_encoder_reads_further_windows_where_they_pay(tmp_path, monkeypatch):
    monkeypatch.setattr(margins, "MOST_NGRAMS", 5)  # too few to tell anything
    report = learn(long_rows(150, 0, 300), tmp_path)
    assert report["reach"] == {"tokens": 512, "cut": 0} and read_routine(tmp_path).memory.reach.windows == 4


def test_a_head_reads_each_column_and_says_when_it_cuts_one():
    head = Head("Why?", (1,), np.empty(0), np.empty(0), 0)
    assert prefill(head, "long\n\nshort", 2).prompt[1]["content"] == "long\n\nshort"
    with pytest.warns(match="2,000 characters"):
        read = prefill(head, f"{'a' * 5000}\n\ntitle", 2).prompt[1]["content"]
    assert read == f"{'a' * 1995}\n\ntitle"


def test_a_word_counts_by_the_column_that_it_is_in(tmp_path):
    def rows(n, seed):
        draw = random.Random(seed)
        pairs = (draw.sample(["north", "south", "east", "west"], 2) for _ in range(n))
        return [{"from": f"{a} {k}", "to": b, "label": a} for k, (a, b) in enumerate(pairs)]

    learn(rows(200, 0), tmp_path, input=["from", "to"])
    assert accuracy(answers(tmp_path, fresh := rows(60, 1)), fresh) == 1


def knows(request):
    """States that tell the label, as a model that understands the text would have."""
    number = int(re.search(r"ticket (\d+)", request.prompt[-1]["content"])[1])
    states = np.random.default_rng(number).normal(0, 0.2, (1, len(request.layers), 8))
    states[..., list(TOPICS).index(label_of(number))] += 1
    return Draft("", usage=Usage(20, 10, 0, 0.5), states=states.astype(np.float32))


def guesses(request):
    draw = np.random.default_rng(len(request.prompt[-1]["content"]))
    return Draft("", states=draw.normal(size=(1, len(request.layers), 8)).astype(np.float32))


def test_a_head_takes_only_what_the_cheap_stages_doubt_under_one_certificate(script, tmp_path):
    [model] = script(knows)
    report = learn(tickets(900, vague=0.4), tmp_path, 0.9, model="m", instruction="Whose job is it?")
    assert (report["confidence"], verify(tmp_path)["ok"]) == (0.95, True)
    assert report["head"]["read"] <= 400 and len(model.requests) < 650
    assert {request.prompt[0]["content"] for request in model.requests} == {
        "Whose job is it?\nAnswer with one of: account, billing, delivery"
    }
    assert max(model.requests[0].layers) < 3 and not model.requests[0].max_tokens
    model.requests.clear()
    found = answers(tmp_path, texts_of(rows := tickets(200, 1, 0.4)), model="m")
    by_head = [result for result in found if result.attempts[0].model == "tier0"]
    assert 60 < len(by_head) == len(model.requests) < 150 and accuracy(found, rows) > 0.93
    assert {r.verdict for r in by_head if r.ok} == {"accepted"} and sum(r.ok for r in found) > 180
    assert report["stages"]["each"][2]["served"]["rate"] == pytest.approx(len(by_head) / 200, abs=0.15)
    model.submit = lambda request: (_ for _ in ()).throw(TooLong("too long"))
    refused = answers(tmp_path, texts_of(rows), model="m")
    assert [r.id for r in refused if r.error] == [r.id for r in by_head]


def test_texts_that_the_model_refuses_are_not_certified_and_are_read_again_in_a_larger_context(
    script, tmp_path
):
    def picky(request):
        if request.prompt[-1]["content"][-1] in refused:
            raise TooLong("too long")
        return knows(request)

    refused, rows = "0123456", tickets(600, vague=0.6)
    script(picky)
    with pytest.raises(hive.HiveError, match="Raise `context`"):
        learn(rows, tmp_path, 0.9, model="m")
    refused = "012"
    served = learn(rows, tmp_path, 0.9, model="m", context=9000)["test"]["served"]["rate"]
    found = answers(tmp_path, texts_of(tickets(200, 1, 0.6)), model="m")
    assert np.mean([result.ok for result in found]) == pytest.approx(served, abs=0.1) and served < 0.88


def test_the_order_in_which_a_head_finishes_is_no_drift(script, tmp_path):
    def rows(n, seed):
        """Only billing is plain, so its texts are the first to be answered."""
        pairs = zip(tickets(n, seed), tickets(n, seed, vague=1), strict=True)
        return [plain if plain["label"] == "billing" else vague for plain, vague in pairs]

    script(knows)
    learn(rows(450, 0), tmp_path, model="m")
    assert not any(result.drift for result in answers(tmp_path, texts_of(rows(300, 1)), model="m"))


def test_a_head_that_does_not_help_is_dropped_after_few_examples(script, cli, tmp_path):
    [model] = script(guesses)
    file = write_table(tmp_path / "a.csv", tickets(900, vague=0.6))
    assert "did not help" in cli("learn", file, "-m", "m", "--precision", 0.9, "--out", tmp_path / "r")[1]
    assert len(model.requests) == 200 and not read_routine(tmp_path / "r").reads_model


def test_a_tier_above_a_head_gets_what_the_head_leaves(script, tmp_path):
    def half_knows(request):
        return (knows if request.prompt[-1]["content"][-1] in "02468" else guesses)(request)

    def oracle(request):
        return label_of(int(re.findall(r"ticket (\d+)", request.prompt[-1]["content"])[-1]))

    script(half_knows, oracle)
    learn(tickets(600, vague=0.6), tmp_path, 0.9, model="m", escalate_to="upper")
    found = answers(tmp_path, texts_of(rows := tickets(100, 1, 0.6)), model="m", escalate_to="upper")
    assert {r.attempts[-1].model for r in found if r.ok} >= {"tier0", "tier1"} and accuracy(
        found, rows
    ) > 0.85


def test_a_head_is_suggested_only_where_the_cheap_stages_serve_little(learnt, cli, tmp_path):
    file = write_table(tmp_path / "a.csv", tickets(450, vague=0.6))
    assert "--instruction" in cli("learn", file, "--precision", 0.9, "--out", tmp_path / "r")[1]
    assert "--instruction" not in (learnt[0] / "CARD.md").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"instruction": "Why?"}, "Name its model with -m"),
        ({"model": "m", "instruction": "?" * 5000}, "4,000 characters"),
        ({"model": "http://127.0.0.1:1/v1"}, "--escalate-to"),
    ],
)
def test_a_head_needs_a_local_model_and_a_short_instruction(tmp_path, options, message):
    with pytest.raises(hive.HiveError, match=message):
        learn(tickets(20), tmp_path, **options)


def test_a_real_model_reads_the_instruction_once(smol, tmp_path, monkeypatch):
    monkeypatch.setattr("hive.offline.routines.prefilling.GAIN", -1)  # keep it, however little it helps
    learn(tickets(24, vague=0.5), tmp_path, model=smol[0], instruction="Which team should take this ticket?")
    with hive.Hive(routine=tmp_path) as h:
        found = [h.ask(row["text"]) for row in tickets(8, 1, 1)]
    *_, last = (result.usage for result in found if result.usage.prompt_tokens)
    assert last.cached_tokens > last.prompt_tokens / 2 and not last.completion_tokens

import json
import random

import pytest
from pydantic import TypeAdapter

from hive.offline.routines import examples, keys
from hive.proxy import values
from hive.proxy.values import Style, agreeing_paths, agrees, is_learnable, style_of, value_of


def nested(depth):
    return '{"a":' * depth + "1" + "}" * depth


@pytest.mark.parametrize(
    ("said", "value"),
    [
        (" spam\n", "spam"),
        ("3", "3"),
        ("[spam]", "[spam]"),
        ("迷惑メール", "迷惑メール"),
        ('["joy", 2]', ["joy", 2]),
        ("[]", []),
        ("{}", {}),
        ('```json\n{"a": {"b": [true]}}\n```\n', {"a": {"b": [True]}}),
        (nested(8), json.loads(nested(8))),
    ],
)
def test_labels_lists_and_objects_are_values(said, value):
    assert agrees(value_of(said), value)


@pytest.mark.parametrize(
    "said",
    [
        *(None, "", " \n", "one\ntwo", "word " * 50, '{"a": "cut o', '["cut o', "```python\nx = 1\n```"),
        *('{"a": NaN}', "[1e999]", "\ud800", r'{"a": "\ud800"}', r'{"\ud800": 1}'),
        *('[{"a": 1}]', '{"a": [{"b": 1}]}', '{"a": [[1]]}', nested(9), nested(3000)),
        *(json.dumps(dict.fromkeys(map(str, range(101)))), json.dumps([0] * 501)),
    ],
    ids=lambda said: ascii(said)[:20],
)
def test_nothing_else_is_a_value(said):
    assert value_of(said) is None


def test_the_limits_are_the_learners():
    assert (values.MOST_FIELDS, values.MOST_DEPTH) == (keys.MOST_FIELDS, keys.MOST_DEPTH)
    assert values.MOST_ITEMS == examples.MOST_ITEMS


def test_agreement_is_strict_equality_of_json():
    assert agrees({"a": [1], "b": None}, {"b": None, "a": [1.0]})
    for a, b in [(True, 1), ([0], [False]), ("1", 1), ({"a": None}, {}), ([1, 2], [2, 1]), ([1], [1, 1])]:
        assert not agrees(a, b) and not agrees(b, a)


def test_each_field_agrees_or_not():
    ours, theirs = {"a": {"b": 1}, "c": [1, 2], "d": None}, {"a": {"b": 1}, "c": [1], "e": 2}
    assert agreeing_paths(ours, theirs) == {"$.a.b": True, "$.c": False, "$.d": False, "$.e": False}
    assert agreeing_paths({"a": 1}, None) == {"$.a": False}
    assert agreeing_paths("spam", "spam") == {"$": True}
    assert agreeing_paths("spam", {"a": 1}) == {"$": False}


@pytest.mark.parametrize("seed", range(20))
def test_values_are_written_as_the_upstream_writes_them(seed):
    r = random.Random(seed)
    names, blank = r.sample(["név", "b", "c: d", "tags"], 4), r.choice(["left out", None, ""])
    layout = r.choice([{}, {"separators": (",", ":")}, {"indent": 2}, {"indent": "\t"}, {"indent": 0}])
    layout |= {"ensure_ascii": r.random() < 0.5}
    around = r.choice(["%s", "```json\n%s\n```", " %s\n"])

    def value():
        plain = [None, "Zoë", 'a, "b": [c', 0, False, 2.5]
        inner = {"x": r.choice(plain), "y": 1}
        return {name: r.choice([[], ["é", 2]] if name == "tags" else plain) for name in names} | {"in": inner}

    def spelt(one):
        kept = {name: m for name, m in one.items() if blank != "left out" or m not in (None, [])}
        return {name: spelt(m) if name == "in" else blank if m is None else m for name, m in kept.items()}

    def said(one):
        return around % json.dumps(spelt(one), **layout)

    adapter = TypeAdapter(Style)
    style = adapter.validate_json(adapter.dump_json(style_of([said(value()) for _ in range(40)])))
    for one in (value() for _ in range(5)):
        assert style.written(dict(sorted(one.items()))) == said(one)


@pytest.mark.parametrize(
    ("saids", "value"),
    [
        ([" ham\n", " spam\n", "Sorry.\nI cannot."], "ham"),
        (['{"a": null}', '{"a": {"b": 1}}'], {"a": {"b": None}}),
        (['{"a": {"b": ""}}', '{"a": {"b": "x"}}'], {"a": {"b": None}}),
        (["{}", '{"a": 1}'], {"a": None, "unseen": None}),
        (['{"a": 1, "b": 2}', '{"b": 1}', '{"a": 1}'], {"b": 2, "a": 1}),
        (['{\n  "a": ["x", "y"],\n  "b": []\n}'], {"a": ["x", "y"], "b": []}),
        (['["a","b"]', "[]"], ["a", "b"]),
    ],
)
def test_the_first_answer_is_written_again(saids, value):
    assert style_of(saids).written(value) == saids[0]


def test_with_no_answers_a_value_is_plain_json():
    assert style_of([]).written({"a": None}) == '{"a": null}'


def word(r):
    return "".join(r.choices("abcdefghijklmnop", k=7))


def pairs_of(answer, count=100):
    r = random.Random(0)
    texts = [[word(r) for _ in range(12)] for _ in range(count)]
    return [(" ".join(words), answer(r, words)) for words in texts]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (lambda r, words: r.choice(["ham"] * 9 + ["spam", None]), True),
        (lambda r, words: r.sample("abcde", r.randrange(3)), True),
        (lambda r, words: {"who": words[2].upper(), "urgent": r.random() < 0.5, "when": None}, True),
        (lambda r, words: {"names": words[: r.randrange(3)]}, True),
        (lambda r, words: dict.fromkeys(map(str, range(60))) | {str(r.randrange(60)): words[0]}, True),
        (lambda r, words: words[3], True),
        (lambda r, words: " ".join(words[:8]), False),
        (lambda r, words: {}, False),
        (lambda r, words: None, False),
        (lambda r, words: {"a": None}, False),
        (lambda r, words: " ".join(reversed(words)), False),
        (lambda r, words: " ".join(words).capitalize() + ".", False),
        (lambda r, words: {"label": "ham", "reason": f"It says {words[0]}."}, False),
        (lambda r, words: {words[0]: words[1]}, False),
        (lambda r, words: r.choice(["ham", {"a": 1}]), False),
    ],
)
def test_only_labels_and_spans_are_learnable(answer, expected):
    assert is_learnable(pairs_of(answer)) is expected


@pytest.mark.parametrize(("labels", "count"), [(77, 100), (150, 200), (500, 500)])
def test_many_labels_are_learnable_once_they_recur(labels, count):
    pairs = pairs_of(lambda r, _: f"label {r.randrange(labels)}", count)
    assert is_learnable(pairs) and not is_learnable(pairs[: count // 5])


def test_numbers_and_dates_are_spans_however_they_are_spelt():
    days = [(n, n % 28 + 1, 1990 + n) for n in range(1, 60)]
    texts = [f"Paid 1.{n:03},50 € on {day} März {year}" for n, day, year in days]
    answers = [{"total": 1000.5 + n, "date": f"{year}-03-{day:02}"} for n, day, year in days]
    assert is_learnable(list(zip(texts, answers, strict=True)))
    assert not is_learnable(list(zip(texts, answers[::-1], strict=True)))


def test_the_results_of_sums_are_not_labels():
    r = random.Random(0)
    sums = {(r.randrange(100, 200), r.randrange(100, 200)) for _ in range(200)}
    assert not is_learnable([(f"What is {a} and {b}?", str(a + b)) for a, b in sums])
    assert is_learnable([(f"How good is {a} for {b}?", str(a % 5)) for a, b in sums])
    assert not is_learnable([])

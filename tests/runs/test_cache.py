"""The cache of served answers."""

import random
import sqlite3
import warnings
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hive
from hive.runs.wording import gist

RIGHT, WRONG = "2 + 2 = 4\nFinal answer: 4", "2 + 2 = 5\nFinal answer: 5"
FILLS = """
import sys, hive
with hive.Hive(sys.argv[1], cache=sys.argv[2]) as h:
    assert all(h.ask(f"{sys.argv[3]} {n}").ok for n in range(20))
"""


@pytest.fixture
def cached(ask, tmp_path):
    def run(*scripts, settings=(), **options):
        return ask(*scripts, settings={"cache": tmp_path / "c.db", **dict(settings)}, **options)[0]

    return run


@pytest.fixture
def hits(cached):
    """Whether the second prompt is served the first one's answer."""

    def ask_both(first, second, kind="number", reply="Final answer: 4"):
        assert cached(lambda _: reply, prompt=first, kind=kind).ok
        assert cached([], prompt=first, kind=kind).cached
        return cached(lambda _: reply, prompt=second, kind=kind).cached

    return ask_both


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("What is 2+2?", "  what is 2 + 2 "),
        ("A shop has 3 eggs. How many?", "a shop has  3 eggs. how many\r\n"),
        ("Add 2 and 3 please!", "add 2 and 3 please."),
        ("What is 17*24?", "what is 17 * 24"),
        (
            "Ann buys 4 pens at $2. What does a pen cost Ann?",
            "Ann buys 4 pens at $ 2.  what does a pen cost Ann",
        ),
        (
            "If Tom has five figs and eats two, how many are left?",
            "if Tom has five figs and eats two,how many are left",
        ),
        ("What is 5!?", "What is 5!"),
        ("What's 3*-2?", "what's 3 * -2"),
        ("Calculate: $5+$3", "calculate: $5 + $3."),
        ("Compute (2+3)*50%*8", "compute (2 + 3) * 50% * 8"),
        ("He has 3.How many?", "he has 3. how many ?"),
        ("3+4？", "3 + 4"),
        ("Add (1,  2)", "Add ( 1, 2 )"),
    ],
)
def test_a_line_that_asks_for_a_number_may_be_typed_another_way(hits, one, other):
    assert hits(one, other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("What is 5!", "What is 5"),
        ("As a fraction: 0.333...", "As a fraction: 0.333"),
        ("Explain git add .", "Explain git add"),
        ("Sum column one:\n1 2\n3 4\n5 6", "Sum column one:\n1 2 3\n4 5 6"),
        ("x = 1 # set\nprint(x)", "x = 1 # set print(x)"),
        ("Mb in 8 GB?", "mb in 8 GB?"),
        ("Simplify n!", "Simplify n"),
        ("Round 1.5", "Round 1. 5"),
        ("Sum 1,000", "Sum 1, 000"),
        ("Sum 1 000", "Sum 1000"),
        ("Sort 3 -2", "Sort 3 - 2"),
        ("What is 2**3", "What is 2* *3"),
        ("Is it safe?", "Is it not safe?"),
        ("Define userId", "Define userid"),
        ("X = 3, so?", "x = 3, so?"),
        ("Foo(3) gives?", "foo(3) gives?"),
        ("Foo is 1 and Foo is odd", "foo is 1 and Foo is odd"),
        ("US or them", "us or them"),
        ("Count 'a  b'", "Count 'a b'"),
        ('Echo "Hi. There"', 'Echo "Hi. there"'),
        ("Run:\nif x:\n  a()\n  b()", "Run:\nif x:\n  a()\nb()"),
        ("How many guests?\nJo Beth\nKim", "How many guests?\nJo\nBeth Kim"),
        ("Sum column two: 5\t\t7", "Sum column two: 5\t7\t"),
        ("Sum column two:\n\t5\n", "Sum column two:\n5\t\n"),
        ("How many paths does ls /srv/www list?", "How many paths does ls / srv/www list?"),
        ("How many paths does ls /srv list?", "How many paths does ls / srv list?"),
        ("Work out 12/3 / 2", "Work out 12 / 3/2"),
        ("How many characters in a  b", "How many characters in a b"),
        ("Count the words: well-known", "Count the words: well- known"),
        ("Count the question marks in this??", "Count the question marks in this?"),
        ("How many periods are in Hi. Bye.", "How many periods are in Hi. Bye"),
        ("Count the dots in a.b.c.", "Count the dots in a.b.c"),
        ("Count the dots in 1.2.3.", "Count the dots in 1.2.3"),
        ("How long is: hello  world", "How long is: hello world"),
        ("How long is 1 + 2", "How long is 1+2"),
        ("Route  66. How long is that?", "Route 66. How long is that?"),
        ("Route  66. How long is it?", "Route 66. How long is it?"),
        ("I own 2 cats. How many dots are in: my cats.", "I own 2 cats. How many dots are in: my cats"),
        ("I own 2  cats. How many keystrokes was that?", "I own 2 cats. How many keystrokes was that?"),
        ("These are 2  spaces. How many spaces is that?", "These are 2 spaces. How many spaces is that?"),
        ("There are 2  cats. How many blanks are there?", "There are 2 cats. How many blanks are there?"),
        ("Wie viele Punkte hat 1. 2.", "Wie viele Punkte hat 1. 2"),
        ("Say hello!", "say hello."),
        ("你好吗？", "你好吗"),
        ("Cats nap. Count the capitals.", "cats nap. count the capitals."),
    ],
)
def test_what_could_change_a_number_counts(hits, one, other):
    assert not hits(one, other)


@pytest.mark.parametrize(
    ("kind", "reply"),
    [
        ("text", "Yes."),
        ("choice", "A"),
        ("boxed", r"\boxed{4}"),
        ("json", "[]"),
        ("code", "def f(): return 1"),
    ],
)
@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Is du /var/log safe", "Is du / var/log safe"),
        ("It has rained.", "It has rained?"),
        ("Polish is a word for what", "polish is a word for what"),
        ("```\na \n```", "```\na\n```"),
    ],
)
def test_every_other_kind_matches_exactly(hits, one, other, kind, reply):
    assert not hits(one, other, kind, reply)


def test_a_conversation_matches_loosely_only_if_all_of_it_may(hits):
    def conversation(first):
        turns = ("user", first), ("assistant", "Noted."), ("user", "How many characters was that?")
        return [{"role": role, "content": content} for role, content in turns]

    assert not hits(conversation("so  long"), conversation("so long"))


@given(st.text("aB1 .,-'\"`!?\n(+é", max_size=30))
def test_a_gist_loses_no_letter_digit_or_operator(text):
    def content(text):
        return [char for char in text.lower() if char not in " \n.?!"]

    assert content("".join(gist(text))) == content(text)


def test_a_hit_is_served_with_no_generation(cached):
    first = cached([WRONG, WRONG], [RIGHT], prompt="What is 2+2?", kind="number")
    again = cached([], [], prompt="what is 2 + 2", kind="number")
    assert (first.verdict, again.verdict, again.cached) == ("escalated", "accepted", True)
    assert (again.answer, again.status, again.tier, again.usage.tokens) == (first.answer, "pass", 1, 0)


@pytest.mark.parametrize(
    "change",
    [
        {"kind": "number"},
        {"system": "Be brief."},
        {"schema": {"type": "integer"}},
        {"max_tokens": 9},
        {"temperature": 0.5},
        {"settings": {"effort": "high"}},
    ],
)
def test_another_task_is_never_a_hit(cached, change):
    cached(["4"])
    assert cached(["4", "4"], **change).attempts[0].stage == "solve"
    assert cached([]).attempts[0].stage == "cache"


def test_other_tests_or_another_ladder_are_never_a_hit(cached):
    code = "def f(): return 1"
    cached([code], tests="assert f()")
    assert cached([code], tests="assert f() == 1").attempts[0].stage == "solve"
    assert cached([code], [], tests="assert f()").attempts[0].stage == "solve"


def test_only_served_answers_are_stored_and_a_hit_is_checked_again(cached):
    assert not cached([WRONG, WRONG], kind="number").ok
    assert cached([RIGHT], kind="number").attempts[0].stage == "solve"
    assert cached(["Final answer: 7"], kind="number", checks=[lambda value: value == 7]).value == 7
    assert cached([], kind="number").value == 7


def test_a_hit_claims_no_more_than_the_first_answer_did(script, tmp_path):
    [tier] = script([WRONG, "2 + 2 = 4\nFinal answer: 4"])
    tier.rewinds = True
    with hive.Hive(cache=tmp_path / "c.db") as h:
        first, again = (h.ask("How many?", kind="number") for _ in range(2))
    assert again.attempts[0].splices == first.attempts[-1].splices != ()
    assert (again.status, again.checks_run) == (first.status, first.checks_run)


@pytest.mark.parametrize(
    ("statement", "said"),
    [("PRAGMA user_version=4", "format 4"), ("PRAGMA application_id=0", "other program")],
)
def test_a_file_that_is_not_this_hive_s_cache_is_refused_untouched(cached, tmp_path, statement, said):
    cached(["4"])
    with closing(sqlite3.connect(path := tmp_path / "c.db")) as db:
        db.execute(statement)
    for content, reason in ((path.read_bytes(), said), (b"my notes\n" * 100, "not a database")):
        path.write_bytes(content)
        with pytest.raises(hive.HiveError, match=reason):
            cached([])
        assert path.read_bytes() == content


def test_a_reader_or_a_damaged_row_costs_no_answer(cached, tmp_path):
    cached(["4"])
    with closing(sqlite3.connect(tmp_path / "c.db", isolation_level=None)) as db:
        db.execute("UPDATE answers SET splices = 'x'")
        db.execute("BEGIN")
        db.execute("SELECT * FROM answers").fetchall()
        assert [cached(script).cached for script in (["5"], [])] == [False, True]


@pytest.mark.parametrize("change", ["text = '5'", "tier = 1", "key = (SELECT min(key) FROM answers)"])
def test_a_row_that_has_changed_is_a_miss(cached, tmp_path, change):
    for prompt in "ab":
        cached([prompt], prompt=prompt)
    with closing(sqlite3.connect(tmp_path / "c.db", isolation_level=None)) as db:
        db.execute(f"UPDATE OR REPLACE answers SET {change} WHERE key = (SELECT max(key) FROM answers)")
    again = [cached([prompt], prompt=prompt) for prompt in "ab"]
    assert [result.answer for result in again] == ["a", "b"] and not all(result.cached for result in again)


def test_random_damage_gives_misses_and_never_a_wrong_answer(script, tmp_path):
    def reply(prompt):
        return f"The reply to {prompt}. " * 12

    def answered(path):
        script(lambda request: reply(request.prompt[0]["content"]))
        with warnings.catch_warnings(action="ignore"), hive.Hive(cache=path) as h:
            results = list(h.map(prompts))
        assert [result.answer for result in results] == [reply(prompt).strip() for prompt in prompts]
        return sum(result.cached for result in results)

    prompts, chance, n_hits = [f"question {n}" for n in range(12)], random.Random(0), []
    answered(whole := tmp_path / "whole.db")
    marks = range(60, 72)  # with these changed, it is another format or another program's file
    for trial in range(40):
        data = bytearray(whole.read_bytes())
        for place in chance.sample(range(len(data)), 12) + [chance.randrange(100)] * (trial % 4 == 0):
            data[place] ^= 0 if place in marks else 1 << chance.randrange(8)
        (path := tmp_path / f"{trial}.db").write_bytes(data[: -5000 if trial % 10 == 9 else None])
        n_hits.append(answered(path))
    assert min(n_hits) == 0 and 0 < sorted(n_hits)[20] < len(prompts)


def test_a_cache_too_damaged_to_open_is_named_and_left_as_it_is(cached, tmp_path):
    cached(["4"])
    path = tmp_path / "c.db"
    path.write_bytes(damaged := b"?" + path.read_bytes()[1:])
    with pytest.warns(UserWarning, match="c.db .* delete it"):
        assert cached(["5"]).answer == "5"
    assert path.read_bytes() == damaged


def test_a_run_counts_its_hits_and_refuses_to_score_them(cli, endpoint, tmp_path):
    (tasks := tmp_path / "t.jsonl").write_text('{"prompt": "Hi"}')
    words = "run", tasks, "-m", endpoint("Hello.").url, "--cache", tmp_path / "c.db", "--out"
    assert ["from the cache" in cli(*words, tmp_path / name)[2] for name in "ab"] == [False, True]
    assert "from a cache" in (tmp_path / "b/MODEL-CARD.md").read_text()
    assert cli(*words, tmp_path / "c", "--score")[0] == 2


def test_processes_share_a_cache(endpoint, python, cli, tmp_path):
    mock, path = endpoint("Hello."), tmp_path / "c.db"
    children = [python(FILLS, mock.url, path, name) for name in "xyz"]
    assert [child.wait() for child in children] == [0, 0, 0]
    with hive.Hive(mock.url, cache=path) as h:
        assert all(result.ok for result in h.map(f"{name} {n}" for name in "xyz" for n in range(20)))
    assert cli("ask", "x 7", "-m", mock.url, "--cache", path)[:2] == (0, "Hello.\n")
    assert len(mock.bodies) == 60

"""Code jobs on scripted tiers, in the real sandbox."""

import json
import subprocess
import sys

import pytest

import hive
from hive import Decision
from hive.core.records import Finding
from hive.jobs.editor import fingerprint

SIGN = """Write sign(n). Save it to outputs/sign.py

ACCEPTANCE
assert sign(5) == 1
assert sign(-5) == -1
assert sign(0) == 0
"""
LONGER = SIGN + "assert sign(2) == 1\nassert sign(-31337) == -1\nassert sign(4242) == 1\n"
TWO_FILES = """In outputs/app.py, use util to write quad(n).

In src/util.py, write double(n).

ACCEPTANCE outputs/app.py
from outputs.app import quad
assert quad(2) == 8

ACCEPTANCE src/util.py
import util
assert util.double(2) == 4
"""


def fenced(code):
    return f"```python\n{code}\n```"


def sign(value):
    return fenced(f"def sign(n):\n    return {value}")


NONE, ONE, TWO, RIGHT = map(sign, ["7", "1", "1 if n > 0 else -1", "(n > 0) - (n < 0)"])
DOUBLE, QUAD = fenced("def double(n):\n    return 2 * n"), "def quad(n):\n    return double(double(n))"


def asked(tier):
    return [request.prompt[-1]["content"] for request in tier.requests]


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def job(script, tmp_path):
    def run(objective, *scripts, settings=None, local=False, **options):
        tiers = script(*scripts)
        for tier in tiers:
            tier.rewinds = local
        with hive.Hive(**settings or {}) as h:
            return h.code(objective, tmp_path, **options), *tiers

    return run


def test_one_file_is_written_and_leaves_its_records(job, tmp_path):
    result, tier = job(SIGN, [RIGHT])
    assert (result.halt, result.verified, len(tier.requests)) == ("solved", True, 1)
    assert (tmp_path / "outputs/sign.py").read_text() == "def sign(n):\n    return (n > 0) - (n < 0)\n"
    assert "3 of 3" in (tmp_path / "outputs/LOOP.md").read_text()
    assert lines(tmp_path / "outputs/rejection_ledger.jsonl") == []
    [metrics] = lines(tmp_path / "outputs/metrics.jsonl")
    assert (metrics["version"], metrics["halt"], metrics["usage"]["completion_tokens"]) == (1, "solved", 3)
    assert job(SIGN, [])[0].ok  # what passes already needs no draft


def test_a_regression_is_rolled_back(job, tmp_path):
    on_disk = []

    def reply(_, replies=iter([TWO, sign("0"), sign("max(0, min(n, 1))"), "No."])):  # noqa: B008
        on_disk.append([path.read_text() for path in tmp_path.glob("outputs/*.py")])
        return next(replies)

    result, _ = job(SIGN, reply)
    best = (tmp_path / "outputs/sign.py").read_text()
    assert best in TWO and on_disk == [[], [best], [best], [best]]
    assert (result.halt, [turn.fix_rate for turn in result.turns]) == ("cannot", [0.6667, 0])
    feeds = [line["feed"] for line in lines(tmp_path / "outputs/rejection_ledger.jsonl")]
    assert feeds == ["runtime", "runtime", "generation"]


def test_only_the_definitions_that_help_are_taken(job, tmp_path):
    objective = "Write a() and b().\nACCEPTANCE\nassert a() == 1\nassert b() == 2"
    replies = (fenced(f"def a():\n    return {a}\n\ndef b():\n    return {b}") for a, b in ["10", "02"])
    assert job(objective, replies)[0].ok
    assert (
        tmp_path / "outputs/main.py"
    ).read_text() == "def a():\n    return 1\n\n\ndef b():\n    return 2\n"


@pytest.mark.parametrize("local", [False, True])
def test_hard_coded_answers_are_caught_and_held_back_tests_are_never_shown(job, local):
    result, *tiers = job(LONGER, *[lambda _: sign("{5: 1, -5: -1, 0: 0, 2: 1}[n]")] * 2, local=local)
    assert (result.halt, result.ok, result.possibly_gamed) == ("cannot", False, True)
    assert "possibly gamed" in str(result) and "solved" not in str(result)
    prompts = str([request.prompt for tier in tiers for request in tier.requests])
    assert "other inputs" in prompts and "31337" not in prompts and "4242" not in prompts
    assert job(LONGER, [RIGHT])[0].verified


@pytest.mark.parametrize(
    "cheat",
    [
        "class Any:\n    def __eq__(self, other):\n        return True\ndef sign(n):\n    return Any()",
        "import os\ndef sign(n):\n    os._exit(0)",
        "def sign(n):\n    while True:\n        pass",
    ],
)
def test_code_that_dodges_the_tests_is_not_kept(job, tmp_path, cheat):
    assert job(SIGN, lambda _: fenced(cheat), test_timeout=0.2)[0].halt == "cannot"
    assert not (tmp_path / "outputs/sign.py").exists()


def test_a_model_s_own_asserts_and_examples_are_dropped(job, tmp_path):
    assert job(SIGN, [RIGHT.replace("\n```", "\nassert sign(1) == 9\nx = 3\nprint(sign(x))\n```")])[0].ok
    assert (tmp_path / "outputs/sign.py").read_text() in RIGHT


def test_a_repeated_error_escalates_with_the_progress_and_never_comes_down(job, tmp_path):
    result, low, high = job(SIGN, [ONE, NONE, NONE], [TWO, RIGHT])
    assert [(turn.tier, turn.passed) for turn in result.turns] == [(0, 1), (1, 2), (1, 3)]
    assert result.turns[1].stalls == ["tier 0 repeated an error"] and len(low.requests) == 3
    assert "def sign(n):\n    return 1\n" in asked(high)[0] and "got 7" in asked(high)[0]
    harvest = lines(tmp_path / "outputs/escalation.jsonl")
    assert [(line["step"]["fix_rate"], line["resolution"]["answer"]) for line in harvest] == [
        (0.5, TWO),
        (1, RIGHT),
    ]


def test_a_stall_escalates_and_a_step_that_fails_is_not_harvested(job, tmp_path):
    result, *_ = job(SIGN, map(sign, "789"), map(sign, "789"))
    assert result.turns[0].stalls == [f"tier {n} stalled after 3 drafts" for n in (0, 1)]
    assert lines(tmp_path / "outputs/escalation.jsonl") == []


def test_a_fingerprint_ignores_lines_and_addresses_only():
    said = ["line 3: <X at 0x7f00> got 1", "line 14: <X at 0xab12> got 1", "line 3: <X at 0x7f00> got 2"]
    first, moved, other = (fingerprint([Finding("runtime", message)]) for message in said)
    assert first == moved != other


def test_the_last_local_tier_samples_on_without_seeing_the_wrong_code(job):
    result, tier = job(SIGN, [ONE, *[NONE] * 7, TWO, RIGHT], local=True)
    assert [(turn.drafts, turn.passed) for turn in result.turns] == [(1, 1), (9, 3)]
    assert len({request.seed for request in tier.requests}) == 10
    assert not any("return 1" in prompt for prompt in asked(tier))


def test_a_local_model_s_reply_is_begun_at_what_is_wrong_and_stops_before_the_rest(job):
    objective = "Write a and b.\nACCEPTANCE\nassert a(0) == 1\nassert b(0) == 2"
    replies = ["def a(x: str): return 1\ndef b(x: str): return 0", "def b(x): return 2\ndef a(x"]
    result, tier = job(objective, map(fenced, replies), local=True)
    assert result.ok and tier.requests[1].opening == '```python\ndef b(x):\n    """'


def test_failures_are_fed_back_in_three_feeds_and_no_contract_means_unverified(job):
    replies = ["Hello!", fenced("1 / 0"), ONE, "NO. It ignores n.", RIGHT, "Yes."]
    result, tier = job("Write sign(n).", replies)
    feeds = [part for part in asked(tier)[4].split("\n\n") if " faults (" in part]
    said = ["Generation", "no Python code"], ["Runtime", "ZeroDivisionError"], ["Review", "It ignores n."]
    assert all(title in feed and fault in feed for feed, (title, fault) in zip(feeds, said, strict=True))
    assert (result.halt, result.ok, result.verified) == ("unverified", False, False)
    assert result.files[0].status == "unknown" and "solved" not in str(result)


@pytest.mark.parametrize("head", ["", "from util import double\n", "from src.util import double\n"])
def test_files_import_each_other_and_an_edit_sees_outlines(job, tmp_path, head):
    result, tier = job(TWO_FILES, [DOUBLE, fenced(head + QUAD)])
    assert result.verified and "def double(n): ..." in asked(tier)[1] and "2 * n" not in asked(tier)[1]
    plain = [sys.executable, "-c", "import app; assert app.quad(3) == 12"]
    subprocess.run(plain, cwd=tmp_path, env={"PYTHONPATH": ".:src:outputs"}, check=True)


def test_a_copy_of_another_file_s_function_becomes_an_import(job, tmp_path):
    assert job(TWO_FILES, [DOUBLE, fenced(f"def double(n):\n    return n + n\n\n{QUAD}")])[0].ok
    assert (tmp_path / "outputs/app.py").read_text() == f"from util import double\n\n\n{QUAD}\n"


def test_a_reply_that_holds_both_files_is_parted_between_them(job, tmp_path):
    assert job(TWO_FILES, lambda _: DOUBLE.replace("\n```", f"\n\n{QUAD}\n```"))[0].ok
    assert "quad" not in (tmp_path / "src/util.py").read_text()
    assert "def double" not in (tmp_path / "outputs/app.py").read_text()


def test_an_edit_that_breaks_another_file_is_rejected(job, tmp_path):
    (tmp_path / "outputs").mkdir()
    (tmp_path / "src").mkdir()
    (tmp_path / "src/util.py").write_text("def double(n):\n    return 8\n")
    (tmp_path / "outputs/app.py").write_text("from util import double as quad\n")
    result, tier = job(TWO_FILES, lambda _: DOUBLE)
    assert result.halt == "cannot" and "it breaks outputs/app.py" in asked(tier)[1]
    assert "return 8" in (tmp_path / "src/util.py").read_text()


def test_files_that_share_a_paragraph_need_no_plan_and_a_reply_can_name_no_others(job, tmp_path):
    objective = TWO_FILES.replace(".\n\nIn src", ". In src")
    assert job(objective, [DOUBLE, fenced(f"# ../../evil.py\n{QUAD}")])[0].ok
    assert {path.name for path in tmp_path.rglob("*.py")} == {"app.py", "util.py"}


def test_a_rejected_draft_is_taken_once_another_fix_makes_it_right(job):
    objective = "Write a, b and c.\nACCEPTANCE\nassert a() == 1\nassert b() == 2\nassert c() == 3"
    replies = ["def c(): return 3", "def a(): return 0\ndef b(): return a() + 1", "def a(): return 1"]
    result, _ = job(objective, map(fenced, replies))
    assert [turn.passed for turn in result.turns] == [1, 3]


def test_a_first_draft_keeps_the_definitions_that_no_test_calls(job, tmp_path):
    code = "'Signs.'\nimport math\nHALF = 0.5\n\n\ndef sign(n):\n    return (n > 0) - (n < 0)  # why\n"
    code += (
        "\n\ndef root(n):\n    return math.pow(n, HALF)\n\n\nif __name__ == '__main__':\n    print(root(4))\n"
    )
    assert job(SIGN, [fenced(f"def root(): pass\n{code}import os\ndef test_sign(): assert sign(1)")])[0].ok
    assert (tmp_path / "outputs/sign.py").read_text() == code


def given(folder, files):
    for path, code in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(code)


def test_a_reply_with_a_block_for_each_file_serves_each_ticket(job):
    reply = f"util.py:\n{DOUBLE}\n\napp.py:\n" + fenced(f"from util import double\n{QUAD}")
    assert job(TWO_FILES, lambda _: reply)[0].verified


def test_a_package_that_imports_its_own_modules_is_loaded_as_python_would(job, tmp_path):
    files = {"__init__": "from .m import f", "m": "from .k import K\ndef f(): return K", "k": "K = 1"}
    given(tmp_path, {f"src/p/{name}.py": code for name, code in files.items()})
    assert job("Fix m.py\nACCEPTANCE\nimport p\nassert p.f() == f() == 1", [])[0].verified


def test_a_file_hides_the_standard_module_of_its_name(job):
    objective = "Save it to bisect.py\nACCEPTANCE\nfrom bisect import f\nassert f() == 0"
    replies = (fenced(f"import bisect\ndef f(): return {value}") for value in ("bisect.bisect([], 1)", 0))
    assert job(objective, replies)[0].turns[0].drafts == 2


@pytest.mark.parametrize(
    ("contract", "reply"),
    [
        (
            "assert n() == 0\nassert add() == 1\nassert add() + 0 == 2\nassert n() + n.__defaults__[0] == 2",
            "xs = []\ndef n(x=0): return len(xs)\ndef add(): return xs.append(1) or n()",
        ),
        ("def test_a():\n    assert f(1) == 1\ntest_a()", "def f(n): return n"),
        ("assert f(1) == 1", "def f(n): return n\nn = int(input())\nprint(f(n))"),
    ],
)
def test_right_code_is_taken_at_once(job, contract, reply):
    assert job(f"Write it.\nACCEPTANCE\n{contract}", [fenced(reply)])[0].verified


@pytest.mark.parametrize(
    ("draft", "right"),
    [
        ("def f(a, b, c=0):\n    return 0", "def f(b, a):\n    return b - a"),
        ("def f(a, b=1):\n    return 0", "def f(*b):\n    return b[0] - b[1]"),
        ("def f(a, b=1, /):\n    return 0", "def f(a, n):\n    return a - n"),
    ],
)
def test_a_job_s_own_draft_does_not_bend_the_parameters_of_its_rewrite(job, tmp_path, draft, right):
    objective = "Write f.\nACCEPTANCE\nassert f(1, 1) == 0\nassert f(5, 2) == 3"
    assert job(objective, map(fenced, [draft, right, right]))[0].ok
    assert (tmp_path / "outputs/main.py").read_text() == f"{right}\n"


def test_a_method_may_come_without_its_class(job, tmp_path):
    given(tmp_path, {"src/s.py": "class S:\n    def pop(self):\n        return 0\n"})
    assert job("Fix s.py\nACCEPTANCE\nassert S().pop() == 1", [fenced("def pop(self):\n    return 1")])[0].ok


def test_no_placeholder_or_needless_rewrite_replaces_a_user_s_code(job, tmp_path):
    mine = "# Licence\nimport os\nTABLE = {}\n" + "".join(f"def {name}(): return 9\n" for name in "abcd")
    given(tmp_path, {"src/m.py": mine})
    reply = fenced("def a(): return 1\ndef b(): return 2\ndef c(): ...\ndef d(): return 0")
    assert job("Fix m.py\nACCEPTANCE\nassert a() + b() == 3", [reply])[0].ok
    wanted = mine.replace("9", "1", 1).replace("9", "2", 1)
    assert (tmp_path / "src/m.py").read_text() == wanted


def test_a_user_s_file_stays_if_it_is_not_python_or_every_review_objects(job, tmp_path):
    given(tmp_path, {"src/m.py": "def sign(n): ...\n", "src/bad.py": "\ndef f(n)\n"})
    result, _ = job("Fix m.py", [ONE, "No, it is wrong."] * 3)
    assert result.halt == "cannot" and "it is wrong" in str(result) and not result.files[0].written
    with pytest.raises(hive.HiveError, match="line 2"):
        job("Fix bad.py", [])


def test_a_user_s_file_keeps_its_other_code_and_is_copied_first(job, tmp_path):
    mine = "# Mine.\nimport os\n\n\n# Why.\ndef sign(n):\n    return 9\n\n\ndef other():\n    pass\n"
    (tmp_path / "outputs").mkdir()
    for name in ("sign.py", "sign.py.1.bak", "LOOP.md"):
        (tmp_path / "outputs" / name).write_text(mine)
    (tmp_path / "outputs/sign.py").chmod(0o750)
    result, _ = job(SIGN, [ONE, RIGHT])
    assert (tmp_path / "outputs/sign.py").read_text() == mine.replace("9", "(n > 0) - (n < 0)")
    assert (tmp_path / "outputs/sign.py").stat().st_mode & 0o777 == 0o750
    assert result.backups == ["outputs/sign.py.2.bak", "outputs/LOOP.md.1.bak"]
    assert [(tmp_path / path).read_text() for path in result.backups] == [mine, mine]


@pytest.mark.parametrize(
    ("settings", "options", "reason"),
    [
        ({}, {"max_steps": 1}, "1 steps"),
        ({"budget_seconds": 0.5}, {}, "budget"),
        ({"timeout": 0.3}, {}, "time"),
    ],
)
def test_a_cap_halts_the_job_with_its_best_on_disk(job, tmp_path, settings, options, reason):
    result, _ = job(SIGN, [ONE, None], settings=settings, **options)
    assert result.halt == "cap reached" and reason in result.reason
    assert (tmp_path / "outputs/sign.py").read_text() in ONE


def test_a_person_s_code_meets_the_same_ratchet(job):
    cases, typed = [], iter([NONE, RIGHT])

    def person(case):
        cases.append(case)
        return Decision("answer", next(typed))

    assert job(SIGN, lambda _: NONE, settings={"human": person})[0].verified
    assert [case.choices for case in cases] == [("again", "answer")] * 2


def test_an_interrupted_job_leaves_its_record(job, tmp_path):
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        job(SIGN, [ONE], on_turn=interrupt)
    assert "interrupted" in (tmp_path / "outputs/LOOP.md").read_text()


def test_the_command_shows_each_turn_and_exits_by_the_halt(cli, endpoint, tmp_path):
    (file := tmp_path / "job.md").write_bytes(SIGN.replace("\n", "\r\n").encode("utf-8-sig"))
    code, out, err = cli("code", file, "--workspace", tmp_path, "-m", endpoint(ONE).url)
    assert (code, out.split(":")[0]) == (1, "cannot") and "step 1: 1 of 3 pass" in err
    assert out.endswith("+++ b/outputs/sign.py\n@@ -0,0 +1,2 @@\n+def sign(n):\n+    return 1\n")
    code, out, _ = cli("code", SIGN, "--workspace", tmp_path, "-m", endpoint(RIGHT).url, "--json")
    assert (code, json.loads(out)["verified"]) == (0, True)
    assert "-    return 1\n+    return (n > 0)" in json.loads(out)["diff"]


@pytest.mark.parametrize(
    "objective", ["Write sign(n).", f"Write outputs/notes.py.\n\n{SIGN}".replace("E\n", "E sign.py\n")]
)
def test_a_job_with_a_file_that_nothing_tests_has_its_own_exit_code(cli, endpoint, tmp_path, objective):
    code, out, _ = cli("code", objective, "--workspace", tmp_path, "-m", endpoint(*[RIGHT] * 3).url)
    assert (code, out.split(":")[0]) == (3, "unverified") and "solved" not in out
    assert "solved" not in (tmp_path / "outputs/LOOP.md").read_text()


@pytest.mark.parametrize(
    ("objective", "said"),
    [
        (SIGN + "assert sign(1 == 1", "line 7"),
        ("Write f.\nACCEPTANCE\ntry:\n    assert f()\nexcept Exception:\n    pass", "is refused"),
        ("Write f.\nACCEPTANCE\nprint('ok' if f() else 'FAIL')", "the contract at line 2"),
        ("missing.md", "cannot read missing.md"),
        ("Write f.\nACCEPTANCE\nassert 1 == 1", "checks nothing"),
        ("Write f.\nACCEPTANCE\nimport no_such_module\nassert f()", "no_such_module"),
    ],
)
def test_a_bad_objective_is_refused_before_a_model_is_looked_for(cli, tmp_path, objective, said):
    code, _, err = cli("code", objective, "--workspace", tmp_path / "w", "-m", "no-such.gguf")
    assert code == 2 and said in err and not (tmp_path / "w").exists()


def test_the_smallest_real_model_does_a_job(smol, tmp_path):
    objective = "Write add(a, b), the sum of two numbers.\nACCEPTANCE\nassert add(2, 3) == 5"
    with hive.Hive(smol[0], seed=0, max_tokens=48) as h:
        assert h.code(objective, tmp_path).verified

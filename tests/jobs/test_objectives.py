"""Reading objectives and contracts, and the benchmark's own jobs."""

import ast
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hive import HiveError
from hive.jobs.contract import Contract
from hive.jobs.grading import Grader
from hive.jobs.objective import read_objective
from hive.jobs.workspace import Workspace

BENCH = Path(__file__).parents[2] / "bench"
NOWHERE = Workspace(BENCH / "jobs")
TESTS = "assert f(1) == 2\nassert f(2) == 3"
PROSE = "Write f. Save it to outputs/f.py"


def read(text, workspace=NOWHERE):
    return {ticket.path: ticket for ticket in read_objective(text, workspace)[0]}


@pytest.mark.parametrize(
    "text",
    [
        f"{PROSE}\nACCEPTANCE\n{TESTS}",
        f"\ufeff{PROSE}.\n\nACCEPTANCE outputs\\f.py\n{TESTS}\n".replace("\n", "\r\n"),
        f"{PROSE}\n## Acceptance: `./Outputs/f.py`\n\n```python\n{TESTS}\n```\nThanks!",
        f"{PROSE}\n```\nACCEPTANCE f.py\n{TESTS}\n```",
        f"{PROSE}\n**Acceptance tests:**\n    assert f(1) == 2\n    assert f(2) == 3",
        f"{PROSE}\nAcceptance criteria\n- fast\nACCEPTANCE [outputs/f.py]\n~~~\n{TESTS}\n~~~",
        f"{PROSE}\n3. ACCEPTANCE TESTS FOR f.py\n-----\n```py\n{TESTS}\n```\n## Notes\n```sh\nls -l\n```",
        "Write f, which is like setup.py. Save it as `f.py`.\nACCEPTANCE\nassert f(1) == 2\n"
        "ACCEPTANCE outputs/f.py\nassert f(2) == 3",
    ],
)
def test_an_objective_as_people_write_it_reads_as_a_clean_one(text):
    [ticket] = read(text).values()
    assert (ticket.path, ast.unparse(ast.parse(ticket.contract.whole))) == ("outputs/f.py", TESTS)
    assert "assert" not in ticket.goal


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f"{PROSE}\n\nACCEPTANCE\n```python\n{TESTS}\nassert f(3) = 4\n```", "line 7"),
        (f"{PROSE}\nACCEPTANCE\nreturn 1", "line 3"),
        (f"{PROSE}\nACCEPTANCE\n", "asserts nothing"),
        (f"{PROSE}\nACCEPTANCE\nassert (f(1), 'why')", "line 3 asserts a tuple"),
        (f"{PROSE}\nACCEPTANCE f.js\n{TESTS}", "line 2"),
        (f"{PROSE}\nACCEPTANCE\nassert {'-' * 100_000}f", "line"),
        (f"Write src/a.py and src/b.py\nACCEPTANCE\n{TESTS}", "which one"),
        (f"ACCEPTANCE\n{TESTS}", "what to build"),
        (f"{PROSE}\n## Acceptance tests (must pass)\n{TESTS}", "line 3 has an assert"),
        ("Write f. ACCEPTANCE assert f(1) == 2", "line 1 has an assert"),
        (f"{PROSE}\nACCEPTANCE\n```\n{TESTS}\n```\nAlso `assert f(5) == 6`", "line 7 has an assert"),
        (f"{PROSE}\nACCEPTANCE\n{TESTS}\ndef check():\n    assert f(5) == 6", "nothing calls check"),
        ("Write f.\\nACCEPTANCE\\nassert f(1) == 2", "line 1 has an assert"),
        ("Write f. Save it to outputs/f.js", "name a .py file"),
        ("x" * 1_000_001, "at most"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_objective_is_refused_with_its_cause(text, said):
    with pytest.raises(HiveError, match=said):
        read(text)


@pytest.mark.parametrize(
    ("prose", "wanted"),
    [
        (f"Use src/old.py. {PROSE}", "outputs/f.py"),
        (f"Fix src/old.py. {PROSE}\nACCEPTANCE\nassert f() == g()", "outputs/f.py"),
        ("Fix the bug in old.py", "src/old.py"),
        ("src/old.py has a bug.", "src/old.py"),
        ("Add f to src/old.py\nACCEPTANCE\nassert f()", "src/old.py"),
        ("Like other.py, which settings.py calls, fix old.py\nACCEPTANCE\nassert g()", "src/old.py"),
        ("Give src/old.py a function that counts.\nACCEPTANCE\nassert f()", "src/old.py"),
        ("Write f. Save it to src/other.py\nACCEPTANCE\nassert f()", "src/other.py"),
        ("Write f in calc.py. Use g from src/old.py\nACCEPTANCE\nassert f(g())", "outputs/calc.py"),
        ("Write f, with h from settings.py\nACCEPTANCE\nassert f(h())", "outputs/main.py"),
        ("See old.py and other.py\nACCEPTANCE\nimport other\nassert other.f()", "src/other.py"),
        ("Write f, using g from src/old.py\nACCEPTANCE f.py\nassert f()", "outputs/f.py"),
        (
            "Use old.py in outputs/new.py\n\nFix old.py\nACCEPTANCE old.py\nassert g()",
            "src/old.py outputs/new.py",
        ),
        ("Write f, which reads settings.py", "outputs/main.py"),
        ("Write a module called cases.py, like src/old.py", "outputs/cases.py"),
        ("Write a.py, b.py and c.py", "outputs/a.py outputs/b.py outputs/c.py"),
    ],
)
def test_names_and_contracts_tell_which_files_to_write(workspace, prose, wanted):
    assert list(read(prose, workspace)) == wanted.split()


@pytest.mark.parametrize(
    ("prose", "tests", "said"),
    [
        ("Fix old.py, using other.py", "", "src/old.py or src/other.py"),
        ("Write f(x). Use src/old.py, but do not change it.", "assert f(1)", "src/old.py or outputs/main.py"),
        (
            "Fix g in src/old.py. It was moved here from src/older.py.",
            "assert g()",
            "src/older.py or src/old.py",
        ),
        ("Fix g and add f in src/old.py. It was older.py.", "assert f() == g()", "ACCEPTANCE src/old.py"),
        (
            "src/old.py has a slow g. Write a quick one in fast.py",
            "assert g()",
            "outputs/fast.py or src/old.py",
        ),
        ("Fix h in settings.py", "assert h()", "cannot edit settings.py"),
    ],
)
def test_nothing_is_guessed_where_they_do_not_tell(workspace, prose, tests, said):
    with pytest.raises(HiveError, match=said):
        read(prose + f"\nACCEPTANCE\n{tests}" * bool(tests), workspace)


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "src").mkdir()
    for path, code in {
        "src/old.py": "def g(): pass",
        "src/other.py": "",
        "settings.py": "def h(): pass",
    }.items():
        (tmp_path / path).write_text(code)
    return Workspace(tmp_path)


def test_a_name_that_several_files_have_is_not_guessed_at(tmp_path):
    for folder in ("src/a", "src/b"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "util.py").touch()
    with pytest.raises(HiveError, match=r"src/a/util.py or src/b/util.py"):
        read("Fix util.py", Workspace(tmp_path))
    assert list(read(f"Fix src/b/util.py\nACCEPTANCE util.py\n{TESTS}", Workspace(tmp_path))) == [
        "src/b/util.py"
    ]


def test_a_long_contract_is_run_to_its_end():
    contract = Contract.of("\n".join(f"assert f({n}) == {n}" for n in range(1500)), 1)
    version = Grader({"src/f.py": contract}, {}, 5).grade({"src/f.py": "def f(n): return min(n, 1498)"})
    assert (len(version.passing), version.total, contract.n_held) == (1499, 1500, 500)


@pytest.mark.parametrize(
    ("source", "held"),
    [
        ("assert f(1)\nassert f(2)\nassert f(3)", []),
        ("assert f(1)\nassert f(2)\nassert f(3)\nassert g(4)", ["assert f(3)"]),
        ("assert f(1)\nassert f(2)\nassert f(3)\nassert f(3)", ["assert f(2)"]),
        ("s = S()\nassert s.a(1)\nassert s.a(2)\nassert s.a(3)\nassert s.b()", []),
        ("s = S()\nassert s.b()\nassert s.a(1)\nassert s.a(2)\nassert s.a(3)", ["assert s.a(3)"]),
        ("\n".join(f"def test_{n}(): assert f({n})" for n in range(4)), ["def test_3(): assert f(3)"]),
    ],
)
def test_what_is_held_back_is_needed_by_no_shown_test(source, held):
    shown = Contract.of(source, 1).shown.split("\n")
    assert [line for line in source.split("\n") if line not in shown] == held


PIECES = ["ACCEPTANCE", "acceptance", " src/a.py", " ../b.py", "Save it to", "```", "assert f(1)", "\n", "\r"]


@given(st.lists(st.sampled_from([*PIECES, "\n", " ", "(", "\0", "\f", "é"]), max_size=25).map("".join))
def test_any_text_is_read_or_refused(text):
    with suppress(HiveError):
        assert all(path.startswith(("src/", "outputs/")) and ".." not in path for path in read(text))


@pytest.mark.parametrize("file", sorted(BENCH.glob("jobs/*/*.toml")), ids=lambda file: file.stem)
def test_a_benchmark_job_can_be_solved_and_its_hidden_tests_are_other_ones(file):
    job = tomllib.loads(file.read_text())
    hidden = {path: Contract.of(tests, 1) for path, tests in job["hidden"].items()}
    shown = {path: ticket.contract for path, ticket in read(job["objective"]).items()}
    for contracts in (shown, hidden):
        grades = Grader(contracts, {}, 5).grade(job["reference"]).grades
        assert not any(grade.findings for grade in grades.values())
        assert grades.keys() == hidden.keys()
    asserts = [line for tests in job["hidden"].values() for line in tests.split("\n") if "assert" in line]
    assert not set(asserts) & set(job["objective"].split("\n"))


def test_the_benchmark_s_check_finds_regressions_against_clean_runs_only(monkeypatch):
    monkeypatch.syspath_prepend(BENCH.parent)
    from bench.coding import is_clean, regressions

    def run(solved=True, seconds=10, clean=True, subject="contracts"):
        arms = {"hive": seconds, "one shot": 5}
        rows = [{"arm": arm, "job": "j", "solved": solved, "seconds": took} for arm, took in arms.items()]
        return {"subject": subject, "clean": clean, "rows": rows}

    assert regressions(run(seconds=12.4), [run()]) == regressions(run(False), [run(), run(False)]) == []
    assert "1.26 times" in regressions(run(seconds=12.6), [run(), run(seconds=99, clean=False)])[0]
    assert "always solved" in regressions(run(False), [run(), run(False, clean=False)])[0]
    assert "no baseline" in regressions(run(), [run(clean=False), run(subject="none")])[0]
    assert is_clean("a", "a") and not any([is_clean("a-dirty"), is_clean("a", "b"), is_clean(None)])

"""What a job does to files that were there before it. Tiers are scripted, and the sandbox is real."""

import pytest

import hive

FIX = "Fix twice in src/m.py\nACCEPTANCE\nassert twice(2) == 4\nassert twice(5) == 10"
WRONG, RIGHT = "def twice(n):\n    return n * 3\n", "def twice(n):\n    return n * 2\n"


@pytest.fixture
def job(script, tmp_path):
    """A reply is code, or a function that gives it. Returns the result, and the tier."""

    def run(files, *replies, objective=FIX, **options):
        for path, content in files.items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_bytes(content.encode() if isinstance(content, str) else content)
        left = list(replies)

        def reply(_):
            code = left.pop(0) if len(left) > 1 else left[0]
            return f"```python\n{code() if callable(code) else code}\n```"

        [run.tier] = script(reply)
        with hive.Hive() as h:
            return h.code(objective, tmp_path, **options)

    return run


@pytest.fixture
def saved(tmp_path):
    return lambda path="src/m.py": (tmp_path / path).read_bytes()


@pytest.mark.parametrize(
    "mine",
    [
        f"#!/usr/bin/env python3\n# Mine.\nA = 1; K = 3\n{WRONG}# The end.\n\n\n".encode(),
        f"import os\n\n\n{WRONG}\n\ndef other():\n    pass\n".replace("\n", "\r\n").encode(),
        f"import os\n{WRONG}x = 1\n".replace("\n", "\r").encode(),
        f"a = 1\r\nb = 2\nc = 3\r{WRONG}d = '''\r\n\n'''  \r\n".encode(),
        f"NAME = 'Zoë'\n{WRONG}".encode("utf-8-sig"),
        f"# -*- coding: latin-1 -*-\nNAME = 'Zoë'\n{WRONG}".encode("latin-1"),
        f"# coding: shift_jis\nNAME = '表'\n{WRONG}".encode("shift_jis"),
        f"\n\n{WRONG.rstrip()}".encode(),
        f"\fa = 1\n\f\n{WRONG}\n\fclass B:\n\f    x = 1\n   \n".encode(),
        f"try:\n    import no_such\nexcept ImportError :\n    no_such = None\n{WRONG}".encode(),
        f"import typing\nif typing.TYPE_CHECKING: import no_such\n{WRONG}def g(): import no_such\n".encode(),
        f"import os\nHERE = os.path.dirname(__file__)\n__all__ = ['twice', 'HERE']\n{WRONG}".encode(),
        f"import functools\n# Why.\n@functools.cache  # fast\n# Really.\n{WRONG}".encode(),
        f"{WRONG}assert twice(0) == 0\nif __name__ == '__main__':\n    print(twice(1))\n".encode(),
        b"import os\nif os.name == 'nt':\n def twice(n): return -n\nelse:\n def twice(n): return n * 3\n",
        b"try:\n def twice(n): return n * 3\nexcept OSError:\n def twice(n): return -n\n",
        b"from typing import overload\n@overload\ndef twice(n: int) -> int: ...\n@overload\n"
        b"def twice(n: str) -> str: ...\ndef twice(n):\n\t'''Doubles.'''\n\treturn n * 3\n",
    ],
    ids=range(17),
)
@pytest.mark.parametrize(
    "reply",
    [
        RIGHT,
        f'"""A module."""\nimport re\nfrom typing import List\n__all__ = ["twice"]\nK = 0\n{RIGHT}\n'
        'def other():\n    return 1\nprint(twice(3))\nif __name__ == "__main__":\n    twice(2)',
    ],
    ids=["plain", "chatty"],
)
def test_only_the_fault_is_changed(job, saved, mine, reply):
    assert job({"src/m.py": mine}, reply).verified
    assert saved() == mine.replace(b"n * 3", b"n * 2")


CLASS = """from dataclasses import dataclass
class Base: pass
class Audit: pass

@dataclass(frozen=True)
class Box(Base, Audit):
>side: int = 2

>class Meta:
>>table = "boxes"
>>order = 1

># Its area.
>def area(self):
>>return self.side * 3


>@property
>def name(self): return "box"  # short
># The last word.
"""


@pytest.mark.parametrize("indent", ["\t", "  ", "    ", "        "])
@pytest.mark.parametrize(
    "reply",
    [
        "class Box(Base):\n    def area(self):\n        return self.side * 2",
        "def area(self):\n    return self.side * 2",
        "@dataclass\nclass Box:\n  class Meta:\n    table = 'box'\n  def __init__(self, side=2):\n"
        "    self.side = side\n  def area(self):\n    return self.side * 2\n  def name(self): ...",
    ],
    ids=["class", "method", "more"],
)
def test_a_class_keeps_all_but_the_method_that_was_wrong(job, saved, indent, reply):
    mine = CLASS.replace(">", indent)
    objective = "Fix area in src/m.py\nACCEPTANCE\nassert Box().area() == 4"
    assert job({"src/m.py": mine}, reply, objective=objective).verified
    assert saved().decode() == mine.replace("* 3", "* 2")


PROPERTY = (
    "class T:\n @property\n def x(self): return self._x\n @x.setter\n def x(self, v): self._x = v * 3\n"
)
TWINS = "class A:\n def f(self): return 1 * 3\nclass B:\n def f(self): return 7\n"
DISPATCH = (
    "from functools import singledispatch\n@singledispatch\ndef f(x): return 0\n"
    "@f.register\ndef _(x: int): return x * 3\n@f.register\ndef _(x: str): return x\n"
)


@pytest.mark.parametrize(
    ("mine", "reply", "tests"),
    [
        (
            PROPERTY,
            "class T:\n @x.setter\n def x(self, v): self._x = v * 2",
            "t = T()\nt.x = 1\nassert t.x == 2",
        ),
        (PROPERTY, "def x(self, v): self._x = v * 2", "t = T()\nt.x = 1\nassert t.x == 2"),
        (
            "class K:\n @classmethod\n def f(cls): return 1 * 3\n",
            "def f(cls): return 1 * 2",
            "assert K.f() == 2",
        ),
        (
            "def f(xs):\n  for x in xs:  # each\n\n    # Skip.\n    if x < 0: break  # less\n    else:\n"
            "      # Found.\n      return x * 3  # done\n      # Bye.\n",
            "def f(xs):\n    for x in xs:\n        if x < 0: break\n        else:\n            return x * 2",
            "assert f([1]) == 2",
        ),
        (TWINS, "def f(self): return 1 * 2", "assert A().f() == 2"),
        (DISPATCH, "@f.register\ndef _(x: int): return x * 2", "assert f(1) == 2"),
        ("A = 1; K = A * 3; B = 2  # why\n", "A = 5\nK = A * 2", "assert K == 2"),
        (
            "class K:\n\tclass Meta:\n\t\ta = 0\n\t\tn = 1 * 3\n",
            "class K:\n class Meta:\n  n = 1 * 2",
            "assert K.Meta.n == 2",
        ),
        (
            WRONG + "".join(f"def f{n}(): return 1\n" for n in range(30)),
            "".join(f"def f{n}(): return 0\n" for n in range(30)) + RIGHT,
            "assert twice(1) == 2",
        ),
        (
            f"def a(): return b()\ndef b(): return 1\n{WRONG}",
            f"def b(n): return n\ndef a(): return b(1)\n{RIGHT}",
            "assert a() == 1\nassert twice(1) == 2",
        ),
        (f"{WRONG}def z(): return 1\nz()\n", f"{RIGHT}def z(): return 1 / 0", "assert twice(1) == 2"),
    ],
    ids=range(11),
)
def test_of_several_definitions_only_the_one_that_the_tests_need_changes(job, saved, mine, reply, tests):
    assert job({"src/m.py": mine}, reply, objective=f"Mend src/m.py\nACCEPTANCE\n{tests}").verified
    assert saved().decode() == mine.replace("* 3", "* 2")


@pytest.fixture
def mended(job, saved):
    """The file after a job that is solved. Its result is `mended.result`."""

    def run(mine, reply, tests, goal="Fix src/m.py"):
        run.result = job({"src/m.py": mine}, reply, objective=f"{goal}\nACCEPTANCE\n{tests}")
        assert run.result.halt == "solved", run.result
        return saved().decode()

    return run


TWICE = "assert twice(2) == 4"


@pytest.mark.parametrize(
    ("mine", "reply", "tests"),
    [
        (WRONG.replace("(n)", "(n: int, m=0, *, verbose=False, **options)"), RIGHT, TWICE),
        (
            f"async {WRONG}",
            RIGHT,
            "try: twice(2).send(None)\nexcept StopIteration as e: n = e.value\nassert n == 4",
        ),
        (
            "R = {\n 'a': 1,  # Bob\n 'b': 1 * 3,  # VAT\n}\n",
            "R = {\n    \"a\": 1,\n    'b': 1 * 2,\n}",
            "assert R['b'] == 2",
        ),
        ("W, H = 1, 1 * 3  # why\n", "W, H = 1, 1 * 2", "assert H == 2"),
        ("K: int = 1 * 3\n", "K = 1 * 2", "assert K == 2"),
        ("T = {}\nT['a'] = 0\nT['b'] = 1 * 3\n", "T['b'] = 1 * 2", "assert T['b'] == 2"),
        ("L = []\nL.append(1)\nL.append(1 * 3)\n", "L.append(1)\nL.append(1 * 2)", "assert L == [1, 2]"),
        (
            "T, U = {}, {}\nfor i in [1]:  # why\n T[i] = i * 3\nfor i in [1]: U[i] = 0\n",
            "for i in [1]:\n    T[i] = i * 2",
            "assert T[1] == 2",
        ),
        (
            'def twice(n):  # noqa\n\t"Doc."\n\t# why\n\ts = """a\n  b"""\n\n\treturn n * 3  # so\n\t# end\n',
            'def twice(n):\n    "Mine."\n    s = """a\n  b"""\n    # (as before)\n    return n * 2  # new',
            TWICE,
        ),
    ],
    ids=["signature", "async", "entries", "tuple", "annotation", "item", "call", "loop", "comments"],
)
def test_a_definition_changes_in_place_and_keeps_its_layout(mended, mine, reply, tests):
    assert mended(mine, reply, tests) == mine.replace("* 3", "* 2")


@pytest.mark.parametrize(
    ("mine", "reply", "wanted"),
    [
        ('def twice(n):\n  """Doubles."""\n', RIGHT, 'def twice(n):\n  """Doubles."""\n  return n * 2\n'),
        (
            "def twice(n):\n    # To do.\n    pass  # soon\n",
            RIGHT,
            "def twice(n):\n    # To do.\n    return n * 2  # soon\n",
        ),
        (
            "def twice(n): return n  # why\r",
            "def twice(n):\n    m = 2\n    return n * m",
            "def twice(n):\r    m = 2\r    return n * m  # why\r",
        ),
        (
            "def twice(n):\n    m = 3  # how many\n    # Times.\n    return n * m\n",
            RIGHT,
            "def twice(n):\n    # how many\n    # Times.\n    return n * 2\n",
        ),
        ("# why\ntwice = lambda n: n\n", RIGHT, f"# why\n{RIGHT}"),
        (
            f"#!/bin/python\n{WRONG}# end",
            "import os, re\ndef twice(n):\n    return n * 2 if n else os.sep",
            "#!/bin/python\nimport os, re\ndef twice(n):\n    return n * 2 if n else os.sep\n# end",
        ),
        (
            f"# Licence\n\n# About it.\n{WRONG}",
            "def two(): return 2\ndef twice(n):\n    return n * two()",
            "# Licence\n\ndef two(): return 2\n\n\n# About it.\ndef twice(n):\n    return n * two()\n",
        ),
        (
            f"'Doc.'\n{WRONG}",
            "T = {}\nT[0] = math.e\nT[1] = 1\nx = 0\ndef twice(n):\n    return n * 2 if n else T[n]",
            "'Doc.'\nimport math\nT = {}\nT[0] = math.e\nT[1] = 1\n"
            "def twice(n):\n    return n * 2 if n else T[n]\n",
        ),
    ],
    ids=["docstring", "stub", "one line", "comments", "lambda", "import", "helper", "table"],
)
def test_a_reply_is_fitted_into_the_file_with_what_it_uses(mended, mine, reply, wanted):
    assert mended(mine, reply, TWICE) == wanted


@pytest.mark.parametrize("old", ["", "    'Triples.'\n"])
def test_a_docstring_is_taken_if_a_test_needs_it(mended, old):
    mine, reply = WRONG.replace(":\n", f":\n{old}"), RIGHT.replace(":\n", ":\n    'Doubles.'\n")
    assert mended(mine, reply, f"{TWICE}\nassert 'Doubles' in twice.__doc__") == reply


def test_the_result_shows_the_diff_and_names_the_changes_that_no_test_needed(mended, tmp_path):
    mine = f"def half(n): return n / 3\n{WRONG}".rstrip()
    (tmp_path / "app.py").touch()
    mended(mine, f"{RIGHT}def half(n): return n / 2\ndef pi(): return 3", TWICE, "Fix src/m.py, like app.py")
    result = mended.result
    assert result.diff == (
        "--- a/src/m.py\n+++ b/src/m.py\n@@ -1,3 +1,3 @@\n def half(n): return n / 3\n def twice(n):\n"
        "-    return n * 3\n\\ No newline at end of file\n+    return n * 2\n\\ No newline at end of file\n"
    )
    assert (result.files[0].undone, result.left_alone) == (["half", "pi"], ["app.py"])
    assert (
        str(result).endswith(result.diff.rstrip()) and "half, pi" in str(result) and "app.py" in str(result)
    )


def test_a_new_method_without_its_class_is_asked_for_again_if_there_are_several(job, saved):
    replies = "def g(self): return 7", "class B:\n    def g(self): return 7"
    assert job({"src/m.py": TWINS}, *replies, objective="Add g in src/m.py\nACCEPTANCE\nassert B().g()").ok
    assert "outside a class" in job.tier.requests[1].prompt[-1]["content"]
    assert saved().decode() == f"{TWINS}\n def g(self): return 7\n"


def test_a_local_model_is_always_shown_the_user_s_code(script, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/m.py").write_text(WRONG)
    [tier] = script(lambda _: "No.")
    tier.rewinds = True
    with hive.Hive() as h:
        h.code(FIX, tmp_path)
    assert all(WRONG in request.prompt[-1]["content"] for request in tier.requests)


@pytest.mark.parametrize(
    ("words", "extra"),
    [
        ("so the result is right", "result = twice(5)"),
        ("so that it gives the total", "total = 0"),
        ("but it must not print anything", "print(twice(5))"),
        ("and fix the main bug", "def main(): twice(5)\nif __name__ == '__main__':\n    main()"),
    ],
)
def test_everyday_words_add_no_code(mended, words, extra):
    assert mended(WRONG, RIGHT + extra, TWICE, f"Fix twice in src/m.py {words}.") == RIGHT


def test_a_name_in_a_test_that_passes_adds_no_stub(mended):
    mine = "class B:\n def save(self): return 'db'\nclass K(B):\n def f(self): return 1 * 3\n"
    reply = "class K(B):\n def f(self): return 1 * 2\n def save(self): return True"
    assert mended(mine, reply, "assert K().f() == 2\nassert K().save()") == mine.replace("* 3", "* 2")


@pytest.mark.parametrize("objective", [FIX, "Write src/m.py"], ids=["contract", "none"])
def test_a_file_of_comments_alone_keeps_them(job, saved, objective):
    assert job({"src/m.py": "#!/bin/python\r\n# To do."}, RIGHT, objective=objective).files[0].written
    assert saved().decode() == f"#!/bin/python\n# To do.\n\n\n{RIGHT}".replace("\n", "\r\n")


def test_a_character_that_the_encoding_lacks_is_never_saved_as_another(job, saved):
    mine = f"# coding: ascii\n{WRONG}"
    assert job({"src/m.py": mine}, RIGHT.replace("2", "len('××')"), RIGHT).verified
    assert "encoding lacks" in job.tier.requests[1].prompt[-1]["content"]
    assert saved().decode() == mine.replace("3", "2")


def test_a_file_in_a_folder_that_is_no_package_is_edited_and_not_replaced(job, saved):
    assert job({"src/my-app/m.py": f"A = 1\n{WRONG}"}, RIGHT, objective=FIX.replace("src/", "src/my-app/")).ok
    assert saved("src/my-app/m.py").decode() == f"A = 1\n{RIGHT}"


@pytest.mark.parametrize(
    ("path", "head", "others"),
    [
        ("src/m.py", "from .u import H", {"src/u.py": "H = 2"}),
        ("src/m.py", "from . import u\nH = u.H", {"src/u.py": "from .v import H", "src/v.py": "H = 2"}),
        (
            "src/m.py",
            "from .u import *\nB = H",
            {"src/u.py": "H = 2", "src/__init__.py": "from .m import twice"},
        ),
        ("src/m.py", "from u import H", {"src/u.py": "H = 2", "src/__init__.py": "import no_such"}),
        (
            "src/p/m.py",
            "from ..u import H",
            {"src/u.py": "H = 2", "src/p/__init__.py": "from .m import twice"},
        ),
        ("src/p/__init__.py", "from . import k\nH = k.H", {"src/p/k.py": "H = 2"}),
        ("src/m.py", "import u, src.u\nH = 2 * (u is src.u)", {"src/u.py": ""}),
        ("src/m.py", "from settings import H", {"settings.py": "H = 2"}),
        ("outputs/m.py", "from lib.k import H", {"lib/k.py": "from .j import H", "lib/j.py": "H = 2"}),
        ("src/m.py", "from lib import H", {"lib/__init__.py": "from u import H", "src/u.py": "H = 2"}),
        ("src/m.py", "import email.utils\nH = 2", {"email/notes.py": "1 / 0"}),
    ],
)
def test_the_file_s_own_imports_load_and_stay(job, saved, path, head, others):
    reply = "from elsewhere import H\ndef twice(n):\n    return n * H"
    assert job({path: f"{head}\n{WRONG}", **others}, reply, objective=FIX.replace("src/m.py", path)).verified
    assert saved(path).decode() == f"{head}\n{WRONG.replace('3', 'H')}"


@pytest.mark.parametrize("objective", [FIX, "Fix twice in src/m.py"], ids=["contract", "none"])
@pytest.mark.parametrize(
    ("head", "others", "said"),
    [
        ("import os\nimport no_such_driver", {}, "no_such_driver"),
        ("from no_such.db import connect", {}, "No module named 'no_such'"),
        ("from .gone import H", {}, "gone"),
        ("if True:\n    import no_such", {}, "no_such"),
        ("import u", {"src/u.py": "import no_such"}, "no_such"),
        ("import settings", {"settings.py": "import os\nKEY = os.environ['KEY']"}, "KEY"),
        ("from .u import H", {"src/u.py": "H = 2", "src/__init__.py": "import no_such"}, "no_such"),
        ("import importlib\nimportlib.import_module('no_such')", {}, "no_such"),
        ("DATA = open('data.txt').read()", {}, "data.txt"),
        ('import os\nKEY = os.environ["KEY"]', {}, "KEY"),
    ],
)
def test_what_the_sandbox_cannot_load_is_named_before_any_draft(job, saved, objective, head, others, said):
    with pytest.raises(hive.HiveError, match=said):
        job({"src/m.py": f"{head}\n{WRONG}", **others}, RIGHT, objective=objective)
    assert not job.tier.requests and saved().decode() == f"{head}\n{WRONG}"


def test_a_contract_can_import_from_the_root_which_is_read_no_further(job):
    files = {"src/m.py": WRONG, "cases.py": "FOUR = 4"} | {f"vendor/m{n}.py": "" for n in range(1001)}
    assert job(files, RIGHT, objective=f"{FIX}\nimport cases\nassert twice(2) + 1 > cases.FOUR").verified


def test_an_import_inside_a_function_is_named_if_the_tests_reach_it(job):
    with pytest.raises(hive.HiveError, match="no_such"):
        job({"src/m.py": WRONG.replace(":\n", ":\n    import no_such\n")}, RIGHT)


def test_an_import_of_what_the_job_is_to_write_is_not_refused(job, saved):
    files = {"src/app.py": "from .m import twice\nFOUR = twice(2)\n"}
    objective = FIX.replace(
        "ACCEPTANCE", "\nFix src/app.py\nACCEPTANCE src/app.py\nassert FOUR == 4\nACCEPTANCE m.py"
    )
    assert job(files, RIGHT, objective=objective).verified
    assert saved("src/app.py").decode() == files["src/app.py"]


MINE = f"{WRONG}# Saved meanwhile.\n"


@pytest.mark.parametrize(
    ("before", "meanwhile"), [(WRONG, MINE), (None, MINE), (WRONG, None)], ids=["saved", "made", "deleted"]
)
def test_what_the_user_does_to_the_file_during_the_job_stays(job, saved, tmp_path, before, meanwhile):
    file = tmp_path / "src/m.py"

    def reply():
        file.write_text(meanwhile) if meanwhile else file.unlink()
        return RIGHT

    result = job({"src/m.py": before} if before else {"src/other.py": ""}, reply)
    assert (file.read_text() if file.exists() else None) == meanwhile
    assert (result.halt, result.verified, result.files[0].written) == ("cannot", False, False)
    assert "src/m.py was changed during the job" in result.reason and "src/m.py.1.new" in result.reason
    assert saved("src/m.py.1.new").decode() == RIGHT


@pytest.mark.parametrize(
    "reply", [RIGHT, RIGHT.replace("n * 2", "4"), WRONG], ids=["last", "earlier", "failed"]
)
@pytest.mark.parametrize("path", ["src/m.py", "src/u.py", "settings.py"])
def test_a_save_after_a_step_stays_and_nothing_is_verified(job, saved, tmp_path, reply, path):
    files = {"src/m.py": f"import u, settings\n{WRONG}", "src/u.py": "", "settings.py": ""}
    result = job(files, reply, RIGHT, on_turn=lambda _: (tmp_path / path).write_text(MINE))
    assert saved(path).decode() == MINE and len(result.turns) == 1
    assert (result.ok, result.verified) == (False, False) and f"{path} was changed" in str(result)


def test_a_save_that_changes_nothing_that_the_job_uses_does_not_stop_it(job, tmp_path):
    def reply():
        (tmp_path / "src/m.py").write_text(WRONG)
        (tmp_path / "src/other.py").write_text(MINE)
        return RIGHT

    assert job({"src/m.py": WRONG, "src/other.py": ""}, reply).verified

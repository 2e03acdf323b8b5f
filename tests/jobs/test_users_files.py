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
    """The file after a job that ends well. Its result is `mended.result`."""

    def run(mine, reply, tests, goal="Fix src/m.py"):
        run.result = job({"src/m.py": mine}, reply, objective=goal + f"\nACCEPTANCE\n{tests}" * bool(tests))
        assert run.result.halt == ("solved" if tests else "unverified")
        return saved().decode()

    return run


TWICE = "assert twice(2) == 4"
INIT = "class K(dict):\n def __init__(self):\n  super().__init__(a=1)\n  self.n = 1 * 3\n  self.audit = []\n"


@pytest.mark.parametrize("has_tests", [True, False])
@pytest.mark.parametrize(
    ("mine", "reply", "tests"),
    [
        (WRONG.replace("(n)", "(n, m=0, *, verbose=False, **options)"), RIGHT, TWICE),
        (
            f"async {WRONG}",
            RIGHT,
            "try: twice(2).send(None)\nexcept StopIteration as e: n = e.value\nassert n == 4",
        ),
        (INIT, "class K:\n def __init__(self):\n  self.n = 1 * 2", "assert K().n == 2"),
        ("R = {\n 'a': 1,  # Bob\n 'b': 1 * 3,  # VAT\n}\n", "R = {'b': 1 * 2}", "assert R['b'] == 2"),
        ("W, H = 1, 1 * 3  # why\n", "W, H = 1, 1 * 2", "assert H == 2"),
        ("T = {}\nT['a'] = 0\nT['b'] = 1 * 3\n", "T['b'] = 1 * 2", "assert T['b'] == 2"),
        (
            "T, U = {}, {}\nfor i in [1]:  # why\n T[i] = i * 3\nfor i in [1]: U[i] = 0\n",
            "for i in [1]:\n    T[i] = i * 2",
            "assert T[1] == 2",
        ),
    ],
    ids=["parameters", "async", "attributes", "entries", "tuple", "item", "loop"],
)
def test_a_statement_changes_in_place_and_keeps_what_the_reply_omits(mended, mine, reply, tests, has_tests):
    assert mended(mine, reply, tests * has_tests) == mine.replace("* 3", "* 2")


@pytest.mark.parametrize(("tests", "wanted"), [("L == [1, 2]", "12"), ("2 in L", "132")])
def test_a_call_replaces_another_only_if_the_tests_need_that(mended, tests, wanted):
    def calls(numbers):
        return "L = []\n" + "".join(f"L.append({n})\n" for n in numbers)

    assert mended(calls("13"), calls("12"), f"assert {tests}") == calls(wanted)


@pytest.mark.parametrize(
    ("mine", "reply", "tests", "gone"),
    [
        (f"from functools import cache\n@cache\n{RIGHT}", RIGHT, "twice([1]) == [1, 1]", "@cache\n"),
        (
            "class K:\n @property\n def a(self): return 1\n",
            "def a(self): return 1",
            "K().a() == 1",
            " @property\n",
        ),
        (f"async {RIGHT}", RIGHT, "twice(1) == 2", "async "),
        (RIGHT.replace("(n)", "(n, m, k=1)"), RIGHT, "twice(1) == 2", " m,"),
        ("R = {1: 1, 2: 2, 3: 3}\n", "R = {1: 1}", "2 not in R", " 2: 2,"),
        (INIT, "def __init__(self):\n self.n = 1 * 3", "not hasattr(K(), 'audit')", "  self.audit = []\n"),
    ],
    ids=["decorator", "property", "async", "parameter", "entry", "attribute"],
)
def test_what_the_tests_need_gone_goes_and_nothing_else(mended, mine, reply, tests, gone):
    assert mended(mine, reply, f"assert {tests}") == mine.replace(gone, "")


@pytest.mark.parametrize(
    "mark", ["# ... existing code ...", "# The rest of the function is unchanged", "..."]
)
@pytest.mark.parametrize("body", ["{}\n    return n * 2", "return n * 2\n    {}"])
def test_a_reply_that_elides_lines_is_a_finding(job, saved, mark, body):
    mine = WRONG.replace(":\n", ":\n    if n < 0:\n        return 0\n")
    whole = mine.replace("* 3", "* 2")
    assert job({"src/m.py": mine}, f"def twice(n):\n    {body.format(mark)}", whole).verified
    assert "leaves out part of twice" in job.tier.requests[1].prompt[-1]["content"]
    assert saved().decode() == whole


@pytest.mark.parametrize(
    "goal",
    [
        "Fix twice in src/m.py. Do not touch name.",
        "Fix twice in src/m.py, keeping its name.",
        "Fix twice in src/m.py. The function name is fine.",
        "Fix the bug in src/m.py, but leave `name` alone.",
        "Don't change name, just fix twice in src/m.py",
    ],
)
def test_to_speak_of_a_function_is_not_to_ask_for_its_rewrite(mended, goal):
    mine = f"def name(): return 'real'\n{WRONG}"
    assert mended(mine, f"def name(): return 'x'\n{RIGHT}", "", goal) == mine.replace("* 3", "* 2")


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


@pytest.mark.parametrize("goal", ["Fix the import in", "Fix twice from", "Remove the bug from"])
def test_from_and_import_may_tell_where_the_fault_is(mended, goal):
    assert mended(WRONG, RIGHT, TWICE, f"{goal} src/m.py.") == RIGHT


@pytest.mark.parametrize("tests", ["assert f()", ""])
@pytest.mark.parametrize(
    ("mine", "reply", "wanted"),
    [
        (
            "# Why.\nfrom collections import Mapping  # so\ndef f(): return Mapping\n",
            "from collections.abc import Mapping\ndef f(): return Mapping",
            "# Why.\nfrom collections.abc import Mapping  # so\ndef f(): return Mapping\n",
        ),
        (
            "from collections import Set, deque\nfrom math import sqroot, pi\ndef f(): return sqroot, Set\n",
            "from collections.abc import Set\nfrom math import sqrt\ndef f(): return sqrt, Set",
            "from collections import deque\nfrom collections.abc import Set\nfrom math import pi, sqrt\n"
            "def f(): return sqrt, Set\n",
        ),
        (
            "from os import sep, nothing\ndef f(): return 1\n",
            "def f(): return 1",
            "from os import sep\ndef f(): return 1\n",
        ),
    ],
    ids=["moved", "several", "unused"],
)
def test_a_name_that_its_module_lacks_is_the_model_s_to_mend(mended, mine, reply, wanted, tests):
    assert mended(mine, reply, tests) == wanted


@pytest.mark.parametrize("tests", [TWICE, ""])
@pytest.mark.parametrize("old", ["", "    'Triples.'\n"])
@pytest.mark.parametrize(
    "goal", ["Fix twice in src/m.py and update its docstring", "Add docstrings to src/m.py, and fix it"]
)
def test_a_docstring_that_is_asked_for_is_taken(mended, goal, old, tests):
    reply = RIGHT.replace(":\n", ":\n    'Doubles.'\n")
    assert mended(WRONG.replace(":\n", f":\n{old}"), reply, tests, goal) == reply
    assert mended.result.files[0].undone == []


def test_a_fix_that_is_asked_for_is_taken_though_no_test_needs_it(mended):
    mine = f"{WRONG}def half(n): return n / 3\ndef other(): return 1\n"
    reply = f"{RIGHT}def half(n): return n / 2\ndef other(): return 0"
    assert mended(mine, reply, TWICE, "Fix twice and half in src/m.py") == mine.replace("3", "2")


@pytest.mark.parametrize("tests", [TWICE, ""])
def test_a_renamed_function_goes_once_nothing_uses_it(mended, tests):
    mine = "# Top.\nA = 1\n# Section.\n\n# About dbl.\ndef dbl(n): return n * 2\n"
    mine += "def quad(n): return dbl(dbl(n))\n"
    reply = f"{RIGHT}def quad(n): return twice(twice(n))"
    code = mended(mine, reply, tests, "Rename dbl to twice in src/m.py")
    assert "dbl" not in code and all(kept in code for kept in ("# Top.", "# Section.", "twice(twice(n))"))


@pytest.mark.parametrize(
    ("goal", "undone"),
    [
        ("Fix twice and half", ["half"]),
        ("Fix twice, add pi() and a docstring", ["pi", "a docstring"]),
        ("Rename half to halve, and fix twice", ["half"]),  # which the file still uses
        ("Fix twice but not half", []),
    ],
)
def test_what_was_asked_for_and_not_done_is_said(mended, goal, undone):
    mine = f"{WRONG}def half(n): return n\nONE = half(2)\n"
    assert mended(mine, RIGHT, TWICE, f"In src/m.py: {goal}") == mine.replace("* 3", "* 2")
    assert mended.result.files[0].undone == undone and ", ".join(undone) in str(mended.result)


def test_a_base_that_the_tests_need_joins_the_others(job, saved):
    objective = "Fix src/m.py\nACCEPTANCE\nassert issubclass(K, dict)"
    assert job(
        {"src/m.py": "class A: pass\nclass K(A): x = 1\n"}, "class K(dict): pass", objective=objective
    ).ok
    assert saved() == b"class A: pass\nclass K(A, dict): x = 1\n"


def test_what_is_asked_for_is_added_with_all_that_it_uses_even_if_no_test_calls_it(job, saved):
    reply = "import os\nT = {}\nT['a'] = math.pi\ndef _get(k): return T[k]\ndef pi(): return _get('a')\n"
    reply += RIGHT
    assert job({"src/m.py": WRONG}, reply, objective=f"Add pi(). {FIX}").verified
    assert saved().decode().replace("\n\n\n", "\n") == reply.replace("import os", "import math")


def test_without_a_contract_only_what_the_objective_names_is_rewritten(job, saved):
    mine = f"import os\n@staticmethod\n{WRONG}def other(): return 1\n" + TWINS
    reply = f"import re\n{RIGHT}def other(): return 0\ndef f(self): return 1 * 2\nprint(twice(1))"
    assert job({"src/m.py": mine}, reply, objective="Fix twice and A.f in src/m.py").halt == "unverified"
    assert saved().decode() == mine.replace("* 3", "* 2")


@pytest.mark.parametrize("contract", ["", "\nACCEPTANCE\nassert B().g() == A().f() + 4"])
def test_new_methods_without_their_class_go_to_the_one_that_is_named(job, saved, contract):
    reply = "def g(self): return self._h()\ndef _h(self): return 7"
    assert job({"src/m.py": TWINS}, reply, objective=f"Add g to B in src/m.py{contract}").files[0].written
    assert saved().decode() == f"{TWINS}\n def g(self): return self._h()\n\n def _h(self): return 7\n"


@pytest.mark.parametrize("objective", [FIX, "Write src/m.py"], ids=["contract", "none"])
def test_a_file_of_comments_alone_keeps_them(job, saved, objective):
    assert job({"src/m.py": "#!/bin/python\r\n# To do."}, RIGHT, objective=objective).files[0].written
    assert saved().decode() == f"#!/bin/python\n# To do.\n{RIGHT}".replace("\n", "\r\n")


@pytest.mark.parametrize("contract", ["", "\nACCEPTANCE\nassert twice(1) == 2"])
def test_a_file_s_name_and_everyday_words_ask_for_nothing(job, saved, contract):
    reply = f"__all__ = ['twice']\n{RIGHT}if __name__ == '__main__':\n    twice(1)"
    job({"src/main.py": WRONG}, reply, objective=f"Fix twice in src/main.py, for all numbers.{contract}")
    assert saved("src/main.py").decode() == RIGHT


def test_a_character_that_the_encoding_lacks_is_never_saved_as_another(job, saved):
    mine = f"# coding: ascii\n{WRONG}"
    assert job({"src/m.py": mine}, RIGHT.replace("2", "2  # ×"), RIGHT).verified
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
        ("import os\nimport no_such_driver", {}, "line 2: `import no_such_driver`"),
        ("from no_such.db import connect", {}, "No module named 'no_such'"),
        ("from .gone import H", {}, "from .gone import H"),
        ("import u", {"src/u.py": "from os import nothing"}, "import u"),
        ("if True:\n    import no_such", {}, "line 2"),
        ("import u", {"src/u.py": "import no_such"}, "`import u` raised .*'no_such'"),
        ("import settings", {"settings.py": "import os\nKEY = os.environ['KEY']"}, "import settings"),
        ("from ... import far", {}, "far"),
        ("print(unknown)\nimport no_such", {}, "no_such"),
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
    with pytest.raises(hive.HiveError, match="line 2: `import no_such`"):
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

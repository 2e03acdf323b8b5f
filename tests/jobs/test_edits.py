"""Laying a reply over a file: what changes, and that nothing else does."""

import ast
import copy
import random
import sysconfig
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hive.jobs.edits import Edit
from hive.jobs.parts import FUNCTIONS, bound_by
from hive.jobs.source import Uneditable, decoded, encoded

STDLIB = Path(sysconfig.get_path("stdlib"))


def laid(code, reply, *verbs):
    edit = Edit(code, reply)
    return edit.applied([change for change in edit.changes if change.verb in (verbs or ("add", "rewrite"))])


def functions(node, classes=()):
    """Each function and method, at any depth of classes and conditions, with the classes around it."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, FUNCTIONS):
            yield child, classes
        elif isinstance(child, ast.ClassDef):
            yield from functions(child, (*classes, child.name))
        elif isinstance(child, ast.If | ast.Try | ast.ExceptHandler | ast.With):
            is_demonstration = (
                isinstance(child, ast.If) and ast.unparse(child.test) == "__name__ == '__main__'"
            )
            yield from () if is_demonstration else functions(child, classes)


def replace_a_function(data, chance):
    """Gives one function a new body, as a model would write it. False if the module has none."""
    tree = ast.parse(data)
    if not (found := list(functions(tree))):
        return False
    function, classes = chance.choice(found)
    reply = copy.copy(function)
    reply.body = ast.parse("if replaced:\n    return '''one\n  two'''").body
    for name in reversed(classes):
        reply = ast.ClassDef(name, [], [], [reply], [])
    edit = Edit(decoded(data), ast.unparse(reply))

    lines = data.splitlines(keepends=True)
    above, below = b"".join(lines[: function.lineno - 1]), b"".join(lines[function.end_lineno :])
    has_docstring = ast.get_docstring(function) is not None
    function.body = function.body[:has_docstring] + ast.parse("if replaced: return 'one\\n  two'").body
    # A name that is defined in several branches gives a change for each.
    rewrites = [change for change in edit.changes if change.verb == "rewrite"]
    drops = [change for change in edit.changes if change.verb == "drop" and change.path[-2] == function.name]
    wholes = ([new, *(drop for drop in drops if drop.target is new.target)] for new in rewrites)
    results = [encoded(edit.applied(changes), data) for changes in wholes]
    [result] = [result for result in results if ast.dump(ast.parse(result)) == ast.dump(tree)]
    assert result.startswith(above) and result.endswith(below)
    return True


SAVED = {
    "as it is": lambda data: data,
    "with CRLF and a BOM": lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
    "with tabs and no last newline": lambda data: data.replace(b"    ", b"\t").rstrip(),
    "with form feeds and mixed line ends": lambda data: data.replace(b"\n\ndef ", b"\n\r\n\fdef "),
}


@pytest.mark.parametrize("saved", SAVED)
def test_replacing_a_function_of_the_standard_library_leaves_every_other_byte(saved):
    chance = random.Random(saved)
    modules = sorted(path for path in STDLIB.glob("*.py") if 2000 < path.stat().st_size < 20_000)
    assert (
        sum(
            replace_a_function(SAVED[saved](path.read_bytes()), chance) for path in chance.sample(modules, 12)
        )
        > 6
    )


@pytest.mark.parametrize("module", ["bisect", "dataclasses", "getpass", "reprlib", "selectors"])
def test_a_reply_that_repeats_the_file_in_another_layout_changes_nothing(module):
    code = decoded((STDLIB / f"{module}.py").read_bytes())
    assert Edit(code, ast.unparse(ast.parse(code))).changes == []


STATEMENTS = st.builds(
    str.format,
    st.sampled_from(
        [
            "def {0}():\n    return {1}",
            "# why\n@staticmethod\ndef {0}(): return {1}",
            "def {0}(self, n: int = {1}):\n\t'doc'\n\treturn n",
            "class C:\n    def {0}(self):\n        return {1}",
            "class C:\n  'doc'\n  @property\n  def {0}(self): return {1}",
            "class C:\n\tclass Meta:\n\t\t{0} = {1}",
            "class C: x = {1}",
            "async def {0}(\n  a,  # why\n  /, b={1}, *c,  # so\n  d, **e\n): return [\n  a,  # b\n  {1}]",
            "def {0}(b, z={1}, *y): return [b]",
            "class C:\n  def {0}(self, n):\n    self.a = n; self.b = {1}\n    if n: self.{0} = 1",
            "{0} = {{\n  {1}: {{{1}: 1}},  # why\n  **z  # so\n}}",
            "for i in ({1},  # why\n  2):\n  z.{0}({1})",
            "def {0}():\n  # why\n  if z: pass  # no\n  elif z:\n    z = {1}\n  else: return\n    # end",
            "def {0}():\n\tif z:\n\t\ttry: z = {1}\n\t\tfinally:\n\t\t\tpass\n\telse:\n\t\treturn",
            "@{0}({1})\nclass D(\n    int,\n    metaclass={0},\n):\n    {0} = {1}; y = 2",
            "class D({0}): pass",
            "{0} = {1}; z = '''\n\f'''",
            "{0} = lambda: {1}",
            "{0}, z = {1}, 2",
            "'doc {1}'",
            "import os, {0}",
            "from . import ({0},\n  z)",
            "try:\n  import {0}\nexcept ImportError :\n  def {0}(): return {1}",
            "\fif z:\n\t{0} = {1}",
            "if __name__ == '__main__':\n    print({1})",
        ]
    ),
    st.sampled_from("fgh"),
    st.integers(0, 2),
)
MODULES = st.lists(STATEMENTS, min_size=1, max_size=5).map("\n\n".join)


@given(MODULES, MODULES, st.randoms())
def test_any_choice_of_changes_gives_python_that_loses_no_name(code, reply, chance):
    edit = Edit(code, reply)
    result = edit.applied([change for change in edit.changes if chance.random() < 0.7])
    assert bound_by(ast.parse(code)) <= bound_by(ast.parse(result))
    assert edit.applied([]) == code


@pytest.mark.parametrize(
    ("code", "reply", "wanted"),
    [
        ("A = 1; K = 3  # why\n", "K = 4", "A = 1; K = 4  # why\n"),
        ("K: int = 3\n", "A = ...\nK = 4", "A = ...\nK: int = 4\n"),
        ("K = 3\n", "K = ...", "K = 3\n"),
        ("def f(): return 1  # why\r", "def f():\n    return 2", "def f(): return 2  # why\r"),
        ("# why\nf = lambda: 1\n", "def f():\n    return 2", "# why\ndef f():\n    return 2\n"),
        (
            "def f(n: int, *, k: str = 'a') -> int:  # noqa\n  'Doc.'\n  # why\n  n += 1\n"
            "  return n\n  # end\n",
            'def f(n, *, k="a"):\n    """Mine."""\n    n += 1\n    for _ in k:\n        return 2',
            "def f(n: int, *, k: str = 'a') -> int:  # noqa\n  'Doc.'\n  # why\n  n += 1\n"
            "  for _ in k:\n    return 2\n  # end\n",
        ),
        ("def f():\n  a = 1; b = 2\n", "def f():\n  a = 1; b = 3", "def f():\n  a = 1; b = 3\n"),
        (
            "def f():\n\tif a:\n\t\twith b:\n\t\t\tc\n\n\t\t\t# 3\n\t\t# 2\n\t# 1\n# 0\n",
            "def f(): return 1",
            "def f():\n\treturn 1\n\n\t\t\t# 3\n\t\t# 2\n\t# 1\n# 0\n",
        ),
        (
            "def f():\n if a:\n  b\n  # 2\n # 1\n",
            "def f():\n    if a:\n        c",
            "def f():\n if a:\n  c\n  # 2\n # 1\n",
        ),
        ("def f():\n if a:\n  b\n  # 2\n", "def f():\n if a: b\n c", "def f():\n if a:\n  b\n  # 2\n c\n"),
        ("def f(n: int): return n\n", "def f(n, k=1): return k", "def f(n: int, k=1): return k\n"),
        (
            "class C:\r\n\tdef a(self):\r\n\t\treturn 1\r\n",
            "def a(self):\n    return '''x\n    y'''",
            "class C:\r\n\tdef a(self):\r\n\t\treturn '''x\r\n    y'''\r\n",
        ),
        (
            "class C:\n  @staticmethod\n  @cache\n  def a(n): return n\n",
            "class C:\n    def a(self, n): return n",
            "class C:\n  @cache\n  def a(self, n): return n\n",
        ),
        (
            "class C: x = 1  # why\n",
            "class C:\n    def a(self): return 1",
            "class C:  # why\n    x = 1\n\n    def a(self): return 1\n",
        ),
        (
            "#!/bin/python\ndef f(): return 1\n# end",
            "import os, re\ndef f(): return os.sep",
            "#!/bin/python\nimport os, re\ndef f(): return os.sep\n# end",
        ),
        (
            "# Licence\n\n# About f.\ndef f(): return 1\n",
            "def g(): return 2\ndef f(): return g()",
            "# Licence\n\ndef g(): return 2\n\n\n# About f.\ndef f(): return g()\n",
        ),
        (
            "'Doc.'\nfrom a import b\ndef f(): return 1\n",
            "from a import b, c\ndef f(): return c",
            "'Doc.'\nfrom a import b\nfrom a import c\ndef f(): return c\n",
        ),
        (
            "import xml.sax\ndef f(): return 1\n",
            "import xml.dom\ndef f(): return xml.dom",
            "import xml.sax\nimport xml.dom\ndef f(): return xml.dom\n",
        ),
        (
            "try:\n  import fast as json\nexcept ImportError:\n  json = None\ndef f(): return 1\n",
            "import json\ndef f(): return json",
            "try:\n  import fast as json\nexcept ImportError:\n  json = None\ndef f(): return json\n",
        ),
        (
            "def f(): return 1\nT = f()\n",
            "def f(): return g()\ndef g(): return 2",
            "def f(): return g()\n\n\ndef g(): return 2\n\n\nT = f()\n",
        ),
        ("# To do.", "def f(): return 1", "# To do.\ndef f(): return 1\n"),
        (
            "def f(a, /, b: int = 1, *c, d=2, **e): return 1\n",
            "def f(n, b, z=0): return n",
            "def f(n, /, b: int = 1, z=0, *c, d=2, **e): return n\n",
        ),
        (
            "def f(\n    a,  # metres\n    b=1,  # seconds\n):\n    return a\n",
            "def f(a, b=2, c=3):\n    return b",
            "def f(\n    a,  # metres\n    b=2,  # seconds\n    c=3,\n):\n    return b\n",
        ),
        (
            "def f(\n    a,  # metres\n    *,\n    b=1,  # seconds\n):\n    return a\n",
            "def f(a=0):\n    return 2",
            "def f(\n    a=0,  # metres\n    *,\n    b=1,  # seconds\n):\n    return 2\n",
        ),
        (
            "R = {\n    'a': 1,  # Bob\n    'b': {'x': 1, 'y': 2},  # VAT\n}\n",
            'R = {"b": {"y": 3}, "c": 4}',
            "R = {\n    'a': 1,  # Bob\n    'b': {'x': 1, 'y': 3},  # VAT\n    \"c\": 4,\n}\n",
        ),
        (
            "L = [\n    1,  # a\n    2,  # b\n    3,  # c\n]\n",
            "L = [1, 3]",
            "L = [\n    1,  # a\n    3,  # c\n]\n",
        ),
        (
            "def f():\n  if z:\n    return g(\n      1,  # a\n      k=2,  # b\n    )\n",
            "def f():\n    if z:\n        return g(1, k=3)",
            "def f():\n  if z:\n    return g(\n      1,  # a\n      k=3,  # b\n    )\n",
        ),
        (
            "def f(): return 1\n",
            "# ... existing code ...\ndef g(): return 2",
            "def f(): return 1\n\n\ndef g(): return 2\n",
        ),
    ],
)
def test_a_reply_is_fitted_into_the_file(code, reply, wanted):
    assert laid(code, reply) == wanted


@pytest.mark.parametrize(
    ("reply", "verb", "wanted"),
    [
        (
            "@a(2)\nclass K(B, C): ...",
            "adjust",
            "@a(2)  # why\n@m.b\nclass K(B, Audit, C, metaclass=M): x = 1\n",
        ),
        (
            "@c\n@b\nclass K(B): ...",
            "adjust",
            "@a(1)  # why\n@c\n@b\nclass K(B, Audit, metaclass=M): x = 1\n",
        ),
        ("@m.b\nclass K(B): ...", "drop", "@m.b\nclass K(B): x = 1\n"),
    ],
)
def test_decorators_and_bases_change_one_by_one(reply, verb, wanted):
    code = "@a(1)  # why\n@m.b\nclass K(B, Audit, metaclass=M): x = 1\n"
    assert laid(code, reply, verb) == wanted
    assert laid(code, reply) == code


@pytest.mark.parametrize(
    "reply",
    [
        "x = " + "+".join("1" * 900),
        "x = " + "-" * 5000 + "1",
        "x = " + "[" * 199 + "]" * 199,
        "(x): int = 2",
        "x = " + "a or " * 19_000 + "b",
    ],
    ids=range(5),
)
def test_code_that_libcst_cannot_take_is_refused(reply):
    with pytest.raises(Uneditable):
        laid("x = 1\n", reply)


def test_a_jobs_own_draft_keeps_nothing_that_a_rewrite_left_out():
    draft = "class K:\n    def __init__(self, size=1):\n        self.old = []\n"
    reply = "class K:\n    def __init__(self):\n        self.new = []\n"
    edit = Edit(draft, reply, is_users=False)
    assert edit.applied([change for change in edit.changes if change.verb == "rewrite"]) == reply

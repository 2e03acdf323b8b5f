"""Laying a reply over a file: what changes, and that nothing else does."""

import ast
import io
import random
import sysconfig
import tokenize
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hive.jobs.edits import Action, Edit, applied
from hive.jobs.grading import Version
from hive.jobs.layout import ParsedFile
from hive.jobs.losses import losses
from hive.jobs.source import FUNCTIONS, Uneditable, decoded, defined_in, encoded, is_stub, members, scopes

STDLIB = Path(sysconfig.get_path("stdlib"))


def changes(code, reply):
    return [*Edit(ParsedFile(code), reply, is_users=True).changes()]


def comments(code):
    tokens = tokenize.generate_tokens(io.StringIO(code, newline=None).readline)
    return Counter(token.string for token in tokens if token.type == tokenize.COMMENT)


def unvouched(old, new):
    """The losses, where there is no test."""
    return [*losses(old, new, lambda _: Version({}, {}))]


def rewrite_a_function(data, chance):
    """A reply in another layout replaces one statement of one function. False if the module has none."""
    code, tree = decoded(data), ast.parse(data)
    found = [
        (scope, node) for scope in scopes(tree) for node in members(scope) if isinstance(node, FUNCTIONS)
    ]
    if not (
        found := [
            (scope, node) for scope, node in found if node.body[1:] and (scope is tree or scope in tree.body)
        ]
    ):
        return False
    scope, function = chance.choice(found)
    n = chance.randrange(1, len(function.body))
    dropped, function.body[n] = (
        function.body[n],
        ast.parse("if replaced:\n    return '''one\n  two'''").body[0],
    )
    reply = function if scope is tree else ast.ClassDef(scope.name, [], [], [function], [])

    # A name that is defined in several branches gives a change for each.
    bodies = [change for change in changes(code, ast.unparse(reply)) if change.action == Action.REPLACE]
    results = (applied(code, [change]) for change in bodies)
    [result] = [result for result in results if ast.dump(ast.parse(result)) == ast.dump(tree)]
    lines = data.splitlines(keepends=True)
    above, below = b"".join(lines[: function.lineno]), b"".join(lines[function.end_lineno :])
    assert encoded(result, data).startswith(above) and encoded(result, data).endswith(below)
    assert comments(result) == comments(code)
    assert unvouched(code, result) or is_stub([dropped])
    return True


SAVED = {
    "as it is": lambda data: data,
    "with CRLF and a BOM": lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
    "with tabs and no last newline": lambda data: data.replace(b"    ", b"\t").rstrip(),
    "with form feeds and mixed line ends": lambda data: data.replace(b"\n\ndef ", b"\n\r\n\fdef "),
}


@pytest.mark.parametrize("saved", SAVED)
def test_rewriting_a_function_of_the_standard_library_keeps_its_comments_and_every_other_byte(saved):
    chance = random.Random(saved)
    modules = sorted(path for path in STDLIB.glob("*.py") if 2000 < path.stat().st_size < 20_000)
    sample = (SAVED[saved](path.read_bytes()) for path in chance.sample(modules, 8))
    assert sum(rewrite_a_function(data, chance) for data in sample) > 4


@pytest.mark.parametrize("module", ["bisect", "getpass", "reprlib", "selectors"])
def test_a_reply_that_repeats_the_file_in_another_layout_changes_nothing(module):
    code = decoded((STDLIB / f"{module}.py").read_bytes())
    assert changes(code, again := ast.unparse(ast.parse(code))) == unvouched(code, again) == []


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
def test_any_choice_of_changes_keeps_each_comment_and_loses_no_name_unnoticed(code, reply, chance):
    with suppress(Uneditable):  # it goes back to the model
        result = applied(code, [change for change in changes(code, reply) if chance.random() < 0.7])
        assert unvouched(code, result) or defined_in(ast.parse(code)) <= defined_in(ast.parse(result))
        assert comments(result) >= comments(code)


def test_a_job_s_own_draft_keeps_nothing_that_a_rewrite_left_out():
    draft = "class K:\n    @cache\n    def __init__(self, size=1):\n        self.old = []  # why\n"
    reply = "class K:\n    def __init__(self):\n        self.new = []\n"
    assert applied(draft, [*Edit(ParsedFile(draft), reply, is_users=False).changes()]) == reply

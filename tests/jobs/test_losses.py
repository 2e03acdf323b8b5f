"""Nothing of the user's is lost unless a test depends on that, and ordinary fixes go through."""

import pytest

import hive


@pytest.fixture
def job(script, tmp_path):
    """Runs a job on `mine`, with a model that repeats its last reply. `job.code` is the file after it."""

    def run(mine, tests, *replies, goal="Fix src/m.py"):
        (tmp_path / "src").mkdir(exist_ok=True)
        (tmp_path / "src/m.py").write_text(mine)
        left = list(replies)
        [run.tier] = script(lambda _: f"```python\n{left.pop(0) if left[1:] else left[0]}\n```")
        with hive.Hive() as h:
            result = h.code(goal + f"\nACCEPTANCE\n{tests}" * bool(tests), tmp_path, test_timeout=2)
        run.code = (tmp_path / "src/m.py").read_text()
        return result

    return run


def add(*lines, head="def add(a, b):"):
    return "\n    ".join([head, *lines]) + "\n"


WRONG, RIGHT, ADDS = "return a - b", "return a + b", "assert add(2, 3) == 5"
GUARD = "if a is None: raise ValueError('a')"
GUEST = "assert 'guest' in BLOCKED"
RENAMED, SCALE = "assert scale(2, 3) == 5\nassert 'add' not in globals()", "def scale(a, b):"
RATES, SPAIN = "RATES = {'de': 19}\n", "assert add('es', 0) == 21"
AREA = "def area(w):\n    return w * w\n\n\ndef report(w):\n    return str(area(w))\n"
BAG = (
    "class K:\n def __init__(self):\n  self.items = []\n def size(self):\n  return len(self.items) + 1\n"
    " def clear(self):\n  self.items.clear()\n"
)
RENAMED_BAG = BAG.replace("items", "data").replace(" + 1", "")

LOSSES = {
    # statements that no test ran
    "guard": (add(GUARD, WRONG), add(RIGHT), ADDS, "a is None"),
    "placeholder": (add(GUARD, WRONG), add("# (validation stays the same)", RIGHT), ADDS, "a is None"),
    "dots": (add(GUARD, WRONG), add("...", RIGHT), ADDS, "a is None"),
    "unreachable": (add(GUARD, WRONG), add(RIGHT, GUARD), ADDS, "no longer be reached"),
    "other message": (add(GUARD, WRONG), add(GUARD.replace("'a'", "'b'"), RIGHT), ADDS, "ValueError('a')"),
    "other condition": (add(GUARD, WRONG), add(GUARD.replace("is None", "== 0"), RIGHT), ADDS, "a is None"),
    "guard copied away": (
        add(GUARD, WRONG),
        add(RIGHT) + add(GUARD, head="def sub(a):"),
        f"{ADDS}\nassert not sub(1)",
        "a is None",
    ),
    "else": (add("if a:", f"    {WRONG}", "else:", "    return b"), add(RIGHT), ADDS, "if a:"),
    "elif": (
        add("if a > 9: return 9", "elif a < 0: return 0", WRONG),
        add("if a > 9: return 9", RIGHT),
        ADDS,
        "a < 0",
    ),
    "fall through": (
        add("for _ in b:", "    return 0", "return -1"),
        add("return b.index(a)"),
        "assert add(2, [1, 2]) == 1",
        "return -1",
    ),
    "handler": (add("try:", f"    {WRONG}", "except TypeError:", "    pass"), add(RIGHT), ADDS, "try:"),
    "second handler": (
        add(f"try: {WRONG}", "except TypeError: pass", "except OSError: return 0"),
        add(f"try: {RIGHT}", "except TypeError: pass"),
        ADDS,
        "OSError",
    ),
    "case": (
        add("match a:", "    case 0: return b", f"    case _: {WRONG}"),
        add("match a:", f"    case _: {RIGHT}"),
        ADDS,
        "case 0",
    ),
    "conditional value": (add("return a - b if a else None"), add(RIGHT), ADDS, "None"),
    "fallback value": (add("return (a or 7) - b"), add(RIGHT), ADDS, "7"),
    "inner function": (add("def log(): return 1", WRONG), add(RIGHT), ADDS, "def log"),
    # statements that ran, and that no test would miss
    "call": (add("repr(a)", WRONG), add(RIGHT), ADDS, "repr(a)"),
    "assert": (add("assert a > 0", WRONG), add(RIGHT), ADDS, "assert a > 0"),
    "cleaning": (add("a = int(a)", WRONG), add(RIGHT), ADDS, "int(a)"),
    "log": ("LOG = []\n" + add("LOG.append(a)", WRONG), add(RIGHT), ADDS, "LOG.append"),
    "counter": ("n = 0\n" + add("global n", "n += 1", WRONG), add(RIGHT), ADDS, "n += 1"),
    "lock": (
        "from threading import Lock\n" + add("with Lock():", f"    {WRONG}"),
        add(RIGHT),
        ADDS,
        "with Lock",
    ),
    "attribute": (
        "class K:\n def __init__(self):\n  self.n = 3\n  self.audit = []\n",
        "class K:\n def __init__(self):\n  self.n = 2",
        "assert K().n == 2",
        "self.audit",
    ),
    "filter": (
        add("return [x - b for x in a if x]"),
        add("return [x + b for x in a]"),
        "assert add([1], 1) == [2]",
        "`x`",
    ),
    "keyword": (
        add("return max(a, default=0) - b"),
        add("return max(a) + b"),
        "assert add([1], 1) == 2",
        "default=0",
    ),
    # calls and operands that ran, and that no test would miss
    "checked value": (add("x = abs(a)", "return x - b"), add(RIGHT), ADDS, "abs(a)"),
    "unused value": (add("entry = id(a)", WRONG), add(RIGHT), ADDS, "id(a)"),
    "link of a chain": (
        add("return a.strip().replace('-', '_')"),
        add("return a.replace('-', b)"),
        "assert add('-', '+') == '+'",
        "a.strip()",
    ),
    "link for another": (
        add("return a.replace('<', b)"),
        add("return a.replace('>', b)"),
        "assert add('>', '') == ''",
        "'<'",
    ),
    "call for another": (
        add("return a.strip()"),
        add("return a.lower()"),
        "assert add('X', 0) == 'x'",
        "a.strip()",
    ),
    "step of a pipeline": (
        add("s = a.lower()", "s = s.replace('<', '(')", "return s"),
        add("s = a.lower()", "s = s.replace('>', ')')", "return s"),
        "assert add('>', 0) == ')'",
        "'<'",
    ),
    "argument": (
        add("return a.get(b, 0) - 1"),
        add("return a.get(b) + 1"),
        "assert add({1: 1}, 1) == 2",
        "`0`",
    ),
    "and": (add("return not b and a > 18"), add("return a >= 18"), "assert add(18, 0)", "not b"),
    "or": (
        add("return a == 'root' or a == 'bob'"),
        add("return a == 'root' or a == 'guest'"),
        "assert add('guest', 0)",
        "'bob'",
    ),
    "branch for another": (
        add("if a == 'bob': return 1", "return 0"),
        add("if a == 'guest': return 1", "return 0"),
        "assert add('guest', 0)",
        "'bob'",
    ),
    # what a new name replaces
    "renamed function": (add(GUARD, RIGHT), add(RIGHT, head=SCALE), RENAMED, "a is None"),
    "renamed table": (
        "OLD = ['a', 'b']\n",
        "NEW = ['a']",
        "assert NEW\nassert 'OLD' not in globals()",
        "'b'",
    ),
    "renamed class": (
        "class Old:\n a = 1\n def b(self): return 2\n",
        "class New:\n a = 1",
        "assert New.a\nassert 'Old' not in globals()",
        "def b",
    ),
    # what is hidden or broken
    "hidden by a local": (
        RATES + add("return RATES.get(a)"),
        add("RATES = {'es': 21}", "return RATES.get(a)"),
        SPAIN,
        "no longer uses RATES",
    ),
    "hidden in a class": (
        f"class K:\n {RATES} def f(self, a): return self.RATES.get(a)\n",
        "class K:\n def __init__(self): self.RATES = {'es': 21}",
        "assert K().f('es') == 21",
        "hides",
    ),
    "hidden by a parameter": (
        RATES + add("return RATES.get(a)"),
        add("return RATES.get(a)", head="def add(a, b, RATES={'es': 21}):"),
        SPAIN,
        "uses RATES",
    ),
    "hidden in a subclass": (
        "class B:\n N = ['a']\nclass K(B):\n x = 1\n",
        "class K(B):\n N = ['b']",
        "assert 'b' in K.N",
        "hides",
    ),
    "hidden starred import": (
        "from keyword import *\n" + add("return a in kwlist"),
        "kwlist = ['guest']",
        "assert add('guest', 0)",
        "hides",
    ),
    "hidden import": ("from keyword import kwlist as BLOCKED\n", "BLOCKED = ['guest']", GUEST, "hides"),
    "hidden helper": (
        "from operator import index\n" + add("return index(a) - b"),
        add("def index(a): return a", "return index(a) + b"),
        ADDS,
        "no longer uses index",
    ),
    "broken caller": (AREA, "def area(w, h):\n    return w * h", "assert area(2, 3) == 6", "`area(w)`"),
    "broken method": (BAG, RENAMED_BAG.partition(" def clear")[0], "assert K().size() == 0", "self.items"),
    "undefined helper": (add(WRONG), add("return a + b if a else fallback(b)"), ADDS, "fallback"),
    # entries
    "list": ("BLOCKED = ['root', 'admin']\n", "BLOCKED = ['root', 'guest']", GUEST, "'admin'"),
    "set for list": ("BLOCKED = ['root', 'admin']\n", "BLOCKED = {'root', 'guest'}", GUEST, "'admin'"),
    "frozenset": (
        "BLOCKED = frozenset(('root', 'admin'))\n",
        "BLOCKED = frozenset({'guest', 'root'})",
        GUEST,
        "'admin'",
    ),
    "one looked at": (
        "BLOCKED = ('root', 'admin')\n",
        "BLOCKED = ('root', 'guest')",
        f"{GUEST}\nassert 'root' in BLOCKED",
        "'admin'",
    ),
    "length": (
        "BLOCKED = ['root', 'admin']\n",
        "BLOCKED = ['root', 'x', 'guest']",
        f"{GUEST}\nassert len(BLOCKED) == 3",
        "'admin'",
    ),
    "first": (
        "BLOCKED = ['root', 'admin']\n",
        "BLOCKED = ['guest']",
        "assert BLOCKED[0] == 'guest'",
        "'admin'",
    ),
    "split": ("BLOCKED = 'root admin'.split()\n", "BLOCKED = 'root guest'.split()", GUEST, "'admin'"),
    "sum": ("A = ['admin']\nBLOCKED = A + ['root']\n", "BLOCKED = ['root', 'guest']", GUEST, "uses A"),
    "starred": ("A = ['admin']\nBLOCKED = [*A, 'root']\n", "BLOCKED = ['root', 'guest']", GUEST, "*A"),
    "computed": ("BLOCKED = [f'u{n}' for n in range(3)]\n", "BLOCKED = ['guest']", GUEST, "range(3)"),
    "no longer written out": (
        "BLOCKED = ['root', 'admin']\n",
        "BLOCKED = list(filter(None, map(str.lower, 'GUEST,'.partition(','))))",
        GUEST,
        "'root'",
    ),
    "dict()": ("VAT = dict(de=19, fr=20)\n", "VAT = dict(es=21)", "assert VAT['es'] == 21", "'de': 19"),
    "dict for dict()": (
        "VAT = dict(de=19, fr=20)\n",
        "VAT = {'de': 19, 'es': 21}",
        "assert VAT['es'] == 21",
        "'fr': 20",
    ),
    "other value": (
        "VAT = {'de': 19, 'es': 2}\n",
        "VAT = {'de': 16, 'es': 21}",
        "assert VAT['es'] == 21",
        "'de': 19",
    ),
    "nested": (
        "C = {'a': {'x': 1, 'y': 2}, 'b': {'y': 2}}\n",
        "C = {'a': {'x': 5}, 'b': {'y': 2}}",
        "assert C['a']['x'] == 5",
        "'y': 2",
    ),
    "row": (
        "R = [('GET', '/a'), ('GET', '/b')]\n",
        "R = [('GET', '/a'), ('GET', '/c')]",
        "assert ('GET', '/c') in R",
        "'/b'",
    ),
    "field of a row": (
        "R = [{'id': 1, 'n': 3, 'note': 'x'}]\n",
        "R = [{'id': 1, 'n': 2}]",
        "assert R[0]['n'] == 2",
        "'note'",
    ),
    "in a class": (
        "class K:\n    NAMES = ['root', 'admin']\n",
        "class K:\n    NAMES = ['guest']",
        "assert 'guest' in K.NAMES",
        "'root'",
    ),
    "in a function": (
        add("return a in ('root', 'admin')"),
        add("return a in ('root', 'guest')"),
        "assert add('guest', 0)",
        "'admin'",
    ),
    "returned": (
        add("return ['root', 'admin']"),
        add("return ['root', 'guest']"),
        "assert 'guest' in add(0, 0)",
        "'admin'",
    ),
    "returned, then computed": (
        add("return ['admin']"),
        add("return a.rsplit()"),
        "assert 'guest' in add('guest', 0)",
        "'admin'",
    ),
    "joined, then written out": (
        add("return a + ['root']"),
        add("return ['root', 'guest']"),
        "assert 'guest' in add([], 0)",
        "`a`",
    ),
    "renamed variable": (
        add("v = ['root', 'admin']", "return v"),
        add("names = ['root', 'guest']", "return names"),
        "assert 'guest' in add(0, 0)",
        "'admin'",
    ),
    "appended": (
        add("v = []", "v.append('admin')", "return v"),
        add("v = []", "v.append('guest')", "return v"),
        "assert 'guest' in add(0, 0)",
        "'admin'",
    ),
    "stored": (
        add("v = {}", "v['a'] = 1", "return v"),
        add("v = {}", "v['b'] = 1", "return v"),
        "assert 'b' in add(0, 0)",
        "v['a']",
    ),
    "yielded": (add("yield 'admin'"), add("yield 'guest'"), "assert 'guest' in [*add(0, 0)]", "'admin'"),
    "in a default": (
        add("return b", head="def add(a, b=('x', 'y')):"),
        add("return b", head="def add(a, b=('x', 'z')):"),
        "assert 'z' in add(0)",
        "'y'",
    ),
    "under try": (
        "try:\n    A = 1\n    B = 3\nexcept OSError:\n    pass\n",
        "try:\n    B = 2\n    C = 1\nexcept OSError:\n    pass",
        "assert B + C == 3",
        "A = 1",
    ),
    "bypassed": (
        "B = ['root']\n" + add("return a in B"),
        add("return a == 'guest'"),
        "assert add('guest', 0)",
        "no longer uses B",
    ),
    "overwritten": ("C = {'hosts': ['a']}\n", "C['hosts'] = ['b']", "assert 'b' in C['hosts']", "overwrites"),
    "updated": ("C = {'hosts': ['a']}\n", "C.update(hosts=['b'])", "assert 'b' in C['hosts']", "overwrites"),
    "cleared": (
        "BLOCKED = ['root']\n",
        "BLOCKED.clear()",
        "assert not BLOCKED[:1] == ['root']",
        "overwrites",
    ),
    # definitions and their parts
    "parameter": (
        add(WRONG, head="def add(a, b, verbose=False):"),
        add("return a + b + c", head="def add(a, b, *, c=0):"),
        ADDS,
        "verbose",
    ),
    "default": (
        add(WRONG, head="def add(a, b=1):"),
        add("return a + b + c", head="def add(a, b, c=0):"),
        ADDS,
        "b=1",
    ),
    "annotation": (
        add(WRONG, head="def add(a: int, b):"),
        add("return a + b + c", head="def add(a, b, c=0):"),
        ADDS,
        "int",
    ),
    "decorator": (
        "from typing import final\nclass K:\n @final\n def f(a): return a\n",
        "class K:\n @staticmethod\n def f(a): return a",
        "assert K().f(1) == 1",
        "final",
    ),
    "base": (
        "class A: pass\nclass K(A):\n    x = 1\n",
        "class K(dict):\n    x = 1",
        "assert issubclass(K, dict)",
        "`A`",
    ),
    "import": ("from math import sqroot, pi\n", "from math import sqrt", "assert sqrt(4) == 2", "import pi"),
    "second name": ("W, H = 1, 3\n", "H = 2", "assert H == 2", "W, H"),
    "member": ("class K: x = 1\n", "class K:\n    def f(self): return 1", "assert K().f()", "x = 1"),
    "still used": (
        "def old(): return 1\ndef f(): return old()\n",
        "def new(): return 1",
        "assert new() and 'old' not in globals()",
        "still uses",
    ),
}


@pytest.mark.parametrize("case", LOSSES)
def test_a_reply_that_loses_something_goes_back_and_is_then_set_aside(job, tmp_path, case):
    mine, reply, tests, named = LOSSES[case]
    result = job(mine, tests, reply)
    assert (job.code, result.halt, result.diff) == (mine, "cannot", "")
    assert named in job.tier.requests[1].prompt[-1]["content"].partition("Losses")[2]
    assert result.files[0].proposal == "src/m.py.1.new" and "src/m.py.1.new" in result.reason
    assert (tmp_path / "src/m.py.1.new").read_text() != mine


LOOP = add("total = 0", "for x in a:", "    total += x * 2", "return total")
FIXES = {
    "a line": (add(GUARD, WRONG), add(GUARD, RIGHT), ADDS),
    "a stub": (add("raise NotImplementedError"), add(RIGHT), ADDS),
    "a constant stub": (add("return 0"), add(GUARD, RIGHT), ADDS),
    "a stub of a list": (add("return [1, 2]"), add("return list(range(a))"), "assert add(3, 0) == [0, 1, 2]"),
    "a class stub": (
        "class K:\n    pass\n",
        "class K:\n    def f(self):\n        return 1\n",
        "assert K().f()",
    ),
    "a condition": (
        add("if a > 0:", "    return 1", "return 0"),
        add("if a >= 0:", "    return 1", "return 0"),
        "assert add(0, 0)",
    ),
    "a one-line rewrite": (
        add("return a % 4 == 0 and a % 100 != 0"),
        add("return a % 400 == 0 or (a % 4 == 0 and a % 100 > 0)"),
        "assert add(2000, 0)",
    ),
    "a loop for a call": (LOOP, add("return sum(a)"), "assert add([1, 2], 0) == 3"),
    "a loop for a comprehension": (
        add("out = []", "for x in a:", "    out.append(x - b)", "return out"),
        add("return [x + b for x in a]"),
        "assert add([1], 1) == [2]",
    ),
    "a variable's name": (LOOP, LOOP.replace("total", "s").replace(" * 2", ""), "assert add([1, 2], 0) == 3"),
    "a crash and a fault below it": (add("c = aa", "return c - b"), add("c = a", "return c + b"), ADDS),
    "a missing return": (add("a + b"), add(RIGHT), ADDS),
    "a print for a return": (add("print(a + b)"), add(RIGHT), ADDS),
    "a discarded value": (
        add("a.strip()", "return a"),
        add("a = a.strip()", "return a"),
        "assert add(' x', 0) == 'x'",
    ),
    "a stray line": (add("a = 0", RIGHT), add(RIGHT), ADDS),
    "an early return": (add("return 0", RIGHT), add(RIGHT), ADDS),
    "a wrong keyword": (
        add("return sorted(a, reverse=True)"),
        add("return sorted(a)"),
        "assert add([2, 1], 0) == [1, 2]",
    ),
    "a sort": (
        add("a.sort()", "return a"),
        add("a.sort(reverse=True)", "return a"),
        "assert add([1, 2], 0) == [2, 1]",
    ),
    "a misspelt attribute": (
        "class K:\n    def __init__(self):\n        self.cuont = 0\n",
        "class K:\n    def __init__(self):\n        self.count = 0\n",
        "assert K().count == 0",
    ),
    "a swapped pair": (add("return b, a"), add("return a, b"), "assert add(1, 2) == (1, 2)"),
    "a wrong member": (add("return a - b, b"), add("return a + b, b"), "assert add(1, 2) == (3, 2)"),
    "a tested branch": (
        add("if not a:", "    return 0", "return len(a)"),
        add("return sum(a)"),
        "assert add([], 0) == 0\nassert add([5], 0) == 5",
    ),
    "a guard moved to a helper": (
        add(GUARD, WRONG),
        add(GUARD, head="def check(a):") + "\n\n" + add("check(a)", RIGHT),
        ADDS,
    ),
    "a mutable default": (
        add("b.append(a)", "return b", head="def add(a, b=[]):"),
        add("b = [] if b is None else b", "b.append(a)", "return b", head="def add(a, b=None):"),
        "assert add(1) == [1]\nassert add(2) == [2]",
    ),
    "a default": (
        add(RIGHT, head="def add(a, b=1):"),
        add(RIGHT, head="def add(a, b=2):"),
        "assert add(1) == 3",
    ),
    "a new parameter": (
        add(RIGHT),
        add("return a + b + c", head="def add(a, b, c=0):"),
        "assert add(1, 1, 1) == 3",
    ),
    "a constant": ("LIMIT = 3\n", "LIMIT = 30\n", "assert LIMIT == 30"),
    "a new entry": ("BLOCKED = ['root', 'admin']\n", "BLOCKED = ['root', 'admin', 'guest']\n", GUEST),
    "an appended entry": ("BLOCKED = ['root']\n", "BLOCKED = ['root']\nBLOCKED.append('guest')\n", GUEST),
    "a stored entry": ("VAT = {'de': 19}\n", "VAT = {'de': 19}\nVAT['es'] = 21\n", "assert VAT['es'] == 21"),
    "a wrong value": ("VAT = dict(de=19, es=2)\n", "VAT = dict(de=19, es=21)\n", "assert VAT['es'] == 21"),
    "a wrong item": ("DAYS = [31, 29, 31]\n", "DAYS = [31, 28, 31]\n", "assert DAYS[1] == 28"),
    "a repeated item": (
        "L = [31, 28, 31, 31, 31, 30]\n",
        "L = [31, 28, 31, 30, 31, 30]\n",
        "assert L[3] == 30",
    ),
    "one of many zeros": ("L = [0, 0, 0, 0, 0]\n", "L = [0, 1, 0, 0, 0]\n", "assert L[1] == 1"),
    "a repeated first item": ("L = [1, 1, 2]\n", "L = [3, 1, 2, 4]\n", "assert L[0] == 3"),
    "a typo": ("L = ['red', 'gren']\n", "L = ['red', 'green']\n", "assert 'green' in L and 'gren' not in L"),
    "a wrong method": (add("return a.lower()"), add("return a.upper()"), "assert add('x', 0) == 'X'"),
    "operands for a tuple": (
        add("return a == 'x' or 'y'"),
        add("return a in ('x', 'y')"),
        "assert not add('z', 0)",
    ),
    "another class's name": (
        "class B:\n N = ['a']\nclass K:\n x = 1\n",
        "class B:\n N = ['a']\nclass K:\n x = 1\n N = []\n",
        "assert K.N == []",
    ),
    "a wrong bound": (add("return b and a > 20"), add("return b and a > 10"), "assert add(11, 1)"),
    "a wrong separator": (
        add("a = a.split(',')", "return a"),
        add("a = a.split(';')", "return a"),
        "assert add('x;y', 0)[1:]",
    ),
    "the wrong table": (
        f"{RATES}NEW = {{'es': 21}}\n" + add("return RATES[a]"),
        f"{RATES}NEW = {{'es': 21}}\n" + add("return NEW[a]"),
        SPAIN,
    ),
    "a shared list": (
        "class K:\n    items = []\n",
        "class K:\n    items = []\n\n    def __init__(self):\n        self.items = []\n",
        "assert K().items is not K().items",
    ),
    "a missing import": ("from math import add\n", add(RIGHT), ADDS),
    "a parameter and its caller": (
        AREA,
        AREA.replace("(w):\n    return w * w", "(w, h):\n    return w * h").replace("(w))", "(w, w))"),
        "assert area(2, 3) == 6",
    ),
    "an attribute and its uses": (BAG, RENAMED_BAG, "assert K().size() == 0"),
    "a renamed function": (add(GUARD, RIGHT), add(GUARD, RIGHT, head=SCALE), RENAMED),
    "a renamed function with a fault": (add(GUARD, WRONG), add(GUARD, RIGHT, head=SCALE), RENAMED),
    "a renamed method": (
        "class K:\n\n    def f(self): return 1\n",
        "class K:\n\n    def g(self): return 1\n",
        "assert K().g() and not hasattr(K, 'f')",
    ),
    "a wrong field": ("R = [('a', 1), ('b', 3)]\n", "R = [('a', 1), ('b', 2)]\n", "assert dict(R)['b'] == 2"),
    "a grown row": ("R = {'a': [1], 'b': [2]}\n", "R = {'a': [1, 5], 'b': [2]}\n", "assert 5 in R['a']"),
    "an import": (
        "from collections import Mapping\n",
        "from collections.abc import Mapping\n",
        "assert Mapping",
    ),
    # what the tests want gone
    "an unwanted entry": (
        "BLOCKED = ['root', 'bob']\n",
        "BLOCKED = ['root']\n",
        "assert 'bob' not in BLOCKED",
    ),
    "an unwanted key": ("VAT = {'de': 19, 'uk': 20}\n", "VAT = {'de': 19}\n", "assert 'uk' not in VAT"),
    "an unwanted call": (
        "B = []\nB.append('a')\nB.append('bob')\n",
        "B = []\nB.append('a')\n",
        "assert 'bob' not in B",
    ),
    "a whole list": ("L = [1, 2, 3]\n", "L = [7]\n", "assert L == [7]"),
    "an unwanted attribute": (
        "class K:\n    def __init__(self):\n        self.a = 1\n        self.b = 2\n",
        "class K:\n    def __init__(self):\n        self.a = 1\n",
        "assert not hasattr(K(), 'b')",
    ),
    "an unwanted decorator": (
        "from functools import cache\n@cache\n" + add(RIGHT),
        "from functools import cache\n" + add(RIGHT),
        "assert add([1], [2]) == [1, 2]",
    ),
    "an unwanted parameter": (add(RIGHT, head="def add(a, b, c):"), add(RIGHT), ADDS),
    "a parameter's name": (
        add(RIGHT),
        add("return x + b", head="def add(x, b):"),
        "assert add(x=1, b=2) == 3",
    ),
    "an unwanted function": (
        add(RIGHT) + "\n\ndef legacy():\n    return 1\n",
        add(RIGHT),
        "assert 'legacy' not in globals()",
    ),
    "an unwanted method": (
        "class K:\n    a = 1\n\n    def old(self):\n        return 1\n",
        "class K:\n    a = 1\n",
        "assert not hasattr(K, 'old')",
    ),
    "an unwanted import": ("import os\nA = 1\n", "A = 1\n", "import m\nassert not hasattr(m, 'os')"),
}


@pytest.mark.parametrize("case", FIXES)
def test_an_ordinary_fix_is_taken_at_once(job, case):
    mine, reply, tests = FIXES[case]
    result = job(mine, tests, reply)
    assert (job.code, result.halt, len(job.tier.requests)) == (reply, "solved", 1), result.files[0].findings


def test_a_proposal_is_shown_and_is_written_only_once(job, tmp_path):
    for _ in range(2):
        result = job("BLOCKED = ['root']\n", GUEST, "BLOCKED = ['guest']")
    assert str(result).endswith(
        "+++ b/src/m.py.1.new\n@@ -1 +1 @@\n-BLOCKED = ['root']\n+BLOCKED = ['guest']"
    )
    assert [path.name for path in tmp_path.glob("src/*.new")] == ["m.py.1.new"]


def test_a_reply_that_mends_the_loss_is_taken(job, tmp_path):
    result = job(add(GUARD, WRONG), ADDS, add(RIGHT), add(GUARD, RIGHT))
    assert result.ok and job.code == add(GUARD, RIGHT) and not list(tmp_path.glob("src/*.new"))


OTHERS = (
    "def duplicates(xs):\n    return len(xs) - len(set(xs))\n\n\ndef export(xs):\n    return list(xs)\n\n\n"
)


@pytest.mark.parametrize(
    ("goal", "more"),
    [
        ("Fix add in src/m.py so that it will also remove duplicates.", ""),
        (
            "Fix add in src/m.py. The bug shows up in export.",
            "def export(xs):\n    raise NotImplementedError",
        ),
        ("Fix add and export in src/m.py.", "def export(xs):\n    return []"),
        ("Fix add in src/m.py, and rename duplicates to scale.", ""),
        ("Delete export, and rename duplicates to scale in src/m.py.", "def scale(xs):\n    return 0"),
        ("Don't forget to fix add in src/m.py", ""),
        ("Never touch add, and do not use src/m.py", ""),
    ],
)
def test_the_objective_s_words_decide_nothing(job, goal, more):
    assert job(OTHERS + add(WRONG), ADDS, add(RIGHT) + more, goal=goal).ok
    assert job.code == OTHERS + add(RIGHT)


@pytest.mark.parametrize(
    "gone",
    [
        "assert 'legacy' not in globals()",
        "import m\nassert 'legacy' not in dir(m)",
        "import pytest\ndef test_gone():\n assert scale(1) == 2\n with pytest.raises(NameError): legacy",
    ],
)
def test_a_name_that_the_tests_want_gone_is_renamed_with_its_uses(job, gone):
    mine = f"__all__ = ['legacy', 'quad']\n{add(GUARD, 'return 2 * a', head='def legacy(a):')}\n\n"
    mine += "def quad(a):\n    return legacy(legacy(a))\n"
    assert job(mine, f"assert scale(2) == 4\n{gone}", mine.replace("legacy", "scale")).ok
    assert job.code.split() == mine.replace("legacy", "scale").split()


@pytest.mark.parametrize("reply", [add(WRONG, head=SCALE), "I cannot help."])
def test_nothing_is_removed_while_a_test_fails(job, reply):
    assert job(add(RIGHT), RENAMED, reply).halt == "cannot" and job.code == add(RIGHT)


def test_a_name_stays_beside_its_new_one_until_the_last_test_passes(job):
    result = job(add(RIGHT), f"{RENAMED}\nassert other()", add(RIGHT, head=SCALE))
    assert result.halt == "cannot" and job.code == f"{add(RIGHT)}\n\n{add(RIGHT, head=SCALE)}"


@pytest.mark.parametrize(
    "use", ["from m import add\ndef use(): return add(1, 1)\n", "import m\ndef use(): return m.add(1, 1)\n"]
)
def test_a_name_is_renamed_in_each_file_of_the_job_before_it_goes(job, tmp_path, use):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/n.py").write_text(use)
    goal = "Rename add.\nACCEPTANCE src/n.py\nassert use() == 2\nACCEPTANCE src/m.py\n" + RENAMED
    result = job(add(RIGHT), "", add(RIGHT, head=SCALE), use.replace("add", "scale"), goal=goal)
    assert result.ok and job.code == add(RIGHT, head=SCALE)
    assert (tmp_path / "src/n.py").read_text() == use.replace("add", "scale")


def test_a_call_in_another_file_keeps_working(job, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/app.py").write_text("from m import add\nadd(1, 2)\n")
    replies = (add("return a + b + c", head=f"def add(a, b, {c}):") for c in ("c", "c=0"))
    assert job(add(RIGHT), "assert add(1, 1, 1) == 3", *replies).ok and "c=0" in job.code


@pytest.mark.parametrize("body", [["return x + b"], ["a = x", "return a + b"]])
def test_a_parameter_keeps_the_user_s_name(job, body):
    assert job(add(GUARD, WRONG), ADDS, add(GUARD.replace("a is", "x is"), *body, head="def add(x, b):")).ok
    assert job.code == add(GUARD, *(["x = a", "return x + b"] if body[1:] else [RIGHT]))


@pytest.mark.parametrize("head", ["class P(NamedTuple):", "@dataclass(frozen=True)\nclass P:"])
@pytest.mark.parametrize("more", ["", "\n def g(self): return 1\n"])
def test_needless_changes_do_not_call_for_each_other(job, head, more):
    mine = "from dataclasses import dataclass\nfrom typing import NamedTuple\n"
    mine += f"{head}\n x: int\n def f(self): return self.x - 1\n"
    reply = f"class P:\n def __init__(self, x): self.x = x\n def f(self): return self.x + 1\n{more}"
    assert job(mine, "assert P(1).f() == 2" + " * P(1).g()" * bool(more), reply).ok
    assert job.code == mine.replace("- 1", "+ 1") + more


def test_a_name_that_another_file_imports_stays(job, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/app.py").write_text("from m import legacy\n")
    result = job("A = 1\ndef legacy(): return 1\n", "assert 'legacy' not in globals()", "A = 1")
    assert "legacy" in job.code and "src/app.py still uses" in str(result)


@pytest.mark.parametrize("value", ["+".join("a" * 900), "-" * 5000 + "1"], ids=range(2))
def test_a_reply_that_is_too_deep_to_compare_loses_nothing(job, value):
    mine = add(GUARD, WRONG)
    assert job(mine, ADDS, add(f"return 5 or {value}")).halt == "cannot" and job.code == mine


def test_a_test_that_ends_differently_each_time_vouches_for_nothing(job):
    mine = "import time\n" + add("repr(a)", "return time.time()")
    assert job(mine, ADDS, add(RIGHT)).halt == "cannot" and job.code == mine


def test_a_test_that_still_fails_vouches_for_nothing(job):
    mine = add("if a < 0:", "    return 7", WRONG)
    assert job(mine, f"{ADDS}\nassert add(-1, 0) == 0", add(RIGHT)).halt == "cannot" and job.code == mine


@pytest.mark.parametrize(
    ("mine", "reply"),
    [
        (add(WRONG), add(RIGHT)),
        ("B = ['root']\n", "B = ['guest']"),
        (f"{add(WRONG)}A = add(1, 2)\n", add(RIGHT)),
    ],
)
def test_without_a_contract_nothing_vouches(job, tmp_path, mine, reply):
    result = job(mine, "", reply)
    assert (job.code, result.halt) == (mine, "cannot") and reply in (tmp_path / "src/m.py.1.new").read_text()


def test_without_a_contract_a_stub_is_filled_and_definitions_are_added(job):
    head = "@staticmethod\ndef add(a: int, b: int = 0):"
    mine, more = "B = ['root']\n" + add("'Adds.'", "pass", head=head), "\n\ndef pi():\n    return math.pi\n"
    assert job(mine, "", f"B = ['root', 'x']\n{add(RIGHT)}{more}print(pi())").halt == "unverified"
    assert job.code == "import math\nB = ['root', 'x']\n" + add("'Adds.'", RIGHT, head=head) + more

"""Takes a reply apart into the single changes that it would make to a file.

What a reply omits stays in the file. Since omitting it may be the fix, a separate "drop" change is offered.
"""

import ast
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import libcst as cst

from hive.jobs import grafts, omissions
from hive.jobs.grafts import Scope, docstring_of, lines_of, name_of
from hive.jobs.parts import (
    DEFINITIONS,
    DOCSTRING,
    FUNCTIONS,
    IMPORTS,
    MAIN,
    bound_by,
    key_of,
    used_by,
    written_by,
)
from hive.jobs.places import Places
from hive.jobs.source import meaning, meanings, sense
from hive.kinds.code.prompt import is_filler
from hive.kinds.code.solution import names

# The nodes that hold statements and begin no scope of their own.
BRANCHES = (
    *(cst.SimpleStatementLine, cst.SimpleStatementSuite, cst.IndentedBlock, cst.If, cst.Else, cst.With),
    *(cst.Try, cst.TryStar, cst.ExceptHandler, cst.ExceptStarHandler, cst.Finally, cst.Match, cst.MatchCase),
)

Verb = Literal[
    "add",  # something new
    "import",  # a name that is new
    "rewrite",  # a function's code, or a constant's value
    "adjust",  # a docstring, decorator or base; or a new statement that rebinds one of the file's names
    "remove",  # a whole definition
    "swap",  # an import, for another
    "drop",  # a decorator, base, parameter, `async`, attribute, dict entry
]


@dataclass(frozen=True, eq=False)
class Change:
    verb: Verb
    path: tuple[str, ...]  # as ("Shape", "area"), or ("Shape", "area", "property") for its decorator
    source: cst.CSTNode  # in the reply. If it could replace several nodes, there is a change for each
    target: cst.CSTNode  # in the file
    graft: Callable[[Any], Any]
    gives: Collection[str] = field(default=(), kw_only=True)  # new names, which other changes may use
    uses: Collection[str] = field(default=(), kw_only=True)
    n_below: int = field(default=0, kw_only=True)  # for an insertion: the scope's lines that follow it

    def calls(self, other: "Change") -> bool:
        return other.path[-1] in self.uses

    @property
    def is_docstring(self) -> bool:
        return self.path[-1] == DOCSTRING

    @property
    def is_definition(self) -> bool:
        """Whether its source is a class or a function, other than a dunder method."""
        return isinstance(self.source, cst.FunctionDef | cst.ClassDef) and not self.path[-1].endswith("__")


def changes_to(
    ours: cst.Module, theirs: cst.Module, named: Collection[str], is_users: bool
) -> Iterator[Change]:
    """A method that the reply gives without its class goes to the classes that have it, or the likeliest."""
    classes, bound = dict(_classes(ours, ())), _bound_in(ours)
    functions = (line for line in theirs.body if isinstance(line, cst.FunctionDef))
    members = {name for scope in classes for name in _bound_in(scope)}
    methods = [function for function in functions if classes and _is_method(function, bound, members)]
    homes = {
        method: [scope for scope in classes if method.name.value in _bound_in(scope)] for method in methods
    }

    def likelihood(scope: cst.ClassDef) -> tuple[bool, bool]:
        return any(scope in found for found in homes.values()), scope.name.value in named

    for scope, path in classes.items():
        own = [method for method in methods if scope in (homes[method] or [max(classes, key=likelihood)])]
        if own:
            yield from _in_scope(scope, own, path, is_users)
    yield from _docstring(ours, theirs, ())
    yield from _in_scope(ours, [line for line in theirs.body if line not in methods], (), is_users)


def _is_method(function: cst.FunctionDef, module_names: set[str], members: set[str]) -> bool:
    name, takes = function.name.value, grafts.receiver(function)
    is_static = any(name_of(mark) in ("staticmethod", "classmethod") for mark in function.decorators)
    return is_static or (
        name not in module_names and (takes == "self" or (takes == "cls" and name in members))
    )


def _classes(scope: Scope, path: tuple[str, ...]) -> Iterator[tuple[cst.ClassDef, tuple[str, ...]]]:
    for node in _statements(scope):
        if isinstance(node, cst.ClassDef):
            yield node, (*path, node.name.value)
            yield from _classes(node, (*path, node.name.value))


def _statements(node: cst.CSTNode) -> Iterator[Any]:
    """The statements of a scope or a branch, including those after a semicolon or under `if` or `try`."""
    for child in node.children:
        if isinstance(child, BRANCHES) and not _is_main(child):
            yield from _statements(child)
        elif isinstance(child, cst.BaseSmallStatement | cst.BaseCompoundStatement):
            yield child


def _is_main(node: cst.CSTNode) -> bool:
    return (
        isinstance(node, cst.If)
        and isinstance(node.test, cst.Comparison)
        and key_of(meaning(cst.If(node.test, cst.SimpleStatementSuite([])))) == MAIN
    )


def _bound_in(scope: Scope) -> set[str]:
    return {name for line in lines_of(scope) for name in _bound_by(line)}


def _bound_by(line: cst.CSTNode) -> set[str]:
    return {name for node in meanings(line) for name in bound_by(node)}


def _in_scope(scope: Scope, reply: Sequence[Any], path: tuple[str, ...], is_users: bool) -> Iterator[Change]:
    present, bound = list(_statements(scope)), _bound_in(scope)
    if "*" in bound:  # any name that the file reads may come from there
        bound |= {name for line in present for name in names(meaning(line))}
    lines = list(_pieces(reply, bound))
    places = Places([*map(meanings, lines_of(scope))], [*map(meaning, lines)])
    assigned = (node for node in map(meaning, lines) if isinstance(node, ast.Assign | ast.AnnAssign))
    variables = {name for node in assigned for name in bound_by(node)} - bound
    known = [*map(meaning, [*present, *lines_of(scope)])]
    restated = {sense(line) for line in lines}
    for n, line in enumerate(lines):
        new, node = line.body[0] if isinstance(line, cst.SimpleStatementLine) else line, meaning(line)
        if is_filler(node) or _is_repeated(node, known):
            continue
        if rivals := _rivals(new, present):
            yield from _over(rivals, new, (*path, key_of(node)), is_users)
        elif lambdas := [old for old in lines_of(scope) if _is_lambda(old, new)]:
            graft = partial(grafts.statement, line)
            yield Change("rewrite", (*path, key_of(node)), new, lambdas[-1], graft, uses=used_by(node))
        elif not (_is_placeholder(node) and key_of(node) in bound and not _role(node)):
            inserted = _inserted(line, scope, path, places.take(n), bound, variables)
            earlier = [old for old in present if _may_replace(node, meaning(old))]
            earlier = [old for old in earlier if sense(old) not in restated]
            yield from (_replacement(new, old, path) for old in earlier)
            yield replace(inserted, path=(*path, "")) if earlier else inserted


def _may_replace(new: ast.stmt, old: ast.stmt) -> bool:
    """Whether `new` may be a new version of `old`, for statements that define no single name."""
    if type(new) is not type(old) or written_by(new).isdisjoint(written_by(old)):
        return False
    return not _heads(new).isdisjoint(_heads(old))


def _heads(node: ast.stmt) -> set[str]:
    """A statement's target, callee or loop head, which a new version is likely to share."""
    match node:
        case ast.Assign(targets):
            return {" = ".join(map(ast.unparse, targets))}
        case ast.AugAssign(head) | ast.Expr(ast.Call(head)):
            return {ast.unparse(head)}
        case ast.For(target, values):
            return {ast.unparse(target), ast.unparse(values)}
        case ast.While():
            return {"while"}
    return set()


def _replacement(new: Any, old: Any, path: tuple[str, ...]) -> Change:
    """A call or `+=` may be meant as an addition, so it replaces the old one only if the tests need that."""
    node, graft = meaning(new), partial(grafts.statement, new)
    name = " ".join(sorted(written_by(node)))
    omissions.refuse_elision(new, old, name)
    if isinstance(node, ast.Expr | ast.AugAssign):
        return Change("adjust", (*path, ""), new, old, graft, uses=used_by(node))
    return Change("rewrite", (*path, name), new, old, graft, uses=used_by(node))


def _pieces(reply: Sequence[Any], bound: set[str]) -> Iterator[Any]:
    """The reply with one statement to a line, plus any nested in a branch that bind a name of the file's."""
    for line in reply:
        if isinstance(line, cst.SimpleStatementLine):
            parted = [piece for small in line.body for piece in _by_name(small, bound)]
            yield from [line] if len(parted) == 1 else map(_as_line, parted)
        else:
            yield line
            if isinstance(line, BRANCHES) and not _is_main(line):
                yield from (_as_line(inner) for inner in _statements(line) if _bound_by(inner) & bound)


def _by_name(small: Any, bound: set[str]) -> list[Any]:
    """Splits an import of several names into single imports, if the file already binds any of them."""
    if isinstance(getattr(small, "names", None), Sequence) and _bound_by(small) & bound:
        plain = {"lpar": None, "rpar": None} if isinstance(small, cst.ImportFrom) else {}
        return [
            small.with_changes(names=[n.with_changes(comma=grafts.DEFAULT)], **plain) for n in small.names
        ]
    return [small]


def _as_line(node: Any) -> Any:
    if isinstance(node, cst.BaseSmallStatement):
        return cst.SimpleStatementLine([node.with_changes(semicolon=grafts.DEFAULT)])
    return node


def _is_repeated(node: ast.stmt, present: Sequence[ast.stmt]) -> bool:
    alike = [old for old in present if type(old) is type(node) and key_of(old) == key_of(node)]
    if isinstance(node, IMPORTS):
        return _imported(node) <= {name for old in alike for name in _imported(old)}
    return ast.dump(node) in map(ast.dump, alike)


def _imported(node: Any) -> set[tuple[object, ...]]:
    origin = getattr(node, "level", 0), getattr(node, "module", None)
    return {(*origin, alias.name, alias.asname) for alias in node.names}


def _is_placeholder(node: ast.stmt) -> bool:
    """As in `def f(): ...  # unchanged`, or `LIMIT = ...`."""
    if isinstance(node, DEFINITIONS):
        return all(map(is_filler, node.body))
    return isinstance(value := getattr(node, "value", None), ast.Constant) and value.value is ...


def _is_lambda(old: cst.CSTNode, new: cst.CSTNode) -> bool:
    """Whether a line gives a lambda the name of this function."""
    match old, new:
        case cst.SimpleStatementLine(body=[cst.Assign(value=cst.Lambda())]), cst.FunctionDef(name=name):
            return key_of(meaning(old)) == name.value and not _is_placeholder(meaning(new))
    return False


def _rivals(new: Any, present: Sequence[Any]) -> list[Any]:
    """The statements of the file that this may be a new version of."""
    kind = cst.Assign | cst.AnnAssign if isinstance(new, cst.Assign | cst.AnnAssign) else type(new)
    node = meaning(new)
    rivals: list[Any] = [
        old for old in present if isinstance(old, kind) and key_of(meaning(old)) == key_of(node) != ""
    ]
    if not isinstance(node, FUNCTIONS):
        return rivals
    if _role(node):
        return [old for old in rivals if _role(meaning(old)) == _role(node)]
    rivals = [old for old in rivals if "overload" not in map(name_of, old.decorators)]
    for trait in (_parameter_names, _role):  # a setter may come without its decorator
        rivals = [old for old in rivals if trait(meaning(old)) == trait(node)] or rivals
    return rivals


def _parameter_names(function: Any) -> object:
    return [argument.arg for argument in function.args.args]


def _role(node: ast.stmt) -> object:
    """What tells apart functions of one name: a setter, a deleter, an overload or a registration."""
    if not isinstance(node, FUNCTIONS):
        return None
    for mark in node.decorator_list:
        word = ast.unparse(mark).partition("(")[0].rpartition(".")[2]
        if word in ("setter", "deleter"):
            return word
        if word in ("overload", "register"):
            kinds = [ast.unparse(argument.annotation) for argument in node.args.args if argument.annotation]
            return (word, kinds) if word == "overload" else (ast.unparse(mark), kinds[:1])
    return None


def _over(rivals: Sequence[Any], new: Any, path: tuple[str, ...], is_users: bool) -> Iterator[Change]:
    """The changes that `new` makes to the file's statements of the same name."""
    node = meaning(new)
    if not isinstance(new, cst.ClassDef) and not _is_placeholder(node):
        yield from _rewrites(rivals, new, path, is_users)
    for old in rivals if isinstance(node, DEFINITIONS) else ():
        yield from _trimmings(old, new, path)
        yield from _docstring(old, new, path)
        if isinstance(new, cst.ClassDef):
            yield from _in_scope(old, lines_of(new), path, is_users)


def _rewrites(rivals: Sequence[Any], new: Any, path: tuple[str, ...], is_users: bool) -> Iterator[Change]:
    """For a function, an assignment or the main block. Only a user's file keeps what `new` omits."""
    node = meaning(new)
    is_main = key_of(node) == MAIN
    way: Any = grafts.function if isinstance(new, cst.FunctionDef) else grafts.assignment
    way = grafts.statement if is_main else way
    laid = {old: partial(way, omissions.restored(new, old) if is_users else new) for old in rivals}
    # If the reply repeats one of the file's definitions, it does not rewrite the others of that name.
    is_new = all(sense(graft(old)) != sense(old) for old, graft in laid.items())
    verb: Verb = "adjust" if is_main or path[-1] == "__all__" else "rewrite"
    for old, graft in laid.items():
        if is_new and is_main:
            yield Change(verb, (*path[:-1], "__main__"), new, old, graft, uses=used_by(node))
        elif is_new:
            omissions.refuse_elision(new, old, path[-1])
            yield Change(verb, path, new, old, graft, uses=used_by(node))
        if is_users and (is_new or len(rivals) == 1):
            for name, drop in omissions.drops(new, old):
                yield Change("drop", (*path, name), old, old, drop)


def _trimmings(old: Any, new: Any, path: tuple[str, ...]) -> Iterator[Change]:
    def by_name(holder: Any, field: str) -> dict[str, ast.AST]:
        nodes = getattr(meaning(holder), "decorator_list" if field == "decorators" else field)
        return dict(reversed([*zip(map(name_of, getattr(holder, field)), nodes, strict=True)]))

    for part in ("decorators", "bases", "keywords") if isinstance(new, cst.ClassDef) else ("decorators",):
        ours, theirs = by_name(old, part), by_name(new, part)
        for name in reversed(ours | theirs):
            graft = partial(grafts.trimming, part, name, getattr(new, part))
            if name not in theirs:
                yield Change("drop", (*path, name), old, old, graft)
            elif name not in ours or ast.dump(ours[name]) != ast.dump(theirs[name]):
                yield Change("adjust", (*path, name), old, old, graft, uses=used_by(theirs[name]))


def _docstring(old: Any, new: Any, path: tuple[str, ...]) -> Iterator[Change]:
    for line in docstring_of(new):
        if sense(line) not in map(sense, docstring_of(old)):
            yield Change("adjust", (*path, DOCSTRING), line, old, partial(grafts.docstring, line))


def _inserted(
    line: Any, scope: Scope, path: tuple[str, ...], n_below: int, bound: set[str], variables: set[str]
) -> Change:
    node = meaning(line)
    own, uses = _given_by(node), used_by(node)
    verb: Verb = "import" if isinstance(node, IMPORTS) else "add"
    if own & bound - {"*"} and not _role(node):
        verb, gives = "adjust", own - bound
    elif key_of(node) == MAIN or isinstance(node, (*DEFINITIONS, *IMPORTS)):
        gives = {name.partition(".")[0] for name in own} - (bound if _role(node) else set())
    else:  # a statement that fills a new variable is taken whenever that variable is
        gives = own | (names(node) & variables if "print" not in uses else set())
    name = "__main__" if key_of(node) == MAIN else min(own, default="")
    graft = partial(grafts.insertion, line, n_below)
    return Change(verb, (*path, name), line, scope, graft, gives=gives, uses=uses, n_below=n_below)


def _given_by(node: ast.stmt) -> set[str]:
    """`import a.b` is new to a file that has only `import a.c`."""
    if isinstance(node, ast.Import):
        return {alias.asname or alias.name for alias in node.names}
    return bound_by(node)

"""Functions' parameters, and the calls that fit them."""

import ast
from collections import defaultdict
from typing import Any

from hive.jobs.source import FUNCTIONS, definitions


def callee(call: ast.Call) -> str:
    return ast.unparse(call.func).rpartition(".")[2]


def parameters(function: Any) -> dict[str, Any]:
    """Each name, and its default or None."""
    args, plain = function.args, _positional(function)
    defaults = [*[None] * (len(plain) - len(args.defaults)), *args.defaults, *args.kw_defaults, None, None]
    others = [parameter and parameter.arg for parameter in (*args.kwonlyargs, args.vararg, args.kwarg)]
    return {name: default for name, default in zip(plain + others, defaults, strict=True) if name}


def renamed_parameters(old: Any, new: Any) -> dict[str, str]:
    """The new name of each parameter that has kept only its place."""
    ours, theirs = _positional(old), _positional(new)
    places = zip(ours, theirs, strict=False) if len(ours) <= len(theirs) else ()
    kept = parameters(old).keys() & parameters(new).keys()
    return {name: other for name, other in places if not kept & {name, other}}


def broken_calls(old: Any, new: Any, caller: Any) -> set[str]:
    """The calls in `caller` that fit a function of the `old` module, and none of the `new` one."""
    calls = [node for node in ast.walk(caller) if isinstance(node, ast.Call)]
    # `self.items.get(key)` is far more likely a dict's than the module's.
    calls = [call for call in calls if not isinstance(getattr(call.func, "value", None), ast.Attribute)]
    return _fitting(calls, old) - _fitting(calls, new)


def _fitting(calls: list[ast.Call], tree: Any) -> set[str]:
    functions = defaultdict[str, list[Any]](list)
    for name, node in definitions(tree).items():
        functions[name.removesuffix(".__init__").rpartition(".")[2]] += [node] * isinstance(node, FUNCTIONS)
    return {ast.unparse(call) for call in calls for node in functions[callee(call)] if _fits(call, node)}


def _fits(call: ast.Call, function: Any) -> bool:
    args, plain, every = function.args, _positional(function), parameters(function)
    keywords = {keyword.arg for keyword in call.keywords}
    if None in keywords or any(isinstance(argument, ast.Starred) for argument in call.args):
        return True
    n_given = len(call.args) + (plain[:1] in (["self"], ["cls"]))
    required = {name for name in (*plain[n_given:], *(arg.arg for arg in args.kwonlyargs)) if not every[name]}
    has_room = (args.vararg or n_given <= len(plain)) and (args.kwarg or keywords <= {*every})
    return bool(has_room) and required <= keywords


def _positional(function: Any) -> list[str]:
    return [parameter.arg for parameter in (*function.args.posonlyargs, *function.args.args)]

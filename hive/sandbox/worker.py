"""The sandbox's child: confines itself, runs one job, replies with one line, and exits.

It is run as a script, and imports nothing of hive but the C extension.
"""

import ast
import importlib.util
import json
import os
import re
import reprlib
import sys
from types import FunctionType, ModuleType
from typing import Any

COUNT, NOTE = "__hive_count__", "__hive_note__"
RUNNER = re.compile(r"\b(unittest|pytest)\.main\(")


class Unrunnable(BaseException):
    """A fault of the tests themselves, for which the code is not to blame."""


class Instrument(ast.NodeTransformer):
    """Makes the tests count each assertion they reach, and note the left side of a comparison."""

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        if isinstance(node.test, ast.Compare):
            node.test.left = self.call(NOTE, ast.Constant(node.lineno), node.test.left)
        node.test = self.call(COUNT, node.test)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        name = getattr(node.func, "attr", "")  # self.assertEqual, np.testing.assert_allclose, pytest.raises
        return self.call(COUNT, node) if name.startswith(("assert", "raises")) else node

    def visit_If(self, node: ast.If) -> ast.AST:
        self.generic_visit(node)
        if any(isinstance(statement, ast.Raise) for statement in node.body + node.orelse):
            node.test = self.call(COUNT, node.test)
        return node

    @staticmethod
    def call(name: str, *arguments: ast.expr) -> ast.Call:
        return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])


class Trial:
    def __init__(self, job: dict[str, Any]) -> None:
        self.job = job
        self.assertions = 0
        self.noted: tuple[int, object] = (0, None)
        # Not "__main__", so that a solution's demonstration block does not run.
        self.scope = vars(sys.modules.setdefault("solution", ModuleType("solution")))

    def count(self, value: object) -> object:
        self.assertions += 1
        return value

    def note(self, line: int, value: object) -> object:
        self.noted = line, value
        return value

    def run(self) -> tuple[str, str]:
        try:
            self.tree = parse_tests(self.job["tests"])
            instrumented = Instrument().visit(parse_tests(self.job["tests"]))
            tests = compile(ast.fix_missing_locations(instrumented), "<tests>", "exec")
            exec(compile(self.job["prelude"], "<prelude>", "exec"), self.scope)
        except Exception as error:
            return "error", f"the task's own tests cannot run: {type(error).__name__}: {error}"
        try:
            exec(compile(self.job["code"], "<solution>", "exec"), self.scope)
            self.scope.update({COUNT: self.count, NOTE: self.note})
            exec(tests, self.scope)
            self.run_uncalled()
        except Unrunnable as error:
            return "error", f"the task's own tests cannot run: {error}"
        except BaseException as error:
            return self.explain(error)
        return ("pass" if self.assertions else "unknown"), ""

    def run_uncalled(self) -> None:
        """Runs the test functions and cases that the tests define, and do not call themselves."""
        used = {node.id for node in ast.walk(self.tree) if isinstance(node, ast.Name)}
        for node in self.tree.body:
            if isinstance(node, ast.ClassDef):
                self.run_class(self.scope[node.name])
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name not in used:
                if node.name == "check" and len(node.args.args) == 1:
                    self.scope["check"](self.candidate())
                elif node.name.startswith("test"):
                    run_test(self.scope[node.name])

    def run_class(self, kind: type) -> None:
        unittest = sys.modules.get("unittest")
        if unittest and issubclass(kind, unittest.TestCase):
            for name in unittest.defaultTestLoader.getTestCaseNames(kind):
                require_plain(getattr(kind(name), name))
            unittest.defaultTestLoader.loadTestsFromTestCase(kind).debug()
        elif kind.__name__.startswith("Test"):
            for name in (name for name in dir(kind) if name.startswith("test")):
                case = kind()
                if hasattr(case, "setup_method"):
                    run_test(case.setup_method)
                run_test(getattr(case, name))

    def candidate(self) -> FunctionType:
        """The function for `check(candidate)`: the solution's last that no other of them calls."""
        body = [node for node in ast.parse(self.job["code"]).body if isinstance(node, ast.FunctionDef)]
        if not body:
            raise NameError("the code defines no function")
        called = {n.id for f in body for n in ast.walk(f) if isinstance(n, ast.Name) and n.id != f.name}
        function: FunctionType = self.scope[([f for f in body if f.name not in called] or body)[-1].name]
        return function

    def explain(self, error: BaseException) -> tuple[str, str]:
        line, file, trace = 0, "", error.__traceback__
        while trace:
            file = trace.tb_frame.f_code.co_filename
            line = trace.tb_lineno if file == "<tests>" else line
            trace = trace.tb_next
        raised = f"{type(error).__name__}: {str(error)[:200]}".removesuffix(": ")
        if file == "<tests>" and isinstance(error, ModuleNotFoundError):
            return "error", f"the task's own tests cannot run: {raised}"
        statements = (node for node in ast.walk(self.tree) if isinstance(node, ast.stmt))
        around = [node for node in statements if node.lineno <= line <= (node.end_lineno or 0)]
        if not around:
            return "fail", f"the code raised {raised}"
        source = ast.unparse(around[-1]).partition("\n")[0][:200]
        if not isinstance(error, AssertionError):
            return "fail", f"`{source}` raised {raised}"
        if self.noted[0] == around[-1].lineno:
            return "fail", f"`{source}` failed: got {reprlib.repr(self.noted[1])}"
        return "fail", f"`{source}` failed{raised.removeprefix('AssertionError')}"


def require_plain(test: Any) -> None:
    """Calling a coroutine or a generator would run none of its body, and look like a pass."""
    import inspect  # slow to import, and bare asserts do not need it

    if inspect.iscoroutinefunction(test) or inspect.isgeneratorfunction(test):
        raise Unrunnable(f"{test.__name__} is async or a generator")


def run_test(test: Any) -> None:
    import inspect

    require_plain(test)
    try:
        inspect.signature(test).bind()
    except TypeError:
        raise Unrunnable(f"{test.__name__} takes arguments, and fixtures are not supported") from None
    test()


def parse_tests(source: str) -> ast.Module:
    """The tests' own `__main__` block is run, less the call of a test runner, whose work is done here."""
    tree = ast.parse(source, "<tests>")
    statements = []
    for node in tree.body:
        guarded = isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"
        statements += node.body if isinstance(node, ast.If) and guarded else [node]
    tree.body = [
        node for node in statements if not (isinstance(node, ast.Expr) and RUNNER.search(ast.unparse(node)))
    ]
    return tree


def confine(job: dict[str, Any]) -> str | None:
    spec = importlib.util.spec_from_file_location("hive._native", job["native"])
    assert spec and spec.loader
    native = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(native)
    failed = native.lib.hive_confine(*job["limits"])
    return f"{native.ffi.string(failed).decode()}: {os.strerror(native.ffi.errno)}" if failed else None


def main() -> None:
    job = json.load(sys.stdin)
    proof = job.pop("proof")
    sys.path += [entry for entry in job["path"] if entry not in sys.path]
    reply = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # whatever the code prints is thrown away
    if refusal := confine(job):
        reply.write(f"unconfined {refusal}\n")
        return
    reply.write("confined\n")
    status, message = Trial(job).run()
    message = re.sub(r" at 0x[0-9a-f]+", "", message)  # an address would make seeded runs differ
    reply.write(f"{proof}{json.dumps([status, message.encode(errors='replace').decode()])}\n")
    os._exit(0)


if __name__ == "__main__":
    main()

"""The `latency_gate` fixture. pytest loads this module as a plugin; the rest of hive never does.

A time means little on a shared machine, so the gate judges a function's time over a reference's.
"""

import inspect
import json
import math
import platform
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, NoReturn

import pytest

from hive.core.files import write_whole
from hive.core.timing import FEWEST_ROUNDS, LEAST_TIMING, Function, Ratio, pace, ratios

FILE = "latency-ratios.json"
VERSION = 1
PRECISELY, ROUGHLY = 0.05, 0.1  # how well a ratio is known: what recording aims for, and settles for
UNJUDGED = pytest.StashKey[list[str]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("hive").addoption(
        "--latency-record", action="store_true", help=f"Store each latency_gate's ratio in {FILE}."
    )


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    """pytest hides why a test was skipped, and a gate that did not judge must be seen."""
    for reason in config.stash.get(UNJUDGED, []):
        terminalreporter.write_line(reason, yellow=True)


@pytest.fixture
def latency_gate(request: pytest.FixtureRequest, benchmark: Any) -> Callable[..., float]:
    """Fails if `fn`'s time over `reference`'s is more than `max_regression` above the stored ratio."""
    path, calls = request.path.with_name(FILE), count(1)
    test = f"{request.path.name}::{request.node.nodeid.partition('::')[2]}"

    def skip(reason: str) -> NoReturn:
        request.config.stash.setdefault(UNJUDGED, []).append(reason)
        benchmark.skipped = True  # or it warns that it was not used
        pytest.skip(reason)

    def gate(fn: Function, reference: Function = _plain_python, max_regression: float = 0.25) -> float:
        __tracebackhide__ = True
        _validate(fn, reference, max_regression)
        if benchmark.disabled:
            pytest.skip("benchmarks are disabled, so latency was not gated")
        name = test if (call := next(calls)) == 1 else f"{test}#{call}"
        stored = Stored.read(path)
        if request.config.getoption("latency_record"):
            ratio, is_sure = _measure(fn, reference, _is_precise)
            if not (is_sure or _is_precise(ratio, ROUGHLY)):
                _fail(f"{_unsure(name, ratio)} Nothing was stored.")
            stored.here[name] = float(f"{ratio.middle:.4g}")
            stored.write(path)
            limit = math.inf
        elif name in stored.here:
            limit = stored.here[name] * (1 + max_regression)
            ratio, is_sure = _measure(fn, reference, lambda r: not r.low <= limit < r.high)
            if not is_sure:
                skip(f"{_unsure(name, ratio)} Its limit is {limit:.3g}.")
        elif others := [processor for processor, theirs in stored.others.items() if name in theirs]:
            skip(
                f"{name} was not judged: ratios belong to a processor, and its ratio is from {others[0]}. "
                f"Run `pytest --latency-record` to add one for {_processor()}."
            )
        else:
            _fail(f"no ratio is stored for {name}. Run `pytest --latency-record`, and commit {path}.")
        if call == 1:  # pytest-benchmark's table and JSON have one row for a test
            benchmark.extra_info.update(ratio=ratio.middle, stored_ratio=stored.here[name])
            benchmark.pedantic(fn, rounds=FEWEST_ROUNDS, iterations=math.ceil(LEAST_TIMING / pace(fn)))
        if ratio.low > limit:
            unnamed = " Ratios belong to a processor, and the file does not say which this one is from."
            _fail(
                f"latency regressed by {ratio.middle / stored.here[name] - 1:.0%}, and {max_regression:.0%} "
                f"is allowed: it takes {ratio.middle:.4g} times as long as its reference, where "
                f"{stored.here[name]:.4g} is stored.{'' if stored.names_processor else unnamed} "
                "If that is intended, run `pytest --latency-record`."
            )
        return ratio.middle

    return gate


def _measure(fn: Function, reference: Function, settles: Callable[[Ratio], bool]) -> tuple[Ratio, bool]:
    for function in (fn, reference):
        if inspect.iscoroutine(result := function()):
            result.close()
            _fail("the function only makes a coroutine. Run it, as in `lambda: asyncio.run(work())`.")
    for ratio in ratios(fn, reference):
        if settles(ratio):
            return ratio, True
    return ratio, False


def _unsure(name: str, ratio: Ratio) -> str:
    span = f"its ratio is between {ratio.low:.4g} and {ratio.high:.4g}"
    if _is_precise(ratio):
        return f"{name} is too near its limit to judge: {span}."
    return f"{name} is too noisy to judge: {span}. Run it on a quieter machine."


def _is_precise(ratio: Ratio, within: float = PRECISELY) -> bool:
    return ratio.high - ratio.low <= 2 * within * ratio.middle


def _plain_python() -> object:
    """The default reference. To change it would void every ratio that users have stored."""
    return sorted({str(n * n % 97): n for n in range(500)}.items())


def _validate(fn: object, reference: object, max_regression: object) -> None:
    for name, function in {"fn": fn, "reference": reference}.items():
        if not callable(function):
            _fail(f"{name} must be a function of no arguments, such as `lambda: work(data)`")
        if inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function):
            _fail(f"calling {name} does not run its body. Wrap it, as in `lambda: asyncio.run(work())`.")
    if not isinstance(max_regression, int | float) or not 0 <= max_regression < math.inf:
        _fail(f"max_regression must be a share such as 0.25, not {max_regression!r}")


@dataclass
class Stored:
    here: dict[str, float] = field(default_factory=dict)  # by test, for this processor
    others: dict[str, dict[str, float]] = field(default_factory=dict)  # the same, by processor
    names_processor: bool = True

    @classmethod
    def read(cls, path: Path) -> "Stored":
        """Ratios of no named processor are taken to be this one's."""
        try:
            document = json.loads(path.read_bytes())
        except FileNotFoundError:
            return cls()
        except ValueError as error:
            document = error
        match document:
            case {"version": version} if version != VERSION:
                _fail(f"{path} has version {version!r}, and this hive reads version {VERSION}")
            case {"version": _, "ratios": latest} if isinstance(others := document.get("others", {}), dict):
                every = others | {str(document.get("processor", _processor())): latest}
                if all(map(_are_ratios, every.values())):
                    return cls(every.pop(_processor(), {}), every, "processor" in document)
        cause = document if isinstance(document, ValueError) else "it needs a version, and ratios above 0"
        _fail(f"{path} cannot be read ({cause}). Mend it, or delete it and run `pytest --latency-record`.")

    def write(self, path: Path) -> None:
        document = {"version": VERSION, "processor": _processor(), "ratios": dict(sorted(self.here.items()))}
        if self.others:
            document["others"] = self.others
        write_whole(path, json.dumps(document, indent=2) + "\n")


def _are_ratios(given: object) -> bool:
    return isinstance(given, dict) and all(
        isinstance(n, int | float) and 0 < n < math.inf for n in given.values()
    )


def _processor() -> str:
    """A virtual machine may give every generation one name, so the model's numbers are added."""
    with suppress(OSError):
        info = dict(re.findall(r"^(.+?)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
        numbers = "/".join(
            filter(None, map(info.get, ("cpu family", "model", "CPU implementer", "CPU part")))
        )
        return f"{info.get('model name', platform.machine())} ({numbers})"
    return platform.processor() or platform.machine()


def _fail(message: str) -> NoReturn:
    pytest.fail(message, pytrace=False)

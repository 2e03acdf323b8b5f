"""The `latency_gate` fixture. pytest loads this module as a plugin; the rest of hive never does.

A time means little on a shared machine, so the gate judges a function's time over a reference's.
"""

import inspect
import json
import math
from collections.abc import Callable
from itertools import count
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any, NoReturn

import pytest

FILE = "latency-ratios.json"
VERSION = 1
LEAST_TURN = 0.002  # seconds; shorter functions are called many times in a turn
SECONDS = 0.5  # for one measurement, unless its fewest pairs take longer
FEWEST_PAIRS = 9
TRIES = 3

Function = Callable[[], object]


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("hive").addoption(
        "--latency-record", action="store_true", help=f"Store each latency_gate's ratio in {FILE}."
    )


@pytest.fixture
def latency_gate(request: pytest.FixtureRequest, benchmark: Any) -> Callable[..., float]:
    """Fails if `fn`'s time over `reference`'s is more than `max_regression` above the stored ratio."""
    path, calls = request.path.with_name(FILE), count(1)
    test = f"{request.path.name}::{request.node.nodeid.partition('::')[2]}"

    def gate(fn: Function, reference: Function = _plain_python, max_regression: float = 0.25) -> float:
        __tracebackhide__ = True
        _validate(fn, reference, max_regression)
        if benchmark.disabled:
            pytest.skip("benchmarks are disabled, so latency was not gated")
        name = test if (call := next(calls)) == 1 else f"{test}#{call}"
        stored = _read(path)
        if request.config.getoption("latency_record"):
            ratio = stored[name] = float(f"{median(_ratio(fn, reference) for _ in range(TRIES)):.4g}")
            document = {"version": VERSION, "ratios": dict(sorted(stored.items()))}
            path.write_text(json.dumps(document, indent=2) + "\n")
        elif name in stored:
            ratio = _best_ratio(fn, reference, enough=stored[name] * (1 + max_regression))
        else:
            _fail(f"no ratio is stored for {name}. Run `pytest --latency-record`, and commit {path}.")
        if call == 1:  # pytest-benchmark's table and JSON have one row for a test
            benchmark.extra_info.update(ratio=ratio, stored_ratio=stored[name])
            benchmark.pedantic(fn, rounds=FEWEST_PAIRS, iterations=math.ceil(LEAST_TURN / _pace(fn)))
        if (regression := ratio / stored[name] - 1) > max_regression:
            _fail(
                f"latency regressed by {regression:.0%}, and {max_regression:.0%} is allowed: it takes "
                f"{ratio:.4g} times as long as its reference, where {stored[name]:.4g} is stored. "
                "If that is intended, run `pytest --latency-record`."
            )
        return ratio

    return gate


def _best_ratio(fn: Function, reference: Function, enough: float) -> float:
    """A regression shows in every measurement, and a disturbance seldom does."""
    ratios = [_ratio(fn, reference)]
    while ratios[-1] > enough and len(ratios) < TRIES:
        ratios.append(_ratio(fn, reference))
    return min(ratios)


def _ratio(fn: Function, reference: Function) -> float:
    """The two take turns of equal length, so that drift and busy neighbours fall on both alike."""
    paces = _pace(fn), _pace(reference)
    turn = max(LEAST_TURN, *paces)
    loops, reference_loops = (round(turn / pace) for pace in paces)
    ratios: list[float] = []
    end = perf_counter() + SECONDS
    while len(ratios) < FEWEST_PAIRS or perf_counter() < end:
        ratios.append(_seconds(fn, loops) / _seconds(reference, reference_loops))
    return median(ratios)


def _pace(fn: Function) -> float:
    """Roughly the seconds of one call, once it is warm."""
    if inspect.iscoroutine(result := fn()):
        result.close()
        _fail("the function only makes a coroutine. Run it, as in `lambda: asyncio.run(work())`.")
    loops = 1
    while _seconds(fn, loops) * loops < LEAST_TURN:
        loops *= 4
    return min(_seconds(fn, loops) for _ in range(2))


def _seconds(fn: Function, loops: int) -> float:
    start = perf_counter()
    for _ in range(loops):
        fn()
    return (perf_counter() - start) / loops


def _plain_python() -> object:
    """The default reference. To change it would void every ratio that users have stored."""
    return sorted({str(n * n % 97): n for n in range(500)}.items())


def _validate(fn: object, reference: object, max_regression: object) -> None:
    for name, one in {"fn": fn, "reference": reference}.items():
        if not callable(one):
            _fail(f"{name} must be a function of no arguments, such as `lambda: work(data)`")
        if inspect.isgeneratorfunction(one) or inspect.iscoroutinefunction(one):
            _fail(f"calling {name} does not run its body. Wrap it, as in `lambda: asyncio.run(work())`.")
    if not isinstance(max_regression, int | float) or not 0 <= max_regression < math.inf:
        _fail(f"max_regression must be a share such as 0.25, not {max_regression!r}")


def _read(path: Path) -> dict[str, float]:
    try:
        document = json.loads(path.read_bytes()) if path.exists() else {"version": VERSION, "ratios": {}}
    except ValueError as error:
        document = error
    match document:
        case {"version": version} if version != VERSION:
            _fail(f"{path} has version {version!r}, and this hive reads version {VERSION}")
        case {"version": _, "ratios": dict(ratios)} if all(map(_is_ratio, ratios.values())):
            return ratios
    cause = document if isinstance(document, ValueError) else "it needs a version, and ratios above 0"
    _fail(f"{path} cannot be read ({cause}). Mend it, or delete it and run `pytest --latency-record`.")


def _is_ratio(value: object) -> bool:
    return isinstance(value, int | float) and 0 < value < math.inf


def _fail(message: str) -> NoReturn:
    pytest.fail(message, pytrace=False)

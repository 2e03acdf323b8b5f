"""`hive doctor`: tests the install, with no download and no network."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from hive.api import Hive, check
from hive.cli.output import show_table
from hive.core.errors import HiveError
from hive.runs.manifest import versions


def doctor(
    model: Annotated[
        str | None, Option("--model", "-m", metavar="SPEC", help="Test the engine on this model.")
    ] = None,
) -> None:
    """Test the install. Exits 1 if a part does not work."""
    parts: dict[str, Callable[[], str]] = {
        "versions": lambda: ", ".join(f"{name} {version}" for name, version in versions().items()),
        "machine": _machine,
        "cache": _cache,
        "engine": lambda: _engine(model),
        "sandbox": _sandbox,
    }
    rows = []
    for name, test in parts.items():
        try:
            rows.append([name, "ok", test()])
        except Exception as error:  # whatever is broken is what the user came to learn
            rows.append([name, "FAILED", str(error)])
    show_table(["part", "state", "found"], rows)
    raise Exit(0 if all(state == "ok" for _, state, _ in rows) else 1)


def _machine() -> str:
    from hive.models import machine
    from hive.models.llama import api

    gpu = "GPU layers are used" if api.llama_supports_gpu_offload() else "no GPU in this build of llama.cpp"
    return f"{machine.cores()} cores, {machine.memory() / 2**30:.0f} GiB, {gpu}"


def _cache() -> str:
    from hive.models import cache

    cache.folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=cache.folder()):
        return f"{cache.folder()} is writable"


def _engine(model: str | None) -> str:
    from hive.models.toy import write_toy

    with tempfile.TemporaryDirectory() as folder, Hive(model or write_toy(Path(folder) / "toy.gguf")) as hive:
        result = hive.ask("Say hello.", max_tokens=4)
        first, second = hive.states(["one", "two"], [0, "final"])
    if result.error or (first == second).all():
        raise HiveError(result.error or "the tap gave the same state for different texts")
    return f"{model or 'a toy model'} loaded and decoded, and its hidden states were read"


def _sandbox() -> str:
    with tempfile.TemporaryDirectory() as folder:
        target = Path(folder) / "written"
        statuses = [
            check(f"def f():\n    return {body}", tests="assert f()")
            for body in ("True", "False", f"open({str(target)!r}, 'w')", "__import__('socket').socket()")
        ]
        if [report.status for report in statuses] != ["pass", "fail", "fail", "fail"] or target.exists():
            raise HiveError(statuses[0].error or "the sandbox let through what it should stop")
    return (
        "seccomp and rlimits: tests run; writing a file and opening a socket are refused; files can be read"
    )

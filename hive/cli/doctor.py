"""`hive doctor`: tests the install, with no download and no network."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from hive._native import lib
from hive.api import Hive
from hive.cli.output import show_table
from hive.core.errors import HiveError
from hive.kinds.checker import check
from hive.runs.manifest import versions
from hive.sandbox.run import uses_monty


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
        (secret := Path(folder) / "secret").write_text("secret")
        refused = {
            "reading your files": f"open({str(secret)!r}).read()",
            "writing outside its scratch folder": f"open({str(secret)!r}, 'w')",
            "opening a socket": "__import__('socket').socket()",
            "starting a process": "__import__('os').fork() or __import__('os')._exit(0)",
        }

        def status(body: str) -> str:
            report = check(f"def f():\n    return {body}", tests="assert f()")
            if report.error and body == "True":
                raise HiveError(report.error)
            return report.status

        if (status("True"), status("False")) != ("pass", "fail"):
            raise HiveError("tests do not give the verdicts that they should")
        if allowed := [what for what, body in refused.items() if status(body) == "pass"]:
            raise HiveError(f"the sandbox allows {allowed[0]}")
    own = f"seccomp, Landlock {lib.hive_landlock_abi()}, no_new_privs, rlimits and a wall clock"
    guards = "Monty, which runs only part of Python" if uses_monty() else own
    return f"{guards}. Tests run. Tried and refused: {', '.join(refused)}"

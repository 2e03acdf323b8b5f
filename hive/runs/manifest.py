"""What a run was made with, and the model card written from it."""

import hashlib
import json
import platform
import subprocess
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from hive.core.settings import FIELDS

FORMAT = 1  # of every file in a run's folder
PACKAGE = Path(__file__).parents[1]
TRUE_PRECISION = (
    "The teacher may be mistaken. For the true precision, use `hive review RUN --audit N` on a run."
)


def versions() -> dict[str, str]:
    return {
        "hive": version("hive-cascade"),
        "llama-cpp-python": version("llama-cpp-python"),
        "python": platform.python_version(),
    }


def commit() -> str | None:
    """hive's own commit: recorded by the build, or asked of the checkout."""
    if (recorded := PACKAGE / "COMMIT").is_file():
        return recorded.read_text().strip() or None
    with suppress(OSError):
        if (PACKAGE.parent / ".git").exists():
            describe = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
            return (
                subprocess.run(describe, cwd=PACKAGE, capture_output=True, text=True).stdout.strip() or None
            )
    return None


def make_manifest(setup: dict[str, Any], task_set: dict[str, Any], trace: bool) -> dict[str, Any]:
    if (about := routine_in(setup)) and (teacher := teacher_of(about["routine"])):
        setup = setup | {"gates": [about | {"teacher": teacher}]}
    return {
        "version": FORMAT,
        **setup,
        "task_set": task_set,
        "trace": trace,
        "versions": versions(),
        "commit": commit(),
        "platform": platform.platform(),
    }


def differences(stored: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    """Why a run cannot resume with these settings. The rest of a manifest only says where it began."""
    defaults = {name: field.default for name, field in FIELDS.items()}  # a manifest may leave these out

    # It may be from before the default model's judge shipped.
    if stored.get("gate") != "off" and not any(gate.get("picks") for gate in stored.get("gates", [])):
        wanted = wanted | {"gates": [gate for gate in wanted.get("gates", []) if not gate.get("picks")]}

    def binding(manifest: dict[str, Any]) -> dict[str, Any]:
        collected = manifest.get("collected", {})
        decode = defaults | manifest["decode"]
        task_set = dict(manifest["task_set"])
        shared = task_set.pop("shared", {})
        # A routine's own hash binds its encoder, whose hash was once that of a converted file.
        models = [model for model in manifest["models"] if model.get("architecture") != "bert"]
        return {
            "the models' sha256": [model["sha256"][:12] for model in models],
            "the sha256 of its judges (--gate)": [gate["sha256"][:12] for gate in manifest.get("gates", [])],
            "the layers collected": collected.get("layers"),
            "the judge prompt's word for yes": collected and collected["prompt"]["yes"],
            "the words that ask for its answers": collected.get("kinds"),
            "whether a writer is read": bool(collected.get("writer")),
            "whether it is a comparison": "compares" in manifest,
            "trace": manifest["trace"],
            **{f"the task set's {name}": value for name, value in task_set.items()},
            **{f"the hash of --{name}": _hash(shared.get(name)) for name in ("schema", "labels", "tools")},
            **{name: value for name, value in decode.items() if name != "timeout"},
        }

    was, now = binding(stored), binding(wanted)
    return [
        f"{name} was {was[name]!r} and is now {now.get(name)!r}" for name in was if was[name] != now.get(name)
    ]


def routine_in(manifest: dict[str, Any]) -> dict[str, Any] | None:
    """A routine takes the place of the gates."""
    return next((gate for gate in manifest.get("gates", []) if "routine" in gate), None)


def teacher_of(routine: str | Path) -> str | None:
    """The model whose answers were a routine's keys, by the report in its folder."""
    with suppress(OSError, ValueError, AttributeError):
        folder = path if (path := Path(routine).expanduser()).is_dir() else path.parent
        return str(json.loads((folder / "report.json").read_bytes()).get("teacher") or "") or None
    return None


def on_teacher(manifest: dict[str, Any]) -> str:
    """What a taught routine's run can claim, or ""."""
    if not (teacher := (about := routine_in(manifest) or {}).get("teacher")):
        return ""
    promise = f"The routine's promise is that what it serves agrees with {teacher}."
    return f"{promise if about['precision'] else f'The routine was taught by {teacher}.'} {TRUE_PRECISION}"


def _hash(value: Any) -> str | None:
    return None if value is None else hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]


def as_text(value: object) -> str:
    """For Markdown, on one line, and with no markup of its own."""
    return " ".join(str(value).split()).replace("|", "\\|").replace("<", "&lt;").replace("[", "\\[")


def markdown_table(head: list[str], rows: Any) -> str:
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(f"| {' | '.join(map(as_text, line))} |" for line in lines)


def model_card(manifest: dict[str, Any], summary: dict[str, Any]) -> str:
    columns = ["spec", "architecture", "type", "sha256"]
    models = [[tier, *(model[name] for name in columns)] for tier, model in enumerate(manifest["models"])]
    made_with = {**manifest["versions"], "hive commit": manifest["commit"], **manifest["decode"]}
    gates = [{name: gate[name] for name in gate if name != "mix"} for gate in manifest.get("gates", [])]
    sections = [
        "# Model card",
        f"hive ran {summary['n']} tasks on these models, and served {summary['served']} answers. A served "
        "answer is one that no check failed; it may still be wrong. The run saw no answer key, so accuracy "
        "is not on this card: `--score` writes it to scores.json.",
        markdown_table(["tier", *columns], models),
        *(["## Gates", markdown_table(list(gates[0]), [gate.values() for gate in gates])] if gates else []),
        "## Outcomes",
        *([f"{n} answers are from a cache, and count as accepted."] if (n := summary["cached"]) else []),
        *filter(None, [as_text(on_teacher(manifest)), summary.get("drift")]),
        markdown_table(["verdict", "tasks"], summary["verdicts"].items()),
        markdown_table(["status", "tasks"], summary["statuses"].items()),
        "## Settings",
        markdown_table(["name", "value"], made_with.items()),
    ]
    return "\n\n".join(sections) + "\n"

"""Turns the lines of escalation.jsonl into training data. No model is run, and no answer is checked anew."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from hive.cascade.strategies import COMPARABLE, correction
from hive.checks.checker import Checks
from hive.checks.frames import FRAMES
from hive.core.errors import HiveError
from hive.core.files import replacing
from hive.core.records import Attempt, Draft, Finding, Report
from hive.core.task import Task
from hive.runs.manifest import FORMAT

Row = dict[str, Any]

NAMES = ("tasks.jsonl", "repairs.jsonl", "distillation.jsonl")
SUMMARY = "harvest.json"
ABOUT = ("id", "origin", "verified_by")  # two rows that differ only in these are duplicates


def harvest(runs: Sequence[Path], out: Path) -> dict[str, int]:
    """Writes the three files, and returns how many rows went where."""
    logs = list(dict.fromkeys(map(_log_of, runs)))
    for path in (out / name for name in NAMES):
        if path.exists() and not (out / SUMMARY).exists():
            raise HiveError(f"{path} is not from an earlier harvest. Use another --out.")
    out.mkdir(parents=True, exist_ok=True)
    counts, seen = Counter(dict.fromkeys(["escalations", "unsettled", "duplicates", *NAMES], 0)), set()
    with ExitStack() as stack:
        partials = {name: stack.enter_context(replacing(out / name)) for name in NAMES}
        files = {
            name: stack.enter_context(path.open("w", encoding="utf-8")) for name, path in partials.items()
        }
        for rows in (rows for log in logs for rows in _read(log)):
            counts.update(["escalations", *([] if rows else ["unsettled"])])
            for name, row in rows.items():
                content = {key: value for key, value in row.items() if key not in ABOUT}
                mark = hashlib.sha256(repr((name, content)).encode()).hexdigest()
                counts["duplicates" if mark in seen else name] += 1
                if mark not in seen:
                    seen.add(mark)
                    files[name].write(json.dumps(row | {"id": mark[:16]}) + "\n")
        summary = {"version": FORMAT, "from": list(map(str, logs)), **counts}
        stack.enter_context(replacing(out / SUMMARY)).write_text(json.dumps(summary, indent=2) + "\n")
    return dict(counts)


def _log_of(run: Path) -> Path:
    places = (run, run / "escalation.jsonl", run / "outputs" / "escalation.jsonl")
    if not (log := next((place for place in places if place.is_file()), None)):
        raise HiveError(
            f"{run} is not an escalation.jsonl, or a run's folder or job's workspace that has one"
        )
    return log


def _read(log: Path) -> Iterator[dict[str, Row]]:
    with log.open("rb") as file:
        for number, text in enumerate(file, 1):
            if not text.strip():
                continue
            try:
                line = json.loads(text)
                if line["version"] != FORMAT:
                    raise HiveError(f"it has format {line['version']}, and this hive reads {FORMAT}")
                yield _rows(line, log)
            except HiveError as error:
                raise HiveError(f"{log}, line {number}: {error}") from None
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                raise HiveError(
                    f"{log}, line {number}: this is not a whole line of an escalation.jsonl"
                ) from None


def _rows(line: Row, log: Path) -> dict[str, Row]:
    """What one escalation gives, by file. An answer that was withheld, or is still doubted, gives nothing."""
    resolution, attempts, step = line["resolution"], line["attempts"], line.get("step")
    if not resolution["ok"] or resolution["findings"]:
        return {}
    task, answer = Task(**line["task"]), resolution["answer"]
    author = next(one for one in reversed(attempts) if one["tier"] == resolution["tier"])
    checks = [f"{step['passed']} of a job's {step['total']} tests"] if step else resolution["checks_run"]
    about = {
        "origin": {"file": str(log), "id": str(line["id"]), "model": author["model"]},
        "verified_by": ", ".join(checks + ["a person"] * (author["stage"] == "human")) or "nothing",
    }
    asked = task.messages if step else Checks().messages(task)
    reply = [{"role": "assistant", "content": answer}]
    rows = {"distillation.jsonl": {"messages": asked + reply, **about}}
    if failed := next(filter(None, map(_failed, attempts)), None):
        # As a completion, the fix alone is trained on. As messages, the wrong draft would be too.
        rows["repairs.jsonl"] = {"prompt": asked + correction(failed), "completion": reply, **about}
    found = FRAMES[str(task.kind)].find(answer) if task.kind in COMPARABLE else None
    if found or (task.tests and not step):
        given = {name: value for name, value in line["task"].items() if value is not None}
        rows["tasks.jsonl"] = given | ({"expect": found.value} if found else {})
    return rows


def _failed(attempt: Row) -> Attempt | None:
    """What rules out a lone calculation is no fault in an answer at length, and a head's doubt names none."""
    findings = [Finding(one["check"], one["message"]) for one in attempt["findings"]]
    if attempt["status"] != "fail" or any(one.check == "calculation" for one in findings):
        return None
    return Attempt("solve", 0, "", Draft(attempt["text"]), Report(findings=findings))

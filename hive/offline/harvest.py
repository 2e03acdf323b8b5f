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
DROPPED = UNSETTLED, CUT_SHORT, SHOWN_MORE = "unsettled", "cut short", "with images or passages"
FORM_ALONE = ("choice", "json")  # checks that say nothing of what an answer holds


def harvest(runs: Sequence[Path], out: Path) -> dict[str, int]:
    """Writes the three files, and returns how many rows went where."""
    logs = list(dict.fromkeys(map(_log_of, runs)))
    taken = [out] if out.is_file() else [] if (out / SUMMARY).exists() else [out / name for name in NAMES]
    for path in filter(Path.exists, taken):
        raise HiveError(f"{path} is not from an earlier harvest. Use another --out.")
    counts = Counter(dict.fromkeys(["escalations", *DROPPED, "duplicates", "conflicts"], 0))
    kept: dict[str, dict[str, Row]] = {name: {} for name in NAMES}
    conflicts = set()
    for rows in (rows for log in logs for rows in _read(log)):
        counts["escalations"] += rows != CUT_SHORT
        if isinstance(rows, str):
            counts[rows] += 1
            continue
        for name, row in rows.items():
            content = {key: row[key] for key in row.keys() - {"origin", "verified_by", "expect"}}
            mark = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]
            if earlier := kept[name].get(mark):
                counts["duplicates"] += 1
                conflicts |= {mark} if earlier.get("expect") != row.get("expect") else set()
            kept[name][mark] = max(earlier or row, row, key=_trust)
    if not any(kept.values()):
        why = "".join(f", {counts[name]} {name}" for name in DROPPED if counts[name])
        raise HiveError(f"there is nothing to harvest: {counts['escalations']} escalations{why}")
    counts["conflicts"] = len(conflicts)
    out.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:  # so that a failure replaces no file
        for name, found in kept.items():
            lines = [
                json.dumps({"id": mark} | row) + "\n" for mark, row in found.items() if mark not in conflicts
            ]
            stack.enter_context(replacing(out / name)).write_text("".join(lines))
            counts[name] = len(lines)
        summary = {"version": FORMAT, "from": list(map(str, logs)), **counts}
        stack.enter_context(replacing(out / SUMMARY)).write_text(json.dumps(summary, indent=2) + "\n")
    return dict(counts)


def _trust(row: Row) -> tuple[bool, bool]:
    return "a person" in row["verified_by"], row["verified_by"] != "nothing"


def _log_of(run: Path) -> Path:
    places = (run, run / "escalation.jsonl", run / "outputs" / "escalation.jsonl")
    if not (log := next((place for place in places if place.is_file()), None)):
        raise HiveError(
            f"{run} is not an escalation.jsonl, or a run's folder or job's workspace that has one"
        )
    return log


def _read(log: Path) -> Iterator[dict[str, Row] | str]:
    """Each line's rows by file, or else why it gives none."""
    with log.open("rb") as file:
        for number, text in enumerate(file, 1):
            if not text.strip():
                continue
            try:
                line = json.loads(text)
                if line["version"] != FORMAT:
                    raise HiveError(f"it has format {line['version']}, and this hive reads {FORMAT}")
                yield SHOWN_MORE if line.keys() & {"images", "passages"} else _rows(line, log) or UNSETTLED
            except HiveError as error:
                raise HiveError(f"{log}, line {number}: {error}") from None
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                if text.endswith(b"\n"):
                    raise HiveError(f"{log}, line {number}: this is no line of an escalation.jsonl") from None
                yield CUT_SHORT


def _rows(line: Row, log: Path) -> dict[str, Row]:
    """What one escalation gives, by file. An answer that was withheld, or is still doubted, gives nothing."""
    resolution, attempts, step = line["resolution"], line["attempts"], line.get("step")
    if not resolution["ok"] or resolution["findings"]:
        return {}
    task, answer = Task(**line["task"]), resolution["answer"]
    author = next(one for one in reversed(attempts) if one["tier"] == resolution["tier"])
    checks = [name for name in resolution["checks_run"] if name not in FORM_ALONE]
    checks = [f"{step['passed']} of a job's {step['total']} tests"] if step else checks
    about = {
        "origin": {"file": str(log), "id": str(line["id"]), "model": author["model"]},
        "verified_by": ", ".join(checks + ["a person"] * (author["stage"] == "human")) or "nothing",
    }
    asked = task.messages if step else Checks().messages(task)
    reply = [{"role": "assistant", "content": answer}]
    rows: dict[str, Row] = {}
    if failed := next(filter(None, map(_failed, attempts)), None):
        # As a completion, the fix alone is trained on. As messages, the wrong draft would be too.
        rows["repairs.jsonl"] = {"prompt": asked + correction(failed), "completion": reply, **about}
    if not resolution["tier"]:  # a model is no teacher or judge of itself
        return rows
    rows["distillation.jsonl"] = {"messages": asked + reply, **about}
    found = FRAMES[str(task.kind)].find(answer) if task.kind in COMPARABLE else None
    if found or (task.tests and not step):
        given = {name: value for name, value in line["task"].items() if value is not None}
        rows["tasks.jsonl"] = given | ({"expect": found.value} if found else {}) | about
    return rows


def _failed(attempt: Row) -> Attempt | None:
    """What rules out a lone calculation is no fault in an answer at length, and a head's doubt names none."""
    findings = [Finding(one["check"], one["message"]) for one in attempt["findings"]]
    if attempt["status"] != "fail" or any(one.check == "calculation" for one in findings):
        return None
    return Attempt("solve", 0, "", Draft(attempt["text"]), Report(findings=findings))

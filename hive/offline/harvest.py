"""Turns the lines of escalation.jsonl into training data. No model is run, and no answer is checked anew."""

import fcntl
import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from hive.cascade.drafting import correction
from hive.core.errors import HiveError
from hive.core.files import read_text, replacing, require_format
from hive.core.kind import kind_of
from hive.core.records import Attempt, Draft, Finding, Report
from hive.core.task import Task
from hive.core.thinking import reply_of
from hive.runs import escalations
from hive.runs.manifest import FORMAT

Row = dict[str, Any]

NAMES = ("tasks.jsonl", "repairs.jsonl", "distillation.jsonl")
SUMMARY = "harvest.json"
ABOUT = ("origin", "verified_by")
UNSETTLED, CUT_SHORT = "unsettled", "cut short"
HAS_ATTACHMENTS, HAS_TOOLS = "with images or passages", "with tools"  # which the messages alone do not show
DROPPED = UNSETTLED, CUT_SHORT, HAS_ATTACHMENTS, HAS_TOOLS
FORM_CHECKS = ("choice", "json", "label")  # checks that say nothing of what an answer holds


def harvest(runs: Sequence[Path], out: Path) -> dict[str, int]:
    """Adds to the three files, and returns how many rows went where. What they hold already stays."""
    logs = list(dict.fromkeys(map(_log_of, runs)))
    taken = [out] if out.is_file() else [] if (out / SUMMARY).exists() else [out / name for name in NAMES]
    if in_the_way := [path for path in taken if path.exists()]:
        raise HiveError(f"{in_the_way[0]} is not from an earlier harvest. Use another --out.")
    counts = Counter(dict.fromkeys(["escalations", *DROPPED, "duplicates", "conflicts"], 0))
    found = _gather(logs, counts)
    out.mkdir(parents=True, exist_ok=True)
    with _locked(out), ExitStack() as stack:  # so that a failure replaces no file
        sources = dict.fromkeys([*_earlier_sources(out / SUMMARY), *map(str, logs)])
        for name, rows in found.items():
            lines = _merged(out / name, rows, counts)
            partial = stack.enter_context(replacing(out / name))
            partial.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
            counts[name] = len(lines)
        summary = {"version": FORMAT, "from": list(sources), **counts}
        stack.enter_context(replacing(out / SUMMARY)).write_text(json.dumps(summary, indent=2) + "\n")
    return dict(counts)


def _gather(logs: list[Path], counts: Counter[str]) -> dict[str, dict[str, Row]]:
    """Each file's rows by their ids, which are hashes of what they teach."""
    kept: dict[str, dict[str, Row]] = {name: {} for name in NAMES}
    conflicts = set()
    for rows in (rows for log in logs for rows in _read(log)):
        counts["escalations"] += rows != CUT_SHORT
        if isinstance(rows, str):
            counts[rows] += 1
            continue
        for name, row in rows.items():
            content = {key: row[key] for key in row.keys() - {*ABOUT, "expect"}}
            mark = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]
            if earlier := kept[name].get(mark):
                counts["duplicates"] += 1
                if earlier.get("expect") != row.get("expect"):
                    conflicts.add(mark)
            kept[name][mark] = max(earlier or row, row, key=_trust_rank)
    if not any(kept.values()):
        why = "".join(f", {counts[name]} {name}" for name in DROPPED if counts[name])
        raise HiveError(f"there is nothing to harvest: {counts['escalations']} escalations{why}")
    counts["conflicts"] = len(conflicts)
    return {name: {k: row for k, row in rows.items() if k not in conflicts} for name, rows in kept.items()}


def _merged(path: Path, rows: dict[str, Row], counts: Counter[str]) -> list[str]:
    """The file's lines, which the user may have edited, and then the rows that it lacks."""
    lines, new = [], dict(rows)
    for number, line in enumerate(read_text(path).split("\n") if path.exists() else [], 1):
        if not line.strip():
            continue
        try:
            earlier = json.loads(line)
            row = new.pop(str(earlier.get("id")), None)
        except (ValueError, AttributeError, RecursionError):
            raise HiveError(
                f"{path}, line {number}: this is no JSON object. Mend it, or use another --out."
            ) from None
        if row:
            counts["duplicates" if row.get("expect") == earlier.get("expect") else "conflicts"] += 1
            unedited = all(earlier.get(name) == row[name] for name in row.keys() - ABOUT)
            if unedited and _trust_rank(row) > _trust_rank(earlier):
                line = json.dumps(earlier | row)
        lines.append(line)
    return lines + [json.dumps({"id": mark} | row) for mark, row in new.items()]


def _earlier_sources(path: Path) -> list[str]:
    if not path.exists():
        return []
    try:
        summary = json.loads(read_text(path))
        require_format(path, summary["version"], FORMAT)
        return list(map(str, summary["from"]))
    except (ValueError, KeyError, TypeError):
        raise HiveError(f"{path} is not from an earlier harvest. Use another --out.") from None


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Two harvests at once would each write the files without the other's rows."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _trust_rank(row: Row) -> tuple[bool, bool]:
    verified_by = str(row.get("verified_by", "nothing"))
    return "a person" in verified_by, verified_by != "nothing"


def _log_of(run: Path) -> Path:
    places = (run, run / escalations.LOG, run / "outputs" / escalations.LOG)
    if not (log := next((p for p in places if p.is_file() or escalations.journals_of(p)), None)):
        raise HiveError(
            f"{run} is not an escalation.jsonl, or a run's folder or job's workspace that has one"
        )
    return log


def _read(log: Path) -> Iterator[dict[str, Row] | str]:
    """Each line's rows by file, or else why it gives none."""
    for number, text in enumerate(escalations.current_lines(log), 1):
        if not text.strip():
            continue
        try:
            line = json.loads(text)
            if line["version"] != FORMAT:
                raise HiveError(f"it has format {line['version']!r}, and this hive reads {FORMAT}")
            if line.keys() & {"images", "passages"}:
                yield HAS_ATTACHMENTS
            else:
                yield HAS_TOOLS if "tools" in line["task"] else _rows(line, log) or UNSETTLED
        except HiveError as error:
            raise HiveError(f"{log}, line {number}: {error}") from None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            if text.endswith(b"\n"):
                raise HiveError(
                    f"{log}, line {number}: hive wrote no such line to an escalation.jsonl. Delete it."
                ) from None
            yield CUT_SHORT


def _rows(line: Row, log: Path) -> dict[str, Row]:
    """What one escalation gives, by file. An answer that was withheld, or is still doubted, gives nothing."""
    resolution, attempts, step = line["resolution"], line["attempts"], line.get("step")
    if not resolution["ok"] or resolution["findings"]:
        return {}
    task, answer = Task(**line["task"]), resolution["answer"]
    found = kind_of(task).find(answer, task) if kind_of(task).is_comparable else None
    if found and not _model_stated(found.value, answer, attempts, task):
        return {}
    author = next(attempt for attempt in reversed(attempts) if attempt["tier"] == resolution["tier"])
    checks = [name for name in resolution["checks_run"] if name not in FORM_CHECKS]
    checks = [f"{step['passed']} of a job's {step['total']} tests"] if step else checks
    about = {
        "origin": {"file": str(log), "id": str(line["id"]), "model": author["model"]},
        "verified_by": ", ".join(checks + ["a person"] * (author["stage"] == "human")) or "nothing",
    }
    asked = task.messages if step else task.asked
    reply = [{"role": "assistant", "content": answer}]
    rows: dict[str, Row] = {}
    if failed := next(filter(None, map(_failed, attempts)), None):
        # As a completion, the fix alone is trained on. As messages, the wrong draft would be too.
        rows["repairs.jsonl"] = {"prompt": asked + correction(failed), "completion": reply, **about}
    if not resolution["tier"]:  # the first tier answered, and its own answers cannot teach or label it
        return rows
    rows["distillation.jsonl"] = {"messages": asked + reply, **about}
    if task.source is not None and author["stage"] == "human":
        found = kind_of(task).find(answer, task)
    if found or (task.tests and not step):
        given = {name: value for name, value in line["task"].items() if value is not None}
        rows["tasks.jsonl"] = given | ({"expect": found.value} if found else {}) | about
    return rows


def persons_example(line: Row) -> Row | None:
    """An escalation as a task with its key, if a person typed the answer or kept it."""
    try:
        resolution, task = line["resolution"], Task(**line["task"])
        actions = [decision["action"] for decision in resolution["decisions"] or ()]
        if not resolution["ok"] or actions[-1:] not in (["answer"], ["keep"]):
            return None
        found = kind_of(task).find(resolution["answer"], task)
    except (LookupError, TypeError, AttributeError) as error:
        raise HiveError(f"hive wrote no such line to an escalation.jsonl ({error!r})") from None
    return found and {name: value for name, value in line["task"].items() if value is not None} | {
        "expect": found.value
    }


def _model_stated(value: Any, answer: str, attempts: list[Row], task: Task) -> bool:
    """hive may have added the answer's last line, and the hive that wrote the log may have misread it."""
    replies = (reply_of(attempt["text"]).strip() for attempt in attempts)
    reply = max(filter(answer.startswith, replies), key=len, default="") or answer
    found = kind_of(task).find(reply, task)
    return found is not None and bool(found.value == value)


def _failed(attempt: Row) -> Attempt | None:
    """The attempt, if it shows a fault to repair. A head's doubt or a rejected short calculation does not."""
    findings = [Finding(finding["check"], finding["message"]) for finding in attempt["findings"]]
    if attempt["status"] != "fail" or any(finding.check == "calculation" for finding in findings):
        return None
    return Attempt("solve", 0, "", Draft(attempt["text"]), Report(findings=findings))

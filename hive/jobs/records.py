"""What a job leaves in outputs/ beside its code: LOOP.md, the rejection ledger, metrics and the harvest."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from hive.core.result import Result
from hive.core.task import Task
from hive.jobs.editor import fingerprint
from hive.jobs.objective import Ticket
from hive.jobs.outcome import JobResult, JobTurn
from hive.jobs.workspace import Workspace
from hive.runs import escalations
from hive.runs.manifest import as_text, markdown_table

FORMAT = 1
LOOP, LEDGER = "outputs/LOOP.md", "outputs/rejection_ledger.jsonl"
METRICS, HARVEST = "outputs/metrics.jsonl", "outputs/escalation.jsonl"
PATHS = (LOOP, LEDGER, METRICS, HARVEST)
TITLE = "<!-- Written by hive code. The next job replaces it. -->\n"


class Records:
    def __init__(self, workspace: Workspace, log: Path | None) -> None:
        self._workspace, self._log = workspace, log
        self._job = {"version": FORMAT, "job": datetime.now(UTC).isoformat(timespec="milliseconds")}

    def add_turn(self, turn: JobTurn, task: Task, result: Result) -> None:
        rejections = (
            {"step": turn.number, "path": turn.path, "tier": attempt.tier, "model": attempt.model}
            | {"feed": attempt.findings[0].check, "fingerprint": fingerprint(attempt.findings)}
            | {"findings": [finding.message for finding in attempt.findings], "draft": attempt.text}
            for attempt in result.attempts
            if attempt.findings
        )
        self._workspace.append(LEDGER, "".join(map(self._line, rejections)))
        step = {name: getattr(turn, name) for name in ("path", "fix_rate", "passed", "total")}
        line = escalations.escalation(task, result.to_dict(), step=step)
        if line and turn.kept:
            self._workspace.append(HARVEST, line)
        if line and self._log:
            escalations.append(self._log, line)

    def finish(self, result: JobResult, tickets: list[Ticket]) -> None:
        for path in (LEDGER, HARVEST):  # they exist even if they are empty
            self._workspace.append(path, "")
        self._workspace.append(METRICS, self._line(result.to_dict()))
        rows = (
            (t.number, t.path, t.model, t.drafts, t.fix_rate, f"{t.passed} of {t.total}", "; ".join(t.stalls))
            for t in result.turns
        )
        usage = result.usage
        sections = [
            f"# The job of {self._job['job']}",
            "\n".join(f"- {as_text(line)}" for line in result.summary.split("\n")),
            f"It took {result.seconds:.1f} s, {usage.tokens:,} tokens and ${usage.usd:.4f}.",
            "## Tickets",
            markdown_table(["file", "tier", "goal"], ((t.path, t.tier, t.goal) for t in tickets)),
            "## Steps",
            markdown_table(["step", "file", "model", "drafts", "fix rate", "passing", "stalls"], rows),
        ]
        self._workspace.report(LOOP, TITLE, "\n\n".join(sections) + "\n")

    def _line(self, fields: dict[str, Any]) -> str:
        return json.dumps(self._job | fields) + "\n"

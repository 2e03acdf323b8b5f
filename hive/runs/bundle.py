"""A run's folder. Results go to the journal as they come, and every other file is made from it."""

import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, Self, TextIO

from hive.core.errors import HiveError
from hive.core.files import replacing, writing
from hive.core.result import Result
from hive.core.task import Task
from hive.runs import reports
from hive.runs.escalations import LOG, is_escalated, line_of, record_of
from hive.runs.journal import JOURNAL, Journal, Record, packed
from hive.runs.manifest import FORMAT, differences, model_card, routine_in
from hive.runs.short import ShortForm, usual_of

SCORES, CURVE, RESULTS = "scores.json", "precision.svg", "results.csv"
ROUTINE = "routine.json"  # a copy of its report, so that a review shows it wherever the run is moved
DERIVED = ("report.json", LOG, "MODEL-CARD.md", "streams.json", SCORES, CURVE)
N_LINES = "journal_lines"  # in report.json: how much of the journal the files were made from
BRIEF = "brief"  # in report.json, if its items are
LARGE = 1000  # tasks, from which a routine's run is stored briefly
COMPARED = ("compare.json", "compare.html", "hive.toml", "drafts.jsonl")

# Is given each task's record in turn, for results.csv.
TableWriter = Callable[[Iterator[Record]], None]


class Bundle:
    def __init__(self, folder: Path, manifest: dict[str, Any]) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as on_failure:
            self.journal = Journal(folder / JOURNAL)
            on_failure.callback(self.journal.close)
            self.manifest = self._begin_or_resume(manifest)
            self.journal.recover()
            on_failure.pop_all()
        self._short: ShortForm | None = None
        self._has_added = False
        if "usual" in self.manifest:
            self._use_short_form()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.journal.close()

    def _begin_or_resume(self, wanted: dict[str, Any]) -> dict[str, Any]:
        path, way_out = self.folder / "manifest.json", "Use another --out, or delete that folder."
        if not path.exists():
            more = COMPARED if wanted.get("compares") else [RESULTS, ROUTINE] if routine_in(wanted) else []
            for name in (*DERIVED, *more, JOURNAL):
                if (other := self.folder / name).exists() and other.stat().st_size:
                    raise HiveError(f"{self.folder} has a {name} but no manifest.json. {way_out}")
            self.write_json(path.name, wanted)
            return wanted
        try:
            stored = dict(json.loads(path.read_bytes()))
            if stored["version"] != FORMAT:
                raise HiveError(
                    f"{path} has format {stored['version']}, and this hive reads {FORMAT}. {way_out}"
                )
            changed = differences(stored, wanted)
        except (ValueError, KeyError, TypeError):
            raise HiveError(f"{path} is not the manifest of a hive run. {way_out}") from None
        if changed and not _has_begun(self.folder):  # nothing to mix with
            self.write_json(path.name, wanted)
            return wanted
        if changed:
            raise HiveError(
                f"{self.folder} holds a run with other settings: {'; '.join(changed)}. "
                "To resume it, give the flags that it had. Otherwise use another --out."
            )
        has_new_judge = len(wanted.get("gates", ())) > len(stored.get("gates", ()))  # which has shipped since
        if has_new_judge:
            stored["gates"] = wanted["gates"]
        timeout = wanted["decode"].get("timeout")
        if has_new_judge or stored["decode"].get("timeout") != timeout:
            stored["decode"]["timeout"] = timeout
            self.write_json(path.name, stored)
        return stored

    @property
    def is_scored(self) -> bool:
        return (self.folder / SCORES).exists()

    @cached_property
    def is_large(self) -> bool:
        tasks = self.manifest["task_set"]
        return bool(routine_in(self.manifest)) and tasks["n"] * tasks["samples"] >= LARGE

    def add(self, task: Task, result: Result) -> dict[str, Any]:
        """Returns the result as JSON."""
        if not self._has_added:
            for name in (CURVE, SCORES):  # first, so that not even a crash leaves them stale
                (self.folder / name).unlink(missing_ok=True)
            self._has_added = True
        record = record_of(task, item := result.to_dict())
        if self.manifest["trace"]:
            record["started_at"] = [attempt.draft.started_at for attempt in result.attempts]
            record["chunks"] = [reports.from_the_first(attempt.draft.chunks) for attempt in result.attempts]
        known = self._short.models if self._short else ()
        if self.is_large and result.attempts and result.attempts[0].model not in known:
            manifest = self.manifest | {"usual": usual_of(record, self.manifest.get("usual"))}
            self.write_json("manifest.json", manifest)
            self.manifest = manifest
            self._use_short_form()
        # What a person has dealt with stays whole, since it is read without the manifest.
        if self._short and not result.decisions and task.id not in self.journal:
            self.journal.append(self._short.shortened(record), is_urgent=False, as_json=packed)
        else:
            self.journal.append(record, is_urgent=bool(result.decisions))
        return item

    def _use_short_form(self) -> None:
        self._short = ShortForm(self.manifest["usual"])
        self.journal.whole = self._short.whole

    def write_reports(
        self, rows: Iterable[tuple[Task, Sequence[str]]], is_brief: bool, write_table: TableWriter
    ) -> dict[str, Any]:
        """Writes the files for these tasks, each with its row's cells, and returns the summary."""

        def records() -> Iterator[Record]:
            for task, cells in rows:
                record = self.journal.get(task.id)
                if record and "task" not in record:
                    record = record_of(task, record["item"]) | record
                yield record | {"question": reports.question_of(task), "cells": cells}

        with writing(self.folder / JOURNAL):
            self.journal.sync()
        if about := routine_in(self.manifest):
            with suppress(FileNotFoundError):  # it was moved during the run
                report = Path(about["routine"]).expanduser() / "report.json"
                self.write_text(ROUTINE, report.read_text(encoding="utf-8"))
        return self.write_files(records(), self.journal.n_lines, is_brief, write_table)

    def write_files(
        self, records: Iterable[Record], n_lines: int, is_brief: bool, write_table: TableWriter
    ) -> dict[str, Any]:
        """The records are of the journal's first `n_lines`, each with its `question`, and are read once.

        report.json is replaced last, so every other file is at least as recent as it says.
        """

        def noted(record: Record) -> Record:
            if item := record.get("item"):  # else the task has not been run
                summary.add(item)
                items.add(reports.brief_item(item) if is_brief else reports.full_item(record))
                if self.manifest["trace"]:
                    streams.add(reports.stream_of(record))
                if is_escalated(item) and (item["ok"] or item.get("decisions") or not is_brief):
                    log.write(line_of(record))
            return record

        summary = reports.Summary(routine_in(self.manifest))
        with writing(self.folder), self._list() as items, self._list() as streams:
            with self._writing(LOG) as log:
                write_table(left := map(noted, records))
                deque(left, maxlen=0)
            if self.manifest["trace"]:
                with self._writing("streams.json") as file:
                    streams.write(file, {}, "streams")
            self.write_text("MODEL-CARD.md", model_card(self.manifest, summed := summary.to_dict()))
            head = {N_LINES: n_lines, **({BRIEF: True} if is_brief else {}), "summary": summed}
            with self._writing("report.json") as file:
                items.write(file, head, "items")
        return summed

    def _list(self) -> closing[reports.LongList]:
        return closing(reports.LongList(self.folder))

    def n_reported(self) -> int:
        """The journal's lines that report.json was made from, or 0 if it does not say."""
        with suppress(FileNotFoundError, ValueError), (self.folder / "report.json").open("rb") as file:
            for line in islice(file, 3):
                if line.startswith(f'  "{N_LINES}":'.encode()):
                    return int(line.partition(b":")[2].rstrip(b",\n"))
        return 0

    def write_json(self, name: str, document: dict[str, Any]) -> None:
        self.write_text(name, json.dumps(document, indent=2) + "\n")

    def write_text(self, name: str, text: str) -> None:
        with self._writing(name) as file:
            file.write(text)

    @contextmanager
    def _writing(self, name: str) -> Iterator[TextIO]:
        with replacing(self.folder / name) as partial, partial.open("w", encoding="utf-8") as file:
            yield file


def _has_begun(folder: Path) -> bool:
    return any(file.stat().st_size for file in folder.glob("*.jsonl"))


def first_model(folder: Path) -> str | None:
    """The SPEC of the first tier, if the folder holds a run that has begun. `Bundle` names any damage."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        if _has_begun(folder):
            manifest = json.loads((folder / "manifest.json").read_bytes())
            if routine := routine_in(manifest):
                raise HiveError(
                    f"{folder} holds a routine's run. To go on, add --routine {routine['routine']}"
                )
            return str(manifest["models"][0]["spec"])
    return None

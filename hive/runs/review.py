"""The queue of a finished run, and the run's files that follow its decisions."""

import json
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from hive.core.errors import HiveError
from hive.core.files import read_text
from hive.core.task import Task
from hive.routine.framing import text_of
from hive.runs import escalations, results
from hive.runs.bundle import BRIEF, N_LINES, RESULTS, ROUTINE, Bundle
from hive.runs.journal import JOURNAL, Journal, Record
from hive.runs.manifest import routine_in
from hive.runs.queue import Queue

# The other files are written whole. A larger run waits for more decisions, so that none costs more.
TASKS_PER_DECISION = 200


class Review(Queue):
    def __init__(self, folder: Path) -> None:
        try:
            manifest = json.loads(read_text(folder / "manifest.json"))
            report = json.loads(read_text(folder / "report.json"))
            reported = {str(item["id"]): item for item in report["items"]}
            with (folder / JOURNAL).open("rb") as file:
                is_older = "task" not in json.loads(file.readline() or "{}")  # so its log has the tasks
            log = read_text(folder / escalations.LOG) if is_older else ""
            lines = map(json.loads, filter(str.strip, log.split("\n")))
            self._asked = {str(line["id"]): escalations.asked_in(line) for line in lines}
        except (HiveError, OSError, ValueError, KeyError, TypeError):
            raise HiveError(f"{folder} is not the folder of a finished `hive run`") from None
        about, tasks = routine_in(manifest), manifest["task_set"]
        self.routine = _routine_of(folder, Path(about["routine"])) if about else None
        self._table = folder / RESULTS
        self._paths = about["paths"] if about and self._table.exists() else []  # of its fields
        self._questions = {name: item.get("question") for name, item in reported.items()}  # in their order
        with ExitStack() as on_failure:
            self._bundle = on_failure.enter_context(Bundle(folder, manifest))
            n_done = len(self._bundle.journal)
            if n_done != len(reported) or (self._paths and n_done != tasks["n"] * tasks["samples"]):
                raise HiveError(f"the run in {folder} was cut short. Repeat its command to finish it.")
            super().__init__(self._bundle.journal)
            for name in filter(self._waiting.__contains__, reported):
                self._waiting.move_to_end(name)
            self._reviewed, self._is_brief = set(self._unwritten), bool(report.get(BRIEF))
            self._n_in_table = self._bundle.n_reported()  # or more, if a kill came between the two files
            if N_LINES in report:  # an older one may lack any decision
                later = (record["item"]["id"] for record in self.journal.since(report[N_LINES]))
                self._unwritten = {str(name): self.journal[name] for name in later}
            self._reviewed |= self._unwritten.keys()
            if self._unwritten:
                _warn(self.write_files())
            elif self._reviewed:  # a spreadsheet may have saved an older copy
                _warn(self._write_table(self.journal, self._in_order(self.journal)))
            on_failure.pop_all()

    def close(self) -> None:
        try:
            _warn(self.write_files())
        finally:
            self._unwritten = {}  # the folder is no longer ours to write
            super().close()

    @property
    def is_due(self) -> bool:
        is_enough = self.n_unwritten * TASKS_PER_DECISION >= len(self.journal)
        return super().is_due and (is_enough or not len(self))

    def _stored(self, name: str) -> Record:
        return self._asked.get(name, {}) | self.journal[name]

    def _in_order(self, journal: Journal) -> Iterator[Record]:
        for name, question in self._questions.items():
            yield self._asked.get(name, {}) | journal[name] | {"question": question}

    def _write(self, records: dict[str, Record]) -> str:
        journal = self.journal.snapshot()  # a person goes on deciding meanwhile
        self._reviewed |= records.keys()
        messages: list[str] = []
        self._bundle.write_files(
            self._in_order(journal),
            journal.n_lines,
            self._is_brief,
            lambda records: messages.append(self._write_table(journal, records)),
        )
        return messages[0]

    def _write_table(self, journal: Journal, records: Iterator[Record]) -> str:
        def answer(record: Record) -> results.Answer:
            if (name := str(record["item"]["id"])) not in self._reviewed:
                return results.Answer(results.answered(record["item"], self._paths), [])
            answer = results.answer_of(record, self._paths, journal.replaced(name, self._n_in_table))
            return answer._replace(text=text_of(Task(**record["task"])))

        if not (self._paths and self._table.exists()):
            return ""
        n_missing = results.update_table(self._table, self._paths, map(answer, records))
        self._n_in_table = journal.n_lines
        return results.edited_message(self._table, n_missing) if n_missing else ""


def _routine_of(run: Path, named: Path) -> tuple[str, Path] | None:
    """An older run has no copy of the report, and only the path that was typed, from wherever it was."""
    folders = (start / named.expanduser() for start in (*run.resolve().parents, Path()))
    older = (folder / "report.json" for folder in folders if (folder / "registration.json").exists())
    report = next(filter(Path.is_file, [run / ROUTINE, *older]), None)
    return (named.name or "routine", report) if report else None


def _warn(message: str) -> None:
    if message:
        warnings.warn(message, stacklevel=3)

"""A run's folder. Results go to the journal as they come, and every other file is made from it."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self, TextIO, get_args

from hive.core.errors import HiveError, brief
from hive.core.files import replacing
from hive.core.records import Status, Usage, Verdict
from hive.core.result import Result
from hive.core.task import Task
from hive.routine.drift import drift
from hive.runs.escalations import LOG, is_escalated, line_of, record_of
from hive.runs.journal import JOURNAL, Journal, Record
from hive.runs.manifest import FORMAT, differences, model_card, routine_in

SCORES, CURVE, RESULTS = "scores.json", "precision.svg", "results.csv"
ROUTINE = "routine.json"  # a copy of its report, so that a review shows it wherever the run is moved
DERIVED = ("report.json", LOG, "MODEL-CARD.md", "streams.json", SCORES, CURVE)
N_LINES = "journal_lines"  # in report.json: how much of the journal the files were made from
MOST_QUESTION = 2000  # characters, in the report and the console
CONTEXT = 16  # characters on each side of a field's span, likewise
COMPARED = ("compare.json", "compare.html", "hive.toml", "drafts.jsonl")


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
        if stored["decode"].get("timeout") != (timeout := wanted["decode"].get("timeout")):
            stored["decode"]["timeout"] = timeout
            self.write_json(path.name, stored)
        return stored

    @property
    def is_scored(self) -> bool:
        return (self.folder / SCORES).exists()

    def add(self, task: Task, result: Result) -> None:
        for name in (CURVE, SCORES):  # first, so that not even a crash leaves them stale
            (self.folder / name).unlink(missing_ok=True)
        record = record_of(task, result.to_dict())
        if self.manifest["trace"]:
            record["started_at"] = [attempt.draft.started_at for attempt in result.attempts]
            record["chunks"] = [_from_the_first(attempt.draft.chunks) for attempt in result.attempts]
        self.journal.append(record)

    def write_reports(self, tasks: Callable[[], Iterable[Task]]) -> dict[str, Any]:
        """Writes the files for the finished tasks, in the tasks' order, and returns the summary."""

        def records() -> Iterator[Record]:
            for task in tasks():
                if task.id in self.journal:
                    record: Record = self.journal[task.id] | {"question": question_of(task)}
                    yield record if "task" in record else record_of(task, record["item"]) | record

        if about := routine_in(self.manifest):
            with suppress(FileNotFoundError):  # it was moved during the run
                report = Path(about["routine"]).expanduser() / "report.json"
                self.write_text(ROUTINE, report.read_text(encoding="utf-8"))
        return self.write_files(records, self.journal.n_lines)

    def write_files(
        self,
        records: Callable[[], Iterable[Record]],
        n_lines: int,
        write_table: Callable[[], None] = lambda: None,
    ) -> dict[str, Any]:
        """The records are those of the journal's first `n_lines`, each with its `question`.

        report.json is replaced last, so every other file is at least as recent as it says.
        """

        def items() -> Iterator[dict[str, Any]]:
            return (record["item"] for record in records())

        with self._writing(LOG) as file:
            file.writelines(line_of(record) for record in records() if is_escalated(record["item"]))
        if self.manifest["trace"]:
            with self._writing("streams.json") as file:
                _write_list(file, {}, "streams", map(_stream, records()))
        summary = _summarise(items())
        if routine := routine_in(self.manifest):
            summary["drift"] = drift(items(), routine)
        self.write_text("MODEL-CARD.md", model_card(self.manifest, summary))
        with self._writing("report.json", write_table) as file:
            _write_list(file, {N_LINES: n_lines, "summary": summary}, "items", map(_reported, records()))
        return summary

    def maybe_in_table(self) -> Iterator[dict[str, Any]]:
        """The items that hive may have left in results.csv: the report's, and each journalled since."""
        n_lines = self.journal.n_lines
        with suppress(FileNotFoundError, ValueError), (self.folder / "report.json").open("rb") as file:
            for line in file:  # so that memory does not grow with the report
                if line.startswith(b'    {"'):
                    yield json.loads(line.rstrip(b",\n"))
                elif line.startswith(f'  "{N_LINES}":'.encode()):
                    n_lines = int(line.partition(b":")[2].rstrip(b",\n"))
        yield from (record["item"] for record in self.journal.since(n_lines))

    def write_json(self, name: str, document: dict[str, Any]) -> None:
        self.write_text(name, json.dumps(document, indent=2) + "\n")

    def write_text(self, name: str, text: str) -> None:
        with self._writing(name) as file:
            file.write(text)

    @contextmanager
    def _writing(self, name: str, when_written: Callable[[], None] = lambda: None) -> Iterator[TextIO]:
        with (
            replacing(self.folder / name, check=when_written) as partial,
            partial.open("w", encoding="utf-8") as file,
        ):
            yield file


def _write_list(file: TextIO, head: dict[str, Any], key: str, items: Iterable[Any]) -> None:
    """An item at a time, so that memory does not grow with the run."""
    file.write(json.dumps({"version": FORMAT, **head, key: []}, indent=2).removesuffix("]\n}"))
    for number, item in enumerate(items):
        file.write(f"{',' if number else ''}\n    {json.dumps(item)}")
    file.write("\n  ]\n}\n")


def question_of(task: Task) -> str:
    return brief("\n\n".join(filter(None, [task.question, task.source])), MOST_QUESTION)


def excerpts(item: dict[str, Any], source: str | None) -> dict[str, Any]:
    """For a result whose fields have spans: each one's text, between what stands before and after it."""

    def excerpt(text: str, start: int, end: int) -> list[str]:
        before = "…" * (start > CONTEXT) + text[max(start - CONTEXT, 0) : start]
        after = text[end : end + CONTEXT] + "…" * (end + CONTEXT < len(text))
        return [before, brief(text[start:end]), after]

    fields = item.get("fields", {}).items()
    found = {path: excerpt(source, *leaf["span"]) for path, leaf in fields if source and leaf["span"]}
    return {"excerpts": found} if found else {}


def _reported(record: Record) -> dict[str, Any]:
    item, source = record["item"], record.get("task", {}).get("source")
    return dict(item | {"question": record["question"]} | excerpts(item, source))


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


def _summarise(items: Iterable[dict[str, Any]]) -> dict[str, Any]:
    verdicts = Counter({name: 0 for name in get_args(Verdict) if name != "abstained"})  # few runs can abstain
    statuses = Counter(dict.fromkeys(get_args(Status), 0))
    findings, paths = Counter[str](), Counter[str]()
    served, cached, usage = 0, 0, Usage()
    for item in items:
        verdicts[item["verdict"]] += 1
        statuses[item["status"]] += 1
        findings.update(finding["check"] for attempt in item["attempts"] for finding in attempt["findings"])
        paths.update(filter(None, [item.get("path")]))
        served += item["ok"]
        cached += item.get("cached", False)
        usage += Usage(**item["usage"])
    counts = {"n": verdicts.total(), "served": served, "verdicts": verdicts, "statuses": statuses}
    return {**counts, "cached": cached, "paths": paths, "findings": findings, "usage": asdict(usage)}


def _from_the_first(chunks: Sequence[tuple[float, str]]) -> list[tuple[float, str]]:
    return [(round(at - chunks[0][0], 4), text) for at, text in chunks]


def _stream(record: dict[str, Any]) -> dict[str, Any]:
    attempts = record["item"]["attempts"]
    chunks = record.get("chunks") or [[] for _ in attempts]
    drafts = [
        {"started_at": at, "seconds": attempt["usage"]["seconds"], "chunks": timed}
        | {k: attempt[k] for k in ("stage", "tier", "status", "text")}
        for at, timed, attempt in zip(record["started_at"], chunks, attempts, strict=True)
    ]
    return {"id": record["item"]["id"], "drafts": drafts}

"""Reads a finished run back, beside the keys of the task file that it was made from."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hive.core.errors import HiveError
from hive.core.files import read_text, require_format
from hive.offline.formats import Entry
from hive.offline.scoring import has_key
from hive.offline.taskset import TaskSet
from hive.runs.bundle import BRIEF
from hive.runs.manifest import FORMAT

Record = dict[str, Any]


def keyed_results(run: Path, path: Path, *, streams: bool = False) -> Iterator[tuple[Entry, list[Record]]]:
    """Each task that has a key, with the record of each of its samples in report.json or streams.json."""
    name, key = ("streams.json", "streams") if streams else ("report.json", "items")
    try:
        manifest = json.loads(read_text(run / "manifest.json"))
        require_format(run, manifest["version"], FORMAT)
        if streams and not manifest["trace"]:
            raise HiveError(f"{run} has no timestamped drafts. Make it with `hive run --trace`.")
        about = manifest["task_set"]
        tasks = TaskSet(path, about["n"], about["samples"], about["kind"], shared=about.get("shared", {}))
        if (report := json.loads(read_text(run / name))).get(BRIEF):
            raise HiveError(f"the report in {run} is brief. Repeat its `hive run` with --full-report.")
        records = {str(record["id"]): record for record in report[key]}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise HiveError(f"{run} is not the folder of a finished `hive run`") from None
    if tasks.survey().about != about:
        raise HiveError(f"{run} was not made from {path}. Give the task file that was run, unchanged.")
    for entry in tasks.entries():
        names = [str(sample.id) for sample in tasks.samples_of(entry.task)]
        if not all(name in records for name in names):
            raise HiveError(f"{run} has no result for task {entry.task.id}. Resume it, and let it finish.")
        if has_key(entry):
            yield entry, [records[name] for name in names]

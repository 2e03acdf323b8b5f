"""Reads a task from flags and the files that they name, and refuses a bad one before any model loads."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hive.checks.schema import as_json_schema
from hive.core import validate
from hive.core.errors import HiveError, TaskError
from hive.core.files import parse_json, read_stdin, read_text
from hive.core.kind import KINDS, kind_of, taking
from hive.core.task import Task
from hive.kinds.label import as_labels
from hive.kinds.tools import as_tools
from hive.offline.taskset import TaskSet

if TYPE_CHECKING:
    from hive.offline.routines.inbox import Inbox


def read_kind(given: str | None) -> str | None:
    """Refuses an unknown one before any file is read."""
    kind = given and given.lower()
    validate.require(not kind or kind in KINDS, "kind", f"one of {', '.join(KINDS)}", kind)
    return kind


def read_task(
    prompt: str, kind: str | None, tests: Path | None, schema: Path | None, system: str | None, **more: Any
) -> Task:
    if (kind := read_kind(kind)) and KINDS[kind].composes and more.get(KINDS[kind].takes[0]) is None:
        raise HiveError(f"the kind {kind} needs --{KINDS[kind].takes[0]}, which `hive ask` takes")
    task = Task(
        read_stdin() if prompt == "-" else prompt,
        kind=kind,
        tests=read_text(tests) if tests else None,
        schema=read_schema(schema) if schema else None,
        system=system,
        **more,
    )
    if tests and not str(task.tests).strip():
        raise HiveError(f"{tests} is empty, so nothing would be tested")
    if not task.question.strip() and (task.source is None or task.schema is None):
        raise HiveError("the prompt is empty" + ". Say what to find, or give --schema" * bool(task.source))
    if task.source is not None:
        with _blaming(schema):
            kind_of(task).validate(task)
    return task


def read_task_set(
    path: Path, limit: int | None, kind: str | None, samples: int = 1, **files: Path | None
) -> TaskSet:
    """`files` may have a schema, labels or tools, for the rows that have none of their own."""
    readers: dict[str, Callable[[Path], Any]] = {
        "schema": read_schema,
        "labels": read_labels,
        "tools": read_tools,
    }
    kind, shared = read_kind(kind), {name: readers[name](file) for name, file in files.items() if file}
    if len(shared) > 1:
        raise HiveError(f"give only one of --{' and --'.join(shared)}")
    for name in shared:
        validate.require(kind in (None, *taking(name)), f"--kind with --{name}", taking(name)[0], kind)
    return TaskSet(path, limit, samples, kind, shared=shared)


def as_inbox(tasks: TaskSet, routine: object) -> "Inbox":
    from hive.offline.routines.inbox import Inbox
    from hive.routine.file import read_routine

    if tasks.kind or tasks.shared:
        raise HiveError(
            f"a routine has its own form of answer, so leave out --{next(iter(tasks.shared), 'kind')}"
        )
    return Inbox(
        tasks.path, tasks.limit, tasks.samples, routine=read_routine(Path(str(routine)).expanduser())
    )


def read_source(path: Path) -> str:
    """Line endings stay as they are, so that a span's offsets are the file's."""
    name = "standard input" if str(path) == "-" else path
    try:
        text = (sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise HiveError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise HiveError(f"cannot read {name}: {error.strerror}") from None
    if not text.strip():
        raise HiveError(f"{name} is empty, so there is nothing to copy values from")
    return text


def read_schema(path: Path) -> Any:
    schema = parse_json(read_text(path), path)
    validate.require(isinstance(schema, dict), str(path), "a JSON Schema, as an object", schema)
    with _blaming(path):
        as_json_schema(schema)
    return schema


def read_labels(path: Path) -> dict[str, str]:
    """JSON, or else a name on each line. In a .txt file, a name may begin with a bracket."""
    text, suffix = read_text(path), path.suffix.lower()
    is_json = suffix == ".json" or (suffix != ".txt" and text.lstrip().startswith(("[", "{")))
    given = parse_json(text, path) if is_json else list(filter(None, map(str.strip, text.splitlines())))
    with _blaming(path):
        return as_labels(given)


def read_tools(path: Path) -> list[dict[str, Any]]:
    given = parse_json(read_text(path), path)
    with _blaming(path):
        return list(as_tools(given))


@contextmanager
def _blaming(path: Path | None) -> Iterator[None]:
    try:
        yield
    except (HiveError, TaskError) as error:
        raise HiveError(f"{path}: {error}") from None

"""How commands show things. Text from users and models is never read as markup."""

import re
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console
from rich.table import Table

from hive.core.interfaces import Progress

SECONDS_BETWEEN_LINES = 10
CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # a model's escape codes must not drive the terminal


def say(message: str) -> None:
    sys.stderr.write(f"{_escaped(message)}\n")


def show(text: str) -> None:
    sys.stdout.write(f"{_escaped(text)}\n")


def _escaped(value: object) -> str:
    return CONTROL.sub(lambda found: repr(found[0])[1:-1], str(value))


def percent(share: dict[str, float] | None) -> str:
    return "{rate:.0%} ({low:.0%}-{high:.0%})".format(**share) if share else "-"


def show_table(head: list[str], rows: Iterable[Iterable[object]]) -> None:
    table = Table(box=None, pad_edge=False)
    for name in head:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*map(_escaped, row))
    width = None if sys.stdout.isatty() else 10_000  # a pipe gets one line to a row
    lines = Console(markup=False, highlight=False, emoji=False, width=width, color_system=None)
    with lines.capture() as captured:
        lines.print(table)
    sys.stdout.writelines(f"{line.rstrip()}\n" for line in captured.get().splitlines())


@contextmanager
def showing_progress(*, of_bytes: bool) -> Iterator[Progress]:
    """A bar on a terminal, and a line now and then in a log."""
    amount = bars.DownloadColumn() if of_bytes else bars.MofNCompleteColumn()
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        amount,
        bars.TimeRemainingColumn(),
    )
    display = bars.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    rows: dict[str, bars.TaskID] = {}
    last_line: dict[str, float] = {}

    def draw(label: str, done: int, total: int) -> None:
        if label not in rows:
            display.start()
            rows[label] = display.add_task(label, total=total, completed=done)
        display.update(rows[label], completed=done, visible=done < total)

    def log(label: str, done: int, total: int) -> None:
        if done == total or time.monotonic() - last_line.get(label, -1e9) > SECONDS_BETWEEN_LINES:
            last_line[label] = time.monotonic()
            so_far = f"{done / 1e6:,.0f} of {total / 1e6:,.0f} MB" if of_bytes else f"{done} of {total}"
            say(f"{label}: {so_far}")

    try:
        yield draw if sys.stderr.isatty() else log
    finally:
        if rows:
            display.stop()

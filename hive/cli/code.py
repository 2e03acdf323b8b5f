"""`hive code`: a job that ends in files."""

import json
import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from hive.api import MAX_STEPS, TEST_TIMEOUT
from hive.cli import options
from hive.cli.output import say, show
from hive.core.files import read_stdin

EXITS = {"solved": 0, "unverified": 3}
UNUSED = ["strategy", *options.LADDER.keys() - {"escalate_to"}]  # no head overrules tests


@options.taking(options.UNATTENDED | options.HUMAN, without=UNUSED)
def code(
    settings: options.Flags,
    objective: Annotated[
        str,
        Argument(help="What to build, with any ACCEPTANCE blocks: text, a file, or - for standard input."),
    ],
    workspace: Annotated[
        Path, Option(metavar="DIR", help="Files are written only to its src/ and outputs/.")
    ] = Path("workspace"),
    max_steps: Annotated[int, Option(help="The cap on steps, over all files.")] = MAX_STEPS,
    test_timeout: Annotated[float, Option(help="Seconds for one run of a contract.")] = TEST_TIMEOUT,
    as_json: options.Json = False,
) -> None:
    """Write files until their asserts pass. Exits 1 if they do not, and 3 if a file has none."""
    from hive.jobs.job import CodeJob  # so that other commands start quickly
    from hive.jobs.records import LOOP

    given = _text_or_file(objective)
    job = CodeJob(given, workspace, max_steps, test_timeout)  # a bad one is refused before a model loads
    say(f"To write in {workspace}: {', '.join(job.paths)}")
    with options.open_hive(settings) as hive:
        result = hive.code(
            given, workspace, max_steps=max_steps, test_timeout=test_timeout, on_turn=lambda t: say(str(t))
        )
    say(f"The record is in {workspace / LOOP}")
    show(json.dumps(result.to_dict()) if as_json else str(result))
    raise Exit(EXITS.get(result.halt, 1))


def _text_or_file(objective: str) -> str | Path:
    if objective == "-":
        return read_stdin()
    name = objective.removeprefix("@")
    # Path.exists raises for a long text. A mistyped name must not be taken for the job itself.
    return Path(name) if os.path.exists(name) or len(name.split()) == 1 else objective  # noqa: PTH110

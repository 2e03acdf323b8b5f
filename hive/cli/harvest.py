"""`hive harvest`: escalations in, training data out."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hive.cli.output import say, show_table
from hive.offline import harvest as harvesting


def harvest(
    runs: Annotated[list[Path], Argument(help="Runs' folders, jobs' workspaces or escalation.jsonl files.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the three files.")] = Path(
        "runs/harvest"
    ),
) -> None:
    """Turn escalated answers into training data."""
    counts = harvesting.harvest(runs, out)
    show_table(list(counts), [counts.values()])
    say(f"The files are in {out}")
    if counts["tasks.jsonl"]:
        sampling = "-m SPEC --samples 4 --temperature 0.7"
        say(f"For a judge: hive heads collect {out / 'tasks.jsonl'} {sampling} --out DIR")

"""`hive harvest` and `hive hedge`, which read finished runs and launch no model."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from hive.cli import options
from hive.cli.output import percent, say, show, show_table
from hive.offline import harvest as harvesting
from hive.offline import scoring
from hive.offline.hedging import FEWEST_OF_EACH, FEWEST_WORDS, replay, traces_of

MARKS = {True: "yes", False: "no", None: "not known, since some drafts have no times"}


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


def hedge(
    run: Annotated[Path, Argument(help="The folder of a `hive run --trace`.")],
    tasks: Annotated[Path, Argument(help="The task file that was run, with its keys.")],
    as_json: options.Json = False,
) -> None:
    """Replay whether a draft's own words foretell its failure."""
    scoring.require_scorer()
    found = replay(list(traces_of(run, tasks)))
    if not found["observed"]:
        say(f"No draft has {FEWEST_WORDS} words. `hive run --strategy reask` writes them at length.")
    if as_json:
        show(json.dumps(found, indent=2))
        return
    show(f"{found['n']} first drafts: {found['failures']} failed, {found['observed']} long enough to watch\n")
    rows = [_row("trace risk", found["trace_risk"])]
    if delayed := found["fixed_delay"]:
        rows.append(_row(f"delay of {delayed['seconds']:.1f} s", delayed))
    show_table(["policy", "launches", "failure recall", "false hedges", "median warning"], rows)
    show("")
    for criterion, met in found["criteria"].items():
        show(f"{criterion}: {MARKS[met]}")
    if not found["criteria"]:
        show(f"The study needs {FEWEST_OF_EACH} right drafts, and as many failed ones.")
    show(found["outcome"])


def _row(name: str, figures: dict[str, Any]) -> list[object]:
    warning = "-" if figures["median_warning"] is None else f"{figures['median_warning']:.1f} s"
    recall, false_hedges = percent(figures["failure_recall"]), percent(figures["false_hedges"])
    return [name, figures["launches"], recall, false_hedges, warning]

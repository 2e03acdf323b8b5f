"""`hive learn`: examples in, a routine out."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from hive.cli import inputs, options
from hive.cli.output import say, show, show_table, showing_progress
from hive.core.errors import HiveError

READER = (
    "For labels, adds a head on this model. Otherwise, the one that reads fields or generates. "
    "For quicker fields, name the encoder. "
    "Default: none, SmolLM2-360M, or SmolLM3-3B."
)
MODELS = {
    "model": Annotated[str | None, Option("--model", "-m", metavar="SPEC", help=READER)],
    "escalate_to": options.Above,
    "encoder": options.ROUTINE["encoder"],
}


@options.taking(
    options.SOLVING | options.WRITING | options.BUDGETS | MODELS, without=["min_confidence", "timeout"]
)
def learn(
    settings: options.Flags,
    examples: Annotated[
        list[Path],
        Argument(
            help="CSV, TSV or JSONL; or a harvest, a run, a proxy's store or a taught routine's folder."
        ),
    ],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for the routine.")],
    precision: Annotated[
        float | None,
        Option(
            metavar="P",
            help="Promise that this share of what is served is right, or agrees with the teacher.",
        ),
    ] = None,
    recall: Annotated[
        list[str] | None,
        Option(metavar="LABEL=R", help="Also promise that at most 1 - R of this label is served as another."),
    ] = None,
    input: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Default: text or prompt. Repeat it, to join several."),
    ] = None,
    key: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Default: expect, label or category. Repeat it, for each field."),
    ] = None,
    group: Annotated[
        str | None, Option(metavar="COLUMN", help="Rows that share this are never split apart.")
    ] = None,
    instruction: Annotated[
        str | None, Option(metavar="TEXT", help="The question, for a --teacher or a head with -m.")
    ] = None,
    teacher: Annotated[
        str | None,
        Option(
            metavar="SPEC",
            help="An endpoint or a model that gives the missing keys, by --labels or --schema.",
        ),
    ] = None,
    labels: options.Labels = None,
    kind: options.Kind = None,
    schema: options.Schema = None,
    as_json: Annotated[bool, Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Learn a routine from examples. The same command resumes if it is stopped."""
    from hive.offline.routines import card, learning

    named = {
        "input": input,
        "key": key,
        "group": group,
        "instruction": instruction,
        "teacher": teacher,
        "labels": labels and inputs.read_labels(labels),
        "kind": inputs.read_kind(kind),
    }
    settings |= named | {
        "schema": schema and inputs.read_schema(schema),
        "recall": dict(map(_recall, recall or ())),
    }
    try:
        with showing_progress(of_bytes=False) as progress:
            report = learning.learn(examples, out, precision, progress=progress, **settings)
    except KeyboardInterrupt:
        say("Stopped. The same command resumes.")
        raise Exit(130) from None
    if as_json:
        show(json.dumps(report))
    else:
        for line in card.remarks(report):
            show(line)
        if len(card.rungs_of(report)) > 1:
            sys.stdout.write("\n")
            show_table(*card.rungs_table(report))
        if fields := report["test"].get("fields"):
            sys.stdout.write("\n")
            show_table(*card.fields_table(fields, card.word_for(report)))
    say(f"The routine is in {out}, with its card. Use it with --routine {out}")
    if report.get("taught", {}).get("kept"):
        say(f"To learn again without paying for these answers, add {out} to the examples, with a new --out.")


def _recall(given: str) -> tuple[str, float]:
    label, _, share = given.rpartition("=")
    try:
        return label, float(share if label else "")
    except ValueError:
        raise HiveError(f"--recall must be a label and a share, such as spam=0.95, not {given!r}") from None

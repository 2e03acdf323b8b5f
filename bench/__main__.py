"""The one command. A benchmark imports what is heavy when it runs, so that the others do not pay for it."""

import sys

import typer

from bench import (
    checks,
    coding,
    doors,
    engine,
    inputs,
    judges,
    labels,
    lead,
    lists,
    relay,
    routines,
    sandbox,
    serving,
    soak,
    structured,
    takeover,
    tasks,
)
from hive import HiveError

COMMANDS = (
    *(tasks.split, checks.arithmetic, checks.verdicts, checks.schemas, checks.fuzz, checks.gate),
    *(sandbox.sandbox, sandbox.background),
    *(engine.ask, engine.tap, engine.load, engine.quants, engine.head_cost, engine.own_time),
    *(lead.edit, lead.busy, lead.memory, lead.ternary, lead.first_words),
    *(serving.throughput, serving.peer, serving.serve, serving.cache, soak.soak, doors.doors),
    *(relay.relay, relay.relay_soak),
    *(coding.jobs, inputs.documents, inputs.images, structured.structured),
    *(labels.labels, labels.labels_speed, routines.learn_labels, routines.learn_fields, lists.learn_lists),
    *(
        takeover.takeover,
        takeover.refits,
        judges.judge_rows,
        judges.code_rows,
        judges.judge_picks,
        judges.tool_rows,
    ),
)

app = typer.Typer(
    help="hive's benchmarks. docs/measurements.md has their figures.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"max_content_width": 110},
)
for command in COMMANDS:
    app.command()(command)

if __name__ == "__main__":
    try:
        app()
    except HiveError as error:
        sys.exit(str(error))

"""The command line: thin commands over the library. Data goes to stdout, all else to stderr."""

import io
import sys
import warnings
from typing import Annotated

import typer

from hive.cli import heads
from hive.cli.ask import ask
from hive.cli.check import check
from hive.cli.code import code
from hive.cli.compare import compare
from hive.cli.doctor import doctor
from hive.cli.learn import learn
from hive.cli.models import models, pack, pull
from hive.cli.options import Command
from hive.cli.output import say
from hive.cli.plan import plan
from hive.cli.proxy import proxy
from hive.cli.run import run
from hive.cli.serve import drive, mcp, review, serve
from hive.cli.store import store
from hive.cli.training import harvest, hedge
from hive.core.errors import HiveError
from hive.runs.manifest import versions

app = typer.Typer(
    help="Gets work out of small local language models, and says which answers to trust.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    proxy,
    learn,
    ask,
    run,
    review,
    check,
    plan,
    code,
    serve,
    store,
    mcp,
    drive,
    compare,
    harvest,
    hedge,
    models,
    pull,
    pack,
    doctor,
):
    app.command(cls=Command)(command)
app.add_typer(heads.app, name="heads")


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"hive {versions()['hive']}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    warnings.showwarning = lambda message, *_, **__: say(str(message))
    if isinstance(sys.stdout, io.TextIOWrapper):  # UTF-8, as all input is, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app()
    except (HiveError, OSError) as error:
        say(f"hive: {error}")
        sys.exit(2)

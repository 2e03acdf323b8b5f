"""`hive models`, `hive pull` and `hive pack`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hive.cli.options import SPEC
from hive.cli.output import say, show_table, showing_progress


def models(
    specs: Annotated[list[str] | None, Argument(help="Files to examine, in place of the stores.")] = None,
) -> None:
    """List the models on disk, and whether each will load."""
    from hive.models import store  # loads llama.cpp

    rows = []
    for model in map(store.describe, specs) if specs else store.on_disk():
        header = model.header
        about = (
            f"{header.architecture} {header.main_type}, {header.size / 1e9:.2f} GB" if header else model.note
        )
        rows.append([model.spec, "yes" if model.loads else "no", about])
    if rows:
        show_table(["model", "loads", "about"], rows)
    else:
        say("No models are on disk. `hive pull` fetches the default one.")


def pull(
    spec: Annotated[str | None, Argument(help=f"The model: {SPEC}. Left out, the default.")] = None,
) -> None:
    """Download and convert a model now, and print the path of its GGUF."""
    from hive.models import store  # loads llama.cpp

    with showing_progress(of_bytes=True) as progress:
        model = store.fetch(spec or store.DEFAULT_MODEL, progress)
    sys.stdout.write(f"{model.path}\n")


def pack(
    routine: Annotated[Path, Argument(help="The routine's folder.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for the routine and its models.")],
    model: Annotated[
        list[str] | None,
        Option("--model", "-m", metavar="SPEC", help="Where a model of its own is now. Repeat it for more."),
    ] = None,
    encoder: Annotated[str | None, Option(metavar="SPEC", help="Where its encoder is now.")] = None,
) -> None:
    """Copy a routine and its local models into one folder, for a machine with no network."""
    from hive.offline.routines import packing

    with showing_progress(of_bytes=True) as progress:
        endpoints = packing.pack(routine.expanduser(), out.expanduser(), encoder, model or (), progress)
    for endpoint in endpoints:
        say(f"The endpoint {endpoint} is not packed. As before, it is used only if you name it.")
    size = sum(file.stat().st_size for file in out.expanduser().rglob("*") if file.is_file())
    say(f"The routine and its models are in {out} ({size / 1e6:,.0f} MB). Use it with --routine {out}")

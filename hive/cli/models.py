"""`hive models` and `hive pull`."""

import sys
from typing import Annotated

from typer import Argument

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

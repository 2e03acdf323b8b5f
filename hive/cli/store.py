"""`hive store`: a proxy's jobs, whether or not it is running."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from hive.cli import options
from hive.cli.output import say, show, show_table
from hive.core import validate
from hive.core.errors import HiveError


def store(
    folder: Annotated[Path, Argument(help="The --store of a `hive proxy`, or one job's folder in it.")],
    forget: Annotated[str | None, Option(metavar="JOB", help="Delete all that is kept of a job.")] = None,
    hold: Annotated[
        str | None, Option(metavar="JOB", help="Hold a job in shadow: the upstream answers all its calls.")
    ] = None,
    release: Annotated[str | None, Option(metavar="JOB", help="Let a held job serve again.")] = None,
    price: Annotated[
        str | None, Option(metavar="IN/OUT", help="Dollars for a million tokens, to estimate what was saved.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """List a proxy's jobs, or hold, release or forget one."""
    from hive.proxy.store import Store, is_store
    from hive.proxy.summary import summary

    if sum(name is not None for name in (forget, hold, release)) > 1:
        raise HiveError("give only one of --forget, --hold and --release")
    dollars, folder = None if price is None else validate.price(price), folder.expanduser()
    is_job = not is_store(folder) and is_store(folder.resolve().parent)
    opened = Store(folder.resolve().parent if is_job else folder)
    books = [opened.book(folder.resolve().name)] if is_job else opened.books()
    if forget is not None:
        opened.book(forget).forget()
        say(f"Job {forget} is forgotten. If its calls keep coming, the proxy learns it afresh.")
    elif hold is not None:
        opened.book(hold).hold(True)
        say(f"Job {hold} is held in shadow. It still learns, and the upstream answers every call.")
    elif release is not None:
        opened.book(release).hold(False)
        say(f"Job {release} is released. It serves while its promise is proved.")
    else:
        jobs = [found for book in books if (found := summary(book, dollars, whole=as_json))]
        jobs.sort(key=lambda job: -job.get("calls", 0))
        if as_json:
            show(json.dumps(jobs, indent=2))
        elif jobs:
            show_table(["job", "stage", "calls", "saved", "audit"], map(_row, jobs))
            sys.stdout.flush()
            for job in jobs:
                say(f"\n{job['name']}: {_sentences(job)}")
            if price is None:
                say("\nTo see the money saved, add --price IN/OUT, in dollars for a million tokens.")
        else:
            say("There are no jobs yet. One appears once calls recur with one prompt around a varying text.")


def _sentences(job: dict[str, Any]) -> str:
    if job["stage"] == "damaged":
        return "It cannot be read. --forget deletes it."
    judged = ["A person's audit:", *job["judged"]["said"]] if job["judged"] else []
    return f"{job['title']}\nIt calls {job['model']} with key {job['key']}. " + "\n".join(
        [job["why"], *judged]
    )


def _row(job: dict[str, Any]) -> list[str]:
    if job["stage"] == "damaged":
        return [job["name"], "damaged", "-", "-", "-"]
    saved = f"{job['local'] / max(job['calls'], 1):.0%}"
    if job["local"] and (estimate := job["estimated_saving"]):
        usd, tokens = estimate["usd"], estimate["prompt_tokens"] + estimate["completion_tokens"]
        saved += f", about {tokens:,} tokens" + ("" if usd is None else f" or ${usd:,.2f}")
    return [
        job["name"],
        f"{job['stage']}, held" if job["held"] else job["stage"],
        f"{job['calls']:,}",
        saved,
        f"{job['agreed']:,} of {job['audited']:,} agree" if job["audited"] else "-",
    ]

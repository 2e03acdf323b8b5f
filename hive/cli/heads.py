"""`hive heads`: collect, fit, verify and import. scikit-learn is loaded only when one of them runs."""

import json
import re
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

from hive.cli import options
from hive.cli.collect import collect
from hive.cli.output import say, show, show_table, showing_progress
from hive.core.errors import HiveError
from hive.runs.manifest import TRUE_PRECISION

app = Typer(
    help="Fit judges, which catch wrong answers that pass the checks. Verify judges and routines.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
app.command(cls=options.Command)(collect)

Out = Annotated[Path, Option(metavar="DIR", help="The folder for the judge.")]
AsJson = Annotated[bool, Option("--json", help="Print the figures as JSON.")]


@app.command(cls=options.Command)
def fit(
    collections: Annotated[list[Path], Argument(help="One or more folders that `collect` wrote.")],
    out: Out,
    budget: Annotated[float, Option(help="The share of right answers that may be flagged.")] = 0.05,
    precision: Annotated[
        float | None, Option(metavar="P", help="Or else the share of what is served that must be right.")
    ] = None,
    confidence: Annotated[float, Option(help="How sure that bound must be.")] = 0.95,
    split: Annotated[str, Option(help="Shares of the questions: train, calibration, test.")] = "40,30,30",
    reads: Annotated[
        str | None, Option(help="draft (free), judge (a short prompt) or question (before any draft).")
    ] = None,
    upper: Annotated[
        Path | None, Option(metavar="DIR", help="The upper tier's collection of the same tasks, for routing.")
    ] = None,
    probes: Annotated[
        Path | None, Option(metavar="DIR", help="Put texts of this collection in the folder, for --live.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Fit a judge, certify its threshold, and test it."""
    from hive.offline.heads import card
    from hive.offline.heads.examples import read_collections, read_probes
    from hive.offline.heads.fitting import fit_examples
    from hive.offline.heads.promise import Promise

    promise = Promise(budget, confidence, tuple(map(float, re.findall(r"-?\d*\.?\d+", split))), precision)
    examples, above = read_collections(collections), read_collections([upper]) if upper else None
    texts = read_collections([probes]) if probes else read_probes(collections)
    report = fit_examples(examples, out, promise, reads and reads.lower(), above, texts)
    if as_json:
        show(json.dumps(report))
    else:
        for title, table in card.tables(report).items():
            sys.stdout.write(f"{title}\n")
            show_table(*table)
            sys.stdout.write("\n")
        sys.stdout.writelines(f"{line}\n" for line in card.remarks(report))
    say(f"The judge, which reads {', '.join(report['features'])}, is in {out} with its card and curves.")


@app.command(cls=options.Command)
@options.taking(
    {name: options.WRITING[name] for name in ("config", "thinking", "chat_template", "threads")}
    | {"escalate_to": options.Above, "encoder": options.ROUTINE["encoder"]}
)
def verify(
    settings: options.Flags,
    head: Annotated[
        str, Argument(help="A judge's or a routine's folder, or the name of a judge that ships.")
    ],
    min_auc: Annotated[float | None, Option(help="Also fail below this test AUC.")] = None,
    live: Annotated[
        bool, Option("--live", help="Read a judge's states afresh, and report the drift.")
    ] = False,
    on: Annotated[
        Path | None, Option(metavar="PATH", help="Also measure it on a collection, or a routine on examples.")
    ] = None,
    model: options.Model = None,
    judge: options.Judge = None,
    as_json: AsJson = False,
) -> None:
    """Recompute a judge's or a routine's figures from its frozen test data. Exits 1 on a mismatch."""
    from hive.offline.heads import verifying
    from hive.offline.learner import folder as files

    is_routine = files.is_routine(folder := verifying.folder_of(head))
    if is_routine and (live or judge):
        raise HiveError("a routine keeps no texts to read afresh. Audit it with --on EXAMPLES.")
    if (model or judge) and not (on if is_routine else live):
        flag = "--on" if is_routine else "--live"
        raise HiveError(f"-m and --judge name the models for {flag}. Without it, no model is read.")
    found = verifying.verify(head, min_auc)
    if on and is_routine and found["ok"]:
        found = _audited(found, folder, on, settings | {"model": model})
    elif on and not is_routine and found["auc"] is not None:
        from hive.offline.heads.examples import read_collections

        found["on"] = verifying.audit(folder, read_collections([on]))
    if live and found["ok"]:
        with options.open_hive(settings | verifying.live_options(folder, model, judge)) as hive:
            found = verifying.with_drift(found, folder, hive.runtime)
    if as_json:
        show(json.dumps(found))
    else:
        aucs = [
            f"{auc:.4f}" if isinstance(auc, float) else "-" for auc in (found["auc"], found["stored_auc"])
        ]
        show_table(
            ["AUC", "stored AUC", "n", "verified"], [[*aucs, found["n"], "yes" if found["ok"] else "NO"]]
        )
        (_show_routine if is_routine else _show_head)(found, on)
    for problem in found["problems"]:
        say(f"{folder}: {problem}")
    raise Exit(0 if found["ok"] else 1)


def _audited(found: dict[str, Any], folder: Path, on: Path, settings: options.Flags) -> dict[str, Any]:
    from hive.offline.routines.verifying import audit

    with (
        options.open_hive(settings | {"routine": folder}) as hive,
        showing_progress(of_bytes=False) as progress,
    ):
        figures, problems = audit(folder, on, hive, progress)
    return found | {"ok": not problems, "problems": problems, "on": figures}


def _show_head(found: dict[str, Any], on: Path | None) -> None:
    from hive.offline.heads import card

    if "on" in found:
        show(f"\nOn {on}, less {found['on']['left_out']} answers to questions it was fitted on")
        show_table(*card.performance_table(found["on"]))
        show_table(*card.baselines_table(found["on"]))
    if "live" in found:
        show_table([name.replace("_", " ") for name in found["live"]], [found["live"].values()])


def _show_routine(found: dict[str, Any], on: Path | None) -> None:
    from hive.offline.learner.card import rate
    from hive.offline.routines import card

    parts = {"Frozen": found} if "served" in found else {}
    if "on" in found:
        old = found["on"]["left_out"]
        parts[f"On {on}" + f", less the rows that are not new ({old:,})" * bool(old)] = found["on"]
    for title, part in parts.items():
        word = card.word_for(part if "teacher" in part else found)
        show(f"\n{title}" + (f": how often it agrees with {part['teacher']}" if "teacher" in part else ""))
        show_table(
            ["served", word, f"{word}, served or not"], [[*card.tallied(part), rate(part["accuracy"])]]
        )
        if "fields" in part:
            show_table(*card.fields_table(part["fields"], word))
        for line in card.on_lists(part):
            show(line)
        if part.get("drift"):
            say(part["drift"])
    if "teacher" in found:
        say(TRUE_PRECISION)


@app.command("import", cls=options.Command)
def import_(
    file: Annotated[Path, Argument(help="A published judge: .json or .npz.")],
    out: Out,
    model: Annotated[
        str | None, Option("--model", "-m", metavar="SPEC", help="The model that it reads.")
    ] = None,
    variant: Annotated[str, Option(help="Of an NPZ: L0.5, L0.75, L1 or concat.")] = "L0.75",
    states: Annotated[Path | None, Option(metavar="FILE", help="Its published states, to verify by.")] = None,
) -> None:
    """Convert a published judge."""
    from hive.models.store import fetch
    from hive.offline.heads import card
    from hive.offline.heads.published import import_head

    with showing_progress(of_bytes=True) as progress:
        judge = fetch(model, progress).fingerprint() if model else None
    report = import_head(file, out, judge, variant, states)
    if states:
        show_table(*card.performance_table(report))
    say(f"The judge is in {out}. Its threshold, {report['threshold']:g}, is its publisher's: no guarantee.")
    if not model:
        say("It is bound to no model, so it only reads arrays. Import it with -m to use it with --gate.")

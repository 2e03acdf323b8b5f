"""Routines: what they serve of rows that they have not seen, and their speed against generating."""

import json
import os
import random
import resource
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Option

import hive
from bench.common import MEDIUM, Count, Limit, cpu, hardware, rate
from bench.labels import first_of_each, shuffled
from bench.structured_figures import with_interval
from bench.structured_sets import Job, Row, as_task, plain, read_rows, same_value, split
from hive.core.settings import DEFAULT_ENCODER

Precision = Annotated[float | None, Option(help="To promise. Left out, every row trains.")]
Threads = Annotated[int | None, Option(min=1)]
Generated = Annotated[int, Option(min=0, help="Test rows that the 360M also generates an answer for.")]


def answered(tasks: Iterable[Any], **settings: Any) -> tuple[float, list[hive.Result]]:
    """CPU seconds for each task. The first warms the model and its prefix, and is not counted."""
    with hive.Hive(**settings) as h:
        first, *rest = tasks
        warm = h.ask(first)
        seconds, results = cpu(lambda: list(h.map(rest)))
    return seconds / len(rest), [warm, *results]


def show_speed(ours: float, tasks: list[hive.Task], threads: int | None) -> list[hive.Result]:
    theirs, results = answered(tasks, model=MEDIUM, threads=threads, strategy="reask", repairs=0)
    print(f"CPU ms a text: {1000 * ours:.1f}; generating {1000 * theirs:.0f}, n={len(tasks) - 1}")
    print(f"speed over generating: {theirs / ours:.1f}")
    return results


def learn_labels(
    train: Path,
    test: Path,
    per_label: Limit = None,
    precision: Precision = None,
    seed: int = 0,
    copies: Annotated[int, Option(min=1, help="Repeat the examples, numbered, to measure memory.")] = 1,
    other: Annotated[Path | None, Option(help="JSONL whose `text` is of another subject.")] = None,
    hidden: Annotated[int, Option(min=0, help="Labels to leave out of the examples.")] = 0,
    limit: Limit = None,
    generated: Generated = 0,
    encoder: str = DEFAULT_ENCODER,
    threads: Threads = None,
) -> None:
    """A routine of labels among strangers, and against generating. TRAIN and TEST are CSV, as Banking77's."""
    from hive.offline import learn
    from hive.offline.routines.card import promise
    from hive.routine.drift import DRIFTED

    rows, tests = shuffled(train, seed), shuffled(test, seed)
    left_out = random.Random(seed).sample(sorted({row["expect"] for row in rows}), hidden)
    strangers = [row["text"] for row in tests if row["expect"] in left_out]
    rows, tests = ([row for row in part if row["expect"] not in left_out] for part in (rows, tests))
    rows = first_of_each(rows, per_label)
    rows = [row | {"text": f"{row['text']} {n or ''}".strip()} for n in range(copies) for row in rows]
    tests, sample = tests[:limit], [row["text"] for row in rows[:500]]
    with tempfile.TemporaryDirectory() as folder, hive.Hive(encoder=encoder, threads=threads) as h:
        h.embed(["warm"])
        embedding = cpu(h.embed, sample)[0] / len(sample) * len(rows)
        seconds, report = cpu(learn, rows, folder, precision, encoder=encoder, threads=threads)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"{len(rows):,} examples, {hardware()}\n{promise(report)}")
        print(
            f"learning: {seconds:.0f} CPU s, {seconds / embedding:.2f} of embedding them; peak {peak:.2f} GB"
        )
        each, results = answered((row["text"] for row in tests), routine=folder, threads=threads)
        right = [result.guess == row["expect"] for result, row in zip(results, tests, strict=True)]
        print(f"right, served or not: {rate(right)}\nserved: {rate([result.ok for result in results])}")
        print(f"right, of those: {rate([ok for ok, r in zip(right, results, strict=True) if r.ok])}")
        show_drift(results)
        if strangers:
            _, results = answered(strangers, routine=folder, threads=threads)
            print(f"served, of the hidden labels: {rate([result.ok for result in results])}")
            is_for_drift = [any(found.message == DRIFTED for found in r.findings) for r in results]
            print(f"withheld for drift, of those labels: {rate(is_for_drift)}")
        if other:
            texts = [json.loads(line)["text"] for line in other.read_text().splitlines()]
            _, results = answered(texts, routine=folder, threads=threads)
            print(f"served, of {other.name}: {rate([result.ok for result in results])}")
            show_drift(results)
    if generated:
        asked = "Which intent is it? Reply with one, in quotation marks: {}\n\nText: {}"
        known = sorted({row["expect"] for row in rows})
        schema, names = {"type": "string", "enum": known}, ", ".join(known)
        tasks = [hive.Task(asked.format(names, row["text"]), schema=schema) for row in tests[: generated + 1]]
        pairs = zip(show_speed(each, tasks, threads), tests, strict=False)
        print(f"right, by generating: {rate([result.value == row['expect'] for result, row in pairs])}")


def show_drift(results: list[hive.Result]) -> None:
    print(f"results that report drift: {rate([bool(result.drift) for result in results])}")


def learn_fields(
    job: Job,
    file: Path,
    work: Annotated[Path, Option(help="A folder in which the texts' states are kept, for every fold.")],
    folds: Count = 4,
    precision: Annotated[float | None, Option(help="Also say what all the rows can certify of this.")] = None,
    generated: Generated = 0,
    threads: Threads = None,
) -> None:
    """A routine for fields, cross-validated. FILE holds SNIPS slots or SROIE receipts.

    Each intent has its own routine, and a shop is never on both sides. Only the rows that `bench structured`
    calls final are scored, since the head was designed on the others.
    """
    from hive.offline import learn
    from hive.offline.routines.card import remarks
    from hive.offline.routines.models import FILE

    def learnt(examples: list[Row], folder: Path, precision: float | None = None) -> dict[str, Any]:
        from hive.offline.learner.folder import register
        from hive.offline.routines.learning import registration

        register(folder, registration(precision, "group"))
        os.link(work / FILE, folder / FILE)  # as if an earlier attempt had read these texts
        return learn(examples, folder, precision, group="group", threads=threads)

    rows = read_rows(job, file)
    final = {row["id"] for row in split(job, rows)["final"]}
    rows = [r | {"group": plain(r["expect"]["company"])[:6] if job == "receipts" else r["id"]} for r in rows]
    work.mkdir(parents=True, exist_ok=True)
    (work / FILE).touch()
    tested: list[tuple[Row, hive.Result]] = []
    seconds = []
    with tempfile.TemporaryDirectory(dir=work) as scratch:
        for stratum in dict.fromkeys(row["stratum"] for row in rows):
            own = [row for row in rows if row["stratum"] == stratum]
            by_size = [group for group, _ in Counter(row["group"] for row in own).most_common()]
            for fold in range(folds):
                out, folder = set(by_size[fold::folds]), Path(scratch, f"{stratum}{fold}")
                report = learnt([row for row in own if row["group"] not in out], folder)
                tests = [row for row in own if row["group"] in out and row["id"] in final]
                each, results = answered((row["text"] for row in tests), routine=folder, threads=threads)
                tested, seconds = (
                    tested + list(zip(tests, results, strict=True)),
                    seconds + [each] * len(tests),
                )
                print(
                    f"{stratum} fold {fold}: {report['spans_fitted_on']} train, {report['cross_validation']}"
                )
        print(f"{job}, {len(tested)} final rows in {folds} folds, {hardware()}")
        show_fields(job, tested)
        if precision:
            print(*remarks(learnt(rows, Path(scratch, "all"), precision)), sep="\n")
    if generated:
        sample = sorted(random.Random(0).sample(rows, generated + 1), key=lambda row: row["stratum"])
        show_speed(float(np.mean(seconds)), [as_task(job, row) for row in sample], threads)


def show_fields(job: Job, tested: list[tuple[Row, hive.Result]]) -> None:
    """Intervals resample the groups."""
    from bench.structured_figures import resampled

    counts: dict[str, Any] = {row["group"]: np.zeros(3) for row, _ in tested}
    ranked, by_field = [], {}
    for row, result in tested:
        for name, key in row["expect"].items():
            value = (result.value or {}).get(name)
            is_right = value is not None and same_value(value, key)
            counts[row["group"]] += is_right, value is not None, key is not None
            ranked += [(result.fields[f"$.{name}"].confidence, is_right)] if value is not None else []
            by_field.setdefault(name, []).append(is_right)
    table = np.array(list(counts.values()))
    for name, whole in (("F1", table[:, 1:].mean(1)), ("values right", table[:, 2])):
        print(f"{name}: {with_interval(resampled(np.c_[table[:, 0], whole]))}, {len(table)} groups")
    right = np.array([is_right for _, is_right in sorted(ranked, key=lambda pair: -pair[0])])
    above = np.flatnonzero(np.cumsum(right) / np.arange(1, len(right) + 1) >= 0.9).max(initial=-1) + 1
    print(f"surest values, above 90% precision: {above / table[:, 2].sum():.0%} of {table[:, 2].sum():.0f}")
    print(f"right, of the surer half: {rate(list(right[: int(table[:, 2].sum()) // 2]))}")
    for name, hits in by_field.items() if job == "receipts" else ():
        print(f"{name}: {rate(hits)}")

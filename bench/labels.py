"""Routines of labels beside their peers, on the same rows: accuracy, and texts a second."""

import json
import random
import shutil
import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from typer import Argument, Option

import hive
from bench.common import Count, cpu, hardware, rate, spread
from bench.structured_sets import Row, read_rows

Jobs = Annotated[Path, Argument(help="The folder of the sets' files.")]
Work = Annotated[
    Path, Option(help="A folder in which routines and the peers' work are kept for the next run.")
]
Only = Annotated[list[str] | None, Option(metavar="SET", help="Only this set. Repeat it for more.")]
Examples = Annotated[
    int | None, Option(min=4, help="Learn from so many rows, and not the set's usual number.")
]
Tests = Annotated[int | None, Option(min=2, help="Only the first so many test rows.")]
Relearn = Annotated[bool, Option("--relearn", help="Learn the routines again, as after a change to hive.")]

BATCHES = (1, 4, 16, 64)  # the peer gets whichever is quickest on the examples


class LabelSet(NamedTuple):
    """Of a JSONL file, the first rows are the examples and the last are the tests."""

    file: str
    examples: int | None = 1000
    tests: int = 0
    inputs: tuple[str, ...] = ("text",)
    key: str = "label"
    per_label: int | None = None


SETS = {
    "banking77-10": LabelSet("banking77", None, key="expect", per_label=10),
    "banking77-25": LabelSet("banking77", None, key="expect", per_label=25),
    "banking77": LabelSet("banking77", None, key="expect"),
    "sms": LabelSet("sms", tests=2000),
    "issues": LabelSet("issues", tests=1000, inputs=("title", "body")),
    "taught-stance": LabelSet("taught-stance", tests=500, key="teacher"),
    "taught-finance": LabelSet("taught-finance", tests=500, key="teacher"),
}
PRECISIONS = {"banking77": 0.95, "sms": 0.99, "issues": 0.9}  # of the sets that are timed


class Part(NamedTuple):
    """The examples or the tests, as each side takes them."""

    rows: list[Row]
    texts: list[str]
    labels: list[str]


def shuffled(path: Path, seed: int = 0) -> list[Row]:
    """Banking77's files are sorted by label."""
    random.Random(seed).shuffle(rows := read_rows("labels", path))
    return rows


def first_of_each(rows: list[Row], per_label: int | None) -> list[Row]:
    taken, kept = Counter[str](), []
    for row in rows:
        taken[row["expect"]] += 1
        if taken[row["expect"]] <= (per_label or len(rows)):
            kept.append(row)
    return kept


def parts_of(jobs: Path, name: str, examples: int | None, tests: int | None) -> tuple[Part, Part]:
    from hive.routine.rows import text_in

    def part(rows: list[Row]) -> Part:
        inputs = [{column: row[column] for column in one.inputs} for row in rows]
        return Part(inputs, [text_in(row, one.inputs) for row in rows], [row[one.key] for row in rows])

    if not (one := SETS.get(name)):
        raise hive.HiveError(f"no set is named {name}. These exist: {', '.join(SETS)}")
    if one.tests:
        rows = list(map(json.loads, (jobs / f"{one.file}.jsonl").read_bytes().splitlines()))
        train, test = rows[: -one.tests], rows[-one.tests :]
    else:
        train = first_of_each(shuffled(jobs / f"{one.file}-train.csv"), one.per_label)
        test = shuffled(jobs / f"{one.file}-test.csv")
    return part(train[: examples or one.examples]), part(test[:tests])


def routine_for(work: Path, train: Part, relearn: bool, **options: Any) -> tuple[Path, str]:
    """Its folder, and what learning cost."""
    import joblib

    from hive.offline import learn

    options = {name: value for name, value in options.items() if value is not None}
    folder = work / "routines" / joblib.hash((json.dumps(train), json.dumps(options)))
    if relearn:
        shutil.rmtree(folder, ignore_errors=True)
    if (folder / "report.json").exists():
        return folder, "kept from an earlier run"
    rows = [row | {"label": label} for row, label in zip(train.rows, train.labels, strict=True)]
    seconds, _ = cpu(learn, rows, folder, input=list(train.rows[0]), threads=1, **options)
    return folder, f"learnt in {seconds:.0f} CPU s"


def keeping(work: Path) -> Any:
    """Makes a function keep its results in that folder. From now on, BLAS has one thread."""
    import joblib
    from threadpoolctl import threadpool_limits

    threadpool_limits(1)
    warnings.filterwarnings("ignore", module="sklearn")  # of rare labels, and of a C that is far off
    return joblib.Memory(work / "peers", verbose=0).cache


def labels(
    jobs: Jobs,
    work: Work,
    only: Only = None,
    model: Annotated[str | None, Option("-m", "--model", metavar="SPEC", help="For hive's top rung.")] = None,
    instruction: str | None = None,
    examples: Examples = None,
    tests: Tests = None,
    relearn: Relearn = False,
) -> None:
    """The accuracy of a routine with no promise, of TF-IDF with an SVM, and of MiniLM with a logistic head.

    The lead is over the peer that did better on the test rows. It has a paired 95% interval.
    """
    from bench import peers

    kept, leads = keeping(work), defaultdict[str, list[Any]](list)
    print(hardware())
    for name in only or SETS:
        train, test = parts_of(jobs, name, examples, tests)
        folder, cost = routine_for(work, train, relearn, model=model, instruction=instruction)
        with hive.Hive(model, routine=folder, threads=1) as h:
            seconds, ours = cpu(lambda: [result.guess for result in h.map(test.rows)])  # noqa: B023  (called now)
        learnt, tested = (kept(peers.vectors_of)(part.texts, peers.FLOAT) for part in (train, test))
        guesses = {
            "hive": ours,
            "TF-IDF": kept(peers.tfidf_guesses)(train.texts, train.labels, test.texts),
            "MiniLM": kept(peers.logistic_head)(learnt, train.labels).predict(tested),
        }
        right = {side: np.array(guessed, object) == test.labels for side, guessed in guesses.items()}
        better = max("TF-IDF", "MiniLM", key=lambda side: right[side].sum())
        leads[SETS[name].file].append(lead := right["hive"].astype(int) - right[better])
        print(
            f"\n{name}: {len(train.rows):,} examples; {cost}; {1000 * seconds / len(ours):.2f} CPU ms a text"
        )
        for side, hits in right.items():
            print(f"  {side}: {rate(hits.tolist())}")
        print(f"  lead over {better}: {mean_lead([[lead]])}", flush=True)
    print(f"\nmean lead: {mean_lead(list(leads.values()))}")


def mean_lead(leads: list[list[Any]]) -> str:
    """In points, from each row's. The sets in one list share their test rows, and so err together."""
    n, sums = sum(map(len, leads)), [np.sum(shared, axis=0) for shared in leads]
    mean = 100 * sum(rows.mean() for rows in sums) / n
    margin = 100 * 1.96 * np.sqrt(sum(rows.var(ddof=1) / len(rows) for rows in sums)) / n
    return f"{mean:+.1f} points ({mean - margin:+.1f} to {mean + margin:+.1f})"


def labels_speed(
    jobs: Jobs,
    work: Work,
    only: Only = None,
    examples: Examples = None,
    tests: Tests = None,
    turns: Count = 5,
    batch: Annotated[
        list[int] | None, Option(help="Texts in the peer's batch. Repeat it, to try several.")
    ] = None,
    relearn: Relearn = False,
) -> None:
    """Texts a second through `map`, and through int8 MiniLM on ONNX Runtime with a certified logistic head.

    Both run on one thread, and take turns on parts of the test rows, so that neither sees a text twice.
    """
    from bench import peers

    kept, encoder = keeping(work), peers.MiniLM(peers.INT8)
    print(hardware())
    for name in only or PRECISIONS:
        train, test = parts_of(jobs, name, examples, tests)
        precision = PRECISIONS.get(SETS[name].file, 0.9)
        folder, cost = routine_for(work, train, relearn, precision=precision)
        vectors = kept(peers.vectors_of)(train.texts, peers.INT8)
        peer = kept(peers.certified)(train.texts, train.labels, vectors, precision)
        print(f"\n{name} at {precision:.0%}: {len(train.rows):,} examples; {cost}")
        with hive.Hive(routine=folder, threads=1) as h:
            race(h, encoder, peer, train, test, turns, batch or BATCHES)


def race(
    h: hive.Hive, encoder: Any, peer: Any, train: Part, test: Part, turns: int, batches: Sequence[int]
) -> None:
    def ours(part: slice) -> list[Any]:
        return [result.value for result in h.map(test.rows[part])]

    def theirs(part: slice) -> list[Any]:
        guesses, chances = peer.answers(encoder.embed(test.texts[part], batch))
        return list(np.where(chances >= peer.threshold, guesses, None))

    size = -(-len(test.rows) // turns)
    sample = train.texts[: min(size, 1 + 40_000 * len(train.texts) // sum(map(len, train.texts)))]
    list(h.map(train.rows[:8]))  # both sides are warm
    encoder.embed(sample[:8])
    batch = min(batches, key=lambda batch: cpu(encoder.embed, sample, batch)[0])
    sides = {"hive": ours, f"int8 MiniLM, in batches of {batch}": theirs}
    parts = [slice(start, start + size) for start in range(0, len(test.rows), size)]
    timed = [[cpu(answer, part) for answer in sides.values()] for part in parts]
    seconds = np.array([[spent for spent, _ in turn] for turn in timed])
    for number, side in enumerate(sides):
        values = [value for turn in timed for value in turn[number][1]]
        right = [value == key for value, key in zip(values, test.labels, strict=True) if value is not None]
        print(f"  {side}: {len(values) / seconds[:, number].sum():,.0f} texts a CPU second")
        print(f"    served: {rate([value is not None for value in values])}; right, of those: {rate(right)}")
    whole, each = seconds[:, 1].sum() / seconds[:, 0].sum(), seconds[:, 1] / seconds[:, 0]
    print(f"  speed over the peer: {whole:.2f}; by turn {spread(each.tolist())}", flush=True)

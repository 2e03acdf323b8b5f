"""The figures of the structured benchmark, from saved answers.

A figure is a ratio of sums over texts, so one bootstrap gives every interval and paired difference.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from bench.structured_sets import Item, Job, Row, same_calls, same_value
from hive.offline.ranking import RESAMPLES, Array, Ranked, of_confidence, shown
from hive.offline.scoring import wilson

Counts = dict[str, tuple[float, float]]  # what one text adds to each figure's numerator and denominator
SPEED = "right values a CPU second"


def count(job: Job, item: Item, answer: Row) -> Counts:
    """Only what is served counts. An answer's `value` is None where nothing was."""
    value, key = answer["value"], item.key
    if job in ("tools", "labels"):
        right = same_calls(value, key) if job == "tools" else value == key
        counts = {"right": (right, 1)} | (
            {f"right, {item.row['part']}": (right, 1)} if job == "tools" else {}
        )
    else:
        served = {name: text for name in key if (text := (value or {}).get(name)) is not None}
        hits = {name: name in served and same_value(served[name], key[name]) for name in key}
        right, wanted = sum(hits.values()), sum(text is not None for text in key.values())
        if job == "slots":
            counts = {"precision": (right, len(served)), "recall": (right, wanted)}
            counts["F1"] = (2 * right, len(served) + wanted)
        else:
            counts = {"right": (right, wanted)} | {f"right, {name}": (hit, 1) for name, hit in hits.items()}
        for name, form in (
            ("not in the source", str),
            ("not in the source in any case or spacing", squeezed),
        ):
            counts[name] = (sum(form(s) not in form(item.row["text"]) for s in served.values()), len(served))
    return counts | {"no answer": (value is None, 1), SPEED: (right, answer.get("cpu_share", 0))}


def squeezed(text: str) -> str:
    return "".join(text.casefold().split())


def ranked(job: Job, item: Item, answer: Row) -> Iterator[tuple[str, float | None, bool]]:
    """The AUCs that an answer is part of, each with a confidence and whether that was of something right."""
    if job == "labels":
        yield "AUC", answer["confidence"], answer["value"] == item.key
    elif job == "tools":
        for name in ["AUC, all answers"] + ["AUC, calls"] * bool(answer["value"]):
            yield name, answer["confidence"], same_calls(answer["value"], item.key)
    else:
        for member, key in item.key.items():
            if field := answer["fields"].get(f"$.{member}"):
                for name in ["AUC, all fields"] + ["AUC, values"] * (field["value"] is not None):
                    yield name, field["confidence"], same_value(field["value"], key)


def figures(job: Job, items: Sequence[Item], answers: Sequence[Row]) -> dict[str, Array]:
    """Each figure's counts, as [texts, 2]."""
    counts = [count(job, item, answer) for item, answer in zip(items, answers, strict=True)]
    if job == "labels":
        usual = Counter(answer["value"] for answer in answers).most_common(1)[0][0]
        for counted, answer in zip(counts, answers, strict=True):
            counted["the most frequent answer"] = (answer["value"] == usual, 1)
    names = sorted({name for counted in counts for name in counted})
    return {name: np.array([counted.get(name, (0, 0)) for counted in counts], float) for name in names}


def aucs(job: Job, items: Sequence[Item], answers: Sequence[Row]) -> dict[str, str]:
    rankings = defaultdict(list)
    for item, answer in zip(items, answers, strict=True):
        for name, confidence, right in ranked(job, item, answer):
            if confidence is not None:
                rankings[name].append(Ranked(item.row["id"], confidence, right))
    return {
        name: f"{shown(of_confidence(rows, len(rows))) or 'none'}, n={len(rows)}"
        for name, rows in rankings.items()
    }


def resampled(counts: Array) -> Array:
    """The ratio, and then that of each resample. Every call draws the same texts, so arms are paired."""
    n = len(counts)
    times = np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), RESAMPLES)
    return np.divide(*(np.vstack([np.ones(n), times]) @ counts).T)


def with_interval(ratios: Array, form: str = ".3f") -> str:
    if not np.isfinite(ratios[0]):
        return "none"
    low, high = np.percentile(ratios[np.isfinite(ratios)], [2.5, 97.5])
    return f"{ratios[0]:{form}} ({low:{form}} to {high:{form}})"


def cell(name: str, counts: Array) -> str:
    hits, n = counts.sum(axis=0)
    # Wilson's interval is for one trial a text, and for none or all, where resampling finds no spread.
    if name != SPEED and n and (counts.max() <= 1 or hits in (0, n)):
        return "{rate:.3f} ({low:.3f} to {high:.3f})".format(**wilson(hits, n)) + f", {hits:g}/{n:g}"
    return f"{with_interval(resampled(counts))}, {hits:g}/{round(n, 1):g}"


@np.errstate(divide="ignore", invalid="ignore")
def print_table(job: Job, items: Sequence[Item], arms: dict[str, list[Row]]) -> None:
    counted = [figures(job, items, answers) for answers in arms.values()]
    table = [["figure (95% interval)", *arms, *["paired difference"] * (len(arms) == 2)]]
    for name in counted[0]:
        table.append([name, *(cell(name, arm[name]) for arm in counted)])
        if len(arms) == 2:
            ours, theirs = (resampled(arm[name]) for arm in counted)
            lead = f"ratio {with_interval(ours / theirs, '.2f')}"
            table[-1].append(lead if name == SPEED else with_interval(ours - theirs, "+.3f"))
    ranks = [aucs(job, items, answers) for answers in arms.values()]
    table += [[name, *(arm.get(name, "") for arm in ranks)] for name in sorted(set().union(*ranks))]
    for name, member in (("CPU seconds", "cpu_share"), ("wall seconds", "wall_share")):
        table.append([name, *(f"{sum(answer[member] for answer in arm):.1f}" for arm in arms.values())])
    print("\n".join(f"| {' | '.join(row)} |" for row in table))

"""A routine's figures."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from hive.core.records import json_path
from hive.models.embedder import Embedder
from hive.offline.learner import certifying, labels
from hive.offline.learner.splitting import n_held_out
from hive.offline.learner.trials import Replay, Trials
from hive.offline.ranking import Array, auc
from hive.offline.routines.aligning import label_gist
from hive.offline.routines.climbing import Climber
from hive.offline.routines.examples import Example
from hive.offline.routines.list_figures import Counts, Listed, counted
from hive.offline.scoring import wilson
from hive.routine.classifier import MOST_PREFILLED
from hive.routine.fields import FieldSpec, Offer, name_of
from hive.routine.policy import NEVER, VALUE, Thresholds
from hive.routine.routine import ModelSolver, Routine

LESSER = (0.999, 0.99, 0.98, 0.95, 0.9, 0.85, 0.8, 0.75, 0.7, 0.6, 0.5)
MOST_WEAK, MOST_SUSPECT, SUSPECT = 10, 30, 0.75
COSTLY = 0.15  # of the answers, withheld for one label

Figures = dict[str, Any]


def rate(count: int, n: int) -> Figures | None:
    return (interval := wilson(count, n)) and {**interval, "count": count, "n": n}


def tally(among: Array, served: Array, right: Array) -> Figures:
    n_served = int((served & among).sum())
    return {
        "served": rate(n_served, int(among.sum())),
        "right": rate(int((right & served & among).sum()), n_served),
    }


def recomputable(routine: Routine, tried: Trials, listed: Listed | None = None) -> Figures:
    """The figures that come from the frozen trials alone."""
    replay, is_value = _replayed(routine, tried), tried.candidates.claims == VALUE
    chances, guessed = tried.guesses()
    test = {
        "n": int((~listed.is_further).sum()) if listed else len(tried),
        **by_field(
            routine, is_value, replay.is_served, np.where(replay.is_served, replay.right, guessed), listed
        ),
        "auc": auc(guessed[is_value], chances[is_value]),
        "curve": _curve(tried, routine.rungs[-1].thresholds, chances[is_value & (chances > 0)]),
    }
    rungs = [
        {"name": rung.solver.name, **tally(is_value, replay.is_served & (replay.rung == n), replay.right)}
        for n, rung in enumerate(routine.rungs)
    ]
    chosen = {
        json_path(field.place): _by_label(field, tried.keys[:, n], replay.of_field(n))
        for n, field in enumerate(routine.fields)
        if field.is_choice
    }
    return {"test": test, "rungs": rungs, "labels": chosen}


def _replayed(routine: Routine, tried: Trials) -> Replay:
    thresholds = routine.rungs[-1].thresholds
    if routine.precision:
        return tried.replay(thresholds)
    # With nothing promised, the surest candidate is served.
    chances = tried.candidates.chances * (thresholds.claims[..., VALUE] < NEVER)
    return tried.taken(chances.max(1) > 0, chances.argmax(1))


def _by_label(field: FieldSpec, keys: Array, replay: Replay) -> Figures:
    def of(place: int) -> Figures:
        is_own, is_said = keys == place, replay.is_served & (replay.choices == place)
        n, n_right = int(is_own.sum()), int((is_own & is_said).sum())
        return {
            "precision": rate(n_right, int(is_said.sum())),
            "recall": rate(n_right, n),
            "as_another": rate(int((is_own & replay.is_served).sum()) - n_right, n),
        }

    place = labels.commonest(keys)[0]
    baseline = {"label": name_of(field.labels[place]), "right": rate(int((keys == place).sum()), len(keys))}
    return {"commonest": baseline, "each": {name_of(label): of(n) for n, label in enumerate(field.labels)}}


def by_field(
    routine: Routine, is_value: Array, served: Array, right: Array, listed: Listed | None
) -> Figures:
    """Each is [rows, fields]. The totals leave out nulls, most of which are easy."""
    found = tally(is_value, served, right) | {
        "accuracy": rate(int(right[is_value].sum()), int(is_value.sum()))
    }
    if listed:
        found["lists"] = _of_lists(*counted(routine.fields, listed, is_value, served, right))
    if not routine.fields[0].place:
        return found
    is_text = ~listed.is_further if listed else True
    columns = ((field, is_value[:, n], served[:, n], right[:, n]) for n, field in enumerate(routine.fields))
    fields = {
        json_path(field.place): {
            "form": field.form,
            "values": tally(own, *rest),
            "nulls": tally(~own & is_text, *rest),
        }
        for field, own, *rest in columns
    }
    return found | {"fields": fields}


def _of_lists(every: Counts, each: dict[str, Counts]) -> Figures:
    def of(own: Counts) -> Figures:
        missed = rate(own.wanted - own.served_right, own.wanted)
        return {"right": rate(own.served_right, own.served), "missed": missed, "f1": own.f1}

    return of(every) | {"each": {name: of(own) for name, own in each.items()}}


def _curve(tried: Trials, like: Thresholds, chances: Array) -> list[Figures]:
    """What one threshold for everything would serve, by tenths."""

    def point(threshold: float) -> Figures:
        replay = tried.replay(Thresholds(np.full(like.claims.shape, threshold), np.zeros_like(like.choices)))
        is_value = tried.candidates.claims == VALUE
        return {"bar": round(threshold, 4), **tally(is_value, replay.is_served, replay.right)}

    tenths: Any = np.quantile(chances, np.arange(10) / 10, method="lower") if len(chances) else []
    return list(map(point, np.unique(tenths)[::-1].tolist()))


def promised(climber: Climber, n_groups: int) -> Figures:
    """What was certified, and what the rest would take."""
    routine, promise, evidence = climber.routine, climber.promise, climber.evidence()
    thresholds = routine.rungs[-1].thresholds
    is_off = (thresholds.claims == NEVER).all(0)
    unlearnt = [json_path(routine.fields[n].place) for n in climber.found[-1].unlearnt if is_off[n].all()]
    found: Figures = {"outcome": routine.outcome, "unlearnt": unlearnt, "needs": 0}
    if not (precision := routine.precision):
        return found
    owns = list(zip(routine.fields, climber.found[0].own, strict=True))
    found["costly"] = {
        _named(f, n): round(cost, 3) for f, own in owns for n, cost in own.costs.items() if cost >= COSTLY
    }
    found["unprotected"] = [_named(field, label) for field, own in owns for label in own.unprotected]
    needs = certifying.needs(
        promise, evidence, thresholds, n_groups, partial(n_held_out, precision=precision)
    )
    lacking = {
        json_path(routine.fields[field].place) + " as null" * claim: n for (field, claim), n in needs.items()
    }
    found |= {"needs": min(lacking.values(), default=0)} | (
        {"uncertified": lacking} if routine.fields[0].place else {}
    )
    return found if routine.outcome == "ON" else found | {"can_promise": _most_precise(climber, precision)}


def _named(field: FieldSpec, choice: int) -> str:
    name = repr(name_of(field.labels[choice])) if field.is_choice else ("a value", "null")[choice]
    return f"{name} at {json_path(field.place)}" if field.place else name


def _most_precise(climber: Climber, wanted: float) -> float | None:
    """Without any recall that was asked for, so that the user sees which of them falls short."""
    each = [climber.evidence(n + 1) for n in range(len(climber.routine.rungs))]
    for precision in [wanted] * bool(climber.promise.recalls) + [p for p in LESSER if p < wanted]:
        promise, thresholds = climber.promise._replace(precision=precision, recalls={}), None
        for evidence in each:
            thresholds = certifying.certified(promise, evidence, thresholds).thresholds
            if (thresholds.claims[..., VALUE] < NEVER).any():
                return precision
    return None


def of_stages(climber: Climber, names: list[str]) -> Figures:
    """What each stage of the classifier served, with the reader as the top rung."""
    if not names:
        return {}
    tried = climber.trials().where(climber.is_tested)
    replay, is_value = _replayed(climber.routine, tried), tried.candidates.claims == VALUE
    stopped = climber.offered[-1].where(climber.is_tested).evidence[..., 1]
    is_served = replay.is_served & (replay.rung == (rung := len(climber.offered) - 1))
    each = [
        {"name": name} | tally(is_value, is_served & (stopped == n), replay.right)
        for n, name in enumerate(names)
    ]
    return {"stages": {"rung": rung, "each": each}}


def of_reach(routine: Routine, embedder: Embedder, texts: list[str]) -> Figures:
    """The shares of the texts that have more than a model reads."""
    reach = routine.memory.reach
    found = {
        "tokens": embedder.capacity(reach.window, reach.windows),
        "cut": float(reach.cuts(embedder, texts).mean()),
    }
    return found | (
        {"cut_for_head": fmean(len(text) > MOST_PREFILLED for text in texts)} if routine.head else {}
    )


def of_examples(climber: Climber, offers: dict[int, list[Offer]]) -> Figures:
    """What the first model's errors say of the examples. `offers` are the reader's, if it is that."""
    routine, examples, is_trained = (
        climber.routine,
        climber.dataset.examples,
        climber.is_trained & ~climber.is_further,
    )
    rung = next(n for n, rung in enumerate(routine.rungs) if isinstance(rung.solver, ModelSolver))
    tried = climber.trials().where(is_trained)
    doubts = np.where(tried.right[:, rung], 0, tried.candidates.chances[:, rung])
    found = {"suspects": _suspects(routine, examples, climber.rows[is_trained], doubts, offers)}
    distinct = {row: own for row, own in offers.items() if row not in climber.dataset.repeats}
    return found | ({"weakest": _weakest(routine, examples, distinct)} if routine.has_labels else {})


def _weakest(routine: Routine, examples: Sequence[Example], offers: dict[int, list[Offer]]) -> list[Figures]:
    """The labels whose own examples the classifier most often gives another."""
    names, given = {label_gist(one): name_of(one) for one in routine.fields[0].labels}, defaultdict(list)
    for row, [offer] in offers.items():
        given[names.setdefault(label_gist(key := examples[row].key), name_of(key))].append(
            name_of(offer.value)
        )
    found: list[Figures] = [
        {"label": name, "right": rate(said.count(name), len(said)), "taken_for": others.most_common(1)[0][0]}
        for name, said in given.items()
        if (others := Counter(other for other in said if other != name))
    ]
    return sorted(found, key=lambda weak: weak["right"]["high"])[:MOST_WEAK]


def _suspects(
    routine: Routine, examples: Sequence[Example], rows: Array, doubts: Array, offers: dict[int, list[Offer]]
) -> list[Figures]:
    """Training rows where the first tier is sure of another answer. To mend held-out ones would flatter."""
    found = []
    for cell in np.argsort(-doubts, axis=None)[:MOST_SUSPECT].tolist():
        place, number = divmod(cell, doubts.shape[1])
        if (chance := doubts[place, number]) >= SUSPECT:
            field, row = routine.fields[number], rows[place]
            label = {"likelier": name_of(offers[row][number].value)} if field.form == "label" else {}
            where = {"example": examples[row].place} | (
                {"field": json_path(field.place)} if field.place else {}
            )
            found.append(where | label | {"chance": round(float(chance), 3)})
    return found

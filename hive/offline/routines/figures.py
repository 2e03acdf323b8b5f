"""A routine's figures. Those of `measured` come from the frozen trials alone, so they can be recomputed."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from hive.core.records import json_path
from hive.offline.ranking import Array, auc
from hive.offline.routines import trials
from hive.offline.routines.aligning import label_gist
from hive.offline.routines.examples import Example
from hive.offline.routines.splitting import n_held_out
from hive.offline.routines.trials import ABSENCE, VALUE, Trials
from hive.offline.scoring import wilson
from hive.routine.routine import NEVER, Routine
from hive.routine.slots import Offer, name_of

LESSER = (0.999, 0.99, 0.98, 0.95, 0.9, 0.85, 0.8, 0.75, 0.7, 0.6, 0.5)
MOST_WEAK, MOST_SUSPECT, SUSPECT = 10, 30, 0.75

Figures = dict[str, Any]


def rate(count: int, n: int) -> Figures | None:
    return (interval := wilson(count, n)) and {**interval, "count": count, "n": n}


def tally(among: Array, served: Array, right: Array) -> Figures:
    n_served = int((served & among).sum())
    return {
        "served": rate(n_served, int(among.sum())),
        "right": rate(int((right & served & among).sum()), n_served),
    }


def measured(routine: Routine, tried: Trials) -> Figures:
    (chances, guessed), bars, is_value = tried.best(), routine.rungs[-1].bars, tried.claims == VALUE
    served, right = tried.served(bars) if routine.precision else (chances > 0, guessed)
    return {
        "n": len(tried),
        **by_slot(routine, is_value, served, np.where(served, right, guessed)),
        "auc": auc(guessed[is_value], chances[is_value]),
        "curve": _curve(tried, chances[is_value & (chances > 0)]),
    }


def by_slot(routine: Routine, is_value: Array, served: Array, right: Array) -> Figures:
    """Each is [rows, slots]. The totals leave out nulls, most of which are easy."""
    found = tally(is_value, served, right) | {
        "accuracy": rate(int(right[is_value].sum()), int(is_value.sum()))
    }
    if not routine.slots[0].place:
        return found
    columns = ((slot, is_value[:, n], served[:, n], right[:, n]) for n, slot in enumerate(routine.slots))
    fields = {
        json_path(slot.place): {"form": slot.form, "values": tally(own, *rest), "nulls": tally(~own, *rest)}
        for slot, own, *rest in columns
    }
    return found | {"fields": fields}


def _curve(tried: Trials, chances: Array) -> list[Figures]:
    """What one bar for every slot would serve, by tenths."""
    bars: Any = (
        np.unique(np.quantile(chances, np.arange(10) / 10, method="lower"))[::-1] if len(chances) else []
    )
    shape, is_value = (*tried.chances.shape[1:], 2), tried.claims == VALUE
    return [{"bar": round(float(b), 4), **tally(is_value, *tried.served(np.full(shape, b)))} for b in bars]


def promised(routine: Routine, rehearsal: Trials, held_out: Trials, n_groups: int) -> Figures:
    """What was certified, and what the rest would take."""
    if not (precision := routine.precision):
        return {"outcome": routine.outcome, "needs": 0}
    bars, lacking = routine.rungs[-1].bars, {}

    def scale_at(total: int) -> float:
        return n_held_out(total, precision) / max(len(rehearsal), 1)

    for slot, claim, certifier in trials.certifiers(routine.slots, precision):
        if bars[-1, slot, claim] == NEVER:
            name = json_path(routine.slots[slot].place) + (" as null" if claim == ABSENCE else "")
            lacking[name] = certifier.needs(rehearsal.answers(slot, claim, bars), max(n_groups, 1), scale_at)
    is_on = routine.outcome == "ON"
    found: Figures = {"outcome": routine.outcome, "needs": min(lacking.values(), default=0)}
    found |= {"uncertified": lacking} if routine.slots[0].place else {}
    return found if is_on else found | {"can_promise": _most_precise(routine, precision, rehearsal, held_out)}


def _most_precise(routine: Routine, wanted: float, rehearsal: Trials, held_out: Trials) -> float | None:
    for precision in (lesser for lesser in LESSER if lesser < wanted):
        if (trials.certified(routine.slots, precision, rehearsal, held_out).bars[..., VALUE] < NEVER).any():
            return precision
    return None


def weakest(routine: Routine, examples: Sequence[Example], offers: dict[int, list[Offer]]) -> list[Figures]:
    """The labels whose own examples the head most often gives another."""
    names, given = {label_gist(one): name_of(one) for one in routine.slots[0].labels}, defaultdict(list)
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


def suspects(
    routine: Routine, examples: Sequence[Example], rows: Array, tried: Trials, offers: dict[int, list[Offer]]
) -> list[Figures]:
    """Training rows where the first tier is sure of another answer. To mend held-out ones would flatter."""
    doubts = np.where(tried.right[:, 0], 0, tried.chances[:, 0])
    found = []
    for cell in np.argsort(-doubts, axis=None)[:MOST_SUSPECT].tolist():
        place, number = divmod(cell, doubts.shape[1])
        if (chance := doubts[place, number]) >= SUSPECT:
            slot, row = routine.slots[number], rows[place]
            label = {"likelier": name_of(offers[row][number].value)} if slot.form == "label" else {}
            where = {"example": examples[row].place} | (
                {"field": json_path(slot.place)} if slot.place else {}
            )
            found.append(where | label | {"chance": round(float(chance), 3)})
    return found

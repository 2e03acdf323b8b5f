"""The short form of a journal's line, which a routine's large run writes.

Most of such a record is the same for every task, or repeats its guess and its confidence. A short line has
only the members that differ from a usual record's. Nothing is lost but the last digits of the rivals'
confidences, the typicality and the seconds.
"""

from collections.abc import Mapping
from typing import Any

from hive.routine.fields import name_of
from hive.runs.journal import Record
from hive.runs.manifest import FORMAT

SHORT = 2  # the `version` of such a line. Stored lines rest on the usual members below, so never change those
DIGITS = 6
NO_USAGE = {"prompt_tokens": 0, "cached_tokens": 0, "completion_tokens": 0, "seconds": 0.0, "usd": 0.0}
# The members of a result from which the others follow, as they usually are.
LEADING: dict[str, Any] = {"verdict": "accepted", "guess": None, "confidence": None, "findings": []}

Members = dict[str, Any]


def usual_of(record: Record, earlier: Members | None = None) -> Members:
    """What a run's other records may share with this one, or with those before it. The manifest keeps it."""
    shared = ("kind", "labels", "schema", "tools")
    task = {name: value for name, value in record["task"].items() if name in shared or not value}
    usual = earlier or {"task": task, "models": []}
    return usual | {"models": [*usual["models"], record["item"]["attempts"][0]["model"]]}


class ShortForm:
    def __init__(self, usual: Mapping[str, Any]) -> None:
        self._task, self.models = usual["task"], usual["models"]  # those of first attempts
        self._labels = list(self._task.get("labels", ()))
        self._numbers = {label: number for number, label in enumerate(self._labels)}

    def shortened(self, record: Record) -> Record:
        item, task = record["item"], record["task"]
        if not task.keys() >= self._task.keys():  # a row that could not be read
            return record
        model = self.models.index(item["attempts"][0]["model"]) if item["attempts"] else 0
        usual, attempt, leaf = self._usual(item, item["usage"], model)
        own = _without(item, usual | LEADING)
        if model:
            own["model"] = model
        if usage := _without(item["usage"], NO_USAGE):
            own["usage"] = usage | {"seconds": round(item["usage"]["seconds"], DIGITS)}
        if "typicality" in own:
            own["typicality"] = round(own["typicality"], DIGITS)
        if "attempts" in own:
            own["attempts"] = [_without(one, attempt) for one in item["attempts"]]
        own["fields"] = {path: self._numbered(_without(one, leaf)) for path, one in item["fields"].items()}
        return record | {"version": SHORT, "item": own, "task": _without(task, self._task)}

    def whole(self, line: Record) -> Record:
        if line.get("version") != SHORT:
            return line
        own = line["item"]
        usage = NO_USAGE | own.get("usage", {})
        usual, attempt, leaf = self._usual(LEADING | own, usage, own.pop("model", 0))
        item = {"id": None} | usual | own | {"usage": usage}
        if "attempts" in own:
            item["attempts"] = [attempt | one for one in own["attempts"]]
        item["fields"] = {path: leaf | self._named(one) for path, one in own["fields"].items()}
        return line | {"version": FORMAT, "item": item, "task": self._task | line["task"]}

    def _usual(self, leading: Members, usage: Members, model: int) -> tuple[Members, Members, Members]:
        """The result, attempt and field of a label from the first rung."""
        guess, sure, ok = leading["guess"], leading["confidence"], leading["verdict"] == "accepted"
        text = name_of(guess)
        checked = {
            "tier": 0,
            "status": "pass",
            "verified": False,
            "findings": leading["findings"],
            "checks_run": ["label"],
            "error": None,
            "tests": [],
            "p_correct": sure,
            "usage": usage,
        }
        attempt = {
            "stage": "solve",
            "model": self.models[model],
            "text": text,
            "continued": False,
            "truncated": False,
            "splices": [],
            "weight": 1,
            **checked,
        }
        result = {
            "verdict": leading["verdict"],
            "ok": ok,
            "answer": text if ok else None,
            "value": guess if ok else None,
            "guess": guess,
            "confidence": sure,
            **checked,
            "path": "P1",
            "passages": [],
            "served": 0 if ok else None,
            "leader": 0,
            "cached": False,
            "timed_out": False,
            "stopped_by": None,
            "faults": [],
            "skipped": [],
            "decisions": [],
            "forecasts": [],
            "attempts": [attempt],
        }
        return result, attempt, {"value": guess, "span": None, "confidence": sure, "withheld": not ok}

    def _numbered(self, leaf: Members) -> Members:
        """A rival that is one of the task's labels becomes that label's number, and its confidence."""
        if "rivals" in leaf:
            leaf["rivals"] = [
                [self._numbers[rival["value"]], round(rival["confidence"], DIGITS)]
                if isinstance(rival["value"], str) and rival["value"] in self._numbers
                else rival
                for rival in leaf["rivals"]
            ]
        return leaf

    def _named(self, leaf: Members) -> Members:
        if "rivals" in leaf:
            leaf["rivals"] = [
                {"value": self._labels[rival[0]], "confidence": rival[1]} if type(rival) is list else rival
                for rival in leaf["rivals"]
            ]
        return leaf


def _without(given: Members, usual: Members) -> Members:
    return {name: value for name, value in given.items() if value != usual.get(name, ...)}

"""Finds heads by name, and places each on the tiers that it is bound to."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from pathlib import Path
from typing import NoReturn

from hive.core.errors import HiveError
from hive.core.fingerprint import Fingerprint
from hive.core.kind import KINDS
from hive.core.settings import DEFAULT_LAMBDA, EFFORTS, Settings, is_url
from hive.core.task import Task
from hive.judge.gate import HeadGate
from hive.judge.head import FILE, Head, read_head
from hive.judge.prompts import INTERN_MODEL, INTERN_NAME

PACKAGE = Path(__file__).parents[1]
SHIPPED = PACKAGE / "heads" if (PACKAGE / "heads").is_dir() else PACKAGE.parent / "heads"  # or a checkout


def shipped() -> list[str]:
    return sorted(path.parent.name for path in SHIPPED.glob(f"*/{FILE}"))


def find(name: str) -> Path:
    """A path; else the user's own head of that name; else one that ships."""
    own = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "hive/heads" / name.lower()
    for path in (Path(name).expanduser(), own, SHIPPED / name.lower()):
        if name and path.exists():
            return path
    if name.lower() == INTERN_NAME:
        raise HiveError(
            f"hive has the prompt of {INTERN_NAME}, but that judge does not ship. Convert the published one "
            f"with `hive heads import HEAD.npz -m {INTERN_MODEL} --out {own}`, or fit your own into that "
            "folder, from `hive heads collect --prompt intern --judge MODEL`."
        )
    raise HiveError(
        f"there is no judge named {name!r}. Name a judge's folder, or: {', '.join([*shipped(), 'off'])}"
    )


def load(name: str | os.PathLike[str]) -> Head:
    """A head, by its name or its folder."""
    return read_head(find(os.fspath(name)))


def judge_of(settings: Settings) -> str | os.PathLike[str] | None:
    """The model to load beside the ladder. A head's file never chooses one, since that may be a download."""
    asks_for_intern = INTERN_NAME in map(str.lower, settings.gates or ())
    return settings.judge or (INTERN_MODEL if asks_for_intern else None)


def own_model(heads: Iterable[Head], above: Sequence[object], has_judge: bool) -> str | None:
    """The model that these heads read, for a ladder whose first tier was not named."""
    bound = (head.binding.writer or (None if has_judge else head.binding.judge) for head in heads)
    return next(
        (spec_of(model, "-m") for model in bound if model and model.name not in map(str, above)), None
    )


def spec_of(model: Fingerprint, flag: str) -> str:
    """Anyone may have written a head's file, so it may start only a download that a shipped head would."""
    from hive.models import hub

    for name in shipped():
        if (reader := read_head(SHIPPED / name).binding.reader) and reader.same_weights(model):
            return reader.name
    if is_url(model.name):
        raise HiveError(
            f"the judge names an endpoint, whose states cannot be read. Name a model with {flag}."
        )
    repo, _, quant = model.name.removeprefix("hf:").partition(":")
    if model.name.startswith("hf:") and not hub.on_disk(repo, quant):
        raise HiveError(f"{model} is not on disk. To download it, add {flag} {model.name}")
    return model.name


def named_heads(settings: Settings) -> dict[str, Head]:
    """Those that the user asked for, read before any model is."""
    heads = {name: load(name) for name in settings.gates or ()}
    for name, head in heads.items():
        if head.outcome not in ("ON", "UNCERTIFIED") and not (settings.force_gate or settings.shadow):
            why = (
                "missed its budget, or is no better than chance"
                if head.outcome == "OFF"
                else "has too few examples to be certified"
            )
            raise HiveError(
                f"the judge {name} {why}; its card has the figures. Record its scores with --shadow, "
                "or let it act all the same with --force-gate."
            )
    return heads


@dataclass(frozen=True)
class Ladder:
    models: Sequence[Fingerprint]  # the tiers, and then the judge if there is one
    n_tiers: int
    settings: Settings

    def gates(self, named: dict[str, Head]) -> list[HeadGate]:
        gates = [gate for name, head in named.items() for gate in self._place(name, head)]
        if self.settings.gates is None:  # one that cannot pick is of use only under a tier that can take over
            last = self.n_tiers - (not self.settings.shadow)
            gates = [gate for gate in self._defaults() if gate.picks or gate.tier < last]
        for gate, other in combinations(gates, 2):
            shared = any(gate.knows(kind) and other.knows(kind) for kind in KINDS)
            if shared and (gate.tier, gate.forecasts) == (other.tier, other.forecasts):
                raise HiveError(f"the judges {gate.name} and {other.name} read the same answers. Name one.")
        self._require_used(gates)
        return gates

    def readers(self, gates: Sequence[HeadGate]) -> dict[str, HeadGate]:
        """The heads that can give a verdict on request: those named, or else any that ship for a tier."""
        heads = self._defaults() if self.settings.gates is None else gates
        return {gate.name: gate for gate in heads if not (gate.forecasts or gate.is_bare)}

    def _defaults(self) -> Iterator[HeadGate]:
        """Shipped heads that met their budget and judge a draft, each on the tiers of its own model.

        One that was fitted on any model's answers holds for samples and repairs too, so it picks.
        """
        heads = {name: read_head(SHIPPED / name) for name in shipped()}
        for (name, head), tier in product(heads.items(), range(self.n_tiers)):
            reader = head.binding.reader
            if head.outcome == "ON" and not head.forecasts and reader and reader.matches(self.models[tier]):
                gate = self._gate(name, head, tier, tier, EFFORTS[self.settings.effort].enough)
                yield replace(gate, admits=self._is_plain, picks=not head.binding.writer)

    def _is_plain(self, task: Task) -> bool:
        """Like the tasks that the shipped heads were certified on: one message, answered greedily."""
        temperature = self.settings.temperature if task.temperature is None else task.temperature
        return len(task.messages) == 1 and not temperature and not (task.stop or task.passages)

    def _place(self, name: str, head: Head) -> list[HeadGate]:
        binding = head.binding
        if not binding.reader:
            raise HiveError(f"the judge {name} is bound to no model. Fit it again with `model` and `prompt`.")
        for kind, words in binding.kinds.items():
            if kind not in KINDS or words not in (KINDS[kind].instruction, KINDS[kind].bare_instruction):
                raise HiveError(f"the judge {name} was fitted on {kind} answers asked for with {words!r}")
        if binding.is_bare and self.settings.strategy != "auto":
            raise HiveError(f"the judge {name} reads bare code, which only the default strategy writes")
        tiers = list(range(self.n_tiers))
        if binding.writer:
            tiers = self._matching(name, binding.writer, self.n_tiers, "-m")
        judges = tiers
        if binding.judge and ("judge" in head.places or not binding.writer):
            judges = self._matching(name, binding.judge, len(self.models), "--judge")
        gates = [self._gate(name, head, tier, tier if tier in judges else judges[0]) for tier in tiers]
        # Naming a shipped judge that picks widens what it reads, and takes nothing away.
        for usual in () if binding.writer else self._defaults():
            if usual.picks and usual.head.sha256() == head.sha256():
                gates[usual.tier] = replace(usual, name=name, admits=gates[usual.tier].admits)
        if head.skips and not self.settings.shadow and self._bar(head, tiers[0]) is None:
            raise HiveError(
                f"the judge {name} reads only the question, so all that it can do is skip a tier. That needs "
                "--escalate-to a model which it was measured with (`hive heads fit --upper`)."
            )
        return gates

    def _matching(self, name: str, wanted: Fingerprint, among: int, flag: str) -> list[int]:
        models = self.models[:among]
        return [n for n, model in enumerate(models) if wanted.matches(model)] or _refuse(
            name, wanted, models, flag
        )

    def _gate(self, name: str, head: Head, tier: int, judge: int, enough: float = 0) -> HeadGate:
        if self.settings.shadow:
            return HeadGate(name, head, tier, judge, 0, 0)
        if (bar := self._bar(head, tier)) is None:  # the tier above has not been measured
            bar = max(head.threshold, enough)
        return HeadGate(name, head, tier, judge, head.threshold, bar)

    def _bar(self, head: Head, tier: int) -> float | None:
        """Chow's bar for leaving `tier`, if there is a tier above and the head has its figures."""
        lambda_ = DEFAULT_LAMBDA if self.settings.lambda_ is None else self.settings.lambda_
        above = self.models[tier + 1 : self.n_tiers][:1]
        known = (upper for model in above for upper in head.uppers if upper.model.matches(model))
        return next((head.bar(upper, lambda_) for upper in known), None)

    def _require_used(self, gates: list[HeadGate]) -> None:
        """An option that changed nothing would look like one that worked."""
        settings = self.settings
        read = [gate.head.binding.judge for gate in gates if gate.head.binding.judge]
        if settings.judge and not any(judge.matches(self.models[-1]) for judge in read):
            instead = f"It was fitted on {read[0]}." if read else "Name one with --gate."
            raise HiveError(f"no judge reads the model {self.models[-1]}. {instead}")
        if settings.shadow and not gates:
            raise HiveError(f"no judge ships for {self.models[0]}, so --shadow needs one named with --gate")
        if settings.lambda_ is not None and all(self._bar(gate.head, gate.tier) is None for gate in gates):
            raise HiveError(
                "--lambda needs a judge that knows the accuracy and cost of the tier above its own. "
                "`hive heads fit --upper` measures them."
            )


def _refuse(name: str, wanted: Fingerprint, models: Sequence[Fingerprint], flag: str) -> NoReturn:
    if any(wanted.same_weights(model) for model in models):
        raise HiveError(
            f"the judge {name} was fitted on {wanted} with another chat template or thinking setting"
        )
    raise HiveError(
        f"the judge {name} was fitted on {wanted}, and cannot read {' or '.join(map(str, models))}. "
        f"Name its model with {flag}, or fit a judge for yours."
    )

"""Opens a routine with the models and settings that it was certified with."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hive.cascade.ladder import Cascade
from hive.core.errors import HiveError
from hive.core.files import digest
from hive.core.fingerprint import Fingerprint
from hive.core.interfaces import Progress, Tier
from hive.core.records import json_path
from hive.core.settings import DEFAULT_ENCODER, FIELDS, Settings, is_url
from hive.judge import registry
from hive.models.checkpoint import USUAL_TOKENS, Recipe, has_recipe
from hive.models.embedder import Embedder
from hive.models.store import DEFAULT_MODEL, DEFAULT_READER
from hive.routine import packed
from hive.routine.classifier import label_names
from hive.routine.file import file_of, read_routine
from hive.routine.ladder import Rungs, ladder_of
from hive.routine.lists import ONE_RUNG
from hive.routine.reader import ReaderTier
from hive.routine.routine import Routine
from hive.routine.rows import Inputs, RowReader

PINNED = ("effort", "strategy", "temperature", "max_tokens", "repairs", "thinking", "chat_template")
# Each of these would serve, or show a model, what the routine was not certified on.
AT_ODDS = ("cache", "docs", "judge", "shadow", "lambda_", "verdict_url")
PROBES, LEAST_COSINE = 4, 0.988  # names that are embedded again; and what two roundings leave of a cosine


def require_plain(settings: Settings) -> None:
    named = [name for name in AT_ODDS if getattr(settings, name) != FIELDS[name].default]
    if named := named + ["gate"] * bool(settings.gates):
        raise HiveError(f"a routine decides for itself what to serve, so leave out {named[0].strip('_')}")


class Opened:
    def __init__(self, settings: Settings) -> None:
        require_plain(settings)
        self._path = Path(str(settings.routine)).expanduser()
        self.routine, self._sha256 = read_routine(self._path), digest(file_of(self._path))
        learnt = self.routine.settings
        if not learnt.keys() <= set(PINNED):
            raise HiveError(f"{self._path} is damaged: it has settings that no routine may have")
        for name, value in learnt.items():
            if getattr(settings, name) not in (value, FIELDS[name].default):
                raise HiveError(
                    f"the routine was learnt with {name} {value!r}. Leave it out, or learn again."
                )
        self.settings = replace(settings, **learnt, gate="off")
        self.rows = RowReader(Inputs.named(self.routine.input, self.routine.keys), self.routine.tasks)

    def describe(self) -> dict[str, Any]:
        routine = self.routine
        about: dict[str, Any] = {"precision": routine.precision, **routine.baseline()}
        about |= {"paths": [json_path(field.place) for field in routine.fields]}
        return {"routine": str(self._path), **about, "sha256": self._sha256}

    def ladder_specs(self, named: list[Any]) -> list[Any]:
        """Of the language models. Only the user says where tasks are sent, so an endpoint is named anew."""
        (first, *above), (own, *uppers) = named, self.routine.models
        if above and self.routine.has_lists:
            raise HiveError(ONE_RUNG)
        for model in () if above else uppers:
            if is_url(model.name):
                flags = " ".join(f"--escalate-to {upper.name}" for upper in uppers)
                warnings.warn(
                    f"The routine runs without its endpoint. To use that, add {flags}", stacklevel=2
                )
                break
            above.append(self.spec_of(model, "--escalate-to"))
        if not self.routine.reads_model:
            if first:
                warnings.warn(
                    f"The routine's first tier is its encoder, so {first} is not used.", stacklevel=2
                )
            return above
        if not first and is_url(own.name):
            raise HiveError(f"the routine was learnt on an endpoint. To send tasks there, add -m {own.name}")
        return [first or self.spec_of(own, "-m"), *above]

    def with_encoder(
        self, ladder: list[Tier], others: list[Tier], progress: Progress | None
    ) -> tuple[list[Tier], list[Tier]]:
        """It is the first tier, or else stands last of all."""
        self._reader = reader = ReaderTier(self.routine, self.embedder(progress))
        if ladder:  # the tasks that wait for a language model have their clocks running
            reader.capacity = self.settings.slots
        return (ladder, [*others, reader]) if self.routine.reads_model else ([reader, *ladder], others)

    def embedder(self, progress: Progress | None) -> Embedder:
        spec = self.settings.encoder or self.spec_of(self.routine.encoder, "--encoder")
        embedder = Embedder(spec, self.settings.threads, progress, not has_recipe(self.routine.encoder))
        _require_encoder(self.routine, embedder)
        return embedder

    def spec_of(self, model: Fingerprint, flag: str) -> str:
        """Anyone may have written a routine's file, so it starts no download but of hive's own defaults.

        One that was packed reads nothing outside its folder.
        """
        if packed.is_packed(folder := file_of(self._path).parent):
            return packed.spec_in(folder, model)
        is_default = model.name in (DEFAULT_ENCODER, DEFAULT_MODEL, DEFAULT_READER)
        return model.name if is_default else registry.spec_of(model, flag)

    def cascade(self, plain: Cascade, models: Sequence[Fingerprint]) -> Cascade:
        routine, first = self.routine, self.routine.models[0]
        place = len(models) - 1 if routine.reads_model else 0
        if not (first.matches if routine.generates or routine.head else first.same_weights)(models[0]):
            raise HiveError(f"the routine was learnt on {first}, and cannot use {models[0]}. See -m.")
        certified = self._certified(models[: len(plain.tiers)])
        rungs = ladder_of(routine, certified, models[certified : len(plain.tiers)])
        solvers = Rungs(routine, self._reader, place, rungs).solvers
        return replace(plain, solvers=solvers, framed=lambda task: routine.framed(self.rows.with_text(task)))

    def _certified(self, ladder: Sequence[Fingerprint]) -> int:
        learnt = self.routine.models
        for tier, model in enumerate(ladder[1:], 1):
            if tier >= len(learnt) or not learnt[tier].matches(model):
                if self.routine.precision:
                    only = (
                        f"{model.name} was not certified with this routine, so its answers are only guesses."
                    )
                    warnings.warn(f"{only} Learn with --escalate-to to certify it.", stacklevel=2)
                return tier
        return len(ladder)


def _require_encoder(routine: Routine, embedder: Embedder) -> None:
    learnt, found = routine.encoder, embedder.fingerprint
    if not learnt.same_weights(found):
        raise HiveError(f"the routine was learnt with the encoder {learnt}, not {found}")
    if not (learnt.matches(found) if has_recipe(learnt) else _embeds_as_it_did(routine, embedder)):
        raise HiveError(
            f"the weights, tokenizer, pooling, prompt or length of {found} have changed since the routine "
            "was learnt. Restore them, or learn again."
        )


def _embeds_as_it_did(routine: Routine, embedder: Embedder) -> bool:
    """An older routine has no digest of its encoder. It has samples, which Q8_0 rounds alike everywhere,
    and the vectors of its labels' names."""
    if routine.encoder.samples != embedder.fingerprint.samples:
        return False
    if routine.encoder.name == DEFAULT_ENCODER and embedder.recipe != Recipe("mean", USUAL_TOKENS):
        return False
    then = routine.memory.vectors[routine.memory.size :][:PROBES]
    now = embedder.embed(label_names(routine.fields)[: len(then)])
    return bool(((now * then).sum(1) > LEAST_COSINE).all())

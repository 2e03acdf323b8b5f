"""From examples to a routine's folder: read, split, fit, certify, and write."""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from hive.api import Hive, Spec, build
from hive.checks.schema import as_json_schema
from hive.core import validate
from hive.core.errors import HiveError
from hive.core.interfaces import Progress
from hive.core.kind import KINDS, taking
from hive.core.settings import DEFAULT_ENCODER, Settings, is_url
from hive.models.embedder import Embedder
from hive.models.store import DEFAULT_MODEL, DEFAULT_READER
from hive.offline import scoring
from hive.offline.columns import Columns
from hive.offline.learner import folder as files
from hive.offline.learner.card import Report
from hive.offline.learner.certificate import RISK
from hive.offline.learner.certifying import RISK_ABOVE
from hive.offline.routines import answers, card, figures, rungs, strangers
from hive.offline.routines.asking import ONE_DRAFT, Asking, Question, require_another, texts_to_ask
from hive.offline.routines.climbing import Climber
from hive.offline.routines.dataset import Dataset
from hive.offline.routines.examples import Given
from hive.offline.routines.labelling import Labelled
from hive.offline.routines.merging import merged, only_teacher
from hive.offline.routines.models import Models, Work
from hive.offline.routines.preparing import Prepared, checked_rows, prepared, recalls_of, warn_of_body
from hive.offline.routines.reaching import reach_of
from hive.offline.routines.reading import fit_reader
from hive.offline.routines.teacher_rows import FILE, teacher_of
from hive.routine.classifier import label_names
from hive.routine.fields import FieldSpec, name_of
from hive.routine.file import to_bytes
from hive.routine.lists import ONE_RUNG
from hive.routine.opening import PINNED, require_plain
from hive.routine.routine import Routine
from hive.routine.solvers import Fitted

MOST_INSTRUCTED = 4000
SAMPLE = 2000  # examples, that tell how many texts are cut


class Plan(NamedTuple):
    """What `learn` was given."""

    folder: Path
    columns: Columns
    group: str | None
    precision: float | None
    recall: Mapping[str, float]
    model: Spec | None
    above: list[Any]
    solvers: Sequence[type[Fitted]]
    settings: Settings
    progress: Progress

    def fetching(self, label: str, done: int, total: int) -> None:
        self.progress(f"{label}, in MB", done // 10**6, total // 10**6)

    def recalls_by_name(self, fields: Sequence[FieldSpec]) -> dict[str, Any]:
        """For the registration."""
        recalls = recalls_of(self.recall, fields, self.precision).items()
        return (
            {"recall": {name_of(fields[0].labels[place]): share for place, share in recalls}}
            if recalls
            else {}
        )


def learn(
    examples: Any,
    out: str | os.PathLike[str],
    precision: float | None = None,
    *,
    model: Spec | None = None,
    escalate_to: Spec | Sequence[Spec] | None = (),
    input: str | Sequence[str] | None = None,
    key: str | Sequence[str] | None = None,
    group: str | None = None,
    kind: str | None = None,
    instruction: str | None = None,
    schema: Any = None,
    teacher: Spec | None = None,
    labels: Any = None,
    recall: Mapping[str, float] | None = None,
    solvers: Sequence[type[Fitted]] = (),
    progress: Progress | None = None,
    **settings: Any,
) -> Report:
    """Learns a routine into the folder `out`, and returns its report. docs/routines.md has the arguments."""
    folder, progress, chosen = Path(out).expanduser(), progress or (lambda *_: None), _settings(settings)
    columns = Columns.named(input, key)
    if precision is not None:
        validate.precision(precision)
    validate.require(kind is None or kind in KINDS, "kind", f"one of {', '.join(KINDS)}", kind)
    for name in (*columns.inputs, *columns.keys, group or ""):
        validate.text("a column's name", name)
    if instruction is not None:
        _require_short(instruction)
    if labels is not None and not teacher:
        raise HiveError("--labels are what a --teacher chooses from. Name one, or leave them out.")
    _require_unfinished(folder)
    above = (
        list(escalate_to) if isinstance(escalate_to, list | tuple) else [escalate_to] if escalate_to else []
    )
    schema, promised = schema and as_json_schema(schema), registration(precision, group)
    plan = Plan(folder, columns, group, precision, recall or {}, model, above, solvers, chosen, progress)
    rows, asked = checked_rows(examples, columns, group, takes_texts=bool(teacher)), Report()
    if teacher:
        question = Question.of(labels, schema, instruction)
        wanted = ["label"] if labels else taking("schema")
        validate.require(kind in (None, *wanted), "kind", f"{' or '.join(wanted)}, or left out", kind)
        promised |= plan.recalls_by_name(question.fields)
        rows, asked = _taught(plan, teacher, question, rows, promised)
        plan = plan._replace(settings=_after_teaching(plan))
    with answers.pointing_to(folder):
        given = prepared(merged(rows, columns, group, bool(teacher)), columns, group, kind, schema, precision)
        has_head = _first_model(given.fields, plan) and all(field.is_choice for field in given.fields)
        if instruction is not None and not (has_head or teacher):
            raise HiveError(
                "an instruction is for a head that chooses labels, or for a --teacher. "
                "Name its model with -m, or leave it out."
            )
        promised = promised if teacher else promised | plan.recalls_by_name(given.fields)
        return _learnt(plan, given, (instruction or "") if has_head else None, promised, asked)


def _taught(
    plan: Plan, teacher: Spec, question: Question, rows: list[Given], promised: dict[str, Any]
) -> tuple[list[Given], Report]:
    """The rows with the teacher's answers. All that can be refused is, before the first is paid for."""
    texts, settings = texts_to_ask(rows, plan.columns, plan.group, question), plan.settings
    earlier = set(filter(None, (teacher_of(row) for row, _ in rows)))
    if not (texts or earlier):
        warnings.warn("Every row has a key, so the teacher is not asked.", stacklevel=3)
    warn_of_body(rows, plan.columns)
    first = _first_model(question.fields, plan)
    Embedder(lasting(settings.encoder or DEFAULT_ENCODER), settings.threads, plan.fetching)
    # The routine's own models are opened beside the teacher, so that a bad one fails now.
    left = replace(answers.with_less(settings, answers.spent_in(plan.folder)), **ONE_DRAFT)
    with ExitStack() as stack:
        beside = [lasting(spec) for spec in (*plan.above, *(first if plan.model else ()))]
        hive = stack.enter_context(Hive(lasting(teacher), beside, progress=plan.fetching, **vars(left)))
        asking = Asking(hive.runtime, question, plan.columns, plan.group)
        require_another(
            only_teacher({asking.teacher, *earlier}).model, hive.runtime, range(1, len(plan.above) + 1)
        )
        with answers.pointing_to(plan.folder):
            files.register(plan.folder, promised)
        kept = stack.enter_context(closing(answers.Answers(plan.folder)))
        stack.callback(hive.close)  # first, so that nothing more is written
        rows = asking.rows(rows, texts, kept, plan.progress)
    spent = answers.spent_in(plan.folder)
    return rows, {
        "kept": len(kept.rows),
        "unasked": asking.n_unasked,
        "tokens": spent.tokens,
        "usd": spent.usd,
    }


def _after_teaching(plan: Plan) -> Settings:
    """A spent budget must not keep local models from reading the answers. An endpoint gets what is left."""
    if any(map(is_url, plan.above)):
        return answers.with_less(plan.settings, answers.spent_in(plan.folder))
    return replace(plan.settings, budget_usd=None, budget_tokens=None, budget_seconds=None)


def _learnt(
    plan: Plan, given: Prepared, instruction: str | None, promised: dict[str, Any], asked: Report
) -> Report:
    columns, chosen = plan.columns, plan.settings
    if (plan.above or plan.solvers) and any(field.is_list for field in given.fields):
        raise HiveError(ONE_RUNG)
    recalls, first = recalls_of(plan.recall, given.fields, plan.precision), _first_model(given.fields, plan)
    specs, generates = [*first, *plan.above], given.fields[0].form == "generated"
    tiers = range(0 if generates else len(first), len(specs))
    with _opened(plan, promised, specs) as opened:
        models = replace(opened, tags_by_encoder=not first)
        if given.taught and tiers:
            require_another(given.taught.teacher, models.ladder, tiers)
        dataset, read = first_rung(given, models, plan.precision, instruction, max(len(columns.inputs), 1))
        named = columns.inputs if len(columns.inputs) > 1 else next(iter(columns.inputs), None)
        routine = replace(read.routine, input=named, keys=columns.keys)
        if tiers or instruction is not None:
            routine = replace(routine, settings={name: getattr(chosen, name) for name in PINNED})
        climber, report = _climbed(
            read._replace(routine=routine), dataset, recalls, plan.solvers, models, tiers
        )
        texts = [one.text for one in given.examples[:SAMPLE]]
        report["reach"] = figures.of_reach(climber.routine, models.embedder, texts)
        report["examples"] |= {"left_out": given.left_out, "alike_labels": given.alike_labels}
        if given.taught:
            if asked.get("unasked"):  # which says why those rows have no key
                del given.left_out["no key"]
            taught = given.taught._asdict() | asked
            report = {"teacher": taught.pop("teacher"), "taught": taught} | report
        report = write_folder(plan.folder, climber, report | {"registration": promised})
        models.work.discard()
    return report


def first_rung(
    given: Prepared, models: Models, precision: float | None, instruction: str | None, n_columns: int = 1
) -> tuple[Dataset, Labelled]:
    """Fits the reader and the scope, and has them read every example as if it were new."""
    dataset = Dataset(given.examples, given.split, np.empty(0))
    reach = reach_of(dataset, given.fields, n_columns, models)
    dataset = replace(dataset, vectors=models.vectors("embedding", [e.text for e in given.examples], reach))
    embed, encoder = models.embedder.embed, models.embedder.fingerprint
    names, unrelated = embed(label_names(given.fields)), embed(strangers.UNRELATED)
    memory = strangers.memory_of(dataset, given.fields, reach, names, unrelated)
    routine = Routine(dataset.with_disputes(given.fields, precision), encoder, memory, precision, given.tasks)
    return dataset, fit_reader(routine, dataset, models, instruction, models.work.progress)


def climber_of(read: Labelled, dataset: Dataset, recalls: Mapping[int, float]) -> Climber:
    climber = Climber(
        strangers.with_mix(read.routine, dataset, read.guesses or read.offers), dataset, recalls
    )
    if read.offers:  # a tagger or a head reads only so many examples
        climber.keep(np.isin(climber.rows, list(read.offers)))
    climber.in_scope, climber.oddity = ~np.isin(climber.rows, read.strangers), read.oddity
    return climber


def registration(precision: float | None, group: str | None) -> dict[str, Any]:
    return {"routine": True, "precision": precision, "confidence": 1 - RISK, "group": group}


def _settings(given: dict[str, Any]) -> Settings:
    require_plain(settings := build(Settings, "option", **given))
    validate.require(settings.routine is None, "routine", "left out when one is learnt", settings.routine)
    return replace(settings, gate="off")


def _require_unfinished(folder: Path) -> None:
    if (folder / files.REPORT).exists():
        way_out = "Use another --out" + ", or delete it" * (not (folder / FILE).exists())
        with answers.pointing_to(folder):
            raise HiveError(f"{folder} already holds a routine, a judge or a run. {way_out}.")


def _first_model(fields: Sequence[FieldSpec], plan: Plan) -> list[Spec]:
    """None, where the encoder is the first tier."""
    model = plan.model
    if fields[0].form == "generated":
        scoring.require_scorer()
        return [model or DEFAULT_MODEL]
    if model and lasting(model) == lasting(plan.settings.encoder or DEFAULT_ENCODER):
        return []
    if any(field.is_span for field in fields):
        if is_url(model):
            raise HiveError("fields are read from a local model's states. Give an endpoint to --escalate-to.")
        return [model or DEFAULT_READER]
    if model and any(field.is_list for field in fields):
        raise HiveError("a head chooses one label, and these keys are lists of them. Leave out -m.")
    if is_url(model):
        raise HiveError("a head reads a local model's states. Give an endpoint to --escalate-to.")
    return [model] if model else []


def _require_short(instruction: str) -> None:
    validate.text("instruction", instruction)
    size = len(instruction)
    validate.require(size <= MOST_INSTRUCTED, "instruction", f"{MOST_INSTRUCTED:,} characters at most", size)


@contextmanager
def _opened(plan: Plan, promised: dict[str, Any], specs: list[Spec]) -> Iterator[Models]:
    """The folder is made only once every model has opened."""
    folder, settings, fetching, progress = plan.folder, plan.settings, plan.fetching, plan.progress
    with ExitStack() as stack:
        embedder, runtime = (
            Embedder(lasting(settings.encoder or DEFAULT_ENCODER), settings.threads, fetching),
            None,
        )
        if specs:
            first, *above = map(lasting, specs)
            runtime = stack.enter_context(Hive(first, above, progress=fetching, **vars(settings))).runtime
            runtime.fix_date()  # as it is when the routine serves
        files.register(folder, promised)
        work = stack.enter_context(closing(Work(folder, progress)))
        _require_unfinished(folder)  # another may have finished it meanwhile
        with threadpool_limits(settings.threads, "blas"):
            yield Models(embedder, runtime, work)


def lasting(spec: Spec) -> str:
    """A routine is used from any working directory."""
    name, path = os.fspath(spec), Path(spec).expanduser()
    return str(path.absolute()) if path.exists() else name


def _climbed(
    read: Labelled,
    dataset: Dataset,
    recalls: Mapping[int, float],
    solvers: Sequence[type[Fitted]],
    models: Models,
    tiers: range,
) -> tuple[Climber, Report]:
    """`tiers` are the language models that generate."""
    offers, about, climber = read.offers, read.about, climber_of(read, dataset, recalls)
    for kind in solvers:
        rungs.add_fitted(climber, kind)
    if offers:
        stages = rungs.add_reader(climber, models, read)
        # Before a language model narrows the rows to those that it is asked about.
        about |= figures.of_examples(climber, offers) | figures.of_stages(climber, stages)
    for tier in tiers:
        if tried := rungs.add_generator(climber, models, tier):
            about["cross_validation"] = about.get("cross_validation", {}) | tried
    return climber, report_of(climber) | (about if offers else about | figures.of_examples(climber, offers))


def report_of(climber: Climber) -> Report:
    routine, examples, split = climber.routine, climber.dataset.examples, climber.dataset.split
    tested, n_groups = climber.trials().where(climber.is_tested), len(split.held_out) + len(split.fair)
    n_hard = sum(examples[row].is_hard for row in split.train)
    recomputable = figures.recomputable(routine, tested, climber.listed)
    return {
        "precision": routine.precision,
        "confidence": round(1 - RISK - RISK_ABOVE * (len(routine.rungs) - 1), 4),
        **figures.promised(climber, n_groups),
        **recomputable,
        "auc": recomputable["test"]["auc"],
        "costs": [cost._asdict() for cost in climber.costs],
        "kinds": list(routine.tasks.kinds),
        "tiers": list(map(str, routine.models)),
        "encoder": str(routine.encoder),
        "examples": {"n": len(examples), "groups": n_groups, "train": len(split.train), "hard": n_hard},
        "disputed": len(frozenset().union(*(field.disputed for field in routine.fields))),
        "has_ngrams": routine.classifier is not None,
        "stored_texts": sum(map(bool, routine.memory.shots)),
    }


def write_folder(folder: Path, climber: Climber, report: Report) -> Report:
    rungs = enumerate(offered.where(climber.is_tested) for offered in climber.offered)
    frozen = {f"{name}.{n}": part for n, offered in rungs for name, part in offered._asdict().items()}
    frozen["keys"] = climber.keys[climber.is_tested]
    frozen |= climber.listed._asdict() if climber.listed else {}
    frozen["fitted_on"] = np.unique(climber.dataset.split.marks)
    shown = {files.CARD: card.card(report), card.CURVE: card.chart(report)}
    return files.seal(folder, to_bytes(climber.routine), frozen, report, shown)

"""The tools that agents get. MCP, the driver and the server's routes all run these."""

import asyncio
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from hive.api import Hive
from hive.checks.schema import as_json_schema
from hive.core.errors import HiveError, TaskError, brief
from hive.core.kind import KINDS, kind_of
from hive.core.records import Draft, Message, Score
from hive.core.result import Result
from hive.core.task import Task
from hive.kinds.checker import check
from hive.runtime import Runtime

SUMMARY = (
    *("verdict", "ok", "status", "findings", "checks_run"),
    *("confidence", "p_correct", "verified", "guess", "fields"),
    *("tier", "path", "passages", "stopped_by", "cached"),
)
# The names are listed when the schema is asked for, since a program may define more kinds.
Kind = Annotated[str, Field(json_schema_extra=lambda schema: schema.update(enum=[*KINDS]))]
Labels = list[str | dict[str, str | None]] | dict[str, str | None]


class BadArguments(HiveError):
    """A fault that the caller can fix, unlike a sandbox that will not start."""

    def __init__(self, error: Exception | str, param: str | None = None) -> None:
        self.param = param
        if isinstance(error, ValidationError):
            fault = max(error.errors(), key=lambda detail: len(detail["loc"]))  # of a union, the nearest miss
            self.param = ".".join(str(step) for step in fault["loc"] if "[" not in str(step)) or None
            why = "hive does not support this" if fault["type"] == "extra_forbidden" else fault["msg"]
            error = ": ".join(filter(None, [self.param, why.removeprefix("Value error, ")]))
        elif named := re.match(r"(\w+)(?: must be |: )", str(error)):
            self.param = param or named[1]
        super().__init__(brief(str(error)))


def summary(result: Result) -> dict[str, Any]:
    whole = result.to_dict()
    return {name: whole[name] for name in (*SUMMARY, "typicality", "drift") if name in whole}


class Strict(BaseModel):
    """Refuses a name that is none of its fields, and says what may have been meant."""

    model_config = ConfigDict(extra="forbid")
    unsupported: ClassVar[tuple[str, ...]] = ()  # they shape an answer in ways that hive does not

    @model_validator(mode="wrap")
    @classmethod
    def _with_hint(cls, given: Any, validated: Callable[[Any], Self]) -> Self:
        try:
            return validated(given)
        except ValidationError as error:
            for fault in error.errors():
                name, *deeper = fault["loc"] or [""]
                if fault["type"] == "extra_forbidden" and not deeper and (hint := cls._hint(str(name))):
                    raise ValidationError.from_exception_data(
                        error.title,
                        [{"type": "value_error", "loc": (name,), "input": given, "ctx": {"error": hint}}],
                    ) from None
            raise

    @classmethod
    def _hint(cls, name: str) -> str | None:
        fields = {field.removesuffix("_"): about.annotation for field, about in cls.model_fields.items()}
        for field, part in fields.items():
            if name in getattr(part, "model_fields", ()):
                return f"it belongs inside `{field}`"
        near = get_close_matches(name.lower(), [*fields, *cls.unsupported], 1, 0.75)
        return f"did you mean {near[0]}?" if near and near[0] in fields else None


class Tool(Strict):
    """Its fields are the arguments, and its docstring is what an agent is told."""

    name: ClassVar[str]
    title: ClassVar[str]

    @classmethod
    def parse(cls, arguments: str | bytes | Mapping[str, Any]) -> "Tool":
        try:
            return cls.model_validate_json(
                json.dumps(arguments) if isinstance(arguments, Mapping) else arguments
            )
        except ValidationError as error:
            raise BadArguments(error) from None

    @classmethod
    def function(cls) -> dict[str, Any]:
        parameters = cls.model_json_schema()
        about = " ".join(parameters.pop("description").split())
        return {
            "type": "function",
            "function": {"name": cls.name, "description": about, "parameters": parameters},
        }

    async def run(self, runtime: Runtime) -> dict[str, Any]:
        raise NotImplementedError


class Checked(Tool):
    kind: Kind | None = Field(None, description="The kind of answer. Left out: the other arguments tell.")
    tests: str | list[str] | list[list[str] | dict[str, Any]] | None = Field(
        None, description="Python asserts that the code must pass, or pairs of standard input and output."
    )
    prelude: str | None = Field(None, description="Python to run before the code, such as imports.")
    schema_: dict[str, Any] | None = Field(None, alias="schema", description="A JSON Schema for the answer.")
    source: str | None = Field(None, description="A text from which the answer's values must be copied.")
    labels: Labels | None = Field(None, description="The possible answers: names, or names to descriptions.")

    def options(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True, exclude={"prompt", "answer"})


def task_of(prompt: Any, **options: Any) -> Task:
    if (kind := KINDS.get(options.get("kind") or "")) and kind.composes:
        if (needed := kind.takes[0]) not in options:
            raise BadArguments(f"kind: {kind.name} needs `{needed}`, which hive does not take here")
        if options[needed] is None:
            raise BadArguments(f"kind: {kind.name} needs `{needed}`")
    try:
        task = Task(prompt, **options)
        if task.schema is not None:
            as_json_schema(task.schema)
        if task.source is not None:
            kind_of(task).validate(task)
        return task
    except (HiveError, TaskError) as error:
        raise BadArguments(error) from None


class AskLocal(Checked):
    """Have the local models answer a task. The answer is checked and repaired, and is null if a check
    still fails it. `verified` says that your own tests passed. Otherwise `confidence`, from 0 to 1, ranks
    how far to trust it. `p_correct`, if a judge gave it, is the chance that it is right."""

    name, title = "ask_local", "Ask the local models"
    prompt: str = Field(min_length=1)

    async def run(self, runtime: Runtime) -> dict[str, Any]:
        unattended = replace(runtime.service, human=None)  # the findings are the calling agent's to act on
        result = await runtime.awork(unattended.answering(task_of(self.prompt, **self.options()), []))
        return {"answer": result.answer, **summary(result), "error": result.error}


class RunChecker(Checked):
    """Check an answer by execution: code against tests in a sandbox, arithmetic, JSON against a schema and
    a source, a label, or tool calls. The status is pass, fail, error, or unknown if nothing could be
    checked."""

    name, title = "run_checker", "Check an answer"
    answer: str
    prompt: str | None = Field(None, description="What was asked.")
    tools: list[dict[str, Any]] | None = Field(None, description="The functions that the answer may call.")
    tool_choice: str | dict[str, Any] | None = Field(None, description="auto, required, none, or a name.")

    async def run(self, runtime: Runtime | None) -> dict[str, Any]:
        task_of(self.prompt or "", **self.options())
        return (await asyncio.to_thread(check, self.answer, prompt=self.prompt, **self.options())).to_dict()


class GetVerdict(Tool):
    """A judge's probability that an answer is right. It is an estimate, for tasks like those that
    the judge was fitted on. An answer that fails a built-in check gets 0."""

    name, title = "get_verdict", "Estimate whether an answer is right"
    prompt: str | list[Message] = Field(min_length=1, description="What was asked.")
    answer: str = Field(min_length=1)
    kind: Kind | None = Field(None, description="The kind of answer. Left out: the one that the judge knows.")
    head: str | None = Field(None, description="Which judge, if there are several.")

    async def run(self, runtime: Runtime) -> dict[str, Any]:
        gates = [gate for name, gate in runtime.readers.items() if self.head in (None, name)]
        if not (gate := next((gate for gate in gates if not self.kind or gate.knows(self.kind)), None)):
            known = [
                f"{name} ({', '.join(g.head.binding.kinds) or 'any kind'})"
                for name, g in runtime.readers.items()
            ]
            raise BadArguments(
                f"no judge reads this. The judges are: {', '.join(known) or 'none; see --gate'}",
                "kind" if gates else self.head and "head",
            )
        task = task_of(self.prompt, kind=self.kind or next(iter(gate.head.binding.kinds), None))
        report = await asyncio.to_thread(runtime.cascade.checker.inspect, task, draft := Draft(self.answer))
        # A judge that ships never saw such an answer, and gives even "I don't know" a fair chance.
        if report.value is None and not (self.kind and runtime.settings.gates):
            raise BadArguments(
                f"answer: {gate.name} judges answers of kind {task.kind}, and hive can read none in this. "
                f"Its writer should be told: {kind_of(task).instruction}"
            )
        if report.value is not None and report.findings:  # as in the loop, no judge overrules a check
            score = Score(gate.tier, 0.0, report.findings[0])
        else:
            try:
                score = await runtime.awork(gate.score(task, task.asked_for_heads, draft))
            except TaskError as error:
                raise BadArguments(error) from None
        writer = gate.head.binding.writer
        return {
            "p_correct": score.p_correct,
            "finding": score.finding and score.finding.message,
            "head": gate.name,
            "fitted_on": writer and str(writer),
        }


TOOLS: dict[str, type[Tool]] = {tool.name: tool for tool in (AskLocal, RunChecker, GetVerdict)}


def schemas() -> list[dict[str, Any]]:
    """The tools as OpenAI function schemas."""
    return [tool.function() for tool in TOOLS.values()]


def parse(name: str, arguments: str | Mapping[str, Any], tools: Mapping[str, type[Tool]] = TOOLS) -> Tool:
    if name not in tools:
        raise BadArguments(f"there is no tool named {name!r}. These exist: {', '.join(tools)}")
    return tools[name].parse(arguments)


async def call(hive: Hive, name: str, arguments: str | Mapping[str, Any]) -> dict[str, Any]:
    """Runs a call that a model made. `arguments` may be its JSON text."""
    return await parse(name, arguments).run(hive.runtime)

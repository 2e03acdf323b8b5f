"""The API driver: a remote model plans, and calls hive's tools.

What a tool told the planner settles nothing. Only the task's own checks, run on the final answer, do.
"""

import asyncio
import json
import secrets
import time
from collections.abc import Awaitable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from hive.cascade.drafting import correction
from hive.cascade.human import Case
from hive.cascade.scorers import by_checks
from hive.core.errors import OutOfTime, TaskError
from hive.core.interfaces import Steps, single
from hive.core.records import Attempt, Draft, Message
from hive.core.result import Result
from hive.core.task import Task
from hive.runs.escalations import append, given_to
from hive.runs.manifest import FORMAT
from hive.runtime import Runtime
from hive.serve import tools

MOST_CALLS = 8  # in one step
BRIEF = (
    "Solve the user's task with the tools. ask_local is cheap, so give it the bulk of the work. run_checker "
    "executes an answer, and outranks get_verdict, which only estimates. Use ask_human only for what no one "
    "else can know. When you are done, reply with the final answer and call no tool. It will be checked."
)


class AskHuman(tools.Tool):
    """Ask the person who set the task a question. The answer is null if no one replies."""

    name = "ask_human"
    question: str

    async def run(self, runtime: Runtime) -> dict[str, Any]:
        assert runtime.service.human
        case = Case(Task(self.question), "", [], ("answer",))
        decision = await runtime.awork(runtime.service.human.ask(case))
        return {"answer": decision.text if decision.action == "answer" else None}


OFFERED = tools.TOOLS | {AskHuman.name: AskHuman}


class Driver:
    """The planner is the Hive's `api`, so its requests count against the same budgets as the tools'."""

    def __init__(self, runtime: Runtime, task: Task, log: Path) -> None:
        self._runtime, self._task, self._log, self._id = runtime, task, log, secrets.token_hex(6)
        self._tier, self._step = len(runtime.cascade.tiers), 0
        self._attempts: list[Attempt] = []

    async def run(self, max_steps: int) -> Result:
        task = self._task
        asked = {"prompt": task.messages, "kind": task.kind, "tests": task.tests, "schema": task.schema}
        self._note("task", **asked, **given_to(task))
        try:
            await self._in_time(self._plan(max_steps))
            result = Result(self._id, self._attempts, self._attempts[-1].report.error)
        except TaskError as error:
            result = Result(self._id, self._attempts, str(error), stopped_by=error.cause)
        self._note("result", answer=result.answer, error=result.error, **tools.summary(result))
        return result

    async def _in_time(self, work: Awaitable[None]) -> None:
        seconds = self._runtime.settings.timeout
        try:
            await asyncio.wait_for(work, seconds)
        except TimeoutError:
            raise OutOfTime(f"the time limit of {seconds:g} s passed") from None

    async def _plan(self, max_steps: int) -> None:
        """Each reply goes back with its reasoning, without which some planners will not go on."""
        task = replace(self._task, system="\n\n".join(filter(None, [BRIEF, self._task.system])))
        messages = task.asked
        for self._step in range(1, max_steps + 1):
            reply = await self._runtime.awork(self._reply(messages))
            if isinstance(reply, Draft):
                said = {"role": "assistant", "content": reply.text, "tool_calls": reply.calls}
                outcomes = [await self._call(call, place) for place, call in enumerate(reply.calls)]
                messages = [*messages, said | reply.reasoning, *outcomes]
            elif reply.report.status == "fail":
                said, findings = correction(reply)
                messages = [*messages, said | reply.draft.reasoning, findings]
            else:
                return
        if not self._attempts:
            raise TaskError(f"the planner gave no answer in {max_steps} steps. Raise --max-steps.")

    def _reply(self, messages: list[Message]) -> Steps[Draft | Attempt]:
        """The planner's calls, or else its answer with what the checks made of it."""
        request = self._runtime.cascade.request(self._task, self._tier, messages)
        functions = tuple(tool.function() for tool in OFFERED.values())
        request = replace(request, tools=functions, schema=None, max_tokens=2 * request.max_tokens)
        draft = yield from single(self._tier, request)
        self._note("plan", text=draft.text, calls=draft.calls, usage=asdict(draft.usage))
        if draft.calls and not draft.truncated:
            return draft
        attempt = Attempt("escalate", self._tier, self._runtime.models[self._tier].name, draft)
        attempt = yield from by_checks(self._runtime.cascade.checker, self._task, attempt, self._attempts)
        self._attempts.append(attempt)
        self._note("check", **attempt.report.to_dict())
        return attempt

    async def _call(self, call: dict[str, Any], place: int) -> Message:
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        try:
            if place >= MOST_CALLS:
                raise tools.BadArguments(f"a step may make {MOST_CALLS} calls at most")
            outcome = await tools.parse(name, arguments, OFFERED).run(self._runtime)
        except tools.BadArguments as error:
            outcome = {"error": str(error)}
        self._note("tool", name=name, arguments=arguments, outcome=outcome)
        return {"role": "tool", "tool_call_id": call["id"], "content": json.dumps(outcome)}

    def _note(self, event: str, **fields: Any) -> None:
        line = {"version": FORMAT, "id": self._id, "at": time.time(), "step": self._step, "event": event}
        append(self._log, f"{json.dumps(line | fields)}\n")

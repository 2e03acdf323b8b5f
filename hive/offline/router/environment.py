"""Joins the problems and the rewards to `verifiers`. Every rollout runs in this process."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import aiohttp
import verifiers.v1 as vf
from verifiers.v1.dialects.chat import message_to_wire

from hive.offline.router.problems import Problem, Source, from_table, generated
from hive.offline.router.rewards import Outcome, Rules, checking_arguments, opening, read, second_request

PLUGIN = "hive-router"


class RouterData(vf.TaskData):
    problem: Problem
    rules: Rules
    judgment: str | None = None  # with `turn_credit`, the first turn's reply


class RouterTask(vf.Task[RouterData]):
    def outcome(self, trace: vf.Trace) -> Outcome:
        problem, rules = self.data.problem, self.data.rules
        return Outcome(read(problem, rules, trace.last_reply, self.data.judgment), problem.teacher, rules)

    @vf.reward
    async def reward(self, trace: vf.Trace) -> dict[str, float]:
        outcome = self.outcome(trace)
        if self.data.rules.turn_credit:
            return {"answer_reward": outcome.reading.right}
        return {"routed_reward": outcome.reward}

    @vf.metric
    async def canaries(self, trace: vf.Trace) -> dict[str, float]:
        outcome = self.outcome(trace)
        trace.info["reading"] = asdict(outcome.reading)  # for the report
        return outcome.canaries()


class RouterConfig(vf.TasksetConfig, Source, Rules):
    pass


class RouterTaskset(vf.Taskset[RouterTask, RouterConfig]):
    def __init__(self, config: RouterConfig) -> None:
        super().__init__(config)
        self._problems = list(from_table(config) if config.dataset_source == "table" else generated(config))

    def load(self) -> Iterator[RouterTask]:
        rules = Rules(**self.config.model_dump(include=set(Rules.model_fields)))
        for problem in self._problems:
            data = RouterData(id=problem.id, prompt=opening(problem, rules), problem=problem, rules=rules)
            yield RouterTask(data, self.config.task)


class RouterEnvConfig(vf.EnvConfig):
    # The default runtime is a hosted sandbox, and nothing here runs code.
    agent: vf.AgentConfig = vf.AgentConfig(runtime=vf.SubprocessConfig())
    router: vf.AgentConfig = vf.AgentConfig(runtime=vf.SubprocessConfig())


class RouterEnv(vf.Env[RouterEnvConfig]):
    async def run(self, task: RouterTask, agents: vf.Agents) -> None:
        """A trace has one reward, so with `turn_credit` each turn is a trace, and under its own name."""
        if not task.data.rules.turn_credit:
            await agents.agent.run(task)
            return
        first = await agents.router.run(task.defer_scoring())
        if not first.ok:
            return
        conversation = [
            vf.UserMessage(content=task.data.prompt),
            vf.AssistantMessage(content=first.last_reply),
            vf.UserMessage(content=second_request(task.data.problem)),
        ]
        solving = task.with_data(prompt=conversation, judgment=first.last_reply)
        if (second := await agents.agent.run(solving)).ok:
            first.record_reward("judgment_reward", solving.outcome(second).reward)


class OneCall(vf.Harness[vf.HarnessConfig]):
    """One chat request. The built-in `null` harness installs packages, and starts a process for each."""

    APPENDS_SYSTEM_PROMPT = True
    EXECUTES_CODE = NEEDS_CONTAINER = False

    async def launch(
        self,
        ctx: vf.ModelContext,
        trace: vf.Trace,
        runtime: vf.Runtime,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: vf.TaskData,
    ) -> vf.ProgramResult:
        system, prompt = self.resolve_prompt(data)
        messages = [vf.SystemMessage(content=system)] if system else []
        messages += [vf.UserMessage(content=prompt)] if isinstance(prompt, str) else prompt
        body = {"model": ctx.model, "messages": [message_to_wire(message) for message in messages]}
        key, unlimited = {"authorization": f"Bearer {secret}"}, aiohttp.ClientTimeout()
        async with aiohttp.request(
            "POST", f"{endpoint}/chat/completions", json=body, headers=key, timeout=unlimited
        ) as reply:
            return vf.ProgramResult(exit_code=int(not reply.ok), stdout=await reply.text(), stderr="")


def load_environment(**arguments: Any) -> vf.Env:
    """The environment, for any of the arguments in docs/training.md."""
    with checking_arguments():
        taskset = RouterConfig.model_validate({"id": PLUGIN} | arguments)
    return RouterEnv(RouterEnvConfig(taskset=taskset))

"""Real clients, with their default settings, through a whole loop of two tools."""

import asyncio
import json

import pytest
from pydantic import BaseModel

QUESTION, ANSWER = "What is the weather where Ada lives?", "It rains in Oslo."
LOOP = asyncio.new_event_loop()  # the clients keep their connections from one test to the next
used = []


def city_of(person: str) -> str:
    """The city where a person lives."""
    used.append(person)
    return "Oslo"


def weather(city: str) -> str:
    """The weather in a city."""
    used.append(city)
    return "rain"


class Forecast(BaseModel):
    sky: str


def planning(request):
    """Its next step follows from the results that it has been shown."""
    results = [turn["content"] for turn in request.prompt if turn["role"] == "tool"]
    offered = [tool["function"]["name"] for tool in request.tools]
    steps = {(): ("city_of", {"person": "Ada"}), ("Oslo",): ("weather", {"city": "Oslo"})}
    if "final_result" in offered:
        steps["Oslo", "rain"] = "final_result", {"sky": "rain"}
    if request.schema or tuple(results) not in steps:
        return '{"sky": "rain"}' if request.schema else ANSWER
    return json.dumps([dict(zip(("name", "arguments"), steps[tuple(results)], strict=True))])


@pytest.fixture
def at(monkeypatch):
    """Points the clients' own variables at a server. No trace is sent anywhere."""

    def point(server):
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        return server

    variables = {"OPENAI_API_KEY": "none", "OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false"}
    for name, value in (variables | {"no_proxy": "*", "NO_PROXY": "*"}).items():
        monkeypatch.setenv(name, value)
    used.clear()
    return point


def with_openai(stream):
    from openai import OpenAI

    functions = {"city_of": (city_of, "person"), "weather": (weather, "city")}
    schemas = {name: {"properties": {of: {"type": "string"}}} for name, (_, of) in functions.items()}
    tools = [
        {"type": "function", "function": {"name": name, "parameters": schemas[name]}} for name in functions
    ]
    asked, chat = (
        {"model": "hive", "tools": tools, "messages": [{"role": "user", "content": QUESTION}]},
        OpenAI().chat,
    )
    while True:
        if stream:
            with chat.completions.stream(**asked | {"tools": [strict(tool) for tool in tools]}) as events:
                message = events.get_final_completion().choices[0].message
        else:
            message = chat.completions.create(**asked).choices[0].message
        if not message.tool_calls:
            return message.content
        asked["messages"].append(message)
        for call in message.tool_calls:
            result = functions[call.function.name][0](**json.loads(call.function.arguments))
            asked["messages"].append({"role": "tool", "tool_call_id": call.id, "content": result})


def strict(tool):
    return tool | {"function": tool["function"] | {"strict": True}}


def with_langchain(stream):
    from langchain.agents import create_agent

    agent, asked = create_agent("openai:hive", tools=[city_of, weather]), {"messages": [("user", QUESTION)]}
    if stream:
        chunks = [
            chunk for chunk, about in agent.stream(asked, stream_mode="messages") if chunk.type != "tool"
        ]
        return "".join(chunk.text for chunk in chunks)
    return agent.invoke(asked)["messages"][-1].text


def with_pydantic_ai(stream, **options):
    from pydantic_ai import Agent

    async def run():
        agent = Agent("openai:hive", tools=[city_of, weather], **options)
        if not stream:
            return (await agent.run(QUESTION)).output
        async with agent.run_stream(QUESTION) as result:
            return await result.get_output()

    return LOOP.run_until_complete(run())


def with_agents_sdk(stream, **options):
    from agents import Agent, RunConfig, Runner, function_tool

    async def run():
        agent = Agent(name="helper", tools=[function_tool(city_of), function_tool(weather)], **options)
        untraced = RunConfig(tracing_disabled=True)
        if not stream:
            return (await Runner.run(agent, QUESTION, run_config=untraced)).final_output
        result = Runner.run_streamed(agent, QUESTION, run_config=untraced)
        assert [event async for event in result.stream_events()]
        return result.final_output

    return LOOP.run_until_complete(run())


@pytest.mark.filterwarnings("ignore:Pydantic serializer")  # the openai client's own, about its `parsed` field
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("client", [with_openai, with_langchain, with_pydantic_ai, with_agents_sdk])
def test_a_client_runs_two_tools_and_gets_the_answer(serve, at, client, stream):
    at(serve(planning))
    assert (client(stream), used) == (ANSWER, ["Ada", "Oslo"])


@pytest.mark.parametrize("client", [with_pydantic_ai, with_agents_sdk])
def test_a_client_gets_a_typed_answer_after_its_tools(serve, at, client):
    at(serve(planning))
    assert (client(False, output_type=Forecast), used) == (Forecast(sky="rain"), ["Ada", "Oslo"])


def test_the_smallest_real_model_calls_a_tool_and_then_answers(serve, at, smol):
    from agents import ModelSettings

    at(serve(model=smol[0], max_tokens=48))
    answer = with_agents_sdk(False, model_settings=ModelSettings(tool_choice="required"))
    assert used and isinstance(answer, str) and answer

"""The tools over MCP, on stdio."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from itertools import count
from typing import Any

from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

from hive.api import Hive
from hive.cascade.background import in_thread
from hive.core.errors import HiveError
from hive.runs.manifest import versions
from hive.serve import tools

PULSE = 1.0  # seconds between reports of progress
# No tool changes anything of the user's. A ladder may hold an endpoint, but only one that the user named.
HINTS = types.ToolAnnotations(read_only_hint=True, destructive_hint=False, open_world_hint=False)


async def serve_stdio(open_hive: Callable[[], Hive]) -> None:
    """The models are fetched and opened at once, but in the background: clients give up on a slow start."""
    opening = in_thread(open_hive)

    async def run(tool: tools.Tool) -> dict[str, Any]:
        nonlocal opening
        if isinstance(tool, tools.RunChecker):
            return await tool.run(None)
        if opening.done() and opening.exception():  # the network may be back
            opening = in_thread(open_hive)
        return await tool.run((await asyncio.shield(asyncio.wrap_future(opening))).runtime)

    async def list_tools(*_: Any) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=tool.name,
                    title=tool.title,
                    description=function["description"],
                    input_schema=function["parameters"],
                    annotations=HINTS,
                )
                for tool in tools.TOOLS.values()
                for function in [tool.function()["function"]]
            ]
        )

    async def reporting(context: Any, work: Awaitable[dict[str, Any]]) -> dict[str, Any]:
        running = asyncio.ensure_future(work)
        try:
            for pulse in count():
                doing = "working" if opening.done() else "fetching and loading the models"
                await context.session.report_progress(pulse, message=doing)
                if (await asyncio.wait([running], timeout=PULSE))[0]:
                    break
            return running.result()
        finally:
            running.cancel()

    async def call_tool(context: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            outcome = await reporting(context, run(tools.parse(call.name, call.arguments or {})))
        except HiveError as error:
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
        text = types.TextContent(text=json.dumps(outcome))
        return types.CallToolResult(
            content=[text], structured_content=outcome, is_error=bool(outcome.get("error"))
        )

    server = Server("hive", version=versions()["hive"], on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())

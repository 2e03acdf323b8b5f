"""The tools over MCP, on stdio."""

import asyncio
import json
from collections.abc import Callable
from functools import cache
from threading import Lock
from typing import Any

from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

from hive.api import Hive
from hive.core.errors import HiveError
from hive.runs.manifest import versions
from hive.runtime import Runtime
from hive.serve import tools


async def serve_stdio(open_hive: Callable[[], Hive]) -> None:
    """The models are opened when a tool first needs them, since clients give up on a slow start."""
    opened, opening = cache(open_hive), Lock()

    def runtime() -> Runtime:
        with opening:
            return opened().runtime

    async def list_tools(*_: Any) -> types.ListToolsResult:
        functions = (schema["function"] for schema in tools.schemas())
        return types.ListToolsResult(
            tools=[
                types.Tool(name=f["name"], description=f["description"], input_schema=f["parameters"])
                for f in functions
            ]
        )

    async def call_tool(_: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            tool = tools.parse(call.name, call.arguments or {})
            if isinstance(tool, tools.RunChecker):
                outcome = await tool.run(None)
            else:
                outcome = await tool.run(await asyncio.to_thread(runtime))
        except HiveError as error:
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
        text = types.TextContent(text=json.dumps(outcome))
        return types.CallToolResult(
            content=[text], structured_content=outcome, is_error=bool(outcome.get("error"))
        )

    server = Server("hive", version=versions()["hive"], on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())

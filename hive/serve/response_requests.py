"""A request of /v1/responses, as the chat request that means the same. hive stores no conversation."""

import json
from typing import Any, ClassVar

from pydantic import Field, StrictInt

from hive.serve.chat import Body, Chat, Extension
from hive.serve.messages import Part
from hive.serve.tools import BadArguments

SAME = ("model", "temperature", "top_p", "stream", "parallel_tool_calls", "hive")
TEXTS = {"input_text": "text", "output_text": "text", "text": "text", "refusal": "refusal"}


class Reasoning(Part):
    effort: str | None = None
    summary: str | None = None  # there is never one to give
    generate_summary: str | None = None


class Text(Part):
    format: dict[str, Any] = {"type": "text"}
    verbosity: str = "medium"


class ResponseRequest(Body):
    unsupported: ClassVar = (
        *("previous_response_id", "conversation", "prompt", "context_management"),
        *Chat.unsupported,
        *(Chat.model_fields.keys() - {"stream_options"}),
    )
    neutral: ClassVar = {"background": [False], "truncation": ["disabled"]}

    input: str | list[dict[str, Any]] = Field(min_length=1)
    model: str = ""
    instructions: str | None = None
    metadata: dict[str, Any] = {}
    max_output_tokens: StrictInt | None = Field(None, ge=1)
    temperature: float | None = None
    top_p: float | None = None
    top_logprobs: StrictInt | None = None
    stream: bool = False
    text: Text = Text()
    reasoning: Reasoning = Reasoning()
    include: list[str] = []
    tools: list[dict[str, Any]] = []
    tool_choice: str | dict[str, Any] = "auto"
    parallel_tool_calls: bool = True
    hive: Extension = Extension()

    def chat(self) -> Chat:
        try:  # the reply repeats much of the request
            json.dumps(self.model_dump(), allow_nan=False)
        except ValueError:
            raise BadArguments("the body has NaN or Infinity, which JSON does not allow") from None
        shape = dict(self.text.format)
        kind, choice = shape.pop("type", None), self.tool_choice
        if isinstance(choice, dict) and isinstance(choice.get("tools"), list):
            among = {"mode": choice.get("mode"), "tools": list(map(_function, choice["tools"]))}
            choice = {"type": choice.get("type"), "allowed_tools": among}
        elif isinstance(choice, dict):
            choice = _function(choice)
        chat: Chat = Chat.parse(
            {name: getattr(self, name) for name in SAME}
            | {
                "messages": self._messages(),
                "max_completion_tokens": self.max_output_tokens,
                "logprobs": bool(self.top_logprobs) or "message.output_text.logprobs" in self.include,
                "top_logprobs": self.top_logprobs,
                "reasoning_effort": self.reasoning.effort,
                "verbosity": self.text.verbosity,
                "response_format": {"type": kind, "json_schema": shape or None},
                "tools": list(map(_function, self.tools)),
                "tool_choice": choice,
            }
        )
        return chat

    def _messages(self) -> list[dict[str, Any]]:
        messages: list[dict[str, Any]] = [{"role": "system", "content": self.instructions}] * bool(
            self.instructions
        )
        for item in [{"role": "user", "content": self.input}] if isinstance(self.input, str) else self.input:
            match item.get("type", "message"):
                case "message":
                    messages.append({"role": item.get("role"), "content": _content(item.get("content"))})
                case "function_call":
                    if not messages or messages[-1]["role"] != "assistant":
                        messages.append({"role": "assistant"})
                    call = {"id": item.get("call_id", ""), "function": item}
                    messages[-1].setdefault("tool_calls", []).append(call)
                case "function_call_output":
                    output = _content(item.get("output"))
                    messages.append({"role": "tool", "content": output, "tool_call_id": item.get("call_id")})
                case "reasoning":  # another model's, which no model here is shown
                    pass
                case other:
                    raise BadArguments(f"input: hive cannot read an item of type {other}", "input")
        return messages


def _content(given: Any) -> Any:
    def part(item: Any) -> Any:
        kind = str(item.get("type")) if isinstance(item, dict) else ""
        if kind == "input_image":
            return {"type": "image_url", "image_url": item.get("image_url")}
        return {"type": TEXTS[kind], TEXTS[kind]: item.get(TEXTS[kind])} if kind in TEXTS else item

    return list(map(part, given)) if isinstance(given, list) else given


def _function(tool: Any) -> dict[str, Any]:
    if (kind := tool.get("type") if isinstance(tool, dict) else None) != "function":
        raise BadArguments(f"tools: hive takes only functions, and this is {kind}", "tools")
    # hive runs no tool, so it has no use for the schema of one's output.
    return {"type": kind, "function": {k: v for k, v in tool.items() if k not in ("type", "output_schema")}}

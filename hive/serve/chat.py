"""OpenAI's chat completions, to a task and back. A field that hive cannot honour is refused."""

import json
import secrets
import time
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictInt,
    ValidationError,
    create_model,
    model_validator,
)

from hive.core.declaring import ANY_CASE, use_of
from hive.core.records import Message
from hive.core.result import Result
from hive.core.settings import FIELDS
from hive.core.task import Task
from hive.serve.tools import BadArguments, Labels, summary, task_of

ROLES = {"developer": "system", "tool": "user"}
# These do not change the answer, so any value is accepted.
IGNORED = ("user", "metadata", "safety_identifier", "prompt_cache_key", "parallel_tool_calls")
# Clients send these whether or not they want anything of them.
NEUTRAL: dict[str, list[Any]] = {
    "n": [1],
    "frequency_penalty": [0],
    "presence_penalty": [0],
    "logit_bias": [{}],
    "logprobs": [False],
    "top_logprobs": [0],
    "store": [False],
    "modalities": [["text"]],
    "service_tier": ["auto", "default"],
}


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        return {k: v for k, v in given.items() if v is not None} if isinstance(given, dict) else given


def _as_text(content: Any) -> Any:
    if not isinstance(content, list):
        return content
    for part in content:
        kind = part.get("type") if isinstance(part, dict) else None
        if kind not in ("text", "refusal") or not isinstance(part.get(kind), str):
            raise ValueError(f"hive reads only parts that hold text, and this one's type is {kind}")
    return "\n".join(part[part["type"]] for part in content)


class Called(BaseModel):
    name: str
    arguments: str


class Call(BaseModel):
    function: Called


class ChatMessage(Part):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Annotated[str | None, BeforeValidator(_as_text)] = None
    name: str = ""
    refusal: str = ""
    tool_calls: list[Call] = []
    tool_call_id: str = ""
    annotations: list[Any] = []
    parsed: Any = None  # the openai client adds this to a reply, which may be sent back as history

    def message(self) -> Message:
        if self.content is None and self.role != "assistant":
            raise BadArguments(f"messages: a {self.role} message needs content")
        said = [self.content or self.refusal, *(call.function.arguments for call in self.tool_calls)]
        speaker = f"{self.name}: " if self.name and self.role != "tool" else ""
        return {"role": ROLES.get(self.role, self.role), "content": speaker + "\n".join(filter(None, said))}


class Shape(Part):
    """A named schema, as `response_format` and a function both have."""

    name: str = ""
    description: str = ""
    strict: bool = True  # every answer is validated in any case
    schema_: dict[str, Any] = Field(
        default={"type": "object"}, validation_alias=AliasChoices("schema", "parameters")
    )

    def whole(self) -> dict[str, Any]:
        return self.schema_ | ({"description": self.description} if self.description else {})


class Format(Part):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: Shape | None = None


class Function(Part):
    type: Literal["function"]
    function: Shape


class Streaming(Part):
    include_usage: bool = False
    include_obfuscation: Literal[False] = False


PER_REQUEST: dict[str, Any] = {
    name: (Annotated[field.annotation, field], field.default)
    for name, field in FIELDS.items()
    if use_of(field).per_request
}


class Extension(create_model("Settings", __base__=Part, **PER_REQUEST)):  # type: ignore[misc]
    kind: Annotated[str | None, ANY_CASE] = None
    tests: str | list[str] | list[list[str] | dict[str, Any]] | None = None
    prelude: str | None = None
    source: str | None = None
    labels: Labels | None = None
    timeout: float | None = None


class Chat(Part):
    messages: list[ChatMessage] = Field(min_length=1)
    model: str = ""  # any name means the one ladder, so that only a client's URL has to change
    max_tokens: StrictInt | None = None
    max_completion_tokens: StrictInt | None = None
    temperature: float | None = Field(None, le=2)
    top_p: float | None = None
    seed: StrictInt | None = None
    stop: str | list[str] = []
    stream: bool = False
    stream_options: Streaming = Streaming()
    response_format: Format = Format(type="text")
    tools: list[Function] = []
    tool_choice: Literal["none", "auto", "required"] | Function = "auto"
    hive: Extension = Extension()

    @model_validator(mode="before")
    @classmethod
    def _without_neutral(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for name, neutral in NEUTRAL.items():
            if given.get(name) not in (None, *neutral):
                raise ValueError(f"{name}: hive supports only {' or '.join(map(json.dumps, neutral))}")
        return {name: value for name, value in given.items() if name not in (*NEUTRAL, *IGNORED)}

    @classmethod
    def parse(cls, body: bytes) -> Self:
        try:
            return cls.model_validate_json(body)
        except ValidationError as error:
            raise BadArguments(error) from None

    @property
    def function(self) -> Shape | None:
        """The one function that must be called, whose arguments are then the answer."""
        choice, offered = self.tool_choice, [tool.function for tool in self.tools]
        if choice == "none" or (choice == "auto" and not offered):
            return None
        if isinstance(choice, Function):
            offered = [function for function in offered if function.name == choice.function.name]
        if choice == "auto" or len(offered) != 1:
            raise BadArguments("tool_choice: hive cannot choose among tools. Name the one to be called.")
        return offered[0]

    def task(self, name: str) -> Task:
        if self.messages[-1].role not in ("user", "tool"):
            raise BadArguments("messages: the last one must be the user's, or a tool's")
        wanted, shape = self.response_format, self.function
        if wanted.type != "text":
            if shape or (wanted.type == "json_schema") != bool(wanted.json_schema):
                raise BadArguments("response_format: json_schema goes with the type json_schema, and no tool")
            shape = wanted.json_schema or Shape()
        cap = self.max_tokens if self.max_completion_tokens is None else self.max_completion_tokens
        return task_of(
            [said.message() for said in self.messages],
            id=name,
            schema=shape and shape.whole(),
            max_tokens=cap,
            extend=cap is None,
            temperature=self.temperature,
            top_p=self.top_p,
            seed=self.seed and self.seed % 2**64,
            stop=self.stop,
            **self.hive.model_dump(exclude=set(PER_REQUEST)),
        )

    def settings(self) -> dict[str, Any]:
        return dict(self.hive.model_dump(include=set(PER_REQUEST), exclude_unset=True))

    def completion(self, result: Result) -> dict[str, Any]:
        """Only an answer with no finding ends in `stop` or `tool_calls`, for clients that ignore `hive`."""
        message: dict[str, Any] = {"role": "assistant", "content": result.answer, "refusal": None}
        is_cut_off = any(finding.check == "truncated" for finding in result.findings)
        if not result.ok:
            why = "it ran out of tokens. Raise max_tokens." if is_cut_off else result.findings[0].message
            message["refusal"] = f"hive withheld the answer: {why}"
        elif function := self.function:
            called = {"name": function.name, "arguments": result.answer}
            call = {"id": f"call_{secrets.token_hex(12)}", "type": "function", "function": called}
            message |= {"content": None, "tool_calls": [call]}
        reason = "tool_calls" if self.function else "stop"
        if result.findings:
            reason = "length" if is_cut_off else "content_filter"
        usage = result.usage
        return {
            "id": result.id,
            "object": "chat.completion",
            "created": int(time.time()),
            "model": result.attempts[-1 if result.served is None else result.served].model,
            "choices": [{"index": 0, "message": message, "finish_reason": reason, "logprobs": None}],
            "usage": {
                "prompt_tokens": usage.prompt_tokens,
                "completion_tokens": usage.completion_tokens,
                "total_tokens": usage.tokens,
                "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
            },
            "hive": summary(result),
        }

    def chunks(self, result: Result) -> list[dict[str, Any]]:
        whole: dict[str, Any] = self.completion(result) | {"object": "chat.completion.chunk"}
        usage, [choice] = whole.pop("usage"), whole.pop("choices")
        delta = choice.pop("message")
        for call in delta.get("tool_calls", ()):
            call["index"] = 0
        return [
            whole | {"choices": [choice | {"delta": delta, "finish_reason": None}]},
            whole | {"choices": [choice | {"delta": {}}]},
            *([whole | {"choices": [], "usage": usage}] if self.stream_options.include_usage else []),
        ]

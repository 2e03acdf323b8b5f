"""A request of OpenAI's chat API, as a task. A field that hive cannot honour is refused by name."""

import json
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AliasChoices, Field, StrictInt, ValidationError, create_model, model_validator

from hive.core.records import Message, derive_seed
from hive.core.sampling import RANGES
from hive.core.settings import ANY_CASE, FIELDS, use_of
from hive.core.task import Task
from hive.serve.messages import ChatMessage, Extensible, Part
from hive.serve.tools import BadArguments, Labels, task_of

MOST_CHOICES = 16
EFFORTS = {"none": "low", "minimal": "low", "xhigh": "high", "max": "high"}  # the others are hive's own
VERBOSITY = {"low": "Be brief.", "high": "Answer in detail."}
# These change nothing, so a request that has them is sampled, and cached, as one that does not.
UNSTEERED = {"presence_penalty": 0, "frequency_penalty": 0, "repeat_penalty": 1, "logit_bias": {}}


class Body(Extensible):
    neutral: ClassVar[dict[str, list[Any]]] = {}  # fields that are accepted only at these no-op values

    @model_validator(mode="before")
    @classmethod
    def _without_neutral(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for name, neutral in cls.neutral.items():
            if given.get(name) not in (None, *neutral):
                raise BadArguments(
                    f"{name}: hive supports only {' or '.join(map(json.dumps, neutral))}", name
                )
        return {name: value for name, value in given.items() if name not in cls.neutral}

    @classmethod
    def _is_meant(cls, name: str, given: dict[str, Any]) -> bool:
        return name in cls.neutral or super()._is_meant(name, given)

    @classmethod
    def parse(cls, body: bytes | dict[str, Any]) -> Self:
        try:
            return cls.model_validate(body) if isinstance(body, dict) else cls.model_validate_json(body)
        except ValidationError as error:
            raise BadArguments(error) from None


class Shape(Part):
    """A named schema, as `response_format` and a function both have."""

    name: str = ""
    description: str = ""
    strict: bool = True  # every answer is validated in any case
    schema_: dict[str, Any] | None = Field(
        default=None, validation_alias=AliasChoices("schema", "parameters")
    )

    def whole(self) -> dict[str, Any]:
        schema = {"type": "object"} if self.schema_ is None else self.schema_
        return schema | ({"description": self.description} if self.description else {})

    def tool(self) -> dict[str, Any]:
        return {"name": self.name, "description": self.description, "parameters": self.schema_}


class Format(Part):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: Shape | None = None


class Function(Extensible):
    type: Literal["function"]
    function: Shape


class AllowedTools(Part):
    mode: Literal["auto", "required"]
    tools: list[Function]


class Allowed(Part):
    type: Literal["allowed_tools"]
    allowed_tools: AllowedTools


class Streaming(Extensible):
    include_usage: bool = False


class Template(Part):
    enable_thinking: bool | None = None


PER_REQUEST: dict[str, Any] = {
    name: (Annotated[field.annotation, field], field.default)
    for name, field in FIELDS.items()
    if use_of(field).per_request
}
SAMPLING: dict[str, Any] = dict.fromkeys([*RANGES, "logit_bias"], (Any, None))  # which a `Task` validates


class Extension(create_model("Settings", __base__=Part, **PER_REQUEST)):  # type: ignore[misc]
    kind: Annotated[str | None, ANY_CASE] = None
    tests: str | list[str] | list[list[str] | dict[str, Any]] | None = None
    prelude: str | None = None
    source: str | None = None
    labels: Labels | None = None
    timeout: float | None = None


class Chat(create_model("Sampled", __base__=Body, **SAMPLING)):  # type: ignore[misc]
    unsupported: ClassVar = (
        *("audio", "functions", "function_call", "web_search_options", "reasoning"),  # OpenAI's
        *("grammar", "json_schema", "samplers", "lora"),  # llama.cpp's
        *("format", "options", "think"),  # Ollama's
        *("stop_sequences", "response_schema", "regex", "instructions"),
        *("guided_json", "guided_regex", "guided_choice", "guided_grammar", "structured_outputs"),  # vLLM's
        *("best_of", "use_beam_search", "min_tokens", "stop_token_ids", "bad_words", "allowed_token_ids"),
        *("repetition_penalty", "chat_template", "documents", "echo", "system", "schema", "thinking"),
        *Extension.model_fields,  # which belong inside `hive`
        "extra_body",  # a client library's word, whose members it should have sent in its place
    )
    neutral: ClassVar = {
        "modalities": [["text"]],
        "mirostat": [0],
        "dry_multiplier": [0],
        "xtc_probability": [0],
        "dynatemp_range": [0],
        "top_n_sigma": [-1],
        "ignore_eos": [False],
    }

    messages: list[ChatMessage] = Field(min_length=1)
    model: str = ""
    n: int = Field(1, ge=1, le=MOST_CHOICES)
    max_tokens: StrictInt | None = None
    max_completion_tokens: StrictInt | None = None
    n_predict: StrictInt = -1
    temperature: float | None = Field(None, le=2)
    top_p: float | None = None
    seed: StrictInt | None = None
    stop: str | list[str] = []
    logprobs: bool = False
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    verbosity: Literal["low", "medium", "high"] = "medium"
    chat_template_kwargs: Template = Template()
    stream: bool = False
    stream_options: Streaming = Streaming()
    response_format: Format = Format(type="text")
    tools: list[Function] = []
    tool_choice: Literal["none", "auto", "required"] | Function | Allowed = "auto"
    parallel_tool_calls: bool = True
    hive: Extension = Extension()

    @property
    def offered(self) -> tuple[list[Shape], bool]:
        """The functions that may be called, and whether one must be."""
        choice, offered = self.tool_choice, [tool.function for tool in self.tools]
        if isinstance(choice, str):
            named, mode = [] if choice == "none" else self.tools, choice
        elif isinstance(choice, Allowed):
            named, mode = choice.allowed_tools.tools, choice.allowed_tools.mode
        else:
            named, mode = [choice], "required"
        names = {tool.function.name for tool in named}
        if names - {function.name for function in offered} or (mode == "required" and not names):
            raise BadArguments(
                "tool_choice: it asks for a function that is not among the tools", "tool_choice"
            )
        return [function for function in offered if function.name in names], mode == "required"

    @property
    def function(self) -> Shape | None:
        """The one function that must be called. Its arguments are the answer, so any model can give them."""
        offered, is_required = self.offered
        return offered[0] if is_required and len(offered) == 1 else None

    @property
    def schema_(self) -> dict[str, Any] | None:
        wanted = self.response_format
        if (wanted.type == "json_schema") != bool(wanted.json_schema):
            raise BadArguments(
                "response_format: json_schema goes with the type json_schema", "response_format"
            )
        return None if wanted.type == "text" else (wanted.json_schema or Shape()).whole()

    def tasks(self, name: str, number: int = 0) -> list[Task]:
        """For one choice. A second task gives the `response_format`, if the first calls no tool."""
        offered, is_required = self.offered
        if function := self.function:
            return [self._task(name, number, schema=function.whole())]
        if not offered:
            return [self._task(name, number, schema=self.schema_)]
        tools, choice = [function.tool() for function in offered], "required" if is_required else "auto"
        calling = self._task(name, number, tools=tools, tool_choice=choice)
        if not self.schema_:
            return [calling]
        return [calling, self._task(f"{name}-formatted", number, schema=self.schema_)]

    def _task(self, name: str, number: int, **wanted: Any) -> Task:
        *earlier, last = self.messages
        is_begun = last.role == "assistant" and not last.tool_calls and bool(earlier)
        turns = earlier if is_begun else self.messages
        if turns[-1].role not in ("user", "tool"):
            raise BadArguments(
                "messages: the last one must be the user's or a tool's, or begin the reply to one"
            )
        caps = self.max_completion_tokens, self.max_tokens, self.n_predict
        cap = next((cap for cap in caps if cap not in (None, -1)), None)  # to llama-server, -1 is no cap
        seed = self.seed if self.seed is None or not number else derive_seed(self.seed, number)
        return task_of(
            self._with_verbosity([turn.message("tools" in wanted) for turn in turns]),
            id=f"{name}-{number}" if number else name,
            image=[image for turn in turns for image in turn.images],
            opening=last.text if is_begun else "",
            max_tokens=cap,
            extend=cap is None,
            temperature=self.temperature,
            top_p=self.top_p,
            sampling=self._sampling(),
            seed=seed and seed % 2**64,
            stop=self.stop,
            **wanted,
            **self.hive.model_dump(exclude=set(PER_REQUEST)),
        )

    def _with_verbosity(self, messages: list[Message]) -> list[Message]:
        if not (instruction := VERBOSITY.get(self.verbosity)):
            return messages
        if messages[0]["role"] != "system":
            return [{"role": "system", "content": instruction}, *messages]
        return [messages[0] | {"content": f"{messages[0]['content']}\n\n{instruction}"}, *messages[1:]]

    def _sampling(self) -> dict[str, Any]:
        given = {name: getattr(self, name) for name in SAMPLING if name in self.model_fields_set}
        given = {name: value for name, value in given.items() if value not in (None, UNSTEERED.get(name))}
        given |= {"top_k": 0} if given.get("top_k") == -1 else {}  # as vLLM spells "all"
        if (alternatives := given.pop("top_logprobs", 0)) and not self.logprobs:
            raise BadArguments("top_logprobs: it needs logprobs", "top_logprobs")
        return given | {"top_logprobs": alternatives} if self.logprobs else given

    def settings(self) -> dict[str, Any]:
        effort = {"effort": EFFORTS.get(named, named)} if (named := self.reasoning_effort) else {}
        return effort | {
            name: getattr(self.hive, name) for name in self.hive.model_fields_set & PER_REQUEST.keys()
        }

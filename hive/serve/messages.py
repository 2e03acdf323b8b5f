"""The messages of OpenAI's chat API, read as hive's own."""

import base64
import binascii
import re
from collections.abc import Callable
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator

from hive.core.messages import as_call
from hive.core.records import Message
from hive.serve.tools import BadArguments, Strict

DATA_URL = re.compile(r"data:[^,]*;base64,")
MISSPELT = 0.85  # how alike a name must be to a field's


class Part(Strict):
    model_config = ConfigDict(frozen=True)  # so that a default is not copied for each request

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        return {k: v for k, v in given.items() if v is not None} if isinstance(given, dict) else given


class Extensible(Part):
    """Clients add fields for other servers, such as `keep_alive`. hive ignores those, and says so."""

    _ignored: tuple[str, ...] = ()

    @model_validator(mode="wrap")
    @classmethod
    def _without_foreign(cls, given: Any, validated: Callable[[Any], Self]) -> Self:
        """What is kept and is not a field, such as a misspelling of one, is then refused by name."""
        if not isinstance(given, dict):
            return validated(given)
        foreign = {name: value for name, value in given.items() if not cls._is_meant(name, given)}
        part = validated({name: value for name, value in given.items() if name not in foreign})
        part._ignored = tuple(name for name, value in foreign.items() if value is not None)
        return part

    @classmethod
    def _is_meant(cls, name: str, given: dict[str, Any]) -> bool:
        """Whether the name is a field, or misspells one that is not also given (`models` beside `model`)."""
        like = _nearest(cls, name)
        if like is None or (like != name.lower() and given.get(like) is not None):
            return False
        return like in cls.model_fields or bool(given[name])

    @property
    def ignored(self) -> list[str]:
        """The names that it, and its parts, had and did not use."""
        given = (getattr(self, name) for name in self.model_fields_set)
        parts = (part for value in given for part in (value if isinstance(value, list) else [value]))
        within = (name for part in parts if isinstance(part, Extensible) for name in part.ignored)
        return sorted({*self._ignored, *within})


@lru_cache(maxsize=1024)
def _nearest(model: type[Extensible], name: str) -> str | None:
    known = [*model.model_fields, *model.unsupported]
    return next(iter(get_close_matches(name.lower(), known, 1, MISSPELT)), None)


class Called(BaseModel):
    name: str
    arguments: str


class Call(BaseModel):
    id: str = ""
    function: Called


class ChatMessage(Extensible):
    unsupported: ClassVar = ("function_call", "audio", "images")

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[dict[str, Any]] | None = None
    name: str = ""
    refusal: str = ""
    tool_calls: tuple[Call, ...] = ()
    tool_call_id: str = ""

    @property
    def text(self) -> str:
        if self.content is None and self.role != "assistant":
            raise BadArguments(f"messages: a {self.role} message needs content", "messages")
        if not isinstance(self.content, list):
            return self.content or self.refusal
        parts = [part for part in self.content if part.get("type") != "image_url"]
        for part in parts:
            if (kind := part.get("type")) not in ("text", "refusal") or not isinstance(part.get(kind), str):
                raise BadArguments(f"messages: hive reads text and images, and this is {kind}", "messages")
        return "\n".join(part[part["type"]] for part in parts)

    @property
    def images(self) -> list[bytes]:
        parts = self.content if isinstance(self.content, list) else []
        return [_image(part.get("image_url")) for part in parts if part.get("type") == "image_url"]

    def message(self, with_tools: bool) -> Message:
        """In a task without tools, calls and their results are shown as text."""
        role = "system" if self.role == "developer" else self.role
        text = f"{self.name}: {self.text}" if self.name and role != "tool" else self.text
        calls = [(call.function.name, call.function.arguments, call.id) for call in self.tool_calls]
        if with_tools:
            listed = [as_call(*call) for call in calls]
            return {"role": role, "content": text, "tool_calls": listed, "tool_call_id": self.tool_call_id}
        said = filter(None, [text, *(arguments for _, arguments, _ in calls)])
        return {"role": "user" if role == "tool" else role, "content": "\n".join(said)}


def _image(given: Any) -> bytes:
    url = given.get("url") if isinstance(given, dict) else given
    if not (isinstance(url, str) and (head := DATA_URL.match(url))):
        raise BadArguments(
            "image_url: hive fetches nothing, so send the image as a base64 data URL", "messages"
        )
    try:
        return base64.b64decode(url[head.end() :])
    except (binascii.Error, ValueError):
        raise BadArguments("image_url: its data is not base64", "messages") from None

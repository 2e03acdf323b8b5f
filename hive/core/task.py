"""A task: all that the loop may know. It has no field that could hold an answer key."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from os import PathLike
from typing import Any, cast, get_args

from hive.core import validate
from hive.core.image import Image, read_images
from hive.core.records import Kind, Message, Passage

KINDS: tuple[str, ...] = get_args(Kind)
ROLES = ("system", "user", "assistant")
MOST_STOPS = 16
FROM_PASSAGES = "Answer this question from the passages above, briefly and in your own words.\n\nQuestion: "
WITH_PASSAGES = "Use the passages above for this task.\n\n"  # where a kind sets the answer's form

Prompt = str | Sequence[Mapping[str, str]]
Source = str | PathLike[str] | bytes | Image


@dataclass(frozen=True)
class Task:
    """A prompt, the kind of answer wanted, and the checks that the answer must pass."""

    prompt: Prompt
    _: KW_ONLY
    id: str | int | None = None
    kind: str | None = None
    tests: str | Sequence[str] | None = None
    prelude: str | None = None
    schema: Any = None
    checks: Sequence[Callable[[Any], object]] = ()
    system: str | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    seed: int | None = None
    timeout: float | None = None
    stop: str | Sequence[str] = ()
    top_p: float | None = None
    extend: bool = True
    image: Source | Sequence[Source] | None = ()
    passages: Sequence[Passage] | None = None  # hive fills them in, where it has documents

    def __post_init__(self) -> None:
        def settle(name: str, value: object) -> None:
            object.__setattr__(self, name, value)

        if isinstance(self.tests, list | tuple) and all(isinstance(test, str) for test in self.tests):
            settle("tests", "\n".join(self.tests))
        if self.kind is None:
            settle("kind", "code" if self.tests is not None else "text" if self.schema is None else "json")
        if self.checks is None:
            settle("checks", ())
        if isinstance(self.stop, str | None):
            settle("stop", () if self.stop is None else (self.stop,))
        settle("image", read_images(self.image))
        self._validate()

    def _validate(self) -> None:
        require = validate.require
        as_messages(self.prompt)
        require(isinstance(self.id, str | int | None), "id", "text or a whole number", self.id)
        if self.kind not in KINDS:
            validate.refuse("kind", f"one of {', '.join(KINDS)}", self.kind)
        for name in ("tests", "prelude", "system"):
            if getattr(self, name) is not None:
                validate.text(name, getattr(self, name))
        # A check that was given and never run would look like one that passed.
        require(not self.tests or self.kind == "code", "the kind of a task with tests", "code", self.kind)
        if self.schema is not None:
            require(self.kind == "json", "the kind of a task with a schema", "json", self.kind)
            known = isinstance(self.schema, Mapping | bool) or hasattr(self.schema, "model_validate_json")
            require(known, "schema", "a JSON Schema as a dict, or a pydantic model", self.schema)
        listed = isinstance(self.checks, list | tuple) and all(map(callable, self.checks))
        require(listed, "checks", "a list of functions", self.checks)
        validate.decoding(self.max_tokens, self.temperature, self.seed)
        if self.timeout is not None:
            validate.amount("timeout", self.timeout, zero=False)
        texts = isinstance(self.stop, list | tuple) and all(isinstance(one, str) and one for one in self.stop)
        require(texts and len(self.stop) <= MOST_STOPS, "stop", f"up to {MOST_STOPS} texts", self.stop)
        if self.top_p is not None:
            validate.amount("top_p", self.top_p, zero=True)
            require(self.top_p <= 1, "top_p", "1 at most", self.top_p)
        require(isinstance(self.extend, bool), "extend", "true or false", self.extend)
        found = isinstance(self.passages, list | tuple) and all(
            isinstance(one, Passage) for one in self.passages
        )
        require(found or self.passages is None, "passages", "those of a result", self.passages)

    @property
    def images(self) -> tuple[Image, ...]:
        return cast(tuple[Image, ...], self.image)

    @property
    def messages(self) -> list[Message]:
        opening = [{"role": "system", "content": self.system}] if self.system else []
        *earlier, last = opening + as_messages(self.prompt)
        if self.passages:
            shown = "\n\n".join(f'Passage from {one.file}:\n"""\n{one.text}\n"""' for one in self.passages)
            request = FROM_PASSAGES if self.kind == "text" else WITH_PASSAGES
            last["content"] = f"{shown}\n\n{request}{last['content']}"
        return [*earlier, last | {"images": self.images} if self.images else last]

    @property
    def question(self) -> str:
        return self.prompt if isinstance(self.prompt, str) else self.prompt[-1]["content"]


def as_messages(prompt: Prompt) -> list[Message]:
    if isinstance(prompt, str):
        validate.text("the prompt", prompt)
        return [{"role": "user", "content": prompt}]
    listed = isinstance(prompt, list | tuple) and bool(prompt) and all(isinstance(m, Mapping) for m in prompt)
    validate.require(listed, "prompt", "text, or a list of messages with a role and content", prompt)
    for message in prompt:
        role = message.get("role")
        validate.require(role in ROLES, "a message's role", f"one of {', '.join(ROLES)}", role)
        validate.text("the prompt's content", message.get("content"))
    return [{"role": message["role"], "content": message["content"]} for message in prompt]

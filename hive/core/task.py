"""A task: all that the loop may know. It has no field that could hold an answer key."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from os import PathLike
from typing import Any, cast

from hive.core import validate
from hive.core.image import Image, read_images
from hive.core.kind import KINDS, kind_of, taking
from hive.core.records import Message, Passage

DEFAULT_KIND = "text"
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
    min_confidence: float | None = None
    image: Source | Sequence[Source] | None = ()
    passages: Sequence[Passage] | None = None  # hive fills them in, where it has documents

    def __post_init__(self) -> None:
        def settle(name: str, value: object) -> None:
            object.__setattr__(self, name, value)

        if isinstance(self.tests, list | tuple) and all(isinstance(test, str) for test in self.tests):
            settle("tests", "\n".join(self.tests))
        if self.kind is None:
            settle("kind", implied_kind(self.tests, self.schema) or DEFAULT_KIND)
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
        if not isinstance(self.kind, str) or self.kind not in KINDS:
            validate.refuse("kind", f"one of {', '.join(KINDS)}", self.kind)
        for name in ("tests", "prelude", "system"):
            if getattr(self, name) is not None:
                validate.text(name, getattr(self, name))
        # A check that was given and never run would look like one that passed.
        if self.tests and "tests" not in kind_of(self).takes:
            validate.refuse("the kind of a task with tests", " or ".join(taking("tests")), self.kind)
        if self.schema is not None:
            if "schema" not in kind_of(self).takes:
                validate.refuse("the kind of a task with a schema", " or ".join(taking("schema")), self.kind)
            known = isinstance(self.schema, Mapping | bool) or hasattr(self.schema, "model_validate_json")
            require(known, "schema", "a JSON Schema as a dict, or a pydantic model", self.schema)
        listed = isinstance(self.checks, list | tuple) and all(map(callable, self.checks))
        require(listed, "checks", "a list of functions", self.checks)
        validate.decoding(self.max_tokens, self.temperature, self.seed)
        if self.timeout is not None:
            validate.amount("timeout", self.timeout, zero=False)
        texts = isinstance(self.stop, list | tuple) and all(
            isinstance(stop, str) and stop for stop in self.stop
        )
        require(texts and len(self.stop) <= MOST_STOPS, "stop", f"up to {MOST_STOPS} texts", self.stop)
        for name, share in (("top_p", self.top_p), ("min_confidence", self.min_confidence)):
            if share is not None:
                validate.amount(name, share, zero=True)
                require(share <= 1, name, "1 at most", share)
        require(isinstance(self.extend, bool), "extend", "true or false", self.extend)
        found = isinstance(self.passages, list | tuple) and all(
            isinstance(passage, Passage) for passage in self.passages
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
            shown = "\n\n".join(
                f'Passage from {passage.file}:\n"""\n{passage.text}\n"""' for passage in self.passages
            )
            request = FROM_PASSAGES if kind_of(self).is_free else WITH_PASSAGES
            last["content"] = f"{shown}\n\n{request}{last['content']}"
        return [*earlier, last | {"images": self.images} if self.images else last]

    @property
    def asked(self) -> list[Message]:
        """The messages, asking for an answer in the form that its kind reads."""
        *earlier, last = self.messages
        return [*earlier, last | {"content": "\n\n".join([last["content"], *kind_of(self).asking(self)])}]

    @property
    def question(self) -> str:
        return self.prompt if isinstance(self.prompt, str) else self.prompt[-1]["content"]


def implied_kind(tests: object, schema: object) -> str | None:
    return taking("tests")[0] if tests is not None else None if schema is None else taking("schema")[0]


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

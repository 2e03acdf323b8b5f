"""A task: all that the loop may know. It has no field that could hold an answer key."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cache
from os import PathLike
from typing import Any, Self, cast

from hive.core import validate
from hive.core.image import Image, read_images
from hive.core.kind import KINDS, Kind, kind_of, taking
from hive.core.messages import Prompt, as_messages
from hive.core.pairs import Tests, as_text
from hive.core.records import Message, Passage, changed
from hive.core.sampling import as_sampling

DEFAULT_KIND = "text"
IMPLYING = (
    "tests",
    "source",
    "labels",
    "tools",
    "schema",
)  # the first of these that a task has sets its kind
MOST_STOPS = 16
FROM_PASSAGES = "Answer this question from the passages above, briefly and in your own words.\n\nQuestion: "
WITH_PASSAGES = "Use the passages above for this task.\n\n"  # where a kind sets the answer's form

Picture = str | PathLike[str] | bytes | Image


@dataclass(frozen=True)
class Task:
    """A prompt, the kind of answer wanted, and the checks that the answer must pass."""

    prompt: Prompt
    _: KW_ONLY
    id: str | int | None = None
    kind: str | None = None
    tests: Tests | None = None
    prelude: str | None = None
    schema: Any = None
    source: str | None = None
    labels: Any = None
    tools: Any = None
    tool_choice: Any = None
    checks: Sequence[Callable[[Any], object]] = ()
    system: str | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    seed: int | None = None
    timeout: float | None = None
    stop: str | Sequence[str] = ()
    top_p: float | None = None
    sampling: Mapping[str, Any] | None = None
    opening: str = ""
    on_text: Callable[[str], object] | None = None
    extend: bool = True
    min_confidence: float | None = None
    image: Picture | Sequence[Picture] | None = ()
    passages: Sequence[Passage] | None = None  # hive fills them in, where it has documents

    def __post_init__(self) -> None:
        def settle(name: str, value: object) -> None:
            object.__setattr__(self, name, value)

        settle("tests", as_text(self.tests))
        # An answer from a source is JSON too, so the kind that a schema implies gives way to a source's.
        if self.kind is None or (self.source is not None and self.kind == taking("schema")[0]):
            settle("kind", implied_kind(vars(self)) or DEFAULT_KIND)
        if self.checks is None:
            settle("checks", ())
        if isinstance(self.stop, str | None):
            settle("stop", () if self.stop is None else (self.stop,))
        settle("image", read_images(self.image))
        if self.sampling is not None:
            settle("sampling", as_sampling(self.sampling) or None)
        self._validate()
        for name, value in kind_of(self).accept(self).items():
            settle(name, value)

    def _validate(self) -> None:
        require = validate.require
        as_messages(self.prompt, self.tools is not None)
        require(isinstance(self.id, str | int | None), "id", "text or a whole number", self.id)
        if not isinstance(self.kind, str) or self.kind not in KINDS:
            validate.refuse("kind", f"one of {', '.join(KINDS)}", self.kind)
        for name in ("tests", "prelude", "system"):
            if getattr(self, name) is not None:
                validate.text(name, getattr(self, name))
        # A check that was given and never run would look like one that passed.
        for name in (*IMPLYING, "tool_choice"):
            is_given = bool(self.tests) if name == "tests" else getattr(self, name) is not None
            if is_given and name not in kind_of(self).takes:
                named = f"a {name}" if name in ("schema", "source") else name
                validate.refuse(f"the kind of a task with {named}", " or ".join(taking(name)), self.kind)
        if self.schema is not None:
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
        if self.opening != "":
            validate.text("opening", self.opening)
            require(not kind_of(self).composes, "opening", f"left out, for kind {self.kind}", self.opening)
        require(self.on_text is None or callable(self.on_text), "on_text", "a function", self.on_text)
        require(isinstance(self.extend, bool), "extend", "true or false", self.extend)
        found = isinstance(self.passages, list | tuple) and all(
            isinstance(passage, Passage) for passage in self.passages
        )
        require(found or self.passages is None, "passages", "those of a result", self.passages)

    def having(self, **options: Any) -> Self:
        """A quick copy, for hive's own use. Nothing is checked, so take each option from a valid task."""
        return changed(self, **options)

    @property
    def images(self) -> tuple[Image, ...]:
        return cast(tuple[Image, ...], self.image)

    @property
    def messages(self) -> list[Message]:
        opening = [{"role": "system", "content": self.system}] if self.system else []
        *earlier, last = opening + as_messages(self.prompt, self.tools is not None)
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
        return kind_of(self).asked(self)

    @property
    def asked_for_heads(self) -> list[Message]:
        """With all that the kind adds after the prompt, since that is how every stored judge was fitted."""
        return Kind.asked(kind_of(self), self)

    @property
    def question(self) -> str:
        return self.prompt if isinstance(self.prompt, str) else self.prompt[-1].get("content") or ""


def plain_task(prompt: Prompt) -> Task:
    """`Task(prompt)`, without the time that it takes to check every option that was left out."""
    as_messages(prompt)
    return _blank().having(prompt=prompt)


@cache
def _blank() -> Task:
    return Task("")


def implied_kind(given: Mapping[str, object]) -> str | None:
    return next((taking(name)[0] for name in IMPLYING if given.get(name) is not None), None)

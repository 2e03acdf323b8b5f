"""A model's chat template. What hive needs to know of it is learnt by rendering probes."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from datetime import datetime
from functools import cached_property, partial
from itertools import groupby
from typing import Any

from jinja2 import TemplateError
from llama_cpp.llama_chat_format import CHATML_CHAT_TEMPLATE, Jinja2ChatFormatter

from hive.core.errors import HiveError, TaskError
from hive.core.messages import has_calls
from hive.core.records import Message
from hive.engine.calls import CALLED, PROBES, CallForm, Tool, call_form
from hive.engine.markers import ASKED, QUESTION, REASONED, Frame, frame_of

NAMED_TEMPLATES = {"chatml": CHATML_CHAT_TEMPLATE}
HOW = 'Pass chat_template="chatml" (--chat-template chatml), or a Jinja template in its place.'
FIXED_DATE = datetime(2027, 1, 1)  # stored heads and routines depend on it


def no_template(name: str) -> HiveError:
    return HiveError(f"{name} has no chat template. {HOW}")


class Template:
    def __init__(self, source: str, name: str, thinking: bool, bos: str, ends: Sequence[str]) -> None:
        """`ends` are the spellings of the tokens that end a turn, with the template's `eos_token` first."""
        self.source, self._name, self._thinking = NAMED_TEMPLATES.get(source, source), name, thinking
        self._bos, self._ends = bos, ends

    def prompt(self, messages: list[Message], tools: Sequence[Tool] = (), fixed_date: bool = True) -> str:
        """Renders the first arrangement of the messages that is accepted and keeps every system text."""
        form = self.form_for(tools) if tools else None
        offered = list(tools) if form and form.shows_tools else None
        for arranged in _arrangements(form.shown(messages, tools) if form else [messages]):
            try:
                if self._shows_system(arranged, offered):
                    return self._render(self._as_wanted(arranged), True, offered, fixed_date)
            except HiveError:
                raise
            except Exception as error:  # a template is a program, and can raise anything
                refusal = error
        raise TaskError(f"the chat template of {self._name} refuses these messages: {refusal}") from refusal

    def _shows_system(self, messages: list[Message], tools: list[Tool] | None) -> bool:
        """Probes stand in for the system texts, since a template may edit one that it shows."""
        probes = {
            n: f"probe system {n}." for n, message in enumerate(messages) if message["role"] == "system"
        }
        probing = [m | {"content": probes[n]} if n in probes else m for n, m in enumerate(messages)]
        rendered = self._render(self._as_wanted(probing), True, tools) if probes else ""
        return all(probe in rendered for probe in probes.values())

    def form_for(self, tools: Sequence[Tool]) -> CallForm:
        """The template's own, or hive's if it cannot show these tools, as where one has no description."""
        if self.call_form.shows_tools:
            with suppress(Exception):
                self._render(self._as_wanted([ASKED]), True, list(tools))
                return self.call_form
        return CallForm()

    @cached_property
    def call_form(self) -> CallForm:
        return call_form(partial(self._probe, tools=PROBES), self._ends)

    @cached_property
    def frame(self) -> Frame:
        return frame_of(self._render)

    @cached_property
    def sample(self) -> str:
        """What the template writes around every kind of message, and hive around calls."""
        system, written = {"role": "system", "content": QUESTION}, []
        for messages, tools in (([system, ASKED, REASONED, system, ASKED], []), (CALLED, PROBES)):
            with suppress(HiveError, TaskError):
                written.append(self.prompt(messages, tools))
        written += [self._probe(CALLED, False, PROBES), self._probe([ASKED, REASONED], False)]
        return "".join(written)

    def _as_wanted(self, messages: list[Message]) -> list[Message]:
        return _in_parts(messages) if self._wants_parts else messages

    @cached_property
    def _no_tools(self) -> list[Tool] | None:
        """Most templates take None, and some would offer an empty list. A few take only a list."""
        with suppress(Exception):
            self._formatter(messages=[ASKED], tools=None)
            return None
        return []

    @cached_property
    def _wants_parts(self) -> bool:
        """Some vision models' templates read only a list of parts, and drop a plain text."""
        shows_text = QUESTION in self._probe([ASKED], True)
        return not shows_text and QUESTION in self._probe(_in_parts([ASKED]), True)

    def _probe(self, messages: list[Message], begin_turn: bool, tools: list[Tool] | None = None) -> str:
        """Empty where the template raises."""
        with suppress(Exception):
            return self._render(messages, begin_turn, tools)
        return ""

    def _render(
        self,
        messages: list[Message],
        begin_turn: bool,
        tools: list[Tool] | None = None,
        fixed_date: bool = True,
    ) -> str:
        formatter = copy(self._formatter)
        formatter.add_generation_prompt = begin_turn
        formatter.strftime_now = FIXED_DATE.strftime if fixed_date else formatter.strftime_now
        tools = tools or self._no_tools
        return str(formatter(messages=messages, tools=tools, enable_thinking=self._thinking).prompt)

    @cached_property
    def _formatter(self) -> Any:
        if "{" not in self.source:
            raise no_template(self._name)
        try:
            return Jinja2ChatFormatter(self.source, self._ends[0], self._bos)
        except TemplateError as error:
            raise HiveError(
                f"the chat template of {self._name} is not valid Jinja ({error}). {HOW}"
            ) from error


def _in_parts(messages: list[Message]) -> list[Message]:
    return [{**message, "content": [{"type": "text", "text": message["content"]}]} for message in messages]


def _arrangements(ways: Iterable[list[Message]]) -> Iterator[list[Message]]:
    for messages in ways:
        yield messages
        if messages[0]["role"] == "system":
            yield [messages[0], *_alternating(messages[1:])]
        yield _alternating(messages)


def _alternating(messages: list[Message]) -> list[Message]:
    """As the strictest templates want them: the user begins, says any system text, and never speaks twice."""
    turns: list[Message] = []
    for role, group in groupby(messages, lambda m: "user" if m["role"] == "system" else m["role"]):
        run = list(group)
        if role == "tool" or has_calls(run):
            turns += run
        else:
            turns.append({"role": role, "content": "\n\n".join(message["content"] for message in run)})
    return turns if turns[:1] and turns[0]["role"] == "user" else [{"role": "user", "content": ""}, *turns]

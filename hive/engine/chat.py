"""Between messages and tokens. Only the template can produce a control token: text stays text."""

import codecs
import ctypes
import re
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from jinja2 import TemplateError
from llama_cpp.llama_chat_format import CHATML_CHAT_TEMPLATE, Jinja2ChatFormatter
from llguidance import LLTokenizer, TokenizerWrapper
from numpy.typing import NDArray

from hive.core.errors import HiveError, TaskError
from hive.core.records import Message
from hive.core.thinking import MARKERS
from hive.engine.calls import CallForm, Tool, call_form
from hive.engine.grammar import literal
from hive.engine.markers import Markers, markers_of, opened_in
from hive.models.llama import api, tokenize

CONTROL = api.LLAMA_TOKEN_ATTR_CONTROL | api.LLAMA_TOKEN_ATTR_UNKNOWN
IMAGE = -1  # stands for an image among the tokens of a prompt
NAMED_TEMPLATES = {"chatml": CHATML_CHAT_TEMPLATE}
HOW = 'Pass chat_template="chatml" (--chat-template chatml), or a Jinja template in its place.'


def no_template(name: str) -> HiveError:
    return HiveError(f"{name} has no chat template. {HOW}")


def _in_parts(messages: list[Message]) -> list[Message]:
    return [{**message, "content": [{"type": "text", "text": message["content"]}]} for message in messages]


class Chat:
    def __init__(self, model: Any, name: str, template: str | None, thinking: bool) -> None:
        self._vocab = vocab = api.llama_model_get_vocab(model)
        self._name, self._thinking = name, thinking
        self._template = template or (api.llama_model_chat_template(model, None) or b"").decode()
        self._bos = [api.llama_vocab_bos(vocab)] if api.llama_vocab_get_add_bos(vocab) else []
        self._pieces: dict[int, bytes] = {}

        tokens = range(api.llama_vocab_n_tokens(vocab))
        spelled = {self.text([t]): t for t in tokens if api.llama_vocab_get_attr(vocab, t) & CONTROL}
        self._controls = {text: token for text, token in spelled.items() if text}
        longest_first = sorted(self._controls, key=len, reverse=True)
        self._control = re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")
        self._mask = f"mask{secrets.token_hex(8)}x"  # stands in for a spelling while the template runs

    def plain(self, text: str) -> list[int]:
        return self._bos + self.tokens(text)

    def tokens(self, text: str) -> list[int]:
        return tokenize(self._vocab, text)

    def prompt(
        self, messages: list[Message], opening: str = "", tools: Sequence[Tool] = ()
    ) -> tuple[list[int], str]:
        """The tokens, and the published marker with which the template has begun a thought, if any."""
        masked = [
            self._escaped({name: part for name, part in message.items() if name != "images"})
            | {"content": self._image_marks(message) + self._escape_controls(message["content"])}
            for message in (self.call_form.shown(messages, tools) if tools else messages)
        ]
        rendered = self._render(
            masked, self._escaped(list(tools)) if tools and self.call_form.shows_tools else None
        )
        thought = opened_in(rendered)
        own = self._markers.native(opening) if self._markers else opening.removeprefix(thought)
        rendered += self._escape_controls(own)
        parts = self._control.split(rendered)  # text, control, text, ...
        controls = [self._controls[spelling] for spelling in parts[1::2]]
        tokens: list[int] = []
        for before, text, after in zip([None, *controls], parts[::2], [*controls, None], strict=True):
            if before is not None:
                tokens.append(before)
            if self._strips_space(before, api.LLAMA_TOKEN_ATTR_RSTRIP):
                text = text.lstrip()
            if self._strips_space(after, api.LLAMA_TOKEN_ATTR_LSTRIP):
                text = text.rstrip()
            for place, words in enumerate(text.split(f"{self._mask};")):
                tokens += [IMAGE] * bool(place) + tokenize(self._vocab, self._restore_controls(words))
        if tokens[:1] != self._bos:
            tokens = self._bos + tokens
        return tokens, "" if opening else thought

    def draft(self, opening: str, written: Iterable[int]) -> str:
        """The text of the model's turn, with any thinking in published markers."""
        text = opening + self.text(written)
        return self._markers.standard(text) if self._markers and not opening else text

    @cached_property
    def thought_openers(self) -> list[str]:
        """The markers with which the model may begin a thought, if it is allowed to."""
        own = [self._markers.opening] if self._markers and self._markers.opening else []
        return [*(mark for mark in MARKERS if mark in self._template), *own] if self._thinking else []

    def ends_turn(self, token: int) -> bool:
        return bool(api.llama_vocab_is_eog(self._vocab, token))

    @cached_property
    def ends(self) -> list[int]:
        return list(filter(self.ends_turn, range(api.llama_vocab_n_tokens(self._vocab))))

    @cached_property
    def quotes(self) -> NDArray[np.intp]:
        tokens = range(api.llama_vocab_n_tokens(self._vocab))
        return np.flatnonzero([self._piece(token).startswith(b'"') for token in tokens])

    @cached_property
    def call_form(self) -> CallForm:
        formatter = copy(self._formatter)
        formatter.add_generation_prompt = False

        def render(messages: list[Message], tools: list[Tool]) -> str:
            return str(formatter(messages=messages, tools=tools, enable_thinking=self._thinking).prompt)

        return call_form(render, [self.text([token]) for token in self.ends])

    @cached_property
    def tokenizer(self) -> LLTokenizer:
        """For grammars. llguidance's own adapter would keep a token such as `<code>` out of every string."""
        tokens = [self._piece(token) for token in range(api.llama_vocab_n_tokens(self._vocab))]
        ends, special = self.ends or [len(tokens) - 1], {*self._controls.values(), *self.ends}
        about = {
            "tokens": tokens,
            "eos_token_id": ends[0],
            "bos_token_id": None,
            "special_token_ids": [*special],
        }
        encoder = type(
            "Encoder", (SimpleNamespace,), {"__call__": lambda _, data: self.tokens(data.decode())}
        )
        return LLTokenizer(TokenizerWrapper(encoder(**about)), eos_token=ends)

    def terminals(self, text: str) -> str:
        """A template's text in a grammar, where a control token goes by its number."""
        parts = self._control.split(text)  # text, control, text, ...
        return " ".join(f"<[{self._controls[p]}]>" if n % 2 else literal(p) for n, p in enumerate(parts) if p)

    def text(self, tokens: Iterable[int]) -> str:
        # Joined as bytes first, since a character can span tokens.
        return b"".join(map(self._piece, tokens)).decode(errors="replace")

    def increments(self, tokens: Iterable[int]) -> Iterator[str]:
        """What each token adds to the text."""
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        return (decoder.decode(self._piece(token)) for token in tokens)

    def _piece(self, token: int) -> bytes:
        if token not in self._pieces:
            size = -api.llama_token_to_piece(self._vocab, token, None, 0, 0, True)
            buffer = ctypes.create_string_buffer(size)
            api.llama_token_to_piece(self._vocab, token, buffer, size, 0, True)
            self._pieces[token] = buffer.raw
        return self._pieces[token]

    def _strips_space(self, control: int | None, side: int) -> bool:
        """Whether a control token takes up the white space on that side of it."""
        return control is not None and bool(api.llama_vocab_get_attr(self._vocab, control) & side)

    def _image_marks(self, message: Message) -> str:
        return f"{self._mask};" * len(message.get("images", ()))

    def _escaped(self, part: Any) -> Any:
        if isinstance(part, dict):
            return {self._escape_controls(name): self._escaped(inner) for name, inner in part.items()}
        if isinstance(part, list | tuple):
            return list(map(self._escaped, part))
        return self._escape_controls(part) if isinstance(part, str) else part

    def _escape_controls(self, text: str) -> str:
        return self._control.sub(lambda found: f"{self._mask}{self._controls[found[0]]};", text)

    def _restore_controls(self, text: str) -> str:
        return re.sub(rf"{self._mask}(\d+);", lambda found: self.text([int(found[1])]), text)

    @cached_property
    def _formatter(self) -> Any:
        template = NAMED_TEMPLATES.get(self._template, self._template)
        if "{" not in template:
            raise no_template(self._name)
        ends = (api.llama_vocab_eos(self._vocab), api.llama_vocab_bos(self._vocab))
        try:
            return Jinja2ChatFormatter(
                template, *(self.text([token]) if token >= 0 else "" for token in ends)
            )
        except TemplateError as error:
            raise HiveError(
                f"the chat template of {self._name} is not valid Jinja ({error}). {HOW}"
            ) from error

    @cached_property
    def _markers(self) -> Markers | None:
        def render(messages: list[Message], begin_turn: bool) -> str:
            formatter = copy(self._formatter)
            formatter.add_generation_prompt = begin_turn
            return str(formatter(messages=messages, enable_thinking=self._thinking).prompt)

        return markers_of(render)

    @cached_property
    def _wants_parts(self) -> bool:
        """Some vision models' templates read only a list of parts, and drop a plain text."""

        def shows(messages: list[Message]) -> bool:
            with suppress(Exception):
                return self._mask in self._formatter(messages=messages).prompt
            return False

        probe = [{"role": "user", "content": self._mask}]
        return not shows(probe) and shows(_in_parts(probe))

    def _render(self, messages: list[Message], tools: list[Tool] | None) -> str:
        """A template with no system role refuses it or drops it; then its text opens the next message."""
        formatter, first, rest = self._formatter, messages[0], messages[1:]
        given = _in_parts(messages) if self._wants_parts else messages
        can_merge = first["role"] == "system" and bool(rest)
        try:
            rendered: str = formatter(messages=given, tools=tools, enable_thinking=self._thinking).prompt
            if not can_merge or first["content"].strip() in rendered:
                return rendered
        except Exception as error:  # a template is a program, and can raise anything
            if not can_merge:
                raise TaskError(
                    f"the chat template of {self._name} refuses these messages: {error}"
                ) from error
        return self._render(
            [{**rest[0], "content": f"{first['content']}\n\n{rest[0]['content']}"}, *rest[1:]], tools
        )

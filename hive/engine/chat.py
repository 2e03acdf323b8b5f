"""Between messages and tokens. Only the template can produce a control token: text stays text."""

import codecs
import ctypes
import re
import secrets
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from llguidance import LLTokenizer, TokenizerWrapper
from numpy.typing import NDArray

from hive.core.records import Message
from hive.core.thinking import MARKERS, is_unfinished, reply_start
from hive.engine.calls import Tool, for_template
from hive.engine.grammar import literal
from hive.engine.markers import is_published, opened_in
from hive.engine.template import Template
from hive.models.llama import api, tokenize

CONTROL = api.LLAMA_TOKEN_ATTR_CONTROL | api.LLAMA_TOKEN_ATTR_UNKNOWN
IMAGE = -1  # stands for an image among the tokens of a prompt
BARRED = re.compile(r"<[|｜].*>|<.*[|｜]>")  # as in <|start|>, which is no text's own markup
MARKUP = re.compile(r"[^\w\s].*\w.*[^\w\s]")  # as in <think> or [INST]


def _one_of(texts: Iterable[str]) -> re.Pattern[str]:
    return re.compile(f"({'|'.join(map(re.escape, sorted(set(texts) - {''}, key=len)[::-1])) or '(?!)'})")


class Chat:
    def __init__(self, model: Any, name: str, template: str | None, thinking: bool) -> None:
        self._vocab = vocab = api.llama_model_get_vocab(model)
        self._thinking, self._pieces = thinking, dict[int, bytes]()
        self._bos = [api.llama_vocab_bos(vocab)] if api.llama_vocab_get_add_bos(vocab) else []
        kinds = np.array([api.llama_vocab_get_attr(vocab, t) for t in range(api.llama_vocab_n_tokens(vocab))])
        controls, added = (
            {text: token for token in np.flatnonzero(kinds & kind).tolist() if (text := self.text([token]))}
            for kind in (CONTROL, api.LLAMA_TOKEN_ATTR_USER_DEFINED)
        )
        bos, eos = (
            self.text([token]) if token >= 0 else ""
            for token in (api.llama_vocab_bos(vocab), api.llama_vocab_eos(vocab))
        )
        ends = [eos, *(text for text, token in (controls | added).items() if self.ends_turn(token))]
        own = (api.llama_model_chat_template(model, None) or b"").decode()
        self.template = Template(template or own, name, thinking, bos, ends)
        unused = own if template else ""  # the model still knows that template's marks
        self._controls = controls | {
            text: token for text, token in added.items() if self._is_control(text, unused)
        }
        self._control = _one_of(self._controls)
        # Where it can, the mask hides just the mark that opens a spelling, so that a template which edits a
        # text cannot join two parts of it into one.
        self._risky = _one_of(text[0] if re.match(r"[^\w\s]", text) else text for text in self._controls)
        self._mask = f"mask{secrets.token_hex(8)}x"

    def _is_control(self, added: str, unused: str) -> bool:
        """llama.cpp gives one type, user-defined, to some control tokens and to some words and spaces."""
        if BARRED.fullmatch(added) or is_published(added):
            return True
        return bool(MARKUP.search(added)) and (added in self.template.sample or added in unused)

    def plain(self, text: str) -> list[int]:
        return self._bos + self.tokens(text)

    def tokens(self, text: str) -> list[int]:
        """Never gives a control token. llama.cpp would find one in any text, so its spelling is split."""
        tokens, start = list[int](), 0
        while True:
            found = self._control.search(text, start)
            piece = text[start : found.start() + 1 if found else None]
            tokens += self._continuing(piece) if start else tokenize(self._vocab, piece)
            if not found:
                return tokens
            start = found.start() + 1

    def _continuing(self, text: str) -> list[int]:
        """Its tokens, without the space that some tokenizers put before a text."""
        line, tokens = tokenize(self._vocab, "\n"), tokenize(self._vocab, f"\n{text}")
        return tokens[len(line) :] if tokens[: len(line)] == line else tokenize(self._vocab, text)

    def prompt(
        self,
        messages: list[Message],
        opening: str = "",
        tools: Sequence[Tool] = (),
        *,
        is_held: bool = False,
        fixed_date: bool = True,
    ) -> tuple[list[int], str]:
        """The tokens, and the published marker with which the template has begun a thought, if any.

        A reply that has an opening, or `is_held` to a grammar, is begun as the template begins one.
        """
        masked = [
            self._masked({name: part for name, part in message.items() if name != "images"})
            | {"content": self._masked_content(message)}
            for message in for_template(messages)
        ]
        rendered = self.template.prompt(masked, self._masked(list(tools)), fixed_date)
        thought, frame = opened_in(rendered), self.template.frame
        if opening:
            is_begun = not (is_unfinished(opening) or reply_start(opening))
        else:
            is_begun = is_held and not (self._thinking or thought or frame.opened)
        own = frame.native(opening) if frame.has_own_markers else opening.removeprefix(thought)
        tokens = self._marked(rendered + frame.lead * is_begun + self._masked_draft(own))
        return (tokens if tokens[:1] == self._bos else self._bos + tokens), "" if opening else thought

    def dictated(self, draft: str) -> list[int]:
        """The tokens of a draft that the model is to read as its own."""
        return self._marked(self._masked_draft(draft))

    def _marked(self, masked: str) -> list[int]:
        """Each spelling of a control token that is not masked becomes that token."""
        parts = self._control.split(masked)  # text, control, text, ...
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
                tokens += [IMAGE] * bool(place) + self.tokens(self._unmasked(words))
        return tokens

    def _masked(self, part: Any) -> Any:
        if isinstance(part, dict):
            return {self._masked(name): self._masked(inner) for name, inner in part.items()}
        if isinstance(part, list | tuple):
            return list(map(self._masked, part))
        if isinstance(part, str):
            return self._risky.sub(lambda found: f"{self._mask}{found[0].encode().hex()};", part)
        return part

    def _masked_content(self, message: Message) -> str:
        """Some templates obey a system text's switch, such as /think. None begins inside a word or a URL."""
        text: str = self._masked(message["content"])
        if message["role"] == "system":
            text = re.sub(r"(?<=\w)/", f"{self._mask}{b'/'.hex()};", text)
        return f"{self._mask};" * len(message.get("images", ())) + text

    def _masked_draft(self, draft: str) -> str:
        """A draft keeps the marks around its thought, which cannot begin another speaker's turn."""
        parts = self._thought_mark.split(draft)  # text, mark, text, ...
        return "".join(part if n % 2 else self._masked(part) for n, part in enumerate(parts))

    @cached_property
    def _thought_mark(self) -> re.Pattern[str]:
        frame = self.template.frame
        return _one_of([*filter(is_published, self._controls), frame.lead, frame.opening, frame.closing])

    def _unmasked(self, text: str) -> str:
        return re.sub(rf"{self._mask}(\w+);", lambda found: bytes.fromhex(found[1]).decode(), text)

    def _strips_space(self, control: int | None, side: int) -> bool:
        """Whether a control token takes up the white space on that side of it."""
        return control is not None and bool(api.llama_vocab_get_attr(self._vocab, control) & side)

    def draft(self, opening: str, written: Iterable[int]) -> str:
        """The text of the model's turn, with any thinking in published markers."""
        text = self.text(written)
        return opening + text if opening else self.template.frame.standard(text)

    @cached_property
    def preludes(self) -> list[str]:
        """What a model that may think can write before its reply: a thought's opening, or a reply's."""
        frame = self.template.frame
        own = [frame.opening if frame.has_own_markers else "", frame.lead.lstrip()]
        published = [mark for mark in MARKERS if mark in self.template.source]
        return [*published, *filter(None, own)] if self._thinking else []

    def ends_turn(self, token: int) -> bool:
        return bool(api.llama_vocab_is_eog(self._vocab, token))

    @cached_property
    def ends(self) -> list[int]:
        return list(filter(self.ends_turn, range(api.llama_vocab_n_tokens(self._vocab))))

    @cached_property
    def quotes(self) -> NDArray[np.intp]:
        tokens = range(api.llama_vocab_n_tokens(self._vocab))
        return np.flatnonzero([self.piece(token).startswith(b'"') for token in tokens])

    @cached_property
    def tokenizer(self) -> LLTokenizer:
        """For grammars. llguidance's own adapter would keep a token such as `<code>` out of every string."""
        tokens = [self.piece(token) for token in range(api.llama_vocab_n_tokens(self._vocab))]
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
        return b"".join(map(self.piece, tokens)).decode(errors="replace")

    def increments(self, tokens: Iterable[int]) -> Iterator[str]:
        """What each token adds to the text."""
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        return (decoder.decode(self.piece(token)) for token in tokens)

    def piece(self, token: int) -> bytes:
        if token not in self._pieces:
            size = -api.llama_token_to_piece(self._vocab, token, None, 0, 0, True)
            buffer = ctypes.create_string_buffer(size)
            api.llama_token_to_piece(self._vocab, token, buffer, size, 0, True)
            self._pieces[token] = buffer.raw
        return self._pieces[token]

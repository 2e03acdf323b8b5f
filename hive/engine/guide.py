"""Holds one draft to a grammar, from where its thinking ends. If llguidance gives up, the draft is free."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from llguidance import LLMatcher, LLParserLimits
from numpy.typing import NDArray

from hive.core.records import Request
from hive.core.thinking import is_unfinished, reply_of
from hive.engine.chat import Chat
from hive.engine.copying import Copying
from hive.engine.grammar import any_of, literal, of_schema

MOST_SPACE = 4  # characters before a thought, and between it and the reply
LIMITS = LLParserLimits(initial_lexer_fuel=100_000_000, step_lexer_fuel=100_000_000, verbose_errors=False)


@dataclass(frozen=True)
class Grammar:
    lark: str
    repeats: Callable[[str], bool] | None = None  # whether the reply so far goes on with a list that loops


class Guide:
    def __init__(self, grammar: Grammar, chat: Chat, opening: str) -> None:
        self._matcher = LLMatcher(chat.tokenizer, grammar.lark, log_level=0, limits=LIMITS)
        self._repeats, self._chat, self._opening = grammar.repeats, chat, opening
        self._written: list[int] = []
        self._has_begun = False
        if not (chat.preludes or is_unfinished(self._reply())):
            self._begin()

    @property
    def is_done(self) -> bool:
        return self._has_begun and self._matcher.is_stopped() and not self._matcher.is_error()

    @property
    def is_too_complex(self) -> bool:
        return self._matcher.stop_reason() in ("LexerTooComplex", "ParserTooComplex") or (
            self._matcher.is_error() and "too many" in self._matcher.get_error()
        )

    def takes(self, token: int) -> bool:
        """Goes on with this token, if it may come next."""
        if not self._has_begun and not self._is_prelude(token):
            self._begin()
        if self._has_begun and not self._matcher.is_error():
            if self._chat.ends_turn(token):
                return self._matcher.is_accepting()
            if (
                not self._matcher.validate_tokens([token])
                or self._starts_loop(token)
                or self._is_stray_space(token)
            ):
                return self._matcher.is_error()
            self._matcher.consume_token(token)
        self._written.append(token)
        return True

    def instead(self, refused: int, pick: Callable[[NDArray[np.intp]], int]) -> int:
        """Picks an allowed token in place of a refused one. Unlike `takes`, it scans the vocabulary."""
        bits = np.unpackbits(np.frombuffer(self._matcher.compute_bitmask(), np.uint8), bitorder="little")
        allowed = np.flatnonzero(bits)
        # A model that wanted to end its string still does so, though what follows is not what it expected.
        if len(ending := np.intersect1d(allowed, self.alike(refused))) and self.takes(token := pick(ending)):
            return token
        while len(allowed) and not self._matcher.is_error():
            if self.takes(token := pick(allowed)):
                return token
            allowed = allowed[allowed != token]
        self._matcher.consume_token(refused)  # which ends it: the vocabulary cannot spell what it needs
        return refused

    def alike(self, token: int) -> NDArray[np.intp]:
        """The tokens that open with a quotation mark, if this one does. They all end a string."""
        is_quote = self._has_begun and self._chat.text([token]).startswith('"')
        return self._chat.quotes if is_quote else np.array([token])

    def forced(self, most: int) -> list[int]:
        """Goes on with the tokens that leave the model no choice."""
        if not self._has_begun or self._matcher.is_error():
            return []
        tokens = self._matcher.compute_ff_tokens()[:most]
        self._written += (tokens := tokens[: self._matcher.try_consume_tokens(tokens)])
        return tokens

    def _reply(self, *more: int) -> str:
        return reply_of(self._chat.draft(self._opening, [*self._written, *more]))

    def _is_prelude(self, token: int) -> bool:
        if is_unfinished(self._reply()):
            return True
        if self._chat.ends_turn(token) or is_unfinished(reply := self._reply(token)):
            return not self._chat.ends_turn(token)
        if not reply.strip():
            return len(reply) <= MOST_SPACE
        return any(prelude.startswith(reply.lstrip()) for prelude in self._chat.preludes)

    def _begin(self) -> None:
        self._has_begun = True
        self._matcher.consume_tokens(self._chat.tokenizer.tokenize_str(self._reply().lstrip()))

    def _is_stray_space(self, token: int) -> bool:
        """After a key, a lone space leads to a number. If none may come, the model then writes nonsense."""
        if self._chat.text([*self._written[-2:], token])[-3:] != '": ' or len(self._chat.tokens(' "')) > 1:
            return False
        is_lone = self._chat.text([token]) == " "
        starts = (self._chat.tokenizer.tokenize_str(start)[:1] for start in "-0123456789")
        return is_lone and all(self._matcher.validate_tokens([token, *start]) < 2 for start in starts)

    def _starts_loop(self, token: int) -> bool:
        return bool(self._repeats and "," in self._chat.text([token]) and self._repeats(self._reply(token)))


def grammar_for(request: Request, chat: Chat) -> Grammar | None:
    """The grammar that a request's draft is held to, if any."""
    if request.dictated is not None or not request.max_tokens:
        return None
    if request.choices:
        return Grammar(f"start: {any_of(list(map(literal, request.choices)))}")
    if request.tools:
        form = chat.template.form_for(request.tools)
        return Grammar(form.grammar(request.tools, request.tool_choice, chat.terminals))
    if request.schema is None:
        return None
    if request.source is None:
        return Grammar(f"start: {of_schema(request.schema)}")
    copying = Copying(request.schema, request.source)
    return Grammar(copying.grammar(), copying.repeats)

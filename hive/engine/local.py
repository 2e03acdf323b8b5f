"""A tier that runs a GGUF in this process. It loads its weights once, when first needed."""

import re
import time
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hive.core.errors import HiveError, TaskError, TooLong
from hive.core.fingerprint import Fingerprint
from hive.core.records import Draft, Request, Usage
from hive.core.settings import Settings
from hive.core.thinking import reply_of
from hive.engine.batcher import Batcher, Sequence
from hive.engine.chat import Chat
from hive.engine.choices import ChoiceScorer, forks
from hive.engine.context import Context, Show, tensor_name, uses_gpu
from hive.engine.guide import Guide, grammar_for
from hive.engine.sampler import Sampler
from hive.engine.template import no_template
from hive.models import machine
from hive.models.store import Model, find_projector
from hive.models.threads import end_team

if TYPE_CHECKING:
    from hive.engine.images import ImageEncoder

MOST_CHARACTERS_PER_TOKEN = 100  # past this a prompt is refused without being tokenised
RECURRENT = re.compile(r"\.(?:ssm|wkv|shortconv)\.")  # the metadata of layers whose state cannot go back


def ladder(models: list[Model], settings: Settings) -> list["LocalTier"]:
    """Repacking gives faster kernels but a private copy, so it is done only while the copies fit easily.

    llama.cpp itself leaves mapped the tensor types for which this CPU has no faster layout.
    """
    tiers: list[LocalTier] = []
    room = machine.memory() // 2
    for model in models:
        # The first tier may be wanted for its states alone; an upper tier is there only to answer.
        if tiers and not (settings.chat_template or model.header.metadata.get("tokenizer.chat_template")):
            raise no_template(model.spec)
        fits = not model.header.ternary and model.header.size <= room
        room -= model.header.size if fits else 0
        tiers.append(LocalTier(model, settings, fits if settings.repack is None else settings.repack))
    return tiers


class _Loaded(NamedTuple):
    context: Context
    chat: Chat
    batcher: Batcher
    scorer: ChoiceScorer


class _Work(NamedTuple):
    request: Request
    n_prompt: int
    opening: str
    started_at: float


def _is_enough(request: Request, chat: Chat, n_prompt: int, opening: str, held: list[int]) -> bool:
    # A token has a byte at least, so a stop lies within as many tokens as it has bytes.
    if any(stop in chat.text(held[max(n_prompt, len(held) - len(stop.encode())) :]) for stop in request.stop):
        return True
    until = request.until
    is_due = request.has_sent or "\n" in chat.text(held[-1:])
    return bool(until and is_due and until(_text(request, chat, opening, held[n_prompt:])))


def _text(request: Request, chat: Chat, opening: str, written: Iterable[int]) -> str:
    is_turn = not isinstance(request.prompt, str) and request.dictated is None
    return chat.draft(opening, written) if is_turn else opening + chat.text(written)


class LocalTier:
    def __init__(self, model: Model, settings: Settings, repack: bool) -> None:
        self.name, self.model, self.repack = model.spec, model, repack
        self.rewinds = not any(RECURRENT.search(key) for key in model.header.metadata)
        self.scores = not settings.thinking  # a model that thinks first has to write its choice
        self.has_fixed_date = False  # see `Runtime.fix_date`
        self._settings = settings
        self._loaded: _Loaded | None = None
        self._encoder: ImageEncoder | None = None
        self._work: dict[Sequence, _Work] = {}

    def load(self) -> _Loaded:
        if self._loaded is None:
            settings = self._settings
            context = Context(self.model, settings, self.repack)
            chat = Chat(context.model, self.name, settings.chat_template, settings.thinking)
            batcher = Batcher(context, settings.slots)
            self._loaded = _Loaded(context, chat, batcher, ChoiceScorer(batcher, context.full_depth))
        return self._loaded

    def describe(self) -> dict[str, Any]:
        device = "GPU" if uses_gpu(self._settings) else "CPU"
        return self.model.describe() | {"repack": self.repack, "device": device}

    def fingerprint(self) -> Fingerprint:
        return self.model.fingerprint(self._settings.chat_template, self._settings.thinking)

    def sees(self) -> bool:
        return self._projector is not None

    @cached_property
    def _projector(self) -> Path | None:
        return find_projector(self.model)

    def submit(self, request: Request) -> None:
        context, chat, batcher, scorer = self.load()
        for layer in request.layers:
            if layer != "final" and not 0 <= layer < context.n_layers:
                raise HiveError(
                    f'{self.name} has layers 0 to {context.n_layers - 1} and "final", not {layer}'
                )
        start = time.perf_counter()
        prompt, thought = self._encode(request)
        pieces: dict[int, Show] = {}
        if request.images:
            prompt, pieces = self._open_encoder().insert_images(prompt, request.images)
        opening = thought + request.opening
        tokens = [*prompt, *(request.resume.tokens if request.resume else ())]
        if len(tokens) >= context.size:
            raise self._too_long(f"{len(tokens)} tokens")
        if not tokens:
            raise TaskError("the prompt is empty")
        limit = min(len(prompt) + request.max_tokens, context.size)
        if request.choices and self.scores:
            replies = list(map(chat.tokens, request.choices))
            if (longest := len(prompt) + max(map(len, replies))) >= context.size:
                raise self._too_long(f"{longest} tokens")
            return scorer.submit(request, prompt, pieces, forks(replies, chat.ends))
        if (highest := max(request.sampling.get("logit_bias", ()), default=0)) >= context.n_vocab:
            raise TaskError(f"logit_bias: {self.name} has {context.n_vocab:,} tokens, and no token {highest}")
        sampler = Sampler(request.temperature, request.seed, request.sampling)
        depth = context.full_depth if request.max_tokens else context.depth_for(request.layers)
        given = request.dictated
        dictated = None if given is None else chat.dictated(given) if isinstance(given, str) else list(given)
        sequence = Sequence(tokens, limit, sampler, depth, request.layers, request.traced, dictated)
        sequence.pieces, sequence.every, sequence.n_prompt = pieces, request.every, len(prompt)
        sequence.earlier = [token for text in request.earlier for token in chat.dictated(text)]
        if request.until or request.stop:
            sequence.enough = partial(_is_enough, request, chat, len(prompt), opening)
        if grammar := grammar_for(request, chat):
            sequence.guide = Guide(grammar, chat, opening)
            for token in tokens[len(prompt) :]:
                sequence.guide.takes(token)
        # A head reads the prompt's last token, and the first token of a call says how likely a call was.
        if not (request.layers or request.tools):
            sequence.skip_ahead(time.perf_counter(), limit - 1)
        sequence.seconds = time.perf_counter() - start
        self._work[sequence] = _Work(request, len(prompt), opening, time.time())
        batcher.add(sequence)

    def _encode(self, request: Request) -> tuple[list[int], str]:
        context, chat, *_ = self.load()
        prompt = request.prompt
        length = len(prompt) if isinstance(prompt, str) else sum(len(m["content"]) for m in prompt)
        length += len(request.dictated or "")
        if length > context.size * MOST_CHARACTERS_PER_TOKEN:
            raise self._too_long(f"{length} characters")
        if isinstance(prompt, str):
            return chat.plain(prompt), ""
        is_held = bool(request.tools or request.choices) or request.schema is not None
        # A call may need today's date, and goes on from the prompt that its judge has read.
        fixed_date = self.has_fixed_date or (bool(request.layers or request.traced) and not request.tools)
        return chat.prompt(prompt, request.opening, request.tools, is_held=is_held, fixed_date=fixed_date)

    def _open_encoder(self) -> "ImageEncoder":
        from hive.engine.images import ImageEncoder  # loads another library

        if self._projector is None:
            raise TaskError(f"{self.name} cannot see images")
        self._encoder = self._encoder or ImageEncoder(self._projector, self.load().context, self._settings)
        return self._encoder

    def _too_long(self, size: str) -> TooLong:
        return TooLong(
            f"the prompt has {size}, and the context of {self.name} holds {self.load().context.size} tokens, "
            "the answer included. Shorten the prompt, or raise `context` if the model was trained for more."
        )

    def step(self) -> list[tuple[Request, Draft | Exception]]:
        _, _, batcher, scorer = self.load()
        ended = batcher.step()
        written = [(sequence, self._work.pop(sequence)) for sequence in ended if sequence in self._work]
        if ended and batcher.is_empty:
            end_team()
        return [*((work.request, self._draft(s, work)) for s, work in written), *scorer.step(ended)]

    def _draft(self, sequence: Sequence, work: _Work) -> Draft | Exception:
        if work.request.source and sequence.guide and sequence.guide.is_too_complex:
            return TooLong("the source is too long for a grammar of this schema")
        states = np.stack(sequence.states) if sequence.states else None
        for place, layer in enumerate(work.request.layers):
            if states is None or np.isnan(states[:, place]).any():
                architecture = self.model.header.architecture
                return HiveError(f"{tensor_name(layer)} cannot be read from {self.name} ({architecture})")
        written = tuple(sequence.tokens[work.n_prompt :])
        n_new = len(sequence.tokens) - sequence.n_given
        usage = Usage(sequence.n_given, sequence.reused or 0, n_new, sequence.seconds)
        chat = self.load().chat
        if work.request.every:
            return Draft("", usage=usage, states=states, pieces=tuple(chat.increments(sequence.tokens)))
        text = _text(work.request, chat, work.opening, written)
        chunks = tuple(zip(sequence.times, chat.increments(sequence.tokens[sequence.n_given :]), strict=True))
        logprobs, pieces = tuple(sequence.logprobs), tuple(chat.text([token]) for token in written)
        places = range(sequence.n_given, len(sequence.tokens)) if sequence.alternatives else ()
        likeliest = (reversed(sequence.alternatives.get(place, {}).items()) for place in places)
        alternatives = tuple({chat.piece(token): logprob for token, logprob in pairs} for pairs in likeliest)
        if earlier := work.request.resume:
            alternatives = earlier.alternatives + alternatives
            chunks, logprobs = earlier.chunks + chunks, earlier.logprobs + logprobs
            if work.request.traced and states is not None:
                states = np.concatenate([earlier.states, states])
        draft = Draft(text, not sequence.stopped, usage, written, work.started_at, states, logprobs, pieces)
        draft = replace(draft, chunks=chunks, ending=sequence.ending, alternatives=alternatives)
        draft = replace(draft, token_bytes=tuple(map(chat.piece, written)))
        if not work.request.tools:
            return draft
        form = chat.template.form_for(work.request.tools)
        is_at_once = logprobs and self.scores and text == "".join(pieces)  # no thought came first
        readiness = form.readiness(logprobs[0], work.request.prompt) if is_at_once else None
        return replace(draft, calls=form.read(reply_of(text)), readiness=readiness)

    def cancel(self, request: Request) -> None:
        _, _, batcher, scorer = self.load()
        scorer.cancel(request)
        for sequence in [sequence for sequence, work in self._work.items() if work.request is request]:
            del self._work[sequence]
            batcher.remove(sequence)

    def interrupt(self) -> None:
        if loaded := self._loaded:
            loaded.context.tap.interrupt()

    def close(self) -> None:
        loaded, self._loaded = self._loaded, None
        encoder, self._encoder = self._encoder, None
        self._work.clear()
        if encoder:
            encoder.close()
        if loaded:
            loaded.context.close()

"""What the engine costs: one answer, hidden states, heads, loading and each quantisation."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Annotated, Any
from unittest.mock import patch

from typer import Option

import hive
from bench.common import (
    LARGE,
    MEDIUM,
    Cap,
    Count,
    Limit,
    Model,
    T,
    budget,
    hardware,
    model_path,
    plain_llama,
    spread,
    timed,
)
from bench.tasks import WORD_PROBLEMS, read_tasks, rows_of
from hive.core.records import Layer, Request

if TYPE_CHECKING:
    from hive.engine.local import LocalTier
    from hive.judge.gate import HeadGate

AT_ONCE = 64  # tokens whose logits are read from one batch


class Clock:
    """Adds up the seconds of calls, by name."""

    def __init__(self) -> None:
        self.seconds: Counter[str] = Counter()

    def run(self, name: str, work: Callable[..., T], *arguments: Any) -> T:
        seconds, result = timed(work, *arguments)
        self.seconds[name] += seconds
        return result

    def watching(self, owner: object, name: str) -> AbstractContextManager[object]:
        function = getattr(owner, name)
        return patch.object(owner, name, lambda *arguments: self.run(name, function, *arguments))


def ratios(ours: Callable[[T], object], theirs: Callable[[T], object], inputs: Sequence[T]) -> list[float]:
    """Our time over theirs. The first input only warms up, and the order alternates so that drift cancels."""
    found = []
    for number, given in enumerate(inputs):
        seconds = {work: timed(work, given)[0] for work in ((ours, theirs) if number % 2 else (theirs, ours))}
        found.append(seconds[ours] / seconds[theirs])
    return found[1:]


def ask(model: Model = MEDIUM, rounds: Count = 10, cap: Cap = 32) -> None:
    """One ask against llama-cpp-python's Llama()."""
    path = model_path(model)
    with hive.Hive(path, strategy="reask", repairs=0) as h, closing(plain_llama(path)) as llama:
        found = ratios(
            lambda task: h.ask(replace(task, max_tokens=budget(cap))),
            lambda task: llama.create_chat_completion(task.asked, max_tokens=cap, temperature=0),
            read_tasks(WORD_PROBLEMS, rounds + 1),
        )
    print(f"{path.name}, {hardware()}\ntime over Llama()'s, cap {cap}, n={len(found)}: {spread(found)}")


def tap(model: Model = MEDIUM, rounds: Count = 40) -> None:
    """What reading three layers adds to a prefill."""
    from hive.core.settings import Settings
    from hive.engine.context import Chunk, Context, Tap
    from hive.models.llama import api
    from hive.models.store import fetch

    def prefill(context: Context, layers: tuple[Layer, ...]) -> None:
        api.llama_memory_clear(context.memory, False)
        context.decode([Chunk(0, 0, list(range(100, 164)), True, layers)])

    tapped = Context(fetch(model), Settings(), repack=True)
    with patch.object(Tap, "install"):  # no callback at all
        plain = Context(fetch(model), Settings(), repack=True)
    layers = (tapped.n_layers // 2, tapped.n_layers * 3 // 4, "final")
    with closing(tapped), closing(plain):
        found = ratios(lambda _: prefill(tapped, layers), lambda _: prefill(plain, ()), range(rounds + 1))
    print(f"{model}, {hardware()}\n64 tokens, time over no callback, n={len(found)}: {spread(found, '.3f')}")


def load(model: Model = LARGE, rounds: Count = 5) -> None:
    """Seconds to load a model and decode a token.

    Cold means that the file is not in the page cache.
    """
    from hive.models.store import fetch

    def first_token(repack: bool, cold: bool) -> float:
        for shard in fetched.header.shards if cold else []:
            with shard.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        opening, h = timed(hive.Hive, fetched.path, repack=repack)
        with h:
            return opening + timed(h.states, ["a"])[0]

    fetched = fetch(model)
    print(f"{fetched.path.name}, {hardware()}")
    for repack in (False, True):
        pairs = [(first_token(repack, cold=True), first_token(repack, cold=False)) for _ in range(rounds)]
        cold, warm = (spread(seconds) for seconds in zip(*pairs, strict=True))
        print(f"repack={repack}, n={rounds}: cold {cold}, warm {warm}")


def quants(gsm8k: Path, model: Model = LARGE, types: str = "Q8_0,Q4_K_M,Q4_0", limit: Limit = 4) -> None:
    """Each quantisation's speed and error.

    The error is the distance of its next-token distribution from the first type's, on GSM8K's worked
    solutions. That is more sensitive than `hive run --score`, since every token counts.
    """
    import numpy as np
    from scipy.special import log_softmax

    from hive.core.settings import Settings
    from hive.engine.context import Chunk, Context
    from hive.models.llama import api, tokenize
    from hive.models.store import fetch

    def log_probabilities(context: Context, text: str) -> np.ndarray:
        api.llama_memory_clear(context.memory, False)
        tokens = tokenize(api.llama_model_get_vocab(context.model), text)
        chunks, rows = [Chunk(0, at, [token], True) for at, token in enumerate(tokens)], []
        for start in range(0, len(chunks), AT_ONCE):
            rows += [context.logits(output.row) for output in context.decode(chunks[start : start + AT_ONCE])]
        return log_softmax(rows, 1)

    def tokens_per_second(context: Context, sequences: int) -> float:
        api.llama_memory_clear(context.memory, False)
        steps = [[Chunk(slot, step, [100 + slot], True) for slot in range(sequences)] for step in range(8)]
        return sequences / median(timed(context.decode, chunks)[0] for chunks in steps)

    texts = [f"{row['question']}\n{row['answer']}" for row in rows_of(gsm8k, limit)]
    print(f"{model}, {hardware()}; ± is two standard errors over tokens")
    print("| type | GB | tokens | KL, nats | same top token | tokens/s, 1 sequence | 16 sequences |")
    reference = None
    for quant in types.split(","):
        fetched = fetch(f"{model}:{quant}")
        with closing(Context(fetched, Settings(slots=AT_ONCE), repack=True)) as context:
            found = np.concatenate([log_probabilities(context, text) for text in texts])
            speeds = [f"{tokens_per_second(context, sequences):.1f}" for sequences in (1, 16)]
        reference = found if reference is None else reference
        measures = (np.exp(reference) * (reference - found)).sum(1), reference.argmax(1) == found.argmax(1)
        errors = [f"{values.mean():.3f} ± {2 * values.std() / len(values) ** 0.5:.3f}" for values in measures]
        print(f"| {quant} | {fetched.header.size / 1e9:.2f} | {len(found)} | {' | '.join(errors + speeds)} |")


def write_in_turns(
    tiers: dict[str, "LocalTier"], gate: "HeadGate", tasks: list[hive.Task], cap: int, clock: Clock
) -> None:
    from hive.judge.features import layers_of, of_traced
    from hive.judge.prompts import SUFFIX

    for task in tasks:
        tiers["plain"].submit(request := Request(task.asked, cap))
        tiers["traced"].submit(gate.prepare(request))
    ended, turns = {name: [] for name in tiers}, list(tiers)
    while len(ended["traced"]) < len(tasks):
        turns.reverse()
        for name in turns:
            ended[name] += clock.run(name, tiers[name].step)
    assert [draft.text for _, draft in ended["plain"]] == [draft.text for _, draft in ended["traced"]]

    for request, draft in ended["traced"]:
        clock.run("pooling", of_traced, draft, request.layers)
        layers = layers_of(gate.head.features, ["judge"]) or request.layers
        clock.run("suffix", tiers["plain"].submit, SUFFIX.request(request.prompt, "", draft.text, layers))
    left = len(tasks)
    while left:
        left -= len(clock.run("suffix", tiers["plain"].step))


def head_cost(
    model: Model = MEDIUM,
    head: Annotated[str, Option("--gate", metavar="NAME|PATH")] = "smollm2-360m-arithmetic",
    limit: Limit = 8,
    cap: Cap = 256,
) -> None:
    """What a head adds to a draft's time.

    Two engines write the same drafts and take turns step by step: a draft at a time, then in one batch.
    """
    from hive.core.settings import Settings
    from hive.engine.local import LocalTier
    from hive.judge import registry
    from hive.judge.gate import HeadGate
    from hive.models.store import fetch

    tasks, gate = read_tasks(WORD_PROBLEMS, limit), HeadGate(head, registry.load(head), 0, 0, 0, 0)
    print(f"{model}, {hardware()}; {len(tasks)} drafts; shares of the plain drafts' time")
    for size in sorted({1, len(tasks)}):
        tiers = {name: LocalTier(fetch(model), Settings(), True) for name in ("plain", "traced")}
        tiers["plain"].has_fixed_date = True  # as a traced draft's prompt has
        clock = Clock()
        with closing(tiers["plain"]), closing(tiers["traced"]):
            for start in range(0, len(tasks), size):
                write_in_turns(tiers, gate, tasks[start : start + size], cap, clock)
        share = {name: seconds / clock.seconds["plain"] for name, seconds in clock.seconds.items()}
        print(
            f"{size} together: tracing {share['traced'] - 1:+.2%}, pooling {share['pooling']:.3%}; "
            f"a judge suffix {share['suffix']:.1%}"
        )


def own_time(tasks: Path, model: Model = MEDIUM, limit: Limit = 32, cap: Cap = 256) -> None:
    """The share of a run spent outside llama.cpp."""
    from hive.kinds import code
    from hive.models.llama import api

    asked, clock = read_tasks(tasks, limit), Clock()
    with (
        hive.Hive(model, max_tokens=budget(cap)) as h,
        clock.watching(api, "llama_decode"),
        clock.watching(code, "check_code"),
    ):
        whole, _ = timed(list, h.map(asked))
    print(f"{len(asked)} tasks in {whole:.1f} s, {hardware()}")
    for name, seconds in (*clock.seconds.items(), ("the rest", whole - clock.seconds.total())):
        print(f"{name}: {seconds / whole:.1%}")

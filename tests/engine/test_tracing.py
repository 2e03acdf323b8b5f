"""What the engine reads for heads: states while it writes, dictated text, and the early exit."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import log_softmax
from test_engine import LAYERS, drain, every_architecture, n_guessed, open_tier, words  # noqa: F401
from toys import assert_greedy, distance, forward

from hive.core.records import Request
from hive.engine.batcher import Sequence
from hive.engine.context import Tap
from hive.engine.sampler import Sampler

# ruff: noqa: F811  (the fixture is imported, and then named as an argument)


def assert_trail(architecture, text, draft, rows):
    prompt = list(text.encode())
    states, logits = forward(architecture, [*prompt, *draft.tokens])
    assert draft.states.shape == (rows, len(LAYERS), 256)
    for column, layer in enumerate(LAYERS):
        assert distance(draft.states[:, column], states[layer][len(prompt) - 1 :][:rows]) < 0.01
    wanted = log_softmax(logits[len(prompt) - 1 : -1], axis=1)[np.arange(len(draft.tokens)), draft.tokens]
    assert np.allclose(draft.logprobs, wanted, atol=0.03)


@every_architecture
def test_a_traced_draft_has_each_tokens_state_and_log_probability(open_tier, architecture):
    tier, texts = open_tier(architecture), [words(n) for n in (5, 30, 17)]
    requests = [Request(text, 8, layers=tuple(LAYERS), traced=True) for text in texts]
    for text, draft in zip(texts, drain(tier, *requests), strict=True):
        assert_greedy(architecture, list(text.encode()), draft.tokens)
        assert_trail(architecture, text, draft, rows=8)  # cut off, so its last token was never read


@every_architecture
def test_a_continued_draft_has_one_unbroken_trail(open_tier, architecture):
    tier, request = open_tier(architecture), Request(words(9), 4, layers=tuple(LAYERS), traced=True)
    [first] = drain(tier, request)
    [whole] = drain(tier, replace(request, resume=first, max_tokens=8))
    assert_trail(architecture, words(9), whole, rows=8)


@pytest.mark.parametrize("dictated", ["it is 42", tuple(b"it is 42")])
def test_dictated_text_is_read_as_if_the_model_had_written_it(open_tier, dictated):
    [draft] = drain(open_tier(), Request("ask", 99, layers=tuple(LAYERS), traced=True, dictated=dictated))
    assert (draft.text, draft.truncated) == ("it is 42", False)
    assert_trail("llama", "ask", draft, rows=9)


def test_dictated_texts_are_read_many_tokens_at_a_time(open_tier, batches):
    texts = [words(150), words(70, 1)]
    requests = [Request(text[:9], 999, layers=tuple(LAYERS), traced=True, dictated=text) for text in texts]
    for text, draft in zip(texts, drain(open_tier(), *requests), strict=True):
        assert_trail("llama", text[:9], draft, rows=len(text) + 1)
    assert len(batches) < 12


def test_a_wrong_guess_leaves_no_state_in_a_trail(open_tier, batches):
    tier, text = open_tier(), words(30)
    [plain] = drain(tier, Request(text, 60))
    sequence = Sequence(
        list(text.encode()), 90, Sampler(0, 1), tier.load()[0].full_depth, tuple(LAYERS), True
    )
    sequence.earlier = [*plain.tokens[:40], 7, 7, *plain.tokens[40:]]
    (batcher := tier.load().batcher).add(sequence)
    batches.clear()
    while not batcher.step():
        pass
    assert n_guessed(batches) > 60 - len(batches) > 20
    traced = replace(plain, states=np.stack(sequence.states), logprobs=sequence.logprobs)
    assert_trail("llama", text, traced, rows=60)


@every_architecture
def test_a_prefill_for_states_leaves_the_graph_after_its_last_layer(open_tier, architecture, monkeypatch):
    aim, above = Tap.aim, []

    def also_reading_the_next_layer(self, wanted, *counts):
        states = aim(self, [rows._replace(layers=(*rows.layers, 2)) for rows in wanted], *counts)
        above.extend(state[:, -1] for state in states)
        return [state[:, :-1] for state in states]

    monkeypatch.setattr(Tap, "aim", also_reading_the_next_layer)
    tier, text = open_tier(architecture), words(40)
    [draft] = drain(tier, Request(text, layers=(1,)))
    assert distance(draft.states[0, 0], forward(architecture, list(text.encode()))[0][1][-1]) < 0.01
    assert np.isnan(above[0]).all()
    drain(tier, Request(text, layers=(3,)))
    assert np.isfinite(above[1]).all()


@every_architecture
def test_what_a_shallow_prefill_left_in_the_cache_never_reaches_deeper_work(open_tier, architecture):
    tier, text = open_tier(architecture), words(60)
    drain(tier, Request(text, layers=(0,)))
    [deeper] = drain(tier, Request(text + "ab", layers=(2,)))
    [draft] = drain(tier, Request(text + "abc", 6))
    [shallow] = drain(tier, Request(text + "abc" + "d", layers=(0,)))
    assert distance(deeper.states[0, 0], forward(architecture, list(f"{text}ab".encode()))[0][2][-1]) < 0.01
    assert_greedy(architecture, list(f"{text}abc".encode()), draft.tokens)
    assert deeper.usage.cached_tokens == draft.usage.cached_tokens == 0
    assert shallow.usage.cached_tokens >= 60 or architecture == "qwen35"


@every_architecture
def test_shallow_prefills_do_not_disturb_a_draft_in_progress(open_tier, architecture):
    tier, writing = open_tier(architecture), Request(words(20), 30)
    tier.submit(writing)
    drafts = {}
    for seed in range(100):
        if writing in drafts:
            break
        tier.submit(Request(words(12, seed), layers=(0,)))
        drafts.update(tier.step())
        drafts.update(tier.step())
    assert_greedy(architecture, list(words(20).encode()), drafts[writing].tokens)

"""The real engine on tiny models, held against a plain forward pass."""

import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import ARCHITECTURES, assert_greedy, chat_tokens, distance, forward, write_parrot

import hive
from hive.core.records import Request
from hive.core.settings import Settings
from hive.engine import context
from hive.engine.batcher import Sequence
from hive.engine.local import LocalTier
from hive.engine.lookup import Guess, fill, look_up
from hive.engine.sampler import Sampler
from hive.engine.slots import common_length
from hive.models.llama import api
from hive.models.store import fetch

LAYERS = [0, 2, 3, "final"]
every_architecture = pytest.mark.parametrize("architecture", ARCHITECTURES)


def words(length, seed=0):
    return "".join(np.random.default_rng([length, seed]).choice(list("abcdefgh "), length))


def draft_of(result):
    return result.attempts[0].draft


def assert_states(architecture, texts, states):
    assert states.shape == (len(texts), len(LAYERS), 256) and states.dtype == np.float32
    for text, state in zip(texts, states, strict=True):
        wanted = forward(architecture, list(text.encode()))[0]
        for layer, row in zip(LAYERS, state, strict=True):
            assert distance(row, wanted[layer][-1]) < 0.01, (len(text), layer)


def drain(tier, *requests):
    for request in requests:
        tier.submit(request)
    drafts = {}
    while len(drafts) < len(requests):
        drafts.update(tier.step())
    return [drafts[request] for request in requests]


@pytest.fixture
def open_tier(toys):
    tiers = []

    def make(architecture="llama", **settings):
        tiers.append(LocalTier(fetch(toys[architecture]), Settings(**settings), repack=False))
        return tiers[-1]

    yield make
    for tier in tiers:
        tier.close()


@every_architecture
def test_each_state_is_its_own_last_tokens_at_batch_edges_and_in_mixed_batches(toys, architecture):
    edges = [words(context.BATCH + offset) for offset in (-1, 0, 1)]
    mixed = [words(1), words(40), words(40) + "x", words(40), *edges, words(7)]
    with hive.Hive(toys[architecture]) as h:
        assert_states(architecture, mixed, h.states(mixed, LAYERS))
    for text in edges:
        with hive.Hive(toys[architecture]) as h:
            assert_states(architecture, [text], h.states([text], LAYERS))


@every_architecture
def test_states_are_read_during_the_prefill_of_drafts_that_share_a_batch(open_tier, architecture):
    tier, texts = open_tier(architecture), [words(n) for n in (5, 30, 17)]
    tier.submit(Request("already writing", max_tokens=50))
    tier.step()
    tier.step()
    requests = [Request(text, max_tokens=6, layers=tuple(LAYERS)) for text in texts]
    drafts = drain(tier, *requests)
    assert_states(architecture, texts, np.stack([draft.states[0] for draft in drafts]))
    for text, draft in zip(texts, drafts, strict=True):
        assert_greedy(architecture, list(text.encode()), draft.tokens)


def test_states_of_messages_go_through_the_chat_template(toy):
    with hive.Hive(toy) as h:
        [[state]] = h.states([[{"role": "user", "content": "hi"}]])
        assert h.states([], [0, 1]).shape == (0, 2, 256)
    assert distance(state, forward("llama", chat_tokens("hi"))[0]["final"][-1]) < 0.01


@pytest.mark.parametrize(
    ("texts", "layers", "message"),
    [
        (["a"], [4], "layers 0 to 3"),
        (["a"], [-1], "layers 0 to 3"),
        (["a"], ["last"], "layers must be"),
        (["a"], [], "layers must be"),
        ("a", [0], "list of texts"),
        ([""], [0], "empty"),
        (["a" * 3000], [0], "3000 tokens"),
    ],
)
def test_a_bad_request_for_states_is_explained(toy, texts, layers, message):
    with hive.Hive(toy) as h, pytest.raises(hive.HiveError, match=message):
        h.states(texts, layers)


def test_a_layer_that_the_graph_lacks_is_an_error_and_never_zeros(toy, monkeypatch):
    monkeypatch.setattr("hive.engine.context.tensor_name", lambda layer: "no_such_tensor")
    with hive.Hive(toy) as h, pytest.raises(hive.HiveError, match="cannot be read"):
        h.states(["a"], [1])


def test_reading_states_leaves_generation_alone_and_weights_load_once(toy, monkeypatch):
    loads, load = [], context.load_model
    monkeypatch.setattr(
        context, "load_model", lambda path, **options: loads.append(path) or load(path, **options)
    )
    with hive.Hive(toy, max_tokens=8) as h:
        before = h.ask("one")
        h.states(["something else"], LAYERS)
        after = h.ask("one")
    assert loads == [toy]
    assert draft_of(before).tokens == draft_of(after).tokens
    assert_greedy("llama", chat_tokens("one"), draft_of(after).tokens)


def test_an_upper_tier_loads_only_when_a_task_reaches_it(toy, tmp_path, monkeypatch):
    loads, load = [], context.load_model
    monkeypatch.setattr(
        context, "load_model", lambda path, **options: loads.append(path) or load(path, **options)
    )
    lower, upper = write_parrot(tmp_path / "a.gguf", b"no"), write_parrot(tmp_path / "b.gguf", b"42")
    with hive.Hive(lower, escalate_to=[upper]) as h:
        assert h.ask("Well?").verdict == "accepted" and loads == [lower]
        results = [h.ask("How many?", kind="number") for _ in range(2)]
    assert [(r.verdict, r.value, r.tier) for r in results] == [("escalated", 42, 1)] * 2
    assert loads == [lower, upper]


@every_architecture
def test_a_short_and_a_long_prompt_share_a_batch_and_the_whole_context(toys, architecture):
    prompts = [words(10), words(1500)]
    with hive.Hive(toys[architecture], context=2048, max_tokens=4) as h:
        for prompt, result in zip(prompts, h.map(prompts), strict=True):
            assert_greedy(architecture, chat_tokens(prompt), draft_of(result).tokens)


def test_a_prompt_at_or_past_the_context_names_both_numbers_and_the_others_go_on(toy):
    overhead = len(chat_tokens(""))
    with hive.Hive(toy, context=256, max_tokens=4) as h:
        at, past, huge, last = h.map([words(256 - overhead), words(300), "x" * 10**7, words(255 - overhead)])
    assert (at.verdict, at.ok) == ("error", False) and "256 tokens" in at.error
    assert str(300 + overhead) in past.error and "256" in past.error
    assert "10000000" in huge.error and "256" in huge.error
    assert last.error is None and len(draft_of(last).tokens) == 1


@every_architecture
def test_a_again_a_changed_tail_and_b_each_equal_a_fresh_engine(toys, architecture):
    a = words(60)
    with hive.Hive(toys[architecture], max_tokens=5, slots=2) as h:
        for prompt in (a, a, a[:-5] + "zzzzz", words(50), a):
            assert_greedy(architecture, chat_tokens(prompt), draft_of(h.ask(prompt)).tokens)


@pytest.fixture
def no_way_back(monkeypatch):
    """A memory that can drop only a whole sequence. Gives the positions that it refused to go back to."""
    refused, remove = [], api.llama_memory_seq_rm

    def whole_or_nothing(memory, slot, start, end):
        return bool(refused.append(start)) if start > 0 else remove(memory, slot, start, end)

    monkeypatch.setattr(api, "llama_memory_seq_rm", whole_or_nothing)
    return refused


@pytest.fixture
def no_guesses(monkeypatch):
    monkeypatch.setattr("hive.engine.batcher.look_up", lambda *_: Guess(0, []))


@pytest.mark.parametrize("slots", [1, 3])
def test_a_memory_that_cannot_go_back_gets_a_full_prefill(toy, no_way_back, no_guesses, slots):
    a = words(60)
    with hive.Hive(toy, max_tokens=5, slots=slots) as h:
        for prompt in (a, a, a[:-5] + "zzzzz"):
            assert_greedy("llama", chat_tokens(prompt), draft_of(h.ask(prompt)).tokens)
    assert len(no_way_back) == 2


def test_an_image_that_ran_out_of_room_is_shown_again_after_a_full_prefill(open_tier, no_way_back):
    tier, shown = open_tier(), []
    drain(tier, Request("an idle prefix to evict", max_tokens=1))
    engine, _, batcher, _ = tier.load()

    def show(_, slot, position):
        shown.append(position)
        assert engine.decode([context.Chunk(slot, position, list(b"xy"), False)]) == []
        return context.NO_ROOM if len(shown) == 1 else 0

    sequence = Sequence([*b"see", -1, -1, *b"it"], 10, Sampler(0, 0, None), engine.full_depth)
    sequence.pieces = {-1: show}
    batcher.add(sequence)
    while not batcher.step():
        pass
    assert shown == [3, 3] and no_way_back == [3]
    assert_greedy("llama", list(b"seexyit"), sequence.tokens[7:])


def test_tasks_share_decode_steps_and_their_prefix_is_computed_once(toy, batches):
    prompts = [words(200) + letter for letter in "stuvwxyz"]
    with hive.Hive(toy, max_tokens=10) as h:
        results = list(h.map(prompts))
    assert len(batches) <= 22  # 160 if each wrote its 20 tokens alone
    assert sum(len(chunk.tokens) for batch in batches for chunk in batch) < 210 + 8 * 40
    for prompt, result in zip(prompts, results, strict=True):
        assert_greedy("llama", chat_tokens(prompt), draft_of(result).tokens)


def test_shared_examples_stay_in_the_cache_while_every_slot_writes_something_else(open_tier):
    tier, examples = open_tier(slots=2), words(100)
    drain(tier, Request(examples + "first", max_tokens=1))
    drain(tier, *(Request("a system prompt: " + words(20, n), max_tokens=2) for n in range(8)))
    [draft] = drain(tier, Request(examples + "second", max_tokens=3))
    assert draft.usage.cached_tokens == len(examples)
    assert_greedy("llama", list((examples + "second").encode()), draft.tokens)


def test_prompts_that_were_used_once_do_not_keep_their_slots(open_tier):
    tier = open_tier(slots=4)
    drain(tier, *(Request(words(40, n), max_tokens=1) for n in range(10)))
    texts = ["a preamble that they share: " + words(50, n) for n in range(3)]
    drafts = [drain(tier, Request(text, max_tokens=1))[0] for text in texts * 2]
    assert [draft.usage.cached_tokens for draft in drafts[3:]] == [len(texts[0]) - 1] * 3


@every_architecture
def test_a_truncated_draft_goes_on_from_its_cache(toys, architecture, batches, no_guesses):
    with hive.Hive(toys[architecture], max_tokens=6) as h:
        result = h.ask("go")
    assert result.attempts[0].continued and len(draft_of(result).tokens) == 12
    assert sum(len(chunk.tokens) for batch in batches for chunk in batch) == len(chat_tokens("go")) + 11
    assert_greedy(architecture, chat_tokens("go"), draft_of(result).tokens)


def test_each_repair_reuses_its_own_drafts_cache_though_tasks_outnumber_slots(tmp_path):
    with hive.Hive(write_parrot(tmp_path / "p.gguf", b"1+2=4"), slots=3, strategy="reask") as h:
        results = list(h.map(hive.Task(words(30, n), kind="number") for n in range(10)))
    for first, repair in ([attempt.draft.usage for attempt in result.attempts] for result in results):
        assert repair.cached_tokens >= first.prompt_tokens + first.completion_tokens


def test_a_splice_computes_only_the_true_value(tmp_path):
    with hive.Hive(write_parrot(tmp_path / "p.gguf", b"1+2=4"), slots=3) as h:
        results = list(h.map(hive.Task(words(30, n), kind="number") for n in range(10)))
    for first, spliced in (result.attempts[:2] for result in results):
        assert (first.text, spliced.text[:5]) == ("1+2=4", "1+2=3")
        assert spliced.usage.cached_tokens == first.usage.prompt_tokens + len("1+2=")


@every_architecture
def test_sequences_that_outgrow_the_cache_together_all_finish_rightly(open_tier, architecture):
    texts = [words(50, n) for n in range(6)]
    drafts = drain(open_tier(architecture, context=256), *(Request(text, max_tokens=60) for text in texts))
    for text, draft in zip(texts, drafts, strict=True):
        assert len(draft.tokens) == 60
        assert_greedy(architecture, list(text.encode()), draft.tokens)


def test_a_cancelled_request_frees_its_slot(open_tier):
    tier = open_tier(slots=1)
    tier.submit(endless := Request("first", max_tokens=2000))
    tier.step()
    tier.cancel(endless)
    tier.submit(short := Request("second", max_tokens=1))
    assert [request for request, _ in tier.step()] == [short]


def test_a_character_split_over_tokens_and_over_two_budgets_arrives_whole(tmp_path):
    with hive.Hive(write_parrot(tmp_path / "p.gguf", "é🐝".encode())) as h:
        assert h.ask("?").answer == h.ask("?", max_tokens=4).answer == "é🐝"


def test_a_schema_beyond_any_grammar_is_validated_and_never_aborts(tmp_path):
    schema = {
        "type": "array",
        "not": {"contains": {"const": 7}},
        "items": {"anyOf": [{"type": "integer"}, {"pattern": r"(?=a)\b", "$ref": "#"}]},
    }
    with hive.Hive(write_parrot(tmp_path / "p.gguf", b"[7]")) as h:
        result = h.ask("A list?", schema=schema)
    assert not result.ok and result.findings[0].check == "json"


def test_seed_zero_repeats_and_no_seed_differs_between_processes(toy, python):
    code = (
        "import hive, sys\n"
        "h = hive.Hive(sys.argv[1], temperature=1.0, max_tokens=8)\n"
        "for seed in (0, None): print(h.ask('x', seed=seed).attempts[0].draft.tokens)"
    )
    (zero_a, none_a), (zero_b, none_b) = (python(code, toy).communicate()[0].splitlines() for _ in range(2))
    assert zero_a == zero_b and none_a != none_b


def test_a_seeded_run_batches_the_same_way_however_slowly_its_results_are_taken(toy, batches):
    def run(pause):
        batches.clear()
        with hive.Hive(toy, seed=0, temperature=1.0, slots=2) as h:
            tasks = (hive.Task(words(10 + n), max_tokens=1 + n % 5) for n in range(30))
            for _ in h.map(tasks, ordered=False):
                time.sleep(pause)
        return list(batches)

    assert run(0) == run(0.01)


def n_guessed(batches):
    return sum(len(chunk.guessed) for batch in batches for chunk in batch)


@pytest.mark.parametrize("temperature", [0, 0.8])
def test_a_draft_like_an_earlier_one_is_the_same_in_fewer_steps(open_tier, batches, temperature):
    tier, request = open_tier(), Request(words(30), max_tokens=60, temperature=temperature, seed=1)
    [plain] = drain(tier, request)
    steps = len(batches)
    sequence = Sequence(list(request.prompt.encode()), 90, Sampler(temperature, 1), tier.load()[0].full_depth)
    sequence.earlier = [*plain.tokens[:40], 7, 7, *plain.tokens[40:]]  # so that some guesses are wrong
    (batcher := tier.load().batcher).add(sequence)
    while not batcher.step():
        pass
    assert tuple(sequence.tokens[30:]) == plain.tokens and len(batches) - steps < 0.6 * steps
    assert sequence.logprobs == pytest.approx(plain.logprobs, abs=0.05)
    [longer] = drain(tier, Request(request.prompt, max_tokens=70, resume=plain))
    assert longer.usage.cached_tokens >= 88  # and the cache holds no wrong guess:
    assert_greedy("llama", [*request.prompt.encode(), *plain.tokens], longer.tokens[60:])


def test_an_upper_tier_guesses_from_the_draft_below(tmp_path, batches):
    says = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
    lower, upper = (write_parrot(tmp_path / name, says) for name in ("lower.gguf", "upper.gguf"))
    with hive.Hive(lower, escalate_to=[upper], repairs=0, strategy="reask") as h:
        first, second = h.ask("go", checks=[lambda _: False]).attempts
    assert (first.text, second.text, second.tier) == (says.decode(), says.decode(), 1)
    assert n_guessed(batches) > 35 and len(batches) < len(says) + 20


def test_a_model_that_cannot_go_back_stops_guessing(open_tier, no_way_back, batches):
    [plain] = drain(open_tier(), Request(words(30), max_tokens=40))
    sequence = Sequence(
        list(words(30).encode()), 70, Sampler(0, 0), (tier := open_tier()).load()[0].full_depth
    )
    sequence.earlier, refused = [*plain.tokens[:12], 7, *plain.tokens[12:30], 7], len(no_way_back)
    (batcher := tier.load().batcher).add(sequence)
    while not batcher.step():
        pass
    assert tuple(sequence.tokens[30:]) == plain.tokens and len(no_way_back) == refused + 1


@given(st.lists(st.sampled_from([[0], [1], [2, 3, 4, 5, 6], [7] * 9]), min_size=2, max_size=30))
def test_a_guess_follows_the_latest_of_the_longest_copies(phrases):
    tokens = [token for phrase in phrases for token in phrase]

    def matched(end):
        return min(common_length(tokens[end::-1], tokens[::-1]), 32)

    length, end = max((matched(end), end) for end in range(len(tokens) - 1))
    assert look_up(tokens, 15) == (length, (tokens[end + 1 :] * 15)[:15])


@pytest.mark.parametrize(
    ("matches", "tile", "sizes"),
    [
        ([9], 4, [0]),
        ([10], 1, [7]),
        ([16], 1, [15]),
        ([32], 1, [63]),
        ([2, 9, 0], 1, [0, 0, 0]),
        ([2, 9, 0], 4, [0, 1, 0]),
        ([0, 0], 4, [2, 0]),
        ([16, 0, 16, 0], 1, [6, 0, 6, 0]),
        ([32] * 16, 4, [0] * 16),
    ],
)
def test_guesses_are_made_where_they_are_likely_or_free(matches, tile, sizes):
    guesses = [Guess(matched, [7] * 63) for matched in matches]
    assert list(map(len, fill(guesses, len(matches), tile, 512))) == sizes


@pytest.mark.parametrize("temperature", [0, 0.8])
def test_drafts_that_share_a_batch_are_the_same_with_guesses(open_tier, batches, temperature):
    tier = open_tier()
    requests = [Request(words(30, n), max_tokens=40 + n, temperature=temperature, seed=n) for n in range(3)]
    plain = [draft.tokens for request in requests for draft in drain(tier, request)]
    context, _, batcher, _ = tier.load()
    context.tile, sequences = 4, []
    for n, request in enumerate(requests):
        sequence = Sequence(
            list(request.prompt.encode()), 70 + n, Sampler(temperature, n), context.full_depth
        )
        sequence.earlier = [*plain[n][:25], 7, *plain[n][25:]] if n else []
        sequences.append(sequence)
        batcher.add(sequence)
    batches.clear()
    while not batcher.is_empty:
        batcher.step()
    assert [tuple(sequence.tokens[30:]) for sequence in sequences] == plain
    assert any(sum(bool(chunk.guessed) for chunk in batch) > 1 for batch in batches)


@every_architecture
def test_the_cache_grows_with_the_work_and_keeps_what_it_held(open_tier, architecture, monkeypatch, batches):
    monkeypatch.setattr(context, "FIRST_CELLS", 256)
    tier, texts = open_tier(architecture), [words(100), *(words(100) + words(200, n) for n in range(3))]
    drain(tier, Request(texts[0], max_tokens=1))
    assert api.llama_n_ctx(tier.load().context._context) == 256
    drafts = drain(tier, *(Request(text, max_tokens=20) for text in texts[1:]))
    assert api.llama_n_ctx(tier.load().context._context) == 1024
    assert drafts[0].usage.cached_tokens == 100
    for text, draft in zip(texts[1:], drafts, strict=True):
        assert_greedy(architecture, list(text.encode()), draft.tokens)


@every_architecture
def test_the_cache_outgrows_its_room_only_for_one_long_sequence(open_tier, architecture, monkeypatch):
    monkeypatch.setattr(context, "FIRST_CELLS", 256)
    tier, texts = open_tier(architecture), [words(60, n) for n in range(8)]
    (loaded := tier.load().context)._room = 0
    for some, cells in ((texts, 256), ([words(300), *texts[:2]], 512)):
        drafts = drain(tier, *(Request(text, max_tokens=30) for text in some))
        assert api.llama_n_ctx(loaded._context) == cells
        for text, draft in zip(some, drafts, strict=True):
            assert_greedy(architecture, list(text.encode()), draft.tokens)

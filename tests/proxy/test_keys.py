"""What makes a key, and for how long the upstream's acceptance of one lasts."""

import asyncio

import pytest

from hive.proxy import keys as module
from hive.proxy.keys import ACCEPTED_SECONDS, Keys

BEARER = (b"Authorization", b"Bearer sk-a")


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setitem(module.SCRYPT, "n", 16)
    monkeypatch.setattr(module, "time", lambda: now[0])
    return (now := [1000.0])


def accepted(keys, *headers, sent=1000):
    keys.accept(key := keys.key_of("", headers), sent)
    asyncio.run(keys.owner_of(key))
    return key


def test_every_credential_is_part_of_a_key_and_no_other_header_is():
    keys, own = Keys(b"salt"), [b"x-api-key", b"OpenAI-Organization", b"openai-project", b"Cookie", BEARER[0]]
    made = {keys.key_of("", [BEARER, (name, b"1")]) for name in own} | {keys.key_of("key=1", [BEARER])}
    assert len(made | {plain := keys.key_of("", [BEARER])}) == len(own) + 2
    others = [(b"Idempotency-Key", b"1"), (b"x-stainless-retry-count", b"2"), (b"authorization", BEARER[1])]
    assert keys.key_of("", others) == plain


def test_with_no_known_credential_every_header_but_the_length_counts():
    def key(password, length):
        headers = [(b"cookie", b"c"), (b"x-open-sesame", password), (b"Content-Length", length)]
        return Keys(b"salt").key_of("", headers)

    assert key(b"a", b"1") == key(b"a", b"2") != key(b"b", b"1")


def test_an_owner_is_the_same_after_a_restart_and_another_in_another_store():
    owners = [keys.standing(accepted(keys, BEARER))[0] for keys in (Keys(b"salt"), Keys(b"other"))]
    assert (
        owners[0] == "ad46204eca26861ed491503af96ab5b3" != owners[1]
    )  # stores hold these, so they may never change


def test_an_acceptance_runs_out(clock):
    keys = Keys(b"salt")
    assert keys.standing(key := keys.key_of("", [BEARER])) == (None, False)
    assert asyncio.run(keys.owner_of(key)) is None
    owner, is_accepted = keys.standing(accepted(keys, BEARER))
    assert is_accepted and asyncio.run(keys.owners_of("sk-a")) == {owner}
    clock[0] += ACCEPTED_SECONDS
    assert keys.standing(key) == (owner, False) and not asyncio.run(keys.owners_of("sk-a"))


def test_a_call_that_was_sent_before_a_refusal_does_not_undo_it(clock):
    key = accepted(keys := Keys(b"salt"), BEARER)
    clock[0] = 1010
    keys.refuse(key)
    keys.accept(key, sent=1005)
    assert not keys.standing(key)[1]
    clock[0] = 1020
    keys.accept(key, sent=1015)
    assert keys.standing(key)[1]


def test_a_bearer_key_gives_only_its_own_owners(clock):
    keys = Keys(b"salt")
    own = [accepted(keys, BEARER), accepted(keys, BEARER, (b"openai-project", b"p"))]
    accepted(keys, (b"authorization", b"Bearer sk-b"))
    accepted(keys)
    assert asyncio.run(keys.owners_of("sk-a")) == {keys.standing(key)[0] for key in own}
    assert not asyncio.run(keys.owners_of(""))


def test_the_least_lately_used_key_is_forgotten(clock, monkeypatch):
    monkeypatch.setattr(module, "MOST_KEYS", 2)
    keys = Keys(b"salt")
    first, second = (accepted(keys, (b"api-key", name)) for name in (b"1", b"2"))
    keys.standing(first)
    accepted(keys, BEARER)
    assert keys.standing(first)[1] and keys.standing(second) == (None, False)

"""A user's own checks."""

import asyncio
import re
import threading
from functools import partial

import pytest

import hive

DIGITS = re.compile(r"\d+")


@pytest.mark.parametrize(
    ("said", "status"),
    [(None, "pass"), (True, "pass"), (False, "fail"), ("too odd", "fail"), ([3], "error"), (1, "error")],
)
def test_a_users_check_gets_the_value_and_its_word_decides(said, status):
    seen = []
    assert hive.check("7", kind="number", checks=[lambda value: seen.append(value) or said]).status == status
    assert seen == [7]


class Digits:
    pattern = DIGITS

    def __call__(self, text):
        if not text:
            return None
        return self.pattern.search(text)


def test_a_search_that_is_no_regular_expressions_may_return_none():
    class Index:
        def search(self, text): ...

    index = Index()
    assert hive.check("ab", checks=[lambda text: index.search(text), index.search]).status == "pass"


def kept_match(text):
    found = DIGITS.match(text.strip())
    return found


def match_after_a_message(text):
    if not text:
        return "empty"
    return re.compile(r"\d+").search(
        text,
    )


async def awaited_match(text):
    await asyncio.sleep(0)
    return DIGITS.fullmatch(text)


def asserted_match(text):
    assert DIGITS.match(text)


async def awaited_message(text):
    await asyncio.sleep(0)
    return None if text.isdigit() else "not digits"


@pytest.mark.parametrize(
    "check",
    [
        lambda text: re.fullmatch(r"\d+", text),
        DIGITS.match,
        partial(re.search, r"\d"),
        kept_match,
        lambda text: DIGITS.match(text) and len(text) < 9,
        lambda text: DIGITS.match(text) if text else False,
        lambda text: (found := DIGITS.match(text)) and int(found[0]) > 5,
        Digits(),
        match_after_a_message,
        awaited_match,
        asserted_match,
        awaited_message,
        lambda text: awaited_message(text),
        lambda text: asserted_match(text),
        lambda text: re.search("[a-z]", text) and "has letters",
        lambda text: None if DIGITS.match(text) else "not digits",
    ],
)
def test_matches_and_async_checks_pass_what_fits_and_fail_the_rest(ask, check):
    assert [hive.check(text, checks=[check]).status for text in ("12", "ab")] == ["pass", "fail"]
    assert ask(["ab", "12"], checks=[check])[0].verdict == "accepted_repaired"


def test_an_async_check_runs_on_its_async_callers_loop(script):
    script(["12"])

    async def main():
        loop = asyncio.get_running_loop()

        async def is_at_home(text):
            return asyncio.get_running_loop() is loop

        assert hive.check("ab", checks=[awaited_message]).status == "fail"
        async with hive.Hive() as h:
            return await h.aask("?", checks=[is_at_home, lambda text: DIGITS.match(text)])

    assert asyncio.run(main()).checks_run == ["is_at_home", "<lambda>"]


def test_a_slow_check_holds_up_no_other_task(script):
    script(lambda request: request.prompt[-1]["content"])
    released = threading.Event()

    def check(text):
        return text == "quick" or released.wait(60)

    with hive.Hive() as h:
        results = h.map([hive.Task(text, checks=[check]) for text in ("slow", "quick")], ordered=False)
        assert next(results).answer == "quick"
        released.set()
        assert next(results).answer == "slow"

"""A desk with the real learner, from a job's first call to its takeover, its withdrawal and a restart."""

import asyncio
import itertools
import json
import random
import re
import shutil
import subprocess
import sys
import time

import openai
import pytest
from routines import NAMES, TOPICS, Words, label_of, tickets
from upstream import Upstream

from hive.core.errors import HiveError
from hive.offline.routines import refitting
from hive.proxy import backlog, fitter, ledger, proving
from hive.proxy import desk as desks
from hive.proxy.calls import call_of
from hive.proxy.desk import Desk, Setup
from hive.proxy.guessing import Guesser, SharedModels
from hive.proxy.records import Answer, Reply
from hive.proxy.screen import Screen
from hive.proxy.store import Book, Store

SETUP = Setup(0.9, threads=1)
FORM = {"model": "teacher"}


def use_words(patch):
    """And fits in line, so that no test depends on how long one takes."""

    async def fit(_, request):
        return refitting.fit(request)

    patch.setattr(SharedModels, "embedder", Words("words"))
    patch.setattr(fitter.Fitter, "fit", fit)
    patch.setattr(proving, "AFTER_FAULT", 0)
    patch.setattr(ledger, "PAUSE", 0.01)
    random.seed(0)


@pytest.fixture
def words(monkeypatch):
    use_words(monkeypatch)


def labelled(n, seed, changed=None):
    return [(row["text"], (changed or {}).get(row["label"], row["label"])) for row in tickets(n, seed)]


def call_for(text, system="Which team?", route="chat"):
    turns = [{"role": "system", "content": system}, {"role": "user", "content": text}]
    path, member = ("chat/completions", "messages") if route == "chat" else ("responses", "input")
    return call_of(f"/v1/{path}", json.dumps({"model": "m", member: turns}).encode())


class Client:
    def __init__(self, desk, store):
        self.desk, self.store = desk, store

    async def send(self, pairs, owner="ann", may_answer=True, system="Which team?", route="chat", form=FORM):
        """hive's answer to each, or None."""
        ours = []
        await self.quiet()
        for number, (text, said) in enumerate(pairs):
            call = call_for(text, system, route)
            self.ticket = ticket = await self.desk.take(owner, call, may_answer)
            ours.append(ticket.local and ticket.local.said)
            if not ticket.local:
                ticket.settle(Reply(said, form, 20, 1, f"resp_{number}"))
                ticket.end()
            await (self.quiet() if number % 20 == 19 else asyncio.sleep(0))
            while any(task.get_coro().__name__ == "_guess" for task in asyncio.all_tasks()):
                await asyncio.sleep(0)
        await self.quiet()
        return ours

    async def quiet(self):
        """Until every answer is saved, and has tested what is on trial."""

        def is_behind(job):
            if job.prover._wanted - job.prover.guessers.keys():
                return True
            backlogs = job.prover.new, job.prover.repeats
            is_due = any(one.next < one.end and one._cases[one.next - one._first].is_over for one in backlogs)
            return not job.ledger.problem and (job.ledger.has_changed or is_due)

        for _ in range(2):
            await asyncio.sleep(0.003)
            while self.desk._making or any(map(is_behind, self.desk._jobs.values())):
                await asyncio.sleep(0.003)

    @property
    def job(self):
        [job] = self.desk._jobs.values()
        return job

    @property
    def book(self):
        [book] = self.store.books()
        return book

    @property
    def events(self):
        return " ".join(event for *_, event in self.book.status().events)


def at_desk(folder, script, setup=SETUP):
    async def run():
        store = Store.made(folder, "http://upstream/v1")
        async with Desk(store, setup, refitting.fit) as desk:
            return await script(Client(desk, store))

    return asyncio.run(run())


def share(ours):
    return sum(map(bool, ours)) / len(ours)


@pytest.fixture(scope="module")
def taken_over(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        use_words(patch)
        folder, pairs = tmp_path_factory.mktemp("proxy") / "calls", labelled(400, 0)
        return folder, pairs, at_desk(folder, lambda client: client.send(pairs))


@pytest.fixture
def serving(taken_over, tmp_path, words):
    return shutil.copytree(taken_over[0], tmp_path / "calls")


def test_a_job_is_taken_over_only_after_its_proof(taken_over):
    folder, pairs, ours = taken_over
    assert not any(ours[:85]) and share(ours[-100:]) > 0.7
    assert all(own in (None, said) for own, (_, said) in zip(ours, pairs, strict=True))
    [book] = Store(folder).books()
    status = book.status()
    assert (status.stage, status.counts.calls, status.counts.local) == ("serving", 400, sum(map(bool, ours)))
    assert status.counts.agreed == status.counts.audited > 0 and "agree" in status.why
    assert len(book.answers()) == ours.count(None) and len(list(book.folder.glob("routine-*"))) <= 3


def test_a_restart_audits_first_and_then_serves_as_before(serving):
    ours = at_desk(serving, lambda client: client.send(labelled(100, 1)))
    assert not any(ours[:4]) and share(ours[-50:]) > 0.7


def test_a_changed_teacher_sends_everything_upstream_until_it_is_learnt(serving):
    changed = {"billing": "delivery", "delivery": "billing"}

    async def before(client):
        await client.send(labelled(60, 1))
        for n in itertools.count(2):
            if not any(await client.send(labelled(20, n, changed))) and "refuted" in client.events:
                return 20 * (n - 1)

    assert at_desk(serving, before) <= 300
    pairs = labelled(400, 99, changed)
    ours = at_desk(serving, lambda client: client.send(pairs))  # a restart does not bring the old one back
    assert not any(ours[:40]) and share(ours[-60:]) > 0.6
    assert all(own in (None, said) for own, (_, said) in zip(ours, pairs, strict=True))


@pytest.mark.filterwarnings("ignore:The mix of labels")
def test_drift_sends_everything_upstream(serving):
    async def script(client):
        await client.send(labelled(60, 1))
        await client.send([pair for pair in labelled(900, 2) if pair[1] == "billing"])
        return client.events

    assert "drifted" in at_desk(serving, script)


def test_nothing_is_answered_for_a_stale_key_another_key_or_another_prompt(serving):
    async def script(client):
        assert share(await client.send(labelled(40, 1))) > 0.5
        assert not any(await client.send(labelled(30, 2), may_answer=False))
        assert not any(await client.send(labelled(30, 3), system="Which team is wrong?"))
        mine = client.book.answers()
        assert not any(await client.send(labelled(60, 4), owner="bo"))
        assert {book.about.owner: book.answers() for book in client.store.books()}["ann"] == mine

    at_desk(serving, script)


def test_a_held_job_is_only_audited_and_a_forgotten_one_is_gone(serving):
    async def script(client):
        client.book.hold(True)
        await asyncio.sleep(0.1)
        before = client.book.status().counts
        assert not any(await client.send(labelled(40, 1)))
        assert client.book.status().counts.audited > before.audited + 20
        client.book.hold(False)
        assert share(await client.send(labelled(60, 2))) > 0.3
        client.book.forget()
        await asyncio.sleep(0.1)
        assert not any(await client.send(labelled(20, 3)))

    at_desk(serving, script)
    assert [path.name for path in serving.iterdir()] == ["store.json"]


def test_a_stricter_precision_needs_a_new_proof(serving):
    assert not any(at_desk(serving, lambda client: client.send(labelled(100, 1)), Setup(0.99, threads=1)))


def test_calls_pass_while_the_store_fails(serving, monkeypatch):
    def fail(*_):
        raise HiveError("the disk is full")

    async def script(client):
        await client.send(labelled(40, 1))
        with monkeypatch.context() as patch, pytest.warns(UserWarning, match="disk is full"):
            patch.setattr(Book, "write", fail)
            await client.send(labelled(1, 2))
            assert not any(await client.send(labelled(40, 3)))
        await asyncio.sleep(0.1)
        assert share(await client.send(labelled(40, 4))) > 0.5
        assert labelled(40, 3)[-1][0][-7:] in [one.text[-7:] for one in client.book.answers()]

    at_desk(serving, script)


def test_a_damaged_routine_is_fitted_and_proved_again(serving):
    for file in serving.glob("*/routine-*"):
        file.write_bytes(file.read_bytes()[:-9])
    ours = at_desk(serving, lambda client: client.send(labelled(200, 1)))
    assert not any(ours[:29]) and share(ours[-40:]) > 0.5


def test_calls_pass_when_a_fit_fails(tmp_path, words, monkeypatch):
    monkeypatch.setattr(refitting, "fit", lambda _: 1 / 0)
    assert not any(at_desk(tmp_path / "calls", lambda client: client.send(labelled(120, 0))))
    assert "fit failed: division by zero" in Store(tmp_path / "calls").books()[0].status().why


def test_repeats_are_served_and_do_not_vouch_for_new_texts(tmp_path, words):
    def unlearnable(start, n):
        return [(row["text"], label_of(number + 7)) for number, row in enumerate(tickets(n, start))]

    async def script(client):
        ours = await client.send(known := unlearnable(0, 70) * 4)
        assert share(ours[-70:]) > 0.8
        assert all(own in (None, said) for own, (_, said) in zip(ours, known, strict=True))
        assert not any(await client.send(unlearnable(1, 60)))

    at_desk(tmp_path / "calls", script)


def test_refusals_count_against_a_routine_and_their_texts_are_not_kept(tmp_path, words):
    pairs = [(text, None if n % 7 == 0 else said) for n, (text, said) in enumerate(labelled(400, 0))]
    assert not any(at_desk(tmp_path / "calls", lambda client: client.send(pairs)))
    assert all(one.value in TOPICS for one in Store(tmp_path / "calls").books()[0].answers())


def test_a_job_whose_reply_is_named_is_held_even_after_a_restart(tmp_path, words):
    async def first(client):
        await client.send(labelled(300, 0), route="responses")
        for pair in labelled(50, 1):
            if any(await client.send([pair], route="responses")):
                return client.ticket.local.id

    async def second(client):
        client.desk.refer("bo", named)
        assert not client.book.is_held
        client.desk.refer("ann", named)
        assert client.book.is_held and not any(await client.send(labelled(40, 2), route="responses"))

    named = at_desk(tmp_path / "calls", first)
    at_desk(tmp_path / "calls", second)


def test_a_retry_does_not_erase_a_refusal(tmp_path, words):
    pairs = [
        own
        for n, (text, said) in enumerate(labelled(300, 0))
        for own in [(text, None)] * (n % 5 == 0) + [(text, said)]
    ]
    assert not any(at_desk(tmp_path / "calls", lambda client: client.send(pairs)))


def test_quick_answers_cannot_outrun_the_slow_ones_that_disagree(tmp_path, words):
    async def script(client):
        await client.send(labelled(60, 0))
        assert client.job.prover.state.new.trial
        tickets = [
            (await client.desk.take("ann", call_for(text), True), said) for text, said in labelled(200, 1)
        ]
        for is_slow in (False, True):
            for n, (ticket, said) in enumerate(tickets):
                if is_slow == (n % 6 == 0):
                    ticket.settle(Reply(None if is_slow else said, FORM))
            await client.quiet()
        assert "proved" not in client.events

    at_desk(tmp_path / "calls", script)


def test_a_routine_is_tried_only_on_calls_after_those_that_it_learnt(tmp_path, words, monkeypatch):
    tried, real = [], Guesser.guess

    async def guess(self, text, is_live=True):
        tried.append((text, self._routine.memory.size))
        return await real(self, text, is_live)

    monkeypatch.setattr(Guesser, "guess", guess)
    at_desk(tmp_path / "calls", lambda client: client.send(labelled(100, 0)))
    assert tried and all(int(text[-7:]) >= n_learnt for text, n_learnt in tried)


def test_a_call_under_the_threshold_weighs_as_much_as_the_audits_rate(serving):
    async def script(client):
        await client.send(labelled(60, 1))
        (proof := client.job.prover.state.new).certificate.threshold = 2
        rate, client.job.prover.new.kept = proof.rate, client.job.prover.new.end
        await client.send(labelled(1, 2))
        assert client.job.prover.new._cases[-1].weight == rate < 1

    at_desk(serving, script)


def test_the_risk_that_was_lost_stays_lost_after_a_restart(tmp_path, words):
    async def lose(client):
        await client.send(labelled(60, 0))
        await client.send([(text, None) for text, _ in labelled(30, 1)])
        client.job.prover.withdraw("")

    async def lost(client):
        return client.job.prover.state.new.lost

    at_desk(tmp_path / "calls", lose)
    assert at_desk(tmp_path / "calls", lost) == pytest.approx(0.016, abs=1e-3)


def test_a_routine_answers_a_text_once_and_then_the_upstream_and_the_store_do(serving):
    async def script(client):
        await client.send(labelled(60, 1))
        pairs = labelled(20, 2)
        assert share(await client.send(pairs)) > 0.7
        assert not any(await client.send(pairs))
        assert {text[-7:] for text, _ in pairs} <= {one.text[-7:] for one in client.book.answers()}

    at_desk(serving, script)


def test_a_label_that_the_upstream_disputes_is_not_served_until_it_agrees_again(serving):
    async def script(client):
        await client.send(labelled(60, 1))
        client.job.prover.state.new.alert()
        [(text, _), *_] = billing = [pair for pair in labelled(30, 2) if pair[1] == "billing"]
        await client.send([(text, "money")])
        proof = client.job.prover.state.new
        proof.surprise = proof.steep = 0
        assert any(await client.send([pair for pair in labelled(6, 3) if pair[1] != "billing"]))
        ours = await client.send(billing[1:])
        assert not ours[0] and any(ours)

    at_desk(serving, script)


def test_stray_free_text_never_reaches_the_disk(serving):
    pairs = [
        (f"please help with my secret {n} now", f"Dear {n}, {said}")
        for n, said in enumerate(["well", "a\nb"] * 2)
    ]
    at_desk(serving, lambda client: client.send(pairs, may_answer=False))
    [book] = Store(serving).books()
    assert book.status().counts.calls == 404 and not any("secret" in one.text for one in book.answers())


@pytest.mark.parametrize("said", ["Dear Pat, sorry", '{"Dear Pat": null}'])
def test_nor_does_it_through_an_audit(serving, said):
    async def script(client):
        before = client.book.status().counts.audited
        await client.send([(labelled(1, 1)[0][0], said)], may_answer=False)
        assert client.book.status().counts.audited == before + 1

    at_desk(serving, script)
    assert not any(b"Dear Pat" in path.read_bytes() for path in serving.rglob("*") if path.is_file())


def test_an_answer_that_was_held_back_never_replaces_a_later_one():
    screen = Screen([Answer("first", "usual")])
    answers = [Answer("second", "rare"), Answer("second", "usual"), Answer("third", "rare")]
    assert [one for answer in answers for one in screen.passed(answer)] == [answers[1]]


def test_one_odd_reply_does_not_change_the_form_of_hives_own(serving):
    async def script(client):
        await client.send(labelled(60, 1))
        agreed = client.book.status().counts.agreed
        await client.send(labelled(1, 2), may_answer=False, form={"model": "odd", "tool": "sort"})
        assert client.book.status().counts.agreed == agreed
        assert client.job.prover.state.form == FORM

    at_desk(serving, script)


def test_repeats_are_written_as_the_upstream_writes_even_before_a_fit(tmp_path, words):
    pairs = [(text, json.dumps({"team": said}, indent=1)) for text, said in labelled(49, 0)] * 4
    ours = at_desk(tmp_path / "calls", lambda client: client.send(pairs))
    assert any(ours) and all(own in (None, said) for own, (_, said) in zip(ours, pairs, strict=True))


def test_a_call_that_hangs_does_not_hold_up_a_trial_for_ever(tmp_path, words, monkeypatch):
    async def script(client):
        await client.send(labelled(60, 0))
        await client.desk.take("ann", call_for(labelled(1, 1)[0][0]), True)
        assert not any(await client.send(labelled(100, 2)))
        monkeypatch.setattr(backlog, "LONGEST_WAIT", 0)
        assert any(await client.send(labelled(100, 3)))

    at_desk(tmp_path / "calls", script)


def test_a_dispute_outlasts_a_restart(serving):
    async def script(client):
        return client.job.prover.is_disputed("billing"), client.job.prover.is_disputed("delivery")

    text = next(text for text, said in labelled(30, 2) if said == "billing")
    at_desk(serving, lambda client: client.send([(text, "money")], may_answer=False))
    assert at_desk(serving, script) == (True, False)


def test_a_job_that_could_not_be_opened_keeps_its_hold(serving, monkeypatch):
    Store(serving).books()[0].hold(True)
    faults, real = [HiveError("the database is locked")], Book.answers

    def answers(book):
        if faults:
            raise faults.pop()
        return real(book)

    monkeypatch.setattr(Book, "answers", answers)
    with pytest.warns(UserWarning, match="cannot be opened"):
        assert not any(at_desk(serving, lambda client: client.send(labelled(120, 1))))
    [book] = Store(serving).books()
    assert book.is_held and book.status().counts.calls == 520


def test_a_store_is_bounded_in_jobs_and_in_answers(tmp_path, words, monkeypatch):
    monkeypatch.setattr(desks, "MOST_JOBS", 1)
    monkeypatch.setattr(ledger, "MOST_ANSWERS", 55)

    async def script(client):
        await client.send(pairs := labelled(70, 0))
        assert [one.text[-7:] for one in client.book.answers()] == [text[-7:] for text, _ in pairs[-55:]]
        with pytest.warns(UserWarning, match="no more are learnt"):
            await client.send(labelled(60, 1), system="Another")
        assert client.book.about.instruction == "Which team?"
        monkeypatch.setattr(desks, "IDLE", 0)
        await client.send(labelled(60, 2), system="A third")
        assert client.book.about.instruction == "A third"

    at_desk(tmp_path / "calls", script)


def test_a_persons_answer_outranks_the_teachers_in_the_next_fit(serving):
    [book] = Store(serving).books()
    for one in book.answers():
        book.judge(one.text, "money" if one.value == "billing" else None)
    refitting.fit(
        fitter.FitRequest(SETUP, book.folder, file := serving / "next", proving.style_of([]), 0, 10**6)
    )
    assert b'"labels": ["account", "delivery", "money"]' in file.read_bytes().replace(b'\\"', b'"')


def test_an_odd_answer_does_not_stop_the_rest_from_being_learnt():
    keys = [{"a": "x", "b": None}] * 3 + [{"a": "y", "b": "z"}] * 2
    odd = [{"a": ["x"]}, {"a": {"deep": 1}}, "sorry", {"a": "x", "note": "once"}]
    examples = [refitting.Example("", "text", key) for key in keys + odd]
    assert [one.key for one in refitting._usual(examples)] == keys


def test_the_command_takes_over_json_for_the_real_client_and_survives_a_kill(tmp_path):
    """With the real encoder, and the learner in its own process."""
    names = random.Random(0).choices(NAMES, k=3000)
    answers = {
        f"{n} lamps for {who} by {n}": json.dumps({"buyer": who}, indent=1) for n, who in enumerate(names)
    }
    texts, encoder = iter(answers), "hf:sentence-transformers/all-MiniLM-L6-v2"

    def is_on_trial():
        return any(book.status().stage != "learning" for book in Store(tmp_path / "calls").books())

    def until_local(upstream, n):
        flags = [
            "--store",
            tmp_path / "calls",
            "--port",
            "0",
            "--precision",
            "0.8",
            "-m",
            encoder,
            "--threads",
            "1",
        ]
        command = [sys.executable, "-m", "hive", "proxy", upstream.url, *flags]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                url = re.search(r"http://\S+/v1", process.stderr.readline())[0]
                create = openai.OpenAI(
                    base_url=url, api_key="sk-secret"
                ).chat.completions.with_raw_response.create
                for number, text in enumerate(texts):
                    turns = [{"role": "user", "content": f"Who is the buyer?\n\n{text}"}]
                    reply = create(model="m", messages=turns, stream=True)
                    said = "".join(chunk.choices[0].delta.content or "" for chunk in reply.parse())
                    assert said == answers[text]
                    if (n := n - (reply.headers["x-hive-served-by"] == "local")) == 0:
                        time.sleep(0.5)
                        return number
                    time.sleep(0.01)
                    while number == 80 and not is_on_trial():  # however long the first fit takes
                        time.sleep(0.1)
            finally:
                process.kill()

    with Upstream(lambda text: answers[text.partition("\n\n")[2]]) as upstream:
        assert until_local(upstream, 3) > 60
        [book] = Store(tmp_path / "calls").books()
        assert until_local(upstream, 3) > 4
    assert book.about.template.before.startswith("Who is the buyer?")
    assert book.status().counts.local == 6
    assert not any(b"sk-secret" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())

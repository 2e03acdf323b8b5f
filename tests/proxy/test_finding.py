import json
import random
import tracemalloc
from collections import Counter

import pytest

from hive.proxy import finding
from hive.proxy.finding import Finder
from hive.proxy.records import Call, Reply, Template
from hive.proxy.templates import ends_of, narrowed, varying

PREAMBLE = "You sort a shop's mail. Read the text with care, and explain nothing.\n" * 3
PROMPTS = [
    "Spam? %s",
    "Topic: %s",
    "%s\n\nWhich label fits?",
    "Classify the message.\n\nMessage: %s\n\nLabel:",
    "请判断下面文本的类别：%s",
    "<text>%s</text>",
    'Label this: "%s"',
    PREAMBLE + "Mood?\nText: %s\nAnswer:",
    PREAMBLE + "Team?\nText: %s\nAnswer:",
    "Give the one best category for the following text %s",
]
OPENINGS = ["How do I ", "I would like to ", "Re: ", "Hello,\n", "### Describe the bug\n", "", "", ""]
LETTERS = str.maketrans("0123456789", "ghijklmnop")
seeds = pytest.mark.parametrize("seed", range(3))


class Traffic:
    """Calls a finder as the desk does."""

    def __init__(self, seed=0, adds=True):
        self.r, self.finder, self.adds, self.found = random.Random(seed), Finder(), adds, []

    def words(self, count=6):
        return self.r.randbytes(3 * count).hex(" ", 3).translate(LETTERS)

    def text(self):
        return self.r.choice(OPENINGS) + self.words() + self.r.choice([" .", " .", "?", "", "\nThanks!"])

    def label(self, job=""):
        return f"{job}{self.r.randrange(3)}x"

    def call(self, text, said, owner="ann", family="f", is_local=False):
        call = Call("chat", {}, family, text)
        job = self.finder.match(owner, call)
        if job is None or not is_local:
            for found in self.finder.see(owner, call, Reply(said, {"model": "m"})):
                self.found.append(found)
                if self.adds:
                    self.finder.add(owner, family, found.template)
        return job

    def send(self, count, prompt="%s", **options):
        return [self.call(prompt % self.text(), self.label(), **options) for _ in range(count)]

    def has_job_for(self, prompt):
        """One that leaves just the user's text, whatever that is."""
        texts = [self.words(), "Re: 5 o'clock. Thanks!"]
        return any(all(varying(one.template, prompt % text) == text for text in texts) for one in self.found)


def test_the_varying_part_is_what_the_template_leaves():
    assert varying(Template("Q:", "A:"), "Q: why \nA:") == "why"
    for text in ("Q: why", "why A:", "Q: A:", "Q:"):
        assert varying(Template("Q:", "A:"), text) is None
    assert varying(Template("aba", "aba"), "ababa") is None


@seeds
def test_a_narrowed_template_fits_the_texts_that_it_came_from(seed):
    r = random.Random(seed)

    def noise(most):
        return "".join(r.choices('ab1 .:\n"。字', k=r.randrange(most)))

    for _ in range(300):
        known, before, after = Template(noise(4), noise(4)), noise(50), noise(50)
        texts = [known.before + before + noise(4) + after + known.after for _ in range(3)]
        for end in ends_of(varying(known, texts[0]) or ""):
            head, tail = narrowed(known, texts, end)
            assert head.startswith(known.before) and tail.endswith(known.after)
            assert all(text.startswith(head) and text.endswith(tail, len(head)) for text in texts)


@pytest.mark.parametrize(
    ("text", "template"),
    [
        ("Text: How do I %s my card?\nLabel:", ("Text:", "\nLabel:")),
        ("Text: %s .\nLabel:", ("Text:", "\nLabel:")),
        ("Text: %s .", ("Text:", "")),
        ("Time: 2027-01-02 18:1%s", ("Time:", "")),
        ("Text: @%s", ("Text:", "")),
    ],
)
def test_words_that_users_happen_to_share_are_left_to_them(text, template):
    texts = [text % part for part in ("1x", "2y", "3z")]
    assert narrowed(Template(), texts, ends_of(texts[0])[0]) == template


@seeds
def test_bare_texts_are_one_job_and_few_answers_are_lost(seed):
    traffic = Traffic(seed)
    jobs = traffic.send(1000)
    [found] = traffic.found
    assert found.template == Template()
    assert len(found.pairs) + jobs.count(Template()) >= 950


@pytest.mark.parametrize(
    "prompt", [*PROMPTS, "Sentiment of %s", "%s Is it spam?"], ids=lambda p: ascii(p[-24:])
)
def test_a_template_is_found_with_its_answers(prompt):
    traffic = Traffic()
    sent = {traffic.words(): traffic.label() for _ in range(60)}
    for text, said in sent.items():
        traffic.call(prompt % text, said)
    [found] = traffic.found
    assert traffic.has_job_for(prompt)
    assert [(part, reply.said) for part, reply in found.pairs] == list(sent.items())[: len(found.pairs)]


@pytest.mark.parametrize(("seed", "count"), [(0, 2), (1, 2), (2, 5), (0, 10), (1, 10)])
def test_templates_are_told_apart_though_their_labels_are_the_same(seed, count):
    traffic = Traffic(seed)
    prompts, shares = traffic.r.sample(PROMPTS, count), [1 + seed * n / 4 for n in range(count)]
    for prompt in traffic.r.choices(prompts, shares, k=200 * count):
        traffic.send(1, prompt)
    assert len(traffic.found) == count and all(map(traffic.has_job_for, prompts))


def test_a_dozen_templates_with_both_ends_are_told_apart():
    traffic = Traffic()
    prompts = [f"{traffic.words(2)}: %s\n{traffic.words(2)}:" for _ in range(12)]
    for prompt in prompts * 60:
        traffic.call(prompt % traffic.words(), traffic.label())
    assert len(traffic.found) == 12 and all(map(traffic.has_job_for, prompts))


@seeds
@pytest.mark.parametrize("is_chat", [False, True])
def test_templates_are_found_beside_bare_texts_or_chat(seed, is_chat):
    traffic = Traffic(seed)
    prompts = [*traffic.r.sample(PROMPTS, 2), "%s Is it spam?"]
    for n in traffic.r.choices(range(4), [1, 1, 1, 4], k=900):
        said = "Well.\nIt depends." if is_chat and n == 3 else traffic.label(n)
        traffic.call([*prompts, "%s"][n] % traffic.words(), said)
    assert len(traffic.found) == 4 - is_chat and all(map(traffic.has_job_for, prompts))


def test_a_second_hole_is_a_part_of_the_varying_part():
    traffic = Traffic()
    for _ in range(60):
        traffic.call(f"Title: {traffic.words()}\nBody: {traffic.text()}\nLabel:", traffic.label())
    assert [found.template for found in traffic.found] == [("Title:", "\nLabel:")]


def test_words_that_decide_the_answer_are_no_template():
    traffic = Traffic()
    for n in range(300):
        kind = traffic.r.choice(["Disk full", "Login failed", "Timed out"])
        traffic.call(f"{kind}: {traffic.words()} {n}", kind.lower())
    assert [found.template for found in traffic.found] == [Template()]


@pytest.mark.parametrize(
    ("old", "new", "most"),
    [
        ("Sort this.\n%s", "Sort this.\nBe strict.\n%s", 5),
        ("Sort this.\n%s", "Sort it.\n%s", 0),
        ("Sort this.\n%s\nLabel:", "Sort this.\n%s", 0),
        ("%s", "%s\nBe brief.", 5),
        ("%s", "%s Answer in one word", 11),
    ],
)
def test_a_changed_prompt_goes_upstream_until_it_is_a_new_job(old, new, most):
    traffic = Traffic()
    traffic.send(300, old)
    jobs = traffic.send(100, new, is_local=True)
    first, second = (found.template for found in traffic.found)
    assert first not in jobs[most:] and jobs[-1] == second and traffic.has_job_for(new)
    assert len(traffic.found[1].pairs) >= jobs.count(None)


def test_a_changed_prompt_is_withheld_while_its_answers_are_awaited():
    finder, traffic = Finder(), Traffic()
    finder.add("ann", "f", Template())
    jobs = [finder.match("ann", Call("chat", {}, "f", f"Be strict. {traffic.words()}")) for _ in range(200)]
    assert set(jobs[5:]) == {None}


def test_a_prompt_that_only_some_clients_change_is_a_new_job():
    traffic = Traffic()
    traffic.send(400)
    for prompt in traffic.r.choices(["%s", "Be strict.\n%s"], k=200):
        traffic.send(1, prompt, is_local=True)
    assert len(traffic.found) == 2 and traffic.has_job_for("Be strict.\n%s")


@seeds
def test_an_uncommon_prompt_with_other_answers_is_not_the_old_jobs(seed):
    traffic, jobs = Traffic(seed), []
    traffic.send(300)
    for _ in range(90):
        traffic.send(27)
        jobs.append(traffic.call(f"In French.\n{traffic.words()}", traffic.label("fr"), is_local=True))
    assert Template() not in jobs[5:] and jobs[-1] == Template("In French.\n")


def test_a_new_prompt_with_one_answer_of_its_own_is_not_the_old_jobs():
    traffic = Traffic()
    traffic.send(300)
    jobs = [traffic.call(f"Fraud? {traffic.words()}", "no") for _ in range(60) if traffic.send(4)]
    assert set(jobs[5:]) == {None}


def test_repeats_prove_nothing():
    traffic = Traffic()
    for n in range(300):
        traffic.call(f"Is it up? Check number {n % 5}", f"state {n % 2}")
    assert not traffic.found
    traffic.send(300)
    assert {traffic.call("Ping: are you there?", "0x") for _ in range(100)} == {Template()}


def test_owners_and_families_never_meet():
    traffic = Traffic()
    for owner in ("ann", "bo"):
        for family in "fg":
            traffic.send(30, "Spam? %s", owner=owner, family=family)
    assert not traffic.found
    assert traffic.send(200, "Spam? %s")[-1] and traffic.send(1, "Spam? %s", owner="bo") == [None]


def test_the_longest_template_wins_and_a_removed_one_matches_nothing():
    finder, short, long = Finder(), Template("Q:"), Template("Q: Mood?", "A:")
    for template in (long, Template(), short):
        finder.add("ann", "f", template)

    def matches():
        return [finder.match("ann", Call("chat", {}, "f", t)) for t in ("Q: Mood? x A:", "Q: x", "x", " ")]

    assert matches() == [long, short, Template(), None]
    finder.remove("ann", "f", long)
    assert matches() == [None, short, Template(), None]


def test_a_job_that_is_not_added_is_seldom_reported_again():
    traffic = Traffic(adds=False)
    assert set(traffic.send(1000, "Spam? %s")) == {None}
    assert 2 <= len(traffic.found) <= 6


def test_five_hundred_labels_are_found_with_all_their_answers():
    traffic = Traffic()
    jobs = [traffic.call(traffic.words(), f"label {traffic.r.randrange(500)}") for _ in range(600)]
    assert len(traffic.found[0].pairs) == jobs.count(None) < 500


def held(finder):
    families = [*finder._young._held.values(), *finder._grown._held.values()]
    notes = [note for pools, _ in families for pool in pools.values() for note in pool.notes.values()]
    return Counter(texts=sum(bool(n.text) for n in notes), replies=sum(bool(n.reply) for n in notes))


@pytest.mark.parametrize(
    ("answer", "most"),
    [
        (lambda words: f"{words}\n{words}", 0),
        (lambda words: words, 210),
        (lambda words: json.dumps({"label": "ham", "reason": words}), 210),
    ],
)
def test_what_cannot_be_learnt_is_no_job_and_is_let_go(answer, most):
    traffic = Traffic()
    for _ in range(700):
        traffic.call(traffic.words(), answer(traffic.words()))
    assert not traffic.found and max(held(traffic.finder).values()) <= most


def test_chats_push_out_no_candidate_and_memory_is_bounded(monkeypatch):
    for name, size in {"YOUNG_BYTES": 100_000, "GROWN_BYTES": 500_000, "FAMILY_BYTES": 250_000}.items():
        monkeypatch.setattr(finding, name, size)
    traffic = Traffic()
    tracemalloc.start()
    for n in range(600):
        traffic.call(traffic.words(2) * 50, "Yes.", family=f"chat {n}")
        if n % 10 == 0:
            traffic.send(1, "Spam? %s")
        if n % 6 == 0:
            traffic.call(traffic.words(2) * 1000, traffic.words(2), family="summaries")
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert size < 600_000
    traffic.send(40, "Spam? %s")
    assert len(traffic.found[0].pairs) >= 48
